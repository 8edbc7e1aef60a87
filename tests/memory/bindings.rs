//! What a Vulkan module binds for the guest's memory: each kind gives the guest's results, and costs what it should.

use rspirv::binary::Disassemble;
use wavelift::job::Region;
use wavelift::{Error, FloatMode, Launch, Module, Profile, Register, Resolved, Resource, Shader, SpirvOptions};

use crate::kernel::{Bytes, CODE, DATA, Kernel, RAW, descriptor};

const BY_INDEX: u32 = RAW & 0x1fff_ffff;

fn every_kind(options: &mut SpirvOptions) {
    options.uniform_buffers = true;
    options.texel_buffers = true;
    options.lds_buffer = true;
    options.page_table = Some(crate::pages::sparse(12));
}

/// lavapipe's buffers behave as AMD's do.
fn as_on_amd(options: &mut SpirvOptions) {
    every_kind(options);
    options.profile.rdna_buffers = true;
}

fn without_robustness(options: &mut SpirvOptions) {
    options.profile.robust_buffers = false;
}

fn try_emit(kernel: &Kernel, profile: Profile) -> wavelift::Result<Module> {
    let (stage, code) = kernel.job.shaders().next().unwrap();
    let shader = Shader::analyse(&kernel.job.source(stage, code))?;
    let mut options = SpirvOptions::new(profile, FloatMode::Host);
    (kernel.adjust)(&mut options);
    let mut resolved = Resolved::default();
    resolved.allow_pointers(options.page_table.is_some());
    shader.resolve(&Launch::new(&code.user_data, CODE), 16, &kernel.job.initial_memory()?, &mut resolved)?;
    shader.emit(resolved.key(), &options)
}

fn resources(kernel: &Kernel, profile: Profile) -> Vec<Resource> {
    try_emit(kernel, profile).unwrap().reflection.bindings.iter().map(|binding| binding.resource).collect()
}

/// How often each of the words is in the module's listing.
fn counts<const N: usize>(kernel: &Kernel, words: [&str; N]) -> [usize; N] {
    let text = rspirv::dr::load_words(try_emit(kernel, Profile::DESKTOP).unwrap().words).unwrap().disassemble();
    words.map(|word| text.split_whitespace().filter(|&other| other == word).count())
}

#[test]
fn a_vector_that_the_end_cuts_keeps_its_first_dwords() {
    let text = "v_lshlrev_b32 v2, 4, v0; buffer_load_dwordx4 v[4:7], v2, s[8:11], s6 offen
        buffer_load_dwordx3 v[8:10], v2, s[8:11], 0 offen offset:4; put v4, v5, v6, v7, v8, v9, v10
        buffer_store_dwordx4 v[4:7], v2, s[12:15], 0 offen";
    let Some(kernel) = Kernel::new(&format!("s_lshl_b32 s6, s6, 4; {text}")) else { return };
    let adjustments: [fn(&mut SpirvOptions); 3] = [|_| {}, as_on_amd, without_robustness];
    for (adjust, (base, size)) in
        adjustments.into_iter().flat_map(|it| [(0, 208), (16, 200), (4, 196)].map(|place| (it, place)))
    {
        let kernel = kernel.clone().adjusted(adjust).with_sgprs(6, &[2]).with_sgprs(8, &descriptor(base, 0, size, RAW));
        kernel.with_sgprs(12, &descriptor(4096 + base, 0, size, RAW)).check(|lane, data| {
            let read = |offset: u32| if 16 * lane + offset < size { data.dword(base + 16 * lane + offset) } else { 0 };
            let row = [32, 36, 40, 44, 4, 8, 12].map(read);
            for (offset, &dword) in (16 * lane..size).step_by(4).zip(&row[..4]) {
                data.set(4096 + base + offset, 4, dword);
            }
            row.to_vec()
        });
    }
}

