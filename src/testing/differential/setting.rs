//! What a generated program runs in: its registers' roles, its grid and its memory.
//!
//! Every lane of every wave, with a thread or not, has a *slot*: a number, and some bytes of each writable memory.

use fastrand::Rng;

use crate::isa::{DescriptorField, Format, Operand, v_sharp};
use crate::job::{Dispatch, Job, Region, Shader, Work};
use crate::{Register, Registers, Target, WaveSize};

/// A raw V# over the work memory.
pub const WORK_BUFFER: Operand = Operand::Sgpr(0);
pub const WORK: Operand = Operand::Sgpr(4);
/// Never written: edge values, and then descriptors.
pub const TABLE: Operand = Operand::Sgpr(6);
pub const OUTPUT: Operand = Operand::Sgpr(8);
/// Changed by all waves, through atomics that commute.
pub const COUNTERS: Operand = Operand::Sgpr(10);
/// The first of the `POOL` SGPRs that hold any data. They start as user data, the group's ids and the wave's.
pub const SCALARS: Operand = Operand::Sgpr(12);
pub const WAVE_IN_GRID: Operand = Operand::Sgpr(20);
pub const WAVE_IN_GROUP: Operand = Operand::Sgpr(21);
pub const LAUNCH_MASK: Operand = Operand::Sgpr(22);
/// The first of three pairs that hold any lane mask.
pub const MASKS: Operand = Operand::Sgpr(24);
/// These hold nothing from one snippet to the next: two pairs, and 16 SGPRs.
pub const SPARE_MASK: Operand = Operand::Sgpr(30);
pub const SPARE_EXEC: Operand = Operand::Sgpr(32);
pub const SPARE_SCALARS: Operand = Operand::Sgpr(36);
/// Eight SGPRs for each level of control flow.
pub const LEVEL_SCALARS: Operand = Operand::Sgpr(52);

/// The first of the `POOL` VGPRs that hold any data. They start as the thread's ids.
pub const VECTORS: Operand = Operand::Vgpr(0);
pub const SLOT: Operand = Operand::Vgpr(8);
pub const WORK_OFFSET: Operand = Operand::Vgpr(9);
pub const LDS_OFFSET: Operand = Operand::Vgpr(10);
pub const LANE: Operand = Operand::Vgpr(11);
/// Six VGPRs that hold nothing from one snippet to the next.
pub const SPARE_VECTORS: Operand = Operand::Vgpr(12);
pub const SPILLS: Operand = Operand::Vgpr(18);
/// One VGPR for each level of control flow.
pub const LEVEL_VECTORS: Operand = Operand::Vgpr(19);
/// In wave64, the first VGPR that the halves share.
pub const SHARED_VECTORS: Operand = Operand::Vgpr(24);

pub const POOL: u8 = 8;
/// The bytes of a slot in the work memory and in scratch.
pub const WORK_SLOT: u32 = 32;
/// LDS and GDS have two planes, and a slot has this many bytes in each.
pub const SHARE_SLOT: u32 = 16;
pub const OUTPUT_SLOT: u32 = 128;
/// Each wave's bytes for scalar stores, half through a pointer and half through a V#.
pub const SCALAR_SLOT: u32 = 64;
pub const TABLE_VALUES: u32 = 16 << 10;

/// The V#s that follow the table's values, by their offsets.
pub mod descriptor {
    /// Four of any shape over the table.
    pub const READABLE: u32 = super::TABLE_VALUES;
    /// A raw one over the table, that any offset is safe with.
    pub const BOUNDED: u32 = READABLE + 64;
    /// One record for each slot of the work memory.
    pub const RECORDS: u32 = BOUNDED + 16;
    /// The same, swizzled, in memory of its own.
    pub const SWIZZLED: u32 = RECORDS + 16;
    pub const SCALAR: u32 = SWIZZLED + 16;
    pub const SCRATCH: u32 = SCALAR + 16;
    /// Raw ones over all of the output, and all of the table's values.
    pub const OUTPUT: u32 = SCRATCH + 16;
    pub const VALUES: u32 = OUTPUT + 16;
    /// A raw one over all slots of the work memory, and one that starts a dword later. Each also serves as a pointer.
    pub const WORK: u32 = VALUES + 16;
    pub const SHIFTED_WORK: u32 = WORK + 16;
}

#[derive(Debug, Clone, Copy)]
pub struct Setting {
    pub target: Target,
    pub wave: WaveSize,
    pub group_size: [u32; 3],
    pub groups: [u32; 3],
}

