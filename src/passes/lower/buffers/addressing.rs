//! Where an access through a V# goes, and which lanes are in bounds.
//!
//! This is written once, for a V# whose fields are all values. Where the key makes them constants, only the
//! instructions that are left to do get built. Offsets from the base have 32 bits.

use smallvec::SmallVec;

use crate::analysis::{alignment, maximum};
use crate::guest::target::Stage;
use crate::ir::attr::{Access, DrawBuffer, Input, Space};
use crate::ir::buffer::UNREACHED;
use crate::ir::expand::formats::choose;
use crate::ir::{Function, Sym, Word};
use crate::isa::DescriptorField;
use crate::isa::v_sharp::{self, bounds};
use crate::resources::key::BufferShape;

/// What a V#'s offsets count from.
#[derive(Clone, Copy)]
pub enum BufferBase<'b> {
    /// A b64 that is a multiple of 4, and the number of the descriptor if that is known.
    Address(Sym<'b>, Option<u32>),
    /// The start of this storage buffer, or of the one with an index in this array.
    Binding(u32, Option<Sym<'b>>),
    /// The start of the draw's temporary memory, of which only `size` bytes from `start` may be reached.
    Temporary { start: Sym<'b>, size: u32 },
}

/// A V#, with constants for what is known of it.
#[derive(Clone, Copy)]
pub struct BufferView<'b> {
    pub origin: BufferBase<'b>,
    /// How far after `origin` the base is.
    pub skew: Sym<'b>,
    pub records: Sym<'b>,
    /// Words 1 and 3.
    pub fields: [Sym<'b>; 2],
    /// Has no flags if the V# is not traced.
    pub shape: BufferShape,
    /// `records` is known to be at least this.
    pub least_records: u32,
    /// If its binding ends in its last record, how far into that.
    pub last_record_bytes: Option<u32>,
    /// The host can convert its elements.
    pub has_texel_view: bool,
}

/// The operands of a `buffer_` op that say where it goes.
#[derive(Clone, Copy)]
pub struct BufferRequest<'b> {
    pub mask: Sym<'b>,
    pub index: Sym<'b>,
    pub offset: Sym<'b>,
    pub soffset: Sym<'b>,
    pub is_scalar: bool,
    pub coherent: bool,
    /// The address loses its bits below the access's size, or below a dword.
    pub rounds: bool,
}

/// A request with its lanes sorted into those that reach scratch and those that may reach memory. Whatever depends on
/// the size of the access is still to do.
#[derive(Clone, Copy)]
pub struct Located<'b> {
    buffer: BufferView<'b>,
    request: BufferRequest<'b>,
    /// The lanes that reach scratch, and their offset there.
    scratch: Option<(Sym<'b>, Sym<'b>)>,
    /// The lanes that reach memory if their offset is in bounds.
    mask: Sym<'b>,
    /// From the base, without `soffset`.
    position: Sym<'b>,
    /// From one dword of an access to the next.
    step: Sym<'b>,
    limit: BoundsRule<'b>,
}

/// The rule that an offset must meet. At most one of the two holds.
#[derive(Clone, Copy)]
struct BoundsRule<'b> {
    /// `position` and `soffset` together must lie in `bytes`.
    in_buffer: Sym<'b>,
    /// The request's offset must lie in the record, which has `bytes`.
    in_record: Sym<'b>,
    /// An access that is checked as a whole only has to start in bounds.
    start_suffices: Sym<'b>,
    bytes: Sym<'b>,
}

/// One plain access that does a part of a request.
pub struct PlainAccess<'b> {
    pub access: Access,
    pub mask: Sym<'b>,
    pub address: Sym<'b>,
    /// Which of the request's dwords comes first.
    pub first: usize,
}

pub type PlainAccesses<'b> = SmallVec<[PlainAccess<'b>; 5]>;

pub fn is_zero(value: Sym<'_>) -> bool {
    value.value == Function::ZERO || value.value == Function::FALSE
}

