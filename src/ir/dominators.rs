//! The dominator tree. The graph is reducible and in reverse postorder, so one sweep over forward edges finds it.

use super::{Block, Function};
use crate::entity::{Entity, Table};

#[derive(PartialEq)]
pub struct Dominators {
    idom: Table<Block, Block>,
    /// Each subtree's interval in a preorder of the tree.
    span: Table<Block, (u32, u32)>,
}

impl Dominators {
    pub fn new(function: &Function) -> Self {
        let count = function.blocks.len();
        let mut idom = Table::filled(count, Block(0));
        // Skew-binary jump pointers (Myers, 1983) find a common ancestor in logarithmic time.
        let mut jump = idom.clone();
        let mut depth = Table::filled(count, 0u32);
        for block in function.blocks.keys().skip(1) {
            let meet = |mut a: Block, mut b: Block| {
                while a != b {
                    if a < b {
                        (a, b) = (b, a);
                    }
                    a = if jump[a] >= b { jump[a] } else { idom[a] };
                }
                a
            };
            // The immediate dominator is the common ancestor of the predecessors. A back edge cannot change it.
            let forward = function.blocks[block].preds.iter().copied().filter(|&pred| pred < block);
            let parent = forward.reduce(meet).unwrap_or_default();
            let far = jump[parent];
            idom[block] = parent;
            depth[block] = depth[parent] + 1;
            jump[block] = if depth[parent] - depth[far] == depth[far] - depth[jump[far]] { jump[far] } else { parent };
        }
        // Each block gets an interval as long as its subtree, inside that of its parent, so dominance is a test of
        // ranges.
        let mut size = Table::filled(count, 1u32);
        for block in (1..count).rev().map(Block::new) {
            size[idom[block]] += size[block];
        }
        let mut span = Table::filled(count, (0, count as u32));
        let mut next = Table::filled(count, 1u32);
        for block in function.blocks.keys().skip(1) {
            let start = next[idom[block]];
            span[block] = (start, start + size[block]);
            next[block] = start + 1;
            next[idom[block]] += size[block];
        }
        Self { idom, span }
    }

    /// The immediate dominator; the entry for itself.
    #[inline]
    pub fn idom(&self, block: Block) -> Block {
        self.idom[block]
    }

    /// A block dominates itself.
    #[inline]
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        (self.span[a].0..self.span[a].1).contains(&self.span[b].0)
    }
}
