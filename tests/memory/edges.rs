//! Every kind of access at the edges of guest memory, with host pages on both sides that kill the process if touched.
#![cfg(unix)]
#![allow(unsafe_code, reason = "guard pages need mprotect")]

use std::sync::atomic::AtomicU8;
use std::thread;

use memmap2::MmapMut;
use wavelift::job::{Job, Region};
use wavelift::{Engine, Error, FaultKind, Key, Memory, Program, Resolved, Shader, Stage, Target, WaveSize};

use crate::kernel::{DATA, Kernel, LDS_BYTES, RAW, SCRATCH_BYTES};

/// A multiple of every host's page size.
const GUARD: usize = 64 << 10;
/// The size of `DATA` here. It is no multiple of 16.
const SIZE: u32 = 1000;

/// A copy of a region, right after a guard or right before one.
struct Guarded {
    pages: MmapMut,
    place: std::ops::Range<usize>,
}

impl Guarded {
    fn new(bytes: &[u8], at_end: bool) -> Self {
        let end = GUARD + bytes.len().next_multiple_of(GUARD);
        let mut pages = MmapMut::map_anon(end + GUARD).unwrap();
        let place = if at_end { end - bytes.len()..end } else { GUARD..GUARD + bytes.len() };
        pages[place.clone()].copy_from_slice(bytes);
        for guard in [0, end] {
            // SAFETY: these are whole pages of this mapping, and only `place` is used from now on.
            assert_eq!(unsafe { libc::mprotect(pages[guard..].as_mut_ptr().cast(), GUARD, libc::PROT_NONE) }, 0);
        }
        Self { pages, place }
    }
}

fn engines() -> impl Iterator<Item = Engine> {
    [Engine::Reference, Engine::Interpreter, Engine::Avx2, Engine::Avx512].into_iter().filter(|it| it.is_supported())
}

/// The regions afterwards, or `None` after a fault.
fn run_guarded(job: &Job, program: &Program, at_end: bool) -> Option<Vec<Vec<u8>>> {
    let mut copies: Vec<_> = job.regions.iter().map(|region| Guarded::new(&region.bytes, at_end)).collect();
    let mut memory = Memory::new();
    for (region, Guarded { pages, place }) in job.regions.iter().zip(&mut copies) {
        memory.map(region.address, &mut pages[place.clone()]).unwrap();
    }
    match program.dispatch(&job.shaders().next().unwrap().1.launch(None), [1; 3], &mut memory, 1) {
        Ok(()) => Some(copies.iter().map(|copy| copy.pages[copy.place.clone()].to_vec()).collect()),
        Err(Error::Fault(fault)) if matches!(fault.kind, FaultKind::Access(_) | FaultKind::Image(_)) => None,
        Err(error) => panic!("{error}"),
    }
}

/// Runs `access` with `s6 + stride × lane` in v2 and s[8:9] as its base, at each of `starts`. Every engine must do as
/// the reference does. Gives how many runs ended without a fault.
fn sweep(access: &str, stride: u32, cases: &[[u32; 10]]) -> usize {
    let text = format!(
        "v_mad_u32_u24 v2, v0, {stride}, s6; v_mov_b32 v3, s7
        v_mov_b32 v4, v0; v_mov_b32 v5, 5; v_mov_b32 v6, 6; v_mov_b32 v7, 7
        {access}; s_mov_b32 exec_lo, -1; put v4, v5, v6, v7"
    );
    let Some(mut kernel) = Kernel::on(Target::Gfx1013, WaveSize::Wave32, &text) else { return usize::MAX };
    kernel.job.regions[1].bytes.truncate(SIZE as usize);
    // Memory also ends at 4 GiB, where a 32-bit offset carries, and starts at 0, where a 64-bit one wraps.
    kernel.job.regions[2] = Region::new("input", (4 << 32) - u64::from(SIZE), vec![1; SIZE as usize]);
    kernel.job.regions.push(Region::new("first", 0, vec![2; SIZE as usize]));
    let shader = Shader::analyse(&kernel.job.source(Stage::Compute, kernel.job.shaders().next().unwrap().1)).unwrap();
    let (mut programs, mut finished) = (Vec::<(Key, Vec<Program>)>::new(), 0);
    for sgprs in cases {
        let (Kernel { job, .. }, mut resolved) = (kernel.clone().with_sgprs(6, sgprs), Resolved::default());
        let launch = job.shaders().next().unwrap().1.launch(None);
        shader.resolve_for_cpu(&launch, &job.initial_memory().unwrap(), &mut resolved).unwrap();
        let index = programs.iter().position(|(key, _)| key == resolved.key()).unwrap_or_else(|| {
            let compiled = engines().map(|engine| shader.compile(resolved.key(), engine).unwrap());
            programs.push((resolved.key().clone(), compiled.collect()));
            programs.len() - 1
        });
        let expected = run_guarded(&job, &programs[index].1[0], true);
        finished += usize::from(expected.is_some());
        for (program, at_end) in programs[index].1[1..].iter().flat_map(|program| [(program, false), (program, true)]) {
            let engine = program.engine().name();
            assert!(
                run_guarded(&job, program, at_end) == expected,
                "{engine}: `{access}`, stride {stride}, {sgprs:x?}"
            );
        }
    }
    finished
}

