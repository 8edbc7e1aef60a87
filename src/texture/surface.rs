//! Where the texels of an image are, whether it is tiled or linear. `docs/tiling.md` has the rules.
//!
//! An image is made of *blocks*, whose shape and inner order come from a row of [`tiling`]'s table. A *slab* is as many
//! slices as a block is deep, with all their levels, smallest first. The smallest levels may share one block, the
//! *tail*. The row is read when the shader runs, so no code depends on the mode. Offsets have 32 bits.

use super::KeyedImage;
use crate::chip::Target;
use crate::ir::expand::formats::choose;
use crate::ir::{Known, Op, Type, Word};
use crate::isa::tiling::{self, Entry};
use crate::isa::{Dim, Format, t_sharp};

/// A texel of a view, in one level.
#[derive(Clone, Copy)]
pub struct TexelPosition<W> {
    pub x: W,
    pub y: W,
    /// An array layer, a cube face or a depth.
    pub slice: W,
    pub sample: W,
}

impl<W: Word> TexelPosition<W> {
    /// From an instruction's coordinates, of which those that it lacks are zero.
    pub fn new(dim: Dim, [x, second, third, fourth]: [W; 4]) -> Self {
        match dim {
            Dim::D1Array => Self { x, y: third, slice: second, sample: fourth },
            Dim::D2Msaa => Self { x, y: second, slice: fourth, sample: third },
            _ => Self { x, y: second, slice: third, sample: fourth },
        }
    }

    /// The inverse of `new`.
    pub fn coordinates(self, dim: Dim) -> [W; 4] {
        match dim {
            Dim::D1Array => [self.x, self.slice, self.y, self.sample],
            Dim::D2Msaa => [self.x, self.y, self.sample, self.slice],
            _ => [self.x, self.y, self.slice, self.sample],
        }
    }
}

/// One level's place in each slab.
#[derive(Clone, Copy, Debug)]
pub struct LevelLayout<W> {
    /// The blocks that come before it.
    pub first_block: W,
    /// The blocks in each of its rows of blocks.
    pub blocks_across: W,
    /// What it XORs into the offset within a block: the pipe XOR, and its place in the tail.
    pub swizzle: W,
}

pub struct Surface<W> {
    image: KeyedImage<W>,
    format: Format,
    /// The mode's row of the table.
    pub row: W,
    /// The address of the first block.
    pub base: W,
    pipe_xor: W,
    /// The logarithms of a block's width and height in parts, and of its bytes.
    width_shift: W,
    height_shift: W,
    pub block_shift: W,
    /// The elements in a row and the rows of level 0, less one.
    last_element: [W; 2],
    /// The last level that is not in the tail, or -1.
    last_outside_tail: W,
    /// For each level, the blocks before it. That is 0 or less for the levels of the tail.
    starts: [W; 16],
    pub slab_blocks: W,
}

/// How many *parts* an element has, and their size. The table has only sizes that are powers of two, so an element of
/// 12 bytes, which can only be linear, is laid out as three of 4.
pub fn parts(format: Format) -> (u32, u32) {
    if format.bytes() == 12 { (3, 4) } else { (1, format.bytes()) }
}

/// The table's row for an image, or `tiling::NO_ROW`. Its type and its sample count have to be known.
pub fn table_row<W: Word>(image: &KeyedImage<W>, format: Format, target: Target) -> W {
    let is_3d = image.is_3d().bits() != Some(0);
    let sample_shift = known(image.sample_shift()).min(tiling::MOST_SAMPLE_SHIFT);
    let mode = image.field(t_sharp::SW_MODE);
    look_up(tiling::ROW, mode.add(tiling::directory(target, is_3d, parts(format).1, sample_shift)), mode.b32(0))
}

