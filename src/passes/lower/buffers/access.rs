//! One `buffer_` op as plain accesses, with its format's conversion.

use super::addressing::{BufferRequest, BufferView, Located, PlainAccess, PlainAccesses, is_zero};
use crate::ir::attr::{Access, BufferAccess, BufferKind};
use crate::ir::buffer::{DATA, INDEX, OFFSET, SOFFSET};
use crate::ir::expand::formats::{Texel, choose};
use crate::ir::{Op, Sym, Word};
use crate::isa::v_sharp::{DST_SEL, FORMAT, NOT_A_BUFFER};
use crate::isa::{Format, FormatLayout};

/// What an op gives: up to four dwords, or an atomic's b32 or b64 in the first. The rest are zero.
pub type Results<'b> = [Sym<'b>; 4];

/// Does what `site` does in the lanes of `mask`, through `buffer`.
pub fn lower_access<'b>(site: Sym<'b>, mask: Sym<'b>, buffer: BufferView<'b>) -> Results<'b> {
    let b = site.builder;
    let access = BufferAccess::from_attr(site.attr());
    let [index, offset, soffset] = [INDEX, OFFSET, SOFFSET].map(|operand| site.arg(operand));
    let request = BufferRequest {
        mask,
        index,
        offset,
        soffset,
        is_scalar: access.kind == BufferKind::Scalar,
        coherent: access.coherent,
        rounds: access.kind == BufferKind::Scalar
            || site.op() == Op::BufferAtomic
            || b.function().info.target.rounds_buffer_addresses(),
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
        Op::BufferLoad => load(located.pieces(access.bytes, false, b.bool(true)), &mut results),
        _ if access.converts() => store_element(&located, &buffer, access, std::array::from_fn(data)),
        _ => store(located.pieces(access.bytes, false, b.bool(true)), &std::array::from_fn(data)),
    }
    if access.signed {
        results[0] = results[0].signed_field(0, 8 * access.bytes);
    }
    keep_destination(site, mask, buffer.is_nonzero(NOT_A_BUFFER), results)
}

/// Where a V# has type 2 or 3, a vector access leaves its destination as it was. An atomic's holds its data.
pub fn keep_destination<'b>(
    site: Sym<'b>,
    mask: Sym<'b>,
    is_ignored: Sym<'b>,
    mut results: Results<'b>,
) -> Results<'b> {
    let access = BufferAccess::from_attr(site.attr());
    if site.op() != Op::BufferStore && access.kind != BufferKind::Scalar && !is_zero(is_ignored) {
        let count = if site.op() == Op::BufferAtomic { 1 } else { access.bytes.div_ceil(4) as usize };
        for (index, result) in results[..count].iter_mut().enumerate() {
            *result = mask.and(is_ignored).select(site.arg(DATA + index), *result);
        }
    }
    results
}

/// Merges what the pieces load into `dwords`, which is zero in their lanes.
fn load<'b>(pieces: PlainAccesses<'b>, dwords: &mut Results<'b>) {
    for piece in pieces {
        let loaded = piece.mask.builder.load(piece.access, piece.mask, piece.address);
        for (dword, loaded) in dwords[piece.first..].iter_mut().zip(loaded) {
            *dword = dword.folded_or(loaded);
        }
    }
}

fn store<'b>(pieces: PlainAccesses<'b>, dwords: &[Sym<'b>; 4]) {
    for PlainAccess { access, mask, address, first } in pieces {
        mask.builder.store(access, mask, address, &dwords[first..][..access.dwords()]);
    }
}

/// The instruction's format if it has one, and otherwise the V#'s.
pub fn element_format<'b>(access: BufferAccess, of_buffer: Sym<'b>) -> Texel<Sym<'b>> {
    Texel::of_buffer(if access.kind == BufferKind::Typed { of_buffer.b32(access.format) } else { of_buffer })
}

