//! An excuse that is too generous would hide the faults that the fuzzer looks for.

use std::time::Duration;

use super::{Outcome, excuse, run};
use crate::job::{Dispatch, Job, Region, Shader, Work};
use crate::test_tools::assemble;
use crate::{Engine, Register, Registers, Target, WaveSize};

/// A group of `threads` in wave32. `s[0:1]` points at 1 KiB, and `v1` is four times the thread's id.
fn job(threads: u32, source: &str) -> Option<Job> {
    let code = assemble(&format!("v_lshlrev_b32 v1, 2, v0; {source}; s_endpgm"), "gfx1030", 32)?;
    let mut shader = Shader::new(code, 0x10_0000, WaveSize::Wave32);
    shader.user_data = vec![0x1000, 0];
    let mut registers = Registers::default();
    registers.set(Register::ComputePgmRsrc2, 2 << 1);
    registers.set(Register::ComputeNumThreadX, threads);
    registers.set(Register::ComputeNumThreadY, 1);
    registers.set(Register::ComputeNumThreadZ, 1);
    let mut job = Job::new(Target::Gfx1030, Work::Dispatch(Dispatch::new(shader, [1; 3])), registers);
    job.regions.push(Region::new("data", 0x1000, vec![0; 1024]));
    Some(job)
}

fn reference(job: &Job) -> Outcome {
    run(job, Engine::Reference, Duration::MAX)
}

fn excuse_for_byte(job: &Job, offset: usize) -> Option<&'static str> {
    let mut actual = reference(job).unwrap();
    actual[0].bytes[offset] ^= 0x80;
    excuse(job, &reference(job), &Ok(actual))
}

/// Each thread stores its id, and copies that of thread `id ^ partner` to byte 512 and on.
fn swap(threads: u32, partner: u32, between: &str) -> Option<Job> {
    let source = format!(
        "global_store_dword v1, v0, s[0:1]; {between}; v_xor_b32 v2, 4 * {partner}, v1
         global_load_dword v2, v2, s[0:1]; global_store_dword v1, v2, s[0:1] offset:512"
    );
    job(threads, &source)
}

#[test]
fn a_race_excuses_only_the_bytes_that_it_reaches() {
    let Some(job) = swap(64, 32, "s_nop 0") else { return };
    assert_eq!(excuse_for_byte(&job, 512), Some("has a race"));
    assert_eq!(excuse_for_byte(&job, 0), None);
    assert_eq!(excuse_for_byte(&job, 1000), None);
}

#[test]
fn a_wave_and_a_barrier_order_accesses() {
    for job in [swap(64, 31, "s_nop 0"), swap(64, 32, "s_barrier")].into_iter().flatten() {
        assert_eq!(excuse_for_byte(&job, 512), None);
    }
}

#[test]
fn lanes_of_one_store_race_unless_they_agree() {
    let source = "v_mov_b32 v2, 0; global_store_dword v2, v0, s[0:1]; global_store_dword v2, v2, s[0:1] offset:4
                  global_atomic_add v2, v0, s[0:1] offset:8";
    let Some(job) = job(32, source) else { return };
    assert_eq!([0, 4, 8].map(|offset| excuse_for_byte(&job, offset)), [Some("has a race"), None, None]);
}

#[test]
fn a_timeout_stands_for_a_fault_only_if_there_is_an_endless_loop() {
    let fault = "v_lshlrev_b32 v2, 6, v0; global_store_dword v2, v0, s[0:1]";
    let jobs = [fault, &format!("{fault}; s_branch -1"), "s_branch -1"].map(|source| job(32, source));
    let [Some(only_faults), Some(also_loops), Some(only_loops)] = jobs else { return };
    let timeout = run(&only_loops, Engine::Reference, Duration::from_millis(1));
    assert_eq!(excuse(&only_faults, &reference(&only_faults), &timeout), None);
    assert_eq!(excuse(&also_loops, &reference(&also_loops), &timeout), Some("both faults and loops"));
}
