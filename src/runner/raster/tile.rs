//! A copy of one square of the targets, in the order of quads. Whatever a target's format and tiling, each dword of a
//! quad's pixels is then one vector.

use std::array::from_fn;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use fearless_simd::prelude::*;
use fearless_simd::u64x2;

use super::span::with_simd;
use crate::Quad;
use crate::job::Rectangle;
use crate::job::state::{RenderTarget, Role, TargetRow};

/// A tile's width and height. One of its rows of quads is two spans of 16.
pub const TILE: u32 = 64;
pub const QUADS_ACROSS: usize = TILE as usize / 2;
pub const QUADS: usize = QUADS_ACROSS * QUADS_ACROSS;

/// One dword of one sample, for each quad of a tile. A narrower pixel is zero-extended. The quads behind those let any
/// quad begin a pair.
pub type TilePlane = [Quad; QUADS + 4];

/// The bytes of each of a job's regions, for threads that draw tiles of their own.
pub type SharedRegions<'r> = [Mutex<&'r mut [u8]>];

/// For each target, a plane for each dword of each sample in turn. A target that the draw lacks has none.
#[derive(Default)]
pub struct Tile {
    pub colors: Vec<Vec<TilePlane>>,
    pub depth: Vec<TilePlane>,
    pub stencil: Vec<TilePlane>,
    /// The width and the height of the targets.
    size: [u32; 2],
    /// For each target, where the tile lies in it.
    places: Vec<TilePlace>,
}

/// The offsets of a tile's pixels in one target. Tiles are drawn row by row, so most have the rows of the one before.
struct TilePlace {
    /// [`RenderTarget::column`] for each column of each tile in a row.
    columns: Vec<[u32; TILE as usize]>,
    /// For each sample, its rows.
    rows: Vec<[TargetRow; TILE as usize]>,
    /// The first of those, and their layer.
    top: Option<[u32; 2]>,
}

impl TilePlace {
    fn move_to(&mut self, target: &RenderTarget, y: u32, layer: u32) {
        let top = y - y % TILE;
        if self.top.replace([top, layer]) != Some([top, layer]) {
            self.rows.clear();
            self.rows.extend((0..target.samples).map(|sample| from_fn(|y| target.row(top + y as u32, layer, sample))));
        }
    }
}

impl Tile {
    pub fn new(targets: &[RenderTarget], size: [u32; 2]) -> Self {
        let mut tile = Self { size, ..Self::default() };
        for target in targets {
            let planes = vec![[[0; 4]; QUADS + 4]; target.samples as usize * target.format.dwords()];
            match target.role {
                Role::Color(_) => tile.colors.push(planes),
                Role::Depth => tile.depth = planes,
                Role::Stencil => tile.stencil = planes,
            }
            let columns =
                (0..size[0]).step_by(TILE as usize).map(|left| from_fn(|x| target.column(left + x as u32))).collect();
            tile.places.push(TilePlace { columns, rows: Vec::new(), top: None });
        }
        tile
    }

    /// Copies the pairs of quads around some pixels of the targets that are `wanted`, into the tile if `LOADS` and else out of it.
    pub fn copy<const LOADS: bool>(
        &mut self,
        targets: &[RenderTarget],
        wanted: impl Fn(Role) -> bool,
        (pixels, layer): (Rectangle, u32),
        regions: &SharedRegions,
    ) {
        let origin = [pixels.x, pixels.y].map(|first| first - first % TILE);
        let around = |axis: usize, range: Range<u32>| {
            let step = [4, 2][axis];
            let [start, end] = [range.start / step * step, range.end.next_multiple_of(step).min(self.size[axis])];
            (start - origin[axis]) as usize..(end - origin[axis]) as usize
        };
        let (columns, rows) = (around(0, pixels.columns()), around(1, pixels.rows()));
        let all =
            self.colors.iter_mut().chain([&mut self.depth, &mut self.stencil]).filter(|planes| !planes.is_empty());
        for ((target, planes), place) in targets.iter().zip(all).zip(&mut self.places) {
            if !wanted(target.role) {
                continue;
            }
            place.move_to(target, pixels.y, layer);
            let mut bytes = lock_briefly(&regions[target.region]);
            for (index, plane) in planes.iter_mut().enumerate() {
                let [sample, dword] = [index / target.format.dwords(), index % target.format.dwords()];
                let mut copy =
                    PlaneCopy { columns: &place.columns[(pixels.x / TILE) as usize], rows: &place.rows[sample], plane };
                let bytes = &mut bytes[4 * dword..];
                let (columns, rows) = (columns.clone(), rows.clone());
                match target.format.bytes() {
                    1 => copy.pixels::<LOADS, 1>(bytes, columns, rows),
                    2 => copy.pixels::<LOADS, 2>(bytes, columns, rows),
                    _ => with_simd!(simd => copy.dwords::<_, LOADS>(simd, bytes, columns, rows)),
                }
            }
        }
    }
}

/// Another thread holds the lock for just one copy, which takes less time than falling asleep and being woken.
fn lock_briefly<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    const TRIES: usize = 1000;
    let soon = (0..TRIES).find_map(|_| mutex.try_lock().inspect_err(|_| std::hint::spin_loop()).ok());
    soon.unwrap_or_else(|| mutex.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Copies between one plane and its target. Columns and rows count from the tile's first.
struct PlaneCopy<'c> {
    columns: &'c [u32; TILE as usize],
    rows: &'c [TargetRow; TILE as usize],
    plane: &'c mut TilePlane,
}

