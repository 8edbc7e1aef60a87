//! Follows each descriptor back to user data, the code's address and scalar loads, and makes the plan.
//!
//! The first word of a descriptor that is traced becomes a `traced` op, whose second operand is the descriptor's
//! number. That is a constant, unless phis or selects choose among several descriptors: then it is a copy of them.
//! For a descriptor from an indexed table, the second operand is its offset in that table.
//!
//! A load is *late* if a write of the same dispatch may be ordered before it. Resolving checks that no traced write
//! reaches what a late load reads. Where a write is not traced it could reach anything, so the loads after it are not.

mod indexed;

use std::cell::OnceCell;
use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use smallvec::{SmallVec, smallvec};

use crate::analysis::{Loops, alignment};
use crate::entity::Table;
use crate::ir::attr::{Access, BufferAccess, BufferKind, Input, Space};
use crate::ir::buffer::{DESCRIPTOR, INDEX, OFFSET, SOFFSET, is_buffer_op};
use crate::ir::image::{IMAGE_WORDS, ImageAccess, SAMPLER_WORDS};
use crate::ir::{Block, Function, Op, OpSet, Type, Value};
use crate::isa::Format;
use crate::resources::pending::PlannedLoad;
use crate::resources::plan::{
    BufferUses, DescriptorKind, MOST_WORDS, PlanSlot, PlanStep, PointerLoad, ResourcePlan, SlotPair, TracedDescriptor,
    ZERO,
};
use crate::resources::pointers::find_pointers;
use crate::resources::reach::{Knowledge, ReachDraft};

/// How many phis, selects and descriptors one access may choose through.
const MOST_CHOICES: u32 = 32;
/// A scalar load is bound with its pointer if it lies less than this far after it.
const POINTER_REACH: u64 = 1 << 20;

type Words = SmallVec<[Value; MOST_WORDS]>;

/// The operands of an instruction that are descriptors.
pub(crate) fn descriptor_operands(function: &Function, value: Value) -> SmallVec<[(DescriptorKind, Range<usize>); 2]> {
    match function.op(value) {
        op if is_buffer_op(op) => smallvec![(DescriptorKind::Buffer, DESCRIPTOR)],
        op if op.is_image() && ImageAccess::from_attr(function.attr(value)).has_sampler() => {
            smallvec![(DescriptorKind::Image, IMAGE_WORDS), (DescriptorKind::Sampler, SAMPLER_WORDS)]
        }
        op if op.is_image() => smallvec![(DescriptorKind::Image, IMAGE_WORDS)],
        _ => SmallVec::new(),
    }
}

/// What it takes to know a value before the shader runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum KnownFrom {
    Registers,
    Memory,
    Running,
}

/// Nothing is traced through the loads at the pcs `left`, which are sorted.
#[inline(never)]
pub fn trace(function: &mut Function, left: &[u32]) -> ResourcePlan {
    let is_any_write = |value: Value| writes_memory(function, value);
    let late = ProgramPoint::after(function, is_any_write);
    let (plan, last_load) = trace_before(function, left, late, ProgramPoint::NEVER);
    // The plan stands unless one of its loads may follow a write that is not traced. Then tracing starts again, and
    // stops at the first place that may follow such a write.
    let Some(last_load) = last_load.filter(|&last| last >= late) else { return plan };
    let unknown = ProgramPoint::after(function, |value| plan.is_untraced_write(function, value));
    if last_load < unknown {
        return plan;
    }
    strip_traces(function);
    trace_before(function, left, late, unknown).0
}

