//! An ELF file's code and constants as they lie in memory, so that calls and `s_getpc_b64` find their targets.
//!
//! A linked file keeps its addresses. An unlinked one has its code first, so offsets agree with objdump's.

use std::sync::Arc;

use object::read::elf::SectionHeader;
use object::{LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol};
use object::{Relocation, RelocationFlags, RelocationTarget, SectionIndex, SectionKind};

use super::file::{Elf, damaged};
use crate::error::{Error, Result};
use crate::files::facts::{Assumption, Facts};
use crate::files::found::{Found, MAX_BYTES, refused, word_at};

const SHF_ALLOC: u64 = 2;
const SECTION_ALIGNMENT: u64 = 256;
const MAX_RELOCATIONS: usize = 1 << 20;

pub struct LoadedImage {
    pub bytes: Arc<[u8]>,
    pub assumption: Option<Assumption>,
    layout: SectionMap,
}

struct SectionMap {
    /// For each section that is loaded, its offset in the image and the address that its symbols count from.
    sections: Vec<Option<(u32, u64)>>,
}

impl SectionMap {
    fn place<'f>(&self, symbol: &impl ObjectSymbol<'f>) -> Option<u32> {
        let (start, address) = (*self.sections.get(symbol.section_index()?.0)?)?;
        start.checked_add(symbol.address().checked_sub(address)?.try_into().ok()?)
    }
}

impl LoadedImage {
    pub fn load(elf: &Elf) -> Result<Self> {
        let is_linked = elf.kind() != ObjectKind::Relocatable;
        let mut loaded: Vec<_> = elf
            .sections()
            .filter(|section| section.elf_section_header().sh_flags(LittleEndian).0 & SHF_ALLOC != 0)
            .filter(|section| !matches!(section.kind(), SectionKind::Note | SectionKind::Metadata))
            .collect();
        loaded.sort_by_key(|section| section.kind() != SectionKind::Text);
        let lowest = loaded.iter().map(ObjectSection::address).min().unwrap_or_default();
        // A file that is linked at a high address is moved down, so that the image does not start with a huge gap.
        let base = if lowest > MAX_BYTES as u64 / 64 { lowest & !(SECTION_ALIGNMENT - 1) } else { 0 };

        let mut layout = SectionMap { sections: vec![None; elf.elf_section_table().len()] };
        let mut bytes = Vec::new();
        let mut end = 0u64;
        let mut copied = 0;
        for section in &loaded {
            let data = section.data().map_err(damaged)?;
            let start = if is_linked { section.address() - base } else { end.next_multiple_of(SECTION_ALIGNMENT) };
            end = start.saturating_add(section.size());
            copied += data.len();
            if end.max(copied as u64) > MAX_BYTES as u64 {
                return Err(Error::Limit { what: "bytes of loaded ELF sections", limit: MAX_BYTES as u64 });
            }
            if !data.is_empty() {
                bytes.resize(bytes.len().max(end as usize), 0);
                bytes[start as usize..][..data.len()].copy_from_slice(data);
            }
            layout.sections[section.index().0] = Some((start as u32, if is_linked { section.address() } else { 0 }));
        }

        let mut is_absolute = false;
        let mut count = 0;
        for section in loaded.iter().filter(|_| !is_linked) {
            let start = layout.sections[section.index().0].map_or(0, |(start, _)| start);
            for (offset, relocation) in section.relocations() {
                count += 1;
                if count > MAX_RELOCATIONS {
                    return Err(Error::Limit { what: "relocations", limit: MAX_RELOCATIONS as u64 });
                }
                let place = u64::from(start).saturating_add(offset).min(MAX_BYTES as u64) as usize;
                is_absolute |= relocate(&mut bytes, place, &relocation, elf, &layout)?;
            }
        }
        let text = "The file is loaded at address 0, since it holds absolute addresses of its own parts.";
        let assumption = is_absolute.then(|| Assumption { text: text.to_owned(), setting: None });
        Ok(Self { bytes: bytes.into(), assumption, layout })
    }

    /// Where a section starts, if it is loaded.
    pub fn start(&self, section: SectionIndex) -> Option<u32> {
        Some((*self.layout.sections.get(section.0)?)?.0)
    }

    /// Where a symbol lies, if it is in a section that is loaded.
    pub fn place<'f>(&self, symbol: &impl ObjectSymbol<'f>) -> Option<u32> {
        self.layout.place(symbol)
    }

    pub fn shader(&self, name: Option<&str>, facts: Facts) -> Found {
        let name = name.map(|name| name.chars().take(1024).collect());
        Found { name, ..Found::new(Arc::clone(&self.bytes), facts) }
    }
}

/// Applies a relocation, and says whether its result depends on where the image is loaded.
fn relocate(bytes: &mut [u8], place: usize, relocation: &Relocation, elf: &Elf, layout: &SectionMap) -> Result<bool> {
    let RelocationFlags::Elf { r_type } = relocation.flags() else { return Ok(false) };
    let symbol = match relocation.target() {
        RelocationTarget::Symbol(index) => Some(elf.symbol_by_index(index).map_err(damaged)?),
        _ => None,
    };
    let unlinked = || {
        let name = symbol.as_ref().and_then(|symbol| symbol.name().ok()).unwrap_or_default().escape_debug();
        refused("the ELF file must be linked first", format_args!("it has relocation {} of `{name}`", r_type.0))
    };
    // Whether it counts from its own place, and the first and the number of the bytes that it keeps.
    let (is_relative, first, length) = match r_type.0 {
        0 => return Ok(false),
        1 | 6 => (false, 0, 4), // ABS32_LO, ABS32
        2 => (false, 4, 4),     // ABS32_HI
        3 => (false, 0, 8),     // ABS64
        4 | 10 => (true, 0, 4), // REL32, REL32_LO
        5 => (true, 0, 8),      // REL64
        11 => (true, 4, 4),     // REL32_HI
        _ => return Err(unlinked()),
    };
    let target = symbol.as_ref().and_then(|symbol| layout.place(symbol)).ok_or_else(unlinked)?;
    let stored = word_at(bytes, place).filter(|_| relocation.has_implicit_addend()).unwrap_or_default();
    let addend = relocation.addend().wrapping_add((stored as i32).into());
    let value = i64::from(target).wrapping_add(addend).wrapping_sub(if is_relative { place as i64 } else { 0 });
    let field = bytes.get_mut(place..place + length).ok_or_else(|| damaged("a relocation lies outside its section"))?;
    field.copy_from_slice(&value.to_le_bytes()[first..first + length]);
    Ok(!is_relative)
}
