//! Chooses how Vulkan does each image op: on which view, and whether the host or the shader filters.

use hashbrown::HashSet;

use super::KnownDescriptor;
use super::fetcher::TexelFetcher;
use super::sources::{Arrays, Element, KnownImage, KnownSampler, Source};
use super::views::BoundImageOp;
use crate::error::{Error, Result};
use crate::guest::target::Launching;
use crate::ir::image::{Action, IMAGE_WORDS, ImageAccess, ImageOperands};
use crate::ir::{Function, Op, Sym, Value, Word};
use crate::isa::{FormatLayout, s_sharp, t_sharp};
use crate::passes::lower::ARRAY_NOTE;
use crate::resources::image_key::is_left_to_host;
use crate::resources::key::{FMASK_VIEWS, Key, LEVEL_ARRAYS};
use crate::resources::plan::ResourcePlan;
use crate::resources::samplers::{changes_gamma, has_black_border, needs_software};
use crate::resources::tables::ImageLikeness;
use crate::texture::{ImageWork, KeyedSampler, fmask, sample};

const HOST_NOTE: &str = "Filtering, the level of detail and the rounding of stored texels are the host's own.";
const GENERAL_NOTE: &str = "With the general key, each image must be of its instructions' type and hold floats unless \
    the access is atomic or packed, and each sampler must be one that a VkSampler can express. Binding any other is \
    an error.";
const FMASK_NOTE: &str = "The renderer's multisampled images hold samples, so an FMASK gives each its own fragment.";

/// What tells one image from another before the shader runs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ImageName {
    Descriptor(u32),
    Table(u32),
    /// The first word of its T#.
    Word(Value),
}

pub struct Binder<'p> {
    plan: &'p ResourcePlan,
    key: &'p Key,
    arrays: Arrays<'p>,
    written: HashSet<ImageName>,
    has_derivatives: bool,
    pub notes: Vec<&'static str>,
}

/// The names of the image whose T# starts with `word`, apart from its traced descriptors.
fn other_names(function: &Function, plan: &ResourcePlan, word: Value) -> impl Iterator<Item = ImageName> + use<> {
    let own = function.matches(word, Op::Traced).map_or(word, |[own, _]| own);
    plan.table_of(function, word).map(ImageName::Table).into_iter().chain([ImageName::Word(own)])
}

impl<'p> Binder<'p> {
    pub fn new(function: &Function, plan: &'p ResourcePlan, key: &'p Key, reports_faults: bool) -> Self {
        let mut written = HashSet::new();
        for site in function.values().filter(|&site| matches!(function.op(site), Op::ImageStore | Op::ImageAtomic)) {
            let word = function.arg(site, IMAGE_WORDS.start);
            written.extend(plan.candidates(function, word).iter().copied().map(ImageName::Descriptor));
            written.extend(other_names(function, plan, word));
        }
        let has_derivatives = function.info.launching() == Launching::InQuads;
        let arrays = Arrays::new(function, plan, key, reports_faults);
        Self { plan, key, arrays, written, has_derivatives, notes: vec![HOST_NOTE] }
    }

