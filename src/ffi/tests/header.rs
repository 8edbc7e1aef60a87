//! Generates `include/wavelift.h`.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use crate::Register;

/// Where `cbindgen.toml` leaves room for the constants that cbindgen cannot see.
const PLACE: &str = "// CONSTANTS\n";

fn constants() -> String {
    let mut text =
        format!("// The version of this header.\n#define WAVELIFT_VERSION \"{}\"\n", env!("CARGO_PKG_VERSION"));
    let parts = [env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR"), env!("CARGO_PKG_VERSION_PATCH")];
    for (name, number) in ["MAJOR", "MINOR", "PATCH"].into_iter().zip(parts) {
        writeln!(text, "#define WAVELIFT_VERSION_{name} {number}").unwrap();
    }
    text += "\n// The address of each register that wavelift reads, for a `WaveliftRegister`. docs/registers.md has their fields.\n";
    let mut registers = Register::ALL.to_vec();
    registers.sort_by_key(|register| register.address());
    for register in registers {
        writeln!(text, "#define WAVELIFT_REG_{register} {:#x}", register.address()).unwrap();
    }
    text
}

#[test]
fn the_header_is_current() {
    if !crate::test_tools::have_program("cbindgen") {
        return;
    }
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let arguments = ["--quiet", "--config", "src/ffi/cbindgen.toml", "src/ffi/mod.rs"];
    let output = Command::new("cbindgen").args(arguments).current_dir(root).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let header = String::from_utf8(output.stdout).unwrap().replace(PLACE, &constants());
    let path = root.join("include/wavelift.h");
    if std::env::var_os("UPDATE_GOLDEN").is_some_and(|value| value == "1") {
        std::fs::write(&path, &header).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap().lines().eq(header.lines());
    assert!(is_current, "include/wavelift.h is stale: run the tests with UPDATE_GOLDEN=1");
}

#[test]
fn the_cpp_wrapper_frees_every_kind_of_object() {
    let wrapper = include_str!("../../../include/wavelift.hpp");
    let functions = include_str!("../../../include/wavelift.h").lines().filter_map(|line| line.strip_prefix("void "));
    let names = functions.filter_map(|function| function.split('(').next()).filter(|name| name.ends_with("_free"));
    let (freed, missing): (Vec<_>, Vec<_>) = names.partition(|name| wrapper.contains(name));
    assert!(!freed.is_empty() && missing.is_empty(), "`Free` in include/wavelift.hpp lacks {missing:?}");
}
