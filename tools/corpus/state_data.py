"""Describes a draw's fixed-function state once, for lavapipe in Vulkan's terms and for a job in the guest's registers.

RADV's pipeline supplies the registers of the blend equations. The others are set from the command buffer or by a
view, which its null device cannot do, so they are written here as RADV would write them.
"""

import struct
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from glsl_case import COMPARES, FORMATS, Array, Check, Host, StageDraw, Target, registers_set_by, write_job
from glsl_data import FULL_SCREEN
from tiler import Tiling

# In Vulkan's order.
FACTORS = [
    "zero", "one", "src", "1-src", "dst", "1-dst", "src_alpha", "1-src_alpha", "dst_alpha", "1-dst_alpha",
    "constant", "1-constant", "constant_alpha", "1-constant_alpha", "saturate",
    "src1", "1-src1", "src1_alpha", "1-src1_alpha",
]  # fmt: skip
FUNCTIONS = ["add", "subtract", "reverse_subtract", "min", "max"]
# In Vulkan's order, each with the guest's number.
STENCIL_OPS = {"keep": 0, "zero": 1, "replace": 3, "up": 5, "down": 6, "invert": 7, "up_wrap": 8, "down_wrap": 9}
# Each has its FORMAT, NUMBER_TYPE and COMP_SWAP.
COLOR_FORMATS = {
    "r8_unorm": (1, 0, 0),
    "rg8_snorm": (3, 1, 0),
    "rgba8_unorm": (10, 0, 0),
    "rgba8_uint": (10, 4, 0),
    "rgba8_srgb": (10, 6, 0),
    "bgra8_unorm": (10, 0, 1),
    "bgra8_srgb": (10, 6, 1),
    "rgb10a2_unorm": (9, 0, 0),
    "r5g6b5_unorm": (16, 0, 2),
    "a1r5g5b5_unorm": (17, 0, 1),
    "b4g4r4a4_unorm": (19, 0, 3),
    "rg16_sint": (5, 5, 0),
    "rgba16_unorm": (12, 0, 0),
    "rgba16_float": (12, 7, 0),
    "rg11b10_float": (6, 7, 0),
    "r32_float": (4, 7, 0),
    "rgba32_float": (14, 7, 0),
}
BLEND_REGISTERS = {0x28780 + 4 * i: f"CB_BLEND{i}_CONTROL" for i in range(8)}
# ROP3 for each VkLogicOp.
ROPS = [0x00, 0x88, 0x44, 0xCC, 0x22, 0xAA, 0x66, 0xEE, 0x11, 0x99, 0x55, 0xDD, 0x33, 0xBB, 0x77, 0xFF]


def bits(value: float) -> int:
    return int(struct.unpack("<I", struct.pack("<f", value))[0])


class GuestTarget(Target):
    """A target that registers describe. `initial` has the shape (samples, height, width, ...)."""

    def __init__(self, name: str, format: str, initial: Array, check: Check, tiling: Tiling | None = None) -> None:
        super().__init__(name, format, initial[0], check)
        self.levels, self.samples, self.tiling, self.is_packed = [initial], len(initial), tiling, False

    @property
    def mode(self) -> int:
        return self.tiling.mode if self.tiling else 0


@dataclass(frozen=True)
class Viewport:
    """x, y, width and height, for itself and for its scissor."""

    box: tuple[float, float, float, float]
    scissor: tuple[int, int, int, int]
    depths: tuple[float, float] = (0, 1)


@dataclass(frozen=True)
class Blend:
    """Each equation is a function and two factors. `mask` has the letters of the components that are written."""

    color: str = ""
    alpha: str = ""
    mask: str = "rgba"

    def numbers(self) -> list[int]:
        numbers = [int(bool(self.color)), sum(1 << "rgba".index(letter) for letter in self.mask)]
        for equation in (self.color, self.alpha or self.color):
            function, source, target = (equation or "add one zero").split()
            numbers += [FUNCTIONS.index(function), FACTORS.index(source), FACTORS.index(target)]
        return numbers


