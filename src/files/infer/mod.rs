//! Infers what a file does not say from its code, and records each guess.
//!
//! Nothing here fails. Code that does not decode is read as far as it goes, and the compiler reports the fault.

mod compute;
mod graphics;
mod survey;
mod wave;

use super::{Assumption, Facts, FileShader, Found, S_CODE_END, wave_size, word_at};
use crate::error::Error;
use crate::isa::{ExportTarget, Fields, Instruction, Meaning, Opcode, decode};
use crate::lift::flow::{self, Exit, Flow, KnownMode, Node};
use crate::registers::{Register, Registers};
use crate::target::{Stage, Target, WaveSize};
use survey::{Survey, usage};

const S_NOP: u32 = 0xbf80_0000;
/// How many functions may lie before the shader's own code.
const MAX_SKIPPED_FUNCTIONS: usize = 32;
/// How much is read of code whose control flow cannot be followed.
const MAX_FRAGMENT: usize = 1 << 14;
const DEFAULT_SCRATCH_BYTES: u32 = 4096;

const PRIMGEN_EN: u32 = 1 << 13;

/// What is known so far, and the guesses that led there.
struct Inference<'i> {
    facts: Facts,
    assumptions: Vec<Assumption>,
    instructions: &'i [Instruction],
    survey: Survey,
    wave: WaveSize,
}

pub fn complete(found: Found, file_name: &str, given: &Facts) -> FileShader {
    let Found { name, code, facts, mut assumptions, refusal } = found;
    let facts = merge(facts, given);
    let mut assume = |setting, text: String| assumptions.push(Assumption { text, setting: Some(setting) });

    // Whatever decodes as wave64 also decodes as wave32.
    let mut reader = Reader { code: &code, target: facts.target, wave: facts.wave_size.unwrap_or(WaveSize::Wave32) };
    let (entry, mut flow) = match facts.entry {
        Some(entry) => (entry, reader.follow(entry)),
        None => reader.find_entry(),
    };
    if facts.entry.is_none() && entry != 0 {
        assume("entry", format!("The shader starts at {entry:#x}, since the code before that only returns."));
    }
    let target = reader.target.unwrap_or(Target::Gfx1030);
    if facts.target.is_none() {
        let why =
            if reader.target.is_some() { "only it has all of the instructions" } else { "nothing shows otherwise" };
        assume("target", format!("The target is {}, since {why}.", target.name()));
    }
    let is_ngg = graphics::is_ngg(&facts.registers, &flow.instructions);
    let stated_wave = facts.wave_size.or_else(|| wave_in_registers(&facts.registers, facts.stage?, is_ngg));
    let wave = stated_wave.unwrap_or_else(|| {
        let (wave, why) = wave::infer(&flow.instructions);
        assume("wave_size", format!("A wave has {} lanes, since {why}.", wave.lanes()));
        wave
    });
    if wave != reader.wave {
        reader.wave = wave;
        flow = reader.follow(entry);
    }
    let survey = Survey::new(&flow);
    let stage = facts.stage.unwrap_or_else(|| {
        let (stage, why) = infer_stage(&flow.instructions, &survey, file_name);
        assume("stage", format!("It is a {} shader, since {why}.", stage.name()));
        stage
    });

    let mut inference = Inference { facts, assumptions, instructions: &flow.instructions, survey, wave };
    match stage {
        Stage::Compute => inference.compute(),
        Stage::Vertex => inference.vertex(is_ngg),
        Stage::Pixel => inference.pixel(),
    }
    let Inference { facts: Facts { registers, .. }, assumptions, .. } = inference;
    FileShader { name, assumptions, refusal, code, entry, target, stage, wave, registers }
}

