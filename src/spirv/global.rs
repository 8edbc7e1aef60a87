//! Accesses to guest addresses, through the region table or the page table, and device addresses.
//!
//! A search of the table gives a *window*, four dwords: the device address of a region, the offset in it of the
//! address that was searched for, and the region's size, which is 0 if there is none. An address with a uniform base
//! tries that base's window, found once. An aligned access inside its window is one instruction; any other goes piece
//! by piece, with a search for each.
//!
//! The page table needs no search, so there no address has a base. An access goes by pieces only if it is not aligned, or
//! runs into the next page.

use hashbrown::HashMap;
use rspirv::spirv::{Capability, LoopControl, MemoryAccess, Op as Spv, Scope, StorageClass};
use smallvec::smallvec;

use super::emitter::{SpirvEmitter, Vals};
use super::faults::FaultCode;
use super::interface::ModuleInterface;
use super::page_table::{Mark, Page};
use super::value::{Val, ValKind};
use super::writer::{Id, Routine};
use super::{Feature, Note, PageLayout, Resource};
use crate::analysis::{Uniformity, alignment};
use crate::entity::Table;
use crate::ir::attr::Access;
use crate::ir::{Function, Op, Value, Word};

/// How many sums are looked through for a base.
const MAX_BASE_DEPTH: usize = 4;

/// The bases of a function's addresses.
#[derive(Default)]
pub struct Regions<'w> {
    /// For an access, its base.
    bases: HashMap<Value, Value>,
    /// For a base, whether it is read and written through. Empty if there are no bases.
    uses: Table<Value, [bool; 2]>,
    /// The window of a base for reading or writing.
    windows: HashMap<(Value, bool), Val<'w>>,
}

impl Regions<'_> {
    pub fn new(function: &Function, interface: &ModuleInterface, uniformity: &Uniformity) -> Self {
        let mut this = Self::default();
        if interface.options.page_table.is_some() {
            return this;
        }
        let demand = interface.demand;
        for &access in demand.global_accesses.iter().filter(|&&access| function.op(access) != Op::Atomic) {
            // The base is found by stepping through sums, away from the term that looks like an offset: a constant, a
            // widened dword or a shifted index, or failing that the term that varies. A poor guess only costs time.
            let is_offset = |term| match (function.op(term), function.args(term)) {
                (Op::Const | Op::Shl, _) => true,
                (Op::Pack, &[_, high]) => matches!(function.op(high), Op::Const | Op::Sar | Op::MulHiU | Op::MulHiS),
                _ => false,
            };
            let towards_base = |&sum: &Value| {
                let terms: [Value; 2] = function.matches(sum, Op::Add)?;
                terms.into_iter().min_by_key(|&term| (is_offset(term), !uniformity.is_uniform(term)))
            };
            let base = std::iter::successors(Some(function.arg(access, 1)), towards_base).take(MAX_BASE_DEPTH).last();
            if let Some(base) =
                base.filter(|&base| uniformity.is_uniform(base) && !is_offset(base) && function.op(base) != Op::Phi)
            {
                this.uses.resize(function.value_count(), [false; 2]);
                this.uses[base][usize::from(function.op(access) == Op::Store)] = true;
                this.bases.insert(access, base);
            }
        }
        this
    }

    #[inline]
    pub fn is_base(&self, value: Value) -> bool {
        self.uses.get(value).is_some_and(|&uses| uses != [false; 2])
    }
}

impl<'w> SpirvEmitter<'w> {
    /// Searches for a base that has just been defined.
    pub(super) fn find_regions_of(&mut self, base: Value) {
        for write in [false, true] {
            if self.regions.uses[base][usize::from(write)] {
                let window = self.interface.find_region(self.get(base, 0), write);
                self.regions.windows.insert((base, write), window);
            }
        }
    }

