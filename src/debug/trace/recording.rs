//! Records one lane of a wave, from the ops that the interpreter shows.

use std::sync::Arc;

use hashbrown::HashMap;

use super::branches::Branches;
use super::place::{Place, describe};
use super::provenance::{ALL_LANES, Provenance};
use super::sample::Sample;
use super::step::{Cause, Reach, Step};
use super::{Invocation, Subject};
use crate::interp::Executed;
use crate::ir::attr::{Access, Space, Watched};
use crate::ir::expand::atomic_update;
use crate::ir::{Known, Op};
use crate::isa::{Category, DppControl, Fields, ImageOpKind, Instruction, Meaning, Opcode, Operand, OperandType};
use crate::isa::{Export, Transfer, decode, sgpr};
use crate::{Interface, StageOutput, WaveSize};

pub struct Recording {
    pub lane: u32,
    subject: Subject,
    depth: Option<f32>,
    code: Arc<[u8]>,
    /// What the lane's registers hold, where that is not their first zero.
    registers: HashMap<Place, u32>,
    exec: u64,
    entry: Vec<(Place, u32)>,
    steps: Vec<Step>,
    running: Option<Running>,
    provenance: Provenance,
    branches: Branches,
    /// The step of an earlier export whose valid mask still holds.
    valid_mask_export: Option<usize>,
}

/// The instruction that the wave is in.
struct Running {
    instruction: Instruction,
    exec: u64,
    /// The step that set that.
    exec_writer: Option<usize>,
    operands: Vec<(Place, u32)>,
    results: Vec<(Place, u32)>,
    step: Step,
}

fn lanes_of(executed: &Executed) -> u64 {
    executed.lanes().fold(0, |lanes, lane| lanes | 1 << lane)
}

impl Recording {
    pub fn new(subject: Subject, lane: u32, depth: Option<f32>, code: Arc<[u8]>) -> Self {
        Self {
            lane,
            subject,
            depth,
            code,
            registers: HashMap::new(),
            exec: 0,
            entry: Vec::new(),
            steps: Vec::new(),
            running: None,
            provenance: Provenance::default(),
            branches: Branches::default(),
            valid_mask_export: None,
        }
    }

    pub fn finish(mut self) -> Invocation {
        self.end_step(None);
        self.entry.retain(|&(_, bits)| bits != 0);
        let Self { subject, lane, depth, steps, .. } = self;
        Invocation { subject, lane, depth, fragment: None, entry: describe(&self.entry, &[], lane), steps }
    }

    pub fn record(&mut self, executed: &Executed, interface: &Interface) {
        let Executed { function, value, .. } = *executed;
        match function.op(value) {
            Op::Watch => match Watched::from_attr(function.attr(value)) {
                (Watched::Start | Watched::Nan, _) => {}
                (Watched::Step, _) => self.begin_step(executed),
                (Watched::ReadVgpr, number) => self.read(Place::Vgpr(number), executed),
                (Watched::ReadSgpr, number) => self.read(Place::Sgpr(number), executed),
                (Watched::ReadScc, _) => self.read(Place::Scc, executed),
                (Watched::Exec, _) => self.write_exec(executed),
                (Watched::Vgpr, number) => self.write(Place::Vgpr(number), executed),
                (Watched::Sgpr, number) => self.write(Place::Sgpr(number), executed),
                (Watched::Scc, _) => self.write(Place::Scc, executed),
                (Watched::Mode, _) => self.write(Place::Mode, executed),
            },
            Op::Load | Op::Store | Op::Atomic => self.access(executed),
            Op::WriteSlot => {
                let output = interface.outputs[function.attr(value) as usize - interface.inputs.len()];
                let is_written = executed.arg(0, self.lane) != 0;
                if let Some(running) = self.running.as_mut().filter(|_| is_written || output == StageOutput::Keep) {
                    let bits = if is_written { executed.arg(1, self.lane) as u32 } else { 0 };
                    running.results.push((Place::Output(output), bits));
                    // The export that ends the shader may rely on the valid mask of an earlier one.
                    if let (StageOutput::Keep, Some(step)) = (output, self.valid_mask_export) {
                        let through = Some(Place::Output(output));
                        running
                            .step
                            .causes
                            .insert(0, Cause { through, keeps_lane_off: !is_written, ..Cause::on(step) });
                    }
                }
            }
            op if op.is_image() && executed.arg(0, self.lane) != 0 => {
                if let Some(Running { step, .. }) = &mut self.running {
                    step.stores |= op != Op::ImageRead;
                    Sample::record(&mut step.sample, executed, self.lane);
                }
            }
            _ => {}
        }
    }

