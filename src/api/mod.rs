//! The public API over the compiler and its back ends. No panic leaves it: each entry point goes through [`guard`].

mod analysis;
mod assembler;
mod batch;
pub mod create_info;
mod dependence;
mod descriptors;
mod fault;
pub mod inspect;
mod link;
mod module;
mod plan;
mod primitives;
mod program;
mod shader;
mod translate;

pub use batch::{Quad, Vertex};
pub use descriptors::{Compression, ImageDescriptor, LinearLevel, SamplerDescriptor};
pub use link::Linked;
pub use module::{Module, Obstacle};
pub use plan::{Action, Barrier, DrawPlan, DrawShaders, Pass, PassModule, Recording, RuledOut, Step};
pub use primitives::Primitives;
pub use program::{Dispatch, Engine, Program};
pub use shader::Shader;
#[cfg(feature = "job")]
pub(crate) use {
    assembler::fault_outside_shaders, batch::BLOCK_QUADS, batch::Blocks, batch::Kernel, batch::Waves, batch::Worker,
};
#[cfg(feature = "job")]
pub(crate) use {link::link_source, shader::OwnedSource};

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Error, Result};

/// Does work in the default float mode. As the last defence, it turns a panic, which is always a bug of ours, into an
/// error.
pub(crate) fn guard<T>(phase: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    #[cfg(target_arch = "x86_64")]
    let _floats = crate::x86::DefaultFloats::enter();
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::Internal { phase, detail: text.unwrap_or("a panic").to_owned() })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        let result: Result<()> = guard("test", || panic!("index {} is wrong", std::hint::black_box(7)));
        assert_eq!(result, Err(Error::Internal { phase: "test", detail: "index 7 is wrong".into() }));
    }
}
