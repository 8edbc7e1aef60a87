//! Small structured constructs, for the code that one IR instruction becomes.

use rspirv::spirv::{LoopControl, Op as Spv};

use super::emitter::Vals;
use super::value::{CastScope, Val};
use super::writer::{Id, ModuleWriter};
use crate::ir::Word;

/// An `if` with no `else`, whose body is being written.
pub struct OpenIf {
    before: Id,
    merge: Id,
    scope: CastScope,
}

/// The two ways into the block after an `if`.
#[derive(Clone, Copy)]
pub struct Join {
    taken: Id,
    skipped: Id,
}

impl Join {
    /// `value` if the body ran, and otherwise `other`, which has its kind. Only phis may come between the join and this.
    pub fn choose<'w>(self, value: Val<'w>, other: Val<'w>) -> Val<'w> {
        value.writer.op(Spv::Phi, value.kind(), &[value.id(), self.taken, other.id(), self.skipped])
    }

    /// `value` if the body ran, and otherwise zero. Only phis may come between the join and this.
    pub fn or_zero(self, value: Val) -> Val {
        if value.bits() == Some(0) { value } else { self.choose(value, value.writer.zero(value.kind())) }
    }
}

/// A phi in a loop's header that still lacks its operand for the back edge.
pub struct OpenPhi<'w> {
    pub value: Val<'w>,
    position: usize,
}

impl OpenPhi<'_> {
    /// `next` has the phi's kind.
    pub fn close(&self, next: Val) {
        self.value.writer.patch(self.position, next.id());
    }
}

impl ModuleWriter {
    pub fn jump(&self, label: Id) {
        self.inst(Spv::Branch, &[label]);
    }

    pub fn begin_if(&self, condition: Val) -> OpenIf {
        let before = self.label();
        let body = self.fresh();
        let merge = self.fresh();
        self.inst(Spv::SelectionMerge, &[merge, 0]);
        self.inst(Spv::BranchConditional, &[condition.id(), body, merge]);
        self.begin_block(body);
        OpenIf { before, merge, scope: self.open_scope() }
    }

    pub fn end_if(&self, open: OpenIf) -> Join {
        let taken = self.label();
        self.jump(open.merge);
        self.leave_if(&open);
        Join { taken, skipped: open.before }
    }

    /// Ends an `if` whose body has ended its last block itself.
    pub fn leave_if(&self, open: &OpenIf) {
        self.close_scope(open.scope);
        self.begin_block(open.merge);
    }

    /// Runs `body` where the condition holds.
    pub fn when(&self, condition: Val, body: impl FnOnce()) {
        match condition.bits() {
            Some(0) => {}
            Some(_) => body(),
            None => {
                let open = self.begin_if(condition);
                body();
                self.end_if(open);
            }
        }
    }

    /// What `body` gives where the condition holds, and zero elsewhere.
    pub fn when_or_zero<'w>(&'w self, condition: Val, body: impl FnOnce() -> Val<'w>) -> Val<'w> {
        if condition.is(self.bool(true)) {
            return body();
        }
        let open = self.begin_if(condition);
        let value = body();
        self.end_if(open).or_zero(value)
    }

    /// `when_or_zero`, for several values.
    pub fn when_or_zeros<'w>(&'w self, condition: Val, body: impl FnOnce() -> Vals<'w>) -> Vals<'w> {
        if condition.is(self.bool(true)) {
            return body();
        }
        let open = self.begin_if(condition);
        let mut values = body();
        let join = self.end_if(open);
        for value in &mut values {
            *value = join.or_zero(*value);
        }
        values
    }

    /// Runs one of two bodies. Each gives a value, or neither does.
    pub fn branch<'w>(
        &'w self,
        condition: Val,
        then: impl FnOnce() -> Option<Val<'w>>,
        otherwise: impl FnOnce() -> Option<Val<'w>>,
    ) -> Option<Val<'w>> {
        let first = self.fresh();
        let second = self.fresh();
        let merge = self.fresh();
        let scope = self.open_scope();
        self.inst(Spv::SelectionMerge, &[merge, 0]);
        self.inst(Spv::BranchConditional, &[condition.id(), first, second]);
        let end_arm = |next| {
            let last = self.label();
            self.jump(merge);
            self.close_scope(scope);
            self.begin_block(next);
            last
        };
        self.begin_block(first);
        let a = then();
        let first_end = end_arm(second);
        let b = otherwise();
        // Both values of a phi have one kind, and the cast has to be written inside the arm.
        let b = a.zip(b).map(|(a, b)| b.cast(a.kind()));
        let second_end = end_arm(merge);
        let (a, b) = a.zip(b)?;
        Some(self.op(Spv::Phi, a.kind(), &[a.id(), first_end, b.id(), second_end]))
    }

    /// `branch`, for bodies that give a value.
    pub fn either<'w>(
        &'w self,
        condition: Val<'w>,
        then: impl FnOnce() -> Val<'w>,
        otherwise: impl FnOnce() -> Val<'w>,
    ) -> Val<'w> {
        self.branch(condition, || Some(then()), || Some(otherwise())).unwrap_or(condition)
    }

    pub fn open_phi<'w>(&'w self, first: Val<'w>, before: Id, latch: Id) -> OpenPhi<'w> {
        let value = self.op(Spv::Phi, first.kind(), &[first.id(), before, 0, latch]);
        OpenPhi { value, position: self.position() - 2 }
    }

    /// Runs `body` at least once. It gives the next state, and whether to run again. The result is the last state.
    pub fn repeat<'w, const N: usize>(
        &'w self,
        first: [Val<'w>; N],
        body: impl FnOnce([Val<'w>; N]) -> ([Val<'w>; N], Val<'w>),
    ) -> [Val<'w>; N] {
        self.repeat_with(LoopControl::NONE, first, body)
    }

    /// `repeat`, with a hint for the driver.
    pub fn repeat_with<'w, const N: usize>(
        &'w self,
        control: LoopControl,
        first: [Val<'w>; N],
        body: impl FnOnce([Val<'w>; N]) -> ([Val<'w>; N], Val<'w>),
    ) -> [Val<'w>; N] {
        let before = self.label();
        let [header, start, latch, merge] = [(); 4].map(|()| self.fresh());
        self.jump(header);
        self.begin_block(header);
        let phis = first.map(|value| self.open_phi(value, before, latch));
        self.inst(Spv::LoopMerge, &[merge, latch, control.bits()]);
        self.jump(start);
        self.begin_block(start);
        let (mut next, again) = body(phis.each_ref().map(|phi| phi.value));
        for (phi, next) in phis.iter().zip(&mut next) {
            *next = next.cast(phi.value.kind());
            phi.close(*next);
        }
        self.jump(latch);
        self.begin_block(latch);
        self.inst(Spv::BranchConditional, &[again.id(), header, merge]);
        self.begin_block(merge);
        next
    }
}
