//! Finds what holds the space of a load, store or atomic, and how much of its address has to be checked.

use hashbrown::HashMap;
use smallvec::smallvec;

use super::array::{ArrayAccess, Backing, BoundsCheck, BufferIndex, LowBits};
use super::emitter::{SpirvEmitter, Vals};
use super::interface::{ModuleInterface, OnChip};
use super::lds::LdsHome;
use super::uniforms::choose_uniforms;
use super::value::Val;
use super::{Feature, Resource};
use crate::analysis::{GuardedRanges, alignment, maximum};
use crate::error::Result;
use crate::guest::launch::GDS_BYTES;
use crate::ir::attr::{Access, DrawBuffer, Space};
use crate::ir::stage::Placement;
use crate::ir::{Function, Op, Type, Value, Word};

/// How many sums of an address are divided term by term.
const MAX_SUMS: u32 = 3;

/// What is decided for all accesses together.
pub struct MemoryPlan<'w> {
    pub lds: LdsHome<'w>,
    /// The size of each binding that is a uniform buffer.
    uniforms: HashMap<u32, u32>,
    ranges: GuardedRanges,
}

impl<'w> MemoryPlan<'w> {
    pub fn new(function: &Function, interface: &ModuleInterface<'w>) -> Self {
        let uniforms = choose_uniforms(function, interface);
        Self { lds: LdsHome::new(function, interface), uniforms, ranges: GuardedRanges::default() }
    }
}

fn bound_resource(function: &Function, binding: u32) -> Resource {
    match DrawBuffer::of_binding(binding) {
        Some(DrawBuffer::Temporary) => Resource::Temporary,
        Some(DrawBuffer::Indices) => Resource::Indices,
        Some(DrawBuffer::Arguments) => Resource::Arguments,
        None => match function.memory.buffer(binding).length {
            Some(length) => Resource::BufferArray { array: binding, length },
            None => Resource::Buffer(binding),
        },
    }
}

/// The value whose low dword is an access's offset in its space.
fn offset_of(function: &Function, access: Value) -> Value {
    let address = function.arg(access, 1);
    function.matches(address, Op::Pack).map_or(address, |[offset, _]| offset)
}

/// What is known of an address modulo 16.
pub fn low_bits(function: &Function, address: Value) -> LowBits {
    let (base, constant) = match (function.op(address), function.args(address)) {
        (Op::Const, _) => (Function::ZERO, function.bits(address)),
        (Op::Add | Op::Or, &[base, constant]) => (base, function.bits(constant)),
        _ => (address, None),
    };
    // Below the base's alignment, a sum and an `or` both have the constant's bits.
    let modulus = alignment(function, if constant.is_some() { base } else { address }, 16);
    LowBits { modulus, residue: constant.unwrap_or(0) as u32 % modulus }
}

impl<'w> SpirvEmitter<'w> {
    pub(super) fn access(&mut self, value: Value, guarded: bool) -> Result<()> {
        let Self { writer, function, .. } = *self;
        let op = function.op(value);
        let access = Access::from_attr(function.attr(value)).bare();
        let is_on_chip = access.space.is_private() || access.space == Space::Lds && !self.memory.lds.is_in_buffer();
        if access.space == Space::Global && !writer.profile.device_addresses {
            return Err(self.lacks(value, "bufferDeviceAddress, which an access that is not bound needs"));
        }
        if function.memory.is_array(access) && !writer.profile.descriptor_indexing {
            return Err(self.lacks(value, "descriptor indexing, which the key's arrays of buffers need"));
        }
        if op == Op::Atomic
            && access.bytes == 8
            && !is_on_chip
            && !(writer.profile.int64_atomics && writer.profile.int64)
        {
            return Err(self.lacks(value, "shaderBufferInt64Atomics"));
        }
        let uniform_bytes = self.memory.uniforms.get(&access.binding).copied();
        let format = function.memory.buffer(access.binding).format;
        // The lanes outside the mask of a load may get anything, if nothing looks at them.
        let ignores_mask = guarded || op == Op::Load && self.demand.mask(value) == function.arg(value, 0);
        let write = |this: &mut Self, copy: usize| {
            let mut operands = this.operands(value, copy);
            // An address is followed only in the lanes that ask for it.
            if guarded || ignores_mask && access.space != Space::Global {
                operands[0] = writer.bool(true);
            }
            if op != Op::Load {
                operands[0] = operands[0].and(this.lanes.is_active);
            }
            match (access.space, uniform_bytes, format) {
                (Space::Global, ..) => this.global_access(value, copy, &operands),
                (Space::Buffer, Some(bytes), _) => this.load_uniform(value, copy, operands[0], bytes),
                (Space::Texels, _, Some(format)) => this.texel_access(value, format, &operands),
                _ => this.array_access(value, copy, guarded, &operands),
            }
        };
        if op == Op::Store && access.space.is_private() {
            // Each lane has its own private memory, so even a uniform store is made once for each.
            for copy in self.copies_to_write(self.lanes.copies) {
                write(self, copy);
            }
        } else {
            self.define_each(value, write);
        }
        Ok(())
    }

