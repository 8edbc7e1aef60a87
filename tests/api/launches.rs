//! Arguments that do not belong together, and what lasts from one launch to the next.

use wavelift::{
    Engine, Error, GDS_BYTES, Key, Launch, Memory, Register, Registers, Resolved, Result, Shader, Source, SpirvOptions,
    Stage, Target, WaveSize,
};

use crate::engines;

const RAM: u64 = 1 << 32;
const S_ENDPGM: u32 = 0xbf81_0000;
/// `buffer_store_dword v1, v0, s[0:3], 0 idxen`
const STORE: [u32; 2] = [0xe070_2000, 0x8000_0100];
/// `v_mov_b32 v1, 7`
const SEVEN: u32 = 0x7e02_0287;

/// A compute shader of 64 threads that stores `v1`, after `start`.
fn shader(start: &[u32], more: &[(Register, u32)]) -> Shader {
    let base = [
        (Register::ComputePgmRsrc1, 0x2f_0003),
        (Register::ComputePgmRsrc2, 4 << 1),
        (Register::ComputeNumThreadX, 64),
    ];
    let registers: Registers = base.iter().chain(more).copied().collect();
    let code = [start, &STORE, &[S_ENDPGM]].concat();
    Shader::analyse(&Source::new(
        bytemuck::cast_slice(&code),
        Target::Gfx1030,
        Stage::Compute,
        WaveSize::Wave64,
        &registers,
    ))
    .unwrap()
}

fn launch(stride: u32) -> Launch<'static> {
    Launch::new(&[RAM as u32, (RAM >> 32) as u32 | stride << 16, 1024, 0x1101_4fac], 0)
}

fn resolve(shader: &Shader, launch: &Launch) -> Resolved {
    let mut resolved = Resolved::default();
    shader.resolve(launch, 16, &Memory::new(), &mut resolved).unwrap();
    resolved
}

#[track_caller]
fn assert_refused(result: Result<()>, words: &str) {
    assert!(matches!(&result, Err(error @ Error::Usage { .. }) if error.to_string().contains(words)), "{result:?}");
}

/// Runs a dispatch on zeros, and gives memory's dwords.
fn run(shader: &Shader, engine: Engine, launch: &Launch, counts: [u32; 3]) -> Vec<u32> {
    let (mut ram, mut memory) = (vec![0_u32; 1024], Memory::new());
    memory.map(RAM, bytemuck::cast_slice_mut(&mut ram)).unwrap();
    shader.compile(resolve(shader, launch).key(), engine).unwrap().dispatch(launch, counts, &mut memory, 1).unwrap();
    ram
}

#[test]
fn a_program_refuses_a_launch_of_another_key_before_it_stores() {
    let shader = shader(&[SEVEN], &[]);
    for engine in engines().filter(|&engine| engine != Engine::Reference) {
        let program = shader.compile(resolve(&shader, &launch(4)).key(), engine).unwrap();
        let (mut ram, mut memory) = ([0; 4096], Memory::new());
        memory.map(RAM, &mut ram).unwrap();
        assert_refused(program.dispatch(&launch(16), [1; 3], &mut memory, 1), "another key");
        assert_refused(program.start(&launch(16), [1; 3], &mut memory).map(drop), "another key");
        assert_eq!(ram, [0; 4096]);
    }
}

#[test]
fn a_module_refuses_resources_that_are_not_its_own() {
    let (shader, other) = (shader(&[SEVEN], &[]), shader(&[SEVEN, SEVEN], &[]));
    let own = resolve(&shader, &launch(4));
    let module = shader.emit(own.key(), &SpirvOptions::default()).unwrap();
    module.check(&launch(4), &own).unwrap();
    assert_eq!(module.push_constants(&launch(4), &own).len(), module.reflection.push_constants.len());
    for (launch, resolved, words) in [
        (launch(16), resolve(&shader, &launch(16)), "another key"),
        (launch(4), resolve(&other, &launch(4)), "another shader"),
        (launch(4), Resolved::default(), "never been resolved"),
        (launch(16), own, "another launch"),
    ] {
        assert_refused(module.check(&launch, &resolved), words);
        assert_eq!(module.push_constants(&launch, &resolved).len(), 0);
    }
}

#[test]
fn a_key_of_another_shader_or_version_is_refused() {
    let (shader, other) = (shader(&[SEVEN], &[]), shader(&[SEVEN, SEVEN], &[]));
    // The words that the first release gave for this launch.
    let stored = Key::from_words(&[7, 4 << 16, 0x1000_1000]);
    for key in [resolve(&other, &launch(4)).key(), &stored] {
        assert_eq!(shader.emit(key, &SpirvOptions::default()).err(), Some(Error::ForeignKey));
        assert_eq!(shader.compile(key, Engine::best()).err(), Some(Error::ForeignKey));
    }
}