fn merge(stated: Facts, given: &Facts) -> Facts {
    Facts {
        target: stated.target.or(given.target),
        stage: stated.stage.or(given.stage),
        wave_size: stated.wave_size.or(given.wave_size.filter(|_| !states_wave(&stated))),
        entry: stated.entry.or(given.entry),
        user_sgprs: stated.user_sgprs.or(given.user_sgprs),
        workgroup_size: stated.workgroup_size.or(given.workgroup_size),
        lds_bytes: stated.lds_bytes.or(given.lds_bytes),
        scratch_bytes: stated.scratch_bytes.or(given.scratch_bytes),
        registers: stated.registers.iter().chain(given.registers.iter()).collect(),
    }
}

fn states_wave(facts: &Facts) -> bool {
    facts.stage.is_some_and(|stage| wave_in_registers(&facts.registers, stage, false).is_some())
}

fn wave_in_registers(registers: &Registers, stage: Stage, is_ngg: bool) -> Option<WaveSize> {
    let (register, bit) = match stage {
        Stage::Compute => (Register::ComputeDispatchInitiator, 15),
        Stage::Pixel => (Register::SpiPsInControl, 15),
        Stage::Vertex => (Register::VgtShaderStagesEn, if is_ngg { 22 } else { 23 }),
    };
    registers.is_set(register).then(|| wave_size(registers.get(register) >> bit & 1 != 0))
}

/// Decodes, and learns the target from an instruction that only one has.
struct Reader<'c> {
    code: &'c [u8],
    target: Option<Target>,
    wave: WaveSize,
}

impl Reader<'_> {
    fn follow(&mut self, entry: u32) -> Flow {
        let discover = |target| flow::discover(self.code, entry, target, self.wave, 0);
        let mut result = discover(self.target.unwrap_or(Target::Gfx1030));
        if let (None, &Err(Error::WrongTarget { other, .. })) = (self.target, &result) {
            result = discover(other);
            self.target = Some(other);
        }
        result.unwrap_or_else(|_| self.fragment(entry))
    }

    /// The instructions from `entry` to the first that does not decode, as one run.
    fn fragment(&self, entry: u32) -> Flow {
        let at = |pc| decode(self.code, pc, self.target.unwrap_or(Target::Gfx1030), self.wave).ok();
        let instructions: Vec<_> =
            std::iter::successors(at(entry), |last| at(last.next_pc())).take(MAX_FRAGMENT).collect();
        let (run, mode) = (0..instructions.len() as u32, KnownMode::default());
        let node = Node { instructions: run, mode, set_selector: None, exit: Exit::End, exit_pc: entry };
        Flow { instructions, nodes: vec![node] }
    }

    /// Compilers may put a kernel after the functions that it calls. It is the first code that reaches an end.
    fn find_entry(&mut self) -> (u32, Flow) {
        let is_function = |flow: &Flow| {
            let ends = flow.nodes.iter().any(|node| node.exit == Exit::End);
            !ends && flow.instructions.iter().any(|instruction| instruction.opcode == Opcode::s_setpc_b64)
        };
        let mut entry = 0;
        for _ in 0..MAX_SKIPPED_FUNCTIONS {
            let mut flow = self.follow(entry);
            if !is_function(&flow) {
                return (entry, flow);
            }
            flow.instructions.sort_unstable_by_key(|instruction| instruction.pc);
            for instruction in &flow.instructions {
                if instruction.pc == entry {
                    entry = instruction.next_pc();
                }
            }
            while matches!(word_at(self.code, entry as usize), Some(0 | S_NOP | S_CODE_END)) {
                entry += 4;
            }
            if word_at(self.code, entry as usize).is_none() {
                break;
            }
        }
        (0, self.follow(0))
    }
}

