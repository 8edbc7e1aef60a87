//! What image ops do, on images in guest memory. `docs/images.md` states the rules.
//!
//! The code is written once. On [`Sym`](crate::ir::Sym) it builds straight-line IR, small because a key makes most
//! fields of the descriptors constant. On [`Known`](crate::ir::Known) it runs one lane at once: see [`run_lane`].
//! Whatever the descriptors hold, it only ever computes guest addresses.

mod compressed;
mod copy;
pub mod cube;
mod descriptor;
mod filter;
pub mod fmask;
#[cfg(feature = "job")]
mod footprint;
mod lane;
mod layout;
pub mod lod;
mod reach;
mod shape;
mod surface;
mod wrap;

pub use compressed::decode_block;
pub use descriptor::{IMAGE_KEY, KeyedImage, KeyedSampler, SAMPLER_KEY};
pub use filter::{Control, Texels, sample};
#[cfg(feature = "job")]
pub use footprint::{Footprint, TouchedTexel, footprint};
pub use lane::{LaneMemory, misuse, run_lane};
pub use layout::{ImageLayout, ImageRegion};
pub use reach::{memory_bound, refusal};
pub use shape::ImageTypes;
pub use surface::{LevelLayout, Surface, TexelPosition};
pub use wrap::whole_layer;

use std::array::from_fn;

use crate::chip::Target;
use crate::ir::Word;
use crate::ir::attr::{Access, Float, Space};
use crate::ir::expand::formats::Texel;
use crate::ir::image::{Action, ImageAccess, ImageOperands};
use crate::isa::{Format, FormatLayout, Numeric, t_sharp};

/// How a sample computes. Shaders that sample nearly always flush denormals, and a change of mode is slow on the CPU.
const SAMPLING: Float = Float::FLUSH;

/// Guest memory, as an image op reaches it. Where the mask does not hold, nothing is accessed and results are zero.
pub trait ImageStorage<W> {
    /// Dwords past the access are zero.
    fn load(&mut self, access: Access, mask: W, address: W) -> [W; 4];

    fn store(&mut self, access: Access, mask: W, address: W, data: [W; 4]);

    fn atomic(&mut self, access: Access, mask: W, address: W, c: W, d: W) -> W;

    /// See [`Texels::control`].
    fn control(&mut self) -> Option<&mut dyn Control<W>> {
        None
    }
}

/// An image op, with what is known of its descriptors.
#[derive(Clone, Copy)]
pub struct ImageWork<W> {
    pub access: ImageAccess,
    pub operands: ImageOperands<W>,
    pub image: KeyedImage<W>,
    pub sampler: KeyedSampler<W>,
}

impl<W: Word> ImageWork<W> {
    /// A key is a descriptor's words, of which only the bits in `IMAGE_KEY` or `SAMPLER_KEY` count.
    pub fn new(
        access: ImageAccess,
        operands: ImageOperands<W>,
        image_key: Option<[u32; 8]>,
        sampler_key: Option<[u32; 4]>,
    ) -> Self {
        let image = KeyedImage::new(operands.image, image_key);
        let sampler = KeyedSampler::new(operands.sampler, sampler_key);
        Self { access, operands, image, sampler }
    }

    pub fn zero(&self) -> W {
        self.operands.mask.b32(0)
    }

    /// Does the op on an image of this format, which `refusal` has let pass and which the op is `addressed_as`.
    pub fn execute(&self, format: Format, target: Target, storage: &mut impl ImageStorage<W>) -> [W; 4] {
        let access = self.access;
        let zero = self.zero();
        if access.compare && !format.is_comparable() {
            return [zero; 4];
        }
        let format = if access.has_sampler() { self.sampler.degamma(format) } else { format };
        let texel = Texel::new(format, zero);
        let surface = Surface::new(self.image, format, target);
        let mut stored = StoredTexels { surface, format, texel, access, storage };
        if access.has_sampler() {
            return self.finish(&texel, sample(self, &texel, &mut stored));
        }

        let (level, position, inside) = self.image.locate(access, &self.operands);
        let mask = self.operands.mask.and(inside);
        let data = self.operands.data;
        let dst_sel = self.image.field(t_sharp::DST_SEL);
        let level = stored.level(level);
        let element = stored.element();
        let offset = stored.surface.offset(&level, position);
        let address = stored.surface.base.add(offset.pack(0));
        match access.action {
            Action::Store => {
                let components = || if access.d16 { data.map(|half| texel.widen_d16(half)) } else { data };
                let raw = if access.packed { data } else { texel.encode(texel.unswizzle(components(), dst_sel)) };
                stored.storage.store(element, mask, address, raw);
                [zero; 4]
            }
            Action::Atomic => {
                let [c, d] = [0, 2].map(|low| if access.wide { data[low].pack(data[low + 1]) } else { data[low] });
                let old = stored.storage.atomic(Access { atomic: access.atomic, ..element }, mask, address, c, d);
                if access.wide { [old.lo(), old.hi(), zero, zero] } else { [old, zero, zero, zero] }
            }
            _ if access.packed => {
                let mut raw = stored.storage.load(element, mask, address);
                if access.signed && element.bytes < 4 {
                    raw[0] = raw[0].signed_field(0, 8 * element.bytes);
                }
                raw
            }
            _ => {
                let raw = stored.raw(mask, offset, position);
                self.finish(&texel, texel.swizzle(texel.decode(raw), dst_sel))
            }
        }
    }

