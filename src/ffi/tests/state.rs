//! What a renderer keeps around its modules: fixed-function state, counts, links, stored keys and copies.

use super::*;
use crate::ffi::fixed::*;
use crate::{Profile, Register};

/// v_add_nc_u32 v0, s4, v0; buffer_load_format_xyzw v[0:3], v0, s[0:3], 0 idxen; exp pos0 v0, v1, v2, v3 done; s_endpgm
const FETCH: &[u32] = &[0x4a00_0004, 0xe00c_2000, 0x8000_0000, 0xf800_08cf, 0x0302_0100, 0xbf81_0000];
/// A V# of endless records of four floats, and the base vertex.
const USER_DATA: &[u32] = &[RAM as u32, 16 << 16, u32::MAX, 0x1104_dfac, 100];

fn register(register: Register, value: u32) -> WaveliftRegister {
    WaveliftRegister { address: register.address(), value }
}

fn fetching(base_vertex_sgpr: u16) -> Box<WaveliftShader> {
    let registers = [register(Register::SpiShaderPgmRsrc2Vs, 5 << 1)];
    analyse(&WaveliftSource { base_vertex_sgpr, ..source(WAVELIFT_STAGE_VERTEX, FETCH, &registers) })
}

fn resolve(shader: &WaveliftShader, launch: &WaveliftLaunch) -> WaveliftResolved {
    let (mut resolved, mut memory) = (WaveliftResolved::default(), WaveliftMemory::default());
    let user = (&raw mut memory).cast();
    ok(c!(wavelift_shader_resolve(Some(shader), launch, 16, Some(wavelift_memory_read), user, Some(&mut resolved))));
    resolved
}

fn options(profile: &WaveliftProfile) -> WaveliftSpirvOptions {
    WaveliftSpirvOptions { profile, push_constant_bytes: 128, ..sized() }
}

fn emit(shader: &WaveliftShader, resolved: &WaveliftResolved, options: &WaveliftSpirvOptions) -> *const WaveliftModule {
    output(|out| c!(wavelift_shader_emit(Some(shader), Some(resolved), options, out)))
}

#[test]
fn counts_narrow_a_range_unless_the_base_is_the_draws() {
    let launch = WaveliftLaunch { vertex_indices: &[2, 9], ..launch(USER_DATA) };
    for (base_vertex_sgpr, wanted) in [(0, [102 * 16, 110 * 16]), (5, [0, 0xffff_0000])] {
        let resolved = resolve(&fetching(base_vertex_sgpr), &launch);
        let bytes = output(|out| wavelift_resolved_buffer(Some(&resolved), 0, out)).bytes;
        assert_eq!([output(|out| wavelift_resolved_unreached(Some(&resolved), 0, out)), bytes], wanted);
    }
}

#[test]
fn a_module_gets_the_planes_of_its_launch_and_a_place_of_its_own() {
    const FIRST_PLANE: u32 = 1;
    let registers = [
        register(Register::PaClClipCntl, FIRST_PLANE),
        register(Register::PaClUcp0X, 7f32.to_bits()),
        register(Register::PaClVportZscale, 0.5f32.to_bits()),
        register(Register::PaClVportZoffset, 0.5f32.to_bits()),
        register(Register::CbColor1Info, 10 << 2 | 1 << 11),
    ];
    let mut fixed = output(|out| wavelift_fixed_function_new(out)).unwrap();
    ok(c!(wavelift_fixed_function_set(Some(&mut fixed), registers.as_ptr(), registers.len(), 64, 32)));
    let viewport = output(|out| wavelift_fixed_function_viewport(Some(&fixed), 0, out));
    assert_eq!((viewport.viewport, viewport.depth_clamp), ([0.0, 0.0, 64.0, 32.0, 0.0, 1.0], false));
    assert_eq!(output(|out| wavelift_fixed_function_components(Some(&fixed), 1, out)).of_channel, [2, 1, 0, 3]);

    let (shader, profile) = (fetching(0), WaveliftProfile(Profile::DESKTOP));
    let launch = WaveliftLaunch { fixed_function: &*fixed, ..launch(USER_DATA) };
    let resolved = resolve(&shader, &launch);
    let first = emit(&shader, &resolved, &options(&profile));
    let options = WaveliftSpirvOptions { fixed_function: &*fixed, after_module: first, ..options(&profile) };
    let second = emit(&shader, &resolved, &options);
    let mut words = [0; 32];
    ok(c!(wavelift_module_runtime_words(second, &launch, Some(&resolved), words.as_mut_ptr(), words.len())));
    assert!(words.contains(&7f32.to_bits()), "{words:?}");
    let [before, after] = [first, second].map(|module| &c!(borrow(module)).unwrap().reflection);
    assert_eq!(after.push_constant_offset as usize, 4 * before.push_constants.len());
    assert_eq!(after.bindings[0].binding as usize, before.bindings.len());
    for module in [first, second] {
        c!(wavelift_module_free(module));
    }
}

#[test]
fn a_stored_key_and_a_copy_give_the_same_module() {
    let (shader, profile, launch) = (fetching(0), WaveliftProfile(Profile::DESKTOP), launch(USER_DATA));
    let resolved = resolve(&shader, &launch);
    let [mut copy, mut stored] = <[WaveliftResolved; 2]>::default();
    ok(c!(wavelift_resolved_copy(&mut copy, &resolved)));
    let key = output(|out| wavelift_resolved_key(Some(&resolved), out));
    ok(c!(wavelift_resolved_set_key(Some(&mut stored), key.data, key.count)));

    let cache = output(|out| c!(wavelift_cache_new(1 << 20, null(), 0, out))).unwrap();
    let registers = [register(Register::SpiShaderPgmRsrc2Vs, 5 << 1)];
    let again =
        output(|out| c!(wavelift_cache_shader(Some(&cache), &source(WAVELIFT_STAGE_VERTEX, FETCH, &registers), out)));
    let modules = [&stored, &copy, &resolved].map(|it| {
        output(|out| c!(wavelift_cache_module(Some(&cache), again.as_deref(), Some(it), &options(&profile), out)))
    });
    assert_eq!(modules, [modules[0]; 3]);

    let mut words = [0; 32];
    let mut push = |it| c!(wavelift_module_runtime_words(modules[0], &launch, Some(it), words.as_mut_ptr(), 32));
    ok(push(&copy));
    fails(push(&stored), WAVELIFT_ERROR_ARGUMENT, "another launch");
    for module in modules {
        c!(wavelift_module_free(module));
    }
}