const SCALE: &str = "s_buffer_load_dword s20, s[8:11], 4; v_lshlrev_b32 v2, 4, v0
    buffer_load_dwordx4 v[4:7], v2, s[12:15], 0 offen; v_mul_lo_u32 v4, v4, s20
    buffer_store_dwordx4 v[4:7], v2, s[12:15], 0 offen";

#[test]
fn a_buffer_is_decorated_by_what_can_change_it() {
    let Some(kernel) = Kernel::new(SCALE) else { return };
    let words = ["OpLoad", "OpStore", "OpSelect", "NonWritable", "Restrict", "Aliased", "Coherent"];
    let apart = kernel.with_sgprs(8, &descriptor(0, 0, 64, RAW)).with_sgprs(12, &descriptor(64, 0, 512, RAW));
    // The third load is that of the thread's id.
    assert_eq!(counts(&apart, words), [3, 1, 0, 1, 2, 0, 0]);
    let overlapping = apart.with_sgprs(8, &descriptor(64, 0, 64, RAW));
    assert_eq!(counts(&overlapping, ["NonWritable", "Restrict", "Aliased"]), [0, 0, 2]);
}

#[test]
fn only_what_crosses_a_barrier_is_coherent() {
    let coherent = |text: &str| {
        let mut kernel =
            Kernel::new(text)?.with_sgprs(8, &descriptor(0, 0, 512, RAW)).with_sgprs(12, &descriptor(512, 0, 512, RAW));
        kernel.job.registers.set(Register::ComputeNumThreadX, 64);
        Some(counts(&kernel, ["Coherent"])[0])
    };
    let (load, store) = ("buffer_load_dword v4, v1, s[8:11], 0 offen", "buffer_store_dword v4, v1, s[12:15], 0 offen");
    let Some(through_lds) =
        coherent(&format!("{load}; ds_write_b32 v1, v4; s_barrier; ds_read_b32 v4, v1 offset:4; {store}"))
    else {
        return;
    };
    assert_eq!(through_lds, 0);
    let reload = "buffer_load_dword v4, v1, s[12:15], 0 offen offset:128";
    assert_eq!(coherent(&format!("{load}; {store}; s_barrier; {reload}; put v4")), Some(1));
}

#[test]
fn an_index_out_of_bounds_needs_no_select() {
    let text = "v_mul_lo_u32 v2, v0, s6; buffer_load_dwordx4 v[4:7], v2, s[8:11], 0 idxen
        buffer_load_ushort v8, v2, s[8:11], 0 idxen offset:18; put v4, v5, v6, v7, v8";
    let Some(kernel) = Kernel::new(text) else { return };
    // With the last, the offsets of the lanes after the first wrap to 0.
    for (stride, step) in [(32, 1), (20, 1), (16, 1), (32, 1 << 27)] {
        let kernel = kernel.clone().with_sgprs(6, &[step]).with_sgprs(8, &descriptor(64, stride, 9, BY_INDEX));
        kernel.clone().adjusted(as_on_amd).check(|lane, data| {
            let read =
                |(offset, size)| if lane * step < 9 { data.get(64 + lane * stride + offset, size) as u32 } else { 0 };
            [(0, 4), (4, 4), (8, 4), (12, 4), (18, 2)].map(read).to_vec()
        });
        // A record of 16 bytes ends before the short does, so the first record outside starts inside the range.
        assert_eq!(counts(&kernel, ["OpSelect"]) == [0], stride != 16, "{stride}");
    }
}

