//! An ELF file, and the metadata in its notes.

use object::LittleEndian;
use object::read::elf::{ElfFile64, SectionHeader};
use rmpv::Value;

use crate::error::{Error, Result};
use crate::files::found::refused;
use crate::limits;

pub type Elf<'f> = ElfFile64<'f, LittleEndian>;

pub fn damaged(detail: impl ToString) -> Error {
    refused("the ELF file is damaged", detail)
}

/// The MessagePack document in the file's note, or nil.
pub fn metadata(elf: &Elf) -> Result<Value> {
    const NT_AMDGPU_METADATA: u32 = 32;
    const MAX_DEPTH: usize = 64;
    let mut searched = 0;
    for section in elf.elf_section_table().iter() {
        let Some(mut notes) = section.notes(LittleEndian, elf.data()).map_err(damaged)? else { continue };
        searched += section.sh_size(LittleEndian) as usize;
        limits::NOTE_BYTES.check(searched)?;
        while let Some(note) = notes.next().map_err(damaged)? {
            if note.name().starts_with(b"AMD") && note.n_type(LittleEndian).0 == NT_AMDGPU_METADATA {
                return rmpv::decode::read_value_with_max_depth(&mut note.desc(), MAX_DEPTH)
                    .map_err(|error| damaged(format_args!("its metadata is not MessagePack: {error}")));
            }
        }
    }
    Ok(Value::Nil)
}

/// A number or a flag of the metadata.
pub fn number(value: &Value) -> Option<u32> {
    value.as_bool().map(u32::from).or_else(|| value.as_u64()?.try_into().ok())
}

/// A workgroup's size in the metadata.
pub fn dimensions(value: &Value) -> Option<[u32; 3]> {
    Some([number(&value[0]).filter(|&x| x != 0)?, number(&value[1])?, number(&value[2])?])
}
