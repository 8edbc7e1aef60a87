//! Damages a job's machine code, registers and descriptors, as a game's memory might hold them.

use fastrand::Rng;

use super::{Fuzzer, Verdict, damage};
use crate::isa::decode;
use crate::job::{Job, Shader};
use crate::testing::differential::{edge_value, random_program};
use crate::{Register, Stage, Target, WaveSize};

const S_NOP: u32 = 0xbf80_0000;
/// `s_branch`, each `s_cbranch`, `s_call_b64` and the subvector loop's two, without their distances.
const BRANCHES: [u32; 10] = [0xbf82, 0xbf84, 0xbf85, 0xbf86, 0xbf87, 0xbf88, 0xbf89, 0xbb1e, 0xbd9e, 0xbe1e];

fn any_shader<'j>(rng: &mut Rng, job: &'j mut Job) -> &'j mut Shader {
    let count = job.shaders().count();
    job.work.shaders_mut().swap_remove(rng.usize(..count))
}

/// A word that is near this one, or garbage.
pub fn spoil(rng: &mut Rng, word: u32) -> u32 {
    match rng.u8(..8) {
        0..4 => word ^ 1 << rng.u32(..32),
        4 | 5 => word ^ rng.u32(..512) << rng.u32(..26),
        6 => edge_value(rng),
        _ => rng.u32(..),
    }
}

fn damage_words(rng: &mut Rng, words: &mut Vec<u32>, other: &[u32]) {
    let (at, from) = (rng.usize(..words.len()), rng.usize(..other.len()));
    let part = &other[from..other.len().min(from + rng.usize(1..24))];
    let end = words.len().min(at + part.len());
    match rng.u8(..20) {
        0..9 => words[at] = spoil(rng, words[at]),
        9..13 => {
            let near = rng.i32(-1 - at as i32..(words.len() - at) as i32) as u32;
            let distance = if rng.u8(..4) == 0 { rng.u32(..) } else { near };
            words[at] = BRANCHES[rng.usize(..BRANCHES.len())] << 16 | distance & 0xffff;
        }
        13 | 14 => words[at..end].copy_from_slice(&part[..end - at]),
        15 => _ = words.splice(at..at, part.iter().copied()),
        16 => _ = words.splice(at.., other[from..].iter().copied()),
        17 => words[at..end].fill([0, S_NOP, S_NOP][rng.usize(..3)]),
        // The encoding and the opcode stay, and the operands are garbage.
        18 => words[at] ^= rng.u32(..0x1_0000),
        _ => {
            let with = rng.usize(..words.len());
            words.swap(at, with);
        }
    }
}

impl Fuzzer<'_> {
    /// A job of the corpus, or a random program, which has the opcodes that the corpus lacks.
    fn sound_job(&mut self) -> Job {
        match self.rng.u8(..5) {
            0 => random_program(self.rng.u64(..)).job(),
            _ => self.samples.any(&mut self.rng).job.clone(),
        }
    }

    pub(super) fn machine_code(&mut self) -> Verdict {
        let (mut job, mut other, rng) = (self.sound_job(), self.sound_job(), &mut self.rng);
        let (code, other) = (&mut any_shader(rng, &mut job).code, &any_shader(rng, &mut other).code);
        if rng.u8(..3) == 0 {
            damage::bytes(rng, code, other);
        } else {
            let [mut words, other] = [&*code, other].map(|bytes| bytemuck::pod_collect_to_vec::<u8, u32>(bytes));
            // The padding behind the code is never read.
            let padding = words.iter().rev().take_while(|&&word| matches!(word >> 16, 0xbf9f | 0xbf80)).count();
            let padding = words.split_off(words.len() - padding);
            for _ in 0..damage::few(rng) {
                damage_words(rng, &mut words, &other);
            }
            *code = bytemuck::cast_slice(&[words, padding].concat()).to_vec();
        }
        self.back_ends(job)
    }

    pub(super) fn state(&mut self) -> Verdict {
        let (mut job, rng) = (self.sound_job(), &mut self.rng);
        for _ in 0..damage::few(rng) {
            match rng.u8(..16) {
                0..5 => {
                    let stages: Vec<Stage> = job.shaders().map(|(stage, _)| stage).collect();
                    let matters = |register: &Register| stages.iter().any(|&stage| register.matters_to(stage));
                    let is_wanted = |register: &Register| job.registers.is_set(*register) || rng.u8(..8) == 0;
                    let registers: Vec<_> = Register::ALL.iter().copied().filter(matters).filter(is_wanted).collect();
                    if let Some(register) = rng.choice(registers) {
                        job.registers.set(register, spoil(rng, job.registers.get(register)));
                    }
                }
                5..8 => {
                    if let Some(word) = rng.clone().choice(&mut any_shader(rng, &mut job).user_data) {
                        *word = spoil(rng, *word);
                    }
                }
                8 => any_shader(rng, &mut job).wave_size = [WaveSize::Wave32, WaveSize::Wave64][rng.usize(..2)],
                9 => job.target = [Target::Gfx1013, Target::Gfx1030][rng.usize(..2)],
                10 => {
                    let shader = any_shader(rng, &mut job);
                    shader.entry = rng.u32(..shader.code.len() as u32 + 8) & [!3, !3, !3, !0][rng.usize(..4)];
                }
                _ => damage_descriptors(rng, &mut job),
            }
        }
        self.back_ends(job)
    }
}

/// Descriptors, pointers and sizes are in the small regions.
fn damage_descriptors(rng: &mut Rng, job: &mut Job) {
    let small: Vec<_> = job.regions.iter_mut().filter(|region| (4..=1024).contains(&region.bytes.len())).collect();
    let Some(region) = rng.choice(small) else { return };
    let words = region.bytes.as_chunks_mut().0;
    let used = words.iter().rposition(|&word| word != [0; 4]).map_or(1, |last| last + 1);
    let (start, count) = (rng.usize(..used), [1, 1, 1, 4, 8][rng.usize(..5)]);
    for word in words[start..].iter_mut().take(count) {
        *word = spoil(rng, u32::from_le_bytes(*word)).to_le_bytes();
    }
}

/// The job with `s_nop` in place of each instruction without which it still `fails`.
pub fn shrink(mut job: Job, mut fails: impl FnMut(&Job) -> bool) -> Job {
    for index in 0..job.shaders().count() {
        let (target, mut starts) = (job.target, vec![0]);
        let Shader { code, wave_size, .. } = &*job.work.shaders_mut()[index];
        while let Some(&pc) = starts.last().filter(|&&pc| pc + 4 <= code.len()) {
            starts.push(pc + decode(code, pc as u32, target, *wave_size).map_or(4, |found| found.size.into()));
        }
        let count = starts.len() - 1;
        for run in [64, 16, 4, 1, 1] {
            for first in (0..count).step_by(run).rev() {
                let mut smaller = job.clone();
                let code = &mut smaller.work.shaders_mut().swap_remove(index).code;
                code[starts[first]..starts[count.min(first + run)]].as_chunks_mut().0.fill(S_NOP.to_le_bytes());
                if smaller.work != job.work && fails(&smaller) {
                    job = smaller;
                }
            }
        }
    }
    job
}
