//! The text of a few small shaders at each stage. `UPDATE_GOLDEN=1 cargo test --test golden` rewrites `tests/golden/`.
#![cfg(feature = "cli")]

mod common;

use std::{env, fs};

use common::{check_all, job_path, output_of, path, wavelift};

/// A narrowed kernel, a kernel whose lanes exchange values, and a draw.
const JOBS: [&str; 3] = ["llvm/saxpy-w64", "asm/lds-lockstep-w64", "aco/triangle-w32"];

fn compare(extension: &str, subcommand: &str, flags: &str) {
    check_all(&JOBS.map(String::from), |name| {
        let got = output_of(&mut wavelift(subcommand, job_path(name), flags))?;
        let file = path("tests/golden").join(job_path(name).file_name().unwrap()).with_extension(extension);
        if env::var_os("UPDATE_GOLDEN").is_some_and(|value| value == "1") {
            return fs::write(&file, got).map_err(|error| error.to_string());
        }
        let want = fs::read_to_string(&file).map_err(|error| format!("{}: {error}", file.display()))?;
        if got.lines().eq(want.lines()) {
            return Ok(());
        }
        let same = got.lines().zip(want.lines()).take_while(|(got, want)| got == want).count();
        let [got, want] = [&got, &want].map(|text| text.lines().nth(same).unwrap_or("(the end)"));
        Err(format!(
            "{}:{}\n   got: {got}\n  want: {want}\nIf that is intended, run the test again with UPDATE_GOLDEN=1.",
            file.display(),
            same + 1
        ))
    });
}

#[test]
fn disassembly() {
    compare("s", "disasm", "");
}

#[test]
fn ir() {
    compare("ir", "inspect", "--show ir --pcs");
}

#[test]
fn spirv() {
    compare("spvasm", "inspect", "--show spirv");
}

#[test]
fn reflection() {
    compare("reflection", "inspect", "--show reflection");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn avx512() {
    compare("avx512", "inspect", "--show x86 --isa avx512");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn avx2() {
    compare("avx2", "inspect", "--show x86 --isa avx2");
}
