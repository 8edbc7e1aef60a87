//! Arithmetic on terms: what folds, what stays linear, and which unit computes the rest.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::Lowering;
use super::term::{Floor, Index, Linear, SplitAddress, Term};
use crate::analysis::Bounds;
use crate::ir::{Class, Folded, Known, Op, Type, Word, eval, expand, fold_logic};
use crate::isa::tiling::Entry;

/// A term that the IR's expansions can compute with.
#[derive(Clone, Copy)]
pub struct Live<'c, 'l, 'f> {
    lowering: &'c RefCell<&'l mut Lowering<'f>>,
    term: Term,
}

impl Word for Live<'_, '_, '_> {
    fn ty(self) -> Type {
        self.lowering.borrow().ty(self.term)
    }

    fn bits(self) -> Option<u64> {
        self.lowering.borrow().bits(self.term)
    }

    fn constant(self, ty: Type, bits: u64) -> Self {
        Self { term: self.lowering.borrow_mut().constant(ty, bits), ..self }
    }

    fn emit(op: Op, ty: Type, attr: u32, args: &[Self]) -> Self {
        let terms: SmallVec<[Term; 3]> = args.iter().map(|arg| arg.term).collect();
        Self { term: args[0].lowering.borrow_mut().apply(op, ty, attr, &terms), ..args[0] }
    }
}

