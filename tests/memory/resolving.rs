//! What resolving gives a renderer: keys, ranges and bindings.

use wavelift::{Error, FloatMode, Key, Launch, Profile, Resolved, Resource, Shader, SpirvOptions};

use crate::kernel::{CODE, DATA, INPUT, Kernel, RAW, descriptor};

fn analyse(kernel: &Kernel) -> Shader {
    let (stage, shader) = kernel.job.shaders().next().unwrap();
    Shader::analyse(&kernel.job.source(stage, shader)).unwrap()
}

fn resolve(kernel: &Kernel, alignment: u32) -> Resolved {
    let (_, shader) = kernel.job.shaders().next().unwrap();
    let (launch, memory) = (Launch::new(&shader.user_data, CODE), kernel.job.initial_memory().unwrap());
    let mut resolved = Resolved::default();
    analyse(kernel).resolve(&launch, alignment, &memory, &mut resolved).unwrap();
    resolved
}

/// The address and size of each storage buffer, or `None` for the region table.
fn bindings(kernel: &Kernel, alignment: u32) -> Vec<Option<(u64, u64)>> {
    let resolved = resolve(kernel, alignment);
    let module = analyse(kernel).emit(resolved.key(), &SpirvOptions::new(Profile::DESKTOP, FloatMode::Exact)).unwrap();
    let range = |resource| match resource {
        Resource::Buffer(index) => resolved.buffer(index).map(|range| (range.address, range.size)),
        _ => None,
    };
    let mut bindings: Vec<_> = module.reflection.bindings.iter().map(|binding| range(binding.resource)).collect();
    bindings.sort_unstable();
    bindings
}

const COPY: &str = "s_load_dwordx4 s[20:23], s[4:5], 0
    buffer_load_dword v4, v0, s[20:23], 0 idxen offset:8; buffer_store_dword v4, v1, s[8:11], 0 offen";

#[test]
fn keys_ignore_addresses_sizes_and_unread_fields() {
    let Some(kernel) = Kernel::new(COPY) else { return };
    let kernel = kernel.with_sgprs(8, &descriptor(0, 0, 128, RAW));
    let key = |words: [u32; 4]| resolve(&kernel.clone().with_input(&words), 16).key().clone();
    let first = key(descriptor(128, 16, 512, RAW));
    assert_eq!(first, key([0x1234_5670, 16 << 16 | 0x77, 40, RAW ^ 0x2_1fff]));
    assert_eq!(first, Key::from_words(first.words()));
    assert_ne!(first, key(descriptor(128, 20, 512, RAW)));
    assert_ne!(first, key(descriptor(128, 16, 512, RAW & 0x1fff_ffff)));
    assert_ne!(first, key(descriptor(112, 16, 512, RAW)), "it overlaps the buffer that is written");
}

#[test]
fn traced_buffers_need_no_region_table() {
    let Some(kernel) = Kernel::new(COPY) else { return };
    let kernel =
        kernel.with_sgprs(8, &descriptor(1024, 0, 126, RAW)).with_input(&descriptor(272, 16, 10, RAW & 0x1fff_ffff));
    assert_eq!(bindings(&kernel, 16), [Some((DATA + 272, 9 * 16 + 12)), Some((DATA + 1024, 128))]);
    assert_eq!(bindings(&kernel, 256), [Some((DATA + 256, 16 + 9 * 16 + 12)), Some((DATA + 1024, 128))]);
}

#[test]
fn constants_behind_a_user_pointer_are_bound() {
    let text = "s_load_dwordx2 s[20:21], s[4:5], 40; v_mov_b32 v4, s21; buffer_store_dword v4, v1, s[8:11], 0 offen";
    let Some(kernel) = Kernel::new(text) else { return };
    assert_eq!(
        bindings(&kernel.with_sgprs(8, &descriptor(0, 0, 128, RAW)), 16),
        [Some((DATA, 128)), Some((INPUT, 48))]
    );
}

#[test]
fn a_long_computation_is_traced() {
    let text = "s_mov_b32 s20, s4; s_mov_b32 s21, s5
        .rept 50; s_add_u32 s20, s20, s6; s_mul_i32 s6, s6, s7; .endr
        s_load_dwordx4 s[8:11], s[20:21], s6; buffer_store_dword v0, v1, s[8:11], 0 offen";
    let Some(kernel) = Kernel::new(text) else { return };
    assert_eq!(bindings(&kernel.with_input(&descriptor(256, 0, 64, RAW)), 16), [Some((DATA + 256, 64))]);
}

#[test]
fn a_table_that_memory_cuts_short_keeps_its_start() {
    let text = "s_load_dwordx8 s[8:15], s[4:5], 4080
        buffer_store_dword v0, v1, s[8:11], 0 offen; buffer_store_dword v0, v1, s[12:15], 0 offen";
    let Some(kernel) = Kernel::new(text) else { return };
    let table = [&[0; 1020][..], &descriptor(256, 0, 64, RAW)].concat();
    assert_eq!(bindings(&kernel.with_input(&table), 16), [Some((DATA + 256, 64))]);
}

#[test]
fn both_sides_of_a_branch_are_bound() {
    let text = "s_cmp_eq_u32 s16, 0; s_cbranch_scc1 join; s_load_dwordx4 s[8:11], s[4:5], 0
        join: buffer_store_dword v0, v1, s[8:11], 0 offen";
    let Some(kernel) = Kernel::new(text) else { return };
    let kernel = kernel.with_sgprs(8, &descriptor(0, 0, 128, RAW)).with_input(&descriptor(256, 0, 64, RAW));
    assert_eq!(bindings(&kernel, 16), [Some((DATA, 128)), Some((DATA + 256, 64))]);
}

#[test]
fn a_table_indexed_by_the_workgroup_goes_by_address() {
    let text =
        "s_lshl_b32 s16, s16, 4; s_load_dwordx4 s[8:11], s[4:5], s16; buffer_store_dword v0, v1, s[8:11], 0 offen";
    let Some(kernel) = Kernel::new(text) else { return };
    assert_eq!(bindings(&kernel, 16), [None]);
}

#[test]
fn another_shaders_key_is_refused() {
    let (Some(one), Some(other)) = (Kernel::new(COPY), Kernel::new("")) else { return };
    let result = analyse(&one).emit(resolve(&other, 16).key(), &SpirvOptions::new(Profile::DESKTOP, FloatMode::Exact));
    assert_eq!(result.err(), Some(Error::ForeignKey));
}
