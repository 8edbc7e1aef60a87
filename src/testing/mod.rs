//! The testers that make up their own inputs. `docs/testing.md` describes them.

mod differential;
#[cfg(feature = "files")]
mod fuzz;
