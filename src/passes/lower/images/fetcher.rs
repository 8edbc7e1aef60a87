//! Fetches the texels of a sample that Vulkan cannot express, so that the shader can filter them.

use std::array::from_fn;

use super::views::{BoundImageOp, Views};
use crate::interface::views::ImageUsage;
use crate::ir::attr::{Access, Space};
use crate::ir::expand::formats::{Texel, choose};
use crate::ir::image::{Action, ImageAccess, ImageOperands, Lod};
use crate::ir::{Op, Sym, Word};
use crate::isa::{Format, FormatLayout, Numeric, s_sharp, t_sharp};
use crate::texture::{ImageTypes, ImageWork, TexelPosition, Texels};

pub struct TexelFetcher<'s, 'b> {
    site: &'s BoundImageOp<'b>,
    views: Views<'b>,
    /// Whether the sampler reads the view's `Unorm` channels as `Srgb`, and whether it does the reverse.
    forces_degamma: Sym<'b>,
    skips_degamma: Sym<'b>,
}

impl<'s, 'b> TexelFetcher<'s, 'b> {
    pub fn new(site: &'s BoundImageOp<'b>) -> Self {
        let ImageWork { access, operands, image, sampler } = site.work;
        let mut words = operands.image;
        if site.image.source.is_heap() {
            // The view suits more types than the filter does. Another is looked up with a mark, which no heap holds.
            let mark = t_sharp::FIRST_TYPE << t_sharp::TYPE.shift;
            let word = &mut words[t_sharp::TYPE.dword];
            *word = image.is_among(ImageTypes::suiting(access.dim, true)).select(*word, word.and(!mark));
        }
        let views = site.views(ImageUsage::Channels, site.image.source, words);

        let never = site.work.zero().bool(false);
        // A traced sampler that changes the gamma is in the key, or else `general_refusal` stops it.
        if !site.sampler.is_heap() && sampler.key.is_none() {
            return Self { site, views, forces_degamma: never, skips_degamma: never };
        }
        let can_change = |from, to| site.has(|format| format.numeric == from && format.with_numeric(to).is_some());
        let skips = sampler.flag(s_sharp::SKIP_DEGAMMA);
        let forces = sampler.flag(s_sharp::FORCE_DEGAMMA).and(skips.not());
        Self {
            site,
            views,
            forces_degamma: choose(forces, || can_change(Numeric::Unorm, Numeric::Srgb), || never),
            skips_degamma: choose(skips, || can_change(Numeric::Srgb, Numeric::Unorm), || never),
        }
    }
}

/// Where `applies` holds, the channels that the same bytes are if they are read as `to` and not as `from`.
fn reinterpret<'b>(applies: Sym<'b>, channels: [Sym<'b>; 4], from: Numeric, to: Numeric) -> [Sym<'b>; 4] {
    if applies.bits() == Some(0) {
        return channels;
    }
    let bytes = |numeric| Texel::new(Format { number: 0, layout: FormatLayout::Plain([8; 4]), numeric }, channels[0]);
    let changed = bytes(to).decode(bytes(from).encode(channels));
    from_fn(|channel| applies.select(changed[channel], channels[channel]))
}

impl<'b> Texels<Sym<'b>> for TexelFetcher<'_, 'b> {
    /// Counted from the view's first.
    type Level = Sym<'b>;

    fn level(&mut self, index: Sym<'b>) -> Sym<'b> {
        index.sub(self.site.work.image.levels()[0])
    }

    fn fetch(&mut self, mask: Sym<'b>, level: &Sym<'b>, position: TexelPosition<Sym<'b>>) -> [Sym<'b>; 4] {
        let ImageWork { access, operands, .. } = self.site.work;
        let access = ImageAccess { lod: Lod::Level, ..ImageAccess::new(Action::Load, access.dim) };
        let operands = ImageOperands { mask, level: *level, coordinates: position.coordinates(access.dim), ..operands };
        let channels = self.site.emit(Op::ImageRead, access, operands, &self.views);
        let channels = reinterpret(self.forces_degamma, channels, Numeric::Unorm, Numeric::Srgb);
        reinterpret(self.skips_degamma, channels, Numeric::Srgb, Numeric::Unorm)
    }

    fn border(&mut self, mask: Sym<'b>, address: Sym<'b>) -> [Sym<'b>; 4] {
        let dwords = mask.builder.load(Access::new(Space::Global, 16), mask, address);
        from_fn(|index| dwords[index])
    }
}
