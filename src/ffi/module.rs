//! SPIR-V modules. A module's handle is a counted reference, so a cache can give it out again.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::arguments::{array_mut, fill, give_text, required};
use super::error::{WaveliftStatus, call};
use super::options::{WaveliftSpirvOptions, read_options};
use super::resources::{WaveliftLaunch, WaveliftResolved, read_launch};
use super::shader::WaveliftShader;
use crate::{Module, Result};

/// A SPIR-V module, and what a pipeline needs around it. Threads may share it.
pub struct WaveliftModule {
    _opaque: [u8; 0],
}

/// Gives the caller a reference to a module, or null if there is none.
pub(super) fn give_module(
    out: Option<&mut MaybeUninit<*const WaveliftModule>>,
    make: impl FnOnce() -> Result<Arc<Module>>,
) -> Result<()> {
    let out = required(out, "out")?.write(std::ptr::null());
    *out = Arc::into_raw(make()?).cast();
    Ok(())
}

/// # Safety
/// `module` is null, or came from `give_module` or a plan and is not freed during `'m`.
pub(super) unsafe fn borrow<'m>(module: *const WaveliftModule) -> Result<&'m Module> {
    // SAFETY: such a pointer is to a live `Module`.
    required(unsafe { module.cast::<Module>().as_ref() }, "module")
}

/// Translates a shader to SPIR-V, for the key that `resolved` holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_shader_emit(
    shader: Option<&WaveliftShader>,
    resolved: Option<&WaveliftResolved>,
    options: *const WaveliftSpirvOptions,
    out: Option<&mut MaybeUninit<*const WaveliftModule>>,
) -> WaveliftStatus {
    let emit = || {
        // SAFETY: the caller vouches for the options until we return.
        let options = unsafe { read_options(options) }?;
        required(shader, "shader")?.0.emit(required(resolved, "resolved")?.0.key(), &options).map(Arc::new)
    };
    call(|| give_module(out, emit))
}

/// The dwords that a module reads in one dispatch or draw: first its `push_constant_words`, and then its
/// `overflow_words`. `capacity` counts the dwords at `words`. It allocates nothing.
///
/// It fails if the module is not right for this use: if `resolved` was never resolved or comes from another shader, key
/// or launch, or if a module for the general key cannot take one of the images or samplers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_module_runtime_words(
    module: *const WaveliftModule,
    launch: *const WaveliftLaunch,
    resolved: Option<&WaveliftResolved>,
    words: *mut u32,
    capacity: usize,
) -> WaveliftStatus {
    // SAFETY: the caller vouches for all three until we return.
    call(|| unsafe { give_runtime_words(module, launch, resolved, &[], words, capacity) })
}

/// Gives a module's push constants and overflow words. `draw` holds those that only a step of a draw has.
///
/// # Safety
/// Unless they are null, the module and the launch are valid, and `words` has room for `capacity` dwords.
pub(super) unsafe fn give_runtime_words(
    module: *const WaveliftModule,
    launch: *const WaveliftLaunch,
    resolved: Option<&WaveliftResolved>,
    draw: &[u32],
    words: *mut u32,
    capacity: usize,
) -> Result<()> {
    // SAFETY: as the caller says.
    let (module, launch, room) =
        unsafe { (borrow(module)?, read_launch(launch)?, array_mut(words, capacity, "words")?) };
    fill(room, module.runtime_words(&launch, &required(resolved, "resolved")?.0, draw)?)
}

/// The whole reflection as JSON, with every assumption made. `length` gets the
/// bytes that it takes, with the final NUL. It is copied unless `capacity` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_module_json(
    module: *const WaveliftModule,
    text: *mut c_char,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> WaveliftStatus {
    // SAFETY: the caller vouches for the module and the room until we return.
    call(|| unsafe { give_text(borrow(module)?.to_json(), text, capacity, length) })
}

/// Gives up one reference to a module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_module_free(module: *const WaveliftModule) {
    if !module.is_null() {
        // SAFETY: it came from `Arc::into_raw` in `give_module`, and the caller gives up that reference.
        drop(unsafe { Arc::from_raw(module.cast::<Module>()) });
    }
}