fn equals(value: Sym<'_>, constant: u32) -> Sym<'_> {
    value.bits().map_or_else(|| value.eq(constant), |bits| value.builder.bool(bits == u64::from(constant)))
}

pub fn plus<'b>(a: Sym<'b>, b: Sym<'b>) -> Sym<'b> {
    match (is_zero(a), is_zero(b)) {
        (_, true) => a,
        (true, _) => b,
        _ => a.add(b),
    }
}

fn times<'b>(a: Sym<'b>, b: Sym<'b>) -> Sym<'b> {
    if is_zero(a) || is_zero(b) { a.b32(0) } else { a.mul(b) }
}

fn saturating_add<'b>(a: Sym<'b>, b: Sym<'b>) -> Sym<'b> {
    if is_zero(a) || is_zero(b) { plus(a, b) } else { a.umin(b.not()).add(b) }
}

/// The sum of two offsets in a binding, or else a number that is `UNREACHED` too. It is as aligned as they are.
fn add_without_wrapping<'b>(a: Sym<'b>, b: Sym<'b>) -> Sym<'b> {
    if is_zero(a) || is_zero(b) {
        return plus(a, b);
    }
    let [most_a, most_b] = [a, b].map(|offset| maximum(&a.builder.function(), offset.value));
    if most_a.checked_add(most_b).is_some() {
        a.add(b)
    } else if most_b <= !UNREACHED {
        a.umin(UNREACHED).add(b)
    } else if most_a <= !UNREACHED {
        b.umin(UNREACHED).add(a)
    } else {
        a.umin(b.not().and(!15)).add(b)
    }
}

fn saturating_sub<'b>(a: Sym<'b>, b: Sym<'b>) -> Sym<'b> {
    if is_zero(b) { a } else { a.umax(b).sub(b) }
}

fn round_down(value: Sym<'_>, unit: u32) -> Sym<'_> {
    if unit == 1 { value } else { value.and(!(unit - 1)) }
}

impl<'b> BufferView<'b> {
    /// A field of word 1 or 3.
    pub fn field(&self, field: DescriptorField) -> Sym<'b> {
        let word = self.fields[field.dword / 2];
        match word.bits() {
            Some(bits) => word.b32((bits as u32 & field.mask()) >> field.shift),
            None => word.field(field.shift, field.width),
        }
    }

    pub fn is_nonzero(&self, field: DescriptorField) -> Sym<'b> {
        let word = self.fields[field.dword / 2];
        match word.bits() {
            Some(bits) => word.builder.bool(bits as u32 & field.mask() != 0),
            None => word.and(field.mask()).ne(0),
        }
    }

    /// Whether the binding ends before a request would start in the record after the last.
    fn ends_before_next_record(&self, request: BufferRequest<'b>) -> bool {
        let known = [request.offset, request.soffset, self.field(v_sharp::STRIDE)].map(Sym::bits);
        match (known, self.last_record_bytes) {
            ([Some(offset), Some(soffset), Some(stride)], Some(end)) => {
                stride + ((offset + soffset) & !3) >= end.into()
            }
            _ => false,
        }
    }

    pub fn locate(self, request: BufferRequest<'b>) -> Located<'b> {
        let b = request.mask.builder;
        let stride = self.field(v_sharp::STRIDE);
        let records = self.records;
        let no = b.bool(false);
        let has_stride = self.is_nonzero(v_sharp::STRIDE);
        let has_records = if self.least_records > 0 { b.bool(true) } else { records.ne(0) };
        // The scalar unit knows only a base and a size in bytes. A size that overflows is the largest.
        if request.is_scalar {
            let size = || records.mul_hi_u(stride).ne(0).select(b.b32(u32::MAX), records.mul(stride));
            let bytes = choose(has_stride, size, || records);
            let limit = BoundsRule { in_buffer: b.bool(true), in_record: no, start_suffices: no, bytes };
            let mask = if is_zero(records) { no } else { request.mask };
            return Located {
                buffer: self,
                request,
                scratch: None,
                mask,
                position: request.offset,
                step: b.b32(4),
                limit,
            };
        }

        let lanes = request.mask.and(self.is_nonzero(v_sharp::NOT_A_BUFFER).not());
        // A swizzled V# that adds the lane is how compilers reach scratch. Its `soffset` counts the bytes of the whole
        // wave.
        let (is_swizzled, adds_lane) =
            (self.is_nonzero(v_sharp::SWIZZLE_ENABLE), self.is_nonzero(v_sharp::ADD_TID_ENABLE));
        let is_scratch = is_swizzled.and(adds_lane);
        let info = b.function().info;
        let scratch = (!is_zero(is_scratch) && info.scratch_bytes != 0)
            .then(|| (lanes.and(is_scratch), plus(request.offset, request.soffset.shr(info.wave.lanes().ilog2()))));
        let is_bound = self.is_nonzero(v_sharp::FORMAT).or(adds_lane);
        let mask = lanes.and(is_bound.and(has_records).and(is_scratch.not()));
        if is_zero(mask) {
            let limit = BoundsRule { in_buffer: no, in_record: no, start_suffices: no, bytes: records };
            return Located { buffer: self, request, scratch, mask, position: request.offset, step: b.b32(4), limit };
        }

        // A domain shader's vertices may be packed into waves in any way, so at a ring each counts as a first lane.
        let lane = || match (self.origin, info.stage) {
            (BufferBase::Temporary { .. }, Stage::Vertex) => b.b32(0),
            _ => b.input(Input::LaneId, 0),
        };
        let index = plus(request.index, choose(adds_lane, lane, || b.b32(0)));
        // An index that is out of bounds may stand for the first such, if the host then finds the access to be outside.
        let clamps_index = !is_zero(index) && self.ends_before_next_record(request);
        let index = if clamps_index { index.umin(records) } else { index };
        let (position, step) = if is_zero(is_swizzled) {
            (plus(times(index, stride), request.offset), b.b32(4))
        } else {
            // A swizzled buffer interleaves the dwords of a group of 2^shift records. A shift of 0 gives the linear
            // layout, which serves if the swizzle turns out to be off at run time.
            let shift = choose(is_swizzled, || self.field(v_sharp::INDEX_STRIDE).add(3), || b.b32(0));
            let group = plus(times(index.shr(shift), stride), request.offset.and(!3)).shl(shift);
            let in_group = index.and(b.b32(1).shl(shift).sub(1)).shl(2);
            (plus(group, in_group).add(request.offset.and(3)), b.b32(4).shl(shift))
        };

        // `OOB_SELECT` says what is checked. The index is checked here, and the offset once the size is known.
        let rule = self.field(v_sharp::OOB_SELECT);
        let (is_raw, is_structured) = (equals(rule, bounds::RAW), equals(rule, bounds::INDEX_AND_OFFSET));
        let in_record = is_structured.or(is_raw.and(is_swizzled.and(has_stride)));
        let in_buffer = is_raw.and(in_record.not());
        let ignores_index = in_buffer.or(equals(rule, bounds::UNCHECKED));
        let index_fits = if clamps_index || ignores_index.value == Function::TRUE || is_zero(index) {
            b.bool(true)
        } else {
            ignores_index.or(index.ult(records))
        };
        let bytes = choose(in_record, || stride, || records);
        let limit = BoundsRule { in_buffer, in_record, start_suffices: is_structured, bytes };
        Located { buffer: self, request, scratch, mask: mask.and(index_fits), position, step, limit }
    }
}

impl<'b> Located<'b> {
    /// The accesses for `bytes` in the lanes of `when`. Each dword is checked alone, unless the access is `whole`.
    pub fn pieces(&self, bytes: u32, whole: bool, when: Sym<'b>) -> PlainAccesses<'b> {
        self.pieces_with(bytes, whole, when, |mask| self.masks(mask, bytes, whole))
    }

    /// The one access for an element of `bytes` that the host converts, if the element lies where the view has one.
    pub fn texel(&self, bytes: u32) -> Option<PlainAccess<'b>> {
        let b = self.mask.builder;
        let is_plain = self.scratch.is_none() && self.step.bits() == Some(4) && !self.request.coherent;
        let starts_texel =
            || self.is_aligned(bytes) && alignment(&b.function(), self.buffer.skew.value, bytes) == bytes;
        if !(self.buffer.has_texel_view && is_plain && starts_texel()) {
            return None;
        }
        let piece = self.pieces(bytes, true, b.bool(true)).pop()?;
        Some(PlainAccess { access: Access { space: Space::Texels, ..piece.access }, ..piece })
    }

    /// The accesses for an element of one to four `dwords`, a number that is known only at run time.
    pub fn element_pieces(&self, dwords: Sym<'b>, when: Sym<'b>) -> PlainAccesses<'b> {
        let has = |dword: usize| dwords.ugt(dword as u32);
        let mut pieces = Self { scratch: None, ..*self }.pieces_with(16, true, when, |mask| {
            let inside = self.whole_mask(mask, 4, dwords.sub(1));
            std::array::from_fn(|dword| if dword == 0 { inside } else { inside.and(has(dword)) })
        });
        if let Some((mask, address)) = self.scratch {
            let access = Access::new(Space::Scratch, 4);
            pieces.extend((0..4).map(|first| {
                // No offset wraps between the dwords of an access.
                let address = saturating_add(address, address.b32(4 * first as u32));
                PlainAccess { access, mask: mask.and(when).and(has(first)), address, first }
            }));
        }
        pieces
    }

    /// `in_bounds` gives, for each dword, the lanes of a mask that make it.
    fn pieces_with(
        &self,
        bytes: u32,
        whole: bool,
        when: Sym<'b>,
        in_bounds: impl FnOnce(Sym<'b>) -> [Sym<'b>; 4],
    ) -> PlainAccesses<'b> {
        let b = when.builder;
        let BufferView { origin, skew, shape, .. } = self.buffer;
        let BufferRequest { coherent, is_scalar: scalar, .. } = self.request;
        let access = |space, bytes| Access { coherent, scalar, ..Access::new(space, bytes) };
        let mut pieces = PlainAccesses::new();
        if let Some((mask, address)) = self.scratch {
            pieces.push(PlainAccess { access: access(Space::Scratch, bytes), mask: mask.and(when), address, first: 0 });
        }
        let mask = self.mask.and(when);
        if is_zero(mask) {
            return pieces;
        }

        let unit = bytes.min(4);
        // The host checks each dword against the range of a binding. Where that is the guest's own rule, the code needs
        // no check, as long as the offset cannot wrap back into range.
        let range_checks = matches!(origin, BufferBase::Binding(..))
            && shape.has(BufferShape::BOUNDED_BY_RANGE)
            && (!whole || bytes == unit);
        let add = if range_checks { add_without_wrapping } else { plus };
        let start = add(self.position, add(self.request.soffset, skew));
        let start = if self.request.rounds { round_down(start, unit) } else { start };
        let masks = if range_checks { [mask; 4] } else { in_bounds(mask) };
        let is_contiguous = self.step.bits() == Some(4);
        let mut first = 0;
        // Neighbouring dwords with the same mask become one wider access.
        for run in masks[..bytes.div_ceil(4) as usize].chunk_by(|a, b| is_contiguous && a.value == b.value) {
            let mut mask = run[0];
            let bytes = unit * run.len() as u32;
            if !is_zero(mask) {
                let offset = plus(start, times(self.step, b.b32(first as u32)));
                let (access, address) = match origin {
                    BufferBase::Address(base, range) => {
                        (access(Space::Global, bytes).in_range(range), base.add(offset.pack(0)))
                    }
                    BufferBase::Binding(binding, index) => {
                        let address = index.map_or(offset, |index| offset.pack(index));
                        (Access { binding, ..access(Space::Buffer, bytes) }, address)
                    }
                    BufferBase::Temporary { start, size } => {
                        let offset = round_down(offset, unit);
                        // An access that strays from its part must not reach the draw's commands.
                        mask = mask.and(offset.sub(start).ult((size + 1).saturating_sub(bytes)));
                        (DrawBuffer::Temporary.access(bytes), offset)
                    }
                };
                pieces.push(PlainAccess { access, mask, address, first });
            }
            first += run.len();
        }
        pieces
    }

    /// Whether the offset from the base is known to be a multiple of `unit`.
    fn is_aligned(&self, unit: u32) -> bool {
        let function = self.mask.builder.function();
        [self.position, self.request.soffset].iter().all(|part| alignment(&function, part.value, unit) == unit)
    }

    /// The accesses for an atomic, whose halves stay together.
    pub fn atomic_pieces(&self, bytes: u32) -> PlainAccesses<'b> {
        let b = self.mask.builder;
        Self { step: b.b32(4), ..*self }.pieces(bytes, true, b.bool(true))
    }

    /// The offset that is checked, and a function that gives the lanes of `mask` in which a dword of the access is in
    /// bounds. `unit` is the size of that dword, or of a smaller access.
    fn bounds_check(&self, mask: Sym<'b>, unit: u32) -> (Sym<'b>, impl Fn(Sym<'b>) -> Sym<'b>) {
        let BufferRequest { offset, soffset, .. } = self.request;
        let granule = self.buffer.shape.granule();
        let BoundsRule { in_buffer, in_record, bytes: size, .. } = self.limit;
        let is_unchecked = in_buffer.or(in_record).not();
        let checked = choose(in_record, || offset, || self.position);
        // An aligned dword that starts below the size, rounded down, also ends within it. Any other has to start earlier.
        let end = || match self.request.rounds || self.is_aligned(unit) {
            true => round_down(size, if granule < unit { unit } else { 1 }),
            false => saturating_sub(size, size.b32(unit - 1)),
        };
        let buffer_limit = || saturating_sub(end(), soffset);
        let limit = choose(in_record, || size, buffer_limit);
        let step = choose(in_record, || size.b32(4), || self.step);
        (checked, move |dword| mask.and(is_unchecked.or(checked.ult(saturating_sub(limit, times(step, dword))))))
    }

    /// The lanes of `mask` in which an access that is checked as a whole is in bounds, given its last dword.
    fn whole_mask(&self, mask: Sym<'b>, unit: u32, last: Sym<'b>) -> Sym<'b> {
        let (_, fits) = self.bounds_check(mask, unit);
        fits(choose(self.limit.start_suffices, || last.b32(0), || last))
    }

    /// For each dword, the lanes of `mask` whose offset is in bounds. Dwords that pass or fail together share a value.
    fn masks(&self, mask: Sym<'b>, bytes: u32, whole: bool) -> [Sym<'b>; 4] {
        let b = mask.builder;
        let BufferRequest { soffset, .. } = self.request;
        let shape = self.buffer.shape;
        let BoundsRule { in_buffer, in_record, bytes: size, .. } = self.limit;
        let is_checked = in_buffer.or(in_record);
        let end =
            self.position.bits().zip(soffset.bits()).map(|(position, soffset)| position + soffset + u64::from(bytes));
        let is_linear = in_buffer.value == Function::TRUE && self.step.bits() == Some(4);
        // No check is needed where the V# asks for none, or where the access ends below what the key guarantees.
        if is_zero(is_checked) || is_linear && end.is_some_and(|end| end <= self.buffer.least_records.into()) {
            return [mask; 4];
        }

        let unit = bytes.min(4);
        if whole || bytes == unit {
            return [self.whole_mask(mask, unit, b.b32((bytes - 1) / 4)); 4];
        }

        let (checked, fits) = self.bounds_check(mask, unit);
        let aligned = |value: Sym<'b>| alignment(&b.function(), value.value, 16);
        // If the offset and the limit are both multiples of a granule, its dwords are all in bounds or all out.
        let granule = match (in_record.bits(), is_linear) {
            (Some(1), _) => aligned(size).min(aligned(checked)),
            (_, true) if shape.granule() > 4 => shape.granule().min(aligned(soffset)).min(aligned(checked)),
            _ => 1,
        };
        let mut masks = [mask; 4];
        for dword in 0..bytes as usize / 4 {
            masks[dword] =
                if (4 * dword as u32).is_multiple_of(granule) { fits(b.b32(dword as u32)) } else { masks[dword - 1] };
        }
        masks
    }
}