#[test]
fn too_few_user_sgprs_are_refused() {
    let (shader, short) = (shader(&[SEVEN], &[]), Launch::new(&launch(4).user_data[..2], 0));
    assert_refused(shader.resolve(&short, 1, &Memory::new(), &mut Resolved::default()), "reads 4 user SGPRs");
    for engine in engines() {
        let program = shader.compile(&Key::default(), engine).unwrap();
        assert_refused(program.dispatch(&short, [1; 3], &mut Memory::new(), 1), "reads 4 user SGPRs");
    }
}

#[test]
fn gds_lasts_from_one_dispatch_to_the_next() {
    // s_mov_b32 m0, 0x100; ds_append v1 gds; s_waitcnt lgkmcnt(0)
    let shader = shader(&[0xbefc_03ff, 0x100, 0xd8fa_0000, 0x0100_0000, 0xbf8c_c07f], &[]);
    for engine in engines() {
        let program = shader.compile(&Key::default(), engine).unwrap();
        let (mut ram, mut gds) = ([0_u32; 64], [0; GDS_BYTES]);
        let mut run = |gds: Option<&mut [u8; GDS_BYTES]>, times| {
            let mut memory = Memory::new();
            memory.map(RAM, bytemuck::cast_slice_mut(&mut ram)).unwrap();
            gds.into_iter().for_each(|gds| memory.map_gds(gds));
            (0..times).for_each(|_| program.dispatch(&launch(4), [1; 3], &mut memory, 1).unwrap());
            ram[0]
        };
        assert_eq!([run(None, 3), run(Some(&mut gds), 1), run(Some(&mut gds), 1)], [128, 0, 64], "{engine:?}");
        assert_eq!(gds[0], 128);
    }
}

/// A shader of 8 × 8 × 2 threads, each of which stores 7 at its place in a volume of 16 × 16 × 4.
fn volume(initiator: u32, last: [u32; 3]) -> Shader {
    #[rustfmt::skip]
    let code = [
        0xd746_0000, 0x0401_0604, // v_lshl_add_u32 v0, s4, 3, v0
        0xd746_0001, 0x0405_0605, // v_lshl_add_u32 v1, s5, 3, v1
        0xd746_0002, 0x0409_0206, // v_lshl_add_u32 v2, s6, 1, v2
        0xd746_0001, 0x0405_0902, // v_lshl_add_u32 v1, v2, 4, v1
        0xd746_0000, 0x0401_0901, // v_lshl_add_u32 v0, v1, 4, v0
        SEVEN,
    ];
    let sizes = [Register::ComputeNumThreadX, Register::ComputeNumThreadY, Register::ComputeNumThreadZ];
    let mut registers =
        vec![(Register::ComputeDispatchInitiator, initiator), (Register::ComputePgmRsrc2, 4 << 1 | 7 << 7 | 2 << 11)];
    registers.extend((0..3).map(|axis| (sizes[axis], last[axis] << 16 | [8, 8, 2][axis])));
    shader(&code, &registers)
}

#[test]
fn the_last_workgroups_are_cut_short_on_each_axis() {
    const PARTIAL: u32 = 3;
    const THREADS: u32 = 0x21;
    let inside = |place: u32| place % 16 < 11 && place / 16 % 16 < 13 && place / 256 < 3;
    let want: Vec<u32> = (0..1024).map(|place| if inside(place) { 7 } else { 0 }).collect();
    let mut with_threads = launch(4);
    with_threads.threads = Some([11, 13, 3]);
    for engine in engines() {
        assert_eq!(run(&volume(PARTIAL, [3, 5, 1]), engine, &launch(4), [2; 3]), want, "{engine:?}");
        assert_eq!(run(&volume(PARTIAL, [8, 8, 2]), engine, &with_threads, [2; 3]), want, "{engine:?}");
        assert_eq!(run(&volume(THREADS, [0; 3]), engine, &launch(4), [11, 13, 3]), want, "{engine:?}");
    }
    assert_eq!(volume(PARTIAL, [3, 5, 1]).hash(), volume(PARTIAL, [8, 8, 2]).hash());

    let shader = volume(THREADS, [0; 3]);
    assert_eq!(shader.workgroups([11, 17, 3]), [2, 3, 2]);
    let module = shader.emit(resolve(&shader, &launch(4)).key(), &SpirvOptions::default()).unwrap();
    assert_refused(module.check(&launch(4), &resolve(&shader, &launch(4))), "USE_THREAD_DIMENSIONS");
    module.check(&with_threads, &resolve(&shader, &with_threads)).unwrap();
}
