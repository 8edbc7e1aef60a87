//! Branches and loops inside an expanded sample.
//!
//! An expansion is built as straight-line code, with the phis of each such *section* standing among its instructions.
//! Afterwards the blocks are cut around them. The lanes that run together decide for themselves, which no lane can tell.

use crate::ir::{Block, Builder, Function, Op, Sym, Type, Value, Word};
use crate::texture::Control;

enum Section {
    /// The code between the vote and the first phi runs only if the vote holds.
    Optional { vote: Value, phis: Vec<Value> },
    /// The code from the last phi to the vote runs again while the vote holds.
    Repeated { phis: Vec<Value>, vote: Value },
}

#[derive(Default)]
pub struct Sections {
    /// In the order in which they end.
    ended: Vec<Section>,
    /// The vote or the phis of each that has begun and not ended.
    open: Vec<Vec<Value>>,
}

fn vote(needed: Sym) -> Value {
    Sym::emit(Op::AnyLocal, Type::Bool, 0, &[needed]).value
}

/// A phi with the operands for the edge that skips or enters a section, and for the one from its end.
fn phi<'b>(b: &'b Builder, before: Sym<'b>, after: Sym<'b>) -> Sym<'b> {
    b.push(Op::Phi, Type::B32, 0, &[before.value, after.value])
}

impl<'b> Control<Sym<'b>> for Sections {
    fn begin_optional(&mut self, needed: Sym<'b>) {
        self.open.push(vec![vote(needed)]);
    }

    fn begin_unless(&mut self, needless: Sym<'b>) {
        self.open.push(vec![needless.builder.sym(vote(needless)).not().value]);
    }

    fn end_optional(&mut self, skipped: [Sym<'b>; 4], done: [Sym<'b>; 4]) -> [Sym<'b>; 4] {
        let phis: [Sym; 4] = std::array::from_fn(|index| phi(done[0].builder, skipped[index], done[index]));
        let vote = self.open.pop().expect("the section has begun")[0];
        self.ended.push(Section::Optional { vote, phis: phis.map(|phi| phi.value).to_vec() });
        phis
    }

    fn begin_loop(&mut self, first: [Sym<'b>; 5]) -> [Sym<'b>; 5] {
        let phis = first.map(|value| phi(value.builder, value, value));
        self.open.push(phis.map(|phi| phi.value).to_vec());
        phis
    }

    fn end_loop(&mut self, next: [Sym<'b>; 5], goes_on: Sym<'b>) {
        let phis = self.open.pop().expect("the loop has begun");
        for (&phi, next) in phis.iter().zip(next) {
            goes_on.builder.function_mut().args_mut(phi)[1] = next.value;
        }
        self.ended.push(Section::Repeated { phis, vote: vote(goes_on) });
    }
}

impl Sections {
    /// Gives each section its blocks. Going backwards, each cut moves only the little that lies behind it.
    pub fn cut(self, function: &mut Function) {
        for section in self.ended.iter().rev() {
            match section {
                Section::Optional { vote, phis } => {
                    let (body_end, join) = cut_at_phis(function, phis);
                    let (head, body) = cut_behind(function, *vote);
                    let body_end = if body_end == head { body } else { body_end };
                    exit(function, head, Some(*vote), &[body, join]);
                    exit(function, body_end, None, &[join]);
                }
                Section::Repeated { phis, vote } => {
                    let (_, after) = cut_behind(function, *vote);
                    let (before, header) = cut_at_phis(function, phis);
                    exit(function, before, None, &[header]);
                    exit(function, function.block(*vote), Some(*vote), &[header, after]);
                }
            }
        }
        if !self.ended.is_empty() {
            function.reorder_blocks();
        }
    }
}

fn position(function: &Function, value: Value) -> (Block, usize) {
    let block = function.block(value);
    (block, function.blocks[block].insts.iter().rposition(|&other| other == value).expect("a value is in its block"))
}

/// Starts a block behind an instruction. Gives the blocks before and after the cut.
fn cut_behind(function: &mut Function, value: Value) -> (Block, Block) {
    let (block, index) = position(function, value);
    (block, function.split_block(block, index + 1))
}

/// Starts a block with some phis that follow one another.
fn cut_at_phis(function: &mut Function, phis: &[Value]) -> (Block, Block) {
    let (block, index) = position(function, phis[0]);
    let tail = function.split_block(block, index);
    let data = &mut function.blocks[tail];
    data.phis.extend(data.insts.drain(..phis.len()));
    (block, tail)
}

/// Ends a block with a branch on a vote, or else with a jump.
fn exit(function: &mut Function, block: Block, vote: Option<Value>, succs: &[Block]) {
    let pc = function.blocks[succs[0]].insts.first().map_or(0, |&first| function.pc(first));
    function.append(block, if vote.is_some() { Op::Branch } else { Op::Jump }, Type::Void, 0, vote.as_slice(), pc);
    for &succ in succs {
        function.add_edge(block, succ);
    }
}