/// Offsets at which a wave that spans `span` bytes just fits in `size` or just does not, and some that wrap.
fn starts(size: u32, span: u32) -> Vec<u32> {
    let edges = [0, size.wrapping_sub(span), size, 1 << 31, span.wrapping_neg()];
    edges.into_iter().flat_map(|edge| [-4, -1, 0, 1, 4].map(|step| edge.wrapping_add_signed(step))).collect()
}

const WIDTHS: [(&str, &str, &str, u32); 6] = [
    ("ubyte", "byte", "v4", 1),
    ("ushort", "short", "v4", 2),
    ("dword", "dword", "v4", 4),
    ("dwordx2", "dwordx2", "v[4:5]", 8),
    ("dwordx3", "dwordx3", "v[4:6]", 12),
    ("dwordx4", "dwordx4", "v[4:7]", 16),
];

/// Lanes side by side and apart, all of them or all but the last, through a base at each edge of guest memory.
fn sweep_global(access: &str, bytes: u32) {
    for (stride, exec) in [(bytes, ""), (bytes + 8, ""), (bytes, "s_bitset0_b32 exec_lo, 31;")] {
        let mut cases = Vec::new();
        for base in [DATA, (4 << 32) - u64::from(SIZE), 0, u64::MAX - 3] {
            for start in starts(SIZE, 31 * stride + bytes) {
                cases.push([start, 0, base as u32, (base >> 32) as u32, u32::MAX, RAW, 0, 0, 0, 0]);
            }
        }
        let finished = sweep(&format!("{exec} {access}"), stride, &cases);
        assert!(finished >= 4, "`{access}` ended only {finished} times");
    }
}

#[test]
fn buffers() {
    for (load, store, data, bytes) in WIDTHS {
        sweep_global(&format!("buffer_load_{load} {data}, v2, s[8:11], 0 offen"), bytes);
        sweep_global(&format!("buffer_store_{store} {data}, v2, s[8:11], 0 offen"), bytes);
    }
    sweep_global("buffer_atomic_add v4, v2, s[8:11], 0 offen glc", 4);
    sweep_global("tbuffer_load_format_xyz v[4:6], v2, s[8:11], 0 format:72 offen", 12);
}

#[test]
fn global_and_flat_addresses() {
    let sum = "v_add_co_u32 v8, vcc_lo, s8, v2; v_add_co_ci_u32 v9, vcc_lo, s9, v3, vcc_lo";
    for (load, store, data, bytes) in WIDTHS {
        sweep_global(&format!("global_load_{load} {data}, v2, s[8:9]"), bytes);
        sweep_global(&format!("{sum}; flat_store_{store} v[8:9], {data}"), bytes);
    }
    sweep_global(&format!("{sum}; global_load_dword v4, v[8:9], off offset:-4"), 4);
    sweep_global("global_atomic_swap_x2 v[4:5], v2, v[4:5], s[8:9] glc", 8);
}

#[test]
fn scalar_accesses() {
    for (access, bytes) in [
        ("s_load_dwordx4 s[20:23], s[8:9], s6; puts s20, s23", 16),
        ("s_load_dwordx16 s[20:35], s[8:9], s6; puts s20, s35", 64),
        ("s_buffer_load_dwordx2 s[20:21], s[8:11], s6; puts s20, s21", 8),
        ("s_store_dwordx2 s[10:11], s[8:9], s6", 8),
        ("s_atomic_add s10, s[8:9], s6", 4),
    ] {
        let bases = [DATA, (4 << 32) - u64::from(SIZE), u64::MAX - 3];
        let case = |base: u64, start| [start, 0, base as u32, (base >> 32) as u32, u32::MAX, RAW, 0, 0, 0, 0];
        let cases = bases.map(|base| Vec::from_iter(starts(SIZE, bytes).into_iter().map(|start| case(base, start))));
        assert!(sweep(access, 0, &cases.concat()) >= 4, "{access}");
    }
}

