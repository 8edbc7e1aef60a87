//! The low-level IR: x86-64 instructions and a few macros, over virtual registers in SSA form.
//!
//! - A block's last instruction is its exit. Only `Jump` passes arguments, and no edge is critical.
//! - An instruction that reads the flags directly follows the `Test` that sets them.
//! - The float register class stands for AVX-512's mask registers.

use std::fmt;
use std::ops::Range;

use hashbrown::HashMap;
use iced_x86::{Code, OpKind};
use regalloc2::{Block, RegClass, VReg};
use smallvec::SmallVec;

use super::layout::{AccessSite, Status};
use super::slicing::Slicing;
use crate::ir::attr::Float;

/// How much of a register an operand is. Mask registers have one size.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Size {
    Dword,
    Qword,
    Xmm,
    Half,
    Full,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    Context,
    Frame,
    Pool,
    /// The thread's memory for invariant values.
    Kept,
    Register(VReg),
}

/// `[base + (index << shift) + offset]`
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mem {
    pub base: Base,
    pub index: Option<VReg>,
    pub shift: u8,
    pub offset: i32,
    pub broadcast: bool,
}

impl Mem {
    pub fn new(base: Base, offset: i32) -> Self {
        Self { base, index: None, shift: 0, offset, broadcast: false }
    }