    fn begin_step(&mut self, executed: &Executed) {
        let (pc, info) = (executed.function.pc(executed.value), &executed.function.info);
        self.end_step(Some(pc));
        let Ok(instruction) = decode(&self.code, pc, info.target, info.wave) else { return };
        self.exec = lanes_of(executed);
        if let Fields::Export(Export { valid_mask: true, done, .. }) = instruction.fields {
            self.valid_mask_export = (!done).then_some(self.steps.len());
        }
        let step = Step {
            pc,
            instruction: instruction.to_string(),
            active: self.exec >> self.lane & 1 != 0,
            operands: Vec::new(),
            reads: Vec::new(),
            changes: Vec::new(),
            taken: None,
            sample: None,
            causes: self.branches.governor().map(Cause::on).into_iter().collect(),
            spared: Vec::new(),
            stores: false,
        };
        let (exec, exec_writer) = (self.exec, self.provenance.exec_writer());
        self.running =
            Some(Running { instruction, exec, exec_writer, operands: Vec::new(), results: Vec::new(), step });
    }

    /// `next` is the pc that follows, if any does.
    fn end_step(&mut self, next: Option<u32>) {
        let Some(Running { instruction, operands, results, mut step, .. }) = self.running.take() else { return };
        let row = instruction.row();
        let sources: [_; 3] = std::array::from_fn(|index| (instruction.src[index], row.src[index]));
        step.operands = describe(&operands, &sources, self.lane);
        step.changes =
            describe(&results, &[(instruction.dst, row.dst), (instruction.sdst, OperandType::Mask)], self.lane);
        if let Some(next) = next {
            if let Transfer::Branch { .. } = instruction.transfer() {
                step.taken = Some(next != instruction.next_pc());
            }
            if let Some((decider, places)) = self.branches.advance(&self.code, &instruction, self.steps.len(), next) {
                let pc = self.steps.get(decider).map_or(step.pc, |decider| decider.pc);
                for &place in places {
                    if self.provenance.spare(place, decider, pc, ALL_LANES) >> self.lane & 1 != 0 {
                        step.spared.push((place, decider));
                    }
                }
            }
        }
        self.steps.push(step);
    }

    /// What a scalar operand of the running instruction was.
    fn scalar(&self, operand: Operand) -> u32 {
        let constant = operand.constant(OperandType::B32).map(|bits| bits as u32);
        constant.or_else(|| self.registers.get(&Place::of(operand, 0)?).copied()).unwrap_or(0)
    }

    /// The lane that a `v_readlane` or a `v_writelane` names.
    fn named_lane(&self, instruction: &Instruction) -> u32 {
        self.scalar(instruction.src[1]) % instruction.wave.lanes()
    }

