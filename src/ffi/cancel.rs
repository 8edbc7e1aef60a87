//! Stopping work on the CPU from another thread.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};

use super::arguments::{create, required};
use super::error::{WaveliftStatus, call};

/// A flag that stops work on the CPU for as long as it is set.
#[derive(Default)]
pub struct WaveliftCancel(pub(super) AtomicBool);

/// Makes a flag that is not set.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_cancel_new(out: Option<&mut MaybeUninit<Option<Box<WaveliftCancel>>>>) -> WaveliftStatus {
    call(|| create(out, || Ok(WaveliftCancel::default())))
}

/// Sets or clears the flag, from any thread.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_cancel_set(cancel: Option<&WaveliftCancel>, cancelled: bool) -> WaveliftStatus {
    call(|| {
        required(cancel, "cancel")?.0.store(cancelled, Ordering::Relaxed);
        Ok(())
    })
}

/// Frees a flag.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_cancel_free(cancel: Option<Box<WaveliftCancel>>) {
    drop(cancel);
}