#[test]
fn constants_are_a_uniform_buffer_on_request() {
    let text = "s_lshl_b32 s6, s6, 4; s_buffer_load_dwordx8 s[20:27], s[8:11], s6 offset:4
        s_buffer_load_dwordx4 s[28:31], s[12:15], 16; puts s20, s22, s23, s26, s27, s28, s31";
    let Some(kernel) = Kernel::new(text) else { return };
    let is_uniform = |resource: &Resource| matches!(resource, Resource::UniformBuffer { .. });
    for (adjust, row) in [every_kind, as_on_amd].into_iter().flat_map(|it| [1, 5, 0x0fff_ffff].map(|row| (it, row))) {
        let kernel = kernel.clone().with_sgprs(6, &[row]).with_sgprs(8, &descriptor(32, 0, 100, RAW));
        let kernel = kernel.with_sgprs(12, &descriptor(256, 0, 1 << 20, RAW));
        assert!(!resources(&kernel, Profile::NVIDIA).iter().any(is_uniform));
        let kernel = kernel.adjusted(adjust);
        assert_eq!(resources(&kernel, Profile::NVIDIA).into_iter().filter(is_uniform).count(), 2);
        kernel.check(|_, data| {
            let read = |offset: u64| 16 * u64::from(row) + offset;
            let indexed = [4, 12, 16, 28, 32].map(read).map(|at| if at < 100 { data.dword(32 + at as u32) } else { 0 });
            [&indexed[..], &[data.dword(272), data.dword(284)]].concat()
        });
    }
}

#[test]
fn the_host_converts_elements_on_request() {
    let text = "buffer_load_format_xyzw v[4:7], v0, s[8:11], 0 idxen; put v4, v5, v6, v7
        v_mul_i32_i24 v4, v4, 3; buffer_store_format_xyzw v[4:7], v0, s[12:15], 0 idxen";
    let Some(kernel) = Kernel::new(text) else { return };
    // 8_8_SINT is read with X and Y exchanged, and 8_8_8_8_SINT is written.
    let word3 = |format: u32, dst_sel: u32| BY_INDEX & !0x7ffff | format << 12 | dst_sel;
    let kernel = kernel.with_sgprs(8, &descriptor(0, 2, 21, word3(19, 0o7645)));
    let kernel = kernel.with_sgprs(12, &descriptor(256, 8, 25, word3(61, 0o7654))).adjusted(every_kind);
    let is_texels = |resource: &Resource| matches!(resource, Resource::TexelBuffer { .. });
    assert_eq!(resources(&kernel, Profile::DESKTOP).into_iter().filter(is_texels).count(), 2);
    kernel.check(|lane, data| {
        let read = |offset| if lane < 21 { i32::from(data.get(2 * lane + offset, 1) as i8) } else { 0 };
        let components = [read(1), read(0), 0, 1];
        if lane < 25 {
            let stored = [(3 * components[0]).clamp(-128, 127), components[1], 0, 1];
            data.set(256 + 8 * lane, 4, u32::from_le_bytes(stored.map(|channel| channel as u8)));
        }
        components.map(|component| component as u32).to_vec()
    });
}

#[test]
fn addresses_go_through_the_page_table_on_request() {
    // The pointer comes from memory. The loop moves from the data to the next region, which is far away.
    let text = "s_load_dwordx2 s[20:21], s[4:5], 0; v_lshlrev_b32 v2, 4, v0
        global_load_dwordx4 v[4:7], v2, s[20:21]; global_store_dwordx2 v2, v[6:7], s[20:21] offset:1024
        v_mov_b32 v8, 0; s_mov_b32 s22, 0
        again: v_add_nc_u32 v3, s22, v1; global_load_dword v9, v3, s[20:21]; v_add_nc_u32 v8, v8, v9
        s_add_u32 s22, s22, 0x4000000; s_cmp_lt_u32 s22, 0x8000000; s_cbranch_scc1 again
        put v4, v5, v8";
    let Some(mut kernel) = Kernel::new(text) else { return };
    kernel.job.regions.push(Region::new("far", DATA + 0x400_0000, Bytes::data().0));
    let sizes = [8, 9].map(|offset| {
        let kernel = kernel.clone().with_input(&[DATA as u32 + offset, (DATA >> 32) as u32]).adjusted(every_kind);
        kernel.check(|lane, data| {
            let at = offset + 16 * lane;
            data.set(at + 1024, 8, data.get(at + 8, 8));
            vec![data.dword(at), data.dword(at + 4), data.dword(offset + 4 * lane).wrapping_mul(2)]
        });
        let bound = resources(&kernel, Profile::DESKTOP);
        assert!(bound.contains(&Resource::PageTable) && !bound.contains(&Resource::RegionTable));
        counts(&kernel, ["OpLoopMerge"])[0]
    });
    assert!(sizes[0] < sizes[1], "an aligned dword needs no loop over pieces: {sizes:?}");
}