    pub fn plus(self, offset: u32) -> Self {
        Self { offset: self.offset + offset as i32, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arg {
    Def(VReg, Size),
    Use(VReg, Size),
    /// A register or its spill slot.
    Any(VReg, Size),
    /// What the destination holds beforehand. It is no operand of the machine instruction.
    Tied(VReg),
    /// A write mask that keeps, or zeroes, the other lanes.
    Merging(VReg),
    Zeroing(VReg),
    Mem(Mem),
    Imm(i64, OpKind),
    /// An operand that this use of a macro does without.
    Absent,
}

impl Arg {
    pub fn imm8(value: u32) -> Self {
        Self::Imm(value.into(), OpKind::Immediate8)
    }

    pub fn imm32(value: u32) -> Self {
        Self::Imm(value.into(), OpKind::Immediate32)
    }

    /// The registers that it reads.
    pub fn uses(self) -> impl Iterator<Item = VReg> {
        let registers = match self {
            Self::Use(reg, _) | Self::Any(reg, _) | Self::Tied(reg) | Self::Merging(reg) | Self::Zeroing(reg) => {
                [Some(reg), None]
            }
            Self::Mem(Mem { base: Base::Register(base), index, .. }) => [Some(base), index],
            Self::Mem(Mem { index, .. }) => [index, None],
            Self::Def(..) | Self::Imm(..) | Self::Absent => [None, None],
        };
        let [mut first, mut second] = registers;
        std::iter::from_fn(move || first.take().or_else(|| second.take()))
    }
}

/// A condition, numbered as in the machine's opcodes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ConditionCode(u8);

impl ConditionCode {
    pub const BELOW: Self = Self(2);
    pub const EQUAL: Self = Self(4);
    pub const NOT_EQUAL: Self = Self(5);
    pub const ABOVE: Self = Self(7);
    pub const SIGN: Self = Self(8);
    pub const LESS: Self = Self(12);
    pub const GREATER: Self = Self(15);

    pub fn not(self) -> Self {
        Self(self.0 ^ 1)
    }

    pub fn jump(self) -> Code {
        self.member(Code::Jo_rel32_64, 3)
    }

    pub fn set(self) -> Code {
        self.member(Code::Seto_rm8, 1)
    }

    pub fn cmov(self, size: Size) -> Code {
        self.member(if size == Size::Qword { Code::Cmovo_r64_rm64 } else { Code::Cmovo_r32_rm32 }, 3)
    }

    fn member(self, first: Code, step: usize) -> Code {
        Code::try_from(first as usize + step * usize::from(self.0)).unwrap_or_default()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InstKind {
    /// One machine instruction. Without a `Def` it has an effect.
    Plain(Code),
    /// Makes earlier stores visible before any later load.
    Fence,
    /// One that works on each dword lane, so that it can take a write mask and a broadcast operand.
    Lanes(Code),
    /// One that only sets the flags.
    Test(Code),
    /// One that reads the flags.
    Conditional(Code),
    /// `Def` = -1 if the condition holds, else 0.
    Set(ConditionCode),
    /// `Def = ±(a × b) ± c`, until `tidy` picks the operand to overwrite. These are the 213, 132 and 231 forms.
    Fma([Code; 3], Size),
    /// `Def` = 16 bytes from `Mem`, 16 from `step` bytes further on, and so on.
    LoadRow {
        step: u32,
    },
    /// The same, from `Mem` plus the entries of `Context::offsets` for this lane and each fourth after it. Lanes
    /// of 8 `bytes` are taken two at a time.
    GatherRow {
        first_lane: u32,
        bytes: u32,
    },
    /// The reverse of `LoadRow`, with only the first `bytes` of each 16.
    StoreRow {
        step: u32,
        bytes: u32,
    },
    /// AVX2's store of the lanes of a mask, which is slow on AMD's processors and so is left out if all are active.
    StoreMasked,
    /// `Def` = the dwords at the pointer, picked by a vector of indices that are known to be in range.
    Gather,
    /// Runs this instruction for each lane in turn, on the dword at `Mem` plus the lane's offset in the vector before that.
    /// Its other operand is the `Imm`, or else the lane's in `ATOMIC_C`. An `xadd` fills `ATOMIC_OLD`.
    UpdateLanes(Code),
    /// `Def` = a pointer to a site's data. Then come its base, index, high halves and mask.
    Locate(u32),
    /// `Def` = each lane's dword, or less, of a site's load. The other operands are those of `Locate`.
    LoadLanes(u32),
    /// Has a site's window forget its base, unless that is the operand. `LoadLanes` then need not compare the two.
    FixBase(u32),
    /// Finishes a site's store or atomic if the pointer is staging. The other operands are those of `Locate`.
    Commit(u32),
    /// Jumps behind the `EndSection` of the same number, if the thread has been there. The code between the two
    /// shares no value with other code, so the register allocator need not know of the jump.
    BeginSection(u8),
    EndSection(u8),
    /// Loads MXCSR.
    SetMode(Float),
    /// Charges the budget.
    Poll(u32),
    /// Lets the next slice of the wave, or of the group, run. No register survives.
    Yield {
        barrier: bool,
    },
    Jump,
    /// To the first successor if the condition holds.
    Branch(ConditionCode),
    Switch,
    Return,
    Trap(Status),
}

/// The bits of a `Float::attr` that an instruction depends on, and their values.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Needs {
    pub care: u8,
    pub bits: u8,
}

impl Needs {
    pub const ROUND: u8 = 3;
    pub const FLUSH: u8 = 4;

    pub fn new(attr: u32, care: u8) -> Self {
        Self { care, bits: attr as u8 & care }
    }
}

#[derive(Clone)]
pub struct Inst {
    pub kind: InstKind,
    /// In `Lir::args`. A `Def` is first.
    pub args: Range<u32>,
    pub needs: Needs,
    pub pc: u32,
    /// Lowering appends instructions out of order. `tidy` sorts them by this, keeping the order of equals.
    pub place: u64,
}

#[derive(Clone, Default)]
pub struct LirBlock {
    pub params: SmallVec<[VReg; 4]>,
    /// Set by `tidy`.
    pub insts: Range<usize>,
    pub succs: SmallVec<[Block; 2]>,
    pub preds: SmallVec<[Block; 2]>,
    pub loop_depth: u32,
}

/// Constants, which go in front of the code.
#[derive(Default)]
pub struct Pool {
    pub words: Vec<u32>,
    offsets: HashMap<Vec<u32>, i32>,
}

impl Pool {
    /// The offset of these words, aligned to their size.
    pub fn add(&mut self, words: &[u32]) -> i32 {
        *self.offsets.entry_ref(words).or_insert_with(|| {
            let start = self.words.len().next_multiple_of(words.len());
            self.words.resize(start, 0);
            self.words.extend_from_slice(words);
            4 * start as i32
        })
    }
}

pub struct Lir {
    pub slicing: Slicing,
    pub blocks: Vec<LirBlock>,
    pub insts: Vec<Inst>,
    pub args: Vec<Arg>,
    pub registers: usize,
    pub pool: Pool,
    pub sites: Vec<AccessSite>,
    /// How many rows the code reaches without a check, in the block of a wave of quads.
    pub block_rows: usize,
    /// The size of `Base::Kept`.
    pub kept_bytes: u32,
    /// The float mode between blocks and at yields.
    pub home: Float,
}

impl Lir {
    pub fn args(&self, inst: &Inst) -> &[Arg] {
        &self.args[inst.args.start as usize..inst.args.end as usize]
    }

    pub fn add_args(&mut self, args: &[Arg]) -> Range<u32> {
        let start = self.args.len() as u32;
        self.args.extend_from_slice(args);
        start..self.args.len() as u32
    }

    pub fn def(&self, inst: &Inst) -> Option<VReg> {
        match self.args(inst) {
            [Arg::Def(reg, _), ..] => Some(*reg),
            _ => None,
        }
    }
}

struct Name(VReg);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let class = match self.0.class() {
            RegClass::Int => 'r',
            RegClass::Float => 'k',
            RegClass::Vector => 'v',
        };
        write!(f, "%{class}{}", self.0.vreg())
    }
}

impl fmt::Display for Arg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Def(reg, _) | Self::Use(reg, _) | Self::Any(reg, _) => write!(f, "{}", Name(reg)),
            Self::Tied(reg) => write!(f, "={}", Name(reg)),
            Self::Merging(reg) => write!(f, "{{{}}}", Name(reg)),
            Self::Zeroing(reg) => write!(f, "{{{}}}{{z}}", Name(reg)),
            Self::Imm(value, _) => write!(f, "{value:#x}"),
            Self::Absent => f.write_str("-"),
            Self::Mem(Mem { base, index, shift, offset, broadcast }) => {
                match base {
                    Base::Context => f.write_str("[context")?,
                    Base::Frame => f.write_str("[frame")?,
                    Base::Pool => f.write_str("[pool")?,
                    Base::Kept => f.write_str("[kept")?,
                    Base::Register(reg) => write!(f, "[{}", Name(reg))?,
                }
                if let Some(index) = index {
                    write!(f, "+{}*{}", Name(index), 1 << shift)?;
                }
                write!(f, "{offset:+}]{}", if broadcast { "{all}" } else { "" })
            }
        }
    }
}

