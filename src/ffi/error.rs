//! Statuses, and each thread's last error.

use std::cell::RefCell;
use std::ffi::{CString, c_char};

use crate::api::guard;
use crate::{Error, FaultKind, Result};

/// What a call gave. Later versions may add values; all but `WAVELIFT_OK` are failures.
pub type WaveliftStatus = u32;
/// Success.
pub const WAVELIFT_OK: WaveliftStatus = 0;
/// An argument is null or out of range, or does not fit the others.
pub const WAVELIFT_ERROR_ARGUMENT: WaveliftStatus = 1;
/// The machine code or the registers are not valid.
pub const WAVELIFT_ERROR_INVALID_SHADER: WaveliftStatus = 2;
/// The shader is valid, but has no exact translation.
pub const WAVELIFT_ERROR_UNSUPPORTED: WaveliftStatus = 3;
/// The host lacks something that the shader needs.
pub const WAVELIFT_ERROR_HOST_LACKS: WaveliftStatus = 4;
/// The input is over a documented limit.
pub const WAVELIFT_ERROR_LIMIT: WaveliftStatus = 5;
/// Guest code faulted.
pub const WAVELIFT_ERROR_FAULT: WaveliftStatus = 6;
/// Guest code ran out of time, or was cancelled.
pub const WAVELIFT_ERROR_CANCELLED: WaveliftStatus = 7;
/// The file system or Vulkan failed.
pub const WAVELIFT_ERROR_SYSTEM: WaveliftStatus = 8;
/// A bug in wavelift.
pub const WAVELIFT_ERROR_INTERNAL: WaveliftStatus = 9;

/// Stands for a guest pc where there is none.
pub const WAVELIFT_NO_PC: u32 = 0xffff_ffff;

/// Why a call failed.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct WaveliftError {
    /// What the call returned.
    pub status: WaveliftStatus,
    /// The byte offset of the guest instruction that it is about, or `WAVELIFT_NO_PC`.
    pub pc: u32,
    /// The cause and its place, in UTF-8. Never null.
    pub message: *const c_char,
}

const NO_ERROR: WaveliftError = WaveliftError { status: WAVELIFT_OK, pc: WAVELIFT_NO_PC, message: c"".as_ptr() };

thread_local! {
    /// The error, and the owner of its message.
    static LAST: RefCell<(WaveliftError, Option<CString>)> = const { RefCell::new((NO_ERROR, None)) };
}

/// Why this thread's last failed call failed. The message stays valid until the next failure on this thread.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_last_error() -> WaveliftError {
    LAST.try_with(|last| last.borrow().0).unwrap_or(NO_ERROR)
}

/// The body of each fallible function.
pub(super) fn call(work: impl FnOnce() -> Result<()>) -> WaveliftStatus {
    let Err(error) = guard("the C interface", work) else { return WAVELIFT_OK };
    let status = status_of(&error);
    let pc = error.pc().unwrap_or(WAVELIFT_NO_PC);
    let text = c_string(error.to_string());
    // This fails only while the thread is ending.
    let _ = LAST.try_with(|last| last.replace((WaveliftError { status, pc, message: text.as_ptr() }, Some(text))));
    status
}

fn status_of(error: &Error) -> WaveliftStatus {
    match error {
        Error::Usage { .. } | Error::Overlap { .. } => WAVELIFT_ERROR_ARGUMENT,
        Error::Unsupported { .. } => WAVELIFT_ERROR_UNSUPPORTED,
        Error::HostLacks { .. } => WAVELIFT_ERROR_HOST_LACKS,
        Error::Limit { .. } => WAVELIFT_ERROR_LIMIT,
        Error::Fault(fault) if fault.kind == FaultKind::Cancelled => WAVELIFT_ERROR_CANCELLED,
        Error::Fault(_) => WAVELIFT_ERROR_FAULT,
        Error::Io { .. } | Error::Job { .. } | Error::Vulkan { .. } => WAVELIFT_ERROR_SYSTEM,
        Error::Internal { .. } => WAVELIFT_ERROR_INTERNAL,
        _ => WAVELIFT_ERROR_INVALID_SHADER,
    }
}

pub(super) fn c_string(text: String) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}
