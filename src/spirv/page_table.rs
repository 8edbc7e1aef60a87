//! The renderer's own page table, which finds the device address of a guest address with no search, and the marks that
//! tell the renderer which pages a shader has missed or written.

use rspirv::spirv::Scope;
use serde::{Deserialize, Serialize};

use super::interface::{Element, ModuleInterface};
use super::value::{Val, ValKind};
use super::{Note, Resource};
use crate::ir::Word;
use crate::ir::attr::AtomicOp;

/// The form of a page table that the renderer keeps and binds as [`Resource::PageTable`].
///
/// The table is an array of `u64`. Entry `address >> page_bits` holds the device address of that page's first byte, which
/// is a multiple of 8, or 0 if the page is missing. The whole page must exist on the device. Its neighbours may lie
/// anywhere, also where an access runs into them. The last of the [`top_entries`](Self::top_entries) stands for all higher
/// addresses too, and has to stay 0.
///
/// With [`leaf_bits`](Self::leaf_bits) the table has two levels, for a large and sparse address space. Entry
/// `address >> (page_bits + leaf_bits)` then holds the index at which a *leaf* starts, later in the same array, or 0. A
/// leaf has the entries of `1 << leaf_bits` pages.
///
/// The [`Resource::PageMarks`] buffer is an array of `u32`, with two for every 32 entries. Entry `i` has bit `i % 32` in
/// both. Modules set that of dword `i / 32 * 2` if they needed the entry and found 0, and that of the next dword if they
/// wrote to its page. They clear none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PageLayout {
    /// The logarithm of a page's size: 8 to 30.
    pub page_bits: u32,
    /// The logarithm of the address space's size: 32 to 48.
    pub address_bits: u32,
    /// The logarithm of the pages in a leaf, or 0 for one level. Each level has at most 2²⁸ entries.
    pub leaf_bits: u32,
    /// Whether modules mark the entries that they miss. That is a store, so it may keep a host from testing depth before a
    /// pixel shader runs.
    pub marks_misses: bool,
    /// Whether they mark the pages that they write by address. What they write through a binding is not marked.
    pub marks_writes: bool,
}

/// An entry's offset in bytes then fits a dword.
const MOST_LEVEL_BITS: u32 = 28;

impl PageLayout {
    /// One level, and no marks.
    pub fn new(page_bits: u32, address_bits: u32) -> Self {
        Self { page_bits, address_bits, leaf_bits: 0, marks_misses: false, marks_writes: false }
    }

    /// How many entries the table has, without its leaves.
    pub fn top_entries(&self) -> u64 {
        1 << self.address_bits.saturating_sub(self.top_shift()).min(63)
    }

    /// The logarithm of the bytes that one of those stands for.
    pub(crate) fn top_shift(&self) -> u32 {
        self.page_bits.saturating_add(self.leaf_bits)
    }

    pub(crate) fn page_bytes(&self) -> u32 {
        1 << self.page_bits
    }

    /// What is wrong with it, if anything.
    pub(crate) fn flaw(&self) -> Option<&'static str> {
        if !(8..=30).contains(&self.page_bits) || !(32..=48).contains(&self.address_bits) {
            Some("a page table needs 8 to 30 page bits and 32 to 48 address bits")
        } else if self.leaf_bits > MOST_LEVEL_BITS || !(2..=1 << MOST_LEVEL_BITS).contains(&self.top_entries()) {
            Some("each level of a page table must have from 2 to 2^28 entries")
        } else {
            None
        }
    }
}

/// What the table says of a guest address.
pub struct Page<'w> {
    /// The entry that was read last.
    index: Val<'w>,
    /// The device address of the page, or 0.
    pub start: Val<'w>,
    /// The place of the address in its page.
    pub offset: Val<'w>,
}

impl<'w> Page<'w> {
    pub fn is_mapped(&self) -> Val<'w> {
        self.start.ne(self.start.b64(0))
    }

    pub fn device_address(&self) -> Val<'w> {
        self.start.add(self.offset.pack(0))
    }
}

/// The two dwords of marks that 32 entries have.
#[derive(Clone, Copy)]
pub enum Mark {
    Missed,
    Written,
}

impl<'w> ModuleInterface<'w> {
    pub(super) fn page_entry(&self, index: Val<'w>, write: bool) -> Val<'w> {
        self.writer.load(ValKind::Pair, self.view(Resource::PageTable, Element::Dwords(2), write).at(index))
    }

    pub(super) fn look_up_page(&self, layout: PageLayout, address: Val<'w>, write: bool) -> Page<'w> {
        self.writer.note(Note::OutsidePages);
        let is_covered = address.hi().ult(1 << (layout.address_bits - 32));
        let mut index = is_covered.select(address.shr(layout.top_shift()).lo(), layout.top_entries() as u32 - 1);
        if layout.leaf_bits != 0 {
            // Without a leaf the same entry is read again. Its 0 then is the miss, and gets the mark.
            let leaf = self.page_entry(index, write).lo();
            let in_leaf = address.shr(layout.page_bits).lo().remainder(1 << layout.leaf_bits);
            index = leaf.eq(0).select(index, leaf.add(in_leaf));
        }
        Page { index, start: self.page_entry(index, write), offset: address.lo().remainder(layout.page_bytes()) }
    }

    /// Sets a mark of a page, if the layout has that kind.
    pub(super) fn mark_page(&self, layout: PageLayout, page: &Page<'w>, mark: Mark) {
        let writer = self.writer;
        let pointer = || self.storage(Resource::PageMarks, 4, true).at(page.index.shr(5).shl(1).add(mark as u32));
        let set = |pointer, bit| {
            writer.atomic(AtomicOp::Or, pointer, Scope::Device, bit, bit);
        };
        match mark {
            Mark::Missed if layout.marks_misses => set(pointer(), writer.uint(1).shl(page.index)),
            Mark::Written if layout.marks_writes => {
                // Nearly every store finds its mark set, and a load does not make the threads queue as an update does.
                let (pointer, bit) = (pointer(), writer.uint(1).shl(page.index));
                let marks = writer.atomic_load(ValKind::Uint, pointer, Scope::Device);
                writer.when(marks.and(bit).eq(0), || set(pointer, bit));
            }
            Mark::Missed | Mark::Written => {}
        }
    }
}