/// Traces through the loads that come before `end`. Also gives the place of the last that the plan makes.
fn trace_before(
    function: &mut Function,
    left: &[u32],
    late: ProgramPoint,
    end: ProgramPoint,
) -> (ResourcePlan, Option<ProgramPoint>) {
    let mut tracer = DescriptorTracer {
        plan: ResourcePlan::empty(),
        needs: function.table(KnownFrom::Registers),
        halves: HashMap::with_capacity(56),
        steps: HashMap::new(),
        descriptors: HashMap::new(),
        inserted: Vec::new(),
        function,
    };
    // First find what each value is known from. Operands come before their users, and a phi is never known.
    let mut sites = Vec::with_capacity(64);
    for value in tracer.function.values() {
        let op = tracer.function.op(value);
        let position = ProgramPoint(tracer.function.block(value), sites.len());
        let is_left = !op.is_pure() && (position >= end || left.binary_search(&tracer.function.pc(value)).is_ok());
        tracer.needs[value] = if is_left { KnownFrom::Running } else { tracer.needs_of(value) };
        if !op.is_pure() {
            sites.push(value);
        }
    }
    for &site in &sites {
        for (kind, operands) in descriptor_operands(tracer.function, site) {
            tracer.descriptor_operand(site, kind, operands);
        }
        tracer.plan.has_images |= tracer.function.op(site).is_image();
        tracer.pointer_load(site);
    }
    tracer.indexed_tables(&sites);
    tracer.reach(&sites, late);
    let last_load = tracer.list_loads(&sites, late);
    let mut plan = tracer.finish();
    let is_early = |load: Value| {
        let index = sites
            .iter()
            .take_while(|&&site| ProgramPoint(function.block(site), 0) < late)
            .position(|&site| site == load);
        late == ProgramPoint::NEVER || index.is_some_and(|index| ProgramPoint(function.block(load), index) < late)
    };
    find_pointers(function, &mut plan, is_early);
    (plan, last_load)
}

/// A place among the instructions that are not pure: a block, and an index in all of them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ProgramPoint(Block, usize);

impl ProgramPoint {
    const NEVER: Self = Self(Block(u32::MAX), 0);

    /// The first place that may come after one of these writes: in the same wave, or in another that has waited for it.
    fn after(function: &Function, is_write: impl Fn(Value) -> bool) -> Self {
        let sites = || function.values().filter(|&value| !function.op(value).is_pure());
        if !sites().any(&is_write) {
            return Self::NEVER;
        }
        let may_wait = |site: Value| match function.op(site) {
            Op::Barrier | Op::Atomic | Op::BufferAtomic | Op::ImageAtomic => true,
            Op::Load => Access::from_attr(function.attr(site)).coherent,
            Op::BufferLoad => BufferAccess::from_attr(function.attr(site)).coherent,
            Op::ImageRead => ImageAccess::from_attr(function.attr(site)).coherent,
            _ => false,
        };
        let Some((index, first)) = sites().enumerate().find(|&(_, site)| is_write(site) || may_wait(site)) else {
            return Self::NEVER;
        };
        // Within a loop, even the instructions before it may come after it.
        let block = function.block(first);
        let loops = Loops::new(function);
        if loops.innermost(block).is_some() { Self(loops.earliest_after(block), 0) } else { Self(block, index + 1) }
    }
}

pub(super) fn writes_memory(function: &Function, value: Value) -> bool {
    match function.op(value) {
        Op::Store | Op::Atomic => Access::from_attr(function.attr(value)).space == Space::Global,
        op => matches!(op, Op::BufferStore | Op::BufferAtomic | Op::ImageStore | Op::ImageAtomic),
    }
}

impl ResourcePlan {
    /// Whether an instruction writes to guest memory that resolving does not know.
    pub(crate) fn is_untraced_write(&self, function: &Function, value: Value) -> bool {
        writes_memory(function, value) && !self.has_traced_descriptor(function, value)
    }
}

struct DescriptorTracer<'f> {
    function: &'f mut Function,
    plan: ResourcePlan,
    needs: Table<Value, KnownFrom>,
    /// Where the plan has a value; a tuple's first dword.
    halves: HashMap<Value, SlotPair>,
    steps: HashMap<PlanStep, PlanSlot>,
    descriptors: HashMap<(DescriptorKind, [PlanSlot; MOST_WORDS]), u32>,
    /// An old instruction, and a new one that goes before it or a new phi of its block.
    inserted: Vec<(Value, Value)>,
}

/// The search for the descriptors that one operand may be.
struct Choice {
    kind: DescriptorKind,
    budget: u32,
    set: SmallVec<[u32; 4]>,
    /// The phi that numbers each group of phis.
    phis: Vec<(Words, Value)>,
}

