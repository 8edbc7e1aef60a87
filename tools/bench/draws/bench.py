"""Eight draws at 1024 × 1024, as jobs for wavelift and as a baseline on lavapipe.

    python3 bench.py write FOLDER    writes NAME-w32 and NAME-w64, with expected results
    python3 bench.py time            prints lavapipe's timings for the original GLSL as JSON

Six are the corpus's. The other two are its floor with a larger texture: compressed, and tiled with a tiled target.
The environment is that of ../glsl/bench.py. lavapipe draws only with 256-bit vectors.
"""

import argparse
import dataclasses
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.random import Generator

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "corpus"))

import glsl_draw_cases as cases
from glsl_case import Array, Check, Draw, Host, Image, Sampler, Target, View, seeded, write_jobs
from glsl_data import mip_chain, ripples, unorm8
from state_data import GuestTarget, StateDraw
from tiler import R_X, S_256B, Tiling

SIZE = 1024
# Rasterizers disagree along edges, and samplers along the seams between levels.
OUTLIERS = SIZE * SIZE // 500


def enlarged_target(target: Target) -> Target:
    picture = target.levels[0][0]
    initial = np.tile(picture[:1, :1], (SIZE, SIZE) + (1,) * (picture.ndim - 2))
    check = target.check and dataclasses.replace(target.check, outliers=OUTLIERS)
    return Target(target.name, target.format, initial, check)


def enlarged(recipe: Callable[[Generator], Draw]) -> Callable[[Generator], Draw]:
    def enlarge(rng: Generator) -> Draw:
        draw = recipe(rng)
        colors = [enlarged_target(target) for target in draw.color]
        return dataclasses.replace(draw, color=colors, depth=draw.depth and enlarged_target(draw.depth))

    return enlarge


def floor_levels(rng: Generator) -> list[Array]:
    return [unorm8(level) for level in mip_chain(ripples(rng, 512, 512, cycles=9), 7)]


def bc1(level: Array) -> Array:
    """Each block's end points are the corners of its colours' box."""
    _, height, width, _ = level.shape
    texels = level[0, ..., :3].reshape(height // 4, 4, width // 4, 4, 3).swapaxes(1, 2).reshape(-1, 16, 3).astype(int)
    high, low = texels.max(1), texels.min(1)
    first, second = ((end >> (3, 2, 3) << (11, 5, 0)).sum(1) for end in (high, low))
    thirds = np.rint(3 * (texels - low[:, None]).sum(2) / np.maximum((high - low).sum(1), 1)[:, None]).astype(int)
    # Equal end points choose the mode in which the index 3 is transparent.
    indices = np.array([1, 3, 2, 0])[thirds] * (first > second)[:, None]
    words = np.stack([first | second << 16, (indices << 2 * np.arange(16)).sum(1)], 1)
    return words.astype("<u4").reshape(1, height // 4, width // 4, 2)


def compressed_floor(rng: Generator) -> Draw:
    image = Image("floor", "bc1_unorm", [bc1(level) for level in floor_levels(rng)])
    return dataclasses.replace(enlarged(cases.textured_floor)(rng), sets=[[View(image, Sampler(mip_linear=True))]])


def tiled_floor(rng: Generator) -> Draw:
    floor = enlarged(cases.textured_floor)(rng)
    image = Image("floor", "rgba8_unorm", floor_levels(rng), tiling=Tiling(floor.target, S_256B))
    check = Check("u8", 3, outliers=OUTLIERS)
    target = GuestTarget("target0", "rgba8_unorm", floor.color[0].levels[0], check, Tiling(floor.target, R_X))
    return dataclasses.replace(StateDraw(**vars(floor)), sets=[[View(image, Sampler(mip_linear=True))]], color=[target])


RECIPES = {
    "compressed-floor": compressed_floor,
    "cube-map": enlarged(cases.cube_map),
    "forward-lights": enlarged(cases.forward_lights),
    "pbr": enlarged(cases.pbr),
    "shadow-compare": enlarged(cases.shadow_compare),
    "terrain": enlarged(cases.terrain),
    "textured-floor": enlarged(cases.textured_floor),
    "tiled-floor": tiled_floor,
}


def draw_ms(draw: Draw, repeats: int) -> float:
    """The first run compiles, so it is left out."""
    with tempfile.TemporaryDirectory() as folder:
        report = Host(draw, Path(folder)).run(1 + repeats)
    return min(float(report[f"run_ms{index}"]) for index in range(1, 1 + repeats))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", choices=RECIPES, help="a draw to take (default: all)")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("write").add_argument("folder", type=Path)
    commands.add_parser("time").add_argument("--repeats", type=int, default=10)
    arguments = parser.parse_args()

    draws = {name: RECIPES[name](seeded(name)) for name in arguments.only or RECIPES}
    if arguments.command == "write":
        for name, draw in draws.items():
            write_jobs(draw, arguments.folder / name)
    else:
        timings = {name: {"dispatch_ms": round(draw_ms(draw, arguments.repeats), 2)} for name, draw in draws.items()}
        print(json.dumps({"shaders": timings}, indent=2))


if __name__ == "__main__":
    main()
