//! The state that a wave starts with. `docs/registers.md` is the manual.

use std::ops::Range;

use super::Lifter;
use super::ssa::RegisterSlot;
use crate::error::{Error, Result};
use crate::guest::grid::Grid;
use crate::guest::registers::fields::{
    self, compute_rsrc1, compute_rsrc2, compute_rsrc3, dispatch_initiator, num_thread, tmpring_size,
};
use crate::guest::registers::{Field, Register};
use crate::guest::source::Source;
use crate::guest::target::WaveSize;
use crate::ir::attr::{Float, Input};
use crate::ir::{Builder, Info, Op, Sym, Type, Word};
use crate::isa::{mode, status};
use crate::limits;

/// Where a stage keeps the fields that every stage has.
pub struct ProgramRegisters {
    pub rsrc1: Register,
    pub rsrc2: Register,
    /// In `rsrc1`.
    pub fp16_overflow: Field,
    /// The fields of `rsrc2` that make up MODE's nine exception enables, lowest first.
    pub exceptions: &'static [Field],
}

const COMPUTE: ProgramRegisters = ProgramRegisters {
    rsrc1: Register::ComputePgmRsrc1,
    rsrc2: Register::ComputePgmRsrc2,
    fp16_overflow: compute_rsrc1::FP16_OVFL,
    exceptions: &[compute_rsrc2::EXCP_EN, compute_rsrc2::EXCP_EN_MSB],
};

impl ProgramRegisters {
    /// The MODE register. Refuses one that would call a trap handler.
    fn mode(&self, source: &Source) -> Result<u32> {
        use fields::rsrc1::{DEBUG_MODE, DX10_CLAMP, FLOAT_MODE, IEEE_MODE};

        let (rsrc1, rsrc2) = (source.registers.get(self.rsrc1), source.registers.get(self.rsrc2));
        let has_handler = fields::rsrc2::TRAP_PRESENT.is_set(rsrc2);
        if has_handler && DEBUG_MODE.is_set(rsrc1) {
            return Err(DEBUG_MODE.refusal(self.rsrc1));
        }
        let copied = [
            (FLOAT_MODE, mode::FLOAT_MODE),
            (DX10_CLAMP, mode::DX10_CLAMP),
            (IEEE_MODE, mode::IEEE),
            (DEBUG_MODE, mode::DEBUG),
            (self.fp16_overflow, mode::FP16_OVERFLOW),
        ];
        let mut mode = 0;
        for (from, to) in copied {
            mode |= from.of(rsrc1) << to.offset;
        }
        let mut place = u32::from(mode::EXCEPTIONS.offset);
        for field in self.exceptions {
            let enabled = field.of(rsrc2) << place;
            // A memory violation ends the shader with or without a handler, so enabling it changes nothing.
            if has_handler && enabled & !mode::MEMORY_VIOLATION.mask() != 0 {
                return Err(field.refusal(self.rsrc2));
            }
            mode |= enabled;
            place += field.width;
        }
        Ok(mode)
    }
}

/// What the registers say before any code is read.
pub struct Setup {
    pub info: Info,
    /// The MODE register.
    pub mode: u32,
    /// The bits of STATUS that the registers give.
    pub status: u32,
    /// The VGPRs that a relative index can reach.
    pub vgprs: u32,
    /// VGPRs from this one on are shared by the two halves of a wave64.
    pub first_shared_vgpr: u32,
}

impl Setup {
    /// The parts that all stages have, given the value of the stage's `TMPRING_SIZE` and its `SHARED_VGPR_CNT`.
    pub fn new(source: &Source, program: &ProgramRegisters, ring_size: u32, shared_vgprs: u32) -> Result<Self> {
        let (rsrc1, rsrc2) = (source.registers.get(program.rsrc1), source.registers.get(program.rsrc2));
        let lanes = source.wave.lanes();
        let scratch_bytes = tmpring_size::WAVESIZE.of(ring_size) * 1024 / lanes;
        limits::SCRATCH_BYTES.check(scratch_bytes)?;
        let private = ((fields::rsrc1::VGPRS.of(rsrc1) + 1) * 256 / lanes).min(256);
        let shared = if source.wave == WaveSize::Wave64 { 8 * shared_vgprs } else { 0 };
        Ok(Self {
            info: Info {
                target: source.target,
                stage: source.stage,
                wave: source.wave,
                group_size: [lanes, 1, 1],
                scratch_bytes,
                draw_sgprs: source.own_draw_sgprs(),
                ..Info::default()
            },
            mode: program.mode(source)?,
            status: fields::rsrc1::PRIORITY.of(rsrc1) << status::PRIORITY
                | fields::rsrc2::TRAP_PRESENT.of(rsrc2) << status::TRAP_ENABLED,
            vgprs: (private + shared).min(256),
            first_shared_vgpr: if shared == 0 { 256 } else { private },
        })
    }

