//! The C interface, over the public API. `include/wavelift.h` is generated from these files, comments included.
//!
//! No panic leaves a function, since each fallible one runs in `error::call`. A pointer that may only be null or valid
//! is an `Option` of a reference or a box, which C sees as a plain pointer. Enumerations are integers, so that a wrong
//! value is an error and not undefined behaviour. The contract of every `unsafe` function is the header's opening
//! comment: pointers are valid for what their descriptions say.
#![allow(unsafe_code, clippy::missing_safety_doc)]
#![allow(dead_code, reason = "only C reads the constants")]

// The header declares things in this order. The blank lines keep rustfmt from sorting them.
mod arguments;
mod error;

mod version;

mod shader;

mod identity;

mod memory;

mod resources;

mod descriptors;

mod fixed;
mod layout;

mod profile;

#[cfg(feature = "device")]
mod device;

mod views;

mod options;

mod module;

mod faults;

mod reflection;

mod bindings;

mod create_info;

mod regions;

mod assembly;

mod plan;

mod recording;

mod cache;

mod program;

mod cancel;

mod batch;

mod primitives;

#[cfg(feature = "job")]
mod capture;

mod log;

#[cfg(all(test, feature = "ffi"))]
mod tests;