@dataclass(frozen=True)
class Stencil:
    """`operations` are those for failing, for passing and for failing the depth test."""

    compare: str
    operations: str
    reference: int
    compare_mask: int = 0xFF
    write_mask: int = 0xFF


@dataclass(kw_only=True)
class StateDraw(StageDraw):
    ngg: bool = False
    viewports: Sequence[Viewport] = ()
    blends: Sequence[Blend] = ()
    constant: Sequence[float] = ()
    logic: int | None = None  # A VkLogicOp.
    depth_compare: str = "less"
    writes_depth: bool = True
    bounds: tuple[float, float] | None = None
    bias: tuple[float, float, float] | None = None  # Units, the factor of the slope, and the limit.
    faces: Sequence[Stencil] = field(default_factory=list)
    sample_mask: int = 0xFFFF

    def commands(self) -> list[Sequence[object]]:
        commands: list[Sequence[object]] = [("viewport", *v.box, *v.depths, *v.scissor) for v in self.viewports]
        commands += [("blend", index, *blend.numbers()) for index, blend in enumerate(self.blends)]
        commands.append(("depth", COMPARES.index(self.depth_compare), self.writes_depth))
        commands.append(("sample_mask", self.sample_mask))
        for index, face in enumerate(self.faces):
            operations = [list(STENCIL_OPS).index(name) for name in face.operations.split()]
            masks = (face.compare_mask, face.write_mask, face.reference)
            commands.append(("face", index, *operations, COMPARES.index(face.compare), *masks))
        options = {"constant": self.constant, "bounds": self.bounds, "bias": self.bias}
        commands += [(name, *values) for name, values in options.items() if values]
        return commands + ([("logic", self.logic)] if self.logic is not None else [])

    def state_registers(self, pm4: bytes, addresses: dict[str, int]) -> dict[str, int]:
        blends = [*self.blends, *[Blend()] * len(self.color)][: len(self.color)]
        registers = dict(list(registers_set_by(pm4, BLEND_REGISTERS).items())[: len(blends)])
        registers["CB_TARGET_MASK"] = sum(blend.numbers()[1] << 4 * index for index, blend in enumerate(blends))
        registers["CB_COLOR_CONTROL"] = bool(blends) << 4 | ROPS[3 if self.logic is None else self.logic] << 16
        if shift := self.targets[0].samples.bit_length() - 1:
            registers["PA_SC_AA_CONFIG"] = shift | 6 << 13 | shift << 20
            registers["PA_SC_MODE_CNTL_0"] = 3
            registers["DB_EQAA"] = shift | (shift if "sample in" in self.pixel else 0) << 4 | shift << 8 | shift << 12
            for pair in ("X0Y0_X1Y0", "X0Y1_X1Y1"):
                registers[f"PA_SC_AA_MASK_{pair}"] = self.sample_mask * 0x10001
            for pixel in ("X0Y0", "X1Y0", "X0Y1", "X1Y1"):
                registers[f"PA_SC_AA_SAMPLE_LOCS_PIXEL_{pixel}_0"] = 0x622A_E6AE
        for name, value in zip(("RED", "GREEN", "BLUE", "ALPHA"), self.constant, strict=False):
            registers[f"CB_BLEND_{name}"] = bits(value)
        for index, viewport in enumerate(self.viewports):
            registers |= _viewport_registers(index, viewport)
        for index, target in enumerate(self.color):
            assert isinstance(target, GuestTarget)
            registers |= _color_registers(index, target, addresses[target.name])
        if self.depth:
            registers |= self._depth_registers(addresses)
        return registers

    def _depth_registers(self, addresses: dict[str, int]) -> dict[str, int]:
        assert isinstance(self.depth, GuestTarget)
        _, height, width = self.depth.extent
        is_float = self.depth.format == "d32_float"
        control = 2 | self.writes_depth << 2 | bool(self.bounds) << 3 | COMPARES.index(self.depth_compare) << 4
        registers = {
            "DB_Z_INFO": (3 if is_float else 1) | self.depth.samples.bit_length() - 1 << 2 | self.depth.mode << 4,
            "DB_DEPTH_SIZE_XY": width - 1 | height - 1 << 16,
        }
        for name, target in (("Z", self.depth), ("STENCIL", self.stencil)):
            if target:
                registers |= {f"DB_{name}_{way}_BASE": addresses[target.name] >> 8 for way in ("READ", "WRITE")}
        if isinstance(self.stencil, GuestTarget):
            front, back = self.faces
            control |= 1 | 1 << 7 | COMPARES.index(front.compare) << 8 | COMPARES.index(back.compare) << 20
            operations = [STENCIL_OPS[name] for face in self.faces for name in face.operations.split()]
            registers["DB_STENCIL_INFO"] = 1 | self.stencil.mode << 4
            registers["DB_STENCIL_CONTROL"] = sum(number << 4 * place for place, number in enumerate(operations))
            for name, face in (("DB_STENCILREFMASK", front), ("DB_STENCILREFMASK_BF", back)):
                registers[name] = face.reference | face.compare_mask << 8 | face.write_mask << 16 | 1 << 24
        if self.bounds:
            registers |= {"DB_DEPTH_BOUNDS_MIN": bits(self.bounds[0]), "DB_DEPTH_BOUNDS_MAX": bits(self.bounds[1])}
        if self.bias:
            units, slope, limit = self.bias
            registers["PA_SU_SC_MODE_CNTL"] = 7 << 11
            registers["PA_SU_POLY_OFFSET_DB_FMT_CNTL"] = -23 & 0xFF | 1 << 8 if is_float else -16 & 0xFF
            registers["PA_SU_POLY_OFFSET_CLAMP"] = bits(limit)
            for side in ("FRONT", "BACK"):
                registers[f"PA_SU_POLY_OFFSET_{side}_SCALE"] = bits(16 * slope)
                registers[f"PA_SU_POLY_OFFSET_{side}_OFFSET"] = bits(units)
        return registers | {"DB_DEPTH_CONTROL": control}


