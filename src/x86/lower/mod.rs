//! IR to LIR, in one pass over the blocks. Each value becomes one term for each part of the slice.
//!
//! Lowering is generous: it emits every form of a result that a user might want, and `tidy` drops the rest.

mod apply;
mod float;
mod inputs;
mod invariants;
mod lanes;
mod lookup;
mod memory;
mod scalar;
mod shuffle;
mod slots;
mod term;
mod tile_table;
mod vector;

use std::ops::Deref;

use hashbrown::HashMap;
use regalloc2::{RegClass, VReg};
use smallvec::SmallVec;

use super::Isa;
use super::layout::{AccessDirection, Status, context};
use super::lir::{Arg, Base, Inst, InstKind, Lir, LirBlock, Mem, Needs, Pool, Size};
use super::slicing::{MAX_PARTS, Slicing};
use crate::analysis::{Loops, Uniformity, Uses};
use crate::entity::{Entity, Table};
use crate::error::{Error, Result};
use crate::ir::attr::{Access, BlockFormat, Fence, Float, TrapCause};
use crate::ir::{Block, Class, Function, Op, OpSet, Type, Value};
use crate::limits;
use invariants::{Changes, FIRST_SECTION, ORDERED, Section};
use memory::DwordTerms;
use slots::RowUse;
use term::{FlagTest, Home, Linear, SplitAddress, Term, TermData, full};

/// A term for each part. Those past the slice's last part mean nothing.
#[derive(Clone, Copy, PartialEq, Default)]
pub struct Parts([Term; MAX_PARTS]);

impl Parts {
    fn all(term: Term) -> Self {
        Self([term; MAX_PARTS])
    }
}

impl Deref for Parts {
    type Target = [Term; MAX_PARTS];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

pub struct Lowering<'f> {
    function: &'f Function,
    uniformity: Uniformity,
    loops: Loops,
    slicing: Slicing,
    /// Whether some of the function's f32 arithmetic keeps denormals.
    keeps_denormals: bool,
    lir: Lir,
    terms: Table<Term, TermData>,
    values: Table<Value, Parts>,
    /// The dwords of each load that gives a tuple, and of each part.
    tuples: HashMap<(Value, usize), DwordTerms>,
    /// The rows that loaded columns came from, and whether they are dense, so that a copy is never transposed.
    rows: HashMap<([VReg; 4], bool), [VReg; 4]>,
    /// Made when it is first needed.
    uses: Option<Uses>,
    constants: HashMap<(Type, u64), Term>,
    /// Results that the parts of a slice, and the rest of the block, can share.
    shared: HashMap<(Op, u32, [Term; 3]), Term>,
    /// The four `cube` ops of a direction begin alike, so with those it pays to share vectors too.
    shares_vectors: bool,
    /// The halves that `f_to_half` has made, side by side.
    packed_halves: HashMap<Term, VReg>,
    changes: Changes<'f>,
    /// The place of the next instruction of each section of invariant code.
    section_places: Vec<u64>,
    /// The section that is being written, and the one that the next invariant load may join.
    section: Option<Section>,
    open_section: Option<Section>,
    /// For quads: what is done with each row, and the address of the slice's lanes in the first.
    row_uses: Vec<RowUse>,
    first_row: Base,
    /// The thread's copies of eight words of the table of tiling modes, by the row and the first word.
    tile_words: HashMap<(Term, u32), Mem>,
    /// The host address of the table of tiling modes.
    tile_table: Term,
    tests: Vec<FlagTest>,
    addresses: Vec<SplitAddress>,
    /// The stride of each part of a loop's phi that only grows by uniform steps. Its parameter is lane 0.
    inductions: HashMap<(Value, usize), u64>,
    /// Each block's number in the LIR. The blocks that split its outgoing edges follow it.
    numbers: Table<Block, usize>,
    /// The `Inst::place` of the next instruction, and of the current block's first.
    place: u64,
    block_place: u64,
    pc: u32,
    part: u32,
}

