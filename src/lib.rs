//! Recompiles AMD RDNA2 shader machine code to SPIR-V and x86-64.
#![allow(dead_code)]

mod entity;
mod error;
mod target;

pub use error::{Error, Fault, FaultKind, Result};
pub use target::{Stage, Target, WaveSize};
