//! HSA code objects, as clang writes them: a descriptor `NAME.kd` for each kernel.

use std::collections::HashMap;

use object::{Object, ObjectSymbol};
use rmpv::Value;

use super::file::{self, Elf, damaged};
use super::image::LoadedImage;
use crate::error::Result;
use crate::files::facts::Facts;
use crate::files::found::{Found, bytes_at, wave_size, word_at};
use crate::guest::registers::{Register, Registers};
use crate::guest::target::Stage;
use crate::limits;

pub fn read(elf: &Elf, image: &LoadedImage) -> Result<Vec<Found>> {
    let metadata = file::metadata(elf)?;
    let listed = metadata["amdhsa.kernels"].as_array().into_iter().flatten();
    let listed: HashMap<&str, &Value> =
        listed.filter_map(|kernel| Some((kernel[".symbol"].as_str()?, kernel))).collect();
    let symbols = if elf.symbol_table().is_some() { elf.symbols() } else { elf.dynamic_symbols() };
    let mut kernels = Vec::new();
    for symbol in symbols {
        let Ok(full_name) = symbol.name() else { continue };
        let (Some(name), Some(place)) = (full_name.strip_suffix(".kd"), image.place(&symbol)) else { continue };
        let facts = describe(&image.bytes, place, listed.get(full_name).copied().unwrap_or(&Value::Nil));
        let facts = facts.ok_or_else(|| damaged(format_args!("`{}` points outside it", full_name.escape_debug())))?;
        kernels.push(image.shader(Some(name), facts));
        limits::FILE_SHADERS.check(kernels.len())?;
    }
    kernels.sort_by_key(|kernel| kernel.facts.entry);
    Ok(kernels)
}

/// What the descriptor at `place` and the kernel's metadata say.
fn describe(image: &[u8], place: u32, metadata: &Value) -> Option<Facts> {
    const WAVE_32: u32 = 1 << 10;
    const DYNAMIC_STACK: u32 = 1 << 11;
    let descriptor: [u8; 64] = bytes_at(image, place as usize)?;
    let word = |offset| word_at(&descriptor, offset).unwrap_or_default();
    let entry = i64::from_le_bytes(bytes_at(&descriptor, 16)?).checked_add(place.into())?;
    let properties = word(56);
    let mut arguments = metadata[".args"].as_array().into_iter().flatten();
    let has_dynamic_lds = arguments.any(|argument| {
        matches!(argument[".value_kind"].as_str(), Some("dynamic_shared_pointer" | "hidden_dynamic_lds_size"))
    });
    Some(Facts {
        stage: Some(Stage::Compute),
        wave_size: Some(wave_size(properties & WAVE_32 != 0)),
        entry: Some(u32::try_from(entry).ok().filter(|&entry| (entry as usize) < image.len())?),
        workgroup_size: file::dimensions(&metadata[".reqd_workgroup_size"]),
        // HIP's `extern __shared__` arrays leave no trace but a size of 0.
        lds_bytes: Some(word(0)).filter(|&bytes| bytes != 0 && !has_dynamic_lds),
        scratch_bytes: (properties & DYNAMIC_STACK == 0).then(|| word(4)),
        registers: Registers::from_iter([
            (Register::ComputePgmRsrc3, word(44)),
            (Register::ComputePgmRsrc1, word(48)),
            (Register::ComputePgmRsrc2, word(52)),
        ]),
        ..Facts::default()
    })
}
