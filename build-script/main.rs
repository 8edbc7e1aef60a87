//! What the library needs worked out before it is compiled.

#[path = "../src/x86/emit/form.rs"]
#[expect(dead_code, reason = "forms are only printed here")]
mod form;
mod source_hash;
mod x86_forms;

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-env=WAVELIFT_SOURCE_HASH={:016x}", source_hash::hash()?);
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("forms.rs"), x86_forms::table())?)
}
