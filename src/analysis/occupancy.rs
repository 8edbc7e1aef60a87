//! Which masks surely hold a lane. This is a fact about the whole wave: it is not true of a part of one.
//!
//! The launch mask has a lane. So has `m` behind the "some" edge of a branch on `any(m)`, and so has a phi whose
//! operand has one on every edge. A fact holds in all blocks that its own block dominates.

use smallvec::SmallVec;

use super::{Masks, Set};
use crate::entity::Table;
use crate::ir::{Block, Dominators, Function, Op, Value};

/// How many dominating facts a question looks at.
const MAX_FACTS: usize = 24;

/// How often the analysis starts again after a wrong guess, before it assumes nothing of loop phis.
const MAX_GUESSES: usize = 4;

pub struct Occupancy {
    /// An occupied set, and the index of the fact before it in the dominator tree. Fact 0 is the first of all.
    facts: Vec<(Set, u32)>,
    /// The index of the last fact that holds in each block.
    latest: Table<Block, u32>,
}

impl Occupancy {
    pub fn new(function: &Function, dominators: &Dominators, masks: &mut Masks) -> Self {
        let threads = masks.bools().find(|&value| function.is_launch_mask(value));
        let launched = threads.map_or(Set::ALL, |threads| masks.of(threads));
        let phis: Vec<Value> = masks.bools().filter(|&value| function.op(value) == Op::Phi).collect();
        let mut refuted = function.table(false);
        let mut guesses = 0;
        // A loop's phi that has a lane on entry is assumed to have one always. If a back edge does not bear that out,
        // facts may rest on a wrong guess, so all are found again without it.
        loop {
            let mut this = Self { facts: vec![(launched, 0)], latest: Table::filled(function.blocks.len(), 0) };
            let mut assumed: SmallVec<[Value; 8]> = SmallVec::new();
            let mut phis = phis.iter().copied().peekable();
            for block in function.blocks.keys().skip(1) {
                this.latest[block] = this.latest[dominators.idom(block)];
                let preds = &function.blocks[block].preds;
                if let [pred] = preds[..]
                    && let Some(mask) = vote_for(function, pred, block)
                {
                    this.add(block, masks.of(mask));
                }
                let heads_loop = preds.iter().any(|&pred| pred >= block);
                while let Some(phi) = phis.next_if(|&phi| function.block(phi) == block) {
                    let may_assume = !heads_loop || (guesses < MAX_GUESSES && !refuted[phi]);
                    if may_assume && this.on_edges(function, masks, phi, |pred| pred < block) {
                        this.add(block, masks.of(phi));
                        if heads_loop {
                            assumed.push(phi);
                        }
                    }
                }
            }
            // What remains are the guesses that fail.
            assumed.retain(|&mut phi| !this.on_edges(function, masks, phi, |pred| pred >= function.block(phi)));
            if assumed.is_empty() {
                return this;
            }
            for phi in assumed {
                refuted[phi] = true;
            }
            guesses += 1;
        }
    }

    fn add(&mut self, block: Block, set: Set) {
        self.facts.push((set, self.latest[block]));
        self.latest[block] = self.facts.len() as u32 - 1;
    }

    /// Whether the phi's operand has a lane on each edge from a `wanted` predecessor.
    fn on_edges(&self, function: &Function, masks: &mut Masks, phi: Value, wanted: impl Fn(Block) -> bool) -> bool {
        let block = function.block(phi);
        function.args(phi).iter().zip(&function.blocks[block].preds).filter(|&(_, &pred)| wanted(pred)).all(
            |(&arg, &pred)| {
                let set = masks.of(arg);
                vote_for(function, pred, block).is_some_and(|mask| masks.sets.within(masks.of(mask), set))
                    || self.holds_lane(masks, set, pred)
            },
        )
    }

    /// Whether `set` surely has a lane whenever the wave is in `block`.
    pub fn holds_lane(&self, masks: &mut Masks, set: Set, block: Block) -> bool {
        let earlier = |&index: &u32| (index != 0).then(|| self.facts[index as usize].1);
        let mut facts = std::iter::successors(Some(self.latest[block]), earlier).take(MAX_FACTS);
        set != Set::NONE && facts.any(|index| masks.sets.within(self.facts[index as usize].0, set))
    }
}

/// The mask that has a lane when the wave takes the edge.
fn vote_for(function: &Function, from: Block, to: Block) -> Option<Value> {
    function.vote(from).filter(|_| function.blocks[from].succs[0] == to)
}
