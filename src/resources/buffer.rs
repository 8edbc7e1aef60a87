//! One `buffer_` op as plain accesses, with its format's conversion.

use std::ops::Range;

use smallvec::SmallVec;

use super::addressing::{Buffer, Located, Request, either};
use crate::ir::attr::{Access, BufferAccess, BufferKind};
use crate::ir::expand::texel::Texel;
use crate::ir::{Op, Sym, Word};
use crate::isa::v_sharp::{DST_SEL, FORMAT};
use crate::isa::{Format, Layout};

/// The operands of a `buffer_` op, after its mask.
pub const DESCRIPTOR: Range<usize> = 1..5;
pub const INDEX: usize = 5;
pub const OFFSET: usize = 6;
pub const SOFFSET: usize = 7;
const DATA: usize = 8;

/// The sizes of the buffer formats' elements.
const ELEMENT_BYTES: [u32; 6] = [1, 2, 4, 8, 12, 16];

/// What an op gives: up to four dwords, or an atomic's b32 or b64 in the first. The rest are zero.
pub type Results<'b> = [Sym<'b>; 4];

pub fn is_buffer_op(op: Op) -> bool {
    matches!(op, Op::BufferLoad | Op::BufferStore | Op::BufferAtomic)
}

/// Does what `site` does in the lanes of `mask`, through `buffer`.
pub fn lower_access<'b>(site: Sym<'b>, mask: Sym<'b>, buffer: Buffer<'b>) -> Results<'b> {
    let (b, access) = (site.builder, BufferAccess::from_attr(site.attr()));
    let [index, offset, soffset] = [INDEX, OFFSET, SOFFSET].map(|operand| site.arg(operand));
    let request = Request {
        mask,
        index,
        offset,
        soffset,
        is_scalar: access.kind == BufferKind::Scalar,
        coherent: access.coherent,
    };
    let located = buffer.locate(request);
    let mut results = [b.b32(0); 4];
    let data = |index: usize| if index < access.bytes.div_ceil(4) as usize { site.arg(DATA + index) } else { b.b32(0) };
    match site.op() {
        Op::BufferAtomic => {
            let atomics = located.atomic_pieces(access.bytes).into_iter().map(|piece| {
                let attr = Access { atomic: access.atomic, ..piece.access }.attr();
                Sym::emit(Op::Atomic, site.ty(), attr, &[piece.mask, piece.address, site.arg(DATA), site.arg(DATA + 1)])
            });
            results[0] = atomics.reduce(Word::or).unwrap_or_else(|| site.constant(site.ty(), 0));
        }
        Op::BufferLoad if access.converts() => results = load_element(&located, &buffer, access),
        Op::BufferLoad => load(&located, access.bytes, false, b.bool(true), &mut results),
        _ if access.converts() => store_element(&located, &buffer, access, std::array::from_fn(data)),
        _ => store(&located, access.bytes, false, b.bool(true), &std::array::from_fn(data)),
    }
    results
}

/// Merges what the lanes of `when` load into `dwords`, which is zero in those lanes.
fn load<'b>(located: &Located<'b>, bytes: u32, whole: bool, when: Sym<'b>, dwords: &mut Results<'b>) {
    for piece in located.pieces(bytes, whole, when) {
        let loaded = when.builder.load(piece.access, piece.mask, piece.address);
        dwords[piece.first..].iter_mut().zip(loaded).for_each(|(dword, loaded)| *dword = either(*dword, loaded));
    }
}

fn store<'b>(located: &Located<'b>, bytes: u32, whole: bool, when: Sym<'b>, dwords: &[Sym<'b>; 4]) {
    for piece in located.pieces(bytes, whole, when) {
        when.builder.store(piece.access, piece.mask, piece.address, &dwords[piece.first..][..piece.access.dwords()]);
    }
}

/// The instruction's format if it has one, and otherwise the V#'s.
pub fn element_format<'b>(access: BufferAccess, of_buffer: Sym<'b>) -> Texel<Sym<'b>> {
    Texel::of_buffer(if access.kind == BufferKind::Typed { of_buffer.b32(access.format) } else { of_buffer })
}

/// Each size that the element may have, and when it does.
fn sizes<'b>(texel: &Texel<Sym<'b>>) -> SmallVec<[(u32, Sym<'b>); 6]> {
    let size = texel.bytes();
    let possible = ELEMENT_BYTES.into_iter().filter(|&bytes| size.bits().is_none_or(|known| known == u64::from(bytes)));
    possible.map(|bytes| (bytes, size.eq(bytes))).collect()
}

fn load_element<'b>(located: &Located<'b>, buffer: &Buffer<'b>, access: BufferAccess) -> Results<'b> {
    let (texel, zero) = (element_format(access, buffer.field(FORMAT)), buffer.skew.b32(0));
    let mut raw = [zero; 4];
    sizes(&texel).into_iter().for_each(|(bytes, when)| load(located, bytes, true, when, &mut raw));
    components(raw, &texel, buffer.field(DST_SEL), access)
}

/// What a load gives for an element's bits.
pub fn components<'b>(raw: Results<'b>, texel: &Texel<Sym<'b>>, dst_sel: Sym<'b>, access: BufferAccess) -> Results<'b> {
    let (channels, zero) = (texel.decode(raw), dst_sel.b32(0));
    let components = match (access.kind, Format::of_buffer(access.format).map(|format| format.layout)) {
        (BufferKind::Formatted, _) => texel.swizzle(channels, dst_sel),
        (_, Some(Layout::Plain([.., w]))) if w != 0 => channels,
        // With the instruction's format, a missing W is 0 too.
        _ => [channels[0], channels[1], channels[2], zero],
    };
    std::array::from_fn(|index| match components[index] {
        _ if index >= access.bytes as usize / 4 => zero,
        component if access.d16 => texel.to_d16(component),
        component => component,
    })
}

fn store_element<'b>(located: &Located<'b>, buffer: &Buffer<'b>, access: BufferAccess, data: [Sym<'b>; 4]) {
    let texel = element_format(access, buffer.field(FORMAT));
    let components = if access.d16 { data.map(|half| texel.widen_d16(half)) } else { data };
    let channels =
        if access.kind == BufferKind::Typed { components } else { texel.unswizzle(components, buffer.field(DST_SEL)) };
    let raw = texel.encode(channels);
    sizes(&texel).into_iter().for_each(|(bytes, when)| store(located, bytes, true, when, &raw));
}
