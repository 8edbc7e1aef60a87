"""Shows two faults of lavapipe in GLSL alone, with no wavelift. Usage: tools/corpus/run lavapipe

It writes no job. For each fault it prints two results that should be equal.
"""

import tempfile
from pathlib import Path

import numpy as np

from glsl_case import EXACT, Array, Draw, Host, StageDraw, Target
from state_data import GuestTarget, StateDraw

SIZE = 8
DEPTH_AS_COLOR = """
    #version 460
    layout(location = 0) out float depth;
    void main() { depth = gl_FragCoord.z; }
"""


def drawn(draw: Draw) -> dict[str, Array]:
    with tempfile.TemporaryDirectory() as folder:
        targets = Host(draw, Path(folder)).reference()
    return {name: np.frombuffer(data, np.float32).reshape(SIZE, SIZE) for name, data in targets.items()}


def clipped_mesh_line() -> None:
    """A line that leaves the viewport on both sides, from a vertex shader and from a mesh shader."""
    ends = "const vec4 ends[] = {vec4(-2, 0.1, 0, 1), vec4(2, 0.1, 1, 1)};"
    vertex = f"""
        #version 460
        {ends}
        void main() {{ gl_Position = ends[gl_VertexIndex]; }}
    """
    mesh = f"""
        #version 460
        #extension GL_EXT_mesh_shader : require
        layout(local_size_x = 1) in;
        layout(lines, max_vertices = 2, max_primitives = 1) out;
        {ends}
        void main() {{
            SetMeshOutputsEXT(2, 1);
            for (int i = 0; i < 2; i++) gl_MeshVerticesEXT[i].gl_Position = ends[i];
            gl_PrimitiveLineIndicesEXT[0] = uvec2(0, 1);
        }}
    """
    color = [Target("color", "r32_float", np.zeros((SIZE, SIZE), np.float32), EXACT)]
    for draw in (
        StageDraw(about="vertex", vertex=vertex, vertices=2, topology="lines", pixel=DEPTH_AS_COLOR, color=color),
        StageDraw(about="mesh", mesh=mesh, groups=(1, 1, 1), pixel=DEPTH_AS_COLOR, color=color),
    ):
        print(f"The depth along a clipped line from a {draw.about} shader:", drawn(draw)["color"].max(0).round(2))


def depth_beside_a_triangle() -> None:
    """A triangle over half of the target, with depth bounds that let every pixel pass."""
    stored = np.ones((SIZE, SIZE), np.float32)
    vertex = """
        #version 460
        void main() { gl_Position = vec4(vec2(gl_VertexIndex & 1, gl_VertexIndex >> 1) * 2 - 1, 0.5, 1); }
    """
    draw = StateDraw(
        about="bounds",
        vertex=vertex,
        vertices=3,
        pixel=DEPTH_AS_COLOR,
        color=[GuestTarget("color", "r32_float", np.zeros_like(stored)[None], EXACT)],
        depth=GuestTarget("depth", "d32_float", stored[None], EXACT),
        bounds=(0, 1),
    )
    targets = drawn(draw)
    print("With depth bounds, the pixels that get a colour:", (targets["color"] != 0).sum())
    print("With depth bounds, the pixels that get a depth:", (targets["depth"] != stored).sum())


if __name__ == "__main__":
    clipped_mesh_line()
    depth_beside_a_triangle()
