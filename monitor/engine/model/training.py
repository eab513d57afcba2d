"""The autoencoders' lessons. They fall at fixed counts of a host's rows, so that batches change nothing."""

import numpy as np

from detectors.jit import kernel
from detectors.kernels import autoencoder, gaussian, lof
from monitor.engine.model.arrays import ModelState, Singles, Workspace
from monitor.samples import Rows

YOUNG, OFTEN, SELDOM = 1024, 32, 256  # rows
POINTS, STEPS = 64, 4  # in a lesson


def rows_to_go(model: ModelState, slots: Rows) -> Rows:
    rows = model.hosts["rows"][slots]
    period = np.where(rows < YOUNG, OFTEN, SELDOM)
    left: Rows = period - rows % period
    return left


def train(model: ModelState, work: Workspace, slots: Rows) -> None:
    """On the levels in the LOF window's points, which are only normal ones."""
    if len(slots := slots[model.windows.heads["size"][slots] > 0]):
        blocks = np.empty((len(slots), POINTS, len(work.reconstruction)), np.float32)
        _prepare(model, work, slots, blocks)
        autoencoder.train(model.nets, slots, blocks, STEPS)


@kernel
def _prepare(model: ModelState, work: Workspace, slots: Rows, blocks: Singles) -> None:
    """Bring each Gaussian up to date, and draw points from all over each window, other ones each time."""
    for index in range(len(slots)):
        slot = slots[index]
        gaussian.factorise(model.steps, slot, work.settings[0].baseline.floor_of_span ** 2)
        size, lessons = lof.size(model.windows, slot), model.nets.steps[slot] // STEPS
        for row in range(POINTS):
            lof.point(model.windows, slot, (row * size // POINTS + lessons) % size, blocks[index, row])
