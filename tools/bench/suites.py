"""The folders of kernels, their jobs, and the runtimes that compile the same kernels from source."""

import hashlib
import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import HERE, WAVE_SIZES, Settings, output_of, say


@dataclass(frozen=True)
class Baseline:
    """One way to run a suite's `bench.py time`, on one thread."""

    name: str
    environment: tuple[tuple[str, str], ...]
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Suite:
    """A folder of kernels with a `bench.py`."""

    name: str
    suffix: str
    # Those that use no more than an instruction set: "avx512" or "avx2".
    baselines: Callable[[str], tuple[Baseline, ...]]
    # The names of its kernels, if they are in its script and have no files.
    names: tuple[str, ...] = ()

    @property
    def script(self) -> Path:
        return HERE / self.name / "bench.py"

    @property
    def kernels(self) -> dict[str, Path]:
        if self.names:
            return dict.fromkeys(self.names, self.script)
        return {path.stem: path for path in sorted(self.script.parent.glob(f"*{self.suffix}"))}

    def chosen(self, settings: Settings) -> list[str]:
        return [kernel for kernel in self.kernels if not settings.kernels or kernel in settings.kernels]

    def job(self, kernel: str, wave: int, settings: Settings, *options: str) -> Path:
        """Writes the job with `bench.py OPTIONS`, unless it is there and nothing that it comes from has changed."""
        folder = settings.jobs / "".join((self.name, *options))
        generators = sorted(path for path in (HERE.parent / "corpus").iterdir() if path.is_file())
        sources = [self.kernels[kernel], self.script, HERE.parent / "requirements.txt", *generators]
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
        stamp = folder / f"{kernel}.sha256"
        written = [stamp, *(folder / f"{kernel}-w{size}" / "job.toml" for size in WAVE_SIZES)]
        if not all(path.exists() for path in written) or stamp.read_text() != digest:
            say(f"writing the jobs of {folder.name}/{kernel}")
            stamp.unlink(missing_ok=True)
            output_of(sys.executable, self.script, "--only", kernel, *options, "write", folder)
            stamp.write_text(digest)
        return folder / f"{kernel}-w{wave}"


def lavapipe(isa: str) -> tuple[Baseline, ...]:
    # Mesa's "avx" turns off AVX-512 and nothing else.
    held = (("GALLIUM_OVERRIDE_CPU_CAPS", "avx"),) if isa == "avx2" else ()
    return tuple(
        Baseline(
            f"lavapipe, {lanes} lanes", (("LP_NUM_THREADS", "1"), ("LP_NATIVE_VECTOR_WIDTH", f"{32 * lanes}"), *held)
        )
        for lanes in (8, 16)
    )


def opencl_runtimes(isa: str) -> tuple[Baseline, ...]:
    prefix = os.environ["INTEL_OPENCL"]
    pocl = {"POCL_MAX_PTHREAD_COUNT": "1"}
    intel = {"OCL_ICD_VENDORS": f"{prefix}/etc/OpenCL/vendors", "LD_PRELOAD": f"{prefix}/lib/libstdc++.so.6"}
    # pyopencl would offer it a binary that it built for another instruction set.
    intel["PYOPENCL_NO_CACHE"] = "1"
    if isa == "avx2":
        pocl |= {"POCL_LLVM_CPU_NAME": "haswell", "POCL_KERNELLIB_NAME": "avx2"}
        intel |= {"CL_CONFIG_CPU_TARGET_ARCH": "core-avx2"}
    runtimes = {"PoCL": pocl, "Intel": intel}
    return tuple(Baseline(name, tuple(values.items()), ("--vendor", name)) for name, values in runtimes.items())


GLSL = Suite("glsl", ".comp", lavapipe)
OPENCL = Suite("opencl", ".cl", opencl_runtimes)
DRAWS = Suite(
    "draws",
    "",
    lambda isa: lavapipe(isa)[:1],
    (
        "compressed-floor",
        "cube-map",
        "forward-lights",
        "pbr",
        "shadow-compare",
        "terrain",
        "textured-floor",
        "tiled-floor",
    ),
)


def baseline_ms(suite: Suite, baseline: Baseline, kernel: str, repeat: int, phase: str = "dispatch") -> float:
    """For lavapipe, `phase` may also be "compile"."""
    arguments = ["--only", kernel, "time", "--repeats", repeat, *baseline.arguments]
    report = output_of(sys.executable, suite.script, *arguments, environment=dict(baseline.environment))
    return float(json.loads(report)["shaders"][kernel][f"{phase}_ms"])
