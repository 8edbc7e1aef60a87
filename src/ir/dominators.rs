//! The dominator tree. The graph is reducible and in reverse postorder, so one sweep over forward edges finds it.

use super::{Block, Function};
use crate::entity::{Entity, Table};

#[derive(Clone, Copy, Default, PartialEq)]
struct TreeNode {
    idom: Block,
    /// A skew-binary jump pointer (Myers, 1983), by which a common ancestor is found in logarithmic time.
    jump: Block,
    depth: u32,
    /// Its subtree's interval in a preorder of the tree.
    start: u32,
    size: u32,
    /// Where the interval of its next child starts.
    next: u32,
}

#[derive(PartialEq)]
pub struct Dominators(Table<Block, TreeNode>);

impl Dominators {
    pub fn new(function: &Function) -> Self {
        let leaf = TreeNode { size: 1, next: 1, ..TreeNode::default() };
        let mut tree: Table<Block, TreeNode> = Table::filled(function.blocks.len(), leaf);
        let others = || (1..function.blocks.len()).map(Block::new);
        for block in others() {
            let meet = |mut a: Block, mut b: Block| {
                while a != b {
                    if a < b {
                        (a, b) = (b, a);
                    }
                    a = if tree[a].jump >= b { tree[a].jump } else { tree[a].idom };
                }
                a
            };
            // The immediate dominator is the common ancestor of the predecessors. A back edge cannot change it.
            let forward = function.blocks[block].preds.iter().copied().filter(|&pred| pred < block);
            let idom = forward.reduce(meet).unwrap_or_default();
            let parent = tree[idom];
            let far = tree[parent.jump];
            let jump = if parent.depth - far.depth == far.depth - tree[far.jump].depth { far.jump } else { idom };
            tree[block] = TreeNode { idom, jump, depth: parent.depth + 1, ..leaf };
        }
        // Each block gets an interval as long as its subtree, inside that of its parent, so dominance is a test of
        // ranges.
        for block in others().rev() {
            let TreeNode { idom, size, .. } = tree[block];
            tree[idom].size += size;
        }
        for block in others() {
            let TreeNode { idom, size, .. } = tree[block];
            let start = tree[idom].next;
            tree[idom].next += size;
            tree[block].start = start;
            tree[block].next = start + 1;
        }
        Self(tree)
    }

    /// The immediate dominator; the entry for itself.
    #[inline]
    pub fn idom(&self, block: Block) -> Block {
        self.0[block].idom
    }

    /// A block dominates itself.
    #[inline]
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        (self.0[a].start..self.0[a].start + self.0[a].size).contains(&self.0[b].start)
    }
}
