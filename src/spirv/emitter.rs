//! Maps the IR's values to SPIR-V's, and hands each instruction to the file that knows it.
//!
//! A value that varies has one *copy* for each guest lane that an invocation carries; a uniform one has a single
//! copy. A tuple has that for each of its dwords.

use std::ops::Range;

use smallvec::SmallVec;

use super::SpirvOptions;
use super::demand::ValueNeeds;
use super::float::gives_float;
use super::global::Regions;
use super::guards::MaskedRun;
use super::interface::ModuleInterface;
use super::lanes::LaneLayout;
use super::memory::MemoryPlan;
use super::stage::Variables;
use super::structure::Structure;
use super::value::{Val, ValKind};
use super::writer::{Id, ModuleWriter};
use crate::analysis::{Fusion, Uniformity};
use crate::entity::Table;
use crate::error::{Error, Result};
use crate::ir::{Block, Class, Function, Op, Value, Word};
use crate::limits;

/// The copies of one value, or the dwords of one copy.
pub type Vals<'w> = SmallVec<[Val<'w>; 8]>;

/// Where a value's copies are in `SpirvEmitter::vals`.
#[derive(Clone, Copy, Default)]
struct CopyRange {
    start: u32,
    /// 0 until it is defined.
    count: u8,
    varies: bool,
    /// Whether it is used past its block's [horizon](Structure::horizon), and so is read from a variable there.
    far: bool,
    phi_kind: Option<ValKind>,
}

pub struct SpirvEmitter<'w> {
    pub writer: &'w ModuleWriter,
    pub function: &'w Function,
    pub options: &'w SpirvOptions,
    pub structure: &'w Structure,
    pub demand: &'w ValueNeeds,
    pub interface: &'w ModuleInterface<'w>,
    pub stage: &'w Variables,
    pub lanes: LaneLayout<'w>,
    pub regions: Regions<'w>,
    pub run: MaskedRun,
    /// The one copy that is being written, inside a run.
    pub focus: Option<usize>,
    /// `None` if the host may fuse nothing.
    pub fusion: Option<Fusion>,
    pub memory: MemoryPlan<'w>,
    /// The block whose operands are being read.
    pub block: Block,
    slots: Table<Value, CopyRange>,
    vals: Vec<Val<'w>>,
    /// For each entry of `vals` that belongs to a far value, the variable that holds it.
    homes: Vec<Id>,
    /// The pc that the last `OpLine` was for, and the block that it is in.
    line: (u32, Id),
}

impl<'w> SpirvEmitter<'w> {
    pub fn new(
        function: &'w Function,
        structure: &'w Structure,
        demand: &'w ValueNeeds,
        interface: &'w ModuleInterface<'w>,
        stage: &'w Variables,
    ) -> Result<Self> {
        let ModuleInterface { writer, options, .. } = *interface;
        let lanes = LaneLayout::new(interface, &function.info)?;
        let mut slots = function.table(CopyRange::default());
        // Uniformity decides how many copies a value has in exact code, and which addresses have a common base.
        let uniformity =
            (!function.info.narrowed || !demand.global_accesses.is_empty()).then(|| Uniformity::new(function));
        if let Some(uniformity) = uniformity.as_ref().filter(|_| lanes.copies > 1) {
            function.values().for_each(|value| {
                slots[value].varies = !uniformity.is_uniform(value);
            });
        }
        // A value that is used where its block no longer dominates has to go through a variable. A phi uses its
        // operand at the end of the predecessor.
        if structure.has_horizons {
            for user in function.values().filter(|&user| demand.is_live(user)) {
                let block = function.block(user);
                let is_phi = function.op(user) == Op::Phi;
                for (edge, &arg) in function.args(user).iter().enumerate() {
                    let place = if is_phi { function.blocks[block].preds[edge] } else { block };
                    slots[arg].far |= place > structure.horizon(function.block(arg));
                }
            }
        }
        Ok(Self {
            writer,
            function,
            options,
            structure,
            demand,
            interface,
            stage,
            regions: uniformity.map(|uniformity| Regions::new(function, interface, &uniformity)).unwrap_or_default(),
            run: MaskedRun::new(function),
            focus: None,
            fusion: if writer.floats.exact { None } else { Fusion::new(function) },
            memory: MemoryPlan::new(function, interface),
            block: Block(0),
            slots,
            vals: Vec::with_capacity(function.value_count() * lanes.copies),
            lanes,
            homes: Vec::new(),
            line: (0, 0),
        })
    }

    /// How many copies the value has.
    #[inline]
    pub fn width(&self, value: Value) -> usize {
        if self.slots[value].varies { self.lanes.copies } else { 1 }
    }

