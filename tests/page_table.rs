//! Jobs through `run --page-table`, which starts from an empty table and fills it from the misses.
#![cfg(feature = "cli")]

mod common;

use common::{check_all, corpus, job_path, jobs_in, output_of, tools, wavelift};

fn run(names: &[String], flags: &str) {
    if tools::have_vulkan() {
        let flags = format!("--backend vulkan --page-table {flags}");
        check_all(names, |name| output_of(&mut wavelift("run", job_path(name), &flags)).map(drop));
    }
}

#[test]
fn a_sample_of_the_corpus() {
    let kernels = ["llvm/flat-list-w32", "llvm/bytes-shorts-w64", "llvm/global-atomics-w32", "llvm/const-table-w64"];
    run(&kernels.map(String::from), "--page-bits 12");
    // With the general key, a draw's buffers go by address too.
    run(&["stages/strips-w32".into()], "--general-key --best-way compute");
}

#[test]
#[ignore = "lavapipe takes minutes to compile these"]
fn the_whole_corpus() {
    let mut names = [corpus(), jobs_in(&["stages"])].concat();
    // Vulkan does not promise that workgroups which wait for each other run at once.
    names.retain(|name| name != "order/groups-that-wait");
    run(&names, "");
}
