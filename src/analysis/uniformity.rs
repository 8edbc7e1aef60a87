//! Which values are the same in all lanes that run together. Those lanes take every branch as one, so only data
//! makes a value vary. A varying bool is a lane mask.

use super::Uses;
use crate::entity::Table;
use crate::ir::attr::{Access, BufferAccess, BufferKind, Input, Space};
use crate::ir::image::ImageAccess;
use crate::ir::reduction::{Reach, Reduction};
use crate::ir::stage::StageInput;
use crate::ir::{Block, Function, Op, Value};

/// How many values are looked at to show that a quad has only one.
const MAX_QUAD_STEPS: usize = 64;

/// After so many sweeps, what is still missed is followed from use to use.
const MAX_SWEEPS: usize = 3;

#[derive(PartialEq)]
pub struct Uniformity {
    varying: Table<Value, bool>,
    unmasked: Vec<Value>,
}

impl Uniformity {
    pub fn new(function: &Function) -> Self {
        Self::without_masks_of(function, &[])
    }

    /// As if these loads, which are sorted, had the mask `true`.
    pub fn without_masks_of(function: &Function, loads: &[Value]) -> Self {
        let mut this = Self { varying: function.table(false), unmasked: loads.to_vec() };
        // A sweep sees each operand before its user, except on back edges. So only a phi can be missed, and then
        // whatever depends on it. Another sweep or two find that in most loops, and cost less than lists of uses.
        let mut work = Vec::new();
        let mut start = Block(0);
        for _ in 0..MAX_SWEEPS {
            for block in (start.0..function.blocks.len() as u32).map(Block) {
                for value in function.values_in(block) {
                    if this.is_uniform(value) && this.varies(function, value) {
                        this.varying[value] = true;
                    }
                }
            }
            let phis = function.blocks.values().iter().flat_map(|block| &block.phis).copied();
            work = phis.filter(|&phi| this.is_uniform(phi) && this.varies(function, phi)).collect();
            let Some(&first) = work.first() else { break };
            start = function.block(first);
        }
        if !work.is_empty() {
            let uses = Uses::new(function);
            while let Some(value) = work.pop() {
                if this.is_uniform(value) && this.varies(function, value) {
                    this.varying[value] = true;
                    work.extend(uses.of(value));
                }
            }
        }
        this
    }

    #[inline]
    pub fn is_uniform(&self, value: Value) -> bool {
        !self.varying[value]
    }

    /// Whether the four lanes of each quad surely have one value, which may be newer than the analysis.
    pub fn is_the_same_in_a_quad(&self, function: &Function, value: Value) -> bool {
        let mut pending = vec![value];
        for _ in 0..MAX_QUAD_STEPS {
            let Some(value) = pending.pop() else { return true };
            let op = function.op(value);
            let is_the_primitives = matches!(
                function.stage_input(value),
                Some(StageInput::Flat { .. } | StageInput::PerVertex { .. } | StageInput::Layer)
            );
            if matches!(op, Op::Const | Op::ReadFirst) || is_the_primitives || self.varying.get(value) == Some(&false) {
                continue;
            }
            let reads_memory = op == Op::Load && {
                let access = Access::from_attr(function.attr(value));
                matches!(access.space, Space::Global | Space::Buffer) && !access.coherent
            };
            if !(op.is_arithmetic() || op == Op::Extract || reads_memory) {
                return false;
            }
            pending.extend(function.args(value));
        }
        false
    }

    #[inline(always)]
    fn varies(&self, function: &Function, value: Value) -> bool {
        let op = function.op(value);
        if op.is_arithmetic() || matches!(op, Op::Phi | Op::Extract) {
            self.has_varying_operand(function, value)
        } else {
            self.varies_by_its_op(function, value)
        }
    }

    #[inline(always)]
    fn has_varying_operand(&self, function: &Function, value: Value) -> bool {
        function.args(value).iter().any(|&arg| self.varying[arg])
    }

    fn varies_by_its_op(&self, function: &Function, value: Value) -> bool {
        match function.op(value) {
            Op::Any | Op::AnyLocal | Op::Ballot | Op::ReadLane | Op::ReadFirst => false,
            Op::Reduce => Reduction::from_attr(function.attr(value)).reach != Reach::Wave,
            Op::LaneBit
            | Op::WriteLane
            | Op::ReadSlot
            | Op::WriteSlot
            | Op::StageInput
            | Op::Atomic
            | Op::BufferAtomic => true,
            Op::BufferLoad if BufferAccess::from_attr(function.attr(value)).kind != BufferKind::Scalar => true,
            // The CPU runs an image op lane by lane, but one that is bound to a view is like a load.
            op if op.is_image() && (op != Op::ImageRead || !ImageAccess::from_attr(function.attr(value)).bound) => true,
            Op::Input => !Input::from_attr(function.attr(value)).0.is_uniform(),
            Op::Load | Op::Store if Access::from_attr(function.attr(value)).space.is_private() => true,
            Op::Load | Op::ImageRead if self.unmasked.binary_search(&value).is_ok() => {
                function.args(value)[1..].iter().any(|&arg| !self.is_uniform(arg))
            }
            _ => self.has_varying_operand(function, value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Builder, Info};

    #[test]
    fn every_lane_stores_to_its_own_scratch() {
        let builder = Builder::new(Function::new(Info::default(), 4));
        builder.function_mut().add_block();
        builder.store(Access::new(Space::Scratch, 4), builder.bool(true), builder.b32(0), &[builder.b32(1)]);
        builder.exit(Op::Return, 0, &[], &[]);
        let function = builder.finish();
        let store = function.values().find(|&value| function.op(value) == Op::Store).unwrap();
        assert!(!Uniformity::new(&function).is_uniform(store));
    }
}