def _viewport_registers(index: int, viewport: Viewport) -> dict[str, int]:
    (x, y, width, height), (near, far) = viewport.box, viewport.depths
    terms = {"X": (width / 2, x + width / 2), "Y": (height / 2, y + height / 2), "Z": (far - near, near)}
    suffix = f"_{index}" if index else ""
    left, top, columns, rows = viewport.scissor
    registers = {"PA_CL_VTE_CNTL": 0x43F}
    for axis, (scale, offset) in terms.items():
        registers[f"PA_CL_VPORT_{axis}SCALE{suffix}"] = bits(scale)
        registers[f"PA_CL_VPORT_{axis}OFFSET{suffix}"] = bits(offset)
    return registers | {
        f"PA_SC_VPORT_ZMIN_{index}": bits(min(near, far)),
        f"PA_SC_VPORT_ZMAX_{index}": bits(max(near, far)),
        f"PA_SC_VPORT_SCISSOR_{index}_TL": left | top << 16 | 1 << 31,
        f"PA_SC_VPORT_SCISSOR_{index}_BR": left + columns | top + rows << 16,
    }


def _color_registers(index: int, target: GuestTarget, address: int) -> dict[str, int]:
    format, number, swap = COLOR_FORMATS[target.format]
    _, height, width = target.extent
    shift = target.samples.bit_length() - 1
    registers = {
        "BASE": address >> 8,
        "INFO": format << 2 | number << 8 | swap << 11 | 1 << (16 if number in (4, 5) else 15) | 1 << 17,
        "ATTRIB": shift << 12 | shift << 15,
        "ATTRIB2": height - 1 | width - 1 << 14,
        "ATTRIB3": target.mode << 14 | 1 << 24 | 1 << 27,
    }
    return {f"CB_COLOR{index}_{name}": value for name, value in registers.items()}


