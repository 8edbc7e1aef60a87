//! What an emulator's many regions and programs may cost. This is a process of its own, since it counts its mappings.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use wavelift::{Engine, Error, FaultKind, Key, Launch, Memory, Program, Register, Registers, Shader, Source, Stage};
use wavelift::{Target, WaveSize};

const RAM: u64 = 1 << 32;

/// Each thread stores `value` at the address in `s[0:1]`.
fn storing(value: u32) -> Program {
    // v_mov_b32 v1, value; v_mov_b32 v2, 0; global_store_dword v2, v1, s[0:1]; s_endpgm
    let code = [0x7e02_02ff, value, 0x7e04_0280, 0xdc70_8000, 0x0000_0102, 0xbf81_0000];
    let registers = Registers::from_iter([(Register::ComputePgmRsrc2, 2 << 1), (Register::ComputeNumThreadX, 1)]);
    let source =
        Source::new(bytemuck::cast_slice(&code), Target::Gfx1030, Stage::Compute, WaveSize::Wave32, &registers);
    Shader::analyse(&source).unwrap().compile(&Key::default(), Engine::best()).unwrap()
}

fn run(program: &Program, memory: &mut Memory) -> wavelift::Result<()> {
    program.dispatch(&Launch::new(&[RAM as u32, (RAM >> 32) as u32], 0), [1; 3], memory, 1)
}

fn stored_by(program: &Program) -> u32 {
    let mut bytes = [0; 4];
    let mut memory = Memory::new();
    memory.map(RAM, &mut bytes).unwrap();
    run(program, &mut memory).unwrap();
    drop(memory);
    u32::from_le_bytes(bytes)
}

#[test]
fn programs_share_their_mappings_and_reuse_freed_pages() {
    let mappings = || std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
    let before = mappings();
    let mut programs: Vec<(u32, Program)> = (0..600).map(|value| (value, storing(value))).collect();
    assert!(programs.iter().all(|(value, program)| stored_by(program) == *value));
    programs.retain(|(value, _)| value % 2 == 0);
    assert!(mappings() < before + 50, "{before} mappings have become {}", mappings());
    programs.extend((1000..1100).map(|value| (value, storing(value))));
    assert!(programs.iter().all(|(value, program)| stored_by(program) == *value));
}

#[test]
fn a_program_keeps_no_way_into_memory_that_it_had_before() {
    let program = storing(7);
    assert_eq!(stored_by(&program), 7);
    let mut memory = Memory::new();
    let kind = |outcome| if let Err(Error::Fault(fault)) = outcome { Some(fault.kind) } else { None };
    assert_eq!(kind(run(&program, &mut memory)), Some(FaultKind::Access(RAM)));
    assert_eq!(stored_by(&program), 7);
    memory.map_read_only(RAM, &[0; 4]).unwrap();
    assert_eq!(kind(run(&program, &mut memory)), Some(FaultKind::ReadOnly(RAM)));
}
