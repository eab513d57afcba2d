"""The pipeline as a library: `replay` for a whole table, and `Monitor` for live batches. See docs/library.md."""

from monitor.config import Config
from monitor.errors import UserError
from outlierd.pipeline import Monitor, replay
from outlierd.results import Replay, Report, Results

__all__ = ["Config", "Monitor", "Replay", "Report", "Results", "UserError", "replay"]
