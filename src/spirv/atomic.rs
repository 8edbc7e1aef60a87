//! Atomic updates through a pointer. Like the guest's, they order no other access.

use rspirv::spirv::{Capability, MemorySemantics, Op as Spv, Scope};
use smallvec::SmallVec;

use super::value::{Val, ValKind};
use super::writer::{Id, ModuleWriter};
use super::{Feature, Note};
use crate::ir::attr::AtomicOp;
use crate::ir::{Word, expand};

const RELAXED: MemorySemantics = MemorySemantics::empty();

impl ModuleWriter {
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
        if kind == ValKind::Long {
            self.require(Capability::Int64Atomics, Feature::Int64Atomics);
        }
        let mut operands =
            SmallVec::<[Id; 6]>::from_slice(&[pointer, self.uint(scope as u32).id(), self.uint(order.bits()).id()]);
        if op == Spv::AtomicCompareExchange {
            // It takes a second ordering, for when the comparison fails.
            operands.push(self.uint(RELAXED.bits()).id());
        }
        operands.extend(values.iter().map(|value| value.cast(kind).id()));
        self.op(op, kind, &operands)
    }

    /// A load that no compiler may drop or move out of a loop. A `Volatile` operand would do in Vulkan, but SPIRV-Cross
    /// leaves it out of Metal.
    pub fn atomic_load(&self, kind: ValKind, pointer: Id, scope: Scope) -> Val<'_> {
        self.op(Spv::AtomicLoad, kind, &[pointer, self.uint(scope as u32).id(), self.uint(RELAXED.bits()).id()])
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
                // SPIR-V has no instruction for the rest, so a compare-and-swap is tried until no other thread has
                // come between the read and the write.
                let first = self.atomic_load(self.integer(c.ty()), pointer, scope);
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

    /// An atomic on one or two dwords of workgroup memory, under a lock there. Gives the old value.
    ///
    /// Each turn of the loop takes the lock and frees it with no branch between: a lane that did not get it applies
    /// operands that change nothing. A driver could move a branch's body behind the loop, and a lane would then wait
    /// there, lock in hand, for others of its subgroup that spin.
    pub fn locked_atomic<'w>(&'w self, op: AtomicOp, lock: Id, dwords: &[Id], c: Val<'w>, d: Val<'w>) -> Val<'w> {
        self.note(Note::LockedAtomics);
        let apply =
            |op, pointer, order, operand: Val<'w>| self.atomic_op(op, pointer, Scope::Workgroup, order, &[operand]);
        let [acquire, release] =
            [MemorySemantics::ACQUIRE, MemorySemantics::RELEASE].map(|order| order | MemorySemantics::WORKGROUP_MEMORY);
        let [old] = self.repeat([self.zero(if dwords.len() == 2 { ValKind::Pair } else { ValKind::Uint })], |_| {
            let was_locked = apply(Spv::AtomicOr, lock, acquire, self.uint(1));
            // This is all ones in the one lane that got the lock, and zero in the others.
            let own_bits = was_locked.sub(1);
            let halves: SmallVec<[Val; 2]> =
                dwords.iter().map(|&dword| self.atomic_load(ValKind::Uint, dword, Scope::Workgroup)).collect();
            let old = if let [low, high] = halves[..] { low.pack(high) } else { halves[0] };
            let new = expand::atomic_update(op, old, c, d);
            let new_halves = if dwords.len() == 2 { [new.lo(), new.hi()] } else { [new; 2] };
            // An exclusive or with the difference writes the new value in that lane, and nothing in the others.
            for ((&dword, old), new) in dwords.iter().zip(halves).zip(new_halves) {
                apply(Spv::AtomicXor, dword, RELAXED, old.xor(new).and(own_bits));
            }
            // Only the lane that found the lock at 0 clears it. The others go round again.
            apply(Spv::AtomicAnd, lock, release, was_locked);
            ([old], was_locked.ne(0))
        });
        old
    }
}