impl<'f> Lowering<'f> {
    /// Computes with the methods of [`Word`].
    pub fn compute(
        &mut self,
        args: &[Term],
        build: impl for<'c, 'l> FnOnce(&[Live<'c, 'l, 'f>]) -> Live<'c, 'l, 'f>,
    ) -> Term {
        let lowering = RefCell::new(self);
        let args: SmallVec<[Live; 4]> = args.iter().map(|&term| Live { lowering: &lowering, term }).collect();
        build(&args).term
    }

    pub fn select(&mut self, condition: Term, a: Term, b: Term) -> Term {
        self.apply(Op::Select, self.ty(a), 0, &[condition, a, b])
    }

    /// `term` where the mask holds, and 0 elsewhere.
    pub fn masked(&mut self, mask: Term, term: Term) -> Term {
        let zero = self.constant(self.ty(term), 0);
        self.select(mask, term, zero)
    }

    /// Any op that `eval` defines.
    pub fn apply(&mut self, op: Op, ty: Type, attr: u32, args: &[Term]) -> Term {
        if args.iter().all(|&arg| self.bits(arg).is_some()) {
            let known = |&arg: &Term| Known::new(self.ty(arg), self.bits(arg).unwrap_or_default());
            let known: SmallVec<[Known; 3]> = args.iter().map(known).collect();
            return self.constant(ty, eval::eval(op, ty, attr, &known));
        }
        let mut ordered = [args[0]; 3];
        ordered[..args.len()].copy_from_slice(args);
        // Only the second operand can be an immediate, or in memory.
        let is_better_second = |term| (self.bits(term).is_some(), self.is_in_memory(term));
        if op.commutes() && is_better_second(args[0]) > is_better_second(args[1]) {
            ordered.swap(0, 1);
        }
        let args = &ordered[..args.len()];
        let bounds = self.result_bounds(op, ty, args);
        if let Some(bits) = bounds.constant() {
            return self.constant(ty, bits);
        }
        if let Some(term) = self.fold_logic(op, ty, args).or_else(|| self.simplify(op, ty, args)) {
            return term;
        }
        let term = self.in_section(self.section_of(args), |this| {
            this.keep_linear(op, ty, args).unwrap_or_else(|| this.execute(op, ty, attr, args))
        });
        self.restrict(term, bounds);
        term
    }

    /// What `build` gives, or has given for the same op and operands earlier in this block or section.
    pub fn share(
        &mut self,
        op: Op,
        attr: u32,
        args: &[Term],
        build: impl FnOnce(&mut Self) -> Option<Term>,
    ) -> Option<Term> {
        let key = (op, attr, [0, 1, 2].map(|index| args[index % args.len()]));
        let is_at_hand = |&&term: &&Term| self.is_local(term) || self.terms[term].section.is_some();
        if let Some(&term) = self.shared.get(&key).filter(is_at_hand) {
            return Some(term);
        }
        let term = build(self)?;
        self.shared.insert(key, term);
        Some(term)
    }

    /// Records that a term has no bits outside `possible`, and is at most `max`.
    pub fn bound(&mut self, term: Term, possible: u64, max: u64) {
        self.restrict(term, Bounds::new(0, possible, max));
    }

    #[inline]
    fn restrict(&mut self, term: Term, bounds: Bounds) {
        let known = &mut self.terms[term].bounds;
        *known = known.intersection(bounds);
    }

    fn result_bounds(&self, op: Op, ty: Type, args: &[Term]) -> Bounds {
        Bounds::of_op(op, ty, self.ty(args[0]), |index| self.terms[args[index]].bounds)
    }

    fn fold_logic(&mut self, op: Op, ty: Type, args: &[Term]) -> Option<Term> {
        let filled = |term| self.ty(term).filled(self.bits(term)?);
        let negated = |term| self.matches(term, Op::Not).map(|[inner, _]| inner);
        Some(match fold_logic(op, args, filled, negated)? {
            Folded::Filled(truth) => self.constant(ty, ty.fill(truth)),
            Folded::Same(term) => term,
            Folded::Not(term) => self.apply(Op::Not, ty, 0, &[term]),
        })
    }

    /// A term that is at hand already.
    fn simplify(&mut self, op: Op, ty: Type, args: &[Term]) -> Option<Term> {
        let (a, b) = (args[0], args[args.len() - 1]);
        let data = &self.terms[a];
        match (op, self.bits(b)) {
            (Op::Add | Op::Sub, Some(0)) | (Op::Mul, Some(1)) => Some(a),
            (Op::Shl | Op::Shr | Op::Sar, Some(count)) if count % u64::from(ty.bits()) == 0 => Some(a),
            (_, Some(bits)) if data.bounds.is_unchanged_by(op, Bounds::exactly(bits)) => Some(a),
            (Op::Lo | Op::Hi, _) => data.halves.map(|halves| halves[usize::from(op == Op::Hi)]),
            (Op::FFlush, _) if data.flushed => Some(a),
            (Op::FIsSignaling, _) if data.quiet => Some(self.constant(ty, 0)),
            // Colours are exported as pairs of halves, and unpacked at once.
            (Op::HalfToF, _) => {
                let [low, high] = self.matches(a, Op::Or)?;
                (self.terms[high].bounds.zeros() >= 16).then(|| self.apply(op, ty, 0, &[low]))
            }
            (Op::Shr, Some(16)) if ty == Type::B32 => {
                let [low, shifted] = self.matches(a, Op::Or)?;
                let [high, count] = self.matches(shifted, Op::Shl)?;
                (count == b && self.terms[low].bounds.max.max(self.terms[high].bounds.max) <= 0xffff).then_some(high)
            }
            (Op::Pack, _) => {
                let [whole, _] = self.matches(a, Op::Lo)?;
                (self.matches(b, Op::Hi)?[0] == whole).then_some(whole)
            }
            (Op::Sar, Some(count)) if ty == Type::B32 => {
                let [inner, left] = self.matches(a, Op::Shl)?;
                (left == b && self.terms[inner].bounds.is_unchanged_by_sign_extension(ty, count)).then_some(inner)
            }
            _ => None,
        }
    }

    /// The result as a linear term, if that is more than a scalar instruction would give.
    fn keep_linear(&mut self, op: Op, ty: Type, args: &[Term]) -> Option<Term> {
        if ty == Type::Bool || !matches!(op, Op::Add | Op::Sub | Op::Or | Op::Mul | Op::Shl) {
            return None;
        }
        let (a, b) = (self.terms[args[0]].linear?, self.terms[args[1]].linear?);
        let linear = match op {
            // An `or` is a sum only if no bit can be set in both operands.
            Op::Or if self.terms[args[0]].bounds.possible & self.terms[args[1]].bounds.possible != 0 => return None,
            Op::Add | Op::Or => self.sum(Op::Add, ty, a, b),
            Op::Sub => self.sum(Op::Sub, ty, a, b),
            _ if a.base == Some(args[0]) => return None,
            _ => self.scale(op, ty, a, args[1])?,
        };
        let term = self.linear_term(ty, linear);
        if linear.base != Some(term) && self.bits(term).is_none() {
            self.terms[term].op = op;
            self.terms[term].args = [args[0], args[1]];
        }
        Some(term)
    }

    fn sum(&mut self, op: Op, ty: Type, a: Linear, b: Linear) -> Linear {
        let base = match (a.base, b.base) {
            (base, None) => base,
            (None, base) if op == Op::Add => base,
            (left, Some(right)) => {
                let left = left.unwrap_or_else(|| self.constant(ty, 0));
                Some(self.execute_base(op, ty, [left, right]))
            }
        };
        let combine = if op == Op::Add { u64::wrapping_add } else { u64::wrapping_sub };
        Linear { base, offset: combine(a.offset, b.offset), stride: combine(a.stride, b.stride) }
    }

    /// Multiplies or shifts by a constant.
    fn scale(&mut self, op: Op, ty: Type, a: Linear, by: Term) -> Option<Linear> {
        let bits = self.bits(by)?;
        let factor = if op == Op::Mul { bits } else { 1 << (bits % u64::from(ty.bits())) };
        let base = a.base.map(|base| self.execute_base(op, ty, [base, by]));
        Some(Linear { base, offset: a.offset.wrapping_mul(factor), stride: a.stride.wrapping_mul(factor) })
    }

    fn execute_base(&mut self, op: Op, ty: Type, args: [Term; 2]) -> Term {
        let bounds = self.result_bounds(op, ty, &args);
        let term = self.in_section(self.section_of(&args), |this| this.scalar_op(op, ty, &args));
        let term = term.unwrap_or_else(|| unreachable!("{op:?} has a scalar form"));
        self.restrict(term, bounds);
        term
    }

    fn execute(&mut self, op: Op, ty: Type, attr: u32, args: &[Term]) -> Term {
        if op == Op::TileTable {
            return self.tile_table(Entry::from_attr(attr), args[0], args[1]);
        }
        let first_new = Term(self.terms.len() as u32);
        let uniform = args.iter().all(|&arg| self.is_uniform(arg));
        let is_b64 = args.iter().any(|&arg| self.ty(arg) == Type::B64) || ty == Type::B64;
        // A uniform value that was computed in a vector stays there, which saves moving it to a general register.
        let stays_wide = !is_b64 && args.iter().any(|&arg| self.terms[arg].born_wide);
        let mut direct = if uniform && !stays_wide { self.scalar_op(op, ty, args) } else { None };
        if direct.is_none() {
            let in_vectors = |this: &mut Self| match this.float_op(op, ty, attr, args) {
                None if is_b64 => this.b64_op(op, args),
                None => this.vector_op(op, ty, args),
                Some(term) => Some(term),
            };
            let is_shared =
                self.shares_vectors && matches!(op, Op::FAbs | Op::FNeg | Op::FLe | Op::FLt | Op::And | Op::Select);
            direct = if is_shared { self.share(op, attr, args, in_vectors) } else { in_vectors(self) };
            if let Some(term) = direct
                && uniform
                && !self.is_uniform(term)
            {
                self.mark_uniform(term);
                self.terms[term].born_wide = true;
            }
        }
        let Some(term) = direct else { return self.compute(args, |args| expand::composite(op, ty, attr, args)) };
        // A new term remembers how it was computed, so that a user can fuse it.
        if term >= first_new && self.terms[term].op == Op::Phi && self.bits(term).is_none() {
            let data = &mut self.terms[term];
            data.op = op;
            data.attr = attr;
            data.args = [args[0], args[1 % args.len()]];
        }
        if ty == Type::B32 {
            let floor = self.floor(op, args);
            let data = &mut self.terms[term];
            data.floor = data.floor.max(floor);
            data.flushed |= floor == Floor::Normal;
        }
        if ty == Type::B32 && (op == Op::Select || op.changes_only_sign()) {
            let sources = &args[usize::from(op == Op::Select)..];
            self.terms[term].quiet |= sources.iter().all(|&arg| self.terms[arg].quiet);
            self.terms[term].flushed |= sources.iter().all(|&arg| self.terms[arg].flushed);
        }
        term
    }

    /// An integer op with a varying b64 operand or result.
    fn b64_op(&mut self, op: Op, args: &[Term]) -> Option<Term> {
        let term = match op {
            Op::Pack => {
                let term = self.term(Type::B64);
                self.terms[term].halves = Some([args[0], args[1]]);
                term
            }
            Op::Lo | Op::Hi => {
                let qwords = self.qwords(args[0]);
                let half = self.pick_dwords(qwords, op == Op::Hi);
                return Some(self.vector_term(Type::B32, half));
            }
            _ if op.class() == Class::Composite => return None,
            _ => self.compute(args, |args| expand::split_b64(op, args)),
        };
        // An older term's address would use bases that are defined only now.
        if self.ty(term) == Type::B64
            && !self.is_uniform(term)
            && self.is_local(term)
            && let Some(address) = self.derive_address(op, args)
        {
            self.terms[term].address = Some(self.addresses.len() as u32);
            self.addresses.push(address);
        }
        Some(term)
    }

    pub fn address(&self, term: Term) -> Option<SplitAddress> {
        let uniform = self.terms[term].linear.map(|linear| SplitAddress { linear, index: None });
        uniform.or_else(|| self.terms[term].address.map(|index| self.addresses[index as usize]))
    }

    fn derive_address(&mut self, op: Op, args: &[Term]) -> Option<SplitAddress> {
        match op {
            Op::Pack if self.bits(args[1]) == Some(0) => Some(self.extend(args[0], false)),
            Op::Pack => {
                if let Some([low, count]) = self.matches(args[1], Op::Sar) {
                    return (low == args[0] && self.bits(count) == Some(31)).then(|| self.extend(low, true));
                }
                if !self.is_uniform(args[1]) {
                    return None;
                }
                let zero = self.b32(0);
                let high = self.apply(Op::Pack, Type::B64, 0, &[zero, args[1]]);
                let low = self.extend(args[0], false);
                self.add_addresses(low, self.address(high)?)
            }
            Op::Add => self.add_addresses(self.address(args[0])?, self.address(args[1])?),
            Op::Shl => self.shift_address(self.address(args[0])?, args[1]),
            // Compilers write `extend(high) << (32 - count)` like this.
            Op::Shr | Op::Sar => {
                let [low, high] = self.terms[args[0]].halves?;
                let count = self.bits(args[1])?;
                if self.bits(low) != Some(0) || count > 32 {
                    return None;
                }
                let left = self.b32(32 - count as u32);
                let extended = self.extend(high, op == Op::Sar);
                self.shift_address(extended, left)
            }
            _ => None,
        }
    }

    fn add_addresses(&mut self, a: SplitAddress, b: SplitAddress) -> Option<SplitAddress> {
        let varies = |address: &SplitAddress| address.index.is_some() || address.linear.stride != 0;
        if (a.index.is_some() && varies(&b)) || (b.index.is_some() && varies(&a)) {
            return None;
        }
        Some(SplitAddress { linear: self.sum(Op::Add, Type::B64, a.linear, b.linear), index: a.index.or(b.index) })
    }

    fn shift_address(&mut self, address: SplitAddress, count: Term) -> Option<SplitAddress> {
        let shift = self.bits(count).filter(|&count| count < 32)? as u32;
        let index = address.index.map(|index| Index { shift: index.shift + shift, ..index });
        if index.is_some_and(|index| index.shift > 16) {
            return None;
        }
        Some(SplitAddress { linear: self.scale(Op::Shl, Type::B64, address.linear, count)?, index })
    }

    /// A linear b32 stays linear if its lanes cannot wrap.
    fn extend(&mut self, term: Term, signed: bool) -> SplitAddress {
        let fits = |linear: &Linear| {
            let first = linear.base.map_or(0, |base| self.terms[base].bounds.max) + linear.offset;
            first + linear.stride * u64::from(self.width() - 1) < 1 << (32 - u32::from(signed))
        };
        let Some(linear) = self.terms[term].linear.filter(fits) else {
            return SplitAddress { linear: Linear::ZERO, index: Some(Index { term, signed, shift: 0 }) };
        };
        let zero = self.b32(0);
        let base = linear.base.map(|base| self.apply(Op::Pack, Type::B64, 0, &[base, zero]));
        let base = base.and_then(|base| self.terms[base].linear).unwrap_or(Linear::ZERO);
        SplitAddress { linear: self.sum(Op::Add, Type::B64, Linear { base: None, ..linear }, base), index: None }
    }
}
