//! Inputs that are too large or never end.

use std::thread;
use std::time::Duration;

use wavelift::job::{CpuOptions, Work};
use wavelift::{Error, FaultKind, Key, Register, Registers, Shader, Source, SpirvOptions, Stage, Target, WaveSize};

use crate::common::load;
use crate::engines;

const S_ENDPGM: u32 = 0xbf81_0000;
const S_BARRIER: u32 = 0xbf8a_0000;
const S_BRANCH: u32 = 0xbf82_0000;
const S_CBRANCH_SCC1: u32 = 0xbf85_0000;
/// `s_add_u32 s0, s0, s1`, which also sets SCC.
const ADD: u32 = 0x8000_0100;
/// `v_mov_b32 v1, s0` and `global_store_dword v0, v1, s[2:3]`.
const STORE: [u32; 3] = [0x7e02_0200, 0xdc70_8000, 0x0002_0100];

fn analyse(words: &[u32]) -> wavelift::Result<Shader> {
    let mut registers = Registers::new();
    registers.set(Register::ComputePgmRsrc2, 4 << 1).set(Register::ComputeNumThreadX, 32);
    let code = bytemuck::cast_slice(words);
    Shader::analyse(&Source::new(code, Target::Gfx1030, Stage::Compute, WaveSize::Wave32, &registers))
}

/// `depth` `if`s or loops, each inside the last. A branch cannot reach that far, so each level has its two words of
/// entry and then its three of exit, which lead to the exit of the level before.
fn nest(depth: usize, loops: bool) -> Vec<u32> {
    let by = |branch: u32, words: i16| branch | u32::from(words as u16);
    let level = match loops {
        false => [ADD, by(S_CBRANCH_SCC1, 3), ADD, ADD, by(S_BRANCH, -8)],
        true => [ADD, by(S_BRANCH, 3), ADD, by(S_CBRANCH_SCC1, -4), by(S_BRANCH, -8)],
    };
    let outside = [by(S_BRANCH, 7), STORE[0], STORE[1], STORE[2], S_ENDPGM, ADD, ADD, by(S_BRANCH, -7)];
    [&outside[..], &level.repeat(depth), &[by(S_BRANCH, -4)]].concat()
}

fn compiles_or_meets_a_limit_on_a_small_stack(depth: usize, loops: bool) {
    let translate = move || {
        let shader = analyse(&nest(depth, loops))?;
        assert!(shader.guest_instructions() > 5 * depth);
        let programs = engines().take(1).map(|engine| shader.compile(&Key::default(), engine).map(drop));
        Ok(programs.chain([shader.emit(&Key::default(), &SpirvOptions::default()).map(drop)]).collect::<Vec<_>>())
    };
    let thread = thread::Builder::new().stack_size(256 << 10).spawn(translate);
    for result in thread.unwrap().join().unwrap().unwrap_or_else(|error| vec![Err(error)]) {
        assert!(result.is_ok() || depth > 400 && matches!(result, Err(Error::Limit { .. })), "{result:?}");
    }
}

#[test]
fn deeply_nested_branches() {
    compiles_or_meets_a_limit_on_a_small_stack(100_000, false);
}

#[test]
fn deeply_nested_loops() {
    compiles_or_meets_a_limit_on_a_small_stack(100_000, true);
    compiles_or_meets_a_limit_on_a_small_stack(400, true);
}

#[test]
fn an_unrolled_loop_with_240_early_exits_narrows_on_a_small_stack() {
    // `v_mul_u32_u24 v1, 3, v1`, `v_cmpx_ne_u32 7, v1`, and `s_cbranch_execz` to the end.
    let turn = |left: u32| [0x1602_0283, 0x7daa_0287, 0xbf88_0000 | (3 * left)];
    // `v_mov_b32 v1, v0` and `s_mov_b32 s4, exec_lo` come first, and `s_mov_b32 exec_lo, s4` after.
    let mut words = vec![0x7e02_0300, 0xbe84_037e];
    words.extend((0..240).rev().flat_map(turn));
    words.extend([0xbefe_0304, STORE[1], STORE[2], S_ENDPGM]);
    let translate = move || analyse(&words)?.emit(&Key::default(), &SpirvOptions::default());
    let module = thread::Builder::new().stack_size(256 << 10).spawn(translate).unwrap().join().unwrap().unwrap();
    assert!(module.reflection.narrowed);
}

#[test]
fn too_much_code_is_refused_with_the_limit() {
    let message = |words: usize| analyse(&vec![ADD; words]).unwrap_err().to_string();
    assert!(message(17 << 20).contains("bytes of code"));
    assert!(message(2_000_100).contains("instructions"));
}

#[test]
fn a_barrier_that_a_spinning_wave_never_reaches_times_out_with_its_pc() {
    // `v_cmp_gt_u32 vcc, 64, v0`: the first wave goes to the barrier, and the others spin.
    let words = [0x7d88_00c0, 0xbf87_0001, S_BRANCH | 0xffff, S_BARRIER, S_ENDPGM];
    let mut job = load("llvm/saxpy-w64");
    let Work::Dispatch(dispatch) = &mut job.work else { unreachable!() };
    dispatch.shader.code = bytemuck::cast_slice(&words).to_vec();
    job.registers.set(Register::ComputeNumThreadX, 128);
    for engine in engines() {
        let mut options = CpuOptions::new(engine);
        options.timeout = Duration::from_millis(200);
        let Err(Error::Fault(fault)) = job.run(&options) else { panic!("{} did not stop", engine.name()) };
        assert_eq!(fault.kind, FaultKind::Cancelled);
        // On a busy machine the time can be up before the first instruction.
        assert!(fault.pc == 8 || fault.pc == 0, "{fault:?}");
    }
}

#[test]
fn a_small_dump_that_would_take_gigabytes_is_refused() {
    // buffer_load_format_xyzw v[0:3], v0, s[0:3], 0 idxen
    let shader = analyse(&[[0xe00c_2000, 0x8000_0000].repeat(40_000), vec![S_ENDPGM]].concat()).unwrap();
    assert!(matches!(shader.emit(&Key::default(), &SpirvOptions::default()), Err(Error::Limit { .. })));
}

#[test]
fn accesses_under_the_general_key_share_their_format_code() {
    // The same load, whose result is the next one's index, and at the end a store of it.
    let words = |loads: usize| {
        let code = [[0xe00c_2000, 0x8000_0000].repeat(loads), vec![0xe01c_2000, 0x8000_0000, S_ENDPGM]].concat();
        let module = analyse(&code).unwrap().emit(&Key::default(), &SpirvOptions::default()).unwrap();
        wavelift::inspect::spirv(&module.words).unwrap().matches("OpFDiv").count()
    };
    assert_eq!(words(2), words(20));
    assert_ne!(words(2), 0);
}

#[test]
fn many_indexed_registers_make_little_code() {
    let job = wavelift::job::Job::load(crate::common::path("tests/data/many-indexed-registers")).unwrap();
    for engine in engines() {
        assert_eq!(job.check(&job.run(&CpuOptions::new(engine)).unwrap().regions), [], "{engine:?}");
    }
    let (shader, _, resolved) = crate::common::prepare(&job).remove(0);
    let module = shader.emit(resolved.key(), &SpirvOptions::default()).unwrap();
    assert!(module.words.len() < 60 * shader.guest_instructions(), "{} words", module.words.len());
}
