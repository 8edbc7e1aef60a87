//! The x86-64 back end. `docs/x86.md` says how it works, and why it is sound.

mod allocate;
mod codes;
mod emit;
mod layout;
mod lir;
mod lower;
mod run;
mod slicing;
#[cfg(test)]
mod tests;
mod tidy;

use std::fmt::Write;
use std::ops::Range;
use std::sync::Mutex;

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};
use tracing::debug_span;

use crate::error::Result;
use crate::ir::Function;
use crate::limits;
use layout::AccessSite;
use lir::Lir;
pub use run::{DefaultFloats, SharedDispatch, Worker};
use slicing::Slicing;

/// The vector instructions that generated code may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// AVX-512 F, BW, DQ, VL and CD: 16 lanes at a time.
    Avx512,
    /// AVX2 with FMA, F16C and BMI2: 8 lanes at a time.
    Avx2,
}

impl Isa {
    /// Whether this processor has it.
    pub fn is_supported(self) -> bool {
        macro_rules! has {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        has!("avx2" "fma" "f16c" "bmi1" "bmi2" "lzcnt" "popcnt")
            && (self == Self::Avx2 || has!("avx512f" "avx512bw" "avx512dq" "avx512vl" "avx512cd"))
    }

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Avx512 => "avx512",
            Self::Avx2 => "avx2",
        }
    }

    fn lanes(self) -> u32 {
        if self == Self::Avx512 { 16 } else { 8 }
    }

    fn vector_registers(self) -> usize {
        if self == Self::Avx512 { 32 } else { 16 }
    }
}

/// Compiles a function that `compiler::fit_to_cpu` has made. Any `isa` compiles anywhere; running it without support
/// is an error.
pub fn compile(function: &Function, isa: Isa) -> Result<NativeProgram> {
    let may_wait = crate::analysis::may_wait(function);
    Ok(NativeProgram { may_wait, ..NativeProgram::new(build_lir(function, isa, None)?)? })
}

/// The LIR that `compile` would allocate and encode.
pub fn lir_text(function: &Function, isa: Isa) -> Result<String> {
    Ok(build_lir(function, isa, None)?.to_string())
}

/// `parts` overrides how many vectors wide a slice is.
fn build_lir(function: &Function, isa: Isa, parts: Option<u32>) -> Result<Lir> {
    limits::SCRATCH_BYTES.check(function.info.scratch_bytes)?;
    limits::LDS_BYTES.check(function.info.lds_bytes)?;
    let mut lir = debug_span!("lower").in_scope(|| lower::lower(function, isa, parts))?;
    debug_span!("tidy").in_scope(|| tidy::tidy(&mut lir));
    Ok(lir)
}

/// Runnable machine code.
pub struct NativeProgram {
    code: run::Code,
    entry: usize,
    /// Where each run of code starts, and its guest pc if it has one.
    runs: Vec<(u32, Option<u32>)>,
    slicing: Slicing,
    sites: Vec<AccessSite>,
    frame_bytes: usize,
    kept_bytes: usize,
    uses_gds: bool,
    /// How many rows the block of a wave of quads needs.
    block_rows: usize,
    /// Whether a workgroup may wait for another.
    may_wait: bool,
    /// The blocks of memory that no thread is using.
    idle: Mutex<Vec<run::ThreadMemory>>,
}

impl NativeProgram {
    fn new(lir: Lir) -> Result<Self> {
        let allocation = debug_span!("allocate").in_scope(|| allocate::allocate(&lir))?;
        let _span = debug_span!("encode").entered();
        let image = emit::emit(&lir, &allocation)?;
        #[cfg(not(windows))]
        let code = run::Code::new(&image.bytes)?;
        #[cfg(windows)]
        let code = run::Code::new(image.bytes, &image.frames)?;
        let emit::CodeImage { entry, runs, frame_bytes, .. } = image;
        let Lir { slicing, sites, block_rows, kept_bytes, .. } = lir;
        Ok(Self {
            code,
            entry,
            runs,
            slicing,
            uses_gds: run::uses_gds(&sites),
            block_rows,
            may_wait: false,
            sites,
            frame_bytes,
            kept_bytes: kept_bytes as usize,
            idle: Mutex::default(),
        })
    }

    fn runs(&self) -> impl Iterator<Item = (Option<u32>, Range<usize>)> + '_ {
        let ends = self.runs.iter().skip(1).map(|&(start, _)| start as usize).chain([self.code.len()]);
        self.runs.iter().zip(ends).map(|(&(start, pc), end)| (pc, start as usize..end))
    }

    fn first_pc(&self) -> u32 {
        self.runs.iter().find_map(|&(_, pc)| pc).unwrap_or(0)
    }

    /// The machine code in Intel's syntax, with guest pcs and no host addresses.
    pub fn assembly(&self) -> String {
        let mut text = String::new();
        let mut formatter = IntelFormatter::new();
        let options = formatter.options_mut();
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        options.set_space_after_operand_separator(true);
        for (pc, range) in self.runs() {
            match pc {
                Some(pc) => {
                    let _ = writeln!(text, "; pc {pc:#x}");
                }
                None => text.push_str("; support\n"),
            }
            for instruction in Decoder::with_ip(64, &self.code[range.clone()], range.start as u64, DecoderOptions::NONE)
            {
                let _ = write!(text, "{:6x}  ", instruction.ip());
                formatter.format(&instruction, &mut text);
                text.push('\n');
            }
        }
        text
    }

    /// The host addresses of each run of code, in order, with its guest pc if it has one.
    pub fn code_ranges(&self) -> impl Iterator<Item = (Option<u32>, Range<usize>)> + '_ {
        let start = self.code.as_ptr().addr();
        self.runs().map(move |(pc, range)| (pc, start + range.start..start + range.end))
    }
}
