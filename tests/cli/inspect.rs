//! What `inspect` shows, source positions, and help.

use std::fs;
use std::process::Stdio;

use crate::SAXPY;
use crate::common::{job_path, output_of, tools, wavelift};

#[test]
fn each_view_shows_its_subject() {
    let mut views = vec![
        (SAXPY, "cfg", "digraph"),
        (SAXPY, "narrowing", "narrowed"),
        ("llvm/wave-dpp-w64", "narrowing", "not narrowed: pc 0x"),
        ("aco/triangle-w32", "resources", "buffer (V#) from"),
        (SAXPY, "spirv --pcs", "OpLine"),
    ];
    if cfg!(target_arch = "x86_64") {
        views.extend([(SAXPY, "lir", "locate site="), (SAXPY, "x86", "vfmadd")]);
    }
    for (job, view, part) in views {
        let text = output_of(&mut wavelift("inspect", job_path(job), &format!("--show {view}"))).unwrap();
        assert!(text.contains(part), "no `{part}` in: {text}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_perf_map_names_guest_instructions() {
    if !wavelift::Engine::Avx2.is_supported() {
        return tools::skip("a processor with AVX2");
    }
    let mut child = wavelift("run", job_path(SAXPY), "--perf-map").stdout(Stdio::null()).spawn().unwrap();
    assert!(child.wait().unwrap().success());
    let path = format!("/tmp/perf-{}.map", child.id());
    let map = fs::read_to_string(&path).unwrap();
    fs::remove_file(path).unwrap();
    assert!(map.contains("global_store_dword"), "{map}");
}

#[test]
fn each_command_has_examples_and_completions() {
    let completions = output_of(&mut wavelift("completions", "bash", "")).unwrap();
    for command in ["run", "convert", "disasm", "inspect", "trace", "verify", "completions"] {
        assert!(output_of(&mut wavelift(command, "--help", "")).unwrap().contains("Examples:"), "{command}");
        assert!(completions.contains(command));
    }
}
