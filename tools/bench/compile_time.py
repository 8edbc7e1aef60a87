"""The time from machine code to SPIR-V on the corpus, where it goes, and the size of the result."""

import json
import re
from collections import Counter
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from harness import ROOT, CommandError, Report, Row, Settings, markdown, output_of, say

CORPUS = ROOT / "shaders"
PARTS = ("aco", "llvm", "asm")
TOTAL = "PROGRAM TOTALS"
ANALYSE = "wavelift::compiler::analyse"
SHARED = "wavelift::compiler::shared_by_keys"
# Each function is marked `#[inline(never)]`, so that callgrind sees it. Its cost includes that of its callees.
PHASES = {
    "Analysing": ANALYSE,
    "… of which decoding and lifting": "wavelift::lift::lift_with",
    "… of which tracing descriptors": "wavelift::resources::trace::trace",
    "Specializing": "wavelift::compiler::specialize",
    "… of which mask reasoning that keys share": SHARED,
    "… of which ordering accesses": "wavelift::passes::wave::lockstep::lockstep",
    "… of which narrowing": "wavelift::passes::wave::narrow::narrow",
    "Fitting to Vulkan": "wavelift::compiler::fit_to_vulkan",
    "Emitting": "wavelift::spirv::emit",
    "All runs of `simplify`": "wavelift::passes::optimize::simplify::simplify",
    "All runs of `constants`": "wavelift::passes::optimize::constants::constants",
    "All runs of `masks`": "wavelift::passes::optimize::masks::masks",
}


def convert(inputs: list[Path], repeat: int, settings: Settings, *prefix: object) -> list[dict[str, Any]]:
    options = ["--out", settings.jobs / "converted", "--float", "host", "--jobs", 1, "--repeat", repeat, "--json"]
    return list(json.loads(output_of(*prefix, settings.wavelift, "convert", *inputs, *options))["shaders"])


def inclusive_costs(inputs: list[Path], repeat: int, settings: Settings) -> Counter[str]:
    """The host instructions of each function with its callees, and their `TOTAL`."""
    log = settings.jobs / "callgrind.out"
    convert(inputs, repeat, settings, "valgrind", "--tool=callgrind", f"--callgrind-out-file={log}")
    listing = output_of("callgrind_annotate", "--inclusive=yes", "--threshold=100", "--auto=no", "--show-percs=no", log)
    costs: Counter[str] = Counter()
    for count, name in re.findall(rf"^ *([\d,]+) +(?:\S*?:)?({TOTAL}|wavelift::\S+)", listing, re.MULTILINE):
        costs[name] = max(costs[name], int(count.replace(",", "")))
    return costs


def host_instructions(inputs: list[Path], settings: Settings) -> Counter[str]:
    """What one more conversion of each input costs, which leaves out reading and writing files."""
    once, twice = (inclusive_costs(inputs, repeat, settings) for repeat in (1, 2))
    return twice - once


def guest_instructions(shaders: list[dict[str, Any]]) -> int:
    return sum(shader["guest_instructions"] for shader in shaders)


def figures(shaders: list[dict[str, Any]], counted: int) -> tuple[float, float, float, float]:
    """For each guest instruction: µs in the mean of shaders, µs and host instructions in all, and words."""
    instructions = guest_instructions(shaders)
    return (
        geometric_mean(1e6 * shader["seconds"] / shader["guest_instructions"] for shader in shaders),
        1e6 * sum(shader["seconds"] for shader in shaders) / instructions,
        counted / instructions,
        geometric_mean(
            shader["spirv_words"] / shader["guest_instructions"] for shader in shaders if shader["narrowed"]
        ),
    )


def measure(settings: Settings) -> Report:
    say("converting the corpus")
    jobs = {part: sorted(job.parent for job in (CORPUS / part).glob("*/job.toml")) for part in PARTS}
    shaders = {part: convert(jobs[part], 5 * settings.repeat, settings) for part in PARTS}
    counts = {part: host_instructions(jobs[part], settings) for part in PARTS}
    costs = {f"`{part}`": (shaders[part], counts[part]) for part in PARTS}
    every_count = sum(counts.values(), Counter[str]())
    costs["All"] = ([shader for part in PARTS for shader in shaders[part]], every_count)
    if missing := [name for name in PHASES.values() if name not in every_count]:
        raise CommandError(f"callgrind did not see {', '.join(missing)}")

    results = {name: figures(own, count[TOTAL]) for name, (own, count) in costs.items()}
    _, _, counted, words = results["All"]
    # A second key does all that the first does, but for these two.
    second = 1 - (every_count[ANALYSE] + every_count[SHARED]) / every_count[TOTAL]
    rows = [
        Row("Machine code to SPIR-V, host instructions for each", f"{counted:,.0f}", "6,500", counted <= 6500),
        Row("A second key of the same shader, against the first", f"{second:.2f}", "at most 0.5", second <= 0.5),
        Row("SPIR-V words per guest instruction", f"{words:.1f}", "at most 15", words <= 15),
    ]
    header = ["Corpus", "µs, mean of shaders", "µs, over all", "Host instructions, over all", "Words, mean of narrowed"]
    table = [[name, f"{a:.2f}", f"{b:.2f}", f"{c:,.0f}", f"{d:.1f}"] for name, (a, b, c, d) in results.items()]
    by_phase = [
        [phase, *(f"{count[function] / guest_instructions(own):,.0f}" for own, count in costs.values())]
        for phase, function in PHASES.items()
    ]
    return Report(rows, [markdown(header, table), markdown(["Host instructions by phase", *costs], by_phase)])
