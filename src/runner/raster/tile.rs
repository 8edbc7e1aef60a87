//! A copy of one square of the targets, in the order of quads. Whatever a target's format and tiling, each dword of a
//! quad's pixels is then one vector.

use std::sync::{Mutex, PoisonError};

use wide::u32x4;

use crate::Quad;
use crate::job::Rectangle;
use crate::job::state::{RenderTarget, Role};

/// A tile's width and height. One of its rows is the bits of a `u64`.
pub const TILE: u32 = 64;
pub const QUADS_ACROSS: u32 = TILE / 2;
pub const QUADS: usize = (QUADS_ACROSS * QUADS_ACROSS) as usize;

/// One dword of one sample, for each quad of a tile. A narrower pixel is zero-extended.
pub type TilePlane = [Quad; QUADS];

/// The bytes of each of a job's regions, for threads that draw tiles of their own.
pub type SharedRegions<'r> = [Mutex<&'r mut [u8]>];

/// All ones in each lane whose bit is set among the low four.
#[inline(always)]
pub fn lanes(bits: u32) -> u32x4 {
    static MASKS: [Quad; 16] = {
        let mut masks = [[0; 4]; 16];
        let mut index = 0;
        while index < 64 {
            masks[index / 4][index % 4] = if (index / 4) >> (index % 4) & 1 != 0 { u32::MAX } else { 0 };
            index += 1;
        }
        masks
    };
    MASKS[bits as usize & 15].into()
}

/// For each target, a plane for each dword of each sample in turn. A target that the draw lacks has none.
#[derive(Default)]
pub struct Tile {
    pub colors: Vec<Vec<TilePlane>>,
    pub depth: Vec<TilePlane>,
    pub stencil: Vec<TilePlane>,
}

impl Tile {
    pub fn new(targets: &[RenderTarget]) -> Self {
        let mut tile = Self::default();
        for target in targets {
            let planes = vec![[[0; 4]; QUADS]; target.samples as usize * target.format.dwords()];
            match target.role {
                Role::Color(_) => tile.colors.push(planes),
                Role::Depth => tile.depth = planes,
                Role::Stencil => tile.stencil = planes,
            }
        }
        tile
    }

    /// Copies some pixels of the targets that are `wanted`, into the tile if `LOADS` and else out of it.
    pub fn copy<const LOADS: bool>(
        &mut self,
        targets: &[RenderTarget],
        wanted: impl Fn(Role) -> bool,
        (pixels, layer): (Rectangle, u32),
        regions: &SharedRegions,
    ) {
        let all =
            self.colors.iter_mut().chain([&mut self.depth, &mut self.stencil]).filter(|planes| !planes.is_empty());
        for (target, planes) in targets.iter().zip(all).filter(|(target, _)| wanted(target.role)) {
            let mut columns = [0; TILE as usize];
            for x in pixels.columns() {
                columns[(x % TILE) as usize] = target.column(x);
            }
            let mut bytes = regions[target.region].lock().unwrap_or_else(PoisonError::into_inner);
            for (index, plane) in planes.iter_mut().enumerate() {
                let [sample, dword] = [index / target.format.dwords(), index % target.format.dwords()];
                let mut copy = PlaneCopy { target, pixels, layer, sample: sample as u32, columns: &columns, plane };
                let bytes = &mut bytes[4 * dword..];
                match target.format.bytes() {
                    1 => copy.run::<LOADS, 1>(bytes),
                    2 => copy.run::<LOADS, 2>(bytes),
                    _ => copy.run::<LOADS, 4>(bytes),
                }
            }
        }
    }
}

struct PlaneCopy<'c> {
    target: &'c RenderTarget,
    pixels: Rectangle,
    layer: u32,
    sample: u32,
    /// [`RenderTarget::column`], for each column of the tile among the pixels.
    columns: &'c [u32; TILE as usize],
    plane: &'c mut TilePlane,
}

impl PlaneCopy<'_> {
    /// Copies `BYTES` bytes of each pixel.
    fn run<const LOADS: bool, const BYTES: usize>(&mut self, bytes: &mut [u8]) {
        let first = (self.pixels.x % TILE) as usize;
        let end = first + self.pixels.width as usize;
        let columns = self.columns;
        // Nearly every layout keeps the two dwords of a quad's row together, and then they move as one.
        let pairs = first.div_ceil(2)..end / 2;
        let is_joined =
            |pair: usize| columns[2 * pair].is_multiple_of(8) && columns[2 * pair + 1] == columns[2 * pair] + 4;
        let has_pairs = BYTES == 4 && !pairs.is_empty() && pairs.clone().all(is_joined);
        let is_linear = has_pairs && pairs.clone().skip(1).all(|pair| columns[2 * pair] == columns[2 * pair - 2] + 8);

        for y in self.pixels.rows() {
            let row = self.target.row(y, self.layer, self.sample);
            let quads = &mut self.plane.as_chunks_mut::<{ QUADS_ACROSS as usize }>().0[(y % TILE / 2) as usize];
            let half = y as usize % 2;
            let mut singles = [first..end, 0..0];
            if has_pairs && row.swizzle.is_multiple_of(8) {
                singles = [first..2 * pairs.start, 2 * pairs.end..end];
                let cells =
                    quads[pairs.clone()].iter_mut().map(|quad| &mut bytemuck::cast_mut::<_, [[u8; 8]; 2]>(quad)[half]);
                if is_linear && row.swizzle == 0 {
                    let stored = bytes[row.offset(columns[2 * pairs.start])..].as_chunks_mut().0;
                    for (cell, stored) in cells.zip(stored) {
                        transfer::<LOADS, 8>(cell, stored);
                    }
                } else {
                    for (cell, &[column, _]) in cells.zip(&columns.as_chunks().0[pairs.clone()]) {
                        transfer::<LOADS, 8>(cell, at(bytes, row.offset(column)));
                    }
                }
            }
            for x in singles.into_iter().flatten() {
                let cell = bytemuck::bytes_of_mut(&mut quads[x / 2][2 * half + x % 2]);
                transfer::<LOADS, BYTES>(at(cell, 0), at(bytes, row.offset(columns[x])));
            }
        }
    }
}

#[inline(always)]
fn at<const BYTES: usize>(bytes: &mut [u8], offset: usize) -> &mut [u8; BYTES] {
    bytes[offset..].first_chunk_mut().expect("a target lies within its region")
}

#[inline(always)]
fn transfer<const LOADS: bool, const BYTES: usize>(in_tile: &mut [u8; BYTES], stored: &mut [u8; BYTES]) {
    if LOADS { *in_tile = *stored } else { *stored = *in_tile }
}
