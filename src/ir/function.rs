//! A function: blocks of instructions over one arena of values.
//!
//! Between passes, as `verify` checks:
//! - Blocks are numbered in a reverse postorder of a reducible graph, and each loop's blocks are consecutive, so an
//!   edge that does not go to a higher number is a back edge. Block 0 is the entry, and has no predecessor.
//! - A block's successors are distinct, and a phi's operands are in the order of `Block::preds`.
//! - No operand is an identity. The arena may hold dead values, which no block lists.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::attr::{Access, Fence, Input, Space};
use super::buffer::MemoryFacts;
use super::stage::{ParameterDefaults, PixelState, Placement};
use super::walk::Walk;
use super::{Class, Op, OpSet, Type};
use crate::entity::{Table, entity};
use crate::guest::draw_sgprs::{DrawParameter, DrawSgprs};
use crate::guest::group::GroupShape;
use crate::guest::target::{Launching, Stage, Target, WaveSize};

entity! {
    /// An immediate, a guest register, an instruction's result or a phi: see [`ValueKind`].
    Value, "%"
}
entity!(Block, "b");

/// What a [`Value`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ValueKind {
    Immediate(u64),
    Register,
    Instruction,
    Phi,
}

/// The most operands that a value holds itself.
const INLINE: usize = 4;
/// The `count` of a value that has more.
const SPILLED: u8 = u8::MAX;

#[derive(Clone, Copy)]
#[repr(C)]
struct ValueData {
    op: Op,
    ty: Type,
    count: u8,
    /// `simplify` has seen it with these operands.
    settled: bool,
    /// An immediate's low half.
    attr: u32,
    /// Its operands, and then zeros. If they are spilled, their start and end in `Function::spilled`. For an immediate,
    /// its high half.
    inline: [Value; INLINE],
    block: Block,
    pc: u32,
}

impl ValueData {
    #[inline]
    fn spilled(&self) -> std::ops::Range<usize> {
        self.inline[0].0 as usize..self.inline[1].0 as usize
    }
}

/// The `count` and `inline` of a value with these operands.
#[inline]
fn store_operands(args: &[Value], spilled: &mut Vec<Value>) -> (u8, [Value; INLINE]) {
    let zero = Value(0);
    match *args {
        [] => (0, [zero; INLINE]),
        [a] => (1, [a, zero, zero, zero]),
        [a, b] => (2, [a, b, zero, zero]),
        [a, b, c] => (3, [a, b, c, zero]),
        [a, b, c, d] => (4, [a, b, c, d]),
        _ => {
            let start = spilled.len();
            spilled.extend_from_slice(args);
            (SPILLED, [Value(start as u32), Value(spilled.len() as u32), zero, zero])
        }
    }
}

const _: () = assert!(size_of::<Value>() == 4 && size_of::<ValueData>() == 32);

#[derive(Clone, Default)]
pub struct BlockData {
    pub phis: Vec<Value>,
    /// The last one is the exit.
    pub insts: Vec<Value>,
    pub succs: SmallVec<[Block; 4]>,
    pub preds: SmallVec<[Block; 4]>,
}

/// What a function needs around it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Info {
    pub target: Target,
    pub stage: Stage,
    pub wave: WaveSize,
    /// Threads in a workgroup, 1 to 1,024 in all. A shader that has no workgroup has one full wave.
    pub group_size: [u32; 3],
    /// A multiple of 4.
    pub lds_bytes: u32,
    /// For each lane; a multiple of 4.
    pub scratch_bytes: u32,
    /// The bytes of `Space::Registers` for each lane; a multiple of 4.
    pub register_bytes: u32,
    /// A global load can fault, as on the CPU, so an unused one has to stay.
    pub loads_fault: bool,
    /// No lane can observe another between barriers, and lanes without a thread need not run: there are no
    /// `Class::Wave` ops, and all threads of the workgroup reach each `wave_sync`, so that a barrier can stand for it.
    /// Only pixel shaders keep `Class::Quad` ops.
    pub narrowed: bool,
    /// A wave is one vertex or one quad, and `Input::LaneId` counts within it. Only for Vulkan.
    pub partial_wave: bool,
    /// Each lane takes its own way at a branch, so conditions may vary. Only for Vulkan.
    pub per_thread: bool,
    /// A pixel shader keeps every covered pixel, and has no `StageOutput::Keep`. Only for Vulkan.
    pub keeps_every_pixel: bool,
    pub pixel: PixelState,
    pub defaults: ParameterDefaults,
    pub draw_sgprs: DrawSgprs,
    /// How a hull or NGG shader is launched, if it runs in groups.
    pub group: Option<GroupShape>,
    /// Only for Vulkan.
    pub placement: Placement,
}

