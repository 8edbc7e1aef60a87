"""Times wavelift's CPU code beside runtimes that compile the same kernels from source.

Prints a Markdown table. Every time is the best of the repeats, each from the kernel's initial
memory and without compiling. Both sides are pinned to the same cores, and wavelift's results are
checked against the job's expectations.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
WAVE_SIZES = (32, 64)


@dataclass(frozen=True)
class Settings:
    wavelift: Path
    jobs: Path
    isa: str | None
    threads: int
    repeat: int


@dataclass(frozen=True)
class Baseline:
    """One way to run a suite's `bench.py time`."""

    name: str
    environment: Callable[[Settings], dict[str, str]]
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Suite:
    """A folder of kernels with a `bench.py`. Each kernel is compared with its fastest baseline."""

    name: str
    suffix: str
    baselines: tuple[Baseline, ...]

    @property
    def script(self) -> Path:
        return HERE / self.name / "bench.py"

    @property
    def kernels(self) -> dict[str, Path]:
        return {path.stem: path for path in sorted(self.script.parent.glob(f"*{self.suffix}"))}


def lavapipe(lanes: int) -> Baseline:
    return Baseline(
        f"lavapipe, {lanes} lanes",
        lambda settings: {"LP_NUM_THREADS": str(settings.threads), "LP_NATIVE_VECTOR_WIDTH": str(32 * lanes)},
    )


POCL = Baseline("PoCL", lambda settings: {"POCL_MAX_PTHREAD_COUNT": str(settings.threads)}, ("--vendor", "PoCL"))
SUITES = {
    suite.name: suite
    for suite in (Suite("opencl", ".cl", (POCL,)), Suite("glsl", ".comp", (lavapipe(8), lavapipe(16))))
}


class CommandError(Exception):
    """A command failed. The text ends with its messages."""


def output_of(*command: object, environment: dict[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=ROOT, env=os.environ | (environment or {}), capture_output=True, text=True)
    if done.returncode:
        raise CommandError(f"`{' '.join(words)}` ended with status {done.returncode}:\n{done.stderr.rstrip()}")
    return done.stdout


def say(message: object) -> None:
    print(message, file=sys.stderr, flush=True)


def write_jobs(suite: Suite, kernel: str, folder: Path) -> None:
    """Writes a kernel's jobs, unless they are there and nothing that they come from has changed."""
    generators = sorted(path for path in (HERE.parent / "corpus").iterdir() if path.is_file())
    sources = [suite.kernels[kernel], suite.script, HERE.parent / "requirements.txt", *generators]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    stamp = folder / f"{kernel}.sha256"
    written = [stamp, *(folder / f"{kernel}-w{wave}" / "job.toml" for wave in WAVE_SIZES)]
    if all(path.exists() for path in written) and stamp.read_text() == digest:
        return
    say(f"writing the jobs of {suite.name}/{kernel}")
    stamp.unlink(missing_ok=True)
    output_of(sys.executable, suite.script, "--only", kernel, "write", folder)
    stamp.write_text(digest)


def baseline_ms(suite: Suite, baseline: Baseline, kernel: str, settings: Settings) -> float:
    arguments = ["--only", kernel, "time", "--repeats", settings.repeat, *baseline.arguments]
    report = output_of(sys.executable, suite.script, *arguments, environment=baseline.environment(settings))
    return float(json.loads(report)["shaders"][kernel]["dispatch_ms"])


def wavelift_ms(job: Path, settings: Settings) -> float:
    arguments = ["--backend", "cpu", "--threads", settings.threads, "--repeat", settings.repeat, "--json"]
    report = output_of(settings.wavelift, "run", job, *arguments, *(["--isa", settings.isa] if settings.isa else []))
    return 1000 * float(min(json.loads(report)["run_seconds"]))


@dataclass(frozen=True)
class Row:
    """Milliseconds for each baseline and each wave size; None where wavelift failed."""

    kernel: str
    baselines: list[float]
    waves: list[float | None]

    @property
    def speedups(self) -> list[float | None]:
        return [None if ms is None else min(self.baselines) / ms for ms in self.waves]


def measure(suite: Suite, kernel: str, settings: Settings) -> Row:
    """Times one kernel on all sides in a row, so that they see the same load on the machine."""
    say(f"timing {suite.name}/{kernel}")
    row = Row(kernel, [baseline_ms(suite, baseline, kernel, settings) for baseline in suite.baselines], [])
    for wave in WAVE_SIZES:
        try:
            row.waves.append(wavelift_ms(settings.jobs / suite.name / f"{kernel}-w{wave}", settings))
        except CommandError as error:
            say(error)
            row.waves.append(None)
    return row


def cell(value: float | None) -> str:
    return "failed" if value is None else f"{value:.2f}"


def mean(values: Sequence[float | None]) -> float | None:
    """A mean that left out the failures would flatter."""
    known = [value for value in values if value is not None]
    return geometric_mean(known) if len(known) == len(values) else None


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    alignment = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, alignment, *rows))


