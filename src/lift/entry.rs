//! The state that a wave starts with.

use super::Lifter;
use super::ssa::Slot;
use crate::error::{Error, Result};
use crate::ir::attr::Input;
use crate::ir::{Info, Word};
use crate::limits;
use crate::registers::Register;
use crate::source::Source;
use crate::target::{Target, WaveSize};

/// `width` bits of a register, from bit `offset`.
pub fn field(register: u32, offset: u32, width: u32) -> u32 {
    register >> offset & ((1 << width) - 1)
}

/// What the registers say before any code is read.
pub struct Setup {
    pub info: Info,
    /// The MODE register.
    pub mode: u32,
    /// The VGPRs that a relative index can reach.
    pub vgprs: u32,
    /// VGPRs from this one on are shared by the two halves of a wave64.
    pub first_shared_vgpr: u32,
}

impl Setup {
    /// The parts that all stages take from their `RSRC1` and their scratch ring's size.
    pub fn new(source: &Source, rsrc1: u32, tmpring_size: u32, shared_vgprs: u32) -> Result<Self> {
        let lanes = source.wave.lanes();
        let scratch_bytes = field(tmpring_size, 12, 13) * 1024 / lanes;
        limits::SCRATCH_BYTES.check(scratch_bytes)?;
        let private = ((field(rsrc1, 0, 6) + 1) * 256 / lanes).min(256);
        let shared = if source.wave == WaveSize::Wave64 { 8 * shared_vgprs } else { 0 };
        Ok(Self {
            info: Info {
                stage: source.stage,
                wave: source.wave,
                group_size: [lanes, 1, 1],
                scratch_bytes,
                ..Info::default()
            },
            mode: field(rsrc1, 12, 8) | field(rsrc1, 21, 1) << 8 | field(rsrc1, 23, 1) << 9,
            vgprs: (private + shared).min(256),
            first_shared_vgpr: if shared == 0 { 256 } else { private },
        })
    }

    pub fn compute(source: &Source) -> Result<Self> {
        let get = |register| source.registers.get(register);
        let rsrc1 = get(Register::ComputePgmRsrc1);
        let shared_vgprs = field(get(Register::ComputePgmRsrc3), 0, 4);
        let mut setup = Self::new(source, rsrc1, get(Register::ComputeTmpringSize), shared_vgprs)?;
        setup.mode |= field(rsrc1, 26, 1) << 23;

        let sizes = [Register::ComputeNumThreadX, Register::ComputeNumThreadY, Register::ComputeNumThreadZ];
        let [x, y, z] = sizes.map(|register| field(get(register), 0, 16));
        if x == 0 {
            return Err(Error::Register { register: "COMPUTE_NUM_THREAD_X", reason: "a workgroup needs a thread" });
        }
        setup.info.group_size = [x, y.max(1), z.max(1)];
        limits::THREADS.check(setup.info.group_size.map(u64::from).iter().product::<u64>())?;
        setup.info.lds_bytes = field(get(Register::ComputePgmRsrc2), 15, 9) * 512;
        limits::LDS_BYTES.check(setup.info.lds_bytes)?;
        Ok(setup)
    }
}

impl Lifter<'_> {
    /// Fills `count` SGPRs from `first` on with the user data.
    pub fn load_user_data(&mut self, first: u8, count: u8) {
        for index in 0..count {
            self.set_sgpr(first + index, self.b.input(Input::UserData, index.into()));
        }
    }

    pub(super) fn enter_compute(&mut self) {
        let (b, info) = (self.b, self.b.function().info);
        let rsrc2 = self.source.registers.get(Register::ComputePgmRsrc2);
        let mut next = field(rsrc2, 1, 5) as u8;
        self.load_user_data(0, next);
        for axis in (0..3).filter(|axis| field(rsrc2, 7 + axis, 1) != 0) {
            self.set_sgpr(next, b.input(Input::GroupId, axis));
            next += 1;
        }
        if field(rsrc2, 10, 1) != 0 {
            let wave = b.input(Input::WaveIndex, 0);
            let group_info = wave.shl(6).or(info.waves()).or(wave.eq(0).to_b32().shl(31));
            let repeats_index = self.source.target == Target::Gfx1030;
            self.set_sgpr(next, if repeats_index { group_info.or(wave.shl(20)) } else { group_info });
        }
        // The scratch offset that may follow is 0.

        let is_full = info.threads().is_multiple_of(info.wave.lanes());
        self.set_exec(if is_full { b.bool(true) } else { b.input(Input::HasThread, 0) });
        for axis in 0..=field(rsrc2, 11, 2).min(2) {
            self.set(Slot::vgpr(axis as u8), b.input(Input::LocalId, axis));
        }
    }
}
