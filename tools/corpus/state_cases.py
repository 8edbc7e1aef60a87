"""The draws of shaders/state. Usage: tools/corpus/run state FOLDER [NAME...]

Targets start with contents of their own. Vertices lie on sixteenths of a pixel and inside the viewport, so no
rasterizer has to snap them, or the new ones that clipping would make.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from glsl_case import EXACT, Array, Case, Check, main
from glsl_data import clip_positions, float_stream, floats
from glsl_draw_cases import PASS_THROUGH
from state_data import Blend, GuestTarget, StateDraw, Stencil, Viewport, noise, write_state_job
from tiler import R_X, Z_X, Tiling

SIZE = 16
# Depth is steep across a thin triangle, where the two rasterizers round its plane differently.
DEPTH = Check("f32", 1e-5)


def _pixel(*outputs: str, qualifier: str = "") -> str:
    """A pixel shader with these outputs, each a type and an expression of `data`."""
    pairs = [output.split(" ", 1) for output in outputs]
    lines = ["#version 460", f"layout(location = 0) {qualifier}in vec4 data;"]
    lines += [f"layout(location = {index}) out {ty} color{index};" for index, (ty, _) in enumerate(pairs)]
    lines += ["", "void main() {", *(f"    color{index} = {value};" for index, (_, value) in enumerate(pairs)), "}", ""]
    return "\n".join(lines)


PLAIN = _pixel("vec4 data")


def _triangles(rng: Generator, count: int = 8, size: int = SIZE, low: float = 0, high: float = 1) -> dict[str, Any]:
    """Overlapping triangles that face both ways, with a colour at each vertex."""
    places = rng.integers(0, size * 16 + 1, (3 * count, 2)) / 16
    depths = rng.integers(8, 56, (3 * count, 1)) / 64
    positions = clip_positions(size, np.hstack([places, depths, np.ones_like(depths)]).tolist())
    stream = float_stream("vertices", positions, floats(rng, low, high, 3 * count, 4))
    return {"vertex": PASS_THROUGH, "vertices": 3 * count, "streams": [stream]}


def _color(
    rng: Generator, format: str = "rgba8_unorm", index: int = 0, steps: float = 1, levels: int = 255
) -> GuestTarget:
    """A normalized target whose narrowest channel counts to `levels`."""
    check = Check("channel", round((steps + 0.5) / levels, 6))
    return GuestTarget(f"target{index}", format, noise(rng, format, SIZE), check)


def _depths(rng: Generator, size: int = SIZE, samples: int = 1) -> Array:
    return floats(rng, 0.2, 0.9, samples, size, size)


def _depth(rng: Generator) -> GuestTarget:
    return GuestTarget("depth", "d32_float", _depths(rng), DEPTH)


def _depth16(rng: Generator) -> GuestTarget:
    return GuestTarget("depth", "d16_unorm", (_depths(rng) * 65535).astype(np.uint16), Check("channel", 2.5e-5))


def _stencils(rng: Generator, size: int = SIZE, samples: int = 1) -> Array:
    return rng.choice(np.array([0, 1, 2, 0x35, 0x80, 0xFE, 0xFF], np.uint8), (samples, size, size))


def viewport(rng: Generator) -> StateDraw:
    return StateDraw(
        about="A viewport that is moved and upside down, with a reversed range of depth and a scissor. "
        "Back faces are culled.",
        pixel=_pixel("vec4 vec4(data.xy, gl_FragCoord.x / 16, gl_FragCoord.z)"),
        color=[_color(rng)],
        depth=_depth(rng),
        viewports=[Viewport((3, 17, 12, -16), (1, 3, 13, 10), (0.75, 0.25))],
        cull="back",
        **_triangles(rng, 12),
    )


def viewport_index(rng: Generator) -> StateDraw:
    vertex = PASS_THROUGH.replace("460", "460\n    #extension GL_ARB_shader_viewport_layer_array : require")
    vertex = vertex.replace("v_data = data;", "v_data = data;\n        gl_ViewportIndex = gl_InstanceIndex;")
    colors = [_color(rng)]
    triangles = _triangles(rng, 4)
    triangles["vertex"] = vertex
    return StateDraw(
        about="Each of three instances is drawn in a viewport of its own.",
        pixel=PLAIN,
        instances=3,
        color=colors,
        viewports=[
            Viewport((0, 0, 8, 8), (0, 0, 16, 7)),
            Viewport((8, 0, 8, 16), (9, 1, 7, 15)),
            Viewport((0, 16, 8, -8), (0, 0, 16, 16)),
        ],
        **triangles,
    )


def blending(rng: Generator) -> StateDraw:
    blends = [
        Blend("add src_alpha 1-src_alpha", "add one 1-src_alpha"),
        Blend("subtract 1-dst constant", "reverse_subtract constant_alpha dst_alpha"),
        Blend("min one one", "max one one", "rba"),
        Blend("add saturate 1-constant_alpha", "add saturate zero"),
        Blend("add dst 1-src", "add 1-dst_alpha src"),
        Blend(mask="ga"),
    ]
    return StateDraw(
        about="Six targets, each with equations and a write mask of its own. The colours reach outside 0 to 1.",
        pixel=_pixel(*["vec4 data"] * len(blends)),
        color=[_color(rng, index=index, steps=3) for index in range(len(blends))],
        blends=blends,
        constant=(0.25, 0.5, 0.75, 0.375),
        **_triangles(rng, low=-0.2, high=1.2),
    )


def dual_source(rng: Generator) -> StateDraw:
    return StateDraw(
        about="Blending with the shader's second colour.",
        pixel=_pixel("vec4 data", "vec4 data.wzyx").replace("(location = 1)", "(location = 0, index = 1)"),
        color=[_color(rng, steps=3)],
        blends=[Blend("add src1_alpha 1-src1", "add 1-src1_alpha src1")],
        **_triangles(rng),
    )


def logic_op(rng: Generator) -> StateDraw:
    return StateDraw(
        about="The logic operation `source | ~target` on integers, under a write mask.",
        pixel=_pixel("uvec4 uvec4(data * 255)", qualifier="flat "),
        color=[GuestTarget("target0", "rgba8_uint", noise(rng, "rgba8_uint", SIZE), EXACT)],
        blends=[Blend(mask="rga")],
        logic=11,
        **_triangles(rng),
    )


def narrow_formats(rng: Generator) -> StateDraw:
    levels = {"bgra8_srgb": 255, "rgb10a2_unorm": 1023, "r5g6b5_unorm": 31, "a1r5g5b5_unorm": 31}
    levels |= {"b4g4r4a4_unorm": 15, "r8_unorm": 255, "rg8_snorm": 127, "bgra8_unorm": 255}
    over = Blend("add src_alpha 1-src_alpha", "add zero one")
    return StateDraw(
        about="Eight normalized formats with all four swaps. Most blend, and some keep a component.",
        pixel=_pixel(*["vec4 data"] * len(levels)),
        color=[_color(rng, format, index, 2, count) for index, (format, count) in enumerate(levels.items())],
        blends=[
            over,
            over,
            Blend("add dst_alpha zero", mask="rg"),
            *[over] * 3,
            Blend(),
            Blend("add one zero", mask="ra"),
        ],
        **_triangles(rng, 4),
    )


def wide_formats(rng: Generator) -> StateDraw:
    def target(index: int, format: str, initial: Array, abs: float, rel: float = 0) -> GuestTarget:
        return GuestTarget(f"target{index}", format, initial, Check("channel", abs, rel))

    def numbers(channels: int) -> Array:
        return floats(rng, -2, 4, 1, SIZE, SIZE, channels)

    added = Blend("add one one")
    return StateDraw(
        about="Floats of 11, 16 and 32 bits, which are not clamped as they blend, and 16-bit integers.",
        pixel=_pixel(*["vec4 data"] * 5, "ivec4 ivec4(data * 4000)"),
        color=[
            target(0, "rgba16_float", numbers(4).astype(np.float16), 0.02),
            target(1, "rg11b10_float", rng.integers(0, 1 << 32, (1, SIZE, SIZE), np.uint32) & 0x7BDE_F3CF, 0.1, 0.1),
            target(2, "r32_float", numbers(1), 1e-5),
            target(3, "rgba32_float", numbers(4), 1e-4),
            target(4, "rgba16_unorm", noise(rng, "rgba16_unorm", SIZE), 5e-5),
            target(5, "rg16_sint", noise(rng, "rg16_sint", SIZE), 1),
        ],
        blends=[added, added, added, Blend("subtract src_alpha dst", mask="rga"), Blend(), Blend()],
        **_triangles(rng, 4, low=-1, high=3),
    )


def depth_greater(rng: Generator) -> StateDraw:
    return StateDraw(
        about="16-bit depth that is tested with `greater or equal`, and not written.",
        pixel=PLAIN,
        color=[_color(rng)],
        depth=_depth16(rng),
        depth_compare="gequal",
        writes_depth=False,
        **_triangles(rng),
    )


def depth_bounds(rng: Generator) -> StateDraw:
    return StateDraw(
        about="Only pixels whose stored depth is within bounds are drawn. Depth is not written, since lavapipe "
        "then writes that of pixels which get no colour.",
        pixel=PLAIN,
        color=[_color(rng)],
        depth=_depth(rng),
        depth_compare="notequal",
        writes_depth=False,
        bounds=(0.4, 0.7),
        **_triangles(rng),
    )


def depth_only(rng: Generator) -> StateDraw:
    return StateDraw(
        about="A shadow map's draw: no pixel shader, 16-bit depth, and a bias with a limit.",
        pixel="",
        color=[],
        depth=_depth16(rng),
        depth_compare="lequal",
        bias=(40, 1.5, 0.0625),
        **_triangles(rng),
    )


def stencil(rng: Generator) -> StateDraw:
    return StateDraw(
        about="Each face has a stencil test, masks and operations of its own. The shader kills some pixels.",
        pixel=PLAIN.replace("    color0 =", "    if (data.w < 0.35) discard;\n    color0 ="),
        color=[_color(rng)],
        depth=_depth(rng),
        stencil=GuestTarget("stencil", "s8_uint", _stencils(rng), EXACT),
        faces=[
            Stencil("less", "up replace down_wrap", 0x31, 0x0F),
            Stencil("notequal", "zero invert down", 2, 0xFF, 0x7E),
        ],
        **_triangles(rng, 12),
    )


def stencil_only(rng: Generator) -> StateDraw:
    return StateDraw(
        about="A shadow volume's draw: no pixel shader, and the faces count up and down where depth fails.",
        pixel="",
        color=[],
        depth=_depth(rng),
        writes_depth=False,
        stencil=GuestTarget("stencil", "s8_uint", _stencils(rng), EXACT),
        faces=[Stencil("always", "keep keep down_wrap", 0), Stencil("always", "keep keep up_wrap", 0)],
        **_triangles(rng),
    )


def _all_targets(rng: Generator, size: int, samples: int, tiled: bool) -> dict[str, Any]:
    """Colour, depth and stencil, which if `tiled` are as a PS5 has them."""
    of_color, of_depth = (Tiling("gfx1013", mode) if tiled else None for mode in (R_X, Z_X))
    colors = noise(rng, "rgba8_unorm", size, samples)
    return {
        "target": "gfx1013" if tiled else "gfx1030",
        "color": [GuestTarget("target0", "rgba8_unorm", colors, Check("u8", 2), of_color)],
        "depth": GuestTarget("depth", "d32_float", _depths(rng, size, samples), DEPTH, of_depth),
        "stencil": GuestTarget("stencil", "s8_uint", _stencils(rng, size, samples), EXACT, of_depth),
        "faces": [Stencil("notequal", "keep up invert", 1)] * 2,
    }


def tiled_targets(rng: Generator) -> StateDraw:
    return StateDraw(
        about="Colour, depth and stencil in the PS5's tilings, across the edges of the rasterizer's own tiles.",
        pixel=PLAIN,
        blends=[Blend("add src_alpha 1-src_alpha")],
        viewports=[Viewport((50, 50, 16, 16), (0, 0, 67, 67))],
        **_all_targets(rng, 67, 1, tiled=True),
        **_triangles(rng),
    )


def msaa(rng: Generator) -> StateDraw:
    return StateDraw(
        about="Four samples in the PS5's tilings, each tested and blended. One is masked out.",
        pixel=PLAIN,
        blends=[Blend("add src_alpha 1-src_alpha")],
        sample_mask=0b1011,
        **_all_targets(rng, SIZE, 4, tiled=True),
        **_triangles(rng),
    )


def msaa_centroid(rng: Generator) -> StateDraw:
    # Vulkan leaves open which covered point the centroid is, so the shader shows only that it is inside the triangle.
    triangles = _triangles(rng)
    triangles["streams"][0].buffer.data[:, 4:7] = np.tile(np.eye(3), (8, 1))
    inside = "vec4 vec4(greaterThan(data.xyz, vec3(-1e-4)), gl_SampleMaskIn[0] / 15.0)"
    return StateDraw(
        about="Four samples, with an attribute at the centroid, the coverage, and an exported sample mask.",
        pixel=_pixel(inside, qualifier="centroid ").replace("}", "    gl_SampleMask[0] = 7 + int(gl_FragCoord.x);\n}"),
        **_all_targets(rng, SIZE, 4, tiled=False),
        **triangles,
    )


def msaa_each_sample(rng: Generator) -> StateDraw:
    return StateDraw(
        about="The shader runs for each of four samples, and reads its number, its place and an attribute there.",
        pixel=_pixel("vec4 vec4(data.x, gl_SampleID / 3.0, fract(gl_FragCoord.xy))", qualifier="sample "),
        **_all_targets(rng, SIZE, 4, tiled=False),
        **_triangles(rng),
    )


def _write(case: Case, stem: Path) -> None:
    """The state does not depend on the wave size, so each job has only one."""
    assert isinstance(case, StateDraw)
    write_state_job(case, 64 if case.stencil else 32, stem)


RECIPES = [
    viewport,
    viewport_index,
    blending,
    dual_source,
    logic_op,
    narrow_formats,
    wide_formats,
    depth_greater,
    depth_bounds,
    depth_only,
    stencil,
    stencil_only,
    tiled_targets,
    msaa,
    msaa_centroid,
    msaa_each_sample,
]

if __name__ == "__main__":
    main(RECIPES, _write)