    fn read(&mut self, place: Place, executed: &Executed) {
        // An index may have picked another register.
        let Some(&Running { instruction, exec, .. }) = self.running.as_ref().filter(|_| lanes_of(executed) != 0) else {
            return;
        };
        let (readers, reach, among) = match (place, instruction.opcode) {
            // The other lanes only keep what they have.
            (Place::Vgpr(_), Opcode::v_writelane_b32) => return,
            (Place::Vgpr(_), Opcode::v_readlane_b32) => (ALL_LANES, Reach::Wave, 1 << self.named_lane(&instruction)),
            (Place::Vgpr(_), Opcode::v_readfirstlane_b32) => {
                (ALL_LANES, Reach::Wave, 1 << (exec.trailing_zeros() % 64))
            }
            (Place::EXEC, _) if is_scalar(&instruction) => (ALL_LANES, reach(&instruction, place), ALL_LANES),
            (Place::EXEC, _) => (ALL_LANES, Reach::Lane, ALL_LANES),
            (_, Opcode::v_readlane_b32 | Opcode::v_writelane_b32) => (ALL_LANES, Reach::Lane, ALL_LANES),
            _ => (if is_scalar(&instruction) { ALL_LANES } else { exec }, reach(&instruction, place), ALL_LANES),
        };
        let bits = self.registers.get(&place).copied().unwrap_or(0);
        let keeps_lane_off = match place {
            Place::EXEC => exec >> self.lane & 1 == 0,
            // The halves of a mask are in an even register and the next.
            Place::Sgpr(number) if is_scalar(&instruction) => {
                let is_own_half = instruction.wave == WaveSize::Wave32 || u32::from(number % 2) == self.lane / 32;
                is_own_half && bits >> (self.lane % 32) & 1 == 0
            }
            _ => false,
        } && !is_inverted(&instruction, place);

        let Some(running) = &mut self.running else { return };
        if place != Place::EXEC || is_scalar(&instruction) {
            running.operands.push((place, bits));
        }
        for (step, lanes) in self.provenance.deciders(place).into_iter().filter(|(_, lanes)| lanes & among != 0) {
            let writers = lanes & among;
            running.step.causes.push(Cause { step, readers, reach, writers, through: Some(place), keeps_lane_off });
        }
    }

    fn write(&mut self, place: Place, executed: &Executed) {
        let bits = executed.arg(1, self.lane) as u32;
        let mut lanes = lanes_of(executed);
        let mut result = (lanes >> self.lane & 1 != 0).then_some((place, bits));
        if let (Some(Running { instruction, .. }), Place::Vgpr(number)) = (&self.running, place)
            && instruction.opcode == Opcode::v_writelane_b32
        {
            let lane = self.named_lane(instruction);
            lanes = 1 << lane;
            let written = if lane == self.lane { place } else { Place::VgprLane(number, lane) };
            result = Some((written, executed.arg(1, lane) as u32));
        }
        self.registers.insert(place, bits);
        let Some(running) = &mut self.running else { return self.entry.extend(result) };
        running.results.extend(result);
        if lanes != 0 {
            self.provenance.write(place, self.steps.len(), if let Place::Vgpr(_) = place { lanes } else { ALL_LANES });
        }
        // Under an index, only the register that was picked is spared.
        let is_named = Place::results_of(&running.instruction).any(|named| named == place);
        if let (Place::Vgpr(_), Some(decider), true) = (place, running.exec_writer, is_named || lanes != 0) {
            let off = !running.exec & !lanes & u64::MAX >> (64 - running.instruction.wave.lanes());
            if self.provenance.spare(place, decider, self.steps[decider].pc, off) >> self.lane & 1 != 0 {
                running.step.spared.push((place, decider));
            }
        }
    }

    fn write_exec(&mut self, executed: &Executed) {
        let lanes = lanes_of(executed);
        let halves = [(Place::EXEC, lanes as u32), (Place::Sgpr(sgpr::EXEC_HI), (lanes >> 32) as u32)];
        let halves = &halves[..executed.function.info.wave.lanes() as usize / 32];
        self.registers.extend(halves.iter().copied());
        match &mut self.running {
            Some(running) => {
                running.results.extend(halves);
                self.provenance.write_exec(&running.instruction, self.steps.len(), self.exec, lanes);
            }
            None => self.entry.extend(halves),
        }
    }

