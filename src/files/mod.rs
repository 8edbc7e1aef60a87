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
mod facts;
mod found;
mod hex;
mod infer;
mod shader;

pub use facts::{Assumption, Facts};
pub use found::MAX_BYTES;
pub use shader::FileShader;

use crate::api::guard;
use crate::error::Result;
use crate::limits;
use found::Found;

/// Finds every shader in a file's bytes; there is at least one.
///
/// `given` fills in what the file does not say, and its registers replace the file's. `file_name` may hint at the
/// stage, where the code does not show it.
///
/// # Errors
/// If the file is damaged, holds something else, or is over a limit. Data that happens to decode gets a
/// [`FileShader::refusal`], and faults in the code itself are left for [`Shader::analyse`](crate::Shader::analyse).
pub fn read(bytes: &[u8], file_name: &str, given: &Facts) -> Result<Vec<FileShader>> {
    guard("read", || Ok(parse(bytes)?.into_iter().map(|found| infer::complete(found, file_name, given)).collect()))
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
