//! Listings of machine code.

use std::collections::BTreeMap;
use std::fmt;

use super::Instruction;
use super::assembly::AssemblyText;
use crate::error::Error;

/// Disassembled code. It prints as one instruction per line in LLVM's syntax, with the offset and the words after `//`.
#[derive(Debug, Clone)]
pub struct Listing<'a> {
    code: &'a [u8],
    lines: BTreeMap<u32, Result<Instruction, Error>>,
}

impl<'a> Listing<'a> {
    pub(crate) fn new(code: &'a [u8], lines: BTreeMap<u32, Result<Instruction, Error>>) -> Self {
        Self { code, lines }
    }

    /// Why words did not decode, in the order of their offsets. The listing shows each such word as `.long`.
    pub fn errors(&self) -> impl Iterator<Item = &Error> {
        self.lines.values().filter_map(|line| line.as_ref().err())
    }

    /// All of the code as source that `llvm-mc` assembles back to the same bytes, for the same target and wave size.
    /// Branches, and additions to the pc, use labels whose names start with `prefix`. Words that are not in the listing,
    /// or that LLVM would refuse or encode otherwise, are data.
    pub fn with_labels<'l>(&'l self, prefix: &'l str) -> impl fmt::Display + 'l {
        let instructions = self.lines.iter().filter_map(|(&pc, line)| Some((pc, line.as_ref().ok()?)));
        AssemblyText::new(self.code, instructions.collect(), prefix)
    }

    /// Each line's offset and its text.
    pub fn lines(&self) -> impl Iterator<Item = (u32, String)> {
        self.lines.iter().filter_map(|(&pc, line)| {
            let words = self.code.get(pc as usize..).unwrap_or_default().as_chunks().0;
            let (text, dwords) = match line {
                Ok(instruction) => (instruction.to_string(), instruction.size / 4),
                Err(_) => (format!(".long {:#010x}", u32::from_le_bytes(*words.first()?)), 1),
            };
            let words = words[..dwords.into()].iter().map(|&word| format!(" {:08X}", u32::from_le_bytes(word)));
            Some((pc, format!("{text:58} // {pc:012X}:{}", String::from_iter(words))))
        })
    }
}

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().try_for_each(|(_, line)| writeln!(f, "{line}"))
    }
}
