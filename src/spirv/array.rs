//! One access to an array: LDS, scratch, indexed registers, GDS or a traced buffer.
//!
//! No index ever leaves its array, unless the host checks it. Part of a dword is written without touching the rest,
//! which another lane may be writing.

use rspirv::spirv::{MemoryAccess, Op as Spv, Scope};
use smallvec::SmallVec;

use super::Resource;
use super::emitter::Vals;
use super::interface::{Array, Element, ModuleInterface, OnChip};
use super::value::{Val, ValKind};
use super::writer::{Id, ModuleWriter};
use crate::ir::attr::Access;
use crate::ir::buffer::UNREACHED;
use crate::ir::{Op, Type, Word, expand};

/// How an access is kept inside its space.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BoundsCheck {
    /// The address is known to be inside.
    None,
    /// The host gives zeros outside the bound buffer, and drops what is written there.
    Host,
    /// Against this many bytes.
    Size(u32),
    /// Against the length of the bound buffer.
    Length,
}

/// What holds a space.
#[derive(Clone, Copy)]
pub enum Backing {
    Workgroup(Array),
    /// No other invocation sees it.
    Private(Array),
    Buffer(Resource),
}

/// Which of an array of buffers an access goes to.
#[derive(Clone, Copy)]
pub struct BufferIndex<'w> {
    pub index: Val<'w>,
    pub varies: bool,
}

/// An address is `residue` more than a multiple of `modulus`, which is a power of two up to 16.
#[derive(Clone, Copy)]
pub struct LowBits {
    pub modulus: u32,
    pub residue: u32,
}

impl LowBits {
    /// Whether the address plus `offset` is a multiple of `bytes`.
    pub fn is_aligned(self, offset: u32, bytes: u32) -> bool {
        bytes <= self.modulus && (self.residue + offset).is_multiple_of(bytes)
    }

    /// The size of the smallest aligned block that holds so many bytes from the address on, if one is known to.
    pub fn block_of(self, bytes: u32) -> Option<u32> {
        [4, 8, 16].into_iter().find(|&block| block <= self.modulus && self.residue % block + bytes <= block)
    }
}

/// One copy of an access.
#[derive(Clone, Copy)]
pub struct ArrayAccess<'w> {
    pub interface: &'w ModuleInterface<'w>,
    pub access: Access,
    pub backing: Backing,
    pub buffer: Option<BufferIndex<'w>>,
    /// The index of the space's first dword.
    pub first: Val<'w>,
    pub check: BoundsCheck,
    pub low_bits: LowBits,
    /// The address divided by `low_bits.modulus`, if that was cheaper to come by than with a shift.
    pub quotient: Option<Val<'w>>,
    /// The most bytes that may move as one vector.
    pub widest: u32,
    /// Its atomics take the lock that 64-bit ones need.
    pub is_locked: bool,
}

/// Some dwords of an access that are one element of a view.
#[derive(Clone, Copy)]
struct Piece {
    first: u32,
    dwords: u32,
}