class MultisampledHost(Host):
    """Vulkan copies nothing to or from a multisampled image, so one draw fills the targets and a dispatch reads them.

    They are one of 8-bit colour, one of f32 depth and one of stencil."""

    HEAD = """
        #version 460
        #extension GL_ARB_shader_stencil_export : require
        #extension GL_EXT_shader_8bit_storage : require
        #extension GL_EXT_samplerless_texture_functions : require
        layout(binding = 0) buffer Colors { uint colors[]; };
        layout(binding = 1) buffer Depths { float depths[]; };
        layout(binding = 2) buffer Stencils { uint8_t stencils[]; };
    """
    FILL = """
        layout(location = 0) out vec4 color;
        void main() {
            int index = (gl_SampleID * HEIGHT + int(gl_FragCoord.y)) * WIDTH + int(gl_FragCoord.x);
            color = unpackUnorm4x8(colors[index]);
            gl_FragDepth = depths[index];
            gl_FragStencilRefARB = int(uint(stencils[index]));
        }
    """
    READ = """
        layout(binding = 3) uniform texture2DMS color;
        layout(binding = 4) uniform texture2DMS depth;
        layout(binding = 5) uniform utexture2DMS stencil;
        void main() {
            ivec3 at = ivec3(gl_GlobalInvocationID);
            int index = (at.z * HEIGHT + at.y) * WIDTH + at.x;
            colors[index] = packUnorm4x8(texelFetch(color, at.xy, at.z));
            depths[index] = texelFetch(depth, at.xy, at.z).x;
            stencils[index] = uint8_t(texelFetch(stencil, at.xy, at.z).x);
        }
    """

    def reference(self) -> dict[str, bytes]:
        assert isinstance(self.case, StateDraw)
        targets, own = self.case.targets, self.commands
        assert [target.format for target in targets] == ["rgba8_unorm", "d32_float", "s8_uint"]
        _, height, width = targets[0].extent
        indices = [self.resources.index(target) for target in targets]
        start = next(index for index, command in enumerate(own) if command.startswith("shader"))

        def begin(*shaders: tuple[str, str]) -> None:
            for name, text in shaders:
                self._add_shader(name, text.strip().replace("WIDTH", str(width)).replace("HEIGHT", str(height)))
            for binding, (index, target) in enumerate(zip(indices, targets, strict=True)):
                self._emit("descriptor", 0, binding, 7, index, 0, target.levels[0].nbytes)

        self.commands = own[:start]
        begin(("fill.vert", FULL_SCREEN), ("fill.frag", self.HEAD + self.FILL))
        for index in indices[:2]:
            self._emit("target", index)
        self.commands += ["depth 7 1", "face 0 2 2 2 7 255 255 0", "face 1 2 2 2 7 255 255 0"]
        self.commands += [f"draw 3 1 {width} {height}", "next", *own[start:], "next"]
        begin(("read.comp", self.HEAD + self.READ))
        for binding, index in enumerate(indices, 3):
            self._emit("descriptor", 0, binding, 2, index, 0, 1, 0, 0, 0, 0)
        self._emit("dispatch", width, height, targets[0].samples)
        expected = super().reference()
        self.commands = own
        return expected


def write_state_job(draw: StateDraw, wave_size: int, stem: Path) -> None:
    with tempfile.TemporaryDirectory() as staging:
        host = (MultisampledHost if draw.targets[0].samples > 1 else Host)(draw, Path(staging))
        write_job(host, wave_size, host.reference(), Path(f"{stem}-w{wave_size}"))


def noise(rng: np.random.Generator, format: str, size: int, samples: int = 1) -> Array:
    """Any bits."""
    return rng.integers(0, 256, (samples, size, size, FORMATS[format].size), np.uint8)