fn infer_stage(instructions: &[Instruction], survey: &Survey, file_name: &str) -> (Stage, &'static str) {
    const GS_MESSAGES: [u16; 3] = [2, 3, 9];
    let shown = instructions.iter().find_map(|instruction| match (instruction.fields, instruction.meaning()) {
        (Fields::Export(export), _) => match export.target {
            ExportTarget::Color(_) | ExportTarget::Depth => Some((Stage::Pixel, "it exports colour or depth")),
            ExportTarget::Null => None,
            _ => Some((Stage::Vertex, "it exports vertices")),
        },
        (_, Meaning::Interpolate) => Some((Stage::Pixel, "it interpolates attributes")),
        (_, Meaning::Message) if GS_MESSAGES.contains(&(instruction.immediate() & 15)) => {
            Some((Stage::Vertex, "it sends geometry messages"))
        }
        _ => None,
    });
    let has = |meaning| instructions.iter().any(|instruction| instruction.meaning() == meaning);
    let name = file_name.to_ascii_lowercase();
    let mut words = name.split(|letter: char| !letter.is_ascii_alphanumeric());
    if let Some(shown) = shown {
        shown
    } else if has(Meaning::Export) {
        (Stage::Pixel, "it has a null export")
    } else if has(Meaning::Barrier) || survey.vgpr(0) & usage::INTEGER != 0 {
        (Stage::Compute, "it exports nothing")
    } else if (2..6).any(|vgpr| survey.vgpr(vgpr) & (usage::FLOAT | usage::INTEGER) == usage::FLOAT) {
        (Stage::Pixel, "it starts with floats in its VGPRs")
    } else if words.any(|word| matches!(word, "ps" | "fs" | "pixel" | "frag" | "fragment")) {
        (Stage::Pixel, "the file's name says so and the code does not object")
    } else {
        (Stage::Compute, "it exports nothing")
    }
}

impl Inference<'_> {
    fn assume(&mut self, setting: &'static str, text: impl ToString) {
        self.assumptions.push(Assumption { text: text.to_string(), setting: Some(setting) });
    }

    fn get(&self, register: Register) -> u32 {
        self.facts.registers.get(register)
    }

    fn is_set(&self, register: Register) -> bool {
        self.facts.registers.is_set(register)
    }

    fn add_bits(&mut self, register: Register, bits: u32) {
        self.facts.registers.set(register, self.get(register) | bits);
    }

    /// Gives a register a value unless it has one, and says what that means.
    fn default_to(&mut self, register: Register, value: u32, meaning: impl std::fmt::Display) {
        if !self.is_set(register) {
            self.facts.registers.set(register, value);
            self.assume(register.name(), format_args!("{register} is {value:#x}: {meaning}."));
        }
    }

    /// `RSRC1`, with the float mode that AMD's and Mesa's compilers give graphics shaders.
    fn float_mode(&mut self, rsrc1: Register, vgprs: u32, other_bits: u32) {
        const DX10_CLAMP: u32 = 1 << 21;
        let granules = (vgprs * self.wave.lanes() / 256).clamp(1, 64) - 1;
        let meaning = "floats round to nearest, f32 denormals are flushed and the others kept, and a clamped NaN is 0";
        self.default_to(rsrc1, granules | 0xc0 << 12 | DX10_CLAMP | other_bits, meaning);
    }

    /// Whether the SGPRs that `rsrc2` hands out must be inferred: it is unknown, or it gives fewer than the code reads
    /// and no user data, as when `llc` leaves that to the driver.
    fn lacks_sgprs(&self, rsrc2: Register, system_sgprs: u32, read: u32) -> bool {
        !self.is_set(rsrc2) || self.get(rsrc2) & (0x1f << 1 | 1 << 27) == 0 && read > system_sgprs
    }

    fn scratch(&mut self, ring_size: Register) {
        if self.is_set(ring_size) {
            return;
        }
        let bytes = self.facts.scratch_bytes.unwrap_or_else(|| {
            let Some(reach) = self.survey.scratch_reach else { return 0 };
            let bytes = reach.max(DEFAULT_SCRATCH_BYTES).next_power_of_two();
            self.assume("scratch_bytes", format_args!("Each lane has {bytes} bytes of scratch."));
            bytes
        });
        // The field's greatest value is over the compiler's limit, so that is what a larger size meets.
        let kibibytes = (u64::from(bytes) * u64::from(self.wave.lanes())).div_ceil(1024).min(0x1fff);
        self.facts.registers.set(ring_size, (kibibytes as u32) << 12);
    }
}