impl Info {
    pub fn launching(&self) -> Launching {
        if self.group.is_some() { Launching::InWorkgroup } else { self.stage.launching() }
    }

    pub fn threads(&self) -> u32 {
        self.group_size.iter().product()
    }

    pub fn waves(&self) -> u32 {
        self.threads().div_ceil(self.wave.lanes())
    }
}

impl Default for Info {
    fn default() -> Self {
        Self {
            target: Target::Gfx1030,
            stage: Stage::Compute,
            wave: WaveSize::Wave64,
            group_size: [64, 1, 1],
            lds_bytes: 0,
            scratch_bytes: 0,
            register_bytes: 0,
            loads_fault: false,
            narrowed: false,
            partial_wave: false,
            per_thread: false,
            keeps_every_pixel: false,
            pixel: PixelState::default(),
            defaults: ParameterDefaults::default(),
            draw_sgprs: DrawSgprs::default(),
            group: None,
            placement: Placement::Own,
        }
    }
}

#[derive(Clone, Default)]
pub struct Function {
    pub info: Info,
    pub memory: MemoryFacts,
    pub blocks: Table<Block, BlockData>,
    nodes: Table<Value, ValueData>,
    spilled: Vec<Value>,
    constants: HashMap<(Type, u64), Value>,
    /// The b32 immediates below 64 that have been asked for, or `FALSE`.
    small: [[Value; 32]; 2],
    /// At least the ops that its blocks list.
    ops: OpSet,
    pub(super) edition: Edition,
}

/// Counts a function's changes, so that what was found out about it can be kept until the next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Edition {
    /// Changes to its values, or to where they stand.
    pub values: u64,
    /// Changes to its blocks and edges.
    pub graph: u64,
}

impl Function {
    pub const FALSE: Value = Value(0);
    pub const TRUE: Value = Value(1);
    pub const ZERO: Value = Value(2);

    /// An empty function with room for about `values` values.
    pub fn new(info: Info, values: usize) -> Self {
        let mut function = Self {
            memory: MemoryFacts::default(),
            info,
            blocks: Table::default(),
            nodes: Table::with_capacity(values),
            spilled: Vec::with_capacity(values / 2),
            constants: HashMap::with_capacity(56),
            small: Default::default(),
            ops: OpSet::default(),
            edition: Edition::default(),
        };
        for (ty, bits) in [(Type::Bool, 0), (Type::Bool, 1), (Type::B32, 0)] {
            function.constant(ty, bits);
        }
        function
    }

    /// A copy with room to grow.
    pub fn roomy_copy(&self) -> Self {
        let Self { info, small, ops, edition, .. } = *self;
        let mut nodes = Table::with_capacity(64 + 2 * self.nodes.len());
        nodes.extend_from(&self.nodes);
        let (memory, blocks) = (self.memory.clone(), self.blocks.clone());
        let (spilled, constants) = (self.spilled.clone(), self.constants.clone());
        Self { info, memory, blocks, nodes, spilled, constants, small, ops, edition }
    }

    pub fn edition(&self) -> Edition {
        self.edition
    }

    /// The size that a side table needs.
    #[inline]
    pub fn value_count(&self) -> usize {
        self.nodes.len()
    }

    /// How many phis and instructions its blocks list.
    pub fn listed_count(&self) -> usize {
        self.blocks.values().iter().map(|block| block.phis.len() + block.insts.len()).sum()
    }

    /// A side table with one entry for each value.
    pub fn table<T: Clone>(&self, fill: T) -> Table<Value, T> {
        Table::filled(self.nodes.len(), fill)
    }

    #[inline]
    pub fn op(&self, value: Value) -> Op {
        self.nodes[value].op
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.nodes[value].ty
    }

    #[inline]
    pub fn attr(&self, value: Value) -> u32 {
        self.nodes[value].attr
    }

    /// The offset of the guest instruction that it came from.
    #[inline]
    pub fn pc(&self, value: Value) -> u32 {
        self.nodes[value].pc
    }

    /// Where it is defined; the entry for an immediate.
    #[inline]
    pub fn block(&self, value: Value) -> Block {
        self.nodes[value].block
    }

    #[inline]
    pub fn args(&self, value: Value) -> &[Value] {
        let node = &self.nodes[value];
        let count = usize::from(node.count);
        if count <= INLINE { &node.inline[..count] } else { &self.spilled[node.spilled()] }
    }

