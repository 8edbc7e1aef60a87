//! Raw dumps of machine code, and the files that are taken for them by mistake.

use super::facts::Facts;
use super::found::{Found, refused, word_at};
use crate::error::Result;
use crate::guest::target::Target;
use crate::isa::gfx10::S_CODE_END;

const TRAILER: &[u8] = b"barefoot";
const TRAILER_LENGTH_FIELD: usize = 0x14;
const METADATA: &[u8] = b"sl00";

const SIGNATURES: &[(&[u8], &str)] = &[
    (b"\x03\x02\x23\x07", "this is SPIR-V already, not RDNA2 machine code"),
    (b"\x07\x23\x02\x03", "this is SPIR-V already, not RDNA2 machine code"),
    (b"DXBC", "this is a Direct3D shader (DXBC or DXIL), not RDNA2 machine code"),
    (b"MTLB", "this is a Metal library, not RDNA2 machine code"),
    (b"BC\xc0\xde", "this is LLVM bitcode, not RDNA2 machine code"),
    (b"__CLANG_OFFLOAD_BUNDLE__", "this is a clang offload bundle; take its ELF out with clang-offload-bundler"),
    (b"\x89PNG", "this is a PNG picture, not a shader"),
    (b"PK\x03\x04", "this is a zip archive; unpack it first"),
    (b"7z\xbc\xaf\x27\x1c", "this is a 7z archive; unpack it first"),
    (b"\x1f\x8b\x08\x00", "this is a gzip archive; unpack it first"),
    (b"\x1f\x8b\x08\x08", "this is a gzip archive; unpack it first"),
];

fn find(bytes: &[u8], needle: &[u8]) -> Option<usize> {
    bytes.windows(needle.len()).position(|window| window == needle)
}

/// Fails, and says what the bytes are, if they are known to be something else.
pub fn refuse_foreign(bytes: &[u8]) -> Result<()> {
    let kind = match bytes {
        [] => "the file is empty",
        [0xff, 0x03, 0xeb, 0xbe, ..] if find(bytes, b"OrbShdr").is_some() => {
            "this is a PS4 (GCN) shader, and only RDNA2 is translated"
        }
        _ => match SIGNATURES.iter().find(|(signature, _)| bytes.starts_with(signature)) {
            Some(&(_, kind)) => kind,
            None => return Ok(()),
        },
    };
    Err(refused(kind, ""))
}

/// Takes the code, without the PS5's metadata and trailer if it has them.
pub fn read(bytes: &[u8]) -> Result<Found> {
    let Some(trailer) = find(bytes, TRAILER) else { return Ok(Found::bare(bytes, Facts::default())) };
    let length = word_at(bytes, trailer + TRAILER_LENGTH_FIELD).map_or(trailer, |length| length as usize);
    let Some(rest) = bytes[..trailer].get(length..) else {
        let detail = format!("it gives {length} bytes of code, but only {trailer} come before it");
        return Err(refused("the PS5 trailer does not fit the dump", detail));
    };
    // A trailer in the stray memory behind the code is another shader's, and its length says nothing.
    let is_padding = |word: &[u8]| word.iter().all(|&byte| byte == 0) || word == S_CODE_END.to_le_bytes();
    let ends_there = length > 0 && rest.chunks(4).find(|word| !is_padding(word)).is_none_or(|word| word == METADATA);
    let code = &bytes[..if ends_there { length } else { trailer }];
    Ok(Found::bare(code, Facts { target: Some(Target::Gfx1013), ..Facts::default() }))
}
