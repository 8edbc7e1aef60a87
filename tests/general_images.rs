//! Samplers that a module for the general key cannot take.
#![cfg(feature = "cli")]

mod common;

use common::{output_of, path, tools, wavelift};

#[test]
fn the_general_key_is_right_on_the_cpu_and_refused_by_name_on_vulkan() {
    for name in ["general-degamma", "general-mirror-border"] {
        let run = |flags| output_of(&mut wavelift("run", path("tests/data/general-key").join(name), flags));
        run("--backend cpu --general-key").unwrap();
        if tools::have_vulkan() {
            run("--backend vulkan").unwrap();
            let error = run("--backend vulkan --general-key").unwrap_err();
            assert!(error.contains("general key"), "{name}: {error}");
        }
    }
}
