//! An access through a V# from a table that the key makes an array of.
//!
//! What the elements have in common is in the key. The rest of a V# is read from the table, which has a binding of its
//! own. Most accesses need none of it.

use super::BufferLowering;
use super::access::{Results, keep_destination, lower_access};
use super::addressing::{BufferBase, BufferView, plus};
use crate::ir::attr::{Access, BufferAccess, BufferKind, Input, Space};
use crate::ir::buffer::DESCRIPTOR;
use crate::ir::{Op, Sym, Type, Word};
use crate::isa::v_sharp::{NOT_A_BUFFER, NUM_RECORDS};
use crate::passes::lower::array_indices::report_past_cut;
use crate::resources::key::{BufferShape, record_end};
use crate::resources::tables::TableTail;

impl BufferLowering<'_> {
    /// Gives nothing if the V# is from no such table.
    pub(super) fn through_array<'b>(&self, site: Sym<'b>) -> Option<Results<'b>> {
        let b = site.builder;
        let (mask, first_word) = (site.arg(0), site.arg(DESCRIPTOR.start));
        let number = self.plan.table_of(&b.function(), first_word.value)?;
        let binding = self.plan.buffer_array(number);
        let bound = self.bindings.of(binding)?;
        let (_, extent, likeness) = self.plan.buffer_arrays(self.key).find(|&(other, ..)| other == number)?;
        let table = &self.plan.tables[number as usize];

        let offset = first_word.arg(1);
        let index_below = |length: u32| Sym::emit(Op::ArrayIndex, Type::B32, number, &[offset, b.b32(length)]);
        if let (TableTail::Cut(cut), true) = (extent.tail, self.reports_faults) {
            report_past_cut(mask, [index_below(cut + 1), offset], table, cut);
        }
        let index = index_below(extent.length);
        let table_skew = b.input(Input::Resolved, self.plan.table_skew_word(number));
        let start = index.mul(table.place.spacing.stride).add(table_skew.and(self.key.greatest_skew() & !3));
        let word = |dword: usize| {
            let access = Access { binding: binding + 1, scalar: true, ..Access::new(Space::Buffer, 4) };
            b.load(access, b.bool(true), plus(start, b.b32(4 * dword as u32)))[0]
        };

        let (shape, uses) = (likeness.shape, &table.buffer_uses);
        let buffer = BufferView {
            origin: BufferBase::Binding(binding, Some(index)),
            skew: match likeness.skew_bits & self.key.greatest_skew() {
                0 => b.b32(0),
                bits => word(0).and(bits),
            },
            records: word(NUM_RECORDS.dword),
            fields: shape.0.map(|word| b.b32(word)),
            shape,
            least_records: if shape.has(BufferShape::COVERS_CONSTANTS) { uses.constant_end.max(1) } else { 1 },
            last_record_bytes: bound.stays_low.then(|| record_end(&shape.words(), uses).next_multiple_of(4)),
            has_texel_view: false,
        };
        let mut results = lower_access(site, mask, buffer);
        let last_word = word(NOT_A_BUFFER.dword);
        if likeness.has_gaps && BufferAccess::from_attr(site.attr()).kind == BufferKind::Formatted {
            // A null V# has no format, and so gives none of this one's constants.
            results = results.map(|result| last_word.ne(0).select(result, 0));
        }
        if likeness.has_other_types {
            results = keep_destination(site, mask, last_word.and(NOT_A_BUFFER.mask()).ne(0), results);
        }
        Some(results)
    }
}
