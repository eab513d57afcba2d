"""`outlierd`, with faults planted that kill the process outright: one for a record, and one for a host."""

import ctypes
import os
import resource
import signal

from monitor.cli import main
from monitor.engine.scorer import Scorer
from monitor.intake import Intake

add, push = Intake.add, Scorer.push


def faulty_add(self, tp, offsets, values):
    if any(b"poison" in value for value in values):
        os.kill(os.getpid(), signal.SIGKILL)  # as the kernel does when memory runs out
    return add(self, tp, offsets, values)


def faulty_push(self, batch):
    if any(each.host == "fatal" for each in batch.samples.layouts):
        ctypes.string_at(0)
    return push(self, batch)


resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
Intake.add, Scorer.push = faulty_add, faulty_push
main()
