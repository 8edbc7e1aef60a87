//! What tells one shader from another: its hash, its registers and its instructions.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use super::arguments::{array_mut, fill, give_text, required};
use super::error::{WaveliftStatus, call};
use super::shader::{WaveliftShader, WaveliftSource, read_source};
use crate::{Registers, Walk, disassemble};

/// A hash of 128 bits.
#[repr(C)]
pub struct WaveliftHash {
    /// Bits 63:0.
    pub low: u64,
    /// Bits 127:64.
    pub high: u64,
}

/// A hash of a shader's code and of the registers of its stage. It stays the same in one build of this library.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_shader_hash(
    shader: Option<&WaveliftShader>,
    out: Option<&mut MaybeUninit<WaveliftHash>>,
) -> WaveliftStatus {
    call(|| {
        let hash = required(shader, "shader")?.0.hash();
        required(out, "out")?.write(WaveliftHash { low: hash as u64, high: (hash >> 64) as u64 });
        Ok(())
    })
}

/// The addresses of the registers that a shader depends on, whether they were given or not. While those and its code
/// stay the same, it needs no new analysis. `length` gets their number. They are copied unless `capacity` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_shader_registers(
    shader: Option<&WaveliftShader>,
    addresses: *mut u32,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for the array until we return.
        let room = unsafe { array_mut(addresses, capacity, "addresses") }?;
        let registers = required(shader, "shader")?.0.registers();
        required(length, "length")?.write(registers.len());
        if capacity == 0 { Ok(()) } else { fill(room, registers.iter().map(|register| register.address())) }
    })
}

/// The instructions that control flow can reach, in LLVM's syntax. It takes a source, so that it also shows a shader
/// that is refused. `length` gets the bytes that the text takes, with the final NUL. It is copied unless `capacity` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_disassemble(
    source: *const WaveliftSource,
    text: *mut c_char,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> WaveliftStatus {
    // SAFETY: the caller vouches for the source and the room until we return.
    call(|| unsafe {
        let mut registers = Registers::new();
        let source = read_source(source, &mut registers)?;
        let listing = disassemble(source.code, Walk::From(source.entry), source.target, source.wave)?;
        give_text(listing.to_string(), text, capacity, length)
    })
}