    /// Which of `width` copies are to be written now.
    #[inline]
    pub fn copies_to_write(&self, width: usize) -> Range<usize> {
        self.focus.map_or(0..width, |copy| copy..copy + 1)
    }

    #[inline]
    pub fn get(&mut self, value: Value, copy: usize) -> Val<'w> {
        let slot = self.slots[value];
        if slot.count == 0 || slot.far {
            return self.get_part(value, 0, copy);
        }
        self.vals[slot.start as usize + if slot.varies { copy } else { 0 }]
    }

    /// One dword of a tuple, or any other value as its part 0.
    fn get_part(&mut self, value: Value, part: usize, copy: usize) -> Val<'w> {
        let function = self.function;
        // Constants are in no block, and are defined at their first use.
        if self.slots[value].count == 0 {
            self.define(value, &[self.writer.constant(function.ty(value), function.bits(value).unwrap_or_default())]);
        }
        let slot = self.slots[value];
        let width = self.width(value);
        let offset = part * width + if slot.varies { copy } else { 0 };
        if offset >= slot.count.into() {
            return self.writer.uint(0);
        }
        let index = slot.start as usize + offset;
        if slot.far && self.block > self.structure.horizon(function.block(value)) {
            return self.writer.load(self.vals[index].kind(), self.homes[index]);
        }
        self.vals[index]
    }

    /// Every copy of a value.
    pub fn copies(&mut self, value: Value) -> Vals<'w> {
        (0..self.width(value)).map(|copy| self.get(value, copy)).collect()
    }

    /// One copy of each operand.
    pub fn operands(&mut self, value: Value, copy: usize) -> Vals<'w> {
        self.function.args(value).iter().map(|&arg| self.get(arg, copy)).collect()
    }

    /// Gives a value its copies: for a tuple, those of each dword in turn.
    #[inline]
    pub fn define(&mut self, value: Value, copies: &[Val<'w>]) {
        let slot = &mut self.slots[value];
        slot.start = self.vals.len() as u32;
        slot.count = copies.len() as u8;
        match *copies {
            [only] => self.vals.push(only),
            _ => self.vals.extend_from_slice(copies),
        }
    }

    /// Like `define`, given only the copies that are being written.
    #[inline]
    fn define_written(&mut self, value: Value, written: &[Val<'w>]) {
        let Some(copy) = self.focus else { return self.define(value, written) };
        let width = self.width(value);
        if copy == 0 {
            // The later copies get their places now, and their values in their own turns.
            self.define(value, &written.iter().flat_map(|&part| std::iter::repeat_n(part, width)).collect::<Vals>());
        }
        for (copies, &part) in self.defined_mut(value).chunks_mut(width).zip(written) {
            copies[copy] = part;
        }
    }

    /// Defines a value that is no tuple by what `compute` gives for each copy.
    #[inline]
    fn define_copies(&mut self, value: Value, mut compute: impl FnMut(&mut Self, usize) -> Val<'w>) {
        if self.lanes.copies == 1 {
            let only = compute(self, 0);
            return self.define(value, &[only]);
        }
        let copies: Vals = self.copies_to_write(self.width(value)).map(|copy| compute(self, copy)).collect();
        self.define_written(value, &copies);
    }

    /// Defines a value by the dwords that `compute` gives for each copy.
    pub fn define_each(&mut self, value: Value, mut compute: impl FnMut(&mut Self, usize) -> Vals<'w>) {
        let wanted = self.copies_to_write(self.width(value));
        if wanted.len() == 1 {
            let parts = compute(self, wanted.start);
            return self.define_written(value, &parts);
        }
        let copies: Vec<Vals> = wanted.map(|copy| compute(self, copy)).collect();
        let parts: Vals = (0..copies[0].len()).flat_map(|part| copies.iter().map(move |copy| copy[part])).collect();
        self.define_written(value, &parts);
    }

    pub(super) fn defined_mut(&mut self, value: Value) -> &mut [Val<'w>] {
        let slot = self.slots[value];
        &mut self.vals[slot.start as usize..][..slot.count.into()]
    }

    pub(super) fn live_phis(&self, block: Block) -> impl Iterator<Item = Value> + use<'w> {
        let demand = self.demand;
        self.function.blocks[block].phis.iter().copied().filter(move |&phi| demand.is_live(phi))
    }

    /// A phi is a float if one of its first operands is.
    pub(super) fn phi_kind(&mut self, phi: Value) -> ValKind {
        let kind = self.slots[phi].phi_kind.unwrap_or_else(|| {
            let ty = self.function.ty(phi);
            if ty.bits() > 1 && self.is_float(phi, 3) { self.writer.float_kind(ty) } else { self.writer.integer(ty) }
        });
        self.slots[phi].phi_kind = Some(kind);
        kind
    }

    fn is_float(&self, value: Value, depth: u32) -> bool {
        let slot = self.slots[value];
        let op = self.function.op(value);
        match op {
            _ if slot.count != 0 => self.vals[slot.start as usize].kind().is_float(),
            Op::Phi | Op::Select => {
                depth > 0 && self.function.args(value).iter().take(3).any(|&arg| self.is_float(arg, depth - 1))
            }
            _ => gives_float(op),
        }
    }

    /// Stores the block's far values in their variables.
    pub(super) fn save_far_values(&mut self, block: Block) {
        if !self.structure.has_horizons {
            return;
        }
        self.homes.resize(self.vals.len(), 0);
        for slot in self.function.values_in(block).map(|value| self.slots[value]).filter(|slot| slot.far) {
            for index in (slot.start as usize..).take(slot.count.into()) {
                self.homes[index] = self.writer.local(self.vals[index].kind());
                self.writer.store(self.homes[index], self.vals[index]);
            }
        }
    }

    /// The refusal of an instruction that needs `what`.
    pub fn lacks(&self, value: Value, what: &str) -> Error {
        Error::HostLacks { pc: Some(self.function.pc(value)), what: what.into() }
    }

    /// Writes one instruction. If it is an access, `guarded` says that only the lanes of its mask are running.
    #[inline]
    pub(super) fn instruction(&mut self, value: Value, guarded: bool) -> Result<()> {
        let function = self.function;
        let op = function.op(value);
        if self.options.source.is_some() {
            self.mark_line(function.pc(value));
        }
        match op {
            _ if op.is_arithmetic() => self.define_copies(value, |this, copy| this.arithmetic(value, copy)),
            Op::Extract => {
                let tuple = function.arg(value, 0);
                let part = function.attr(value) as usize;
                self.define_copies(value, |this, copy| this.get_part(tuple, part, copy));
            }
            Op::Input => self.input(value),
            Op::StageInput => self.stage_input(value)?,
            Op::Output => self.output(value)?,
            Op::Demote | Op::Terminate => self.stop(value),
            Op::Derivative => self.derivative(value),
            Op::Clock => self.define(value, &[self.interface.clock(!function.info.narrowed)]),
            Op::Load | Op::Store | Op::Atomic => self.access(value, guarded)?,
            _ if op.is_image() => self.image(value, guarded)?,
            Op::FindInHeap => self.find_in_heap(value)?,
            Op::PastArray => self.report_past_array(value),
            Op::WaveSync | Op::Barrier => self.synchronize(op, function.fence(value)),
            Op::Reconvene => self.reconvene(value),
            Op::LaneBit | Op::WriteLane | Op::AnyLocal => self.cross_lanes(value),
            _ if matches!(op.class(), Class::Quad | Class::Wave) => self.cross_lanes(value),
            _ => return Err(Error::Internal { phase: "spirv", detail: format!("`{}` has no SPIR-V", op.info().name) }),
        }
        if self.regions.is_base(value) {
            self.find_regions_of(value);
        }
        self.writer.check_features(|| Some(function.pc(value)))?;
        limits::SPIRV_IDS.check(self.writer.id_bound())
    }

    fn arithmetic(&mut self, value: Value, copy: usize) -> Val<'w> {
        let function = self.function;
        let (op, args) = (function.op(value), function.args(value));
        let mut operands = [self.get(args[0], copy); 3];
        for (operand, &arg) in operands[1..].iter_mut().zip(&args[1..]) {
            *operand = self.get(arg, copy);
        }
        let is_comparison = |op| matches!(op, Op::Eq | Op::SLt | Op::ULt | Op::FEq | Op::FLt | Op::FLe | Op::FLg);
        if op == Op::Not && self.demand.uses(args[0]) == 1 && is_comparison(function.op(args[0])) {
            return operands[0].negate_in_place();
        }
        let operands = &operands[..args.len()];
        let plainly = || Val::emit(op, function.ty(value), function.attr(value), operands);
        self.float_in_context(value, operands).unwrap_or_else(plainly)
    }

    fn mark_line(&mut self, pc: u32) {
        let here = (pc, self.writer.label());
        if self.line == here {
            return;
        }
        self.line = here;
        if let Some(source) = &self.options.source
            && let Ok(index) = source.lines.binary_search_by_key(&pc, |(pc, _)| *pc)
        {
            self.writer.line(index as u32 + 1);
        }
    }
}