def table(suite: Suite, rows: Sequence[Row]) -> str:
    header = [
        f"Kernel ({suite.name})",
        *(f"{baseline.name} (ms)" for baseline in suite.baselines),
        *(f"wave{wave} (ms)" for wave in WAVE_SIZES),
        *(f"wave{wave} speed-up" for wave in WAVE_SIZES),
    ]
    numbers = {row.kernel: [*row.baselines, *row.waves, *row.speedups] for row in rows}
    numbers["**Geometric mean**"] = [mean(column) for column in zip(*numbers.values(), strict=True)]
    return markdown(header, ([name, *map(cell, values)] for name, values in numbers.items()))


def processor() -> str:
    fields = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    return next(value.strip() for key, _, value in fields if key.strip() == "model name")


def parse_arguments() -> tuple[argparse.Namespace, list[tuple[Suite, list[str]]]]:
    """The options, and the kernels that they choose from each suite."""
    parser = argparse.ArgumentParser("tools/bench/run", description=__doc__)
    parser.add_argument("--suite", action="append", choices=SUITES, help="may be repeated; default: opencl")
    parser.add_argument("--only", action="append", default=[], metavar="KERNEL", help="may be repeated")
    parser.add_argument("--isa", choices=("avx512", "avx2"), help="for wavelift alone; default: the best")
    parser.add_argument("--threads", type=int, default=1, metavar="N", help="threads and cores; default: 1")
    parser.add_argument("--repeat", type=int, default=10, metavar="N", help="runs of each kernel; default: 10")
    parser.add_argument("--wavelift", type=Path, metavar="BINARY", help="time this one, and build none")
    options = parser.parse_args()
    if not 1 <= options.threads <= (cores := len(os.sched_getaffinity(0))):
        parser.error(f"--threads must be from 1 to {cores}, the number of cores")
    if options.repeat < 1:
        parser.error("--repeat must be at least 1")
    suites = [SUITES[name] for name in dict.fromkeys(options.suite or ["opencl"])]
    known = [kernel for suite in suites for kernel in suite.kernels]
    if unknown := [kernel for kernel in options.only if kernel not in known]:
        parser.error(f"no kernel {', '.join(unknown)}; choose from {', '.join(known)}")
    chosen = [(suite, [kernel for kernel in suite.kernels if kernel in (options.only or known)]) for suite in suites]
    return options, [(suite, kernels) for suite, kernels in chosen if kernels]


def main() -> int:
    options, chosen = parse_arguments()
    target = Path(json.loads(output_of("cargo", "metadata", "--no-deps", "--format-version=1"))["target_directory"])
    if not options.wavelift:
        say("building wavelift")
        output_of("cargo", "build", "--release")
    wavelift = options.wavelift.resolve() if options.wavelift else target / "release" / "wavelift"
    settings = Settings(wavelift, target / "bench", options.isa, options.threads, options.repeat)
    for suite, kernels in chosen:
        for kernel in kernels:
            write_jobs(suite, kernel, settings.jobs / suite.name)

    # Child processes inherit this.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-settings.threads :])
    isa = settings.isa or "the best available"
    print(f"{processor()}; threads: {settings.threads}; wavelift's instruction set: {isa}; best of {settings.repeat}.")
    failed = False
    for suite, kernels in chosen:
        rows = [measure(suite, kernel, settings) for kernel in kernels]
        print(f"\n{table(suite, rows)}", flush=True)
        failed |= any(None in row.waves for row in rows)
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (CommandError, OSError) as error:
        sys.exit(str(error))
