//! What a shader does with an image or a sampler, and what Vulkan can do of that.

use serde::{Deserialize, Serialize};

use super::samplers::{changes_gamma, has_black_border, needs_software};
use crate::ir::image::{Action, ImageAccess, Lod};
use crate::isa::{Dim, Format, FormatLayout, s_sharp, t_sharp};
use crate::texture::ImageTypes;

/// What the shader does with a T# or an S#, which decides what Vulkan's key must say of it.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct TextureUses {
    /// Whether it is used for a 1D image, a 2D one, a 3D one and a cube.
    shapes: [bool; 4],
    /// The types of image on which some op does not do what its `DIM` says.
    unsuited: ImageTypes,
    /// An op converts its texels, and so needs a view of their type.
    converts: bool,
    samples: bool,
    compares: bool,
    has_layers: bool,
    /// An op without a sampler names a level.
    names_levels: bool,
    /// A sample that has a footprint may have to be filtered in the shader, whatever its sampler is.
    filters_footprints: bool,
}

impl TextureUses {
    const SHAPES: [Dim; 4] = [Dim::D1, Dim::D2, Dim::D3, Dim::Cube];

    pub fn add(&mut self, access: ImageAccess) {
        // A query reads the descriptors' words, and binds nothing.
        if access.action == Action::QueryLod {
            return;
        }
        self.shapes[if access.dim == Dim::Cube { 3 } else { access.axes() - 1 }] = true;
        self.unsuited.0 |= !ImageTypes::suiting(access.dim, access.has_sampler()).0;
        self.converts |= !access.packed && access.action != Action::Atomic;
        self.samples |= access.has_sampler();
        self.compares |= access.compare;
        self.has_layers |= access.dim.is_array();
        self.names_levels |= !access.has_sampler() && access.lod == Lod::Level;
        // Whether an offset is a small constant is not known until the shader has been optimized.
        self.filters_footprints |= access.has_footprint() && (access.offset || !has_instruction(access));
    }

    /// Whether the module has to know this S#, and cannot just leave it to a `VkSampler`.
    #[inline]
    pub fn needs_sampler_key(&self, words: &[u32; 4]) -> bool {
        let mut shapes = Self::SHAPES.into_iter().zip(self.shapes);
        changes_gamma(words)
            || shapes.any(|(dim, is_used)| is_used && (needs_software(words, dim) || has_black_border(words, dim)))
            || self.filters_footprints && s_sharp::is_anisotropic(words)
    }

    pub fn has_layers(&self) -> bool {
        self.has_layers
    }

    pub fn names_levels(&self) -> bool {
        self.names_levels
    }

    /// Whether the ops can use this image through a view that is like any other of its type and its texels.
    pub fn suits_an_array(&self, words: &[u32; 8]) -> bool {
        let is_usable = |format: Format| {
            !matches!(format.layout, FormatLayout::Fmask { .. }) && (!self.compares || format.is_comparable())
        };
        t_sharp::format(words).is_some_and(is_usable) && !self.is_reshaped(words)
    }

    /// Whether this T# is sampled as another shape than a `DIM` says. Its samplers' uses then tell too little.
    #[inline]
    pub fn is_reshaped(&self, words: &[u32; 8]) -> bool {
        self.samples && self.unsuited.contains(t_sharp::image_type(words)) && t_sharp::format(words).is_some()
    }
}

/// Why a module for the general key cannot take this T# or S#, if it cannot.
pub(crate) fn general_refusal(words: &[u32], uses: &TextureUses) -> Option<&'static str> {
    if uses.shapes == [false; 4] {
        return None;
    }
    if let Ok(sampler) = words.try_into() {
        return uses.needs_sampler_key(sampler).then_some("a sampler that may be more than a VkSampler can express");
    }
    let words = words.try_into().ok()?;
    let Some(format) = t_sharp::format(words) else { return Some("a T# that describes no image") };
    if uses.unsuited.contains(t_sharp::image_type(words)) {
        Some("an image of another type than an instruction's DIM")
    } else if uses.converts && format.is_integer() {
        Some("an image of integers")
    } else if uses.compares && !format.is_comparable() {
        Some("an image of colours that a sampler compares")
    } else {
        None
    }
}

/// Whether Vulkan has an instruction for a sample or a gather, if its offset is small.
pub fn has_instruction(access: ImageAccess) -> bool {
    let action_fits = match (access.action, access.dim) {
        (_, Dim::D2Msaa | Dim::D2MsaaArray) => false,
        (Action::Sample, dim) => !access.compare || dim != Dim::D3,
        (Action::Gather, Dim::D2 | Dim::D2Array | Dim::Cube) => access.lod == Lod::Zero,
        _ => false,
    };
    action_fits && !(access.offset && access.dim == Dim::Cube) && !access.unnormalized
}
