"""Compiles random GLSL with ACO, and compares wavelift on the machine code with lavapipe on the source.

docs/testing.md describes the verdicts. Run it through tools/random-glsl.
"""

from __future__ import annotations

import argparse
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from enum import Enum
from functools import partial
from pathlib import Path

from batch import Batch
from glsl_case import Host, write_job
from random_shader import random_case

FAILURES = Path(__file__).parents[2] / "target" / "random-glsl"
BATCH = 50
# A run that takes longer has hung. Processor time is what counts, since the machine may be busy.
CPU_SECONDS = 3
VULKAN_CPU_SECONDS = 120
WALL_SECONDS = 600
# lavapipe 26.2 crashes on the source of a few pixel shaders. Those test nothing, so their share is bounded.
MAX_NOT_BUILT = 0.02

REFERENCE = "--backend interp"
VULKAN = "--backend vulkan"


class Verdict(Enum):
    AGREED = "agreed"
    FAILED = "FAILED"
    DISPUTED = "DISPUTED"
    NOT_BUILT = "NOT BUILT"


@dataclass(frozen=True)
class Outcome:
    seed: int
    verdict: Verdict
    details: tuple[str, ...] = ()


def cpu_paths() -> list[str]:
    """The flags for each instruction set that this processor has."""
    has_avx512 = "avx512f" in Path("/proc/cpuinfo").read_text().split()
    return ["--backend cpu", "--backend cpu --isa avx2"] if has_avx512 else ["--backend cpu"]


def complaint(wavelift: Path, job: Path, flags: str) -> str | None:
    """What is wrong with a run of the job, if anything."""
    seconds = VULKAN_CPU_SECONDS if flags == VULKAN else CPU_SECONDS
    command = ["prlimit", f"--cpu={seconds}", str(wavelift), "run", str(job), *flags.split()]
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=WALL_SECONDS)
    except subprocess.TimeoutExpired:
        return "it hangs, idle"
    if done.returncode == -signal.SIGKILL:
        return "it hangs"
    if done.returncode:
        return done.stderr.partition("\n")[0] or f"it ends with status {done.returncode}"
    return None


def complaints(wavelift: Path, job: Path, paths: list[str]) -> list[str]:
    found = {flags: complaint(wavelift, job, flags) for flags in paths}
    return [f"{flags}: {text}" for flags, text in found.items() if text]


def judge(wavelift: Path, host: Host, wave_size: int, paths: list[str]) -> tuple[Verdict, list[str]]:
    """Leaves the job in the host's folder, as `job`."""
    job, results = host.folder / "job", host.folder / "reference"
    try:
        expected = host.reference()
        write_job(host, wave_size, expected, job)
    except RuntimeError as error:
        return Verdict.NOT_BUILT, [str(error).strip()]

    dispute = complaint(wavelift, job, f"{REFERENCE} --out {results}")
    if not dispute:
        found = complaints(wavelift, job, paths)
        return Verdict.FAILED if found else Verdict.AGREED, found
    details = [f"{REFERENCE}: {dispute}"]
    if not all((results / f"{name}.bin").exists() for name in expected):
        return Verdict.FAILED, details

    # The reference ran to its end with another result than lavapipe's, so the machine code may not do what the source
    # says. Whatever it does, every back end must do the same.
    own_results = {name: (results / f"{name}.bin").read_bytes() for name in expected}
    second = host.folder / "second"
    write_job(host, wave_size, own_results, second)
    if found := complaints(wavelift, second, paths):
        return Verdict.FAILED, details + [f"against the reference, {text}" for text in found]
    details.append("every back end agrees with the reference")
    return Verdict.DISPUTED, details


def try_batch(wavelift: Path, vulkan_seeds: range, seeds: range) -> list[Outcome]:
    programs = {seed: random_case(seed) for seed in seeds}
    outcomes = []
    with Batch([case for case, _ in programs.values()]) as batch:
        for seed, (case, wave_size) in programs.items():
            host, saved = batch.stage(case), FAILURES / f"seed-{seed}"
            paths = cpu_paths() + ([VULKAN] if seed in vulkan_seeds else [])
            verdict, details = judge(wavelift, host, wave_size, paths)
            if verdict is not Verdict.AGREED:
                shutil.rmtree(saved, ignore_errors=True)
                shutil.copytree(host.folder if verdict is Verdict.NOT_BUILT else host.folder / "job", saved)
                details.append(f"saved as {saved}")
            outcomes.append(Outcome(seed, verdict, tuple(details)))
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/random-glsl", description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int, nargs="?", default=2000, help="programs to run on the CPU")
    parser.add_argument("vulkan_count", type=int, nargs="?", default=300, help="how many of them also run on Vulkan")
    parser.add_argument("seed", type=int, nargs="?", default=0, help="the first program's seed")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="default: all cores")
    arguments = parser.parse_args()

    seeds = range(arguments.seed, arguments.seed + arguments.count)
    vulkan_seeds = seeds[: arguments.vulkan_count]
    batches = [seeds[start : start + BATCH] for start in range(0, len(seeds), BATCH)]
    work = partial(try_batch, Path(os.environ["WAVELIFT"]), vulkan_seeds)
    counts: Counter[Verdict] = Counter()
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for outcomes in pool.map(work, batches):
            for outcome in outcomes:
                counts[outcome.verdict] += 1
                if outcome.verdict is not Verdict.AGREED:
                    print(f"seed {outcome.seed}: {outcome.verdict.value}", *outcome.details, sep="\n  ", flush=True)
            if counts.total() % 250 == 0:
                print(f"{counts[Verdict.AGREED]} of {counts.total()} programs agree so far", flush=True)
    summary = ", ".join(f"{counts[verdict]} {verdict.value.lower()}" for verdict in Verdict)
    print(f"{len(seeds)} programs, {len(vulkan_seeds)} of them also on Vulkan: {summary}")
    too_few_built = counts[Verdict.NOT_BUILT] > MAX_NOT_BUILT * len(seeds)
    sys.exit(1 if counts[Verdict.FAILED] or counts[Verdict.DISPUTED] or too_few_built else 0)


if __name__ == "__main__":
    main()