    /// The op's result, from the components that it read.
    pub fn finish(&self, texel: &Texel<W>, components: [W; 4]) -> [W; 4] {
        if self.access.d16 { components.map(|component| texel.to_d16(component)) } else { components }
    }
}

/// The texels of an image in guest memory.
struct StoredTexels<'s, W, S> {
    surface: Surface<W>,
    format: Format,
    texel: Texel<W>,
    access: ImageAccess,
    storage: &'s mut S,
}

impl<W: Word, S: ImageStorage<W>> StoredTexels<'_, W, S> {
    fn element(&self) -> Access {
        Access { coherent: self.access.coherent, ..Access::new(Space::Global, self.format.bytes()) }
    }

    /// One texel's bits, as `Texel` takes them.
    fn raw(&mut self, mask: W, offset: W, position: TexelPosition<W>) -> [W; 4] {
        let element = self.storage.load(self.element(), mask, self.surface.base.add(offset.pack(0)));
        match mask.bits() {
            Some(0) => element,
            _ => texel_of_element(self.format, element, position.x, position.y),
        }
    }

    /// The channels of the texel at an offset, as the filter takes them.
    fn channels(&mut self, mask: W, offset: W, position: TexelPosition<W>) -> [W; 4] {
        let raw = self.raw(mask, offset, position);
        from_fn(|channel| match self.divisor(channel) {
            Some(_) => self.texel.dividend(raw, channel),
            None => self.texel.decode_channel(raw, channel),
        })
    }
}

impl<W: Word, S: ImageStorage<W>> Texels<W> for StoredTexels<'_, W, S> {
    type Level = LevelLayout<W>;

    fn level(&mut self, index: W) -> LevelLayout<W> {
        self.surface.level(index)
    }

    fn divisor(&self, channel: usize) -> Option<W> {
        self.texel.divisor(channel).filter(|_| !self.access.compare)
    }

    fn is_finite(&self) -> bool {
        matches!(self.format.numeric, Numeric::Unorm | Numeric::Snorm | Numeric::Srgb)
    }

    fn fetch(&mut self, mask: W, level: &LevelLayout<W>, position: TexelPosition<W>) -> [W; 4] {
        self.channels(mask, self.surface.offset(level, position), position)
    }

    fn fetch_square(&mut self, mask: W, level: &LevelLayout<W>, positions: [TexelPosition<W>; 4]) -> [[W; 4]; 4] {
        let surface = &self.surface;
        let of_any_image = || positions.map(|position| surface.offset(level, position));
        let offsets = match self.storage.control() {
            // The tables are a fifth of a sample's work, and a linear image can do without them.
            Some(control) => {
                control.begin_unless(surface.is_tiled());
                let linear = positions.map(|position| surface.linear_offset(level, position));
                let offsets = control.end_optional([mask.b32(0); 4], linear);
                control.begin_optional(surface.is_tiled());
                control.end_optional(offsets, of_any_image())
            }
            None => of_any_image(),
        };
        from_fn(|index| self.channels(mask, offsets[index], positions[index]))
    }

    fn control(&mut self) -> Option<&mut dyn Control<W>> {
        self.storage.control()
    }

    fn border(&mut self, mask: W, address: W) -> [W; 4] {
        self.storage.load(Access::new(Space::Global, 16), mask, address)
    }
}

/// The bits of the texel at (`x`, `y`) of the image, from the element that holds it.
pub fn texel_of_element<W: Word>(format: Format, element: [W; 4], x: W, y: W) -> [W; 4] {
    let first = |dword: W| [dword, element[1], element[2], element[3]];
    match format.layout {
        FormatLayout::Bits { reversed } => first(element[0].shr(if reversed { x.not() } else { x }.and(7))),
        FormatLayout::Pairs { y_first } => {
            // Two texels share the first and third channels, and each has a byte of its own for the second.
            let (shared, own) = if y_first { (element[0].shr(8), element[0].shl(8)) } else { (element[0], element[0]) };
            let own = x.bit(0).select(if y_first { element[0].shr(8) } else { own.shr(16) }, own);
            first(shared.and(0x00ff_00ff).or(own.and(0xff00)))
        }
        FormatLayout::Compressed(_) => compressed::texel_of_block(format, element, y.and(3).shl(2).or(x.and(3))),
        FormatLayout::Fmask { samples, fragments, .. } => fmask::expand(samples, fragments, element),
        _ => element,
    }
}