impl PlaneCopy<'_> {
    /// Copies `BYTES` bytes of each pixel, one pixel at a time.
    fn pixels<const LOADS: bool, const BYTES: usize>(
        &mut self,
        bytes: &mut [u8],
        columns: Range<usize>,
        rows: Range<usize>,
    ) {
        for y in rows {
            let quads = &mut self.plane[y / 2 * QUADS_ACROSS..];
            for x in columns.clone() {
                let cell = bytemuck::bytes_of_mut(&mut quads[x / 2][2 * (y % 2) + x % 2]);
                transfer::<LOADS, BYTES>(at(cell, 0), at(bytes, self.rows[y].offset(self.columns[x])));
            }
        }
    }

    /// Copies a dword of each pixel, from the first of a pair of quads on. Nearly every layout keeps the two or the four
    /// dwords of a row of those together, and then they move as one.
    #[inline(always)]
    fn dwords<S: Simd, const LOADS: bool>(
        &mut self,
        simd: S,
        bytes: &mut [u8],
        columns: Range<usize>,
        rows: Range<usize>,
    ) {
        let across = columns.start / 4..columns.end / 4;
        let fours = &self.columns.as_chunks::<4>().0[across.clone()];
        let swizzles = self.rows[rows.clone()].iter().fold(0, |all, row| all | row.swizzle);
        let has_runs_of = |dwords: usize| {
            let is_run = |run: &[u32]| (0..).zip(run).all(|(index, &offset)| offset == run[0] + 4 * index);
            let starts = fours.as_flattened().iter().step_by(dwords).fold(swizzles, |all, start| all | start);
            starts.is_multiple_of(4 * dwords as u32) && fours.as_flattened().chunks(dwords).all(is_run)
        };
        let has_fours = has_runs_of(4);
        if fours.is_empty() || !(has_fours || has_runs_of(2)) {
            return self.pixels::<LOADS, 4>(bytes, columns, rows);
        }
        let is_linear = has_fours && swizzles == 0 && fours.windows(2).all(|next| next[1][0] == next[0][0] + 16);
        for down in rows.start / 2..rows.end / 2 {
            let pairs = &mut self.plane[down * QUADS_ACROSS..].as_chunks_mut::<2>().0[across.clone()];
            let lines = [self.rows[2 * down], self.rows[2 * down + 1]];
            let whole = lines.map(|line| line.offset(fours[0][0])).map(|start| start..start + 16 * fours.len());
            if is_linear && let Ok([upper, lower]) = bytes.get_disjoint_mut(whole) {
                for ((pair, upper), lower) in pairs.iter_mut().zip(upper.as_chunks_mut().0).zip(lower.as_chunks_mut().0)
                {
                    if LOADS {
                        *pair = bytemuck::cast(swap_middle(simd, [*upper, *lower]));
                    } else {
                        [*upper, *lower] = swap_middle(simd, bytemuck::cast(*pair));
                    }
                }
            } else if has_fours {
                for (pair, four) in pairs.iter_mut().zip(fours) {
                    let [upper, lower] = [lines[0].offset(four[0]), lines[1].offset(four[0])];
                    if LOADS {
                        *pair = bytemuck::cast(swap_middle(simd, [*at(bytes, upper), *at(bytes, lower)]));
                    } else {
                        let [first, second] = swap_middle(simd, bytemuck::cast(*pair));
                        *at(bytes, upper) = first;
                        *at(bytes, lower) = second;
                    }
                }
            } else {
                let quads: &mut [[[u8; 8]; 2]] = bytemuck::cast_slice_mut(pairs);
                for (quad, &[column, _]) in quads.iter_mut().zip(fours.as_flattened().as_chunks().0) {
                    for (half, line) in quad.iter_mut().zip(lines) {
                        transfer::<LOADS, 8>(half, at(bytes, line.offset(column)));
                    }
                }
            }
        }
        // A target may end within a pair.
        if !columns.end.is_multiple_of(4) {
            self.pixels::<LOADS, 4>(bytes, columns.end & !3..columns.end, rows.start..rows.end & !1);
        }
        self.pixels::<LOADS, 4>(bytes, columns, rows.end & !1..rows.end);
    }
}

/// Turns two rows of four dwords into two quads, and back.
#[inline(always)]
fn swap_middle<S: Simd>(simd: S, [first, second]: [[u8; 16]; 2]) -> [[u8; 16]; 2] {
    let first = u64x2::load_array(simd, bytemuck::cast(first));
    let second = u64x2::load_array(simd, bytemuck::cast(second));
    bytemuck::cast([first.zip_low(second).to_array(), first.zip_high(second).to_array()])
}

#[inline(always)]
fn at<const BYTES: usize>(bytes: &mut [u8], offset: usize) -> &mut [u8; BYTES] {
    bytes
        .get_mut(offset..offset.wrapping_add(BYTES))
        .and_then(<[u8]>::first_chunk_mut)
        .expect("a target lies within its region")
}

#[inline(always)]
fn transfer<const LOADS: bool, const BYTES: usize>(in_tile: &mut [u8; BYTES], stored: &mut [u8; BYTES]) {
    if LOADS { *in_tile = *stored } else { *stored = *in_tile }
}
