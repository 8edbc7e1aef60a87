//! Where the texels of a linear image are.
//!
//! A row takes a multiple of 256 bytes, and a level is its rows. A slice holds all levels, smallest first, with their
//! sizes rounded up. Slices follow one another, and so do the samples of one. Offsets have 32 bits.

use super::KeyedImage;
use crate::ir::Word;
use crate::ir::expand::formats::choose;
use crate::isa::{Dim, Format, t_sharp};

const ROW_ALIGNMENT: u32 = 256;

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

/// One level's place in each slice, in bytes.
#[derive(Clone, Copy)]
pub struct LevelLayout<W> {
    pub offset: W,
    pub pitch: W,
}

pub struct Surface<W> {
    image: KeyedImage<W>,
    format: Format,
    base: W,
    /// The elements in a row and the rows of level 0, less one.
    last_element: [W; 2],
    /// For each level that the image has.
    offsets: [W; 16],
    pub slice_bytes: W,
}

impl<W: Word> Surface<W> {
    /// The image's number of levels has to be known.
    pub fn new(image: KeyedImage<W>, format: Format) -> Self {
        let base = image.address();
        let max_mip = image.max_mip();
        let [width, height] = image.last_texel();
        let has_pitch = image.has_slices().not().and(max_mip.eq(0));
        let width = choose(has_pitch, || width.umax(image.field(t_sharp::PITCH)), || width);
        let [across, down] = format.block_shifts();
        let last_element = [shift_right(width, across), shift_right(height, down)];
        let zero = base.b32(0);
        let mut surface = Self { image, format, base, last_element, offsets: [zero; 16], slice_bytes: zero };
        for level in (0..=max_mip.bits().unwrap_or_default() as u32).rev() {
            surface.offsets[level as usize] = surface.slice_bytes;
            let bytes = surface.pitch(base.b32(level)).mul(shift_right(last_element[1], level).add(1));
            surface.slice_bytes = sum(surface.slice_bytes, bytes);
        }
        surface
    }

    fn pitch(&self, level: W) -> W {
        let last = if level.bits() == Some(0) { self.last_element[0] } else { self.last_element[0].shr(level) };
        last.mul(self.format.bytes()).add(self.format.bytes() + ROW_ALIGNMENT - 1).and(!(ROW_ALIGNMENT - 1))
    }

    /// Any of the image's levels.
    pub fn nth_level(&self, index: u32) -> LevelLayout<W> {
        LevelLayout { offset: self.offsets[index as usize], pitch: self.pitch(self.base.b32(index)) }
    }

    /// One of the view's levels, by its number in the image.
    pub fn level(&self, index: W) -> LevelLayout<W> {
        let [first, last] = self.image.levels().map(|level| level.bits().unwrap_or_default() as u32);
        let offset = (first + 1..=last).fold(self.offsets[first as usize], |other, level| {
            index.eq(level).select(self.offsets[level as usize], other)
        });
        LevelLayout { offset, pitch: self.pitch(index) }
    }

    /// The guest address of the element that holds a texel.
    pub fn address(&self, level: &LevelLayout<W>, position: TexelPosition<W>) -> W {
        let [across, down] = self.format.block_shifts();
        let slice = sum(position.slice, self.image.first_slice());
        let slice = match self.image.sample_shift().bits() {
            Some(0) => slice,
            _ => sum(slice.shl(self.image.sample_shift()), position.sample),
        };
        let x = shift_right(position.x, across);
        let bytes = self.format.bytes();
        let column = if bytes.is_power_of_two() { x.shl(bytes.ilog2()) } else { x.mul(bytes) };
        let row =
            if position.y.bits() == Some(0) { position.y } else { shift_right(position.y, down).mul(level.pitch) };
        let offset = sum(sum(slice.mul(self.slice_bytes), level.offset), row).add(column);
        self.base.add(offset.pack(0))
    }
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
