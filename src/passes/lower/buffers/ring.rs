//! An access through a ring's V#, which goes to the group's part of the draw's temporary memory.

use std::array::from_fn;

use super::access::{Results, lower_access};
use super::addressing::{BufferBase, BufferView};
use crate::ir::buffer::{DATA, DESCRIPTOR};
use crate::ir::{Op, Sym, Type, Word};
use crate::isa::v_sharp::{FORMAT, NOT_A_BUFFER, NUM_RECORDS, OOB_SELECT, STRIDE, bounds};
use crate::resources::key::BufferShape;

/// Does what `site` does, in the `size` bytes from `start`. `shape` is the V#'s, if the key has it.
///
/// The guest's offset into its ring is the hardware's choice, so a V# has to cover the whole ring or nothing. Of its
/// bounds, only that difference is kept.
pub fn through_ring<'b>(site: Sym<'b>, shape: Option<BufferShape>, start: Sym<'b>, size: u32) -> Results<'b> {
    let b = site.builder;
    let word = |dword: usize| site.arg(DESCRIPTOR.start + dword);
    let unchecked = bounds::UNCHECKED << OOB_SELECT.shift;
    let (fields, records) = match shape {
        Some(shape @ BufferShape([layout, access])) => {
            let fields = [layout, access & !OOB_SELECT.mask() | unchecked];
            (fields.map(|bits| b.b32(bits)), b.b32(if shape.has(BufferShape::EMPTY) { 0 } else { u32::MAX }))
        }
        None => {
            let fields = [word(STRIDE.dword), word(FORMAT.dword).and(!OOB_SELECT.mask()).or(unchecked)];
            (fields, word(NUM_RECORDS.dword).ne(0).select(b.b32(u32::MAX), 0))
        }
    };
    let buffer = BufferView {
        origin: BufferBase::Temporary { start, size },
        skew: b.b32(0),
        records,
        fields,
        shape: BufferShape([0; 2]),
        least_records: records.bits().unwrap_or(0) as u32,
        last_record_bytes: None,
        has_texel_view: false,
    };
    let kept = if shape.is_none() { take_destination(site) } else { [b.b32(0); 4] };
    let results = lower_access(site, site.arg(0), buffer);
    from_fn(|dword| results[dword].folded_or(kept[dword]))
}

/// Takes from a load the operands that it gives if its V# is no buffer. Gives them where it is none, and else zeros.
///
/// They move to a `buffer_load` that reaches nothing and is lowered later, since the proof that a shader is a plain one
/// would take a select of them for a use.
fn take_destination(site: Sym<'_>) -> Results<'_> {
    let b = site.builder;
    let zero = b.b32(0);
    let mut args = site.args();
    if site.op() != Op::BufferLoad || args.len() == DATA {
        return [zero; 4];
    }
    let type_word = DESCRIPTOR.start + NOT_A_BUFFER.dword;
    let is_ignored = args[0].and(args[type_word].and(NOT_A_BUFFER.mask()).ne(0));
    args[..DATA].fill(zero);
    args[0] = is_ignored;
    args[type_word] = b.b32(NOT_A_BUFFER.mask());
    let kept = Sym::emit(Op::BufferLoad, site.ty(), site.attr(), &args);
    b.function_mut().args_mut(site.value)[DATA..].fill(zero.value);
    from_fn(|dword| match args.len() - DATA {
        count if dword >= count => zero,
        1 => kept,
        _ => Sym::emit(Op::Extract, Type::B32, dword as u32, &[kept]),
    })
}
