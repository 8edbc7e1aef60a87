//! Edits to a function's control-flow graph, and the block order that all other code relies on.

use smallvec::SmallVec;

use super::function::BlockData;
use super::{Block, Function, Op, Type, Value};
use crate::entity::{Entity, Table};

const UNSEEN: u32 = u32::MAX;

impl Function {
    pub fn add_block(&mut self) -> Block {
        self.edition.graph += 1;
        self.blocks.push(BlockData::default())
    }

    /// The caller adds the operands of `to`'s phis.
    pub fn add_edge(&mut self, from: Block, to: Block) {
        self.edition.graph += 1;
        self.blocks[from].succs.push(to);
        self.blocks[to].preds.push(from);
    }

    /// Moves the instructions from `index` on, and the edges out of `block`, to a new block. The caller gives `block`
    /// another exit, and calls `reorder_blocks` afterwards.
    pub fn split_block(&mut self, block: Block, index: usize) -> Block {
        let tail = self.add_block();
        let insts = self.blocks[block].insts.split_off(index);
        let succs = std::mem::take(&mut self.blocks[block].succs);
        for &value in insts.iter() {
            self.set_block(value, tail);
        }
        for &succ in &succs {
            let edge = self.edge_index(block, succ);
            self.blocks[succ].preds[edge] = tail;
        }
        self.blocks[tail] = BlockData { insts, succs, ..BlockData::default() };
        tail
    }

    /// Appends an instruction to a block.
    pub fn append(&mut self, block: Block, op: Op, ty: Type, attr: u32, args: &[Value], pc: u32) -> Value {
        let value = self.create(op, ty, attr, args, block, pc);
        let data = &mut self.blocks[block];
        if op == Op::Phi {
            data.phis.push(value);
        } else {
            data.insts.push(value);
        }
        value
    }

    /// Which operand of `to`'s phis belongs to the edge.
    #[inline]
    pub fn edge_index(&self, from: Block, to: Block) -> usize {
        self.blocks[to].preds.iter().position(|&pred| pred == from).unwrap_or_default()
    }

    /// The mask `m`, if the block ends in a branch on `any(m)`.
    #[inline]
    pub fn vote(&self, block: Block) -> Option<Value> {
        let [condition] = self.matches(self.exit(block), Op::Branch)?;
        self.matches(condition, Op::Any).map(|[mask]| mask)
    }

    /// Where a `branch` or `switch` goes if its first operand has these bits.
    pub fn successor_for(&self, block: Block, bits: u64) -> Block {
        let exit = self.exit(block);
        let case = || self.args(exit)[1..].iter().position(|&case| self.bits(case) == Some(bits));
        let index =
            if self.op(exit) == Op::Branch { usize::from(bits == 0) } else { case().map_or(0, |case| case + 1) };
        self.blocks[block].succs[index]
    }

    /// Makes `block` always go to its successor `target`. Call `reorder_blocks` afterwards.
    pub fn make_jump(&mut self, block: Block, target: Block) {
        self.edition.graph += 1;
        self.redefine(self.exit(block), Op::Jump, 0, &[]);
        self.blocks[block].succs = SmallVec::from_slice(&[target]);
    }

    /// Restores the order and the edge lists after edges have been removed from `succs` or blocks added: drops what
    /// is unreachable, joins blocks that always follow each other, and numbers the rest.
    pub fn reorder_blocks(&mut self) {
        self.edition.graph += 1;
        let order = self.reverse_postorder();
        self.renumber(&order);
        self.join_blocks();
        let order = self.loop_order();
        self.renumber(&order);
    }

    fn reverse_postorder(&self) -> Vec<Block> {
        let mut seen = Table::filled(self.blocks.len(), false);
        let mut order = Vec::with_capacity(self.blocks.len());
        let mut stack = Vec::with_capacity(self.blocks.len());
        stack.push((Block(0), 0));
        seen[Block(0)] = true;
        while let Some((block, next)) = stack.last_mut() {
            // Visiting the last successor first leaves the first one first.
            if let Some(&succ) = self.blocks[*block].succs.iter().rev().nth(*next) {
                *next += 1;
                if !seen[succ] {
                    seen[succ] = true;
                    stack.push((succ, 0));
                }
            } else {
                order.push(*block);
                stack.pop();
            }
        }
        order.reverse();
        order
    }

