//! Atomic updates through a pointer. Like the guest's, they order no other access.

use rspirv::spirv::{Capability, MemorySemantics, Op as Spv, Scope};
use smallvec::SmallVec;

use super::value::{Kind, Val};
use super::writer::{Id, Writer};
use super::{Feature, Note};
use crate::ir::attr::AtomicOp;
use crate::ir::{Word, expand};

const RELAXED: MemorySemantics = MemorySemantics::empty();

impl Writer {
    /// An atomic instruction on an integer as wide as the `values`.
    pub fn atomic_op<'w>(
        &'w self,
        op: Spv,
        pointer: Id,
        scope: Scope,
        order: MemorySemantics,
        values: &[Val],
    ) -> Val<'w> {
        let kind = self.integer(values[0].ty());
        if kind == Kind::Long {
            self.require(Capability::Int64Atomics, Feature::Int64Atomics);
        }
        let mut operands =
            SmallVec::<[Id; 6]>::from_slice(&[pointer, self.uint(scope as u32).id(), self.uint(order.bits()).id()]);
        operands.extend((op == Spv::AtomicCompareExchange).then(|| self.uint(RELAXED.bits()).id()));
        operands.extend(values.iter().map(|value| value.cast(kind).id()));
        self.op(op, kind, &operands)
    }

    /// Any of the IR's atomics. Gives the old value.
    pub fn atomic<'w>(&'w self, op: AtomicOp, pointer: Id, scope: Scope, c: Val<'w>, d: Val<'w>) -> Val<'w> {
        let compare_swap = |new, old| self.atomic_op(Spv::AtomicCompareExchange, pointer, scope, RELAXED, &[new, old]);
        let native = match op {
            AtomicOp::CompareSwap => return compare_swap(c, d),
            AtomicOp::Swap => Spv::AtomicExchange,
            AtomicOp::Add => Spv::AtomicIAdd,
            AtomicOp::Sub => Spv::AtomicISub,
            AtomicOp::SMin => Spv::AtomicSMin,
            AtomicOp::UMin => Spv::AtomicUMin,
            AtomicOp::SMax => Spv::AtomicSMax,
            AtomicOp::UMax => Spv::AtomicUMax,
            AtomicOp::And => Spv::AtomicAnd,
            AtomicOp::Or => Spv::AtomicOr,
            AtomicOp::Xor => Spv::AtomicXor,
            _ => {
                let order = [scope as u32, RELAXED.bits()].map(|word| self.uint(word).id());
                let first = self.op(Spv::AtomicLoad, self.integer(c.ty()), &[pointer, order[0], order[1]]);
                let [old] = self.repeat([first], |[guess]| {
                    let seen = compare_swap(expand::atomic_update(op, guess, c, d), guess);
                    ([seen], seen.ne(guess))
                });
                return old;
            }
        };
        self.atomic_op(native, pointer, scope, RELAXED, &[c])
    }

    /// Sets the `bits` of a dword to those of `value`, while other threads may set the rest.
    pub fn merge_atomically<'w>(&'w self, pointer: Id, scope: Scope, bits: Val<'w>, value: Val<'w>) {
        self.atomic_op(Spv::AtomicAnd, pointer, scope, RELAXED, &[bits.not()]);
        self.atomic_op(Spv::AtomicOr, pointer, scope, RELAXED, &[value.and(bits)]);
    }

    /// Runs `update`, which gives a b64, while holding a lock in workgroup memory. The lock is taken and freed in one
    /// turn of the loop, so a lane never waits for another of its own subgroup.
    pub fn with_lock<'w>(&'w self, lock: Id, update: impl FnOnce() -> Val<'w>) -> Val<'w> {
        self.note(Note::LockedAtomics);
        let set = |value, order| {
            let order = order | MemorySemantics::WORKGROUP_MEMORY;
            self.atomic_op(Spv::AtomicExchange, lock, Scope::Workgroup, order, &[self.uint(value)])
        };
        let [result] = self.repeat([self.zero(Kind::Pair)], |_| {
            let taken = set(1, MemorySemantics::ACQUIRE).eq(0);
            let result = self.when_or_zero(taken, || {
                let result = update();
                set(0, MemorySemantics::RELEASE);
                result
            });
            ([result], taken.not())
        });
        result
    }
}
