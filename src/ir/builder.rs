//! Appends instructions to a function.

use std::cell::{Cell, Ref, RefCell, RefMut};

use smallvec::{SmallVec, smallvec};

use super::attr::{Access, Input};
use super::{Block, Folded, Function, Known, Op, OpSet, Type, Value, Word, eval};
use crate::limits;

/// Owns a function while code is added to it. It folds immediates, logic on bools, decided selects and halves of a
/// `pack`. Other logic on integers stays as it is, since `mask_bits` needs the two halves of a mask to look alike.
pub struct Builder {
    function: RefCell<Function>,
    block: Cell<Block>,
    pc: Cell<u32>,
}

/// A value that knows its builder, so that arithmetic on it appends instructions.
#[derive(Clone, Copy)]
pub struct Sym<'b> {
    pub builder: &'b Builder,
    pub value: Value,
}

impl Builder {
    pub fn new(function: Function) -> Self {
        Self { function: RefCell::new(function), block: Cell::default(), pc: Cell::default() }
    }

    pub fn finish(self) -> Function {
        self.function.into_inner()
    }

    /// Drop the borrow before building anything.
    #[inline]
    pub fn function(&self) -> Ref<'_, Function> {
        self.function.borrow()
    }

    #[inline]
    pub fn function_mut(&self) -> RefMut<'_, Function> {
        self.function.borrow_mut()
    }

    pub fn set_block(&self, block: Block) {
        self.block.set(block);
    }

    pub fn block(&self) -> Block {
        self.block.get()
    }

    #[inline]
    pub fn set_pc(&self, pc: u32) {
        self.pc.set(pc);
    }

    #[inline]
    pub fn sym(&self, value: Value) -> Sym<'_> {
        Sym { builder: self, value }
    }

    #[inline]
    pub fn b32(&self, bits: u32) -> Sym<'_> {
        self.sym(Function::ZERO).b32(bits)
    }

    pub fn b64(&self, bits: u64) -> Sym<'_> {
        self.sym(Function::ZERO).b64(bits)
    }

    #[inline]
    pub fn bool(&self, value: bool) -> Sym<'_> {
        self.sym(if value { Function::TRUE } else { Function::FALSE })
    }

    /// Appends any instruction.
    pub fn push(&self, op: Op, ty: Type, attr: u32, args: &[Value]) -> Sym<'_> {
        let mut function = self.function.borrow_mut();
        if (ty == Type::Bool || op == Op::Select && function.op(args[0]) == Op::Const)
            && let Some(folded) = function.fold_logic(op, args)
        {
            drop(function);
            return self.build_folded(ty, folded);
        }
        if let Some(value) = fold(&mut function, op, ty, attr, args) {
            return self.sym(value);
        }
        let value = function.create(op, ty, attr, args, self.block.get(), self.pc.get());
        function.blocks[self.block.get()].insts.push(value);
        self.sym(value)
    }

    fn build_folded(&self, ty: Type, folded: Folded<Value>) -> Sym<'_> {
        match folded {
            Folded::Filled(truth) => self.sym(Function::ZERO).constant(ty, ty.fill(truth)),
            Folded::Same(value) => self.sym(value),
            Folded::Not(value) => self.sym(value).not(),
        }
    }

    pub fn input(&self, input: Input, index: u32) -> Sym<'_> {
        self.push(Op::Input, input.ty(), input.attr(index), &[])
    }

    /// Gives each dword that was read.
    pub fn load<'b>(&'b self, access: Access, mask: Sym<'b>, address: Sym<'b>) -> SmallVec<[Sym<'b>; 4]> {
        let ty = if access.dwords() > 1 { Type::Tuple } else { Type::B32 };
        let loaded = self.push(Op::Load, ty, access.attr(), &[mask.value, address.value]);
        if ty == Type::B32 {
            return smallvec![loaded];
        }
        (0..access.dwords() as u32).map(|index| loaded.extract(index)).collect()
    }

    pub fn store(&self, access: Access, mask: Sym<'_>, address: Sym<'_>, data: &[Sym<'_>]) {
        let args: SmallVec<[Value; 6]> = [mask, address].iter().chain(data).map(|arg| arg.value).collect();
        self.push(Op::Store, Type::Void, access.attr(), &args);
    }

    /// Ends the current block. The caller adds phi operands for the new edges.
    pub fn exit(&self, op: Op, attr: u32, args: &[Value], succs: &[Block]) {
        self.push(op, Type::Void, attr, args);
        for &succ in succs {
            self.function.borrow_mut().add_edge(self.block.get(), succ);
        }
    }
}

#[inline]
fn fold(function: &mut Function, op: Op, ty: Type, attr: u32, args: &[Value]) -> Option<Value> {
    match (op, args) {
        (Op::Lo | Op::Hi, &[whole]) if function.op(whole) == Op::Pack => {
            return Some(function.arg(whole, usize::from(op == Op::Hi)));
        }
        (Op::Pack, &[low, high]) => {
            if let Some([whole]) = function.matches(low, Op::Lo)
                && function.matches(high, Op::Hi) == Some([whole])
            {
                return Some(whole);
            }
        }
        _ => {}
    }
    function.fold_immediates(op, ty, attr, args)
}

impl Function {
    /// Whether the ops that compute a float show that it is no signaling NaN.
    pub fn is_quiet_float(&self, mut value: Value) -> bool {
        // An operand's modifiers are an `fabs` and an `fneg`, and `simplify` leaves no longer chain.
        for _ in 0..2 {
            if self.op(value).changes_only_sign() {
                value = self.arg(value, 0);
            }
        }
        self.op(value).gives_quiet_float()
    }