impl Setting {
    pub fn random(rng: &mut Rng, target: Target, wave: WaveSize) -> Self {
        let lanes = wave.lanes();
        let group_size = match rng.u8(..16) {
            0..5 => [lanes, 1, 1],
            5..8 => [rng.u32(1..lanes), 1, 1],
            // The lanes end at or just past the end of a slice, or of a host's subgroup.
            8 => [(4 << rng.u32(..3)) + rng.u32(..2), 1, 1],
            9 => [2 * lanes, 1, 1],
            10 => [rng.u32(lanes..3 * lanes), 1, 1],
            11 | 12 => [8, lanes / 8, 1],
            13 => [4, 4, 4],
            _ => [rng.u32(1..8), rng.u32(1..5), rng.u32(1..4)],
        };
        let mut groups = [1; 3];
        groups[rng.usize(..3)] += u32::from(rng.u8(..5) == 0);
        Self { target, wave, group_size, groups }
    }

    pub fn threads(&self) -> u32 {
        self.group_size.iter().product()
    }

    pub fn group_waves(&self) -> u32 {
        self.threads().div_ceil(self.wave.lanes())
    }

    pub fn slots(&self) -> u32 {
        self.groups.iter().product::<u32>() * self.group_waves() * self.wave.lanes()
    }

    /// The bytes in a plane of LDS or GDS.
    pub fn plane(&self) -> u32 {
        self.slots() * SHARE_SLOT
    }

    /// Where the scalar slots start in the work memory.
    pub fn scalar_slots(&self) -> u32 {
        self.slots() * WORK_SLOT
    }

    /// A job with no code yet.
    pub fn job(&self, rng: &mut Rng, has_lds: bool, has_scratch: bool) -> Job {
        // Some regions lie across a multiple of 4 GiB, so that adding an offset carries.
        let mut place = |index: u64| (index << 34) - if rng.u8(..4) == 0 { 512 } else { 0 };
        let [table, work, swizzled, output, counters, code] = [1, 2, 3, 4, 5, 6].map(&mut place);
        let (slots, lanes) = (self.slots(), self.wave.lanes());
        let mut most_of = |whole: u32| if rng.u8(..4) == 0 { rng.u32(..whole) } else { whole };
        let (work_bytes, records) = (most_of(slots * WORK_SLOT), most_of(slots));

        let mut table_words = edge_values(rng, TABLE_VALUES);
        for _ in 0..4 {
            let stride = [0, 4, 12, 16, rng.u32(..33)][rng.usize(..5)];
            let (base, records) = (table + rng.u64(..16) * 4, rng.u32(..400) >> rng.u32(..5));
            let (swizzles, adds_lane) = [(1, 0), (0, 1), (0, 0), (0, 0), (0, 0)][rng.usize(..5)];
            let fields = [
                (v_sharp::STRIDE, stride),
                (v_sharp::OOB_SELECT, rng.u32(..4)),
                (v_sharp::SWIZZLE_ENABLE, swizzles),
                (v_sharp::INDEX_STRIDE, rng.u32(..4)),
                (v_sharp::ADD_TID_ENABLE, adds_lane),
            ];
            table_words.extend(buffer(rng, base, records, &fields));
        }
        let raw = [(v_sharp::OOB_SELECT, v_sharp::bounds::RAW)];
        let record = [(v_sharp::STRIDE, WORK_SLOT), (v_sharp::OOB_SELECT, rng.u32(..2))];
        let interleaved = [record[0], raw[0], (v_sharp::SWIZZLE_ENABLE, 1), (v_sharp::INDEX_STRIDE, rng.u32(..3))];
        let (bounded, scalar_bytes) = (rng.u32(..TABLE_VALUES), slots / lanes * SCALAR_SLOT);
        table_words.extend(buffer(rng, table, bounded, &raw));
        table_words.extend(buffer(rng, work, records, &record));
        table_words.extend(buffer(rng, swizzled, records, &interleaved));
        table_words.extend(buffer(rng, work + u64::from(self.scalar_slots()), scalar_bytes, &raw));
        table_words.extend(buffer(rng, 0, u32::MAX, &[(v_sharp::SWIZZLE_ENABLE, 1), (v_sharp::ADD_TID_ENABLE, 1)]));
        table_words.extend(buffer(rng, output, slots * OUTPUT_SLOT, &raw));
        table_words.extend(buffer(rng, table, TABLE_VALUES, &raw));
        table_words.extend(buffer(rng, work, slots * WORK_SLOT, &raw));
        table_words.extend(buffer(rng, work + 4, slots * WORK_SLOT - 4, &raw));

        let mut shader = Shader::new(Vec::new(), code, self.wave);
        shader.user_data.extend(buffer(rng, work, work_bytes, &raw));
        shader
            .user_data
            .extend([work, table, output, counters].into_iter().flat_map(|at| [at as u32, (at >> 32) as u32]));
        shader.user_data.extend(edge_values(rng, 16));
        let registers = self.registers(rng, has_lds, has_scratch);
        let mut job = Job::new(self.target, Work::Dispatch(Dispatch::new(shader, self.groups)), registers);
        let region = |name, address, words: Vec<u32>| Region::new(name, address, bytemuck::cast_slice(&words).to_vec());
        job.regions = vec![
            region("table", table, table_words),
            region("work", work, edge_values(rng, self.scalar_slots() + scalar_bytes)),
            region("swizzled", swizzled, edge_values(rng, slots * WORK_SLOT)),
            Region::new("output", output, vec![0xcd; (slots * OUTPUT_SLOT) as usize]),
            region("counters", counters, edge_values(rng, 1024)),
        ];
        job
    }

