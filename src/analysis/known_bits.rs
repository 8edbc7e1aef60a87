//! Sparse conditional constant propagation (Wegman and Zadeck, 1991), over `Bounds`: which bits of each value are the
//! same in every lane and every run, how large it can be, and which edges can be taken.
//!
//! It is optimistic. A value has empty bounds until it is seen to be computed, and its bounds only grow.

use smallvec::SmallVec;

use super::{Bounds, Uses};
use crate::entity::Table;
use crate::ir::{Block, Function, Known, Op, Value, Word};

pub struct KnownBits {
    bounds: Table<Value, Bounds>,
    reached: Table<Block, bool>,
}

impl KnownBits {
    pub fn new(function: &Function) -> Self {
        let mut this =
            Self { bounds: function.table(Bounds::EMPTY), reached: Table::filled(function.blocks.len(), false) };
        function.constants().for_each(|(value, bits)| {
            this.bounds[value] = Bounds::exactly(bits);
        });
        // A sweep in order sees every operand before its user, except for what a back edge brings to a phi.
        let mut loop_phis = Vec::new();
        for block in function.blocks.keys() {
            let data = &function.blocks[block];
            if block != Block(0) && !data.preds.iter().any(|&pred| this.can_take(function, pred, block)) {
                continue;
            }
            this.reached[block] = true;
            for &phi in &data.phis {
                this.bounds[phi] = this.evaluate_phi(function, phi);
            }
            for &value in &data.insts {
                this.bounds[value] = this.evaluate(function, value);
            }
            for &header in data.succs.iter().filter(|&&succ| succ <= block) {
                loop_phis.extend(&function.blocks[header].phis);
            }
        }
        if loop_phis.iter().any(|&phi| this.evaluate_phi(function, phi) != this.bounds[phi]) {
            this.settle(function, loop_phis);
        }
        this
    }

    /// Evaluates the values in `start` again, and the users of whatever changes, until nothing does.
    fn settle(&mut self, function: &Function, start: Vec<Value>) {
        let uses = Uses::new(function);
        let mut changes = function.table(0u8);
        let mut work = std::collections::VecDeque::from(start);
        while let Some(value) = work.pop_front() {
            let block = function.block(value);
            if !self.reached[block] {
                continue;
            }
            if value == function.exit(block) {
                for &succ in &function.blocks[block].succs {
                    if self.can_take(function, block, succ) {
                        work.extend(&function.blocks[succ].phis);
                        if !self.reached[succ] {
                            self.reached[succ] = true;
                            work.extend(&function.blocks[succ].insts);
                        }
                    }
                }
                continue;
            }
            let old = self.bounds[value];
            let mut new = if function.op(value) == Op::Phi {
                let all = old.union(self.evaluate_phi(function, value));
                Bounds::from_bits(all.set, all.possible)
            } else if function.args(value).iter().any(|&arg| self.bounds[arg].is_empty()) {
                continue;
            } else {
                old.union(self.evaluate(function, value))
            };
            if new == old {
                continue;
            }
            // A counter would lose one bit in each round, so a phi that keeps changing gives up its high bits.
            if function.op(value) == Op::Phi && !old.is_empty() {
                changes[value] = changes[value].saturating_add(1);
                if changes[value] > 1 {
                    let lowest_unknown = (new.set ^ new.possible).trailing_zeros();
                    let high = Bounds::aligned(function.ty(value), lowest_unknown).possible;
                    new = Bounds::from_bits(new.set & !high, new.possible | high);
                }
            }
            self.bounds[value] = new;
            work.extend(uses.of(value));
        }
    }

    /// Nothing is known of a value that was made after the analysis or is never computed.
    #[inline]
    pub fn of(&self, function: &Function, value: Value) -> Bounds {
        match self.bounds.get(value) {
            Some(&bounds) if !bounds.is_empty() => bounds,
            _ => function.bits(value).map_or(Bounds::any(function.ty(value)), Bounds::exactly),
        }
    }

    pub fn can_take(&self, function: &Function, from: Block, to: Block) -> bool {
        self.reached[from]
            && function.args(function.exit(from)).first().is_none_or(|&selector| {
                let bounds = self.bounds[selector];
                !bounds.is_empty() && bounds.constant().is_none_or(|bits| function.successor_for(from, bits) == to)
            })
    }

    /// A phi keeps only what is known of the bits. A maximum of its own could creep up by one in each round.
    fn evaluate_phi(&self, function: &Function, phi: Value) -> Bounds {
        let block = function.block(phi);
        let edges = function.args(phi).iter().zip(&function.blocks[block].preds);
        let taken = edges.filter(|&(_, &pred)| self.can_take(function, pred, block));
        let all = taken.fold(Bounds::EMPTY, |all, (&arg, _)| all.union(self.bounds[arg]));
        Bounds::from_bits(all.set, all.possible)
    }

    /// An instruction whose operands have all been computed.
    #[inline(always)]
    fn evaluate(&self, function: &Function, value: Value) -> Bounds {
        let (op, ty, args) = (function.op(value), function.ty(value), function.args(value));
        let operand = |index: usize| self.bounds[args[index]];
        match op {
            // Bounds hold in all lanes, so they survive a move between lanes, and a vote on a bool that is decided.
            Op::Any | Op::AnyLocal | Op::QuadAny | Op::QuadShuffle | Op::ReadLane | Op::Shuffle => operand(0),
            Op::ReadFirst => operand(1),
            Op::WriteLane => operand(0).union(operand(1)),
            _ if !op.is_arithmetic() => Bounds::of_source(function, value),
            _ if args.iter().all(|&arg| self.bounds[arg].constant().is_some()) => self.fold(function, value),
            _ => Bounds::of_op(op, ty, function.ty(args[0]), operand),
        }
    }

    /// An arithmetic instruction whose operands are all constant.
    fn fold(&self, function: &Function, value: Value) -> Bounds {
        let known = function.args(value).iter().map(|&arg| Known::new(function.ty(arg), self.bounds[arg].set));
        let known: SmallVec<[Known; 3]> = known.collect();
        Bounds::exactly(Known::emit(function.op(value), function.ty(value), function.attr(value), &known).bits)
    }
}