impl DescriptorTracer<'_> {
    fn needs_of(&self, value: Value) -> KnownFrom {
        let function = &*self.function;
        let op = function.op(value);
        let attr = function.attr(value);
        let own = match op {
            Op::Input if function.draw_parameter(value).is_some() => return KnownFrom::Running,
            Op::Input
                if matches!(Input::from_attr(attr).0, Input::UserData | Input::CodeAddress | Input::MergedAddress) =>
            {
                KnownFrom::Registers
            }
            Op::Extract => KnownFrom::Registers,
            Op::Load if is_scalar_load(function, value) && !Access::from_attr(attr).coherent => KnownFrom::Memory,
            Op::BufferLoad => match BufferAccess::from_attr(attr) {
                BufferAccess { kind: BufferKind::Scalar, coherent: false, .. } => KnownFrom::Memory,
                _ => return KnownFrom::Running,
            },
            _ if op.is_arithmetic() => KnownFrom::Registers,
            _ => return KnownFrom::Running,
        };
        function.args(value).iter().fold(own, |needs, &arg| needs.max(self.needs[arg]))
    }

    fn descriptor_operand(&mut self, site: Value, kind: DescriptorKind, operands: Range<usize>) {
        let words = Words::from_slice(&self.function.args(site)[operands.clone()]);
        let mut choice = Choice { kind, budget: MOST_CHOICES, set: SmallVec::new(), phis: Vec::new() };
        let inserted = self.inserted.len();
        let Some(number) = self.number(&mut choice, &words, site) else {
            // The operand stays untraced, and what was made for it is never listed in a block.
            self.inserted.truncate(inserted);
            return;
        };
        for &descriptor in &choice.set {
            let TracedDescriptor { uses, texture_uses, .. } = &mut self.plan.descriptors[descriptor as usize];
            uses.written |= writes_memory(self.function, site);
            if kind == DescriptorKind::Buffer {
                add_use(uses, self.function, site);
            } else {
                texture_uses.add(ImageAccess::from_attr(self.function.attr(site)));
            }
        }
        let traced = self.insert(site, Op::Traced, self.plan.sets.len() as u32, &[words[0], number]);
        self.plan.sets.push(choice.set);
        self.function.args_mut(site)[operands.start] = traced;
    }

    /// The number of the descriptor that `words` are, as a value that can be used at `user`.
    fn number(&mut self, choice: &mut Choice, words: &Words, user: Value) -> Option<Value> {
        choice.budget = choice.budget.checked_sub(1)?;
        let function = &*self.function;
        let unknown = || words.iter().copied().filter(|&word| self.needs[word] == KnownFrom::Running);
        // Words that a select chooses are split into the descriptor of each side, and a select chooses between their
        // numbers.
        if let Some([condition, ..]) = unknown().find_map(|word| function.matches::<3>(word, Op::Select)) {
            let [yes, no] = [1, 2].map(|side| -> Words {
                let pick = |&word| function.matches::<3>(word, Op::Select).filter(|args| args[0] == condition);
                words.iter().map(|word| pick(word).map_or(*word, |args| args[side])).collect()
            });
            let args = [condition, self.number(choice, &yes, user)?, self.number(choice, &no, user)?];
            return Some(self.insert(user, Op::Select, 0, &args));
        }
        if unknown().any(|word| function.op(word) != Op::Phi) {
            return None;
        }
        // With no unknown word left this is one descriptor. Otherwise the latest block with one of the phis is split
        // into its edges.
        let Some(block) = unknown().map(|phi| function.block(phi)).max() else {
            let descriptor = self.descriptor(choice.kind, words);
            if !choice.set.contains(&descriptor) {
                choice.set.push(descriptor);
            }
            return Some(self.function.constant(Type::B32, descriptor.into()));
        };
        // A loop leads back to words that already have their phi.
        if let Some((_, phi)) = choice.phis.iter().find(|(seen, _)| seen == words) {
            return Some(*phi);
        }
        let preds = function.blocks[block].preds.clone();
        if preds.len() > choice.budget as usize {
            return None;
        }
        let phi = self.insert(function.exit(block), Op::Phi, 0, &vec![Function::ZERO; preds.len()]);
        choice.phis.push((words.clone(), phi));
        for (edge, pred) in preds.into_iter().enumerate() {
            let function = &*self.function;
            let is_here = |word| function.op(word) == Op::Phi && function.block(word) == block;
            let incoming =
                words.iter().map(|&word| if is_here(word) { function.arg(word, edge) } else { word }).collect();
            let number = self.number(choice, &incoming, function.exit(pred))?;
            self.function.args_mut(phi)[edge] = number;
        }
        Some(phi)
    }

    fn insert(&mut self, before: Value, op: Op, attr: u32, args: &[Value]) -> Value {
        let block = self.function.block(before);
        let pc = self.function.pc(before);
        let value = self.function.create(op, Type::B32, attr, args, block, pc);
        self.inserted.push((before, value));
        value
    }

    fn descriptor(&mut self, kind: DescriptorKind, words: &[Value]) -> u32 {
        let slots = std::array::from_fn(|index| words.get(index).map_or(ZERO, |&word| self.locate(word)[0]));
        self.descriptor_in(kind, slots)
    }

    fn descriptor_in(&mut self, kind: DescriptorKind, words: [PlanSlot; MOST_WORDS]) -> u32 {
        let plan = &mut self.plan;
        *self.descriptors.entry((kind, words)).or_insert_with(|| {
            plan.descriptors.push(TracedDescriptor {
                kind,
                target: self.function.info.target,
                words,
                key_start: plan.key_words,
                uses: BufferUses::default(),
                texture_uses: Default::default(),
            });
            plan.key_words += kind.key_words();
            plan.descriptors.len() as u32 - 1
        })
    }

    /// Finds where the traced accesses go in their buffers.
    fn reach(&mut self, sites: &[Value], late: ProgramPoint) {
        let function = &*self.function;
        let table = OnceCell::new();
        let knowledge = |value| table.get_or_init(|| self.knowledge(sites, late))[value];
        let draft = ReachDraft::new(function, &self.plan, sites, &knowledge);
        self.plan.reach = draft.locate(|value| self.locate(value)[0]);
        self.plan.reach.place_in_key(&mut self.plan.key_words);
    }

    /// What it would take for resolving to know each value, now that the descriptors are in the plan.
    fn knowledge(&self, sites: &[Value], late: ProgramPoint) -> Table<Value, Knowledge> {
        let function = &*self.function;
        let pointer_of = |load: Value| (function.op(load) == Op::Load).then(|| load_address(function, load).0);
        let is_located = |load: &Value| self.halves.contains_key(load);
        let tables: HashSet<Value> = sites.iter().copied().filter(is_located).filter_map(pointer_of).collect();
        let mut table = function.table(Knowledge::Free);
        for &(_, number) in self.inserted.iter().filter(|&&(_, new)| function.op(new) != Op::Traced) {
            table[number] = Knowledge::Impossible;
        }
        for (index, &site) in sites.iter().enumerate().filter(|(_, site)| !is_located(site)) {
            if ProgramPoint(function.block(site), index) >= late {
                table[site] = Knowledge::Impossible;
            } else if !pointer_of(site).is_some_and(|pointer| tables.contains(&pointer)) {
                table[site] = Knowledge::OtherMemory;
            }
        }
        for value in function.values() {
            table[value] = match self.needs[value] {
                KnownFrom::Running => Knowledge::Impossible,
                _ => function.args(value).iter().fold(table[value], |most, &arg| most.max(table[arg])),
            };
        }
        table
    }

    /// Records a scalar load whose pointer no store can change.
    fn pointer_load(&mut self, load: Value) {
        let function = &*self.function;
        if function.op(load) != Op::Load
            || self.needs[function.arg(load, 1)] != KnownFrom::Registers
            || !is_scalar_load(function, load)
        {
            return;
        }
        let address = function.arg(load, 1);
        let bytes = Access::from_attr(function.attr(load)).bytes;
        let (base, offset) = match split_offset(function, address) {
            (base, offset) if offset < POINTER_REACH && offset % 4 == 0 => (base, offset as u32),
            _ => (address, 0),
        };
        let [low, high] = self.locate(base);
        let descriptor = self.descriptor_in(DescriptorKind::Pointer, [low, high, ZERO, ZERO, ZERO, ZERO, ZERO, ZERO]);
        let end = &mut self.plan.descriptors[descriptor as usize].uses.constant_end;
        *end = (*end).max(offset + bytes);
        self.plan.pointer_loads.push(PointerLoad { load, descriptor, offset });
    }

    /// Makes the plan compute a value that does not need the shader to run.
    fn locate(&mut self, wanted: Value) -> SlotPair {
        // A value stays on the stack until all of its inputs have slots. A long chain could overflow a recursion.
        let mut pending: SmallVec<[Value; 16]> = smallvec![wanted];
        while let Some(&value) = pending.last() {
            if self.halves.contains_key(&value) {
                pending.pop();
                continue;
            }
            let inputs = self.inputs(value);
            match inputs.iter().find(|&input| !self.halves.contains_key(input)) {
                Some(&input) => pending.push(input),
                None => {
                    let inputs: SmallVec<[SlotPair; 5]> = inputs.iter().map(|input| self.halves[input]).collect();
                    let halves = self.compute(value, &inputs);
                    self.halves.insert(value, halves);
                }
            }
        }
        self.halves[&wanted]
    }

    /// What the plan computes a value from.
    fn inputs(&self, value: Value) -> SmallVec<[Value; 5]> {
        let function = &*self.function;
        let args = self.function.args(value);
        match function.op(value) {
            Op::Load => smallvec![load_address(function, value).0],
            Op::BufferLoad => [1, 2, 3, OFFSET, SOFFSET].iter().map(|&index| args[index]).collect(),
            Op::Traced => smallvec![args[0]],
            _ => args.into(),
        }
    }

    fn compute(&mut self, value: Value, inputs: &[SlotPair]) -> SlotPair {
        let function = &*self.function;
        let op = function.op(value);
        let ty = function.ty(value);
        let attr = function.attr(value);
        let (step, dwords) = match op {
            Op::Const => {
                let bits = function.bits(value).unwrap_or_default();
                return [bits as u32, (bits >> 32) as u32].map(|half| self.plan.constant(half));
            }
            Op::Input => return self.plan.input(attr).unwrap_or([ZERO; 2]),
            Op::Traced => return inputs[0],
            Op::Extract => return [inputs[0][0] + attr, ZERO],
            Op::Pack => return [inputs[0][0], inputs[1][0]],
            Op::Lo | Op::Hi => return [inputs[0][usize::from(op == Op::Hi)], ZERO],
            Op::Load => {
                let dwords = Access::from_attr(attr).dwords() as u8;
                (PlanStep::Load { base: inputs[0], offset: load_address(function, value).1, dwords }, dwords)
            }
            Op::BufferLoad => {
                let slot = |index: usize| inputs[index][0];
                let dwords = BufferAccess::from_attr(attr).bytes as u8 / 4;
                (PlanStep::BufferLoad { descriptor: [0, 1, 2].map(slot), offsets: [3, 4].map(slot), dwords }, dwords)
            }
            _ => {
                let arg = |index| function.args(value).get(index).map(|&arg| (function.ty(arg), inputs[index]));
                (PlanStep::Compute { op, ty, attr, args: std::array::from_fn(arg) }, 2)
            }
        };
        let plan = &mut self.plan;
        let first = *self.steps.entry(step).or_insert_with(|| plan.push(step, dwords));
        [first, if ty == Type::B64 { first + 1 } else { ZERO }]
    }

    /// Records which of the shader's loads the plan makes too, and which are late. Gives the place of the last.
    fn list_loads(&mut self, sites: &[Value], late: ProgramPoint) -> Option<ProgramPoint> {
        let plan = &mut self.plan;
        plan.is_late = vec![false; plan.steps.len()];
        let mut last = None;
        for (index, &site) in sites.iter().enumerate() {
            let Some(&[slot, _]) = self.halves.get(&site) else { continue };
            let position = ProgramPoint(self.function.block(site), index);
            let step = plan.steps.partition_point(|&(_, first)| first <= slot) - 1;
            plan.is_late[step] |= position >= late;
            let (op, attr) = (self.function.op(site), self.function.attr(site));
            if op == Op::Load {
                plan.table_loads.push(site);
            }
            let bytes =
                if op == Op::Load { Access::from_attr(attr).bytes } else { BufferAccess::from_attr(attr).bytes };
            let pc = self.function.pc(site);
            plan.loads.push(PlannedLoad { pc, step: step as u32, slot, bytes, is_late: position >= late });
            last = Some(position);
        }
        plan.table_loads.sort_unstable();
        plan.written =
            (0..).zip(&plan.descriptors).filter(|(_, it)| it.uses.written).map(|(number, _)| number).collect();
        last
    }

    /// Lists the new values in their blocks.
    fn finish(mut self) -> ResourcePlan {
        let function = self.function;
        self.inserted.sort_unstable();
        let mut blocks: Vec<Block> = self.inserted.iter().map(|&(before, _)| function.block(before)).collect();
        blocks.sort_unstable();
        blocks.dedup();
        for block in blocks {
            let room = function.blocks[block].insts.len() + self.inserted.len().min(64);
            for old in std::mem::replace(&mut function.blocks[block].insts, Vec::with_capacity(room)) {
                // Only an access or an exit has new values before it.
                if function.op(old).is_pure() {
                    function.blocks[block].insts.push(old);
                    continue;
                }
                let first = self.inserted.partition_point(|&(before, _)| before < old);
                for &(_, new) in self.inserted[first..].iter().take_while(|&&(before, _)| before == old) {
                    let is_phi = function.op(new) == Op::Phi;
                    let data = &mut function.blocks[block];
                    if is_phi {
                        data.phis.push(new);
                    } else {
                        data.insts.push(new);
                    }
                }
                function.blocks[block].insts.push(old);
            }
        }
        self.plan.pointer_loads.sort_unstable();
        self.plan
    }
}

