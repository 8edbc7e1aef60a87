"""Lays images out in a tiled mode, by the rules of docs/tiling.md and with addrlib's patterns. It makes no mip tail."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

PATTERNS = Path(__file__).resolve().parents[2] / "src/isa/tiling/patterns.rs"
CHIPS = {"gfx1013": "PS5", "gfx1030": "NAVI21"}
S_256B, Z_X, R_X = 1, 24, 27


@dataclass(frozen=True)
class Tiling:
    target: str
    mode: int

    def _pattern(self, size: int, samples: int) -> tuple[int, int, list[list[int]]]:
        """A block's width and height, and the masks of x, y, z and the sample."""
        row = rf"(?:BOTH|{CHIPS[self.target]}) +{self.mode} +2 +{size} +{samples} +(\d+) +(\d+) +1 +([^;]*);"
        found = re.search(row, PATTERNS.read_text())
        assert found, (self, size, samples)
        masks = [[int(mask, 16) for mask in axis.split()] for axis in re.findall(r"\[(.*?)\]", found[3])]
        return int(found[1]), int(found[2]), masks

    def tile(self, levels: Sequence[NDArray[np.uint8]], samples: int = 1) -> bytes:
        """Each level has the shape (slices × samples, height, width, bytes), with a slice's samples together."""
        assert len(levels) == 1 or self.mode == S_256B, "only this mode has no tail"
        size, slices = levels[0].shape[3], len(levels[0]) // samples
        width, height, masks = self._pattern(size, samples)
        block_bytes = width * height * samples * size
        chain = []
        for level in reversed(levels):
            z, sample, y, x = np.indices((slices, samples, *level.shape[1:3]))
            across, down = -(-level.shape[2] // width), -(-level.shape[1] // height)
            offsets: NDArray[Any] = (y // height * across + x // width) * block_bytes
            for coordinate, axis in zip((x, y, z, sample), masks, strict=True):
                for bit, mask in enumerate(axis):
                    offsets ^= (coordinate >> bit & 1) * mask
            slabs = np.zeros((slices, across * down * block_bytes // size, size), np.uint8)
            slabs[z, offsets // size] = level.reshape(*z.shape, size)
            chain.append(slabs.reshape(slices, -1))
        return np.hstack(chain).tobytes()