/// Lowers a verified function. `parts` overrides how many parts a slice has.
pub fn lower(function: &Function, isa: Isa, parts: Option<u32>) -> Result<Lir> {
    let uniformity = Uniformity::new(function);
    let loops = Loops::new(function);
    let slicing = Slicing::new(function, &uniformity, &loops, isa, parts);
    // Room that is never used takes no pages, and growing would copy to new ones.
    let size = 4 * function.listed_count() * slicing.parts as usize;
    let mut numbers = Table::with_capacity(function.blocks.len());
    let mut next = 0;
    for block in function.blocks.keys() {
        numbers.push(next);
        next += 1 + function.blocks[block].succs.iter().filter(|&&succ| splits_edge(function, block, succ)).count();
    }
    let lir = Lir {
        slicing,
        blocks: vec![LirBlock::default(); next],
        insts: Vec::with_capacity(size),
        args: Vec::with_capacity(3 * size),
        registers: 0,
        pool: Pool::default(),
        sites: Vec::new(),
        block_rows: 0,
        kept_bytes: 0,
        home: Float::IEEE,
    };
    let keeps_denormals = function.values().any(|value| {
        matches!((function.op(value), function.ty(value)), (Op::FAdd | Op::FMul | Op::Fma, Type::B32))
            && !Float::from_attr(function.attr(value)).flush
    });
    let mut lowering = Lowering {
        function,
        uniformity,
        loops,
        slicing,
        keeps_denormals,
        lir,
        terms: Table::with_capacity(size),
        values: function.table(Parts::default()),
        tuples: HashMap::new(),
        rows: HashMap::new(),
        uses: None,
        constants: HashMap::new(),
        shared: HashMap::new(),
        shares_vectors: !function.find(OpSet::of(&[Op::Cube])).is_empty(),
        packed_halves: HashMap::new(),
        changes: Changes::new(function),
        section_places: Vec::new(),
        section: None,
        open_section: None,
        row_uses: Vec::new(),
        first_row: Base::Context,
        tile_words: HashMap::new(),
        tile_table: Term(0),
        tests: Vec::new(),
        addresses: Vec::new(),
        inductions: HashMap::new(),
        numbers,
        place: 0,
        block_place: 0,
        pc: 0,
        part: 0,
    };
    lowering.pc = function.values().next().map_or(0, |first| function.pc(first));
    lowering.open_section();
    lowering.tile_table = lowering.invariant_input(Type::B64, context!(tile_table));
    if lowering.runs_quads() {
        lowering.enter_block_of_rows();
    }
    function.blocks.keys().try_for_each(|block| lowering.block(block))?;
    Ok(lowering.lir)
}

/// Whether the edge needs a block of its own, since only a jump can pass arguments or have moves in front of it.
fn splits_edge(function: &Function, from: Block, to: Block) -> bool {
    let target = &function.blocks[to];
    function.op(function.exit(from)) != Op::Jump && (target.preds.len() > 1 || !target.phis.is_empty())
}

