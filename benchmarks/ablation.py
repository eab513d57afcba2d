"""What each detector adds or, with --parameters, what each constant does at a lower and a higher value.

DIR is as for benchmarks.quality. Each row is a replay of every set, with the other weights as they are.
"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import quality
from benchmarks.defaults import configured
from benchmarks.measure import table
from monitor.config import Config
from monitor.config.detection import Weights
from monitor.demo import labelled
from monitor.engine.checks.surprise.score import DETECTORS
from monitor.engine.model.state import PARAMETERS

FAULTS = {"Changed rhythms caught": labelled.changed_rhythm, "Broken relations caught": labelled.broken_relation}


def figures(folder: Path, settings: Config) -> list[object]:
    found = (quality.replay(make(), settings).measures() for make in FAULTS.values())
    return [*quality.measure(folder, settings), *(f"{each['caught']} of {each['incidents']}" for each in found)]


def without_detectors(folder: Path, names: list[str]) -> Iterator[list[object]]:
    for name in names:
        yield [f"No `{name}`", *figures(folder, configured(Weights(**{name: 0})))]


def with_other_constants(folder: Path) -> Iterator[list[object]]:
    for group, defaults in dict(PARAMETERS).items():
        for name, value in defaults._asdict().items():
            for other in value / 1.5, min(value * 1.5, (1 + value) / 2) if value < 1 else value * 1.5:
                PARAMETERS[group] = defaults._replace(**{name: other})
                yield [f"`{group}.{name}` {other:.3g}", *figures(folder, Config())]
        PARAMETERS[group] = defaults


def main() -> None:
    parser = quality.parser(__doc__)
    parser.add_argument("detectors", nargs="*", default=list(DETECTORS))
    parser.add_argument("--parameters", action="store_true")
    given = parser.parse_args()

    def rows() -> Iterator[list[object]]:
        yield ["The defaults", *figures(given.folder, Config())]
        yield from (
            with_other_constants(given.folder) if given.parameters else without_detectors(given.folder, given.detectors)
        )

    table(["", *quality.FIGURES, *FAULTS], rows())


if __name__ == "__main__":
    main()
