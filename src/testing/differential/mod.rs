//! The differential tester: random wave programs must give the same memory on every back end as in the unoptimized
//! interpreter. `docs/testing.md` describes it.

mod alu;
mod compare;
mod encode;
mod exchange;
mod flow;
mod generate;
mod memory;
mod program;
mod save;
mod setting;

use std::env;
use std::time::Duration;

use hashbrown::HashSet;

use crate::isa::Opcode;
use crate::runner::vulkan::Device;
use crate::test_tools::{have_program, have_vulkan, skip};
use crate::{Engine, Target, WaveSize};
use compare::{Failure, Path, Symptom, compare};
use generate::{is_generated, program_of};
use program::Program;
pub use {
    compare::{difference, spirv_complaint},
    generate::random_program,
    save::{failure_folder, save_job},
    setting::edge_value,
};

/// A run stops after this many failures, since most would have one cause.
const MAX_FAILURES: usize = 8;

/// A run on the CPU that takes longer has hung. Most take under a millisecond; the rest is room for a busy machine.
const PATIENCE: Duration = Duration::from_secs(10);
/// Shrinking a hang meets it dozens of times.
const SHRINKING_PATIENCE: Duration = Duration::from_millis(200);

fn cpu_paths() -> Vec<Path<'static>> {
    let (engines, missing): (Vec<_>, _) =
        [Engine::Interpreter, Engine::Avx512, Engine::Avx2].into_iter().partition(|engine| engine.is_supported());
    for engine in missing.iter() {
        skip(&format!("{} for that part", engine.name()));
    }
    let paths = engines.into_iter().map(Path::Cpu).chain(missing.into_iter().map(Path::Compiler));
    std::iter::once(Path::LoneLanes).chain(paths).collect()
}

fn device() -> Option<Device> {
    (have_vulkan() && have_program("spirv-val")).then(|| Device::open().expect("a Vulkan device"))
}

/// Compares each named program on its paths, and fails if any disagrees.
fn campaign<'d>(programs: impl Iterator<Item = (String, Program, Vec<Path<'d>>)>) {
    let (mut agreed, mut narrowed, mut instructions, mut failures) = (0, 0, 0, 0);
    let mut runs = std::collections::BTreeMap::new();
    for (name, program, paths) in programs {
        match compare(&program.job(), &paths, PATIENCE) {
            Ok(is_narrowed) => {
                (agreed, narrowed) = (agreed + 1, narrowed + usize::from(is_narrowed));
                instructions += program.opcodes().count();
                let ran = paths.iter().filter(|path| is_narrowed || !matches!(path, Path::LoneLanes));
                for path in ran {
                    *runs.entry(path.name()).or_insert(0) += 1;
                }
                if agreed % 10_000 == 0 {
                    println!("{agreed} programs agree, up to {name}");
                }
            }
            Err(failure) => {
                println!("{name}: {}", report(&name, program, failure));
                failures += 1;
            }
        }
        if failures == MAX_FAILURES {
            break;
        }
    }
    println!("{agreed} programs of {instructions} instructions agree, and {narrowed} of them were narrowed: {runs:?}");
    assert_eq!(failures, 0, "programs disagree");
}

/// Shrinks a program that fails, and saves it.
fn report(name: &str, program: Program, mut failure: Failure) -> String {
    let Failure { path, symptom, .. } = failure;
    let patience = if symptom == Symptom::Hang { SHRINKING_PATIENCE } else { PATIENCE };
    let program = program.shrink(|smaller| {
        let again = compare(&smaller.job(), &[path], patience).err();
        let same = again.filter(|again| again.path.name() == path.name() && again.symptom == symptom);
        same.map(|same| failure = same).is_some()
    });
    let saved = save_job(&failure_folder("differential").join(name), program.job());
    format!("{}: {} ({saved})", path.name(), failure.detail)
}

/// The seeds of a run, which the commands in `tools/` choose through the environment.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().expect("a whole number"));
    let first = setting("FIRST_SEED", 0);
    first..first + setting("SEEDS", count)
}

#[test]
fn random_programs_agree_on_the_cpu() {
    let paths = cpu_paths();
    campaign(seeds(500).map(|seed| (format!("seed-{seed}"), random_program(seed), paths.clone())));
}