impl<'w> ArrayAccess<'w> {
    fn writer(self) -> &'w ModuleWriter {
        self.interface.writer
    }

    fn scope(self) -> Scope {
        if matches!(self.backing, Backing::Buffer(_)) { Scope::Device } else { Scope::Workgroup }
    }

    /// The size of each dword, or of an access that is smaller.
    fn unit(self) -> u32 {
        self.access.bytes.min(4)
    }

    fn is_aligned(self) -> bool {
        self.low_bits.is_aligned(0, self.unit())
    }

    fn view(self, element: Element, written: bool) -> Array {
        match self.backing {
            Backing::Workgroup(array) | Backing::Private(array) => array,
            Backing::Buffer(resource) => {
                let view = self.interface.view(resource, element, written);
                self.buffer.map_or(view, |BufferIndex { index, varies }| view.of_buffer(index, varies))
            }
        }
    }

    /// A pointer to an element, given its index in the space.
    fn pointer(self, element: Element, index: Val<'w>, written: bool) -> Id {
        let first = if element == Element::Dwords(1) { self.first } else { self.first.shl(2).divide(element.stride()) };
        self.view(element, written).at(index.add(first))
    }

    /// Splits an aligned access into the widest vectors that it may use.
    fn pieces(self) -> SmallVec<[Piece; 4]> {
        let count = self.access.dwords() as u32;
        let mut pieces = SmallVec::new();
        let mut first = 0;
        while first < count {
            let suits = |&dwords: &u32| {
                let stride = Element::Dwords(dwords).stride();
                stride <= self.widest && self.low_bits.is_aligned(4 * first, stride)
            };
            let dwords = (2..=count - first).rev().find(suits).unwrap_or(1);
            pieces.push(Piece { first, dwords });
            first += dwords;
        }
        pieces
    }

    fn index_of(self, piece: Piece, address: Val<'w>) -> Val<'w> {
        let stride = Element::Dwords(piece.dwords).stride();
        if let Some(quotient) = self.quotient {
            return quotient
                .shl((self.low_bits.modulus / stride).ilog2())
                .add((self.low_bits.residue + 4 * piece.first) / stride);
        }
        address.divide(stride).add((self.low_bits.residue % stride + 4 * piece.first) / stride)
    }

    /// The size of an aligned block that holds the whole access, and is wholly inside or outside a space of this size.
    fn block_in(self, size: u32) -> Option<u32> {
        self.low_bits.block_of(self.access.bytes).filter(|&block| size.is_multiple_of(block))
    }

    /// Whether the `size` bytes that start `offset` after `address` are in the space.
    fn holds(self, address: Val<'w>, offset: u32, size: u32) -> Val<'w> {
        let writer = self.writer();
        let last = offset + size - 1;
        match self.check {
            BoundsCheck::None => writer.bool(true),
            BoundsCheck::Host if self.is_aligned() => writer.bool(true),
            BoundsCheck::Size(size) if size <= last => writer.bool(false),
            BoundsCheck::Size(size) => address.ult(size - last),
            // A host would take the two parts of an unaligned dword apart.
            BoundsCheck::Length | BoundsCheck::Host => {
                let later = if self.is_aligned() { writer.uint(last / 4) } else { address.and(3).add(last).shr(2) };
                address.shr(2).add(later).ult(self.view(Element::Dwords(1), false).length(writer))
            }
        }
    }

    /// An element as dwords. Past a buffer's end it is zero, and past that of any other space it is the last.
    fn read(self, element: Element, index: Val<'w>) -> Val<'w> {
        let writer = self.writer();
        let read = |index| {
            let pointer = self.pointer(element, index, false);
            match element {
                Element::Integer(bytes) => {
                    let narrow = writer.typed(Spv::Load, self.interface.element_type(bytes), &[pointer]);
                    writer.op(Spv::UConvert, ValKind::Uint, &[narrow])
                }
                _ if self.polls() => writer.atomic_load(ValKind::Uint, pointer, self.scope()),
                Element::Dwords(count) => writer.load(ValKind::dwords(count as usize), pointer),
            }
        };
        match self.check {
            BoundsCheck::None | BoundsCheck::Host => read(index),
            BoundsCheck::Size(size) => read(index.umin(size / 4 - 1)),
            BoundsCheck::Length => {
                writer.when_or_zero(index.ult(self.view(element, false).length(writer)), || read(index))
            }
        }
    }

    /// Whether a load has to be made each time that it runs.
    fn polls(self) -> bool {
        self.access.coherent && !matches!(self.backing, Backing::Private(_))
    }

    /// Reads in every lane, and gives zeros to those outside the mask.
    pub fn load(self, mask: Val<'w>, address: Val<'w>) -> Vals<'w> {
        if !self.is_aligned() {
            return self.load_unaligned(mask, address);
        }
        let dwords = match self.check {
            // One select of the address then does the work of one for each dword.
            BoundsCheck::Host if self.access.bytes > 4 && mask.bits().is_none() => {
                return Self { quotient: None, ..self }.load_aligned(mask.select(address, UNREACHED));
            }
            BoundsCheck::Size(size) => return self.load_clamped(mask, address, size),
            _ => self.load_aligned(address),
        };
        dwords.into_iter().map(|dword| mask.select(dword, 0)).collect()
    }

    fn load_aligned(self, address: Val<'w>) -> Vals<'w> {
        let unit = self.unit();
        if unit < 4 && self.low_bits.modulus < 4 && self.has_narrow_view() && !self.polls() {
            return Vals::from_slice(&[self.read(Element::Integer(unit), address.divide(unit))]);
        }
        let mut dwords = Vals::new();
        let widest = if self.polls() { 4 } else { self.widest };
        let pieces = Self { widest, ..self }.pieces();
        for piece in pieces {
            let vector = self.read(Element::Dwords(piece.dwords), self.index_of(piece, address));
            dwords.extend((0..piece.dwords).map(|component| vector.component(component)));
        }
        dwords[0] = self.part_of(dwords[0], address);
        dwords
    }

    fn has_narrow_view(self) -> bool {
        matches!(self.backing, Backing::Buffer(_)) && self.writer().can_store(self.unit())
    }

    /// What an aligned access takes of the dword that it lies in.
    fn part_of(self, dword: Val<'w>, address: Val<'w>) -> Val<'w> {
        match self.unit() {
            4 => dword,
            unit if self.low_bits.modulus >= 4 => dword.field(8 * (self.low_bits.residue % 4), 8 * unit),
            unit => dword.bit_field(address.and(3).shl(3), 8 * unit),
        }
    }

    /// An aligned load from a space of `size` bytes that it may leave.
    fn load_clamped(self, mask: Val<'w>, address: Val<'w>, size: u32) -> Vals<'w> {
        let Some(block) = self.block_in(size) else {
            let dwords = (0..).zip(self.load_aligned(address));
            return dwords
                .map(|(part, dword)| mask.and(self.holds(address, 4 * part, self.unit())).select(dword, 0))
                .collect();
        };
        // The dwords stay in a row, and a driver can see how they are aligned, so it makes one access of them.
        let first = match block {
            4 => address.umin(size - 4).shr(2),
            _ => address
                .divide(block)
                .umin(size / block - 1)
                .shl(block.ilog2() - 2)
                .add(self.low_bits.residue % block / 4),
        };
        let inside = mask.and(address.ult(size));
        let unchecked = Self { check: BoundsCheck::None, ..self };
        let read = |part| self.part_of(unchecked.read(Element::Dwords(1), first.add(part)), address);
        (0..self.access.dwords() as u32).map(|part| inside.select(read(part), 0)).collect()
    }

    /// Each dword of the result straddles two of the array, so one more is read and neighbours are shifted together.
    fn load_unaligned(self, mask: Val<'w>, address: Val<'w>) -> Vals<'w> {
        let index = address.shr(2);
        let mut words: Vals =
            (0..self.access.dwords() as u32).map(|part| self.read(Element::Dwords(1), index.add(part))).collect();
        words.push(self.read(Element::Dwords(1), address.add(self.access.bytes - 1).shr(2)));
        let shift = address.shl(3);
        let mut dwords = Vals::new();
        for (part, pair) in (0..).zip(words.windows(2)) {
            let dword = Val::emit(Op::Funnel, Type::B32, 0, &[pair[1], pair[0], shift]).field(0, 8 * self.unit());
            dwords.push(mask.and(self.holds(address, 4 * part, self.unit())).select(dword, 0));
        }
        dwords
    }

    pub fn store(self, mask: Val<'w>, address: Val<'w>, data: &[Val<'w>]) {
        let writer = self.writer();
        if self.is_aligned() {
            return self.store_aligned(mask, address, data);
        }
        let variant = u64::from(self.access.attr()) << 1 | u64::from(self.check == BoundsCheck::None);
        let mut args: Vals = [self.first, address].into_iter().chain(data.iter().copied()).collect();
        args.extend(self.buffer.map(|buffer| buffer.index));
        let define = |args: &[Val<'w>]| {
            let (data, rest) = args[2..].split_at(data.len());
            let buffer = self.buffer.map(|buffer| BufferIndex { index: rest[0], ..buffer });
            let this = Self { first: args[0], buffer, ..self };
            let address = args[1];
            let aligned = || {
                let low_bits = LowBits { modulus: self.unit(), residue: 0 };
                Self { low_bits, ..this }.store_aligned(writer.bool(true), this.kept_from_wrapping(address), data);
                None
            };
            let unaligned = || {
                this.store_unaligned(address, data);
                None
            };
            writer.branch(address.remainder(self.unit()).eq(0), aligned, unaligned)
        };
        writer.when(mask, || {
            writer.call(("store at any address", variant), &args, &define);
        });
    }

    /// A host's offsets have 32 bits, so that of a later dword could wrap around to the buffer's start.
    pub fn kept_from_wrapping(self, address: Val<'w>) -> Val<'w> {
        if self.check == BoundsCheck::Host && self.access.bytes > 4 { address.umin(UNREACHED) } else { address }
    }

    fn write(self, element: Element, index: Val<'w>, value: Id) {
        let operands = [self.pointer(element, index, true), value, MemoryAccess::VOLATILE.bits()];
        self.writer().inst(Spv::Store, &operands[..2 + usize::from(self.access.coherent)]);
    }

    fn store_aligned(self, mask: Val<'w>, address: Val<'w>, data: &[Val<'w>]) {
        let writer = self.writer();
        let unit = self.unit();
        if unit < 4 {
            return writer.when(mask.and(self.holds(address, 0, unit)), || {
                if self.has_narrow_view() {
                    let narrow = writer.typed(Spv::UConvert, self.interface.element_type(unit), &[data[0].uint_id()]);
                    self.write(Element::Integer(unit), address.divide(unit), narrow);
                } else {
                    let shift = address.and(3).shl(3);
                    self.merge(address.shr(2), writer.uint((1 << (8 * unit)) - 1).shl(shift), data[0].shl(shift));
                }
            });
        }
        if let BoundsCheck::Size(size) = self.check
            && self.block_in(size).is_some()
        {
            return Self { check: BoundsCheck::None, ..self }.store_aligned(mask.and(address.ult(size)), address, data);
        }
        writer.when(mask, || {
            for piece in self.pieces() {
                let element = Element::Dwords(piece.dwords);
                let index = self.index_of(piece, address);
                let inside = match self.check {
                    BoundsCheck::Length => index.ult(self.view(element, true).length(writer)),
                    _ => self.holds(address, 4 * piece.first, 4),
                };
                let dwords = &data[piece.first as usize..][..piece.dwords as usize];
                writer.when(inside, || self.write(element, index, writer.vector(dwords).id()));
            }
        });
    }

    fn store_unaligned(self, address: Val<'w>, data: &[Val<'w>]) {
        let writer = self.writer();
        let size = self.unit();
        let shift = address.and(3).shl(3);
        let ones = writer.uint(u32::MAX >> (32 - 8 * size));
        let rest = writer.uint(32).sub(shift);
        for (part, value) in (0..).zip(data) {
            writer.when(self.holds(address, 4 * part, size), || {
                self.merge(address.shr(2).add(part), ones.shl(shift), value.shl(shift));
                self.merge(address.add(4 * part + size - 1).shr(2), ones.shr(rest), value.shr(rest));
            });
        }
    }

    /// Sets the `bits` of a dword to those of `value`.
    fn merge(self, index: Val<'w>, bits: Val<'w>, value: Val<'w>) {
        let writer = self.writer();
        let pointer = self.pointer(Element::Dwords(1), index, true);
        if matches!(self.backing, Backing::Private(_)) {
            writer.store(pointer, writer.load(ValKind::Uint, pointer).and(bits.not()).or(value.and(bits)));
        } else {
            writer.merge_atomically(pointer, self.scope(), bits, value);
        }
    }

    pub fn atomic(self, mask: Val<'w>, address: Val<'w>, c: Val<'w>, d: Val<'w>) -> Val<'w> {
        let writer = self.writer();
        let Access { bytes, atomic, .. } = self.access;
        let address = if self.low_bits.is_aligned(0, bytes) { address } else { address.and(!(bytes - 1)) };
        let this = Self { low_bits: LowBits { modulus: bytes, residue: 0 }, ..self };
        let dwords = || -> SmallVec<[Id; 2]> {
            (0..bytes / 4).map(|part| self.pointer(Element::Dwords(1), address.shr(2).add(part), true)).collect()
        };
        // No other thread sees private memory, so there an atomic is a plain load and store.
        let update = || {
            let pointers = dwords();
            let low = writer.load(ValKind::Uint, pointers[0]);
            let old = if bytes == 8 { low.pack(writer.load(ValKind::Uint, pointers[1])) } else { low };
            let new = expand::atomic_update(atomic, old, c, d);
            let halves = if bytes == 8 { [new.lo(), new.hi()] } else { [new; 2] };
            for (&pointer, half) in pointers.iter().zip(halves) {
                writer.store(pointer, half.cast(ValKind::Uint));
            }
            old
        };
        let mask = mask.and(this.holds(address, 0, bytes));
        writer.when_or_zero(mask, || match self.backing {
            Backing::Private(_) => update(),
            _ if self.is_locked => {
                let lock = self.interface.on_chip(OnChip::Lock, 1).at(writer.uint(0));
                writer.locked_atomic(atomic, lock, &dwords(), c, d)
            }
            _ => writer.atomic(
                atomic,
                self.pointer(Element::of_bytes(bytes), address.divide(bytes), true),
                self.scope(),
                c,
                d,
            ),
        })
    }
}

impl ModuleWriter {
    /// Whether the host can load and store 1 or 2 bytes of a buffer.
    pub(super) fn can_store(&self, bytes: u32) -> bool {
        if bytes == 1 { self.profile.storage8 } else { self.profile.storage16 }
    }
}