    fn note(&mut self, note: &'static str) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(super) fn bind<'b>(
        &mut self,
        pc: u32,
        access: ImageAccess,
        operands: ImageOperands<Sym<'b>>,
        (traced_image, traced_sampler): (KnownDescriptor<8>, KnownDescriptor<4>),
    ) -> Result<[Sym<'b>; 4]> {
        let zeros = [operands.mask.b32(0); 4];
        let image = match (traced_image.descriptor, traced_image.key.as_ref().map(ImageLikeness::of)) {
            (_, Some(None)) => return Ok(zeros),
            (Some(descriptor), likeness) => {
                KnownImage { source: Source::Traced(descriptor), likeness: likeness.flatten() }
            }
            (None, _) => self.arrays.image(operands.mask, operands.image[0]),
        };
        let sampler = match traced_sampler.descriptor {
            Some(descriptor) => KnownSampler { source: Source::Traced(descriptor), key: traced_sampler.key },
            None => self.arrays.sampler(operands.mask, operands.sampler[0], operands.image[0]),
        };
        for (source, is_keyed) in [(image.source, image.likeness.is_some()), (sampler.source, sampler.key.is_some())] {
            match source {
                Source::Traced(_) if !is_keyed => self.note(GENERAL_NOTE),
                Source::Array(_) => self.note(ARRAY_NOTE),
                _ => {}
            }
        }

        // The fields of a sampler that is left to the host are read at run time.
        let work = ImageWork::new(access, operands, None, sampler.key.filter(|key| !is_left_to_host(key)));
        let image_type = image.likeness.map(|likeness| likeness.image_type);
        if access.action == Action::QueryLod {
            return Ok(
                image_type.map_or_else(|| work.query_lod_of_any_type(), |dim| work.addressed_as(dim).query_lod())
            );
        }
        if access.compare && image.likeness.and_then(|it| it.format).is_some_and(|format| !format.is_comparable()) {
            return Ok(zeros);
        }
        // Where the key lacks the type, binding an image that does not suit the instruction is an error.
        let site = BoundImageOp::new(work.addressed_as(image_type.unwrap_or(access.dim)), image, sampler.source);
        let components = if let Some(FormatLayout::Fmask { samples, fragments, .. }) = site.format.map(|it| it.layout) {
            self.load_fmask(pc, &site, fmask::identity(samples, fragments))?
        } else if access.has_sampler() {
            self.sample(pc, &site, sampler)?
        } else if self.may_be_written(&site) {
            site.storage(self.level_view(&site, traced_image))
        } else {
            site.fetch()
        };
        let exists = site.exists();
        Ok(site.work.finish(&site.texel(), components).map(|component| exists.select(component, 0)))
    }

    fn load_fmask<'b>(&mut self, pc: u32, site: &BoundImageOp<'b>, identity: [u32; 4]) -> Result<[Sym<'b>; 4]> {
        if site.work.access.action != Action::Load || site.work.access.packed {
            return Err(Error::HostLacks { pc: Some(pc), what: "an FMASK to write, sample or read packed".into() });
        }
        if self.key.has(FMASK_VIEWS) {
            return Ok(site.fetch());
        }
        self.note(FMASK_NOTE);
        Ok(site.load_constant(identity))
    }

    fn sample<'b>(&self, pc: u32, site: &BoundImageOp<'b>, sampler: KnownSampler<'b>) -> Result<[Sym<'b>; 4]> {
        let work = &site.work;
        let dim = work.access.dim;
        let is_special = work.sampler.key.is_some_and(|key| {
            // A view in another format changes the gamma, but only if the image's own format is known.
            let loses_gamma = site.format.is_none() && changes_gamma(&key);
            let loses_border = site.is_swizzled().bits() != Some(0) && has_black_border(&key, dim);
            needs_software(&key, dim) || loses_gamma || loses_border
        });
        if !is_special && site.fits_one_instruction() {
            let truncates = KeyedSampler::new(work.operands.sampler, sampler.key).flag(s_sharp::TRUNCATE);
            return Ok(site.sample(self.has_derivatives, truncates));
        }
        if sampler.source.is_heap() && work.access.has_footprint() {
            let what = "a way to do this `image_sample`: no Vulkan instruction is like it, and its sampler, which may \
                be anisotropic, could not be traced";
            return Err(Error::HostLacks { pc: Some(pc), what: what.into() });
        }
        Ok(sample(work, &site.texel(), &mut TexelFetcher::new(site)))
    }

    /// An image that the shader may also write is read through its storage view, so that reads see the writes.
    fn may_be_written(&self, site: &BoundImageOp) -> bool {
        let word = site.work.operands.image[0];
        let mut names = other_names(&word.builder.function(), self.plan, word.value);
        matches!(site.image.source, Source::Traced(descriptor) if self.written.contains(&ImageName::Descriptor(descriptor)))
            || names.any(|name| self.written.contains(&name))
            || site.work.access.coherent && !self.written.is_empty()
    }

    /// The op's level in an array with a storage view of each level, if the key has counted them.
    fn level_view<'b>(&self, site: &BoundImageOp<'b>, image: KnownDescriptor<8>) -> Option<Element<'b>> {
        let descriptor = image.descriptor.filter(|_| self.key.has(LEVEL_ARRAYS))?;
        let key = image.key.filter(|_| self.plan.descriptors[descriptor as usize].has_level_views())?;
        let mut element = Element::new(descriptor, t_sharp::MAX_MIP.get(&key) + 1, site.work.operands.level, false);
        element.array.is_one_image = true;
        Some(element)
    }
}