    fn registers(&self, rng: &mut Rng, has_lds: bool, has_scratch: bool) -> Registers {
        let lanes = self.wave.lanes();
        let float_mode = [0xc0, 0xf0, rng.u32(..16) << 4, rng.u32(..256)][rng.usize(..4)];
        let modes = float_mode << 12 | rng.u32(..) & (1 << 21 | 1 << 23) | u32::from(rng.u8(..8) == 0) << 26;
        let lds_blocks = if has_lds { 2 * self.plane() / 512 } else { 0 };
        // 16 user SGPRs, and every id.
        let ids = 16 << 1 | 0xf << 7 | 2 << 11;
        let mut registers = Registers::default();
        for (register, value) in [
            (Register::ComputePgmRsrc1, modes | (24 * lanes / 256 - 1)),
            (Register::ComputePgmRsrc2, ids | lds_blocks << 15),
            (Register::ComputePgmRsrc3, (lanes == 64).into()),
            (Register::ComputeTmpringSize, if has_scratch { (WORK_SLOT * lanes / 1024) << 12 } else { 0 }),
            (Register::ComputeNumThreadX, self.group_size[0]),
            (Register::ComputeNumThreadY, self.group_size[1]),
            (Register::ComputeNumThreadZ, self.group_size[2]),
        ] {
            registers.set(register, value);
        }
        registers
    }
}

/// A V# of a random format.
fn buffer(rng: &mut Rng, base: u64, records: u32, fields: &[(DescriptorField, u32)]) -> [u32; 4] {
    let shuffled = (0..4).fold(0, |all, _| all << 3 | [0, 1, 4, 5, 6, 7][rng.usize(..6)]);
    let format =
        [(v_sharp::FORMAT, buffer_format(rng)), (v_sharp::DST_SEL, if rng.bool() { 0o7654 } else { shuffled })];
    let mut words = [base as u32, (base >> 32) as u32, records, 0];
    for (field, value) in fields.iter().chain(&format) {
        words[field.dword] |= value << field.shift;
    }
    words
}

/// The number of a format, which is seldom invalid.
pub fn buffer_format(rng: &mut Rng) -> u32 {
    (0..4).map(|_| rng.u32(..128)).find(|&number| Format::of_buffer(number).is_some()).unwrap_or(0)
}

fn edge_values(rng: &mut Rng, bytes: u32) -> Vec<u32> {
    (0..bytes / 4).map(|_| edge_value(rng)).collect()
}

/// A dword that is likely to be special as an integer, a shift count, a float, two halves or half a double.
pub fn edge_value(rng: &mut Rng) -> u32 {
    const INTEGERS: [u32; 12] = [0, 0, 1, 31, 32, 63, 64, 0xff, 0x8000, 0xffff, 0x80_0000, 0x7fff_ffff];
    const SINGLES: [u32; 12] = [
        0,
        1,
        0x007f_ffff,
        0x0080_0000,
        0x3f00_0000,
        0x3f80_0000,
        0x477f_e000,
        0x4f00_0000,
        0x7f7f_ffff,
        0x7f80_0000,
        0x7fa0_0000,
        0x7fc0_0000,
    ];
    const DOUBLES: [u32; 8] =
        [0x000f_ffff, 0x0010_0000, 0x3810_0000, 0x3ff0_0000, 0x41e0_0000, 0x7fef_ffff, 0x7ff0_0000, 0x7ff8_0000];
    const HALVES: [u32; 10] = [0, 1, 0x3ff, 0x400, 0x3800, 0x3c00, 0x7bff, 0x7c00, 0x7d00, 0x7e00];
    let (bits, choice) = (rng.u32(..), rng.usize(..1 << 20));
    let (sign, pick) = (bits & 1 << 31, choice >> 4);
    match choice & 15 {
        0 => INTEGERS[pick % 12],
        1 => !INTEGERS[pick % 12],
        2 | 3 => sign | SINGLES[pick % 12],
        4 => sign | SINGLES[pick % 12].wrapping_add(bits % 3).wrapping_sub(1),
        5 => sign | DOUBLES[pick % 8],
        6 | 7 => bits & 0x8000_8000 | HALVES[pick % 10] | HALVES[pick / 10 % 10] << 16,
        8 => bits % 70,
        9 => ((bits % 64) as f32 / 4.0 - 8.0).to_bits(),
        10 | 11 => bits & 0x87ff_ffff | (0x3c00_0000 + (bits & 0x0400_0000)),
        12 => bits >> (pick % 32),
        _ => bits,
    }
}