    /// One copy of a load, store or atomic. Gives its dwords.
    pub(super) fn global_access(&mut self, value: Value, copy: usize, operands: &[Val<'w>]) -> Vals<'w> {
        let Self { writer, function, interface, .. } = *self;
        let op = function.op(value);
        let access = Access::from_attr(function.attr(value)).bare();
        let mask = operands[0];
        let address = operands[1];
        let data = &operands[2..];
        let write = op != Op::Load;
        let base = self.regions.bases.get(&value).copied();
        // Past the base's horizon its window is out of reach, so the access searches for its own.
        let base = base.filter(|&base| self.block <= self.structure.horizon(function.block(base)));
        let known = base.map(|base| (self.get(base, 0), self.regions.windows[&(base, write)]));
        let site = self.fault_site(value, copy, Access::from_attr(function.attr(value)).scalar);
        // In one page there is room for an access that is aligned to all of its bytes.
        let wanted =
            if interface.options.page_table.is_some() { access.bytes.next_power_of_two() } else { access.bytes.min(4) };
        let alignment = if op == Op::Atomic { wanted } else { alignment(function, function.arg(value, 1), wanted) };
        let path =
            Path { is_aligned: alignment >= access.bytes.min(4), is_in_one_page: alignment >= access.bytes, site };

        // Each kind of access is one routine, whose parameters are these in turn.
        let arguments = || {
            let kind = writer.integer(address.ty());
            let mut arguments = Vals::from_slice(&[address.cast(kind)]);
            arguments.extend(site);
            if let Some((base, window)) = known {
                arguments.extend([base.cast(kind), window]);
            }
            arguments.extend_from_slice(data);
            arguments
        };
        let define = |args: &[Val<'w>]| {
            let path = Path { site: site.map(|_| args[1]), ..path };
            match args[1 + usize::from(site.is_some())..] {
                [c, d] if op == Op::Atomic => Some(interface.global_atomic(access, path, args[0], c, d)),
                [base, window, ref data @ ..] if known.is_some() => {
                    interface.transfer_near(access, path, args[0], base, window, data)
                }
                ref data => interface.transfer(access, path, args[0], data),
            }
        };
        let facts = [path.is_aligned, path.is_in_one_page, known.is_some()];
        let variant = facts.into_iter().fold(u64::from(access.attr()), |bits, fact| bits << 1 | u64::from(fact));
        if op == Op::Atomic {
            let call = || writer.call(("global atomic", variant), &arguments(), &define).unwrap_or(address);
            return smallvec![writer.when_or_zero(mask, call)];
        }
        if write {
            writer.when(mask, || {
                writer.call(("global store", variant), &arguments(), &define);
            });
            return Vals::new();
        }
        let call = || writer.call(("global load", variant), &arguments(), &define).unwrap_or(address);
        let loaded = writer.when_or_zero(mask, call);
        (0..access.dwords() as u32).map(|part| loaded.component(part)).collect()
    }
}

/// What is known of one access's way to its memory.
#[derive(Clone, Copy)]
struct Path<'w> {
    /// To its size or to a dword, whichever is less.
    is_aligned: bool,
    is_in_one_page: bool,
    /// See `SpirvEmitter::fault_site`.
    site: Option<Val<'w>>,
}

impl Val<'_> {
    /// The dword of a vector that a value names.
    fn dword_at(self, index: Self) -> Self {
        match self.kind() {
            ValKind::Uint => self,
            _ => self.writer.op(Spv::VectorExtractDynamic, ValKind::Uint, &[self.id(), index.id()]),
        }
    }
}

impl<'w> Path<'w> {
    fn is_aligned_at(self, access: Access, address: Val<'w>) -> Val<'w> {
        if self.is_aligned { address.bool(true) } else { address.lo().remainder(access.bytes.min(4)).eq(0) }
    }
}

/// The parts of a window.
struct RegionWindow<'w> {
    start: Val<'w>,
    offset: Val<'w>,
    size: Val<'w>,
}

/// What one of the two tables says of a guest address.
enum Place<'w> {
    InRegion(RegionWindow<'w>),
    InPage(PageLayout, Page<'w>),
}

impl<'w> Place<'w> {
    /// Whether the table has so many bytes from here on, in one piece. An access that is known to lie in one page counts as
    /// one byte there.
    fn holds(&self, bytes: u32, is_in_one_page: bool) -> Val<'w> {
        match self {
            Self::InRegion(window) => window.offset.ult(window.starts(bytes)),
            Self::InPage(_, page) if is_in_one_page => page.is_mapped(),
            Self::InPage(layout, page) => page.is_mapped().and(page.offset.ult(layout.page_bytes() - (bytes - 1))),
        }
    }

    fn device_address(&self) -> Val<'w> {
        match self {
            Self::InRegion(window) => window.start.add(window.offset.pack(0)),
            Self::InPage(_, page) => page.device_address(),
        }
    }
}

