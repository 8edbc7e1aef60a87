//! The runner builds all of its views, samplers and layouts from these structures, so the corpus covers the usual cases.

use super::*;
use crate::interface::views::{ImageKind, ImageUsage, ImageView, SamplerUsage, TexelType};
use crate::isa::{s_sharp, t_sharp};
use crate::{ImageDescriptor, SamplerDescriptor};

fn view(kind: ImageKind, usage: ImageUsage, texels: TexelType) -> ImageView {
    ImageView::new(kind, usage, texels, None)
}

/// Levels 2 to 9 and layers 3 to 5 of a 2D array of 32 by 16 texels in `R16_UNORM`, with a `MIN_LOD` of 2.5.
fn array_image() -> ImageDescriptor {
    let mut words = [0; 8];
    let fields = [
        (t_sharp::TYPE, 13),
        (t_sharp::FORMAT, 7),
        (t_sharp::WIDTH_LOW, 3),
        (t_sharp::WIDTH_HIGH, 7),
        (t_sharp::HEIGHT, 15),
        (t_sharp::DST_SEL, 0o1044),
        (t_sharp::BASE_LEVEL, 2),
        (t_sharp::LAST_LEVEL, 9),
        (t_sharp::MAX_MIP, 9),
        (t_sharp::BASE_ARRAY, 3),
        (t_sharp::DEPTH, 5),
        (t_sharp::MIN_LOD, 640),
    ];
    for (field, value) in fields {
        field.set(&mut words, value);
    }
    ImageDescriptor::new(&words).unwrap()
}

#[test]
fn a_view_selects_from_the_whole_image_and_stays_within_vulkans_levels() {
    let made =
        |usage| view(ImageKind::D2Array, usage, TexelType::Float).create_info(Some(&array_image()), &Profile::AMD);
    let ViewInfo { image, view, usage, min_lod } = made(ImageUsage::Sampled).unwrap();
    assert_eq!((image.extent, image.mip_levels, image.array_layers, image.format), ([32, 16, 1], 6, 6, 70));
    assert_eq!([view.base_mip_level, view.level_count, view.base_array_layer, view.layer_count], [2, 4, 3, 3]);
    assert_eq!((view.components, usage, min_lod), ([3, 3, 1, 2], 4, Some(2.5)));

    let ViewInfo { view, usage, min_lod, .. } = made(ImageUsage::Storage).unwrap();
    assert_eq!((view.components, view.level_count, usage, min_lod), ([0; 4], 1, 8, None));
    let ViewInfo { view, image, .. } = made(ImageUsage::Compared).unwrap();
    assert_eq!((view.format, view.aspect_mask, image.flags), (124, 2, 0));
}

#[test]
fn a_sliced_view_keeps_its_depths_at_its_level() {
    let mut words = [0; 8];
    let fields = [
        (t_sharp::TYPE, 10),
        (t_sharp::FORMAT, 7),
        (t_sharp::SLICED, 1),
        (t_sharp::BASE_ARRAY, 3),
        (t_sharp::DEPTH, 5),
    ];
    let levels = [t_sharp::BASE_LEVEL, t_sharp::LAST_LEVEL, t_sharp::MAX_MIP].map(|field| (field, 2));
    for (field, value) in fields.into_iter().chain(levels) {
        field.set(&mut words, value);
    }
    let sliced = view(ImageKind::D3, ImageUsage::Storage, TexelType::Float);
    let ViewInfo { image, view, .. } =
        sliced.create_info(ImageDescriptor::new(&words).as_ref(), &Profile::AMD).unwrap();
    assert_eq!([image.extent[2] >> view.base_mip_level, view.base_mip_level, view.base_array_layer], [3, 2, 0]);
}

#[test]
fn what_does_not_fit_or_needs_a_feature_that_is_off_is_refused() {
    let mut bare = Profile::AMD;
    for feature in [Feature::ViewMinLod, Feature::Anisotropy, Feature::MirrorOnce] {
        bare.disable(feature);
    }
    let refusal = |view: ImageView| view.create_info(Some(&array_image()), &bare).unwrap_err().to_string();
    assert!(refusal(view(ImageKind::D2Array, ImageUsage::Sampled, TexelType::Float)).contains("minLod"));
    assert!(refusal(view(ImageKind::CubeArray, ImageUsage::Sampled, TexelType::Float)).contains("cube"));
    assert!(refusal(view(ImageKind::D2, ImageUsage::Storage, TexelType::Atomic32)).contains("atomic"));

    let mut words = [0; 4];
    s_sharp::MIN_FILTER.set(&mut words, 3);
    s_sharp::MAX_ANISOTROPY.set(&mut words, 4);
    let sampler = SamplerDescriptor::new(&words).unwrap();
    assert!(sampler.create_info(SamplerUsage::Float, &bare).unwrap_err().to_string().contains("samplerAnisotropy"));
    let of_integers = sampler.create_info(SamplerUsage::Integer, &bare).unwrap();
    assert_eq!([of_integers.min_filter, of_integers.anisotropy_enable, of_integers.border_color], [0, 0, 1]);
    let limited = Profile { max_anisotropy: 8, ..Profile::AMD };
    assert_eq!(sampler.create_info(SamplerUsage::Float, &limited).unwrap().max_anisotropy, 8.0);
}

#[test]
fn every_view_has_a_stand_in_of_one_texel() {
    let numbers = (0..8 * 5 * 6).map(|index| u32::from_le_bytes([index % 8, index / 8 % 5, index / 40, 0]));
    for view in numbers.map(|number| ImageView::from_number(number).unwrap()) {
        let is_raw = matches!(view.texels, TexelType::Bits | TexelType::Atomic32 | TexelType::Atomic64);
        if view.usage == ImageUsage::Compared && is_raw {
            continue;
        }
        let made = view.create_info(None, &Profile::MOLTENVK).unwrap();
        assert!(made.image.format != 0 && made.image.extent == [1; 3], "{view:?}");
        assert_eq!(made.view.layer_count, made.image.array_layers, "{view:?}");
    }
}

#[cfg(feature = "device")]
#[test]
fn the_structures_have_vulkans_layout() {
    use std::mem::offset_of;

    use ash::vk;

    macro_rules! same {
        ($name:ident: $($ours:ident = $($theirs:ident).+),*) => {
            assert_eq!(size_of::<$name>(), size_of::<vk::$name>());
            $(assert_eq!(offset_of!($name, $ours), offset_of!(vk::$name, $($theirs).+));)*
        };
    }
    same!(DescriptorBufferInfo: offset = offset, range = range);
    same!(PushConstantRange: offset = offset, size = size);
    same!(DescriptorSetLayoutBinding: descriptor_type = descriptor_type, stage_flags = stage_flags);
    same!(SamplerCreateInfo: flags = flags, address_modes = address_mode_u, border_color = border_color);
    same!(ImageCreateInfo: flags = flags, extent = extent, samples = samples, usage = usage);
    same!(ImageViewCreateInfo: image = image, components = components, layer_count = subresource_range.layer_count);
}