    #[inline]
    pub fn args_mut(&mut self, value: Value) -> &mut [Value] {
        self.edition.values += 1;
        let node = &mut self.nodes[value];
        node.settled = false;
        if node.count == SPILLED { &mut self.spilled[node.spilled()] } else { &mut node.inline[..node.count.into()] }
    }

    #[inline]
    pub fn arg(&self, value: Value, index: usize) -> Value {
        let node = &self.nodes[value];
        debug_assert!(index < self.args(value).len());
        if node.count == SPILLED { self.spilled[node.spilled().start + index] } else { node.inline[index] }
    }

    /// Whether two instructions or phis have the same op, type, attribute and operands.
    #[inline]
    pub fn is_alike(&self, a: Value, b: Value) -> bool {
        let (x, y) = (&self.nodes[a], &self.nodes[b]);
        (x.op, x.ty, x.count, x.attr) == (y.op, y.ty, y.count, y.attr)
            && if x.count == SPILLED { self.args(a) == self.args(b) } else { x.inline == y.inline }
    }

    /// A hash that is equal for values that are alike.
    #[inline]
    pub fn likeness(&self, value: Value) -> u64 {
        let node = &self.nodes[value];
        let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(0xf135_7aea_2e62_a9c5).rotate_left(26);
        let start = mix(node.op as u64, u64::from(node.attr) << 8);
        if node.count == SPILLED {
            return self.args(value).iter().map(|arg| arg.0.into()).fold(start, mix);
        }
        let [a, b, c, d] = node.inline.map(|arg| u64::from(arg.0));
        mix(mix(start, a | b << 32), c | d << 32)
    }

    /// Its operands, if `op` computes it.
    #[inline]
    pub fn matches<const N: usize>(&self, value: Value, op: Op) -> Option<[Value; N]> {
        if self.op(value) == op { self.args(value).try_into().ok() } else { None }
    }

    /// The mask that `lane_bit` of these halves is, if it is at hand: they are its `ballot`s, or all alike.
    pub fn mask_of_bits(&self, low: Value, high: Value) -> Option<Value> {
        let of_half = |value, half| match self.bits(value) {
            Some(0) => Some(Self::FALSE),
            Some(0xffff_ffff) => Some(Self::TRUE),
            _ => self.matches(value, Op::Ballot).filter(|_| self.attr(value) == half).map(|[mask]| mask),
        };
        of_half(low, 0).filter(|&mask| self.info.wave == WaveSize::Wave32 || of_half(high, 1) == Some(mask))
    }

    /// Whether an instruction has to stay even if nothing uses it.
    #[inline]
    pub fn must_run(&self, value: Value) -> bool {
        if self.op(value).is_pure() {
            return false;
        }
        match self.op(value).class() {
            Class::Effect | Class::Exit => true,
            Class::Read if self.op(value) == Op::PastArray => true,
            Class::Read if self.op(value) == Op::ImageRead => self.info.loads_fault,
            Class::Read if self.info.loads_fault && self.op(value) == Op::Load => {
                Access::from_attr(self.attr(value)).space == Space::Global
            }
            Class::Read => self.info.loads_fault && self.op(value) == Op::BufferLoad,
            _ => false,
        }
    }

    /// Where a `load`, `store` or `atomic` goes.
    pub fn space(&self, value: Value) -> Option<Space> {
        matches!(self.op(value), Op::Load | Op::Store | Op::Atomic).then(|| Access::from_attr(self.attr(value)).space)
    }

    /// The fence that an instruction is or includes.
    pub fn fence(&self, value: Value) -> Fence {
        let has_field = matches!(self.op(value), Op::WaveSync | Op::Barrier | Op::Reconvene);
        if has_field { Fence::from_bits(self.attr(value)) } else { Fence::None }
    }

    /// What a value holds, if it is a user SGPR that the draw fills. The launch does not tell those.
    pub fn draw_parameter(&self, value: Value) -> Option<DrawParameter> {
        match (self.op(value) == Op::Input).then(|| Input::from_attr(self.attr(value)))? {
            (Input::UserData, sgpr) => self.info.draw_sgprs.parameter_in(sgpr),
            _ => None,
        }
    }

    /// One more than the index of the last user SGPR that it reads.
    pub fn user_sgprs(&self) -> usize {
        let inputs = self.values().filter(|&value| self.op(value) == Op::Input);
        let inputs = inputs.map(|value| Input::from_attr(self.attr(value)));
        inputs.filter(|&(input, _)| input == Input::UserData).map(|(_, index)| index as usize + 1).max().unwrap_or(0)
    }

