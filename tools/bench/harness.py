"""What the rows of the benchmark share: their settings, their results, and running commands."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
WAVE_SIZES = (32, 64)
CORES = sorted(os.sched_getaffinity(0))
# A neighbour can slow a core by half for seconds, which is longer than one side's repeats take.
ROUNDS = 3


@dataclass(frozen=True)
class Settings:
    wavelift: Path
    # A folder for generated jobs, which is kept between runs.
    jobs: Path
    repeat: int
    # The kernels to time; all if there are none.
    kernels: tuple[str, ...]


@dataclass(frozen=True)
class Row:
    """A line of the summary."""

    what: str
    measured: str
    target: str
    met: bool


@dataclass(frozen=True)
class Report:
    """Lines of the summary, and the Markdown tables behind them."""

    rows: list[Row] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)


class CommandError(Exception):
    """A command failed. The text ends with its messages."""


def output_of(*command: object, environment: dict[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=ROOT, env=os.environ | (environment or {}), capture_output=True, text=True)
    if done.returncode:
        raise CommandError(f"`{' '.join(words)}` ended with status {done.returncode}:\n{done.stderr.rstrip()}")
    return done.stdout


@contextmanager
def pinned(cores: int) -> Iterator[None]:
    """Holds this process, and those that it starts, to the machine's last cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES[-cores:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def best_of_rounds(sides: Sequence[Callable[[], float]]) -> list[float]:
    """Each side's least time, when all take turns."""
    rounds = [[side() for side in sides] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def say(message: object) -> None:
    print(message, file=sys.stderr, flush=True)


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    alignment = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, alignment, *rows))
