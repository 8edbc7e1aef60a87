//! The jobs in `shaders/host-floats`, which host floats must get as right as exact ones do.
#![cfg(feature = "cli")]

mod common;

use std::fs;

use common::{check_all, job_path, output_of, tools, wavelift};
use wavelift::Note;

fn run_all(flags: &str) {
    let folders = fs::read_dir(job_path("host-floats")).unwrap().map(|entry| entry.unwrap().path());
    let jobs = folders.filter(|folder| folder.is_dir());
    let names: Vec<_> = jobs.map(|job| format!("host-floats/{}", job.file_name().unwrap().display())).collect();
    check_all(&names, |name| output_of(&mut wavelift("run", job_path(name), flags)).map(drop));
}

#[test]
fn on_the_processor() {
    run_all("--backend interp");
    run_all("--backend cpu");
}

#[test]
fn on_vulkan() {
    if tools::have_vulkan() {
        run_all("--backend vulkan --float exact");
        run_all("--backend vulkan --float host");
        run_all("--backend vulkan --float host --set exact_division=false --set rdna_functions=true");
    }
}

#[test]
fn notes_that_only_stored_reflections_have_still_open() {
    let stored = r#"[
        "Helper pixels write no memory, even where the guest has them in EXEC.",
        "A gather's offsets are assumed to lie within the host's limits, which may be as narrow as -8 to 7.",
        "A colour that the guest packs to f16 only to export it keeps its f32 precision and range."
    ]"#;
    let notes: Vec<Note> = serde_json::from_str(stored).unwrap();
    assert_eq!(notes, [Note::HelperStores, Note::GatherOffsets, Note::WholeColors]);
}
