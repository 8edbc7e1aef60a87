//! The `watch` ops through which a debugger follows guest instructions. Only `lift_watched` makes them.

use smallvec::SmallVec;

use super::Lifter;
use super::ssa::RegisterSlot;
use crate::guest::group::GroupWord;
use crate::guest::target::Launching;
use crate::ir::attr::{Input, Watched};
use crate::ir::stage::StageInput;
use crate::ir::{Function, Op, Sym, Type, Value, Word};
use crate::isa::{self, Instruction, Operand, sgpr};

/// The registers that have been read and written since the last `watch` ops.
#[derive(Default)]
pub struct Touches {
    reads: Vec<(RegisterSlot, Option<Value>)>,
    /// Each with the lanes that it writes.
    writes: Vec<(RegisterSlot, Option<Value>, Value)>,
    /// What has to hold for an access to count. Each is noted with that.
    condition: Option<Value>,
}

impl Touches {
    #[cold]
    pub fn read(&mut self, slot: RegisterSlot) {
        let is_own_result = self.writes.iter().any(|write| write.0 == slot);
        if self.condition != Some(Function::FALSE) && !is_own_result && !self.reads.contains(&(slot, self.condition)) {
            self.reads.push((slot, self.condition));
        }
    }

    #[cold]
    pub fn write(&mut self, slot: RegisterSlot, mask: Value) {
        self.writes.retain(|&(other, condition, _)| (other, condition) != (slot, self.condition));
        self.writes.push((slot, self.condition, mask));
    }
}

impl<'b> Lifter<'b> {
    /// Says which thread, vertex or pixel each lane holds.
    pub(super) fn watch_start(&mut self) {
        if self.touches.is_some() {
            let b = self.b;
            let info = b.function().info;
            let vertex = || [StageInput::VertexIndex, StageInput::InstanceIndex].map(|input| b.stage_input(input));
            let (live, identity) = match (info.launching(), info.group) {
                (Launching::InWorkgroup, None) => (b.input(Input::HasThread, 0), Vec::new()),
                (Launching::InWorkgroup, Some(shape)) => {
                    // Only so many of a group's threads, from the first, have a vertex.
                    let vertices = b.group_word(GroupWord::Primitives).mul(shape.vertices);
                    (b.input(Input::HasThread, 0), [&vertex()[..], &[vertices]].concat())
                }
                (Launching::Alone, _) => (b.stage_input(StageInput::Live), vertex().to_vec()),
                (Launching::InQuads, _) => {
                    let place = [0, 1, 2].map(StageInput::FragCoord).into_iter().chain([StageInput::Layer]);
                    (b.stage_input(StageInput::Live), place.map(|input| b.stage_input(input)).collect())
                }
            };
            self.watch(Watched::Start, 0, live, &identity);
        }
    }

    /// Does `work` for an instruction, and reports what that reads and writes.
    #[inline]
    pub(super) fn watched<T>(&mut self, instruction: &Instruction, work: impl FnOnce(&mut Self) -> T) -> T {
        let before =
            self.touches.is_some().then(|| self.touching_if(Function::FALSE, |this| this.watch_step(instruction)));
        let result = work(self);
        if let Some((exec, old)) = before {
            self.watch_touches();
            self.touching_if(Function::FALSE, |this| this.watch_nan(instruction, exec, old));
        }
        result
    }

    /// To a debugger, `work` reads and writes registers only if the uniform `condition` holds.
    #[inline]
    pub(super) fn touching_if<T>(&mut self, condition: Value, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.touches.as_mut().map(|touches| touches.condition.replace(condition));
        let result = work(self);
        if let (Some(touches), Some(outer)) = (&mut self.touches, outer) {
            touches.condition = outer;
        }
        result
    }

    /// Gives EXEC, and the destination if it is a VGPR.
    #[cold]
    fn watch_step(&mut self, instruction: &Instruction) -> (Sym<'b>, Option<Sym<'b>>) {
        let exec = self.exec();
        self.watch(Watched::Step, 0, exec, &[]);
        let old = if let Operand::Vgpr(number) = instruction.dst { Some(self.whole_vgpr(number)) } else { None };
        (exec, old)
    }

    /// Reports the reads first, so that a debugger still has the values that they got.
    pub(super) fn watch_touches(&mut self) {
        let Some(Touches { reads, writes, .. }) = self.touches.as_mut().map(std::mem::take) else { return };
        let b = self.b;
        for (slot, condition) in reads {
            let (what, index) = match (slot, slot.as_vgpr()) {
                (_, Some(number)) => (Watched::ReadVgpr, number),
                (RegisterSlot::SCC, _) => (Watched::ReadScc, 0),
                (RegisterSlot::EXEC, _) => (Watched::ReadSgpr, sgpr::EXEC_LO),
                (RegisterSlot(number), _) if usize::from(number) < sgpr::COUNT && number != u16::from(sgpr::NULL) => {
                    (Watched::ReadSgpr, number as u8)
                }
                _ => continue,
            };
            self.watch(what, index, b.sym(condition.unwrap_or(Function::TRUE)), &[]);
        }
        for (slot, condition, mask) in writes {
            let mask = condition.map_or(b.sym(mask), |condition| b.sym(mask).and(b.sym(condition)));
            let value = b.sym(self.ssa.read(b, slot));
            match (slot, slot.as_vgpr()) {
                (_, Some(number)) => self.watch(Watched::Vgpr, number, mask, &[value]),
                (RegisterSlot::SCC, _) => self.watch(Watched::Scc, 0, mask, &[value.to_b32()]),
                (RegisterSlot::MODE, _) => self.watch(Watched::Mode, 0, mask, &[value]),
                (RegisterSlot::EXEC, _) => self.watch(Watched::Exec, 0, value, &[]),
                (RegisterSlot(number), _) if usize::from(number) < sgpr::COUNT => {
                    self.watch(Watched::Sgpr, number as u8, mask, &[value])
                }
                _ => {}
            }
        }
    }

    /// Only a float result counts, since small negative integers have the bits of NaNs too.
    #[cold]
    fn watch_nan(&mut self, instruction: &Instruction, exec: Sym<'b>, old: Option<Sym<'b>>) {
        let (Operand::Vgpr(number), Some(old)) = (instruction.dst, old) else { return };
        let b = self.b;
        let new = self.whole_vgpr(number);
        let half_is_nan = |shift| b.b32(0x7c00).ult(new.field(shift, 15));
        // One half keeps whatever it held.
        let half_became_nan = |shift| half_is_nan(shift).and(new.field(shift, 16).ne(old.field(shift, 16)));
        let is_nan = match instruction.row().dst {
            isa::OperandType::F16 => half_became_nan(0).or(half_became_nan(16)),
            isa::OperandType::F16x2 => half_is_nan(0).or(half_is_nan(16)),
            isa::OperandType::F32 => b.b32(f32::INFINITY.to_bits()).ult(new.field(0, 31)),
            isa::OperandType::F64 => {
                let magnitude = new.pack(self.whole_vgpr(number.wrapping_add(1)).field(0, 31));
                b.b64(f64::INFINITY.to_bits()).ult(magnitude)
            }
            _ => return,
        };
        self.watch(Watched::Nan, 0, exec.and(is_nan), &[]);
    }

    fn watch(&self, what: Watched, index: u8, mask: Sym<'b>, words: &[Sym<'b>]) {
        let args: SmallVec<[Value; 4]> = [mask].iter().chain(words).map(|arg| arg.value).collect();
        self.b.push(Op::Watch, Type::Void, what.attr(index), &args);
    }
}