    fn access(&mut self, executed: &Executed) {
        let Executed { function, value, .. } = *executed;
        let (op, access) = (function.op(value), Access::from_attr(function.attr(value)));
        let Access { space, bytes, .. } = access;
        let Some(Running { step, results, .. }) = &mut self.running else { return };
        let address = |lane| executed.arg(1, lane) & if op == Op::Atomic { !(u64::from(bytes) - 1) } else { !0 };

        for lane in executed.lanes().filter(|_| op != Op::Store) {
            for (storer, storing_lane) in self.provenance.storers(space, address(lane), bytes, lane) {
                // The followed lane has causes of its own. Those of the others are merged, to keep them few.
                let is_own = lane == self.lane;
                let reach = if storing_lane == lane { Reach::Lane } else { Reach::Wave };
                let is_alike = |cause: &&mut Cause| {
                    let is_memory = matches!(cause.through, Some(Place::Memory(..)));
                    is_memory
                        && (cause.step, cause.reach, cause.readers == 1 << self.lane) == (Some(storer), reach, is_own)
                };
                match step.causes.iter_mut().find(is_alike) {
                    Some(cause) => {
                        cause.readers |= 1 << lane;
                        cause.writers |= 1 << storing_lane;
                    }
                    None => step.causes.push(Cause {
                        step: Some(storer),
                        readers: 1 << lane,
                        reach,
                        writers: 1 << storing_lane,
                        through: Some(Place::Memory(space, address(lane))),
                        keeps_lane_off: false,
                    }),
                }
            }
        }
        for lane in executed.lanes().filter(|_| op != Op::Load) {
            self.provenance.store(space, address(lane), bytes, self.steps.len(), lane);
        }

        let arg = |index| executed.arg(index, self.lane);
        if arg(0) == 0 {
            return;
        }
        if op != Op::Store && space == Space::Global {
            step.reads.push(arg(1));
        }
        let stored = |dword: usize| match op {
            Op::Atomic => {
                let [old, c, d] =
                    [executed.result(self.lane), arg(2), arg(3)].map(|bits| Known { ty: function.ty(value), bits });
                (atomic_update(access.atomic, old, c, d).bits >> (32 * dword)) as u32
            }
            _ => arg(2 + dword) as u32 & u32::MAX >> (32 - 8 * bytes.min(4)),
        };
        if op != Op::Load {
            step.stores |= matches!(space, Space::Global | Space::Gds);
            let place = |dword: usize| Place::Memory(space, address(self.lane).wrapping_add(4 * dword as u64));
            results.extend((0..access.dwords()).map(|dword| (place(dword), stored(dword))));
        }
    }
}

/// Whether the wave runs it as one, whatever EXEC is.
fn is_scalar(instruction: &Instruction) -> bool {
    matches!(instruction.row().category, Category::Scalar | Category::Program | Category::ScalarMemory)
}

/// Whether the instruction uses the complement of a mask.
fn is_inverted(instruction: &Instruction, place: Place) -> bool {
    let name = instruction.opcode.name();
    let inverted = match name {
        _ if name.contains("n1_") || name.starts_with("s_not") => instruction.src[0],
        _ if name.contains("n2_b") => instruction.src[1],
        _ if name.contains("n2_") => Operand::EXEC,
        _ => return false,
    };
    (0..OperandType::Mask.dwords(instruction.wave)).any(|dword| Place::of(inverted, dword) == Some(place))
}

/// The lanes in which one lane of an instruction looks at a register. A scalar register may hold a bit for each.
fn reach(instruction: &Instruction, place: Place) -> Reach {
    use Opcode::*;
    let name = instruction.opcode.name();
    if is_scalar(instruction) {
        let is_bitwise =
            ["s_mov", "s_and", "s_or", "s_xor", "s_not", "s_nand", "s_nor", "s_xnor", "s_cselect", "s_cbranch"];
        return match name {
            _ if name.starts_with("s_wqm") => Reach::Quad,
            _ if is_bitwise.iter().any(|start| name.starts_with(start)) && place != Place::Scc => Reach::Lane,
            _ => Reach::Wave,
        };
    }
    let is_first_source = Place::of(instruction.src[0], 0) == Some(place);
    match (instruction.fields, instruction.meaning()) {
        (_, Meaning::Image(op)) if op.kind == ImageOpKind::Lod || op.has_sampler() => {
            let has_own_level = op.level || op.level_zero || op.gradients;
            if has_own_level { Reach::Lane } else { Reach::Quad }
        }
        (Fields::Dpp(dpp), _) if is_first_source && matches!(dpp.control, DppControl::QuadPermute(_)) => Reach::Quad,
        (Fields::Dpp(_) | Fields::Dpp8(_), _) if is_first_source => Reach::Wave,
        _ => match instruction.opcode {
            v_permlane16_b32 | v_permlanex16_b32 | v_mbcnt_lo_u32_b32 | v_mbcnt_hi_u32_b32 if is_first_source => {
                Reach::Wave
            }
            ds_swizzle_b32 | ds_permute_b32 | ds_bpermute_b32 => Reach::Wave,
            _ => Reach::Lane,
        },
    }
}