#[test]
fn random_programs_agree_on_vulkan() {
    let Some(device) = device() else { return };
    campaign(seeds(20).map(|seed| {
        // An invalid module could crash the driver, and an endless loop would hang it, so those checks come first.
        let hosts = [device.profile().subgroup_size, if seed % 2 == 0 { 32 } else { 64 }];
        let paths = hosts.map(Path::Validator).into_iter().chain([Path::LoneLanes, Path::Vulkan(&device)]);
        (format!("seed-{seed}"), random_program(seed), paths.collect())
    }));
}

/// Programs that together run every opcode, `batch` at a time. One in `period` is wave64.
fn every_opcode(batch: usize, period: usize, paths: &[Path]) {
    let mut missing: HashSet<_> = Opcode::ALL.iter().copied().filter(|&opcode| is_generated(opcode)).collect();
    let mut programs = Vec::new();
    for target in [Target::Gfx1030, Target::Gfx1013] {
        let is_due = |opcode: &Opcode| opcode.exists_on(target) && missing.contains(opcode);
        for opcodes in Opcode::ALL.iter().copied().filter(is_due).collect::<Vec<_>>().chunks(batch) {
            let needs_halves = opcodes.iter().any(|opcode| opcode.name().contains("subvector"));
            let wave = if needs_halves || programs.len() % period == 0 { WaveSize::Wave64 } else { WaveSize::Wave32 };
            let program = program_of(programs.len() as u64, target, wave, opcodes);
            for opcode in program.opcodes().filter(|opcode| opcodes.contains(opcode)) {
                _ = missing.remove(&opcode);
            }
            programs.push((format!("from-{}", opcodes[0].name()), program, paths.to_vec()));
        }
    }
    assert!(missing.is_empty(), "never generated: {missing:?}");
    campaign(programs.into_iter());
}

#[test]
fn every_opcode_agrees_on_the_cpu() {
    every_opcode(3, 2, &cpu_paths());
}

#[test]
fn every_opcode_agrees_on_vulkan() {
    let Some(device) = device() else { return };
    // lavapipe takes several times as long to compile a wave64 program.
    every_opcode(10, 12, &[Path::Validator(32), Path::Vulkan(&device)]);
}

#[test]
fn instructions_decode_as_what_was_asked_for() {
    for seed in 0..200 {
        let (program, mut pc) = (random_program(seed), 0);
        let job = program.job();
        let shader = &compare::dispatch(&job).shader;
        for (_, item) in program.items {
            if let program::Item::Start(opcode, _) | program::Item::Branch(opcode, ..) = item {
                let decoded = crate::isa::decode(&shader.code, pc, job.target, shader.wave_size);
                assert_eq!(decoded.map(|found| found.opcode).map_err(|error| error.to_string()), Ok(opcode), "{seed}");
            }
            pc += if matches!(item, program::Item::Label(_)) { 0 } else { 4 };
        }
    }
}

#[test]
fn a_hang_is_a_failure() {
    let mut program = program_of(1, Target::Gfx1030, WaveSize::Wave32, &[]);
    let branch_to_itself = program::Item::Start(Opcode::s_branch, 0xbf82_ffff);
    program.items.insert(0, (program::FIXED, branch_to_itself));
    let failure = compare(&program.job(), &[], Duration::from_millis(1)).err();
    assert_eq!(failure.map(|failure| failure.symptom), Some(Symptom::Hang));
}

#[test]
fn a_failure_shrinks_to_its_cause() {
    use Opcode::*;
    let program = program_of(1, Target::Gfx1030, WaveSize::Wave32, &[s_call_b64, v_sad_u8, ds_read_b96, v_sin_f32]);
    let shrunk = program.shrink(|program| program.opcodes().any(|opcode| opcode == v_sad_u8));
    let left: HashSet<_> = shrunk.opcodes().collect();
    assert!(left.contains(&v_sad_u8) && [s_call_b64, ds_read_b96, v_sin_f32].iter().all(|gone| !left.contains(gone)));
    assert!(compare::reference(&shrunk.job(), PATIENCE).is_ok());
}
