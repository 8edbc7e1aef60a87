"""The time from machine code to SPIR-V on the corpus, and the size of the result."""

import json
import re
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from harness import ROOT, Report, Row, Settings, markdown, output_of, say

CORPUS = ROOT / "shaders"
PARTS = ("aco", "llvm", "asm")


def convert(inputs: list[Path], repeat: int, settings: Settings, *prefix: object) -> list[dict[str, Any]]:
    options = ["--out", settings.jobs / "converted", "--float", "host", "--jobs", 1, "--repeat", repeat, "--json"]
    return list(json.loads(output_of(*prefix, settings.wavelift, "convert", *inputs, *options))["shaders"])


def host_instructions(inputs: list[Path], settings: Settings) -> int:
    """What one more conversion of each input costs, which leaves out reading and writing files."""
    counts, log = [], settings.jobs / "callgrind.out"
    for repeat in (1, 2):
        convert(inputs, repeat, settings, "valgrind", "--tool=callgrind", f"--callgrind-out-file={log}")
        counts.append(int(re.findall(r"^summary: (\d+)", log.read_text(), re.MULTILINE)[0]))
    return counts[1] - counts[0]


def figures(shaders: list[dict[str, Any]], counted: int) -> tuple[float, float, float, float]:
    """For each guest instruction: µs in the mean of shaders, µs and host instructions in all, and words."""
    instructions = sum(shader["guest_instructions"] for shader in shaders)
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
    results = {f"`{part}`": figures(shaders[part], counts[part]) for part in PARTS}
    results["All"] = figures([shader for part in PARTS for shader in shaders[part]], sum(counts.values()))
    mean, _, counted, words = results["All"]
    rows = [
        Row("Machine code to SPIR-V, per guest instruction", f"{mean:.2f} µs", "0.85 µs", mean <= 0.85),
        Row("The same in host instructions, over all", f"{counted:,.0f}", "3,800", counted <= 3800),
        Row("SPIR-V words per guest instruction", f"{words:.1f}", "at most 15", words <= 15),
    ]
    header = ["Corpus", "µs, mean of shaders", "µs, over all", "Host instructions, over all", "Words, mean of narrowed"]
    table = [[name, f"{a:.2f}", f"{b:.2f}", f"{c:,.0f}", f"{d:.1f}"] for name, (a, b, c, d) in results.items()]
    return Report(rows, [markdown(header, table)])
