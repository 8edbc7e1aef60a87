"""The rows about generated x86-64: its speed, its threads, its compile time, and what a dispatch costs."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from harness import CORES, WAVE_SIZES, Report, Row, Settings, best_of_rounds, markdown, output_of, pinned, say
from suites import DRAWS, GLSL, OPENCL, Suite, baseline_ms

HAS_AVX512 = "avx512f" in Path("/proc/cpuinfo").read_text().split()
BEST_ISA = "avx512" if HAS_AVX512 else "avx2"

# The baselines' name, and the least speed-up in the mean and on any one kernel.
TARGETS = {GLSL: ("lavapipe", 4, 1.5), OPENCL: ("OpenCL", 1.5, 0.7), DRAWS: ("lavapipe", 2, 1.0)}
COMPUTE_BOUND = {GLSL: ("lighting", "particles", "ray-march"), OPENCL: ("hash", "mandelbrot", "matmul", "nbody")}


def run(job: Path, settings: Settings, isa: str, threads: int, repeat: int) -> Any:
    """It fails unless the job's expectations are met."""
    options = ["--backend", "cpu", "--isa", isa, "--threads", threads, "--repeat", repeat, "--json"]
    return json.loads(output_of(settings.wavelift, "run", job, *options))


def run_ms(job: Path, settings: Settings, isa: str, threads: int = 1) -> float:
    return 1000 * float(min(run(job, settings, isa, threads, settings.repeat)["run_seconds"]))


def compile_ms(job: Path, settings: Settings) -> float:
    """The best of three new processes, as `bench.py` takes for lavapipe."""
    return 1000 * min(float(run(job, settings, BEST_ISA, 1, 1)["compile_seconds"]) for _ in range(3))


def per_wave(text: str) -> list[str]:
    return [f"wave{wave} {text}" for wave in WAVE_SIZES]


def summarize(header: list[str], numbers: dict[str, list[float]]) -> tuple[str, list[float], float]:
    """Each kernel's numbers end with a ratio for each wave size. Gives a table, the ratios' means, and the least."""
    means = [geometric_mean(column) for column in zip(*numbers.values(), strict=True)]
    lines = numbers | {"**Geometric mean**": means}
    table = markdown(header, ([name, *(f"{value:.2f}" for value in values)] for name, values in lines.items()))
    count = len(WAVE_SIZES)
    return table, means[-count:], min(min(values[-count:]) for values in numbers.values())


def times(ratios: list[float], digits: int = 2) -> str:
    return " / ".join(f"{ratio:.{digits}f}×" for ratio in ratios)


def speed(suite: Suite, isa: str) -> Callable[[Settings], Report]:
    def measure(settings: Settings) -> Report:
        baselines, numbers = suite.baselines(isa), {}
        for kernel in suite.chosen(settings):
            jobs = [suite.job(kernel, wave, settings) for wave in WAVE_SIZES]
            say(f"timing {kernel} with {isa}")
            sides = [partial(baseline_ms, suite, baseline, kernel, settings.repeat) for baseline in baselines]
            best = best_of_rounds(sides + [partial(run_ms, job, settings, isa) for job in jobs])
            theirs, ours = best[: len(sides)], best[len(sides) :]
            numbers[kernel] = [*theirs, *ours, *(min(theirs) / ms for ms in ours)]
        if not numbers:
            return Report()
        (name, in_the_mean, at_least), unit = TARGETS[suite], "AVX-512" if isa == "avx512" else "AVX2"
        header = [f"{unit}, against {name}", *(f"{baseline.name} (ms)" for baseline in baselines)]
        table, means, least = summarize([*header, *per_wave("(ms)"), *per_wave("speed-up")], numbers)
        row = Row(
            f"{'Draws' if suite == DRAWS else 'CPU code'} against {name}, {unit}",
            f"{times(means)}, least {least:.2f}×",
            f"{in_the_mean}×, least {at_least:.2f}×",
            min(means) >= in_the_mean and least >= at_least,
        )
        return Report([row], [table])

    return measure


def draws(settings: Settings) -> Report:
    one = speed(DRAWS, BEST_ISA)(settings)
    two = threads(settings, {DRAWS: DRAWS.names}, "Draws on two threads against one")
    return Report(one.rows + two.rows, one.tables + two.tables)


def threads(
    settings: Settings, chosen: Mapping[Suite, tuple[str, ...]] = COMPUTE_BOUND, what: str = "Two threads against one"
) -> Report:
    if len(CORES) < 2:
        say("skipped: two threads need two cores")
        return Report()
    numbers = {}
    for suite, kernels in chosen.items():
        for kernel in (kernel for kernel in suite.chosen(settings) if kernel in kernels):
            jobs = [suite.job(kernel, wave, settings) for wave in WAVE_SIZES]
            say(f"timing {kernel} on two threads")
            with pinned(2):
                best = best_of_rounds([partial(run_ms, job, settings, BEST_ISA, n) for n in (1, 2) for job in jobs])
            one, two = best[: len(jobs)], best[len(jobs) :]
            numbers[kernel] = [*one, *two, *(alone / together for alone, together in zip(one, two, strict=True))]
    if not numbers:
        return Report()
    header = ["Threads", *per_wave("on one (ms)"), *per_wave("on two (ms)"), *per_wave("speed-up")]
    table, means, least = summarize(header, numbers)
    return Report([Row(what, f"{times(means)}, least {least:.2f}×", "1.8×", min(means) >= 1.8)], [table])


def compile_time(settings: Settings) -> Report:
    """Both sides compile their first shader in a new process. lavapipe counts at the width that compiles faster."""
    numbers = {}
    for kernel in GLSL.chosen(settings):
        jobs = [GLSL.job(kernel, wave, settings, "--shrink", "16") for wave in WAVE_SIZES]
        say(f"compiling {kernel}")
        sides = [partial(baseline_ms, GLSL, baseline, kernel, 1, "compile") for baseline in GLSL.baselines(BEST_ISA)]
        best = best_of_rounds(sides + [partial(compile_ms, job, settings) for job in jobs])
        theirs, ours = min(best[: len(sides)]), best[len(sides) :]
        numbers[kernel] = [theirs, *ours, *(theirs / ms for ms in ours)]
    if not numbers:
        return Report()
    table, means, _ = summarize(["Compiling", "lavapipe (ms)", *per_wave("(ms)"), *per_wave("speed-up")], numbers)
    return Report([Row("Machine code to x86-64, against lavapipe", times(means, 0), "40×", min(means) >= 40)], [table])


def latency(settings: Settings) -> Report:
    say("timing resolve and dispatch")
    with pinned(len(CORES)):
        output_of("cargo", "bench", "--bench", "latency", "--no-run")
    ns = json.loads(output_of("cargo", "bench", "--bench", "latency"))
    return Report(
        [
            Row(
                "Resolving 16 descriptors behind two tables", f"{ns['resolve']:.0f} ns", "200 ns", ns["resolve"] <= 200
            ),
            Row("Dispatching a fill of one group", f"{ns['dispatch']:.0f} ns", "2,000 ns", ns["dispatch"] <= 2000),
            Row("A cached draw of two large shaders", f"{ns['draw']:.0f} ns", "1,000 ns", ns["draw"] <= 1000),
            Row(
                "A cached draw with four fetches from a table",
                f"{ns['fetching']:.0f} ns",
                "1,000 ns",
                ns["fetching"] <= 1000,
            ),
        ]
    )