impl Lowering<'_> {
    fn is_avx512(&self) -> bool {
        self.slicing.isa == Isa::Avx512
    }

    /// The lanes of one part.
    fn width(&self) -> u32 {
        self.slicing.isa.lanes()
    }

    fn push(&mut self, kind: InstKind, args: &[Arg]) {
        let args = self.lir.add_args(args);
        self.lir.insts.push(Inst { kind, args, needs: Needs::default(), pc: self.pc, place: self.place });
    }

    fn new_register(&mut self, class: RegClass) -> VReg {
        self.lir.registers += 1;
        VReg::new(self.lir.registers - 1, class)
    }

    fn define(&mut self, kind: InstKind, class: RegClass, size: Size, args: &[Arg]) -> VReg {
        let reg = self.new_register(class);
        let start = self.lir.args.len() as u32;
        self.lir.args.push(Arg::Def(reg, size));
        let args = start..self.lir.add_args(args).end;
        self.lir.insts.push(Inst { kind, args, needs: Needs::default(), pc: self.pc, place: self.place });
        reg
    }

    fn parts(&mut self, value: Value) -> Parts {
        match self.function.bits(value) {
            Some(bits) => Parts::all(self.constant(self.function.ty(value), bits)),
            None => self.values[value],
        }
    }

    fn each_part(&mut self, mut lower: impl FnMut(&mut Self, usize) -> Term) -> Parts {
        let mut parts = Parts::default();
        for part in 0..self.slicing.parts {
            self.part = part;
            parts.0[part as usize] = lower(self, part as usize);
        }
        parts
    }

    fn block(&mut self, block: Block) -> Result<()> {
        let function = self.function;
        let number = self.numbers[block];
        let data = &function.blocks[block];
        self.place += 1;
        self.block_place = self.place;
        self.pc = function.pc(data.insts[0]);
        let outer = self.loops.last(block).map_or(self.loops.innermost(block), |_| self.loops.parent(block));
        let depth = outer.map_or(0, |header| self.lir.blocks[self.numbers[header]].loop_depth);
        self.lir.blocks[number].loop_depth = depth + u32::from(self.loops.last(block).is_some());
        if let Some(last) = self.loops.last(block) {
            // An iteration's cost is estimated from its number of blocks. Counting its instructions would take
            // quadratic time in nested loops.
            let weight = data.insts.len() + 8 * (1 + last.index() - block.index());
            self.push(InstKind::Poll(weight.min(1 << 16) as u32), &[]);
        }
        for &phi in &data.phis {
            self.values[phi] = self.phi(phi, number);
        }
        for &value in &data.insts {
            self.pc = function.pc(value);
            match function.op(value).class() {
                Class::Exit => self.exit(block, value),
                _ => self.values[value] = self.instruction(value)?,
            }
            limits::LIR_INSTRUCTIONS.check(self.lir.insts.len())?;
        }
        self.open_section = None;
        Ok(())
    }

    fn instruction(&mut self, value: Value) -> Result<Parts> {
        let function = self.function;
        let (op, attr) = (function.op(value), function.attr(value));
        // An x86 processor keeps accesses in order, except that a load may pass an earlier store. Only that needs a
        // fence.
        if function.fence(value) == Fence::Release {
            self.push(InstKind::Fence, &[]);
        }
        if op == Op::Load
            && let Some(section) = self.section_for_load(value)
        {
            return Ok(self.in_section(Some(section), |this| this.access_parts(value)));
        }
        if ORDERED.contains(op) {
            self.open_section = None;
        }
        Ok(match op {
            Op::Input => self.input(attr),
            Op::Extract => self.each_part(|this, part| {
                let dwords = this.tuples.get(&(function.arg(value, 0), part));
                dwords.and_then(|dwords| dwords.get(attr as usize).copied()).unwrap_or_else(|| this.b32(0))
            }),
            Op::WaveSync => {
                self.sync_wave();
                Parts::default()
            }
            Op::Barrier => {
                if self.slicing.slices > 1 {
                    self.push(InstKind::Yield { barrier: true }, &[]);
                }
                Parts::default()
            }
            Op::LaneBit | Op::WriteLane | Op::ReadSlot | Op::WriteSlot | Op::AnyLocal | Op::Clock => {
                self.lane_op(value)
            }
            _ if matches!(op.class(), Class::Quad | Class::Wave) => self.lane_op(value),
            Op::ImageRead | Op::ImageStore | Op::ImageAtomic | Op::BlockTexel => self.image_op(value),
            Op::Select => self.look_up(value).unwrap_or_else(|| self.arithmetic_parts(value)),
            _ if op.is_arithmetic() => self.arithmetic_parts(value),
            Op::Load | Op::Store | Op::Atomic => self.access_parts(value),
            _ => {
                let detail = format!("`{}` at pc {:#x} has no form on the CPU", op.info().name, self.pc);
                return Err(Error::Internal { phase: "x86", detail });
            }
        })
    }

    /// The section that a load goes into, if it is invariant.
    fn section_for_load(&mut self, load: Value) -> Option<Section> {
        let operands = [0, 1].map(|index| self.parts(self.function.arg(load, index)));
        let is_invariant = self.uniformity.is_uniform(load)
            && operands.iter().all(|terms| self.section_of(&terms[..self.slicing.parts as usize]).is_some())
            && self.changes.spare(self.function, load);
        is_invariant.then(|| self.open_section()).flatten()
    }

    /// An input that is the same for a whole dispatch.
    fn invariant_input(&mut self, ty: Type, offset: i32) -> Term {
        self.in_section(Some(FIRST_SECTION), |this| this.input_term(ty, Home::Context(offset)))
    }

    /// A part whose operands are those of the part before shares its result.
    fn arithmetic_parts(&mut self, value: Value) -> Parts {
        let function = self.function;
        let (op, ty, attr, args) = (function.op(value), function.ty(value), function.attr(value), function.args(value));
        let mut operands = [Parts::default(); 3];
        for (parts, &arg) in operands.iter_mut().zip(args) {
            *parts = self.parts(arg);
        }
        let mut last = ([Term(0); 3], Term(0));
        self.each_part(|this, part| {
            let terms = [operands[0][part], operands[1][part], operands[2][part]];
            if part == 0 || terms != last.0 {
                last = (terms, this.apply(op, ty, attr, &terms[..args.len()]));
            }
            last.1
        })
    }

    /// Likewise, unless the access is an atomic or each lane has memory of its own.
    fn access_parts(&mut self, value: Value) -> Parts {
        let function = self.function;
        let (op, ty, attr) = (function.op(value), function.ty(value), function.attr(value));
        let args: SmallVec<[Parts; 6]> = function.args(value).iter().map(|&arg| self.parts(arg)).collect();
        let access = Access::from_attr(attr);
        let shares = op != Op::Atomic && !access.space.is_private();
        let mut last = Term(0);
        let mut dwords = DwordTerms::new();
        self.each_part(|this, part| {
            if !(shares && part > 0 && args.iter().all(|arg| arg[part] == arg[part - 1])) {
                let terms: SmallVec<[Term; 6]> = args.iter().map(|arg| arg[part]).collect();
                match op {
                    Op::Load => {
                        dwords = this.load(access, terms[0], terms[1]);
                        last = dwords[0];
                    }
                    Op::Store => this.store(access, terms[0], terms[1], &terms[2..]),
                    _ => {
                        let is_read = !this.uses.get_or_insert_with(|| Uses::new(function)).of(value).is_empty();
                        last = this.atomic(access, [terms[0], terms[1], terms[2], terms[3]], is_read);
                    }
                }
            }
            if ty == Type::Tuple {
                this.tuples.insert((value, part), dwords.clone());
            }
            last
        })
    }

    fn image_op(&mut self, value: Value) -> Parts {
        let function = self.function;
        let args: Vec<Parts> = function.args(value).iter().map(|&arg| self.parts(arg)).collect();
        self.each_part(|this, part| {
            let terms: Vec<Term> = args.iter().map(|arg| arg[part]).collect();
            let dwords = if function.op(value) == Op::BlockTexel {
                let all = this.constant(Type::Bool, 1);
                let dwords =
                    this.call_rust(AccessDirection::Block(BlockFormat::from_bits(function.attr(value))), all, &terms);
                if this.uniformity.is_uniform(value) {
                    for &dword in &dwords {
                        this.mark_uniform(dword);
                    }
                }
                dwords
            } else {
                this.call_rust(AccessDirection::Image(function.attr(value)), terms[0], &terms[1..])
            };
            this.tuples.insert((value, part), dwords);
            Term(0)
        })
    }

    fn phi(&mut self, phi: Value, block: usize) -> Parts {
        let ty = self.function.ty(phi);
        let param = |this: &mut Self, class| {
            let reg = this.new_register(class);
            this.lir.blocks[block].params.push(reg);
            reg
        };
        if self.uniformity.is_uniform(phi) {
            let reg = param(self, RegClass::Int);
            return Parts::all(self.scalar_term(ty, reg));
        }
        self.each_part(|this, part| {
            if let Some(&stride) = this.inductions.get(&(phi, part)) {
                let first = param(this, RegClass::Int);
                let base = Some(this.scalar_term(ty, first));
                this.linear_term(ty, Linear { base, offset: 0, stride })
            } else if ty == Type::B64 {
                let qwords = [(); 2].map(|()| param(this, RegClass::Vector));
                let term = this.term(ty);
                this.terms[term].qwords = Some(qwords);
                term
            } else {
                let reg = param(this, if ty == Type::Bool { this.mask_class() } else { RegClass::Vector });
                this.vector_term(ty, reg)
            }
        })
    }

    /// Whether the edge enters a loop in which the phi only grows by uniform steps.
    fn is_induction(&self, phi: Value, edge: usize) -> bool {
        let function = self.function;
        let (header, args) = (function.block(phi), function.args(phi));
        let steps = |[a, b]: [Value; 2]| {
            [(a, b), (b, a)].iter().any(|&(own, step)| own == phi && self.uniformity.is_uniform(step))
        };
        function.ty(phi) == Type::B32
            && args.len() == 2
            && function.blocks[header].preds[1 - edge] >= header
            && function.matches(args[1 - edge], Op::Add).is_some_and(steps)
    }

    fn jump(&mut self, from: usize, to: Block, edge: usize) {
        let function = self.function;
        let mut args: SmallVec<[Arg; 16]> = SmallVec::new();
        for &phi in &function.blocks[to].phis {
            let terms = self.parts(function.arg(phi, edge));
            let is_uniform = self.uniformity.is_uniform(phi);
            for (part, &term) in terms[..if is_uniform { 1 } else { self.slicing.parts as usize }].iter().enumerate() {
                if let Some(linear) = self.terms[term].linear.filter(|_| self.is_induction(phi, edge)) {
                    self.inductions.insert((phi, part), linear.stride);
                }
                if is_uniform || self.inductions.contains_key(&(phi, part)) {
                    args.push(Arg::Use(self.scalar(term), Size::Qword));
                } else if function.ty(phi) == Type::B64 {
                    args.extend(self.qwords(term).map(full));
                } else {
                    args.push(self.register(term));
                }
            }
        }
        self.push(InstKind::Jump, &args);
        self.add_edge(from, self.numbers[to]);
    }

    fn add_edge(&mut self, from: usize, to: usize) {
        self.lir.blocks[from].succs.push(regalloc2::Block::new(to));
        self.lir.blocks[to].preds.push(regalloc2::Block::new(from));
    }

    fn exit(&mut self, block: Block, exit: Value) {
        let function = self.function;
        let number = self.numbers[block];
        let succs = &function.blocks[block].succs;
        match function.op(exit) {
            Op::Jump => return self.jump(number, succs[0], function.edge_index(block, succs[0])),
            Op::Branch => {
                let condition = self.parts(function.arg(exit, 0))[0];
                let condition = self.set_flags(condition);
                self.push(InstKind::Branch(condition), &[]);
            }
            Op::Switch => {
                let selector = self.parts(function.arg(exit, 0))[0];
                let mut args = vec![Arg::Use(self.scalar(selector), Size::Dword)];
                args.extend(function.args(exit)[1..].iter().map(|&case| Arg::imm32(function.attr(case))));
                self.push(InstKind::Switch, &args);
            }
            Op::Trap => {
                let is_jump = TrapCause::from_bits(function.attr(exit)) == TrapCause::Jump;
                self.push(InstKind::Trap(if is_jump { Status::BadJump } else { Status::Exception }), &[]);
            }
            _ => self.push(InstKind::Return, &[]),
        }
        let mut split = number;
        for &succ in succs {
            if splits_edge(function, block, succ) {
                split += 1;
                self.place += 1;
                self.lir.blocks[split].loop_depth = self.lir.blocks[number].loop_depth;
                self.add_edge(number, split);
                self.jump(split, succ, function.edge_index(block, succ));
            } else {
                self.add_edge(number, self.numbers[succ]);
            }
        }
    }
}
