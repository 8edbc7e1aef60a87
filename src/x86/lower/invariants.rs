//! Work that gives the same result in every slice of a dispatch or a draw, such as reading and decoding descriptors.
//!
//! It goes into *sections*: runs of instructions that a thread executes once, and jumps over from then on. The first
//! section comes before all other code. An invariant load opens one where it stands, so it faults only if it is
//! reached, and in its turn. Arithmetic joins the latest section that one of its operands is from.
//!
//! No register carries a value into or out of a section. What other code needs is *kept* in the thread's memory.

use super::Lowering;
use super::term::{Home, Term, full, size_of_type};
use crate::analysis::{ACCESSES, Aliasing, MemoryExtent, as_plain};
use crate::ir::attr::{Access, Fence, Space};
use crate::ir::{Function, Op, OpSet, Type, Value};
use crate::x86::codes;
use crate::x86::layout::MOST_SECTIONS;
use crate::x86::lir::{Arg, Base, InstKind, Mem};
use iced_x86::Code;

/// The places that a section takes. No function has as many instructions.
const SECTION_PLACES: u64 = 1 << 32;

/// A section's number. Of two sections that both come before some code, the later has the greater number.
pub type Section = u8;
pub const FIRST_SECTION: Section = 0;

/// What the function may change while it runs.
pub struct Changes<'f> {
    aliasing: Aliasing<'f>,
    written: Vec<MemoryExtent>,
}

impl<'f> Changes<'f> {
    pub fn new(function: &'f Function) -> Self {
        let memory = &function.memory;
        let aliasing = Aliasing { overlapping: &memory.overlapping, distinct_pointers: memory.distinct_pointers };
        let mut written = Vec::new();
        for value in function.find(ACCESSES.with(Op::WaveSync).with(Op::Barrier)) {
            let extent = match function.op(value) {
                // After this fence, loads have to see what other dispatches wrote.
                Op::WaveSync | Op::Barrier if function.fence(value) == Fence::Acquire => MemoryExtent::Anywhere,
                Op::WaveSync | Op::Barrier => continue,
                _ if as_plain(function, value).0 == Op::Load => continue,
                _ => aliasing.extent(function, value),
            };
            if !written.contains(&extent) {
                written.push(extent);
            }
        }
        Self { aliasing, written }
    }

    /// Whether a load always finds the same bytes at the same address.
    pub fn spare(&self, function: &Function, load: Value) -> bool {
        let access = Access::from_attr(function.attr(load));
        let extent = self.aliasing.extent(function, load);
        access.space == Space::Global
            && !access.coherent
            && self.written.iter().all(|&written| !self.aliasing.may_share(extent, written))
    }
}

/// The ops after which a load has to open a new section, since it must not fault before them.
pub const ORDERED: OpSet = ACCESSES.with(Op::WaveSync).with(Op::Barrier);

impl Lowering<'_> {
    /// The section that takes the invariant loads at this point, unless there are too many.
    pub fn open_section(&mut self) -> Option<Section> {
        if self.open_section.is_none() && self.section_places.len() < MOST_SECTIONS {
            let section = self.section_places.len() as Section;
            self.push(InstKind::BeginSection(section), &[]);
            self.section_places.push(self.place + 1);
            self.place += SECTION_PLACES;
            self.push(InstKind::EndSection(section), &[]);
            self.place += 1;
            self.open_section = Some(section);
        }
        self.open_section
    }

    /// The first section in which all these terms are known, if they are invariant.
    pub fn section_of(&self, terms: &[Term]) -> Option<Section> {
        let section = |&term: &Term| self.terms[term].section.or(self.bits(term).map(|_| FIRST_SECTION));
        terms.iter().try_fold(FIRST_SECTION, |latest, term| Some(latest.max(section(term)?)))
    }

    /// Appends what `build` emits to a section. Without one, it goes where it would anyway.
    pub fn in_section<T>(&mut self, section: Option<Section>, build: impl FnOnce(&mut Self) -> T) -> T {
        let Some(number) = section.filter(|_| section != self.section) else { return build(self) };
        let (outer_place, outer_section) = (self.place, self.section);
        if let Some(outer) = outer_section {
            let next = &mut self.section_places[usize::from(outer)];
            *next = outer_place.max(*next);
        }
        self.place = self.section_places[usize::from(number)];
        self.section = section;
        let built = build(self);
        self.section_places[usize::from(number)] = self.place;
        self.place = outer_place;
        self.section = outer_section;
        built
    }

    /// Whether a term comes from a section other than the one that is being written.
    #[inline]
    pub fn is_kept(&self, term: Term) -> bool {
        let section = self.terms[term].section;
        section.is_some() && section != self.section
    }

    /// Room in the thread's memory.
    pub fn reserve(&mut self, bytes: u32) -> Mem {
        let offset = self.lir.kept_bytes.next_multiple_of(bytes);
        self.lir.kept_bytes = offset + bytes;
        Mem::new(Base::Kept, offset as i32)
    }

    /// Where an invariant term is kept as a scalar.
    pub fn kept_scalar(&mut self, term: Term) -> Mem {
        if let Some(home) = self.scalar_home(term) {
            return home;
        }
        let ty = self.ty(term);
        let place = self.reserve(if ty == Type::B64 { 8 } else { 4 });
        self.at_definition(term, |this| {
            let code = if ty == Type::B64 { Code::Mov_rm64_r64 } else { Code::Mov_rm32_r32 };
            let scalar = Arg::Use(this.scalar(term), size_of_type(ty));
            this.push(InstKind::Plain(code), &[Arg::Mem(place), scalar]);
        });
        self.terms[term].home = Some(Home::Kept(place.offset));
        place
    }

    /// An invariant b32 or bool as the memory operand of a vector instruction. Only AVX-512 can broadcast one.
    pub fn kept_vector(&mut self, term: Term) -> Mem {
        if self.is_avx512() {
            return Mem { broadcast: true, ..self.kept_scalar(term) };
        }
        if let Some(offset) = self.terms[term].kept_vector {
            return Mem::new(Base::Kept, offset);
        }
        let place = self.reserve(4 * self.width());
        self.at_definition(term, |this| {
            let vector = full(this.vector(term));
            this.push(InstKind::Plain(this.code(codes::STORE)), &[Arg::Mem(place), vector]);
        });
        self.terms[term].kept_vector = Some(place.offset);
        place
    }
}
