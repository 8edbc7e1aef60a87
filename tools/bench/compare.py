"""Measures wavelift beside its baselines, and prints Markdown: a summary, then the tables behind it.

Times are the best of the repeats, on one core unless a row says otherwise. Where a row has two
figures, they are for wave32 and wave64. Results are checked against the jobs' expectations.
"""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path

import compile_time
import cpu
import growth
import spirv_speed
import stages
import tiling
import verifying
from harness import CommandError, Report, Settings, markdown, output_of, pinned, say
from suites import DRAWS, GLSL, OPENCL

ROWS: dict[str, Callable[[Settings], Report]] = {
    "glsl": cpu.speed(GLSL, "avx512"),
    "opencl": cpu.speed(OPENCL, "avx512"),
    "glsl-avx2": cpu.speed(GLSL, "avx2"),
    "opencl-avx2": cpu.speed(OPENCL, "avx2"),
    "threads": cpu.threads,
    "draws": cpu.draws,
    "x86-compile": cpu.compile_time,
    "spirv-compile": compile_time.measure,
    "spirv-speed": spirv_speed.measure,
    "stages": stages.measure,
    "growth": growth.measure,
    "latency": cpu.latency,
    "tiling": tiling.measure,
    "verify": verifying.measure,
}


def processor() -> str:
    fields = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    values = {key.strip(): value.strip() for key, _, value in fields}
    return f"{values['model name']} (family {values['cpu family']}, model {values['model']})"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tools/bench/run", description=__doc__)
    parser.add_argument("--only", action="append", choices=ROWS, help="a row to measure; may be repeated")
    kernels = [*GLSL.kernels, *OPENCL.kernels, *DRAWS.kernels]
    parser.add_argument("--kernel", action="append", default=[], choices=kernels, help="may be repeated")
    parser.add_argument("--repeat", type=int, default=10, metavar="N", help="runs of each kernel; default: 10")
    parser.add_argument("--wavelift", type=Path, metavar="BINARY", help="time this one, and build none")
    options = parser.parse_args()
    if options.repeat < 1:
        parser.error("--repeat must be at least 1")
    return options


def main() -> int:
    """The status is 1 if a row could not be measured. A target that is missed only shows in the table."""
    options = parse_arguments()
    target = Path(json.loads(output_of("cargo", "metadata", "--no-deps", "--format-version=1"))["target_directory"])
    if not options.wavelift:
        say("building wavelift")
        output_of("cargo", "build", "--release")
    wavelift = options.wavelift.resolve() if options.wavelift else target / "release" / "wavelift"
    settings = Settings(wavelift, target / "bench", options.repeat, tuple(options.kernel))

    summary, tables, failed = [], [], False
    for name in dict.fromkeys(options.only or ROWS):
        if name in ("glsl", "opencl") and not cpu.HAS_AVX512:
            say(f"skipped: the row {name} needs AVX-512")
            continue
        try:
            with pinned(1):
                report = ROWS[name](settings)
        except CommandError as error:
            say(error)
            summary.append([name, "failed", "", "**no**"])
            failed = True
            continue
        summary += [[row.what, row.measured, row.target, "yes" if row.met else "**no**"] for row in report.rows]
        tables += report.tables
    print(f"{processor()}; best of {settings.repeat}; wave32 / wave64.\n")
    print(markdown(["What", "Measured", "Target", "Met"], summary), *tables, sep="\n\n")
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (CommandError, OSError) as error:
        sys.exit(str(error))
