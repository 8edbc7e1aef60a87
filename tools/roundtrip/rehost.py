"""Turns a job into one with the same memory and expectations, whose code is what RADV made of wavelift's SPIR-V.

This plays both the renderer, which resolves and emits through the C library, and the rest of the
driver, which writes descriptor sets and user SGPRs. Guest memory serves as the device's.
"""

from __future__ import annotations

import json
import math
import struct
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1] / "corpus"))

import glsl_case
from glsl_case import FORMATS, TABLE_BASE, pack

# isort: split
import library
from driver import LACKING, Compiled, compile_pipeline
from library import Library, Module, Region, array, sized
from measure import Job, host_pipeline, resource_of
from spirv import UNSIZED_ARRAY_LENGTH

# What the new job adds lies here: first its tables, and then its code.
# Any job's addresses fit, in a table of 2 MiB and leaves of 128 KiB.
PAGE_BITS, LEAF_BITS, ADDRESS_BITS = 16, 14, 48
EVERY_BINDING = {
    **dict.fromkeys(["uniform_buffers", "texel_buffers", "lds_buffer"], True),
    **{"page_bits": PAGE_BITS, "leaf_bits": LEAF_BITS, "address_bits": ADDRESS_BITS},
}
HOST_TABLES, HOST_CODE, HOST_END = (TABLE_BASE >> 32 << 32 | low for low in (0x4000_0000, 0x7000_0000, 0x7100_0000))
PUSH_BYTES_PER_STAGE = 128
GDS_BYTES = 0x10000
REGISTER_ADDRESSES = {name: at // 4 for at, name in (glsl_case.REGISTERS | {0xB860: "COMPUTE_TMPRING_SIZE"}).items()}
# GFX10's numbers for the kinds of view, and for the UINT format of each size.
IMAGE_TYPES = {"1d": 8, "2d": 9, "3d": 10, "cube_array": 11, "1d_array": 12, "2d_array": 13}
UINT_FORMATS = {1: 5, 2: 11, 4: 20, 8: 62, 16: 75}
ELEMENT_BYTES = {format.gfx10: format.size for format in FORMATS.values()}


class Skip(Exception):
    """This tool or this driver cannot take the job, which says nothing of wavelift."""


@dataclass(frozen=True)
class Options:
    library: Path
    float_mode: str
    lanes: int | None
    plain_bindings: bool

    @property
    def settings(self) -> list[str]:
        fixed = [f"subgroup_size={self.lanes}", f"subgroup_size_range=[{self.lanes},{self.lanes}]"]
        return LACKING + (fixed if self.lanes else [])


class Guest:
    """A job's files, as the regions of memory that they stand for."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.data = {
            m["name"]: Region(m["address"], self.read(m.get("file")).ljust(m.get("size", 0), b"\0"), True)
            for m in job.fields.get("memory", [])
        }
        self.code = {
            stage: Region(job.fields[stage]["address"], self.read(job.fields[stage]["code"]), False)
            for stage in job.stages
        }
        self.regions = [*self.data.values(), *self.code.values()]

    def read(self, file: str | None) -> bytes:
        return (self.job.folder / file).read_bytes() if file else b""

    def bytes_from(self, address: int) -> int:
        return next((r.end - address for r in self.regions if r.address <= address < r.end), 0)

    def descriptors(self, dwords: int) -> list[tuple[int, ...]]:
        """Whatever may be a descriptor of that length in the sets of a job that glsl_case.py wrote."""
        sets = [r.data for name, r in self.data.items() if name.startswith("set")]
        if not sets:
            raise Skip("it needs a heap, and has no descriptor sets to fill one from")
        return sorted(
            {
                struct.unpack_from(f"<{dwords}I", data, at)
                for data in sets
                for at in range(0, len(data) - 4 * dwords + 1, 4 * dwords)
            }
        )


def check_supported(guest: Guest) -> None:
    fields = guest.job.fields
    if not fields.get("expect"):
        raise Skip("it has no expectations")
    if unknown := fields.get("registers", {}).keys() - REGISTER_ADDRESSES.keys():
        raise Skip(f"it is no plain dispatch or draw, since it sets {min(unknown)}")
    if any(r.address < HOST_END and r.end > HOST_TABLES for r in guest.regions):
        raise Skip(f"it has memory between {HOST_TABLES:#x} and {HOST_END:#x}, where the driver's would go")


# The renderer's part


def emit(calls: Library, guest: Guest, options: Options) -> dict[str, Module]:
    """Each stage gets a descriptor set and a range of push constants of its own."""
    fields = guest.job.fields
    profile, memory = calls.profile("amd", options.settings), calls.memory(guest.regions)
    registers = [
        word for name, value in fields.get("registers", {}).items() for word in (REGISTER_ADDRESSES[name], value)
    ]
    colors = tuple(
        library.COLOR_UINT if target["format"].endswith("_uint") else library.COLOR_FLOAT
        for target in fields.get("draw", {}).get("color", [])
    )
    modules = {}
    for index, (stage, code) in enumerate(guest.code.items()):
        user_data = fields[stage].get("user_data", [])
        source = sized(
            library.Source,
            target=library.TARGETS.index(fields["target"]),
            stage=library.STAGES.index(stage),
            wave_size=guest.job.wave_size(stage),
            code=code.data,
            code_bytes=len(code.data),
            entry=fields[stage].get("entry", 0),
            registers=array(registers),
            register_count=len(registers) // 2,
        )
        launch = sized(
            library.Launch, user_data=array(user_data), user_data_count=len(user_data), code_address=code.address
        )
        spirv = sized(
            library.SpirvOptions,
            float_mode=library.FLOAT_MODES.index(options.float_mode),
            profile=profile,
            descriptor_set=index,
            push_constant_offset=index * PUSH_BYTES_PER_STAGE,
            push_constant_bytes=PUSH_BYTES_PER_STAGE,
            color_types=colors,
            **({} if options.plain_bindings else EVERY_BINDING),
        )
        modules[stage] = Module(calls, source, launch, memory, spirv)
    return modules


# The driver's part


def buffer_entry(address: int, size: int) -> bytes:
    if not size:
        return bytes(16)
    return glsl_case.v_sharp(address, 0, glsl_case.align_up(size, 4), FORMATS["r32_float"].gfx10, 3)


def page_table(regions: Sequence[Region]) -> bytes:
    """For a device that has each region at its guest address."""
    entries = [0] * (1 << ADDRESS_BITS - PAGE_BITS - LEAF_BITS)
    for region in regions:
        for page in range(region.address >> PAGE_BITS, (region.address + len(region.data) - 1 >> PAGE_BITS) + 1):
            top, in_leaf = divmod(page, 1 << LEAF_BITS)
            if not entries[top]:
                entries[top] = len(entries)
                entries += [0] * (1 << LEAF_BITS)
            entries[entries[top] + in_leaf] = page << PAGE_BITS
    return struct.pack(f"<{len(entries)}Q", *entries)


def view_format(guest_format: int, view: Mapping[str, Any]) -> int:
    format: int = view["format"] or guest_format
    if view["texels"] == "bits" and format not in ELEMENT_BYTES:
        raise Skip(f"the size of format {format} is not listed")
    size = {"atomic32": 4, "atomic64": 8, "bits": ELEMENT_BYTES.get(format)}.get(view["texels"])
    return UINT_FORMATS[size] if size else format


def image_entry(t_sharp: Sequence[int], view: Mapping[str, Any]) -> bytes:
    """The T# of the view that a binding asks for. That of a sampled image is followed by its FMASK's."""
    words, size = list(t_sharp), 32 if view["usage"] == "storage" else 64

    def put(word: int, shift: int, bits: int, value: int) -> None:
        words[word] = words[word] & ~((1 << bits) - 1 << shift) | value << shift

    if not words[3] >> 28:
        return bytes(size)
    if view["kind"] not in IMAGE_TYPES:
        raise Skip(f"it needs a view of kind {view['kind']}")
    put(1, 20, 9, view_format(words[1] >> 20 & 0x1FF, view))
    put(3, 28, 4, IMAGE_TYPES[view["kind"]])
    if view["usage"] in ("storage", "channels"):
        put(3, 0, 12, glsl_case.dst_sel("xyzw"))
    if view["usage"] == "storage":
        put(3, 16, 4, words[3] >> 12 & 15)  # LAST_LEVEL is BASE_LEVEL.
    return pack(words).ljust(size, b"\0")


def heap_contents(guest: Guest, kind: str) -> list[tuple[int, ...]]:
    if kind == "sampler_heap":
        return guest.descriptors(4)
    return [words for words in guest.descriptors(8) if words[3] >> 28 >= IMAGE_TYPES["1d"] and words[2] >> 31]


def descriptor_set(guest: Guest, stage: str, module: Module, tables: glsl_case.Memory) -> bytes:
    """The set's bytes. The buffers that the module needs besides the guest's are added to `tables`."""
    resources = [resource_of(binding) for binding in module.conversion.reflection["bindings"]]
    heaps = {
        module.heap_number(index): heap_contents(guest, kind)
        for index, (kind, _) in enumerate(resources)
        if kind.endswith("_heap")
    }

    def own_buffer(name: str, data: bytes) -> bytes:
        if name not in tables.contents:
            tables.add_table(name, data)
        return buffer_entry(tables.addresses[name], len(data))

    def entry(kind: str, detail: Any) -> bytes:
        match kind:
            case "buffer":
                address, size = module.buffer_range(detail)
                return buffer_entry(address, min(size, guest.bytes_from(address)))
            case "buffer_array":
                ranges = (module.array_range(detail["array"], index) for index in range(detail["length"]))
                return b"".join(buffer_entry(address, min(size, guest.bytes_from(address))) for address, size in ranges)
            case "uniform_buffer":
                address, size = module.buffer_range(detail["descriptor"])
                return buffer_entry(address, min(size, guest.bytes_from(address), detail["bytes"]))
            case "texel_buffer":
                address, size = module.buffer_range(detail["descriptor"])
                elements = min(size, guest.bytes_from(address)) // detail["element_bytes"]
                format = module.descriptor_words(detail["descriptor"])[3] >> 12 & 0x7F
                return glsl_case.v_sharp(address, detail["element_bytes"], elements, format, 0)
            case "image":
                return image_entry(module.descriptor_words(detail["descriptor"]), detail["view"])
            case "sampler":
                return pack(module.descriptor_words(detail["descriptor"])[:4])
            case "image_array":
                images = module.array_elements(detail["array"], detail["length"])
                return b"".join(image_entry(words, detail["view"]) for words in images)
            case "sampler_array":
                return b"".join(pack(words[:4]) for words in module.array_elements(detail["array"], detail["length"]))
            case "image_heap" | "sampler_heap":
                elements = [
                    pack(words) if kind == "sampler_heap" else image_entry(words, detail)
                    for words in heap_contents(guest, kind)
                ]
                if not 0 < len(elements) <= UNSIZED_ARRAY_LENGTH:
                    raise Skip(f"its sets have {len(elements)} descriptors for a heap")
                return b"".join(elements).ljust(len(elements[0]) * UNSIZED_ARRAY_LENGTH, b"\0")
            case "heap_table":
                return own_buffer(f"{stage}_heap_table", module.library.heap_table(heaps))
            case "overflow":
                return own_buffer(f"{stage}_overflow", module.overflow)
            case "region_table":
                return own_buffer(kind, module.library.region_table(guest.regions))
            case "page_table":
                return own_buffer(kind, page_table(guest.regions))
            case "lds":
                return own_buffer("lds", bytes(detail["bytes"] * math.prod(guest.job.fields["dispatch"]["groups"])))
            case "gds":
                return own_buffer("gds", bytes(GDS_BYTES))
        raise Skip(f"it needs a binding of kind {kind}")

    contents = b""
    for kind, detail in resources:
        contents += bytes(-len(contents) % (32 if kind.startswith("image") else 16)) + entry(kind, detail)
    return contents


def compile_modules(job: Job, modules: Mapping[str, Module], lanes: int | None) -> Compiled:
    pipeline = host_pipeline(job, {stage: module.conversion for stage, module in modules.items()})
    pipeline.table_window = HOST_TABLES >> 32
    for stage, shader in pipeline.shaders.items():
        if lanes and not shader.full_subgroups:
            pipeline.shaders[stage] = shader._replace(wave_size=lanes)
    return compile_pipeline(pipeline, 0)


def launch_of(job: Job, modules: Mapping[str, Module]) -> glsl_case.Dispatch | glsl_case.Draw:
    """As much of a case as decides the user SGPRs."""
    push = b"".join(module.push_constants.ljust(PUSH_BYTES_PER_STAGE, b"\0") for module in modules.values())
    if "dispatch" in job.fields:
        return glsl_case.Dispatch(about="", shader="", push=push, groups=job.fields["dispatch"]["groups"])
    return glsl_case.Draw(about="", vertex="", pixel="", push=push, vertices=0, color=[])


# Writing the job


def toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml_value, value)) + "]"
    return hex(value) if isinstance(value, int) and value > 0xFFFF else json.dumps(value)


