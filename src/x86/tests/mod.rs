//! Generated code against the interpreter, on each instruction set and with each width of slice.

mod allocation;
mod arithmetic;
mod invariants;
mod memory;
mod waves;
#[cfg(windows)]
mod windows;

use super::{Isa, NativeProgram, build_lir};
use crate::error::Result;
use crate::guest::launch::{Launch, Row};
use crate::guest::memory::Memory;
use crate::interp::Interpreter;
use crate::ir::Function;
use crate::ir::parse::parse;

/// What a function runs on, and changes.
#[derive(Clone, Default, PartialEq, Debug)]
struct World {
    user_data: Vec<u32>,
    slots: Vec<Row>,
    /// The address, the bytes, and whether they are writable.
    regions: Vec<(u64, Vec<u8>, bool)>,
}

impl World {
    /// One writable region at 0x1000.
    fn with_region(bytes: usize) -> Self {
        Self { regions: vec![(0x1000, vec![0; bytes], true)], ..Self::default() }
    }

    fn run(&mut self, run: impl FnOnce(&Launch, &mut Memory, &mut [Row]) -> Result<()>) -> Result<()> {
        let mut memory = Memory::new();
        for (address, bytes, writable) in &mut self.regions {
            if *writable { memory.map(*address, bytes) } else { memory.map_read_only(*address, bytes) }.unwrap();
        }
        run(&Launch::new(&self.user_data, 0x1234_5678_9a00), &mut memory, &mut self.slots)
    }

    fn dword(&self, index: usize) -> u32 {
        bytemuck::pod_read_unaligned(&self.regions[0].1[4 * index..][..4])
    }
}

fn function(text: &str) -> Function {
    parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn programs(function: &Function) -> Vec<NativeProgram> {
    let mut function = function.clone();
    crate::passes::sink(&mut function);
    let widths = |isa| [1, 2, 4, 8].map(|parts| build_lir(&function, isa, Some(parts)).unwrap());
    let mut lirs: Vec<_> = [Isa::Avx512, Isa::Avx2].into_iter().flat_map(widths).collect();
    lirs.dedup_by_key(|lir| (lir.slicing.isa, lir.slicing.parts));
    // Code that this processor cannot run still has its registers checked, and is encoded.
    let mut programs: Vec<_> = lirs.into_iter().map(|lir| NativeProgram::new(lir).unwrap()).collect();
    for missing in programs.extract_if(.., |program| !program.slicing.isa.is_supported()) {
        eprintln!("skipped: the processor lacks {}", missing.slicing.isa.name());
    }
    programs
}

/// Runs a group in each world. `same` compares the interpreter's result with that of generated code.
fn compare(text: &str, worlds: &[World], same: impl Fn(&World, &World) -> bool) -> Vec<Result<World>> {
    let function = function(text);
    let group = [3, 2, 1];
    let programs = programs(&function);
    let check = |world: &World| {
        let mut expected = world.clone();
        let outcome =
            expected.run(|launch, memory, slots| Interpreter::new(&function).run_group(launch, group, memory, slots));
        for program in &programs {
            // The second run finds the windows open.
            let mut actual = world.clone();
            let mut worker = program.worker();
            for _ in 0..if program.uses_gds { 1 } else { 2 } {
                actual.slots.clone_from(&world.slots);
                for (to, from) in actual.regions.iter_mut().zip(&world.regions) {
                    to.1.copy_from_slice(&from.1);
                }
                let got = actual.run(|launch, memory, slots| worker.run_group(launch, group, memory, slots));
                let isa = program.slicing.isa;
                let parts = program.slicing.parts;
                assert_eq!(got, outcome, "{isa:?} × {parts}\n{text}\n{:x?}", world.user_data);
                assert!(
                    got.is_err() || same(&expected, &actual),
                    "{isa:?} × {parts}\n{text}\n{:x?}\n{}",
                    world.user_data,
                    difference(&expected, &actual)
                );
            }
        }
        outcome.map(|()| expected)
    };
    worlds.iter().map(check).collect()
}

fn difference(expected: &World, actual: &World) -> String {
    let lanes = (0..64).filter(|&lane| expected.slots.iter().zip(&actual.slots).any(|(a, b)| a[lane] != b[lane]));
    let column = |world: &World, lane: usize| world.slots.iter().map(|row| row[lane]).collect::<Vec<_>>();
    let slots =
        lanes.map(|lane| format!("lane {lane}: {:x?}, not {:x?}\n", column(actual, lane), column(expected, lane)));
    let bytes = expected.regions.iter().zip(&actual.regions).flat_map(|(a, b)| {
        let differing = (a.0..).zip(a.1.iter().zip(&b.1)).filter(|(_, (a, b))| a != b);
        differing.map(|(address, (a, b))| format!("{address:#x}: {b:#x}, not {a:#x}\n"))
    });
    slots.chain(bytes).take(8).collect()
}

fn agree(text: &str, world: World) -> Result<World> {
    compare(text, &[world], World::eq).remove(0)
}
