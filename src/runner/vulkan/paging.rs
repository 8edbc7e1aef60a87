//! A job's page table, as an emulator would keep it: it starts empty, and gains the entries that shaders miss.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::failure;
use crate::Result;
use crate::spirv::PageLayout;

pub struct Paging {
    layout: PageLayout,
    /// The length of the table, with a leaf wherever the job has memory.
    length: u64,
    /// The entries for that memory, by index.
    entries: BTreeMap<u64, Entry>,
    /// The indices of those that the table has so far.
    present: BTreeSet<u64>,
}

#[derive(Clone, Copy)]
pub enum Entry {
    /// The index of its first entry.
    Leaf(u64),
    /// Its guest address.
    Page(u64),
}

impl Paging {
    /// For the pages that these guest addresses touch.
    pub fn new(layout: PageLayout, extents: impl Iterator<Item = Range<u64>>) -> Result<Self> {
        let mut pages = BTreeSet::new();
        for extent in extents.filter(|extent| !extent.is_empty()) {
            if (extent.end - 1) >> layout.top_shift() >= layout.top_entries() - 1 {
                return Err(failure(format!("the page table ends before the region at {:#x} does", extent.start)));
            }
            pages.extend(extent.start >> layout.page_bits..=(extent.end - 1) >> layout.page_bits);
        }
        let mut this =
            Self { layout, length: layout.top_entries(), entries: BTreeMap::new(), present: BTreeSet::new() };
        for page in pages {
            let index = if layout.leaf_bits == 0 { page } else { this.leaf_of(page) + page % (1 << layout.leaf_bits) };
            this.entries.insert(index, Entry::Page(page << layout.page_bits));
        }
        Ok(this)
    }

    /// Where the leaf of a page starts. It is added if it is new.
    fn leaf_of(&mut self, page: u64) -> u64 {
        let top = page >> self.layout.leaf_bits;
        if let Some(&Entry::Leaf(start)) = self.entries.get(&top) {
            return start;
        }
        let start = self.length;
        self.length += 1 << self.layout.leaf_bits;
        self.entries.insert(top, Entry::Leaf(start));
        start
    }

    pub fn table_bytes(&self) -> u64 {
        8 * self.length
    }

    pub fn marks_bytes(&self) -> u64 {
        8 * self.length.div_ceil(32)
    }

    /// Takes the entries to add, each with its index: those that these marks show as missed. If the modules mark no misses,
    /// that is all of them.
    pub fn take_missed(&mut self, marks: &[u32]) -> Vec<(u64, Entry)> {
        let mut missed = Vec::new();
        for (&index, &entry) in &self.entries {
            let [is_missed, _] = marks_of(marks, index);
            if (is_missed || !self.layout.marks_misses) && self.present.insert(index) {
                missed.push((index, entry));
            }
        }
        missed
    }

    /// The guest addresses of the pages that these marks show as written.
    pub fn written(&self, marks: &[u32]) -> Vec<u64> {
        let address = |(&index, &entry): (&u64, &Entry)| match (entry, marks_of(marks, index)) {
            (Entry::Page(address), [_, true]) => Some(address),
            _ => None,
        };
        self.entries.iter().filter_map(address).collect()
    }
}

/// Whether an entry is marked as missed, and as written.
fn marks_of(marks: &[u32], index: u64) -> [bool; 2] {
    marks.as_chunks::<2>().0[(index / 32) as usize].map(|dword| dword >> (index % 32) & 1 != 0)
}
