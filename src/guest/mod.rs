//! What the embedder gives: a shader's code and registers, the values that it starts with, and its memory.

pub mod assembly;
pub mod clipping;
pub mod code;
pub mod draw_sgprs;
pub mod grid;
pub mod group;
pub mod launch;
pub mod memory;
pub mod regions;
pub mod registers;
pub mod residents;
pub mod source;
pub mod target;
pub mod tessellation;