def toml_table(header: str, fields: Mapping[str, Any]) -> list[str]:
    return ["", header, *(f"{key} = {toml_value(value)}" for key, value in fields.items())]


def rehost(job: Job, options: Options) -> tuple[dict[str, bytes], dict[str, bool]]:
    """The new job's files by name, and whether each stage was narrowed."""
    guest, tables = Guest(job), glsl_case.Memory(free={TABLE_BASE: HOST_TABLES})
    check_supported(guest)
    with Library(options.library) as calls:
        modules = emit(calls, guest, options)
        for index, (stage, module) in enumerate(modules.items()):
            tables.add_table(f"set{index}", descriptor_set(guest, stage, module, tables))
    compiled = compile_modules(job, modules, options.lanes)
    shaders = glsl_case.shaders_of(dict(compiled.dumps))
    registers = glsl_case.registers_set_by(compiled.dumps["pm4_0"] + compiled.dumps["pm4_1"])

    files: dict[str, bytes] = {}
    lines = [f"# What RADV made of wavelift's SPIR-V for {job.name}.", "format = 1", 'target = "gfx1030"']
    for index, (stage, module) in enumerate(modules.items()):
        shader = shaders[stage]
        if shader.scratch_bytes:
            if stage != "compute":
                raise Skip(f"the driver gave the {stage} shader scratch, which is set up for compute only")
            registers["COMPUTE_TMPRING_SIZE"] = glsl_case.align_up(shader.scratch_bytes, 1024) // 1024 << 12 | 32
        user_data = glsl_case.user_sgprs(launch_of(job, modules), shader, tables)
        lines += glsl_case.stage_lines(stage, shader, HOST_CODE + (index << 23), user_data)
        files |= {
            f"{stage}.bin": shader.code,
            f"{stage}.s": compiled.stages[stage].assembly.encode(),
            f"{stage}.spv": module.conversion.spirv,
        }
    lines += toml_table("[registers]", registers)
    lines += [
        line for key in ("dispatch", "draw") if key in job.fields for line in toml_table(f"[{key}]", job.fields[key])
    ]

    # The guest's code stays in memory, since it may hold constants.
    added = {f"guest_{stage}": code for stage, code in guest.code.items()}
    added |= {
        f"host_{name}": Region(tables.addresses[name], data, True) for name, data in tables.contents.items() if data
    }
    for name, region in (guest.data | added).items():
        files[f"{name}.memory.bin"] = region.data
        lines += toml_table("[[memory]]", {"name": name, "address": region.address, "file": f"{name}.memory.bin"})
    for index, expect in enumerate(job.fields["expect"]):
        file = f"{expect['memory']}.expected{index}.bin"
        files[file] = guest.read(expect["file"])
        lines += toml_table("[[expect]]", expect | {"file": file})
    files["job.toml"] = "\n".join([*lines, ""]).encode()
    return files, {stage: module.conversion.reflection["narrowed"] for stage, module in modules.items()}
