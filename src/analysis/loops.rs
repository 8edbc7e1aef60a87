//! The loop nest. A loop is the consecutive blocks from its header to its last latch.

use crate::entity::Table;
use crate::ir::{Block, Function};

#[derive(PartialEq)]
pub struct Loops {
    /// For a header, the last block of its loop.
    last: Table<Block, Option<Block>>,
    /// The header of the innermost loop around each block, not counting a loop that it heads.
    outer: Table<Block, Option<Block>>,
}

impl Loops {
    pub fn new(function: &Function) -> Self {
        let mut last = Table::filled(function.blocks.len(), None);
        let mut outer = last.clone();
        // Going backwards, `found` holds the outermost loops seen so far, the nearest on top.
        let mut found: Vec<(Block, Block)> = Vec::new();
        for header in function.blocks.keys().rev() {
            let Some(mut end) = function.blocks[header].preds.iter().copied().filter(|&pred| pred >= header).max()
            else {
                continue;
            };
            while let Some((_, inner_end)) = found.pop_if(|(inner, _)| *inner <= end) {
                end = end.max(inner_end);
            }
            last[header] = Some(end);
            found.push((header, end));
        }
        // Going forwards, `found` holds the loops around the block, the innermost on top.
        found.clear();
        for block in function.blocks.keys() {
            while found.pop_if(|(_, end)| *end < block).is_some() {}
            outer[block] = found.last().map(|&(header, _)| header);
            if let Some(end) = last[block] {
                found.push((block, end));
            }
        }
        Self { last, outer }
    }

    /// The last block of the loop that `header` heads, if it heads one.
    #[inline]
    pub fn last(&self, header: Block) -> Option<Block> {
        self.last[header]
    }

    /// The header of the innermost loop that holds the block.
    #[inline]
    pub fn innermost(&self, block: Block) -> Option<Block> {
        self.last[block].map(|_| block).or(self.outer[block])
    }

    /// The first block that can run after this one: the header of the outermost loop around it, or else itself.
    pub fn earliest_after(&self, block: Block) -> Block {
        std::iter::successors(self.innermost(block), |&header| self.parent(header)).last().unwrap_or(block)
    }

    /// The header of the loop around the loop of `header`.
    #[inline]
    pub fn parent(&self, header: Block) -> Option<Block> {
        self.outer[header]
    }

    #[inline]
    pub fn contains(&self, header: Block, block: Block) -> bool {
        self.last[header].is_some_and(|last| (header..=last).contains(&block))
    }
}