/// The accesses for an element of any size that it may have.
fn element_pieces<'b>(located: &Located<'b>, texel: &Texel<Sym<'b>>) -> PlainAccesses<'b> {
    let size = texel.bytes();
    match size.bits() {
        Some(0) => PlainAccesses::new(),
        Some(bytes) => located.pieces(bytes as u32, true, size.bool(true)),
        None => {
            // The format is known only at run time. One set of accesses serves whole dwords, and one each a byte and a
            // short.
            let mut pieces = located.element_pieces(size.shr(2), size.ugt(3));
            for bytes in [1, 2] {
                pieces.extend(located.pieces(bytes, true, size.eq(bytes)));
            }
            pieces
        }
    }
}

fn load_element<'b>(located: &Located<'b>, buffer: &BufferView<'b>, access: BufferAccess) -> Results<'b> {
    let texel = element_format(access, buffer.field(FORMAT));
    let zero = buffer.skew.b32(0);
    if let Some(piece) = host_texel(located, &texel, access) {
        let loaded = zero.builder.load(piece.access, piece.mask, piece.address);
        // A lane that reads nothing gets zeros, so the channels that the format lacks are not taken from the host.
        let blank = texel.decode([zero; 4]);
        let channels = std::array::from_fn(|channel| choose(texel.has(channel), || loaded[channel], || blank[channel]));
        return arrange(channels, &texel, buffer.field(DST_SEL), access);
    }
    let mut raw = [zero; 4];
    load(element_pieces(located, &texel), &mut raw);
    components(raw, &texel, buffer.field(DST_SEL), access)
}

/// What a load gives for an element's bits.
pub fn components<'b>(raw: Results<'b>, texel: &Texel<Sym<'b>>, dst_sel: Sym<'b>, access: BufferAccess) -> Results<'b> {
    arrange(texel.decode(raw), texel, dst_sel, access)
}

/// The access through the buffer's texel view, if it can go there.
fn host_texel<'b>(located: &Located<'b>, texel: &Texel<Sym<'b>>, access: BufferAccess) -> Option<PlainAccess<'b>> {
    let bytes = texel.bytes().bits().filter(|_| access.kind == BufferKind::Formatted)?;
    located.texel(bytes as u32)
}

/// What a load gives for an element's channels.
fn arrange<'b>(channels: Results<'b>, texel: &Texel<Sym<'b>>, dst_sel: Sym<'b>, access: BufferAccess) -> Results<'b> {
    let zero = dst_sel.b32(0);
    let components = match (access.kind, Format::of_buffer(access.format).map(|format| format.layout)) {
        (BufferKind::Formatted, _) => texel.swizzle(channels, dst_sel),
        (_, Some(FormatLayout::Plain([.., w]))) if w != 0 => channels,
        // With the instruction's format, a missing W is 0 too.
        _ => [channels[0], channels[1], channels[2], zero],
    };
    std::array::from_fn(|index| match components[index] {
        _ if index >= access.bytes as usize / 4 => zero,
        component if access.d16 => texel.to_d16(component),
        component => component,
    })
}

fn store_element<'b>(located: &Located<'b>, buffer: &BufferView<'b>, access: BufferAccess, data: [Sym<'b>; 4]) {
    let texel = element_format(access, buffer.field(FORMAT));
    let components = if access.d16 { data.map(|half| texel.widen_d16(half)) } else { data };
    let channels =
        if access.kind == BufferKind::Typed { components } else { texel.unswizzle(components, buffer.field(DST_SEL)) };
    if let Some(piece) = host_texel(located, &texel, access) {
        // Vulkan does not say what becomes of an integer that does not fit.
        let fit = |channel: usize| {
            choose(texel.is_integer(), || texel.saturate(channels[channel], channel), || channels[channel])
        };
        return store(PlainAccesses::from_iter([piece]), &std::array::from_fn(fit));
    }
    let raw = texel.encode(channels);
    store(element_pieces(located, &texel), &raw);
}
