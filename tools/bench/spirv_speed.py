"""The speed of generated SPIR-V beside the GLSL that its machine code came from, both on lavapipe."""

import json
from pathlib import Path

from cpu import BEST_ISA, per_wave, summarize, times
from harness import WAVE_SIZES, Report, Row, Settings, output_of, say
from suites import GLSL, Baseline, baseline_ms


def run_ms(job: Path, baseline: Baseline, settings: Settings) -> float:
    options = ["--backend", "vulkan", "--float", "host", "--repeat", settings.repeat, "--json"]
    report = output_of(settings.wavelift, "run", job, *options, environment=dict(baseline.environment))
    return 1000 * float(min(json.loads(report)["run_seconds"]))


def measure(settings: Settings) -> Report:
    """Each side counts at its faster vector width."""
    widths, numbers = GLSL.baselines(BEST_ISA), {}
    for kernel in GLSL.chosen(settings):
        jobs = [GLSL.job(kernel, wave, settings) for wave in WAVE_SIZES]
        say(f"timing {kernel} on lavapipe")
        theirs = min(baseline_ms(GLSL, width, kernel, settings.repeat) for width in widths)
        ours = [min(run_ms(job, width, settings) for width in widths) for job in jobs]
        numbers[kernel] = [theirs, *ours, *(ms / theirs for ms in ours)]
    if not numbers:
        return Report()
    table, means, _ = summarize(["On lavapipe", "GLSL (ms)", *per_wave("(ms)"), *per_wave("ratio")], numbers)
    return Report(
        [Row("Time of the SPIR-V, against the GLSL", times(means), "at most 1.25×", max(means) <= 1.25)], [table]
    )
