//! The promises of `docs/reliability.md`, and the debugging commands of `docs/debugging.md`.
#![cfg(all(feature = "cli", unix))]

mod capture;
mod commands;
#[path = "../common/mod.rs"]
mod common;