impl<'w> RegionWindow<'w> {
    fn new(window: Val<'w>) -> Self {
        Self {
            start: window.component(0).pack(window.component(1)),
            offset: window.component(2),
            size: window.component(3),
        }
    }

    /// How many offsets in the region leave room for so many bytes.
    fn starts(&self, bytes: u32) -> Val<'w> {
        self.size.umax(bytes - 1).sub(bytes - 1)
    }
}

impl<'w> ModuleInterface<'w> {
    /// The window around a guest address.
    fn find_region(&self, address: Val<'w>, write: bool) -> Val<'w> {
        let writer = self.writer;
        let table = self.storage(Resource::RegionTable, 16, write);
        writer.evaluate(("find region", 0), &[address, writer.uint(2 + u32::from(write))], &|args| {
            writer.note(Note::OutsideRegions);
            let address = args[0];
            let size_column = args[1];
            // A row of the table is two vectors, and the count comes before the first.
            let read = |row: Val<'w>, half: u32| writer.load(ValKind::Quad, table.at(row.shl(1).add(1 + half)));
            let guest_address = |row: Val<'w>| row.component(0).pack(row.component(1));
            let count = writer.load(ValKind::Quad, table.at(writer.uint(0))).component(0);
            // A binary search finds the last region that starts at or before the address.
            let [row, _] = writer.repeat([writer.uint(0), count], |[first, count]| {
                let half = count.shr(1);
                let middle = first.add(half);
                let count = count.sub(half);
                ([address.ult(guest_address(read(middle, 0))).select(first, middle), count], count.ugt(1))
            });
            let guest = read(row, 0);
            let device = read(row, 1);
            let offset = address.sub(guest_address(guest));
            // A row has one size for reading and one for writing, which is 0 if the region is read-only.
            let size = writer.op(Spv::VectorExtractDynamic, ValKind::Uint, &[guest.id(), size_column.id()]);
            let inside = offset.ult(size.pack(0));
            writer.vector(&[
                device.component(0),
                device.component(1),
                inside.select(offset.lo(), 0),
                inside.select(size, 0),
            ])
        })
    }

    fn place_of(&self, address: Val<'w>, write: bool) -> Place<'w> {
        match self.options.page_table {
            Some(layout) => Place::InPage(layout, self.look_up_page(layout, address, write)),
            None => Place::InRegion(RegionWindow::new(self.find_region(address, write))),
        }
    }

    /// The device address of a place that the table holds. Its page is marked if the access writes.
    fn enter(&self, place: &Place<'w>, write: bool) -> Val<'w> {
        if let (Place::InPage(layout, page), true) = (place, write) {
            self.mark_page(*layout, page, Mark::Written);
        }
        place.device_address()
    }

    /// Does `work` if the table holds a place, and otherwise reports that its `address` was missed. Gives what `work`
    /// gives, or zeros.
    fn unless_missed(
        &self,
        is_held: Val<'w>,
        (place, path, address): (&Place<'w>, Path<'w>, Val<'w>),
        work: impl FnOnce() -> Option<Val<'w>>,
    ) -> Option<Val<'w>> {
        let writer = self.writer;
        let open = writer.begin_if(is_held);
        let result = work();
        let join = writer.end_if(open);
        let result = result.map(|value| join.or_zero(value));
        if self.reports_misses() {
            writer.when(is_held.not(), || {
                self.note_miss();
                if let Place::InPage(layout, page) = place {
                    self.mark_page(*layout, page, Mark::Missed);
                }
                if let Some(site) = path.site {
                    self.record_fault(FaultCode::Access, site, address);
                }
            });
        }
        result
    }

    fn device_pointer(&self, address: Val<'w>, pointee: Id) -> Id {
        let writer = self.writer;
        writer.require(Capability::PhysicalStorageBufferAddresses, Feature::DeviceAddresses);
        let ty = writer.pointer_type(StorageClass::PhysicalStorageBuffer, pointee);
        let address = address.cast(writer.integer(address.ty()));
        writer.typed(
            if address.kind() == ValKind::Long { Spv::ConvertUToPtr } else { Spv::Bitcast },
            ty,
            &[address.id()],
        )
    }

    fn memory_operand(&self, access: Access) -> u32 {
        let volatile = if access.coherent || self.demand.sharing.addresses_are_coherent {
            MemoryAccess::VOLATILE
        } else {
            MemoryAccess::empty()
        };
        (MemoryAccess::ALIGNED | volatile).bits()
    }

    /// Reads `bytes` at a device address that is aligned to them, or to a dword.
    fn read_device(&self, access: Access, address: Val<'w>, bytes: u32) -> Val<'w> {
        let writer = self.writer;
        let kind = ValKind::dwords(bytes.div_ceil(4) as usize);
        let start = if bytes < 4 { address.and(address.b64(!3)) } else { address };
        let start = self.keep_branch(start);
        let loaded = if access.coherent {
            let dword = |index: u32| {
                let address = start.add(start.b64(4 * u64::from(index)));
                let load = |pointer, _: &[Val<'w>]| Some(writer.atomic_load(ValKind::Uint, pointer, Scope::Device));
                self.atomically(("atomic load", 0), address, writer.type_of(ValKind::Uint), &[], &load)
                    .unwrap_or(address)
            };
            writer.vector(&(0..bytes.div_ceil(4)).map(dword).collect::<Vals>())
        } else {
            writer.op(
                Spv::Load,
                kind,
                &[self.device_pointer(start, writer.type_of(kind)), self.memory_operand(access), 4],
            )
        };
        if bytes < 4 { loaded.bit_field(address.lo().and(3).shl(3), 8 * bytes) } else { loaded }
    }

    /// Gives `address` back. For a driver that runs untaken branches, it first passes through a branch that changes
    /// nothing, since such a driver does skip a branch that holds another.
    fn keep_branch(&self, address: Val<'w>) -> Val<'w> {
        let writer = self.writer;
        if !writer.profile.quirks.runs_untaken_branches {
            return address;
        }
        let count = || match self.options.page_table {
            Some(_) => self.page_entry(writer.uint(0), false).lo(),
            None => writer
                .load(ValKind::Quad, self.storage(Resource::RegionTable, 16, false).at(writer.uint(0)))
                .component(0),
        };
        address.add(writer.when_or_zero(address.eq(address.b64(0)), count).pack(0))
    }

    /// The counterpart of `read_device`.
    fn write_device(&self, access: Access, address: Val<'w>, bytes: u32, data: Val<'w>) {
        let writer = self.writer;
        let (ty, value) = if bytes >= 4 {
            (writer.type_of(data.kind()), data.id())
        } else if writer.can_store(bytes) && writer.profile.int64 {
            // Older validators take a pair of dwords that is cast to such a pointer for narrow arithmetic.
            (self.element_type(bytes), writer.typed(Spv::UConvert, self.element_type(bytes), &[data.id()]))
        } else {
            let dword = address.and(address.b64(!3));
            let shift = address.lo().and(3).shl(3);
            let ones = writer.uint((1 << (8 * bytes)) - 1);
            let merge = |pointer, args: &[Val<'w>]| {
                writer.merge_atomically(pointer, Scope::Device, args[0], args[1]);
                None
            };
            self.atomically(
                ("atomic merge", 0),
                dword,
                writer.type_of(ValKind::Uint),
                &[ones.shl(shift), data.shl(shift)],
                &merge,
            );
            return;
        };
        writer.inst(Spv::Store, &[self.device_pointer(address, ty), value, self.memory_operand(access), bytes.min(4)]);
    }

    /// Stores `data`, or loads if there is none. It tries `window` first, which is that of `base`.
    fn transfer_near(
        &self,
        access: Access,
        path: Path<'w>,
        address: Val<'w>,
        base: Val<'w>,
        window: Val<'w>,
        data: &[Val<'w>],
    ) -> Option<Val<'w>> {
        let window = RegionWindow::new(window);
        let offset = address.sub(base).add(window.offset.pack(0));
        let is_simple = offset.ult(window.starts(access.bytes).pack(0)).and(path.is_aligned_at(access, address));
        let elsewhere = || self.transfer_pieces(access, path, address, data);
        self.writer.branch(is_simple, || self.transfer_whole(access, window.start.add(offset), data), elsewhere)
    }

    /// The same with no base.
    fn transfer(&self, access: Access, path: Path<'w>, address: Val<'w>, data: &[Val<'w>]) -> Option<Val<'w>> {
        let write = !data.is_empty();
        let place = self.place_of(address, write);
        let is_held = place.holds(access.bytes, path.is_in_one_page);
        let whole = || self.transfer_whole(access, self.enter(&place, write), data);
        if matches!(place, Place::InPage(..)) && path.is_in_one_page {
            return self.unless_missed(is_held, (&place, path, address), whole);
        }
        let is_simple = is_held.and(path.is_aligned_at(access, address));
        self.writer.branch(is_simple, whole, || self.transfer_pieces(access, path, address, data))
    }

    fn transfer_whole(&self, access: Access, device_address: Val<'w>, data: &[Val<'w>]) -> Option<Val<'w>> {
        if data.is_empty() {
            return Some(self.read_device(access, device_address, access.bytes));
        }
        self.write_device(access, device_address, access.bytes, self.writer.vector(data));
        None
    }

    /// Goes by dwords where they are aligned and whole, and otherwise by bytes.
    fn transfer_pieces(&self, access: Access, path: Path<'w>, address: Val<'w>, data: &[Val<'w>]) -> Option<Val<'w>> {
        let writer = self.writer;
        let data = (!data.is_empty()).then(|| writer.vector(data));
        let kind = ValKind::dwords(access.dwords());
        // A region may end anywhere, but no page cuts an aligned dword.
        let has_only_dwords = self.options.page_table.is_some() && path.is_aligned && access.bytes >= 4;
        // This path is seldom taken, so it had better be short than fast.
        let start = [writer.uint(0), writer.zero(kind)];
        let [_, loaded] = writer.repeat_with(LoopControl::DONT_UNROLL, start, |[done, mut loaded]| {
            let here = address.add(done.pack(0));
            let place = self.place_of(here, data.is_some());
            let is_whole = match access.bytes {
                _ if has_only_dwords => writer.bool(true),
                ..4 => writer.bool(false),
                _ => here.lo().or(done).and(3).eq(0).and(place.holds(4, true)),
            };
            let part = done.shr(2);
            let shift = done.shl(3);
            let around = self.unless_missed(place.holds(1, true), (&place, path, here), || {
                let device = self.enter(&place, data.is_some());
                let Some(data) = data else {
                    let start = if has_only_dwords { device } else { device.and(device.b64(!3)) };
                    return Some(self.read_device(access, start, 4));
                };
                let dword = data.dword_at(part);
                writer.when(is_whole, || self.write_device(access, device, 4, dword));
                writer.when(is_whole.not(), || self.write_device(access, device, 1, dword.shr(shift)));
                None
            });
            if let Some(around) = around {
                let byte = around.shr(here.lo().shl(3)).and(0xff);
                let dword = is_whole.select(around, loaded.dword_at(part).or(byte.shl(shift)));
                loaded = match kind {
                    ValKind::Uint => dword,
                    _ => writer.op(Spv::VectorInsertDynamic, kind, &[loaded.id(), dword.id(), part.id()]),
                };
            }
            let done = done.add(is_whole.select(writer.uint(4), 1));
            ([done, loaded], done.ult(access.bytes))
        });
        data.is_none().then_some(loaded)
    }

    fn global_atomic(&self, access: Access, path: Path<'w>, address: Val<'w>, c: Val<'w>, d: Val<'w>) -> Val<'w> {
        let address = address.and(address.b64(!u64::from(access.bytes - 1)));
        let place = self.place_of(address, true);
        let update = |pointer, args: &[Val<'w>]| {
            Some(self.writer.atomic(access.atomic, pointer, Scope::Device, args[0], args[1]))
        };
        let old = self.unless_missed(place.holds(access.bytes, true), (&place, path, address), || {
            let routine = ("atomic update", access.attr().into());
            self.atomically(routine, self.enter(&place, true), self.element_type(access.bytes), &[c, d], &update)
        });
        old.unwrap_or(c)
    }

    /// Does `work`, which uses atomics, on a pointer to a device address.
    fn atomically(
        &self,
        routine: Routine,
        address: Val<'w>,
        pointee: Id,
        args: &[Val<'w>],
        work: &dyn Fn(Id, &[Val<'w>]) -> Option<Val<'w>>,
    ) -> Option<Val<'w>> {
        let writer = self.writer;
        let pointer = self.device_pointer(address, pointee);
        if !writer.profile.quirks.atomics_need_a_variable {
            return work(pointer, args);
        }
        let ty = writer.pointer_type(StorageClass::PhysicalStorageBuffer, pointee);
        writer.call_with_pointer(routine, Some([ty, pointer]), args, &|parameter, args| work(parameter?, args))
    }
}