    /// Appends each block to its only predecessor, where it is that one's only successor. Leaves it unreachable.
    fn join_blocks(&mut self) {
        for block in self.blocks.keys() {
            while let [next] = self.blocks[block].succs[..]
                && self.blocks[next].preds.len() == 1
            {
                let data = std::mem::take(&mut self.blocks[next]);
                self.blocks[block].insts.pop();
                for &phi in &data.phis {
                    self.redefine(phi, Op::Identity, 0, &[self.arg(phi, 0)]);
                }
                self.blocks[block].insts.extend(data.phis.iter().chain(&data.insts));
                for &succ in &data.succs {
                    let index = self.edge_index(next, succ);
                    self.blocks[succ].preds[index] = block;
                }
                self.blocks[block].succs = data.succs;
            }
        }
    }

    /// Given a reverse postorder, returns one in which each loop's blocks are consecutive.
    fn loop_order(&self) -> Vec<Block> {
        let count = self.blocks.len();
        // Inner loops are found first and collapse into their headers, as sets of a union-find.
        let mut parent = Table::filled(count, Block(0));
        let mut set: Table<Block, Block> = self.blocks.keys().collect();
        let mut work = Vec::new();
        for header in self.blocks.keys().rev() {
            work.extend(self.blocks[header].preds.iter().filter(|&&pred| pred >= header));
            while let Some(mut member) = work.pop() {
                while set[member] != member {
                    set[member] = set[set[member]];
                    member = set[member];
                }
                if member > header {
                    parent[member] = header;
                    set[member] = header;
                    work.extend(self.blocks[member].preds.iter().filter(|&&pred| pred < member));
                }
            }
        }
        // `parent` is now the tree of loops. Each header gets a run of places as long as its subtree, which its members
        // fill in their old order. A block that was joined to another is empty, and gets none.
        let present = |block: &Block| !self.blocks[*block].insts.is_empty();
        let mut size = Table::filled(count, 1);
        for block in (1..count).rev().map(Block::new).filter(present) {
            size[parent[block]] += size[block];
        }
        let mut order = vec![Block(0); size[Block(0)]];
        let mut next = Table::filled(count, 1);
        for block in self.blocks.keys().skip(1).filter(present) {
            let place = next[parent[block]];
            order[place] = block;
            next[block] = place + 1;
            next[parent[block]] += size[block];
        }
        order
    }

    /// Keeps the blocks of `order`, and of each predecessor list what still has an edge.
    fn renumber(&mut self, order: &[Block]) {
        let mut number = Table::filled(self.blocks.len(), UNSEEN);
        let mut incoming = Table::filled(self.blocks.len(), 0);
        for (index, &block) in order.iter().enumerate() {
            number[block] = index as u32;
            for &succ in self.blocks[block].succs.iter() {
                incoming[succ] += 1;
            }
        }
        for &block in order {
            if incoming[block] != self.blocks[block].preds.len() {
                self.drop_stale_preds(block, &number);
            }
        }
        let mut old = std::mem::take(&mut self.blocks);
        self.blocks = order.iter().map(|&block| std::mem::take(&mut old[block])).collect();
        for block in self.blocks.keys() {
            let mut data = std::mem::take(&mut self.blocks[block]);
            for other in data.succs.iter_mut().chain(&mut data.preds) {
                *other = Block(number[*other]);
            }
            if order[block.index()] != block || data.insts.last().is_some_and(|&exit| self.block(exit) != block) {
                for &value in data.phis.iter().chain(&data.insts) {
                    self.set_block(value, block);
                }
            }
            self.blocks[block] = data;
        }
    }

    fn drop_stale_preds(&mut self, block: Block, number: &Table<Block, u32>) {
        let preds = std::mem::take(&mut self.blocks[block].preds);
        let stays = |pred: &Block| number[*pred] != UNSEEN && self.blocks[*pred].succs.contains(&block);
        let kept: SmallVec<[usize; 4]> = (0..preds.len()).filter(|&index| stays(&preds[index])).collect();
        for index in 0..self.blocks[block].phis.len() {
            let phi = self.blocks[block].phis[index];
            if self.op(phi) == Op::Phi {
                let args: SmallVec<[Value; 4]> = kept.iter().map(|&edge| self.arg(phi, edge)).collect();
                self.redefine(phi, Op::Phi, 0, &args);
            }
        }
        self.blocks[block].preds = kept.iter().map(|&edge| preds[edge]).collect();
    }
}