    /// The result of an arithmetic op whose operands are all immediates.
    #[inline]
    pub fn fold_immediates(&mut self, op: Op, ty: Type, attr: u32, args: &[Value]) -> Option<Value> {
        (args.iter().all(|&arg| self.op(arg) == Op::Const) && op.is_arithmetic())
            .then(|| self.evaluate(op, ty, attr, args))
    }

    #[inline(never)]
    fn evaluate(&mut self, op: Op, ty: Type, attr: u32, args: &[Value]) -> Value {
        let mut known = [Known::new(Type::Bool, 0); 3];
        for (known, &arg) in known.iter_mut().zip(args) {
            *known = Known { ty: self.ty(arg), bits: self.bits(arg).unwrap_or_default() };
        }
        self.constant(ty, eval::eval(op, ty, attr, &known[..args.len()]))
    }

    /// Offers every instruction that `wanted` picks to `replacement`, which builds code in its place and returns the
    /// value that stands for it, or `None` to keep it after that code. Replacements are offered in turn. One of type
    /// void or tuple is dropped for any `Some`, so the `extract`s of a tuple must be replaced too.
    ///
    /// Once the function is past the limit on values, nothing more is offered, and it is only fit to be refused.
    pub fn rewrite(
        &mut self,
        mut wanted: impl FnMut(&Function, Value) -> bool,
        mut replacement: impl for<'b> FnMut(Sym<'b>) -> Option<Sym<'b>>,
    ) {
        let has_site = |&block: &Block| self.blocks[block].insts.iter().any(|&value| wanted(self, value));
        let Some(first) = self.blocks.keys().find(has_site) else { return };
        // Nothing changes before the first site, unless the caller has left identities.
        let unchanged = if self.may_have(OpSet::of(&[Op::Identity])) { 0 } else { first.0 as usize };
        let blocks = self.blocks.keys().skip(unchanged);
        let builder = Builder::new(std::mem::take(self));
        // The next instruction is on top. The flag says that it has been offered already.
        let mut pending: Vec<(Value, bool)> = Vec::with_capacity(64);
        for block in blocks {
            builder.set_block(block);
            let mut function = builder.function_mut();
            let mut listed = std::mem::take(&mut function.blocks[block].insts);
            pending.extend(listed.iter().rev().map(|&value| (value, false)));
            listed.clear();
            while let Some((value, offered)) = pending.pop() {
                function.resolve_args(value);
                if function.op(value) == Op::Identity {
                    continue;
                }
                if offered || !wanted(&function, value) || !limits::VALUES.allows(function.value_count()) {
                    listed.push(value);
                    continue;
                }
                // The builder appends to the block, and what it adds there becomes pending.
                let start = listed.len();
                function.blocks[block].insts = listed;
                builder.set_pc(function.pc(value));
                drop(function);
                let new = replacement(builder.sym(value));
                function = builder.function_mut();
                match new {
                    None => pending.push((value, true)),
                    Some(new) if new.value != value && function.ty(new.value) == function.ty(value) => {
                        function.replace_all_uses(value, new.value);
                    }
                    Some(_) => {}
                }
                listed = std::mem::take(&mut function.blocks[block].insts);
                pending.extend(listed[start..].iter().rev().map(|&value| (value, false)));
                listed.truncate(start);
            }
            function.blocks[block].insts = listed;
        }
        *self = builder.finish();
        self.resolve_phis();
    }
}

impl<'b> Sym<'b> {
    #[inline]
    pub fn op(self) -> Op {
        self.builder.function().op(self.value)
    }

    #[inline]
    pub fn attr(self) -> u32 {
        self.builder.function().attr(self.value)
    }

    #[inline]
    pub fn arg(self, index: usize) -> Self {
        self.builder.sym(self.builder.function().arg(self.value, index))
    }

    pub fn args(self) -> SmallVec<[Self; 4]> {
        self.builder.function().args(self.value).iter().map(|&arg| self.builder.sym(arg)).collect()
    }

    /// Like `or`, but folded for integers too.
    pub fn folded_or(self, other: Self) -> Self {
        let folded = self.builder.function().fold_logic(Op::Or, &[self.value, other.value]);
        folded.map_or_else(|| self.or(other), |folded| self.builder.build_folded(self.ty(), folded))
    }

    pub fn extract(self, index: u32) -> Self {
        Self::emit(Op::Extract, Type::B32, index, &[self])
    }

    pub fn any(self) -> Self {
        Self::emit(Op::Any, Type::Bool, 0, &[self])
    }

    /// The low (0) or high (1) 32 lanes of a mask, as bits.
    pub fn ballot(self, half: u32) -> Self {
        Self::emit(Op::Ballot, Type::B32, half, &[self])
    }

    pub fn shuffle(self, lane: Self) -> Self {
        Self::emit(Op::Shuffle, self.ty(), 0, &[self, lane])
    }
}

impl Word for Sym<'_> {
    #[inline]
    fn ty(self) -> Type {
        self.builder.function().ty(self.value)
    }

    #[inline]
    fn bits(self) -> Option<u64> {
        self.builder.function().bits(self.value)
    }

    #[inline]
    fn constant(self, ty: Type, bits: u64) -> Self {
        self.builder.sym(self.builder.function_mut().constant(ty, bits))
    }

    #[inline]
    fn emit(op: Op, ty: Type, attr: u32, args: &[Self]) -> Self {
        let builder = args[0].builder;
        match *args {
            [a] => builder.push(op, ty, attr, &[a.value]),
            [a, b] => builder.push(op, ty, attr, &[a.value, b.value]),
            [a, b, c] => builder.push(op, ty, attr, &[a.value, b.value, c.value]),
            _ => builder.push(op, ty, attr, &args.iter().map(|arg| arg.value).collect::<SmallVec<[_; 16]>>()),
        }
    }
}