    pub fn compute(source: &Source) -> Result<Self> {
        let get = |register| source.registers.get(register);
        let shared_vgprs = compute_rsrc3::SHARED_VGPR_CNT.of(get(Register::ComputePgmRsrc3));
        let mut setup = Self::new(source, &COMPUTE, get(Register::ComputeTmpringSize), shared_vgprs)?;

        if num_thread::NUM_THREAD_FULL.of(get(Register::ComputeNumThreadX)) == 0 {
            return Err(Error::Register { register: "COMPUTE_NUM_THREAD_X", reason: "a workgroup needs a thread" });
        }
        let grid = Grid::new(source.registers);
        grid.check()?;
        setup.info.group_size = grid.size;
        limits::THREADS.check(setup.info.group_size.map(u64::from).iter().product::<u64>())?;
        setup.info.lds_bytes = source.target.allocated_lds(compute_rsrc2::LDS_SIZE.of(get(COMPUTE.rsrc2)));
        limits::LDS_BYTES.check(setup.info.lds_bytes)?;
        check_first_group(source)?;
        Ok(setup)
    }
}

const STARTS: [Register; 3] = [Register::ComputeStartX, Register::ComputeStartY, Register::ComputeStartZ];

/// The id of the dispatch's first workgroup.
fn first_group(source: &Source) -> [u32; 3] {
    let initiator = source.registers.get(Register::ComputeDispatchInitiator);
    if dispatch_initiator::FORCE_START_AT_000.is_set(initiator) {
        return [0; 3];
    }
    STARTS.map(|register| source.registers.get(register))
}

/// Refuses a start other than 0 where its meaning is open. Drivers leave an old start in its registers, and rely on
/// `FORCE_START_AT_000`.
fn check_first_group(source: &Source) -> Result<()> {
    let Some(axis) = first_group(source).iter().position(|&start| start != 0) else { return Ok(()) };
    let reason = match source.registers.given(Register::ComputeDispatchInitiator) {
        None => "START: it is not 0, so give COMPUTE_DISPATCH_INITIATOR too, which says whether it counts",
        Some(initiator) if dispatch_initiator::USE_THREAD_DIMENSIONS.is_set(initiator) => {
            "START: it is not 0, and its unit under USE_THREAD_DIMENSIONS is not documented"
        }
        Some(_) => return Ok(()),
    };
    Err(Error::Register { register: STARTS[axis].name(), reason })
}

impl<'b> Lifter<'b> {
    /// Fills `count` SGPRs from `first` on with the user data.
    pub fn load_user_data(&mut self, first: u8, count: u8) {
        for index in 0..count {
            self.set_sgpr(first + index, self.b.input(Input::UserData, index.into()));
        }
    }