    fn array_access(&mut self, value: Value, copy: usize, guarded: bool, operands: &[Val<'w>]) -> Vals<'w> {
        let Self { writer, function, .. } = *self;
        let op = function.op(value);
        // In an empty space a load gives zeros and a store does nothing.
        let Some(mut site) = self.site(value, copy, guarded) else {
            return match op {
                Op::Load => smallvec![writer.uint(0); Access::from_attr(function.attr(value)).dwords()],
                Op::Atomic => smallvec![writer.constant(function.ty(value), 0)],
                _ => Vals::new(),
            };
        };
        let mask = operands[0];
        let mut address = operands[1];
        if function.memory.is_array(site.access) {
            let varies = function.memory.buffer(site.access.binding).index_varies;
            site.buffer = Some(BufferIndex { index: address.hi(), varies });
            address = address.lo();
        }
        let data = &operands[2..];
        let is_in_dwords =
            op != Op::Atomic && site.low_bits.modulus >= 4 && site.low_bits.is_aligned(0, site.access.bytes.min(4));
        if is_in_dwords && self.may_wrap(value, site) {
            address = site.kept_from_wrapping(address);
        } else if is_in_dwords && site.check == BoundsCheck::Host && writer.profile.rdna_buffers {
            site.quotient = Some(self.quotient(function.arg(value, 1), copy, site.low_bits.modulus));
        }
        match op {
            Op::Load => site.load(mask, address),
            Op::Atomic => smallvec![site.atomic(mask, address, data[0], data[1])],
            _ => {
                site.store(mask, address, data);
                Vals::new()
            }
        }
    }

    /// An offset in a buffer, divided by a power of two. A driver multiplies an index again, and cannot cancel that
    /// against a shift. So if its offsets wrap as the guest's do, the factors of the offset are divided instead.
    pub(super) fn quotient(&mut self, offset: Value, copy: usize, divisor: u32) -> Val<'w> {
        let can_divide = self.writer.profile.rdna_buffers && !self.structure.has_horizons;
        self.divide_terms(offset, copy, divisor, if can_divide { MAX_SUMS } else { 0 })
    }

    fn divide_terms(&mut self, offset: Value, copy: usize, divisor: u32, depth: u32) -> Val<'w> {
        let function = self.function;
        // In an array of buffers, the offset is the low half of an address.
        if function.ty(offset) == Type::B64 {
            return match function.matches(offset, Op::Pack) {
                Some([low, _]) if depth > 0 && !self.run.is_joined(offset) => {
                    self.divide_terms(low, copy, divisor, depth)
                }
                _ => self.get(offset, copy).lo().divide(divisor),
            };
        }
        if depth > 0
            && !self.run.is_joined(offset)
            && let &[a, b] = function.args(offset)
        {
            let is_multiple = |term| alignment(function, term, divisor) == divisor;
            match (function.op(offset), function.bits(b).map(|bits| bits as u32)) {
                (Op::Shl, Some(count)) if count % 32 >= divisor.ilog2() => {
                    return self.get(a, copy).shl(count % 32 - divisor.ilog2());
                }
                (Op::Mul, Some(factor)) if factor % divisor == 0 => return self.get(a, copy).mul(factor / divisor),
                (Op::Add, _) if is_multiple(a) || is_multiple(b) => {
                    let first = self.divide_terms(a, copy, divisor, depth - 1);
                    return first.add(self.divide_terms(b, copy, divisor, depth - 1));
                }
                _ => {}
            }
        }
        self.get(offset, copy).divide(divisor)
    }

