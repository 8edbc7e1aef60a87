//! What Vulkan's memory model asks of a module. lavapipe runs a module rightly without it, so these read the module.
#![cfg(feature = "cli")]

mod common;

use std::collections::HashMap;

use common::{job_path, load, output_of, path, prepare, wavelift};
use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{MemorySemantics, Op, Scope};
use wavelift::job::Job;
use wavelift::{FloatMode, Module, Note, Profile, SpirvOptions};

/// A module's instructions, in the order of its code.
struct Code {
    module: Module,
    instructions: Vec<Instruction>,
    constants: HashMap<u32, u32>,
}

impl Code {
    fn new(job: &Job, profile: Profile) -> Self {
        let (shader, _, resolved) = prepare(job).remove(0);
        let module = shader.emit(resolved.key(), &SpirvOptions::new(profile, FloatMode::Host)).unwrap();
        let instructions: Vec<_> = rspirv::dr::load_words(&module.words).unwrap().all_inst_iter().cloned().collect();
        let constant = |instruction: &Instruction| match (instruction.class.opcode, &instruction.operands[..]) {
            (Op::Constant, &[Operand::LiteralBit32(bits)]) => Some((instruction.result_id?, bits)),
            _ => None,
        };
        Self { module, constants: instructions.iter().filter_map(constant).collect(), instructions }
    }

    fn of(name: &str) -> Self {
        Self::new(&load(&format!("order/{name}")), Profile::NVIDIA)
    }

    fn places(&self, op: Op) -> Vec<usize> {
        (0..self.instructions.len()).filter(|&place| self.instructions[place].class.opcode == op).collect()
    }

    /// The barriers that release and acquire buffers for the whole device.
    fn device_fences(&self) -> Vec<usize> {
        let wanted = MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::UNIFORM_MEMORY;
        let mut barriers = [self.places(Op::ControlBarrier), self.places(Op::MemoryBarrier)].concat();
        barriers.retain(|&place| match self.instructions[place].operands[..] {
            [.., Operand::IdScope(scope), Operand::IdMemorySemantics(semantics)] => {
                self.constants[&scope] == Scope::Device as u32
                    && self.constants[&semantics] & wanted.bits() == wanted.bits()
            }
            _ => false,
        });
        barriers
    }
}

#[test]
fn a_wait_for_stores_before_a_flag_is_a_device_fence() {
    for (name, flag) in [
        ("release-fence", Op::AtomicExchange),
        ("device-fence", Op::AtomicIAdd),
        ("device-fence-4-waves", Op::AtomicIAdd),
    ] {
        let code = Code::of(name);
        let payload_to_flag = code.places(Op::Store)[0]..code.places(flag)[0];
        assert!(code.device_fences().iter().any(|fence| payload_to_flag.contains(fence)), "{name}");
    }
}

#[test]
fn what_a_flag_announces_is_read_after_a_device_fence() {
    for name in ["device-fence", "device-fence-4-waves"] {
        let code = Code::of(name);
        let flag_to_payload = code.places(Op::AtomicIAdd)[0]..code.places(Op::AtomicLoad)[0];
        assert!(code.device_fences().iter().any(|fence| flag_to_payload.contains(fence)), "{name}");
    }
}

#[test]
fn a_plain_kernel_with_barriers_has_no_device_fence() {
    assert_eq!(Code::new(&load("llvm/lds-matmul-w64"), Profile::NVIDIA).device_fences(), [0; 0]);
}

#[test]
fn waves_that_meet_at_different_barriers_share_one() {
    let code = Code::of("barrier-sites");
    let waits_for_workgroup = |&place: &usize| {
        code.constants[&code.instructions[place].operands[0].unwrap_id_scope()] == Scope::Workgroup as u32
    };
    assert_eq!(code.places(Op::ControlBarrier).into_iter().filter(waits_for_workgroup).count(), 1);
    assert_eq!(code.places(Op::Return).len(), 1);
}

#[test]
fn no_branch_lies_between_taking_the_lock_and_freeing_it() {
    let code = Code::of("lds-lock-deadlock");
    let locked = code.places(Op::AtomicOr)[0]..*code.places(Op::AtomicAnd).last().unwrap();
    assert!(code.places(Op::AtomicXor).iter().all(|update| locked.contains(update)));
    assert!(!code.places(Op::Label).iter().any(|label| locked.contains(label)));
}

#[test]
fn a_polling_load_is_atomic() {
    let code = Code::new(&Job::load(path("tests/data/polling-load")).unwrap(), Profile::MOLTENVK);
    assert!(!code.places(Op::AtomicLoad).is_empty());
    assert!(!code.device_fences().is_empty());
}

#[test]
fn a_polling_load_is_atomic_in_metal() {
    if !common::tools::have_program("spirv-cross") {
        return;
    }
    let code = Code::new(&Job::load(path("tests/data/polling-load")).unwrap(), Profile::MOLTENVK);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytemuck::cast_slice(&code.module.words)).unwrap();
    let mut translator = std::process::Command::new("spirv-cross");
    let metal = output_of(translator.args(["--msl", "--msl-version", "30000"]).arg(file.path())).unwrap();
    assert!(metal.contains("atomic_load_explicit((device"), "{metal}");
}

#[test]
fn order_that_all_threads_reach_is_no_obstacle() {
    for name in ["uniform-offset", "prefix-sum", "changing-index", "two-stores", "scalar-load", "two-bindings"] {
        let code = Code::of(&format!("order-{name}"));
        assert!(code.module.reflection.narrowed && !code.places(Op::ControlBarrier).is_empty(), "{name}");
    }
}

#[test]
fn loops_with_a_way_out_for_idle_lanes_are_narrowed() {
    for name in ["idle-lanes-loop", "idle-lanes-loop-vulkan"] {
        for (shader, _, resolved) in prepare(&load(&format!("order/{name}"))) {
            assert_eq!(shader.emit(resolved.key(), &SpirvOptions::default()).unwrap().obstacle, None, "{name}");
        }
    }
}

#[test]
fn workgroups_that_wait_for_each_other_finish_on_one_thread() {
    output_of(&mut wavelift("run", job_path("order/groups-that-wait"), "--threads 1 --timeout 30")).unwrap();
}

#[test]
fn the_earlier_wording_of_a_note_still_opens() {
    let stored = r#"[
        "A trap, or a jump to an unknown address, ends the wave silently.",
        "64-bit atomics in LDS take a lock, so they are indivisible only among themselves.",
        "A wave may end while others wait at a barrier. The host is assumed not to wait for it."
    ]"#;
    assert_eq!(serde_json::from_str::<Vec<Note>>(stored).unwrap(), [Note::Trap, Note::LockedAtomics, Note::EndedWaves]);
}
