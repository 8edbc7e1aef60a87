//! Tells the kinds of ELF file apart.

mod file;
mod hsa;
mod image;
mod pal;
mod ps5;

use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use super::facts::Facts;
use super::found::{Found, bytes_at, refused, word_at};
use crate::error::Result;
use crate::guest::target::Target;
use crate::limits;
use file::{Elf, damaged};
use image::LoadedImage;

const OS_ABI_FIELD: usize = 7;
const MACHINE_FIELD: usize = 18;
const FLAGS_FIELD: usize = 48;
const EM_AMDGPU: u16 = 224;
const HSA: u8 = 64;
const PAL: u8 = 65;

pub fn read(bytes: &[u8]) -> Result<Vec<Found>> {
    let machine = bytes_at(bytes, MACHINE_FIELD).map(u16::from_le_bytes).ok_or_else(|| damaged("it is truncated"))?;
    if machine != EM_AMDGPU {
        return Err(refused("this ELF file is not for an AMD GPU", format_args!("it is for {}", processor(machine))));
    }
    let elf = Elf::parse(bytes).map_err(damaged)?;
    if let Some(text) = elf.section_by_name(".shader_text") {
        let header = elf.section_by_name(".shader_header").map(|header| header.data()).transpose().map_err(damaged)?;
        return Ok(vec![ps5::read(text.data().map_err(damaged)?, header)?]);
    }
    let target = target(word_at(bytes, FLAGS_FIELD).unwrap_or_default() as u8)?;
    let image = LoadedImage::load(&elf)?;
    let mut shaders = match bytes[OS_ABI_FIELD] {
        HSA => hsa::read(&elf, &image)?,
        PAL => pal::read(&elf, &image)?,
        _ => Vec::new(),
    };
    if shaders.is_empty() {
        shaders = functions(&elf, &image)?;
    }
    for shader in &mut shaders {
        shader.facts.target = target;
        shader.assumptions.extend(image.assumption.clone());
    }
    Ok(shaders)
}

fn processor(machine: u16) -> String {
    let name = match machine {
        3 | 62 => "an x86 processor",
        40 | 183 => "an Arm processor",
        20 | 21 => "a PowerPC processor",
        243 => "a RISC-V processor",
        190 => "an NVIDIA GPU (CUDA)",
        205 => "an Intel GPU",
        _ => return format!("machine {machine}"),
    };
    name.to_owned()
}

/// The target for the low byte of `e_flags`, unless that names no chip.
fn target(chip: u8) -> Result<Option<Target>> {
    #[rustfmt::skip]
    const OTHERS: &[(&str, &[(u8, &str)])] = &[
        ("GCN", &[
            (0x20, "600"), (0x21, "601"), (0x3a, "602"), (0x22, "700"), (0x23, "701"), (0x24, "702"), (0x25, "703"),
            (0x26, "704"), (0x3b, "705"), (0x28, "801"), (0x29, "802"), (0x2a, "803"), (0x3c, "805"), (0x2b, "810"),
            (0x2c, "900"), (0x2d, "902"), (0x2e, "904"), (0x2f, "906"), (0x31, "909"), (0x32, "90c"),
            (0x51, "9-generic"),
        ]),
        ("CDNA", &[(0x30, "908"), (0x3f, "90a"), (0x4c, "942"), (0x4f, "950"), (0x5f, "9-4-generic")]),
        ("RDNA1", &[(0x33, "1010"), (0x34, "1011"), (0x35, "1012"), (0x52, "10-1-generic")]),
        ("RDNA3", &[
            (0x41, "1100"), (0x46, "1101"), (0x47, "1102"), (0x44, "1103"), (0x43, "1150"), (0x4a, "1151"),
            (0x55, "1152"), (0x58, "1153"), (0x54, "11-generic"),
        ]),
        ("RDNA4", &[(0x48, "1200"), (0x4e, "1201"), (0x59, "12-generic")]),
    ];
    match chip {
        0 => Ok(None),
        0x42 => Ok(Some(Target::Gfx1013)),
        // gfx1030 to gfx1036, and gfx10-3-generic.
        0x36..=0x39 | 0x3d | 0x3e | 0x45 | 0x53 => Ok(Some(Target::Gfx1030)),
        _ => {
            let name = OTHERS.iter().find_map(|(family, chips)| {
                chips.iter().find(|(number, _)| *number == chip).map(|(_, name)| format!("gfx{name} ({family})"))
            });
            let name = name.unwrap_or_else(|| format!("chip {chip:#x}"));
            Err(refused(
                "this ELF file is for another AMD GPU than gfx1013 or gfx103x",
                format_args!("it is for {name}"),
            ))
        }
    }
}

/// The exported functions of a file that describes no shader, as an assembler's does; or else its code as a whole.
fn functions(elf: &Elf, image: &LoadedImage) -> Result<Vec<Found>> {
    let mut shaders = Vec::new();
    for symbol in elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_global()) {
        if let Some(entry) = image.place(&symbol) {
            shaders.push(image.shader(symbol.name().ok(), Facts { entry: Some(entry), ..Facts::default() }));
            limits::FILE_SHADERS.check(shaders.len())?;
        }
    }
    if shaders.is_empty() {
        let text = elf.sections().find(|section| section.kind() == SectionKind::Text && section.size() != 0);
        let entry =
            text.and_then(|text| image.start(text.index())).ok_or_else(|| refused("the ELF file has no code", ""))?;
        shaders.push(image.shader(None, Facts { entry: Some(entry), ..Facts::default() }));
    }
    Ok(shaders)
}