    pub fn kind(&self, value: Value) -> ValueKind {
        match (self.op(value), self.bits(value)) {
            (_, Some(bits)) => ValueKind::Immediate(bits),
            (Op::Register, _) => ValueKind::Register,
            (Op::Phi, _) => ValueKind::Phi,
            _ => ValueKind::Instruction,
        }
    }

    /// An immediate's bits, zero-extended.
    #[inline]
    pub fn bits(&self, value: Value) -> Option<u64> {
        let node = &self.nodes[value];
        (node.op == Op::Const).then(|| u64::from(node.attr) | u64::from(node.inline[0].0) << 32)
    }

    /// The immediate of that type with the low bits of `bits`.
    #[inline]
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        match (ty, bits) {
            (Type::B32, ..64) if self.small.as_flattened()[bits as usize] != Self::FALSE => {
                self.small.as_flattened()[bits as usize]
            }
            _ => self.intern(ty, bits & ty.ones()),
        }
    }

    fn intern(&mut self, ty: Type, bits: u64) -> Value {
        let value = *self.constants.entry((ty, bits)).or_insert_with(|| {
            self.edition.values += 1;
            let attr = bits as u32;
            let inline = [(bits >> 32) as u32, 0, 0, 0].map(Value);
            self.nodes.push(ValueData {
                op: Op::Const,
                ty,
                count: 0,
                settled: true,
                attr,
                inline,
                block: Block(0),
                pc: 0,
            })
        });
        if let (Type::B32, ..64) = (ty, bits) {
            self.small.as_flattened_mut()[bits as usize] = value;
        }
        value
    }

    /// False if it surely has none of these ops, so that a pass need not look.
    #[inline]
    pub fn may_have(&self, ops: OpSet) -> bool {
        self.ops.intersects(ops)
    }

    /// The phis and instructions with one of these ops, in order.
    #[inline]
    pub fn find(&self, ops: OpSet) -> Vec<Value> {
        if !self.may_have(ops) {
            return Vec::new();
        }
        let mut found = Vec::with_capacity(64);
        for block in self.blocks.values() {
            let phis = if ops.contains(Op::Phi) { &block.phis[..] } else { &[] };
            for list in [phis, &block.insts] {
                found.extend(list.iter().filter(|&&value| ops.contains(self.op(value))));
            }
        }
        found
    }

    /// Whether `settle` has been called since its op or operands last changed.
    #[inline]
    pub fn is_settled(&self, value: Value) -> bool {
        self.nodes[value].settled
    }

    #[inline]
    pub fn settle(&mut self, value: Value) {
        self.nodes[value].settled = true;
    }

    /// Every immediate made so far, in no particular order.
    pub fn constants(&self) -> impl Iterator<Item = (Value, u64)> + '_ {
        self.constants.iter().map(|(&(_, bits), &value)| (value, bits))
    }

    /// Makes a value that the caller then lists in `block`.
    #[inline(always)]
    pub fn create(&mut self, op: Op, ty: Type, attr: u32, args: &[Value], block: Block, pc: u32) -> Value {
        let (count, inline) = store_operands(args, &mut self.spilled);
        self.ops.insert(op);
        self.edition.values += 1;
        self.nodes.push(ValueData { op, ty, count, settled: false, attr, inline, block, pc })
    }

    /// Makes `value` another computation of the same type.
    #[inline]
    pub fn redefine(&mut self, value: Value, op: Op, attr: u32, args: &[Value]) {
        let node = &mut self.nodes[value];
        if node.count == SPILLED && (INLINE + 1..=node.spilled().len()).contains(&args.len()) {
            node.inline[1] = Value(node.inline[0].0 + args.len() as u32);
            self.spilled[node.spilled()].copy_from_slice(args);
        } else {
            (node.count, node.inline) = store_operands(args, &mut self.spilled);
        }
        node.op = op;
        node.attr = attr;
        node.settled = false;
        self.edition.values += 1;
        self.ops.insert(op);
    }

    /// Records that the caller has listed `value` in another block.
    #[inline]
    pub fn set_block(&mut self, value: Value, block: Block) {
        self.nodes[value].block = block;
        self.edition.values += 1;
    }

    /// Makes `old` an identity of `new`, in constant time. `resolve_identities` then updates its users.
    pub fn replace_all_uses(&mut self, old: Value, new: Value) {
        debug_assert!(self.ty(old) == self.ty(new) && self.resolve(new) != old);
        self.redefine(old, Op::Identity, 0, &[new]);
    }

    /// Replaces `old` with `new` in those of `users` that `condition` accepts.
    pub fn replace_uses_if(&mut self, users: &[Value], old: Value, new: Value, condition: impl Fn(Value) -> bool) {
        for &user in users.iter().filter(|&&user| condition(user)) {
            for arg in self.args_mut(user).iter_mut().filter(|arg| **arg == old) {
                *arg = new;
            }
        }
    }

    /// What a chain of identities stands for.
    #[inline]
    pub fn resolve(&self, mut value: Value) -> Value {
        while self.op(value) == Op::Identity {
            value = self.nodes[value].inline[0];
        }
        value
    }

    /// Makes the operands of `value` skip identities.
    #[inline(always)]
    pub fn resolve_args(&mut self, value: Value) {
        if self.args(value).iter().any(|&arg| self.op(arg) == Op::Identity) {
            self.skip_identities(value);
        }
    }

    /// Also shortens the chains that it follows.
    fn skip_identities(&mut self, value: Value) {
        for index in 0..self.args(value).len() {
            let mut link = self.arg(value, index);
            if self.op(link) != Op::Identity {
                continue;
            }
            let end = self.resolve(link);
            self.args_mut(value)[index] = end;
            while link != end {
                link = std::mem::replace(&mut self.nodes[link].inline[0], end);
            }
        }
    }

    /// Makes every operand skip identities, and takes those out of their blocks.
    pub fn resolve_identities(&mut self) {
        if self.ops.contains(Op::Identity) {
            self.retain(|function, value| {
                function.resolve_args(value);
                function.op(value) != Op::Identity
            });
        }
    }

    /// `resolve_identities`, after a forward sweep that has done that for all but the operands on back edges.
    pub fn resolve_phis(&mut self) {
        for block in self.blocks.keys() {
            for index in 0..self.blocks[block].phis.len() {
                self.resolve_args(self.blocks[block].phis[index]);
            }
        }
        self.ops.remove(Op::Identity);
    }

    /// Takes the phis and instructions that `keep` rejects out of their blocks. It may change only the one that it is
    /// given. If it drops identities, it has to resolve their uses.
    #[inline]
    pub fn retain(&mut self, mut keep: impl FnMut(&mut Self, Value) -> bool) {
        let mut blocks = std::mem::take(&mut self.blocks);
        let mut ops = OpSet::default();
        for list in blocks.values_mut().iter_mut().flat_map(|block| [&mut block.phis, &mut block.insts]) {
            let mut kept = 0;
            let slots = &mut list[..];
            for index in 0..slots.len() {
                let value = slots[index];
                if keep(self, value) {
                    ops.insert(self.op(value));
                    slots[kept] = value;
                    kept += 1;
                }
            }
            self.edition.values += u64::from(kept < list.len());
            list.truncate(kept);
        }
        self.blocks = blocks;
        self.ops = ops;
    }

    /// The block's last instruction.
    #[inline]
    pub fn exit(&self, block: Block) -> Value {
        let insts = &self.blocks[block].insts;
        insts[insts.len() - 1]
    }

    /// The block's phis, then its instructions.
    #[inline]
    pub fn values_in(&self, block: Block) -> impl DoubleEndedIterator<Item = Value> + '_ {
        Walk::new(std::slice::from_ref(&self.blocks[block]))
    }

    /// Every phi and instruction, definitions before all uses but those on back edges.
    #[inline]
    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> + '_ {
        Walk::new(self.blocks.values())
    }

    /// Drops the values that no block lists, if they are most, so that side tables shrink. The rest keep their order.
    pub fn compact(&mut self) {
        let listed = self.listed_count();
        if 2 * (listed + self.constants.len()) > self.nodes.len() {
            return;
        }
        // Mark the values that stay, and then number them in their old order.
        let mut number = self.table(None);
        for value in self.values().chain(self.constants.values().copied()) {
            number[value] = Some(value);
        }
        for (value, index) in number.values_mut().iter_mut().flatten().zip(0..) {
            *value = Value(index);
        }
        let renumber = |value: &mut Value| *value = number[*value].unwrap_or_default();
        let (mut nodes, mut spilled) = (Table::with_capacity(2 * listed + self.constants.len()), Vec::new());
        for value in number.keys().filter(|&value| number[value].is_some()) {
            let mut node = self.nodes[value];
            if node.op != Op::Const {
                self.args_mut(value).iter_mut().for_each(renumber);
                (node.count, node.inline) = store_operands(self.args(value), &mut spilled);
            }
            nodes.push(node);
        }
        for block in self.blocks.values_mut() {
            block.phis.iter_mut().chain(&mut block.insts).for_each(renumber);
        }
        for value in self.constants.values_mut().chain(self.small.as_flattened_mut()) {
            renumber(value);
        }
        self.nodes = nodes;
        self.spilled = spilled;
        self.edition.values += 1;
    }
}