impl<W: Word> Surface<W> {
    /// The image's type, its number of levels and its sample count have to be known.
    pub fn new(image: KeyedImage<W>, format: Format, target: Target) -> Self {
        let row = table_row(&image, format, target);
        let zero = row.b32(0);
        let number = |entry| look_up(entry, row, zero);
        let address = image.address();
        let pipe_bits = address.lo().and(number(tiling::PIPE_BITS));
        let max_mip = known(image.max_mip());

        // Only a linear image of one level and one slice can have a pitch of its own.
        let [width, height] = image.last_texel();
        let pitch = || Self::is_linear(&image).select(image.field(t_sharp::PITCH), 0);
        let width = choose(image.has_slices().not().and(zero.bool(max_mip == 0)), || width.umax(pitch()), || width);
        let [across, down] = format.block_shifts();
        let last_element = [shift_right(width, across), shift_right(height, down)];
        let mut surface = Self {
            image,
            format,
            row,
            base: address.lo().xor(pipe_bits).pack(address.hi()),
            pipe_xor: pipe_bits.and(tiling::PIPE_XOR),
            width_shift: number(tiling::WIDTH_SHIFT),
            height_shift: number(tiling::HEIGHT_SHIFT),
            block_shift: number(tiling::BLOCK_SHIFT),
            last_element,
            last_outside_tail: zero,
            starts: [zero; 16],
            slab_blocks: zero,
        };

        if max_mip > 0 {
            // The tail starts at the first level that is small enough, and from which it has a place for each.
            let too_wide = last_element[0].shr(number(tiling::TAIL_WIDTH_SHIFT));
            let too_high = last_element[1].shr(number(tiling::TAIL_HEIGHT_SHIFT));
            let last_too_large = zero.b32(31).sub(too_wide.or(too_high).clz());
            surface.last_outside_tail = last_too_large.smax(zero.b32(max_mip).sub(number(tiling::TAIL_PLACES)));
            // The sum below gives each level of the tail a block, so it starts short by all of those but one.
            surface.slab_blocks = surface.last_outside_tail.sub(max_mip - 1).smin(0);
        }
        let last_block_row = last_element[1].shr(surface.height_shift);
        for level in (0..=max_mip).rev() {
            surface.starts[level as usize] = surface.slab_blocks;
            let blocks = surface.blocks_across(zero.b32(level)).mul(shift_right(last_block_row, level).add(1));
            surface.slab_blocks = sum(surface.slab_blocks, blocks);
        }
        surface
    }

    pub fn is_tiled(&self) -> W {
        Self::is_linear(&self.image).not()
    }

    fn is_linear(image: &KeyedImage<W>) -> W {
        image.field(t_sharp::SW_MODE).eq(tiling::LINEAR)
    }

    /// A level has room for the image's size halved and rounded up, though a shader sees it rounded down.
    fn blocks_across(&self, level: W) -> W {
        let last = self.last_element[0];
        match parts(self.format).0 {
            1 => last.shr(self.width_shift).shr(level).add(1),
            count => last.shr(level).mul(count).add(count - 1).shr(self.width_shift).add(1),
        }
    }

    /// Any of the image's levels.
    pub fn nth_level(&self, index: u32) -> LevelLayout<W> {
        self.place(self.row.b32(index), self.starts[index as usize])
    }

    /// One of the view's levels, by its number in the image.
    pub fn level(&self, index: W) -> LevelLayout<W> {
        let [first, last] = self.image.levels().map(known);
        let start = (first + 1..=last).fold(self.starts[first as usize], |other, level| {
            index.eq(level).select(self.starts[level as usize], other)
        });
        self.place(index, start)
    }

    fn place(&self, index: W, start: W) -> LevelLayout<W> {
        let blocks_across = self.blocks_across(index);
        if self.image.max_mip().bits() == Some(0) {
            return LevelLayout { first_block: start, blocks_across, swizzle: self.pipe_xor };
        }
        let place = index.sub(self.last_outside_tail).smax(0);
        let [early, late] = tiling::TAIL.map(|entry| look_up(entry, self.row, place));
        // The first entry holds the places of an image with fewer than eight levels.
        let in_tail = if known(self.image.max_mip()) < 7 { early } else { place.slt(8).select(early, late) };
        LevelLayout { first_block: start.smax(0), blocks_across, swizzle: self.pipe_xor.xor(in_tail) }
    }

