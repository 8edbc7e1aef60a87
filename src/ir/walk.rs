//! The walk over all phis and instructions of a function.
//!
//! It is written out because passes spend much of their time in it, and a `flat_map` of chains calls a loop's body from
//! so many places that it is not inlined.

use std::ops::Range;
use std::slice::Iter;

use super::Value;
use super::function::BlockData;

pub struct Walk<'f> {
    blocks: &'f [BlockData],
    /// The lists that have not been begun. Each block has two: its phis, and then its instructions.
    lists: Range<usize>,
    front: Iter<'f, Value>,
    back: Iter<'f, Value>,
}

impl<'f> Walk<'f> {
    #[inline]
    pub fn new(blocks: &'f [BlockData]) -> Self {
        Self { blocks, lists: 0..2 * blocks.len(), front: Iter::default(), back: Iter::default() }
    }

    #[inline]
    fn list(&self, number: usize) -> Iter<'f, Value> {
        let block = &self.blocks[number / 2];
        if number.is_multiple_of(2) { block.phis.iter() } else { block.insts.iter() }
    }
}

impl Iterator for Walk<'_> {
    type Item = Value;

    #[inline]
    fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(&value) = self.front.next() {
                return Some(value);
            }
            let Some(number) = self.lists.next() else { return self.back.next().copied() };
            self.front = self.list(number);
        }
    }
}

impl DoubleEndedIterator for Walk<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Value> {
        loop {
            if let Some(&value) = self.back.next_back() {
                return Some(value);
            }
            let Some(number) = self.lists.next_back() else { return self.front.next_back().copied() };
            self.back = self.list(number);
        }
    }
}
