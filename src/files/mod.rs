//! Reads shaders from the files that users have, told apart by content: raw dumps, PS5 shader files, PAL and HSA ELF
//! files, and pasted hex. What a file does not say is inferred from the code. `docs/cli.md` describes both.
//!
//! ```
//! use wavelift::files::{self, Facts};
//! use wavelift::{Shader, Stage};
//!
//! let shaders = files::read(b"raw=[0x7E0002F2, 0xBF810000]", "report.txt", &Facts::default())?;
//! assert_eq!(shaders[0].source().stage, Stage::Compute);
//! assert_eq!(Shader::analyse(&shaders[0].source())?.guest_instructions(), 2);
//! # Ok::<(), wavelift::Error>(())
//! ```

mod dump;
mod elf;
mod hex;
mod hsa;
mod image;
mod infer;
mod pal;
mod ps5;

use std::sync::Arc;

use crate::api::guard;
use crate::error::{Error, Result};
use crate::limits;
use crate::registers::Registers;
use crate::source::Source;
use crate::target::{Stage, Target, WaveSize};

/// The size of the largest file that [`read`] takes.
pub const MAX_BYTES: usize = limits::FILE_BYTES.most as usize;

const S_ENDPGM: u32 = 0xbf81_0000;
const S_CODE_END: u32 = 0xbf9f_0000;

/// What is known of a shader besides its code.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Facts {
    /// The chip that it is for.
    pub target: Option<Target>,
    /// The stage that it runs in.
    pub stage: Option<Stage>,
    /// The lanes in its waves.
    pub wave_size: Option<WaveSize>,
    /// The byte offset of its first instruction.
    pub entry: Option<u32>,
    /// How many SGPRs hold user data.
    pub user_sgprs: Option<u32>,
    /// The threads in a workgroup, along x, y and z.
    pub workgroup_size: Option<[u32; 3]>,
    /// The bytes of LDS for each workgroup.
    pub lds_bytes: Option<u32>,
    /// The bytes of scratch for each lane.
    pub scratch_bytes: Option<u32>,
    /// Hardware registers. One that is set outranks the fields above.
    pub registers: Registers,
}

/// Something that neither the file nor the caller said.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Assumption {
    /// What was taken, as a sentence.
    pub text: String,
    /// What would settle it: the name of a field of [`Facts`], or in capitals that of a register.
    pub setting: Option<&'static str>,
}

/// One shader of a file, with all that the compiler needs.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FileShader {
    /// The kernel's or the hardware stage's name, if the file has one for it. It may hold any character.
    pub name: Option<String>,
    /// What was inferred or taken for granted.
    pub assumptions: Vec<Assumption>,
    /// Why it must not be translated, if the file gives it a stage that [`Stage`] lacks. It can still be disassembled.
    pub refusal: Option<Error>,
    code: Arc<[u8]>,
    entry: u32,
    target: Target,
    stage: Stage,
    wave: WaveSize,
    registers: Registers,
}

impl FileShader {
    /// The shader as the compiler takes it.
    pub fn source(&self) -> Source<'_> {
        Source { entry: self.entry, ..Source::new(&self.code, self.target, self.stage, self.wave, &self.registers) }
    }
}

/// Finds every shader in a file's bytes; there is at least one.
///
/// `given` fills in what the file does not say, and its registers replace the file's. `file_name` may hint at the
/// stage, where the code does not show it.
///
/// # Errors
/// If the file is damaged, holds something else, or is over a limit. Faults in the code itself are left for
/// [`Shader::analyse`](crate::Shader::analyse) to find.
pub fn read(bytes: &[u8], file_name: &str, given: &Facts) -> Result<Vec<FileShader>> {
    guard("read", || Ok(parse(bytes)?.into_iter().map(|found| infer::complete(found, file_name, given)).collect()))
}

/// A shader, and what its file says of it.
#[derive(Debug)]
struct Found {
    name: Option<String>,
    code: Arc<[u8]>,
    facts: Facts,
    assumptions: Vec<Assumption>,
    refusal: Option<Error>,
}

impl Found {
    fn new(code: impl Into<Arc<[u8]>>, facts: Facts) -> Self {
        Self { name: None, code: code.into(), facts, assumptions: Vec::new(), refusal: None }
    }
}

fn parse(bytes: &[u8]) -> Result<Vec<Found>> {
    limits::FILE_BYTES.check(bytes.len())?;
    if bytes.starts_with(b"\x7fELF") {
        return elf::read(bytes);
    }
    dump::refuse_foreign(bytes)?;
    match hex::as_text(bytes) {
        Some(text) => hex::read(&text),
        None => Ok(vec![dump::read(bytes)?]),
    }
}

fn refused(kind: &'static str, detail: impl ToString) -> Error {
    Error::File { kind, detail: detail.to_string() }
}

/// The `N` bytes at `offset`.
fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn word_at(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes_at(bytes, offset).map(u32::from_le_bytes)
}

fn wave_size(is_32: bool) -> WaveSize {
    if is_32 { WaveSize::Wave32 } else { WaveSize::Wave64 }
}