/// An access outside these reads zero or is dropped. Reading the edges back shows one that went astray.
#[test]
fn lds_gds_scratch_and_registers() {
    let fill = |space: &str, size: u32| {
        let last = size - 128;
        format!("ds_write_b32 v1, v0 {space}; ds_write_b32 v1, v0 offset:{last} {space}")
    };
    let (lds, gds) = (fill("", LDS_BYTES), format!("s_mov_b32 m0, 0xfffc; {}", fill("gds", 0xfffc)));
    let scratch = "scratch_store_dwordx4 off, v[4:7], s12; scratch_store_dwordx4 off, v[4:7], s12 offset:48";
    let cases = [
        (format!("{lds}; ds_write_b32 v2, v5; ds_read_b32 v4, v2; ds_read_b32 v6, v1"), LDS_BYTES, 4),
        (format!("{lds}; ds_write_b128 v2, v[4:7]; ds_read_b128 v[4:7], v2"), LDS_BYTES, 16),
        (format!("{lds}; ds_write_b8 v2, v5 offset:4; ds_read_u8 v4, v2 offset:4"), LDS_BYTES, 1),
        (format!("{gds}; ds_add_rtn_u32 v4, v2, v5 gds; ds_read_b32 v6, v1 gds"), 0xfffc, 4),
        (format!("{scratch}; scratch_store_dword v2, v5, off; scratch_load_dword v4, v2, off"), SCRATCH_BYTES, 0),
        (
            format!("{scratch}; scratch_store_dwordx4 v2, v[4:7], off; scratch_load_dwordx4 v[4:7], v2, off"),
            SCRATCH_BYTES,
            1,
        ),
        (
            "s_mov_b32 m0, s6; v_movrels_b32 v4, v5; v_movreld_b32 v64, v7; s_movrels_b32 s20, s8; puts s20".into(),
            123,
            0,
        ),
    ];
    for (access, size, stride) in cases {
        let cases: Vec<_> = starts(size, 32 * stride).iter().map(|&start| [start, 0, 8, 9, 0, 0, 0, 0, 0, 0]).collect();
        assert!(sweep(&access, stride, &cases) >= cases.len(), "{access}");
    }
}

#[test]
fn images() {
    let rest = "dmask:15 dim:SQ_RSRC_IMG_2D";
    let sample =
        "s_mov_b64 s[20:21], 0; s_mov_b32 s22, 0x500000; s_mov_b32 s23, 0; v_cvt_f32_i32 v2, v2; v_cvt_f32_i32 v3, v3
        v_mul_f32 v2, 0.03125, v2; v_mul_f32 v3, 0.25, v3; image_sample_lz v[4:7], v[2:3], s[8:15], s[20:23]";
    for access in ["image_load v[4:7], v[2:3], s[8:15]", "image_store v[4:7], v[2:3], s[8:15]", sample] {
        let mut cases = Vec::new();
        // Memory ends in the fourth row, after 58 texels.
        for (width, row) in [(58, 3), (59, 3), (64, 2), (64, 4), (64, u32::MAX)] {
            let size = [56 << 20 | (width - 1) << 30, (width - 1) >> 2 | 3 << 14];
            let case = |&x: &u32| [x, row, (DATA >> 8) as u32, size[0], size[1], 9 << 28 | 0o7654, 0, 0, 0, 0];
            cases.extend(starts(58, 32).iter().map(case));
        }
        assert!(sweep(&format!("{access} {rest}"), 1, &cases) >= 25, "{access}");
    }
}

#[test]
fn threads_may_race_on_shared_memory() {
    let text = "s_movk_i32 s20, 200; v_mov_b32 v4, 1; v_mov_b32 v8, 0
        again: global_atomic_add v8, v4, s[2:3]
        global_load_dwordx2 v[6:7], v1, s[2:3] offset:5; global_store_dwordx2 v1, v[6:7], s[2:3] offset:7
        s_sub_u32 s20, s20, 1; s_cmp_lg_u32 s20, 0; s_cbranch_scc1 again";
    let Some(Kernel { job, .. }) = Kernel::new(text) else { return };
    let guest = job.shaders().next().unwrap().1;
    let shader = Shader::analyse(&job.source(Stage::Compute, guest)).unwrap();
    for engine in engines() {
        let (program, bytes) = (shader.compile(&Key::default(), engine).unwrap(), [const { AtomicU8::new(0) }; 256]);
        thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    let mut memory = Memory::new();
                    memory.map_shared(DATA, &bytes, true).unwrap();
                    program.dispatch(&guest.launch(None), [2, 1, 1], &mut memory, 2).unwrap();
                });
            }
        });
        let [a, b, c, d, ..] = bytes.map(AtomicU8::into_inner);
        let (count, is_native) = (u32::from_le_bytes([a, b, c, d]), matches!(engine, Engine::Avx2 | Engine::Avx512));
        assert!(if is_native { count == 4 * 32 * 200 } else { count != 0 }, "{}: {count}", engine.name());
    }
}
