"""What the commands that read and write files share."""

import gzip
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, cast

import click
lazy from rich.console import Console
lazy from rich.progress import Progress, TextColumn

lazy from monitor.files import Tally, tables
lazy from monitor.intake import native
lazy from monitor.samples import Samples

files_argument = click.argument(
    "paths",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path),
)
OUTPUT = click.Path(dir_okay=False, readable=False, writable=True, allow_dash=True, path_type=Path)
samples_option = click.option(
    "-o", "--output", type=OUTPUT, default="-", help="Where the samples go. The name may end in .gz or .parquet."
)


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """`-` is standard output, and a name that ends in .gz is compressed."""
    with nullcontext(sys.stdout.buffer) if str(path) == "-" else path.open("wb") as file:
        packed = path.suffix.lower() == ".gz"
        with gzip.GzipFile(mode="wb", compresslevel=3, fileobj=file) if packed else nullcontext(file) as output:
            yield cast(IO[bytes], output)
            output.flush()


@contextmanager
def writing_samples(path: Path) -> Iterator[Callable[[Samples], object]]:
    """As Parquet, if the name says so, or else as native JSON lines."""
    if tables.is_parquet(path):
        with tables.writing(path) as add:
            yield lambda samples: add(tables.of_samples(samples))
    else:
        with writing(path) as file:
            yield lambda samples: file.write(b"\n".join(native.encode(samples)) + b"\n")


@contextmanager
def progress(doing: str) -> Iterator[Callable[[float | None, str], None]]:
    """A bar on standard error, if that is a terminal. Tell it the share done, where known, and a note."""
    if not sys.stderr.isatty():
        yield lambda share, note: None
        return

    console = Console(stderr=True, soft_wrap=True)
    columns = (*Progress.get_default_columns(), TextColumn("{task.fields[note]}"))
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(doing, total=None, note="")
        yield lambda share, note: bar.update(task, total=None if share is None else 1, completed=share, note=note)


def report_skipped(tally: Tally) -> None:
    if tally.skipped:
        counts = ", ".join(f"{number:,} {what}{'s' * (number != 1)}" for what, number in tally.skipped.items())
        click.echo(f"Skipped as unreadable: {counts}.", err=True)
