"""The detectors that the configuration adds to the default ones."""

import functools
import logging
from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config import Config
from monitor.engine.checks.surprise.score import DETECTORS
from monitor.errors import UserError
from monitor.samples import Floats
lazy from detectors.model import Model
lazy from monitor.engine import learners  # river is slow to import

UNMATCHED_ROWS = 1000  # scored before a model that fits none of the metrics is reported; a warm-up has fewer

log = logging.getLogger(__name__)


class Extras:
    """For the hosts of one model group, which have the same metrics. Rows are in the user's units; NaN is missing.

    A host's rows are scored in order and once each, and learned in blocks at fixed counts of samples, so that
    results do not depend on how the stream is cut. Rows that wait to be learned are this class's to keep and save.
    """

    def __init__(self, config: Config, metrics: tuple[str, ...]) -> None:
        settings, self._metrics = config.detectors, metrics
        makers = {}
        if settings.gaussian or settings.multivariate_gaussian or settings.plugins:
            makers = learners.makers(settings, metrics)
        models = [(path, _load(path, data)) for path, data in zip(settings.models, settings.saved_models, strict=True)]
        self._models = [(path.name, model) for path, model in models if not model.classes]
        self._classifier = next((model for _, model in models if model.classes and self._fits(model)), None)
        self._unmatched = [str(path) for path, model in models if not self._fits(model)]
        self._lookback = max((model.window for _, model in models), default=1) - 1
        self._scored = 0

        self.names: tuple[str, ...] = (*makers, *(name for name, _ in self._models))
        fixed = {name for name, plugin in settings.plugins.items() if plugin.threshold}
        self.calibrated = tuple(name in fixed or name not in makers for name in self.names)  # 1 is its own threshold
        if len(set(taken := DETECTORS + self.names)) < len(taken):
            raise UserError(f"detectors, models and plug-ins need different names, not {', '.join(taken)}")
        self._makers = makers
        self._learners: defaultdict[int, dict[str, learners.Learner]] = defaultdict(
            lambda: {name: make() for name, make in makers.items()}
        )
        self._kept: defaultdict[int, Floats] = defaultdict(lambda: np.empty((0, len(metrics))))
        self._recent: defaultdict[int, Floats] = defaultdict(lambda: np.full((self._lookback, len(metrics)), np.nan))

    @property
    def active(self) -> bool:
        """Whether the engine need call it at all."""
        return bool(self.names or self._classifier or self._unmatched)

    def score(self, slot: int, rows: Floats) -> Floats:
        """Rows by `names`. Higher is stranger, on any scale unless `calibrated`. NaN is no opinion."""
        scores = np.full((len(rows), len(self.names)), np.nan)
        if not len(rows):
            return scores
        for column, learner in enumerate(self._learners[slot].values()):
            scores[:, column] = learner.score(rows)
        recent = self._recent[slot] = np.concatenate([self._past(slot), rows])
        for column, (_, model) in enumerate(self._models, len(self._makers)):
            if self._fits(model):
                windows = self._windows(model, recent)
                scores[:, column] = np.where(np.isnan(windows[:, -1]).all(axis=1), np.nan, model.surprise(windows))
        self._scored += len(rows)
        while self._unmatched and self._scored > UNMATCHED_ROWS:
            metrics = ", ".join(self._metrics[:5])
            log.warning(
                "%s was fitted on none of the metrics of the hosts that send %s", self._unmatched.pop(), metrics
            )
        return np.where(np.isinf(scores), np.nan, scores)

    def keep(self, slot: int, rows: Floats) -> None:
        """These rows turned out normal."""
        if self._makers:
            self._kept[slot] = np.concatenate([self._kept[slot], rows])

    def learn(self, slot: int) -> None:
        """A block has ended: learn the rows that were kept."""
        if len(rows := self._kept.pop(slot, np.empty(0))):
            for learner in self._learners[slot].values():
                learner.learn(rows)

    def fault(self, slot: int, later: int) -> str | None:
        """The likely kind of fault at the row that was scored `later` rows before the last. Asked only for events."""
        recent = self._recent[slot]
        if not self._classifier or len(recent) - later <= self._lookback:
            return None
        return self._classifier.fault(self._windows(self._classifier, recent[: len(recent) - later])[-1:])[0]

    def save(self, slot: int) -> dict[str, NDArray[Any]]:
        if not self.active:
            return {}
        metrics = np.frombuffer(msgspec.json.encode(self._metrics), np.uint8)
        arrays: dict[str, NDArray[Any]] = {"extras.metrics": metrics}
        arrays |= {"extras.kept": self._kept[slot], "extras.past": self._past(slot)}
        for name, learner in self._learners[slot].items():
            arrays |= {f"extras.{name}.{key}": array for key, array in learner.save().items()}
        return arrays

    def load(self, slot: int, arrays: Mapping[str, NDArray[Any]]) -> list[str]:
        """Returns the names of the detectors whose state no longer fits. Other keys in `arrays` are the engine's."""
        if not self.active or "extras.metrics" not in arrays:
            return []
        saved = tuple(msgspec.json.decode(arrays["extras.metrics"].tobytes()))
        past = np.concatenate([self._past(slot), _select(arrays["extras.past"], saved, self._metrics)])
        self._recent[slot] = past[len(past) - self._lookback :]
        self.keep(slot, _select(arrays["extras.kept"], saved, self._metrics))
        reset = []
        for name, learner in self._learners[slot].items():
            prefix = f"extras.{name}."
            state = {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
            if state and (saved != self._metrics or not learner.load(state)):
                reset.append(name)
        return reset

    def clear(self, slot: int) -> None:
        """The slot's host has left."""
        for held in self._learners, self._kept, self._recent:
            held.pop(slot, None)

    def _fits(self, model: Model) -> bool:
        return not set(model.columns).isdisjoint(self._metrics)

    def _past(self, slot: int) -> Floats:
        recent = self._recent[slot]
        return recent[len(recent) - self._lookback :]

    def _windows(self, model: Model, recent: Floats) -> Floats:
        """For each row after the look-back, the samples that lead up to it, in the model's columns."""
        values = _select(recent[self._lookback + 1 - model.window :], self._metrics, model.columns)
        return np.lib.stride_tricks.sliding_window_view(values, model.window, axis=0).swapaxes(1, 2)


def _select(rows: Floats, names: tuple[str, ...], wanted: tuple[str, ...]) -> Floats:
    column = {name: index for index, name in enumerate(names)}
    return np.column_stack([rows, np.full(len(rows), np.nan)])[:, [column.get(name, -1) for name in wanted]]


@functools.lru_cache(maxsize=32)
def _load(path: PurePath, data: bytes) -> Model:
    """Model groups share a model, since it is frozen."""

    try:
        return Model.load(data)
    except ValueError as error:
        raise UserError(f"detectors.models: {path}: {error}") from None