    /// The size of a space, unless it is the guest's memory.
    fn space_bytes(&self, space: Space) -> Option<u32> {
        let info = &self.function.info;
        match space {
            Space::Lds => Some(info.lds_bytes),
            Space::Scratch => Some(info.scratch_bytes),
            Space::Registers => Some(info.register_bytes),
            Space::Exports => match info.placement {
                Placement::Mesh { shared_bytes, .. } => Some(shared_bytes),
                _ => Some(0),
            },
            Space::Gds => Some(GDS_BYTES as u32),
            Space::Buffer | Space::Texels | Space::Global => None,
        }
    }

    /// How one copy of an access reaches its array, or none if its space is empty.
    fn site(&self, value: Value, copy: usize, guarded: bool) -> Option<ArrayAccess<'w>> {
        let Self { function, interface, writer, .. } = *self;
        let access = Access::from_attr(function.attr(value)).bare();
        let address = offset_of(function, value);
        let size = self.space_bytes(access.space);
        // The lanes that an invocation carries have their private spaces one after another.
        let private = |which, bytes: u32| {
            let array = interface.on_chip(which, bytes / 4 * self.lanes.copies as u32);
            (Backing::Private(array), writer.uint(bytes / 4 * copy as u32))
        };
        let (backing, first) = match (access.space, size) {
            (_, Some(0)) => return None,
            (Space::Lds, Some(bytes)) => self.memory.lds.backing(interface, bytes),
            (Space::Scratch, Some(bytes)) => private(OnChip::Scratch, bytes),
            (Space::Registers, Some(bytes)) => private(OnChip::Registers, bytes),
            (Space::Gds, _) => (Backing::Buffer(Resource::Gds), writer.uint(0)),
            (Space::Exports, Some(bytes)) => {
                (Backing::Workgroup(interface.on_chip(OnChip::Exports, bytes / 4)), writer.uint(0))
            }
            _ => (Backing::Buffer(bound_resource(function, access.binding)), writer.uint(0)),
        };
        let is_register = access.space == Space::Registers;
        let low_bits = if is_register { LowBits { modulus: 4, residue: 0 } } else { low_bits(function, address) };
        let is_inside = |size: u32| {
            // A load that no `if` guards is made in every lane.
            let mask = if guarded || function.op(value) != Op::Load { function.arg(value, 0) } else { Function::TRUE };
            let is_at_most = |last| self.memory.ranges.is_at_most(function, address, last, function.block(value), mask);
            size.checked_sub(access.bytes).is_some_and(is_at_most)
        };
        let check = match size {
            _ if is_register => BoundsCheck::None,
            _ if access.space == Space::Lds && matches!(self.memory.lds, LdsHome::Part { .. }) => BoundsCheck::None,
            Some(size) if is_inside(size) => BoundsCheck::None,
            Some(size) => BoundsCheck::Size(size),
            None if writer.profile.robust_buffers => {
                writer.feature(Feature::RobustBuffers);
                BoundsCheck::Host
            }
            None => BoundsCheck::Length,
        };
        // A host may check a vector as a whole, where the guest checks each dword.
        let widest = match check {
            _ if size.is_some() => 4,
            BoundsCheck::Host if writer.profile.rdna_buffers => 16,
            _ => function.memory.buffer(access.binding).uncut,
        };
        let is_locked = access.space == Space::Lds && self.demand.needs_lock && !self.memory.lds.is_in_buffer();
        let (buffer, quotient) = (None, None);
        Some(ArrayAccess { interface, access, backing, buffer, first, check, low_bits, quotient, widest, is_locked })
    }

    /// Whether an aligned load or store may start below 4 GiB and end above.
    fn may_wrap(&self, value: Value, site: ArrayAccess) -> bool {
        let ArrayAccess { access, check, low_bits, .. } = site;
        check == BoundsCheck::Host
            && low_bits.block_of(access.bytes).is_none()
            && !self.function.memory.buffer(access.binding).stays_low
            && maximum(self.function, offset_of(self.function, value)).checked_add(access.bytes - 1).is_none()
    }
}
