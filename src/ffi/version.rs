//! The library's version. The header gets its own from `tests/header.rs`.

use std::ffi::c_char;

/// The library's version, such as `1.2.3`. That of this header is `WAVELIFT_VERSION`.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
