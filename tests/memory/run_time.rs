//! Single descriptors that are left to run time, because the GPU writes them.

use std::ops::Range;

use wavelift::{Key, Launch, Resolved, Resource, Shader, SpirvOptions};

use crate::kernel::{CODE, DATA, INPUT, Kernel, RAW, descriptor};

/// It reads two buffers, whose V#s follow each other in the input.
const TWO: &str = "s_load_dwordx4 s[20:23], s[4:5], 0; s_load_dwordx4 s[24:27], s[4:5], 16
    buffer_load_dword v4, v1, s[20:23], 0 offen; buffer_load_dword v5, v1, s[24:27], 0 offen";
const PUT: &str = "put v4, v5";

fn analyse(kernel: &Kernel) -> Shader {
    let (stage, shader) = kernel.job.shaders().next().unwrap();
    Shader::analyse(&kernel.job.source(stage, shader)).unwrap()
}

fn resolve(kernel: &Kernel, pending: Range<u64>) -> Resolved {
    let (_, shader) = kernel.job.shaders().next().unwrap();
    let mut resolved = Resolved::default();
    resolved.allow_arrays(&SpirvOptions::default().profile, 64);
    resolved.leave_to_run_time([pending]);
    let memory = kernel.job.initial_memory().unwrap();
    analyse(kernel).resolve(&Launch::new(&shader.user_data, CODE), 16, &memory, &mut resolved).unwrap();
    resolved
}

/// The offsets in the data of the buffers that are bound there, and whether the module goes by address. The module comes
/// from the stored key alone.
fn bound(kernel: &Kernel, pending: Range<u64>) -> (Vec<u64>, bool) {
    let resolved = resolve(kernel, pending);
    let module = analyse(kernel).emit(&Key::from_words(resolved.key().words()), &SpirvOptions::default()).unwrap();
    let resources = || module.reflection.bindings.iter().map(|binding| binding.resource);
    let ranges = resources().filter_map(|resource| resolved.buffer(resource.buffer()?));
    let offsets = ranges.map(|range| range.address.wrapping_sub(DATA)).filter(|&offset| offset < 0x1_0000);
    (offsets.collect(), resources().any(|resource| resource == Resource::RegionTable))
}

fn two_descriptors() -> Vec<u32> {
    [descriptor(256, 0, 128, RAW), descriptor(512, 0, 128, RAW)].concat()
}

#[test]
fn only_the_descriptor_in_pending_memory_is_left() {
    let Some(kernel) = Kernel::new(&format!("{TWO}; {PUT}")) else { return };
    let kernel = kernel.with_input(&two_descriptors());
    assert_eq!(bound(&kernel, INPUT + 32..INPUT + 64), (vec![256, 512], false));
    assert_eq!(bound(&kernel, INPUT + 31..INPUT + 32), (vec![256], true));
    assert_eq!(bound(&kernel, 0..INPUT + 1), (vec![512], true));

    // What is there so far does not show in the key.
    let stale = kernel.clone().with_input(&[descriptor(256, 0, 128, RAW), [0xdead_beef; 4]].concat());
    let key = |kernel| resolve(kernel, INPUT + 16..INPUT + 32).key().clone();
    assert_eq!(key(&kernel), key(&stale));
}

#[test]
fn so_is_one_behind_a_pending_pointer_or_in_a_pending_table() {
    let behind = "s_load_dwordx2 s[28:29], s[4:5], 64; s_load_dwordx4 s[24:27], s[28:29], 16
        s_load_dwordx4 s[20:23], s[4:5], 0
        buffer_load_dword v4, v1, s[20:23], 0 offen; buffer_load_dword v5, v1, s[24:27], 0 offen; put v4, v5";
    let Some(kernel) = Kernel::new(behind) else { return };
    let kernel = kernel.with_input(&[two_descriptors(), vec![0; 8], vec![INPUT as u32, (INPUT >> 32) as u32]].concat());
    assert_eq!(bound(&kernel, INPUT + 64..INPUT + 72), (vec![256], true));

    let indexed = "s_and_b32 s20, s16, 1; s_lshl_b32 s20, s20, 4; s_load_dwordx4 s[20:23], s[4:5], s20
        buffer_load_dword v4, v1, s[20:23], 0 offen; put v4";
    let Some(kernel) = Kernel::new(indexed) else { return };
    let kernel = kernel.with_input(&two_descriptors());
    assert!(!bound(&kernel, 0..0).1);
    assert!(bound(&kernel, INPUT + 20..INPUT + 24).1);
}

#[test]
fn a_descriptor_that_the_shader_overwrites_leaves_the_others_bound() {
    // It moves the second buffer, through a V# for the input.
    let store = "s_mov_b64 s[32:33], s[4:5]; s_mov_b32 s34, 4; s_mov_b32 s35, 0x31016fac; s_add_u32 s32, s32, 16
        s_add_u32 s36, s2, 1024; v_mov_b32 v2, s36; buffer_store_dword v2, off, s[32:35], 0; s_waitcnt_vscnt null, 0";
    let Some(kernel) = Kernel::new(&format!("{store}; {TWO}; {PUT}")) else { return };
    let kernel = kernel.with_input(&two_descriptors());
    assert_eq!(bound(&kernel, 0..0), (vec![256], true));
    kernel.check(|lane, data| vec![data.dword(256 + 4 * lane), data.dword(1024 + 4 * lane)]);
}