/// Whether a load is like the scalar unit's. A vector load, which sees the shader's own stores, is not known to be
/// aligned.
fn is_scalar_load(function: &Function, load: Value) -> bool {
    let access = Access::from_attr(function.attr(load));
    access.space == Space::Global
        && access.bytes >= 4
        && function.arg(load, 0) == Function::TRUE
        && alignment(function, function.arg(load, 1), 4) == 4
}

/// An address as a value and a constant that is added to it.
fn split_offset(function: &Function, mut address: Value) -> (Value, u64) {
    let mut offset = 0u64;
    // A wide load adds its own offset to the instruction's.
    for _ in 0..2 {
        let Some([base, added]) = function.matches(address, Op::Add) else { break };
        let Some(bits) = function.bits(added) else { break };
        address = base;
        offset = offset.wrapping_add(bits);
    }
    (address, offset)
}

/// A load's address, as `PlanStep::Load` takes it.
fn load_address(function: &Function, load: Value) -> (Value, i32) {
    let address = function.arg(load, 1);
    let (base, offset) = split_offset(function, address);
    i32::try_from(offset as i64).map_or((address, 0), |offset| (base, offset))
}

/// Adds what one `buffer_` op does to its V#'s uses.
fn add_use(uses: &mut BufferUses, function: &Function, site: Value) {
    let access = BufferAccess::from_attr(function.attr(site));
    let [index, offset, soffset] = [INDEX, OFFSET, SOFFSET].map(|operand| function.bits(function.arg(site, operand)));
    let bytes = match access.kind {
        BufferKind::Formatted => 16,
        BufferKind::Typed => Format::of_buffer(access.format).map_or(0, Format::bytes),
        BufferKind::Raw | BufferKind::Scalar => access.bytes,
    };
    let clamp = |bits: Option<u64>| bits.and_then(|bits| u32::try_from(bits).ok()).unwrap_or(u32::MAX);
    let start = clamp(offset.zip(soffset).map(|(offset, soffset)| offset + soffset));
    let end = start.saturating_add(bytes);
    match access.kind {
        BufferKind::Scalar => uses.scalar = true,
        BufferKind::Formatted => {
            uses.formatted = true;
            uses.element_start = uses.element_start.max(start);
        }
        BufferKind::Raw | BufferKind::Typed => uses.record_end = uses.record_end.max(end),
    }
    if access.kind != BufferKind::Scalar {
        uses.vector = true;
        uses.soffset = uses.soffset.max(clamp(soffset));
    }
    if index == Some(0) && offset.is_some() && soffset.is_some() {
        uses.constant_end = uses.constant_end.max(end);
        return;
    }
    uses.varies = true;
    if bytes > 4 && !access.converts() {
        uses.granule = uses.granule.max(bytes.next_power_of_two());
    }
}

/// Takes out the `traced` ops.
pub fn strip_traces(function: &mut Function) {
    for traced in function.find(OpSet::of(&[Op::Traced])) {
        function.replace_all_uses(traced, function.arg(traced, 0));
    }
    function.resolve_identities();
}