#[test]
fn lds_that_does_not_fit() {
    let with_lds = |text: &str| {
        let mut kernel = Kernel::new(text)?;
        kernel.job.registers.set(Register::ComputePgmRsrc2, 16 << 1 | 1 << 7 | 80 << 15);
        Some(kernel)
    };
    let exchange = "ds_write_b32 v2, v0 offset:39000; v_xor_b32 v2, s6, v2; ds_read_b32 v4, v2 offset:39000; put v4";
    // Only a little of it can be reached here.
    let Some(bounded) = with_lds(&format!("s_and_b32 s6, s6, 4; v_mov_b32 v2, v1; {exchange}")) else { return };
    assert!(try_emit(&bounded, Profile::AMD).unwrap().reflection.shared_bytes < 1024);
    bounded.with_sgprs(6, &[4]).check(|lane, _| vec![lane ^ 1]);

    let Some(any) = with_lds(&format!("v_mul_lo_u32 v2, v0, s7; {exchange}")) else { return };
    assert!(matches!(try_emit(&any, Profile::AMD), Err(Error::HostLacks { .. })));
    let any = any.with_sgprs(6, &[128, 128]).adjusted(every_kind);
    assert!(resources(&any, Profile::AMD).contains(&Resource::Lds { bytes: 40 << 10 }));
    any.check(|lane, _| vec![if 39_000 + 128 * (lane ^ 1) < 40 << 10 { lane ^ 1 } else { 0 }]);
}

#[test]
fn a_comparison_spares_lds_its_check() {
    let text = |bound: u32| {
        format!(
            "v_mul_lo_u32 v2, v0, s6; v_cmpx_gt_u32 {bound}, v2; v_lshlrev_b32 v3, 2, v2; ds_write_b32 v3, v0
            ds_read_b32 v4, v3; put v4"
        )
    };
    let (Some(inside), Some(beyond)) = (Kernel::new(&text(512)), Kernel::new(&text(513))) else { return };
    assert_eq!(counts(&inside, ["OpULessThan"]), [1]);
    beyond.with_sgprs(6, &[32]).check(|lane, _| vec![if lane < 16 { lane } else { 0 }]);
}

#[test]
fn buffers_past_the_hosts_limits_go_by_address() {
    let load = |index: u32| {
        format!(
            "s_load_dwordx4 s[20:23], s[4:5], {}; buffer_load_dword v4, v1, s[20:23], 0 offen; put v4\n",
            16 * index
        )
    };
    let Some(kernel) = Kernel::new(&(0..12).map(load).collect::<String>()) else { return };
    let table: Vec<u32> = (0..12).flat_map(|index| descriptor(256 * index, 0, 64, RAW)).collect();
    let kernel = kernel.with_input(&table).adjusted(|options| options.profile.max_storage_buffers = 10);
    assert!(resources(&kernel, Profile::DESKTOP).len() <= 10);
    kernel.check(|lane, data| {
        (0..12).map(|index| if lane < 16 { data.dword(256 * index + 4 * lane) } else { 0 }).collect()
    });

    let Some(mut huge) = Kernel::new("buffer_load_dword v4, v1, s[8:11], s6 offen; put v4") else { return };
    huge = huge.with_sgprs(6, &[128 << 20]).with_sgprs(8, &descriptor(0, 0, u32::MAX, RAW));
    assert!(!resources(&huge, Profile::LAVAPIPE).contains(&Resource::RegionTable));
    huge.job.regions.push(Region::new("far", DATA + (128 << 20), Bytes::data().0));
    assert!(!resources(&huge, Profile::AMD).contains(&Resource::RegionTable));
    huge.adjusted(|options| options.profile.max_storage_range = 128 << 20)
        .check(|lane, data| vec![data.dword(4 * lane)]);
}