impl fmt::Display for InstKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |code: Code| format!("{:?}", code.mnemonic()).to_lowercase();
        match *self {
            Self::Plain(code) | Self::Lanes(code) | Self::Test(code) | Self::Conditional(code) => {
                f.write_str(&name(code))
            }
            Self::Set(condition) => f.write_str(&name(condition.set())),
            Self::Branch(condition) => f.write_str(&name(condition.jump())),
            Self::Fence => f.write_str("fence"),
            Self::Fma(..) => f.write_str("fma"),
            Self::LoadRow { step } => write!(f, "load_row step={step}"),
            Self::GatherRow { first_lane, bytes } => write!(f, "gather_row first_lane={first_lane} bytes={bytes}"),
            Self::StoreRow { step, bytes } => write!(f, "store_row step={step} bytes={bytes}"),
            Self::StoreMasked => f.write_str("store_masked"),
            Self::Gather => f.write_str("gather"),
            Self::UpdateLanes(code) => write!(f, "update_lanes {}", name(code)),
            Self::Locate(site) => write!(f, "locate site={site}"),
            Self::FixBase(site) => write!(f, "fix_base site={site}"),
            Self::LoadLanes(site) => write!(f, "load_lanes site={site}"),
            Self::BeginSection(section) => write!(f, "begin_section {section}"),
            Self::EndSection(section) => write!(f, "end_section {section}"),
            Self::Commit(site) => write!(f, "commit site={site}"),
            Self::SetMode(mode) => write!(f, "set_mode {}", mode.attr()),
            Self::Poll(weight) => write!(f, "poll {weight}"),
            Self::Yield { barrier } => f.write_str(if barrier { "barrier" } else { "yield" }),
            Self::Jump => f.write_str("jump"),
            Self::Switch => f.write_str("switch"),
            Self::Return => f.write_str("return"),
            Self::Trap(_) => f.write_str("trap"),
        }
    }
}

impl fmt::Display for Lir {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Slicing { isa, parts, slices, .. } = self.slicing;
        writeln!(f, "{} parts={parts} slices={slices} mode={}", isa.name(), self.home.attr())?;
        for (index, AccessSite { shape, offset, .. }) in self.sites.iter().enumerate() {
            let access = shape.access;
            let extend = if shape.signed { "signed" } else { "unsigned" };
            write!(
                f,
                "site {index}: {:?} {:?} bytes={} {:?} ",
                access.space, shape.direction, access.bytes, shape.indices
            )?;
            writeln!(f, "{extend} shift={} offset={offset:#x} pitch={}", shape.shift, shape.pitch)?;
        }
        for (index, block) in self.blocks.iter().enumerate() {
            write!(f, "b{index}:")?;
            block.params.iter().try_for_each(|&param| write!(f, " {}", Name(param)))?;
            for inst in &self.insts[block.insts.clone()] {
                write!(f, "\n  @{:<#6x} {}", inst.pc, inst.kind)?;
                for (index, arg) in self.args(inst).iter().enumerate() {
                    write!(f, "{} {arg}", if index == 0 { "" } else { "," })?;
                }
            }
            block.succs.iter().try_for_each(|succ| write!(f, " -> b{}", succ.index()))?;
            writeln!(f)?;
        }
        Ok(())
    }
}