    /// The slab that holds a sample of one of the image's slices.
    pub fn slab(&self, z: W, sample: W) -> W {
        let sample_shift = self.image.sample_shift();
        if self.image.is_3d().bits() != Some(0) {
            z.shr(look_up(tiling::DEPTH_SHIFT, self.row, z.b32(0)))
        } else if sample_shift.bits() == Some(0) {
            z
        } else {
            // A tiled image has the samples inside its blocks. A linear one has a slab for each.
            Self::is_linear(&self.image).select(z.shl(sample_shift).add(sample), z)
        }
    }

    /// How far from `base` the element that holds a texel is.
    ///
    /// The texels of a footprint share their columns and their rows, and often their slice. So each step takes as few
    /// coordinates as it can, and only the last two are done for every texel.
    pub fn offset(&self, level: &LevelLayout<W>, position: TexelPosition<W>) -> W {
        let [x, y, z] = self.element(position);
        let is_multisampled = self.image.sample_shift().bits() != Some(0);
        let y_entry = if is_multisampled { tiling::Y_MULTISAMPLED } else { tiling::Y };

        let mut swizzle = level.swizzle;
        for (entry, coordinate) in [(tiling::Z, z), (tiling::SAMPLE, position.sample), (y_entry, y)] {
            if coordinate.bits() != Some(0) {
                swizzle = swizzle.xor(look_up(entry, self.row, coordinate));
            }
        }
        let block_row = if y.bits() == Some(0) { y } else { y.shr(self.height_shift) };
        let column = x.shr(self.width_shift).shl(self.block_shift).or(look_up(tiling::X, self.row, x));
        self.row_start(level, block_row, z, position.sample).add(column.xor(swizzle))
    }

    /// The same if the image is linear, which needs no table.
    pub fn linear_offset(&self, level: &LevelLayout<W>, position: TexelPosition<W>) -> W {
        let [x, y, z] = self.element(position);
        self.row_start(level, y, z, position.sample).add(x.shl(parts(self.format).1.ilog2()))
    }

    /// A texel's column in parts, its row in elements, and its slice of the image.
    fn element(&self, position: TexelPosition<W>) -> [W; 3] {
        let [across, down] = self.format.block_shifts();
        let x = shift_right(position.x, across);
        let x = if parts(self.format).0 == 1 { x } else { x.mul(parts(self.format).0) };
        [x, shift_right(position.y, down), sum(position.slice, self.image.first_slice())]
    }

    /// The offset of a row of blocks.
    fn row_start(&self, level: &LevelLayout<W>, block_row: W, z: W, sample: W) -> W {
        let start = sum(self.slab(z, sample).mul(self.slab_blocks), level.first_block).shl(self.block_shift);
        if block_row.bits() == Some(0) {
            start
        } else {
            start.add(block_row.mul(level.blocks_across.shl(self.block_shift)))
        }
    }
}

impl Surface<Known> {
    /// The size of the image, if it has this many slices.
    pub fn bytes(&self, slices: u32) -> u64 {
        let last_sample = (1 << known(self.image.sample_shift())) - 1;
        let last_slab = self.slab(self.row.b32(slices - 1), self.row.b32(last_sample));
        ((last_slab.bits + 1) * self.slab_blocks.bits) << self.block_shift.bits
    }
}

fn look_up<W: Word>(entry: Entry, row: W, index: W) -> W {
    W::emit(Op::TileTable, Type::B32, entry.attr(), &[row, index])
}

/// A field that the key holds.
fn known<W: Word>(value: W) -> u32 {
    value.bits().unwrap_or_default() as u32
}

fn shift_right<W: Word>(value: W, count: u32) -> W {
    if count == 0 { value } else { value.shr(count) }
}

fn sum<W: Word>(a: W, b: W) -> W {
    match (a.bits(), b.bits()) {
        (Some(0), _) => b,
        (_, Some(0)) => a,
        _ => a.add(b),
    }
}
