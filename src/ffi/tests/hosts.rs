//! What spares a host its boilerplate. `examples/cpp/renderer` hands the same structures to a driver.

use ash::vk;

use super::super::create_info::*;
use super::super::identity::*;
use super::super::version::*;
use super::super::views::*;
use super::*;
use crate::create_info::DescriptorBufferInfo;
use crate::{Register, Resolved, SpirvOptions};

/// v_interp_mov_f32 v0, p0, attr5.x; exp null off, off, off, off done vm; s_endpgm
const READS_ATTRIBUTE_5: &[u32] = &[0xc802_1402, 0xf800_1890, 0, 0xbf81_0000];

fn registers_of(source: &WaveliftSource) -> Vec<Register> {
    let shader = analyse(source);
    let count = output(|length| c!(wavelift_shader_registers(Some(&shader), null_mut(), 0, length)));
    let mut addresses = vec![0; count];
    output(|length| c!(wavelift_shader_registers(Some(&shader), addresses.as_mut_ptr(), count, length)));
    addresses.into_iter().map(|address| Register::from_address(address).unwrap()).collect()
}

fn profile(name: &CStr) -> Box<WaveliftProfile> {
    output(|out| c!(wavelift_profile_named(name.as_ptr(), out))).unwrap()
}

#[test]
fn a_shader_names_the_registers_of_its_stage_and_of_its_attributes() {
    let compute = registers_of(&source(WAVELIFT_STAGE_COMPUTE, STORE_IDS, COMPUTE));
    assert!(compute.contains(&Register::ComputeNumThreadY) && !compute.contains(&Register::SpiPsInputEna));

    let given = [Register::SpiPsInputEna, Register::SpiPsInputAddr]
        .map(|it| WaveliftRegister { address: it.address(), value: 2 });
    let pixel = registers_of(&source(WAVELIFT_STAGE_PIXEL, READS_ATTRIBUTE_5, &given));
    let attributes: Vec<_> = pixel.iter().filter(|register| register.name().contains("INPUT_CNTL")).collect();
    assert_eq!(attributes, [&Register::SpiPsInputCntl5]);
    assert!(pixel.contains(&Register::SpiShaderColFormat) && !pixel.contains(&Register::ComputePgmRsrc2));
}

#[test]
fn the_version_the_hash_and_the_disassembly_are_those_of_rust() {
    assert_eq!(c!(CStr::from_ptr(wavelift_version())).to_str(), Ok(env!("CARGO_PKG_VERSION")));
    let source = source(WAVELIFT_STAGE_COMPUTE, STORE_IDS, COMPUTE);
    let shader = analyse(&source);
    let hash = output(|out| wavelift_shader_hash(Some(&shader), out));
    assert_eq!(u128::from(hash.high) << 64 | u128::from(hash.low), shader.0.hash());

    let mut text = [0; 512];
    let length = output(|length| c!(wavelift_disassemble(&source, text.as_mut_ptr(), text.len(), length)));
    let text = c!(CStr::from_ptr(text.as_ptr())).to_str().unwrap();
    assert!(text.contains("global_store_dword v1, v0, s[0:1]") && text.len() + 1 == length, "{text}");
}

#[test]
fn a_profile_lists_its_features_and_keeps_those_that_are_enabled() {
    let mut profile = profile(c"nvidia");
    let names = |profile: &WaveliftProfile| {
        let mut info: WaveliftProfileInfo = sized();
        ok(c!(wavelift_profile_info(Some(profile), &mut info)));
        let features =
            (0..info.feature_count).map(|index| output(|out| wavelift_profile_feature(Some(profile), index, out)));
        features.map(|feature| c!(CStr::from_ptr(feature.name.as_ptr())).to_owned()).collect::<Vec<_>>()
    };
    assert!(names(&profile).contains(&c"meshShader".to_owned()));
    let mut head = vk::PhysicalDeviceFeatures2::default();
    ok(c!(wavelift_profile_enable_features(Some(&profile), (&raw mut head).cast())));
    assert_eq!(head.features.dual_src_blend, vk::TRUE);

    head.features = vk::PhysicalDeviceFeatures::default().shader_int16(true);
    let info = vk::DeviceCreateInfo::default().push_next(&mut head);
    ok(c!(wavelift_profile_keep_enabled(Some(&mut profile), (&raw const info).cast())));
    assert_eq!(names(&profile), [c"shaderInt16".to_owned()]);
    fails(c!(wavelift_profile_keep_enabled(Some(&mut profile), null())), WAVELIFT_ERROR_ARGUMENT, "null");
}

#[test]
fn an_empty_buffer_is_a_null_descriptor_or_one_byte() {
    // buffer_store_dword v0, v0, s[0:3], 0 idxen; s_endpgm
    let code = [0xe070_2000, 0x8000_0000, 0xbf81_0000];
    let registers =
        [WaveliftRegister { address: 0x2e13, value: 4 << 1 }, WaveliftRegister { address: 0x2e07, value: 32 }];
    let shader = analyse(&source(WAVELIFT_STAGE_COMPUTE, &code, &registers));
    let mut resolved = Resolved::default();
    let launch = crate::Launch::new(&[0x1_0000, 4 << 16, 8, 0x1101_4fac], 0);
    shader.0.resolve(&launch, 16, |_, _: &mut [u8]| false, &mut resolved).unwrap();
    for (name, empty) in [(c"nvidia", [0, 0, vk::WHOLE_SIZE]), (c"moltenvk", [7, 0, 1])] {
        let options = SpirvOptions { profile: profile(name).0, ..SpirvOptions::default() };
        let module = shader.0.emit(resolved.key(), &options).unwrap();
        for (range, expected) in [(0, empty), (32, [7, 64, 32])] {
            let mut info = DescriptorBufferInfo { buffer: 7, offset: 64, range };
            ok(c!(wavelift_module_buffer_info((&raw const module).cast(), 0, Some(&mut info))));
            assert_eq!([info.buffer, info.offset, info.range], expected);
        }
    }
}

#[test]
fn a_views_chain_has_its_usage_and_its_least_level() {
    // A 2D image of 140 by 100 texels and 8 levels, with a `MIN_LOD` of 1.5.
    let words = [0x0100_0000, 0xc381_8000, 0x0018_c022, 0x91b7_0fac, 0, 0x70, 0, 0];
    let view = WaveliftImageView { view_type: 1, ..Default::default() };
    let (mut image, mut made, mut chain) = (MaybeUninit::uninit(), MaybeUninit::uninit(), MaybeUninit::uninit());
    let profile = profile(c"amd");
    ok(c!(wavelift_image_create_info(
        Some(&profile),
        words.as_ptr(),
        Some(&view),
        Some(&mut image),
        Some(&mut made),
        Some(&mut chain)
    )));
    let made = c!(&*made.as_ptr().cast::<vk::ImageViewCreateInfo>());
    let usage = c!(&*made.p_next.cast::<vk::ImageViewUsageCreateInfo>());
    let least = c!(&*usage.p_next.cast::<vk::ImageViewMinLodCreateInfoEXT>());
    assert_eq!(
        (usage.s_type, usage.usage),
        (vk::StructureType::IMAGE_VIEW_USAGE_CREATE_INFO, vk::ImageUsageFlags::SAMPLED)
    );
    assert_eq!((least.s_type, least.min_lod), (vk::StructureType::IMAGE_VIEW_MIN_LOD_CREATE_INFO_EXT, 1.5));
    assert!(least.p_next.is_null());
}