    /// A dword that the hardware loads and we cannot provide. It is a `read_slot` until `passes::refuse_observed` has
    /// given `refusal` or shown that the shader cannot observe it.
    pub fn unknown(&mut self, refusal: Error) -> Sym<'b> {
        let index = self.unknowns.len() as u32;
        self.unknowns.push(refusal);
        self.b.push(Op::ReadSlot, Type::B32, index, &[])
    }

    /// An `unknown` that the hardware loads only in the lanes of EXEC.
    pub fn unknown_in_lanes(&mut self, refusal: Error) -> Sym<'b> {
        let value = self.unknown(refusal);
        self.exec().select(value, 0)
    }

    pub fn load_unknown_sgprs(&mut self, numbers: Range<u8>, refusal: Error) {
        // Each gets a value of its own, or the optimizer would take them to be equal.
        for number in numbers {
            let value = self.unknown(refusal.clone());
            self.set_sgpr(number, value);
        }
    }

    /// Loads the entry state of a compute shader. If the workgroup may be cut so short that this wave has no thread,
    /// gives the condition under which it has one.
    pub(super) fn enter_compute(&mut self) -> Option<Sym<'b>> {
        let b = self.b;
        let info = self.b.function().info;
        let cut = Grid::new(self.source.registers).may_be_cut().then(|| CutGroup::new(b));
        let rsrc2 = self.source.registers.get(COMPUTE.rsrc2);
        let mut next = fields::rsrc2::USER_SGPR.of(rsrc2) as u8;
        self.load_user_data(0, next);
        let enables = [compute_rsrc2::TGID_X_EN, compute_rsrc2::TGID_Y_EN, compute_rsrc2::TGID_Z_EN];
        for ((axis, enable), start) in (0..).zip(enables).zip(first_group(self.source)) {
            if enable.is_set(rsrc2) {
                let id = b.input(Input::GroupId, axis);
                self.set_sgpr(next, if start == 0 { id } else { id.add(start) });
                next += 1;
            }
        }
        if compute_rsrc2::TG_SIZE_EN.is_set(rsrc2) {
            let waves = cut.as_ref().map_or(b.b32(info.waves()), CutGroup::waves);
            let group_info = self.group_info(waves);
            self.set_sgpr(next, group_info);
        }
        // An SGPR with the scratch offset may follow. That offset is 0, like every register that is not set.

        let is_full = info.threads().is_multiple_of(info.wave.lanes());
        let has_thread = if is_full { b.bool(true) } else { b.input(Input::HasThread, 0) };
        self.set_exec(cut.as_ref().map_or(has_thread, |cut| has_thread.and(cut.thread.ult(cut.threads))));
        for axis in 0..=compute_rsrc2::TIDIG_COMP_CNT.of(rsrc2).min(2) {
            let id = cut.as_ref().map_or_else(|| b.input(Input::LocalId, axis), |cut| cut.local_id(axis as usize));
            self.set(RegisterSlot::vgpr(axis as u8), id);
        }
        cut.filter(|_| info.waves() > 1).map(|cut| b.input(Input::WaveIndex, 0).ult(cut.waves()))
    }

    /// The SGPR that `TG_SIZE_EN` loads.
    fn group_info(&mut self, waves: Sym<'b>) -> Sym<'b> {
        let b = self.b;
        let wave = b.input(Input::WaveIndex, 0);
        let ordered = dispatch_initiator::ORDERED_APPEND_ENBL;
        let term = if ordered.is_set(self.source.registers.get(Register::ComputeDispatchInitiator)) {
            self.unknown(ordered.refusal(Register::ComputeDispatchInitiator)).field(0, 12)
        } else {
            wave
        };
        // Bits 5:0 count the waves, bits 17:6 hold the term of ordered appends or else the wave's index, and bit 31
        // marks the first wave. Bits 24:20 hold the index in any case.
        term.shl(6).or(waves).or(wave.shl(20)).or(wave.eq(0).to_b32().shl(31))
    }
}

/// A workgroup whose size is known only at run time. Its threads fill the waves from the first on, as those of any
/// workgroup of that size do.
struct CutGroup<'b> {
    size: [Sym<'b>; 3],
    threads: Sym<'b>,
    /// The lane's index in the workgroup.
    thread: Sym<'b>,
}

impl<'b> CutGroup<'b> {
    fn new(b: &'b Builder) -> Self {
        let info = b.function().info;
        let size = [0, 1, 2].map(|axis| match info.group_size[axis as usize] {
            1 => b.b32(1),
            full => b.input(Input::GridThreads, axis).sub(b.input(Input::GroupId, axis).mul(full)).umin(full),
        });
        let thread = b.input(Input::WaveIndex, 0).mul(info.wave.lanes()).add(b.input(Input::LaneId, 0));
        Self { size, threads: size[0].mul(size[1]).mul(size[2]), thread }
    }

    fn waves(&self) -> Sym<'b> {
        let lanes = self.thread.builder.function().info.wave.lanes();
        self.threads.add(lanes - 1).shr(lanes.ilog2())
    }

    /// The thread's id on an axis. A lane without a thread gets some id that is inside a full workgroup.
    fn local_id(&self, axis: usize) -> Sym<'b> {
        let b = self.thread.builder;
        let [width, height, _] = self.size;
        let full = b.function().info.group_size;
        if full[1..] == [1, 1] {
            return b.input(Input::LocalId, axis as u32);
        }
        let row = divide(self.thread, width);
        let id = match axis {
            0 => self.thread.sub(row.mul(width)),
            1 => row.sub(divide(row, height).mul(height)),
            _ => divide(row, height),
        };
        id.umin(full[axis] - 1)
    }
}

/// The integer quotient of two numbers of at most 1,024. Adding a half to the dividend keeps the float quotient so far
/// from a whole number that any host's division truncates to the right one.
fn divide<'b>(dividend: Sym<'b>, divisor: Sym<'b>) -> Sym<'b> {
    let to_float = |doubled: Sym<'b>| Sym::emit(Op::SToF, Type::B32, Float::FLUSH.attr(), &[doubled]);
    let operands = [to_float(dividend.shl(1).add(1)), to_float(divisor.shl(1))];
    let quotient = Sym::emit(Op::FDiv, Type::B32, Float::FLUSH.attr(), &operands);
    Sym::emit(Op::FToSInRange, Type::B32, 0, &[quotient])
}
