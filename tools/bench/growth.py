"""How compile time and memory grow with the size of a shader, on generated shaders of several shapes."""

import json
import os
import random
import subprocess
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from harness import ROUNDS, CommandError, Report, Row, Settings, markdown, output_of, say

SIZES = (1_000, 10_000, 100_000)
# A branch reaches 32,767 dwords, so a nest holds at most this many levels, and longer shaders repeat it.
DEEPEST = 1_000
LOAD = ["v_lshlrev_b32 v1, 6, v0", "s_mov_b32 s5, 0"] + [
    f"buffer_load_dwordx4 v[{2 + 4 * part}:{5 + 4 * part}], v1, s[0:3], 0 offen offset:{16 * part}" for part in range(4)
]
STORE = [line.replace("load", "store") for line in LOAD[2:]] + ["s_endpgm"]
JOB = """format = 1
target = "gfx1030"

[compute]
code = "kernel.bin"
address = 0x2_0000_0000
wave_size = 64
user_data = [0, 1, 0x1000, 0x31016fac, 2]

[registers]
COMPUTE_PGM_RSRC1 = 0x602c0007
COMPUTE_PGM_RSRC2 = 0x0000000a
COMPUTE_NUM_THREAD_X = 64
COMPUTE_NUM_THREAD_Y = 1
COMPUTE_NUM_THREAD_Z = 1

[dispatch]
groups = [1, 1, 1]

[[memory]]
name = "data"
address = 0x1_0000_0000
size = 0x1000
"""


class Writer:
    """Pieces of about 20 instructions, in which every result reaches the final store."""

    def __init__(self, size: int) -> None:
        self.random = random.Random(1)
        self.labels = (f".L{number}" for number in count())
        self.depth = min(size // 20, DEEPEST)

    def register(self) -> str:
        return f"v{self.random.randrange(2, 18)}"

    def arithmetic(self, length: int) -> Iterator[str]:
        for _ in range(length):
            opcode = self.random.choice(("v_add_f32", "v_mul_f32", "v_add_nc_u32", "v_xor_b32", "v_max_u32"))
            result, other = self.register(), self.register()
            yield f"{opcode} {result}, {result}, {'v1' if other == result else other}"

    def straight(self) -> Iterator[str]:
        return self.arithmetic(20)

    def branch(self) -> Iterator[str]:
        end = next(self.labels)
        yield from (f"v_cmp_lt_u32 vcc, v0, {self.register()}", "s_and_saveexec_b64 s[6:7], vcc")
        yield from (f"s_cbranch_execz {end}", *self.arithmetic(16), f"{end}: s_or_b64 exec, exec, s[6:7]")

    def loop(self) -> Iterator[str]:
        top = next(self.labels)
        yield from ("s_mov_b64 s[6:7], exec", f"v_and_b32 v18, 3, {self.register()}")
        yield from (f"{top}: v_add_nc_u32 v18, 1, v18", *self.arithmetic(14), "v_cmpx_gt_u32 4, v18")
        yield from (f"s_cbranch_execnz {top}", "s_mov_b64 exec, s[6:7]")

    def nest(self) -> Iterator[str]:
        ends = [next(self.labels) for _ in range(self.depth)]
        yield "s_mov_b64 s[6:7], exec"
        for end in ends:
            yield from (f"v_cmpx_ne_u32 v0, {self.register()}", f"s_cbranch_execz {end}", *self.arithmetic(14))
        for end in reversed(ends):
            first, *others = self.arithmetic(4)
            yield from (f"{end}: {first}", *others)
        yield "s_mov_b64 exec, s[6:7]"

    def indexed(self) -> Iterator[str]:
        yield from (f"v_readfirstlane_b32 s6, {self.register()}", "s_and_b32 m0, s6, 15")
        yield from (f"v_movrels_b32 {self.register()}, v2", *self.arithmetic(8))
        yield from (f"v_movreld_b32 v2, {self.register()}", *self.arithmetic(8))


SHAPES: dict[str, Callable[[Writer], Iterator[str]]] = {
    "straight": Writer.straight,
    "an `if` per 20": Writer.branch,
    "a loop per 20": Writer.loop,
    "deep nesting": Writer.nest,
    "two indexed registers per 20": Writer.indexed,
}


def write_job(piece: Callable[[Writer], Iterator[str]], size: int, settings: Settings) -> tuple[Path, int]:
    """The job's folder, and its number of instructions."""
    folder = settings.jobs / "growth" / f"{piece.__name__}-{size}"
    folder.mkdir(parents=True, exist_ok=True)
    writer, lines = Writer(size), list(LOAD)
    while len(lines) < size:
        lines.extend(piece(writer))
    lines += STORE
    (folder / "job.toml").write_text(JOB)
    (folder / "kernel.s").write_text("\n".join(lines) + "\n")
    target = ["-triple=amdgcn", "-mcpu=gfx1030", "-mattr=+wavefrontsize64", "-filetype=obj"]
    output_of("llvm-mc-22", *target, folder / "kernel.s", "-o", folder / "kernel.o")
    output_of("llvm-objcopy-22", "-O", "binary", "-j", ".text", folder / "kernel.o", folder / "kernel.bin")
    return folder, len(lines)


def report_and_memory(settings: Settings, *arguments: object) -> tuple[str, int]:
    """wavelift's JSON report, and its peak resident bytes."""
    command = [str(word) for word in (settings.wavelift, *arguments, "--json")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        report = "".join(child.stdout or ())
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise CommandError(f"`{' '.join(command)}` failed")
    return report, 1024 * usage.ru_maxrss


def to_spirv(job: Path, settings: Settings) -> tuple[float, int]:
    report, memory = report_and_memory(settings, "convert", job, "--out", job.parent / "out", "--repeat", 2)
    return json.loads(report)["shaders"][0]["seconds"], memory


def to_x86(job: Path, settings: Settings) -> tuple[float, int]:
    report, memory = report_and_memory(settings, "run", job, "--threads", 1)
    return json.loads(report)["compile_seconds"], memory


def measure(settings: Settings) -> Report:
    rows, table = [], []
    jobs = {shape: [write_job(piece, size, settings) for size in SIZES] for shape, piece in SHAPES.items()}
    for back_end, compile_job in (("SPIR-V", to_spirv), ("x86-64", to_x86)):
        growths, memories = [], []
        for shape, sizes in jobs.items():
            say(f"growth: {shape}, {back_end}")
            best = [min(compile_job(job, settings) for _ in range(ROUNDS)) for job, _ in sizes]
            times = [1e6 * seconds / size for (seconds, _), (_, size) in zip(best, sizes, strict=True)]
            growths.append(max(times) / times[0])
            memories.append(best[-1][1] / sizes[-1][1] / 1000)
            table.append([f"{shape}, {back_end}", *(f"{figure:.2f}" for figure in (*times, memories[-1]))])
        growth, memory = max(growths), max(memories)
        rows.append(Row(f"Growth of time per instruction, {back_end}", f"{growth:.2f}×", "at most 2×", growth <= 2))
        rows.append(Row(f"Memory per instruction, {back_end}", f"{memory:.2f} KB", "at most 2 KB", memory <= 2))
    header = ["Shape", *(f"{size:,} (µs each)" for size in SIZES), f"{SIZES[-1]:,} (KB each)"]
    return Report(rows, [markdown(header, table)])
