//! The faults that modules record on Vulkan are those of the CPU.

use wavelift::job::{CpuOptions, Job, Region, Work};
use wavelift::{Engine, Error, Fault, FaultKind, FloatMode, Register, SpirvOptions};

use crate::kernel::{CODE, DATA, DATA_BYTES, INPUT, Kernel, RAW, descriptor, with_device};
use crate::tools;

const DATA_END: u64 = DATA + DATA_BYTES as u64;

/// The job's fault on Vulkan, if there is a device.
fn recorded(job: &Job, adjust: impl Fn(&mut SpirvOptions)) -> Option<Fault> {
    with_device(|device| {
        let mut options = SpirvOptions::new(device.profile(), FloatMode::Exact);
        options.report_faults = true;
        adjust(&mut options);
        match device.run(job, &options, 1) {
            Err(Error::Fault(fault)) => fault,
            other => panic!("no fault, but {:?}", other.map(drop)),
        }
    })
}

#[track_caller]
pub fn faults_as_on_the_cpu(kernel: &Kernel, kind: FaultKind) {
    let Err(Error::Fault(expected)) = kernel.job.run(&CpuOptions::new(Engine::Reference)) else { panic!("no fault") };
    assert_eq!(expected.kind, kind);
    if let Some(fault) = recorded(&kernel.job, kernel.adjust) {
        assert_eq!(fault, expected);
    }
}

#[test]
fn the_first_missed_address_is_recorded_through_either_table() {
    let lane_3 = "v_cmp_eq_u32 vcc_lo, 3, v0; v_mov_b32 v3, 0xfffc; v_cndmask_b32 v2, v1, v3, vcc_lo";
    let later = "v_mov_b32 v3, 0x20000; global_store_dwordx2 v3, v[4:5], s[2:3]";
    let cases = [
        (format!("{lane_3}; global_load_dwordx2 v[4:5], v2, s[2:3]; {later}"), DATA_END),
        (format!("{lane_3}; global_store_byte v2, v0, s[2:3] offset:5"), DATA_END + 1),
        (
            format!("{lane_3}; global_atomic_add v2, v0, s[2:3] offset:8; v_readlane_b32 s20, v1, 9; puts s20"),
            DATA_END + 4,
        ),
        ("s_load_dword s20, s[4:5], 0; s_load_dword s20, s[2:3], s20; puts s20".into(), DATA_END),
    ];
    for (text, address) in cases {
        let Some(kernel) = Kernel::new(&text) else { return };
        let kernel = kernel.with_input(&[DATA_BYTES as u32]);
        faults_as_on_the_cpu(&kernel, FaultKind::Access(address));
        let paged = kernel.adjusted(|options| options.page_table = Some(crate::pages::sparse(12)));
        faults_as_on_the_cpu(&paged, FaultKind::Access(address));
    }
}

#[test]
fn a_store_to_the_code_is_named() {
    let Some(kernel) = Kernel::new("global_store_dword v1, v0, s[6:7]") else { return };
    faults_as_on_the_cpu(&kernel.with_sgprs(6, &[CODE as u32, (CODE >> 32) as u32]), FaultKind::ReadOnly(CODE));
}

#[test]
fn a_trap_names_its_workgroup_and_wave_while_the_others_wait_at_a_barrier() {
    let text = "v_readfirstlane_b32 s20, v0; s_add_u32 s20, s20, s16; s_cmp_eq_u32 s20, 34; s_cbranch_scc1 bad
        s_barrier; put v0; s_endpgm; bad: s_code_end";
    let Some(mut kernel) = Kernel::new(text) else { return };
    kernel.job.registers.set(Register::ComputeNumThreadX, 64);
    let Work::Dispatch(dispatch) = &mut kernel.job.work else { unreachable!() };
    dispatch.groups = [3, 1, 1];
    kernel.job.regions[0].bytes.resize(0x1_0000, 0);
    faults_as_on_the_cpu(&kernel, FaultKind::Trap);
}

#[test]
fn an_unmapped_entry_of_a_call_table_is_not_passed_over() {
    let text = "v_readlane_b32 s20, v1, 2; s_and_b32 s20, s20, 8; s_load_dwordx2 s[22:23], s[4:5], s20
        s_waitcnt lgkmcnt(0); s_swappc_b64 s[30:31], s[22:23]; put v0";
    let (Some(kernel), Some(code)) = (Kernel::new(text), tools::assemble("s_setpc_b64 s[30:31]", "gfx1030", 32)) else {
        return;
    };
    let mut kernel = kernel.with_input(&[0, 9, 0, 10]);
    kernel.job.regions.push(Region::new("function", 9 << 32, code));
    faults_as_on_the_cpu(&kernel, FaultKind::Jump);
}

#[test]
fn a_spent_loop_bound_names_its_loop() {
    let text = "s_mov_b32 s20, 0; again: put v0; s_add_u32 s20, s20, 1; s_cmp_lt_u32 s20, s6; s_cbranch_scc1 again";
    let Some(kernel) = Kernel::new(text) else { return };
    let Some(fault) = recorded(&kernel.with_sgprs(6, &[100]).job, |options| options.loop_bound = Some(50)) else {
        return;
    };
    assert_eq!(fault.kind, FaultKind::LoopBound);
    assert!(fault.instruction.starts_with("s_cbranch_scc1"), "{fault}");
}

#[test]
fn a_buffer_or_a_table_of_descriptors_in_missing_memory_is_seen_too() {
    let text = "s_load_dwordx4 s[20:23], s[6:7], 0; buffer_load_dword v4, v1, s[20:23], 0 offen; put v4";
    let Some(kernel) = Kernel::new(text) else { return };
    faults_as_on_the_cpu(&kernel.clone().with_sgprs(6, &[0x1000, 0]), FaultKind::Access(0x1000));
    let kernel = kernel.with_sgprs(6, &[INPUT as u32, (INPUT >> 32) as u32]);
    let past_the_end = descriptor(DATA_BYTES as u32 - 64, 0, 128, RAW);
    faults_as_on_the_cpu(&kernel.with_input(&past_the_end), FaultKind::Access(DATA_END));
}

#[test]
fn a_loop_that_waits_on_missing_memory_ends() {
    let text =
        "again: global_load_dword v4, v1, s[6:7] glc dlc; v_cmp_eq_u32 vcc_lo, 0, v4; s_cbranch_vccnz again; put v4";
    let Some(kernel) = Kernel::new(text) else { return };
    faults_as_on_the_cpu(&kernel.with_sgprs(6, &[0x1000, 0]), FaultKind::Access(0x1000));
}
