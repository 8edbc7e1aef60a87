//! The command line as its users call it: exit statuses, messages, files and JSON.
#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
mod debugging;
mod files;
mod hex;
mod inspect;
mod labels;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod page;
mod refusals;
mod stages;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use common::{job_path, load, output_of, wavelift};
use serde_json::Value;
use tempfile::{TempDir, tempdir};
use wavelift::job::{Job, Work};

const SAXPY: &str = "llvm/saxpy-w64";
const S_NOP: u32 = 0xbf80_0000;
const S_ENDPGM: u32 = 0xbf81_0000;
const CPU_BACKENDS: [&str; 3] = ["--backend interp", "--backend interp --optimized", "--backend cpu"];

/// Checks the exit status, and that standard error has each of `parts`. Returns standard output.
#[track_caller]
fn expect_failure(command: &mut Command, status: i32, parts: &[&str]) -> String {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{command:?}: {message}");
    assert!(!message.contains("panicked"), "{message}");
    for part in parts {
        assert!(message.contains(part), "{command:?}: no `{part}` in: {message}");
    }
    String::from_utf8(output.stdout).unwrap()
}

fn saved(job: &Job) -> TempDir {
    let folder = tempdir().unwrap();
    job.save(folder.path()).unwrap();
    folder
}

fn job_with_code(words: &[u32]) -> TempDir {
    let mut job = load(SAXPY);
    let Work::Dispatch(dispatch) = &mut job.work else { unreachable!() };
    dispatch.shader.code = bytemuck::cast_slice(words).to_vec();
    job.expectations.clear();
    saved(&job)
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn files_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| file.unwrap().file_name().display().to_string()).collect();
    names.sort();
    names
}

/// Each command refuses the code with a message that has `parts`, and `convert` writes nothing.
fn expect_refused(words: &[u32], parts: &[&str]) {
    let (job, out) = (job_with_code(words), tempdir().unwrap());
    for backend in CPU_BACKENDS {
        assert_eq!(expect_failure(&mut wavelift("run", job.path(), backend), 1, parts), "");
    }
    for input in [job.path(), &job.path().join("code/compute.bin")] {
        expect_failure(&mut wavelift("disasm", input, ""), 1, parts);
        expect_failure(&mut wavelift("inspect", input, ""), 1, parts);
        expect_failure(wavelift("convert", input, "--out").arg(out.path()), 1, parts);
    }
    assert_eq!(files_in(out.path()), [""; 0]);
}

#[test]
fn an_unknown_opcode_is_named_with_its_pc() {
    expect_refused(&[S_NOP, S_NOP, 0xffff_ffff, S_ENDPGM], &["unknown opcode", "pc 0x8", "0xffffffff"]);
}

#[test]
fn truncated_code_is_named_with_its_pc() {
    let move_without_its_literal = 0x7e00_02ff;
    expect_refused(&[S_NOP, move_without_its_literal], &["truncated", "pc 0x4"]);
}

#[test]
fn a_wrong_job_file_is_named_with_its_line() {
    let folder = saved(&load(SAXPY));
    let file = folder.path().join("job.toml");
    let text = fs::read_to_string(&file).unwrap();
    let line = text.lines().position(|line| line.starts_with("wave_size")).unwrap() + 1;
    fs::write(&file, text.replace("wave_size = 64", "wave_size = 48")).unwrap();
    for subcommand in ["run", "disasm", "inspect"] {
        expect_failure(&mut wavelift(subcommand, &file, ""), 1, &["job.toml", &format!("line {line}"), "32 or 64"]);
    }
}

#[test]
fn a_missing_input_is_named() {
    let missing = tempdir().unwrap().path().join("absent");
    for subcommand in ["run", "disasm", "inspect"] {
        expect_failure(&mut wavelift(subcommand, &missing, ""), 1, &["absent", "cannot read"]);
    }
}

#[test]
fn an_access_outside_memory_is_named_with_its_instruction_and_address() {
    let mut job = load(SAXPY);
    let x = job.regions.iter_mut().find(|region| region.name == "x").unwrap();
    x.bytes.truncate(4 * 999);
    let address = format!("{:#x}", x.address + 4 * 999);
    let folder = saved(&job);
    for backend in CPU_BACKENDS {
        let parts = ["pc 0x", "`global_load_dword ", "outside guest memory", &address];
        let report = json(&expect_failure(wavelift("run", folder.path(), backend).arg("--json"), 1, &parts));
        assert_eq!(report["passed"], false);
        assert!(report["error"]["pc"].is_u64(), "{report}");
    }
}

#[test]
fn an_endless_loop_times_out() {
    let branch_to_itself = 0xbf82_ffff;
    let job = job_with_code(&[S_NOP, branch_to_itself]);
    for backend in CPU_BACKENDS {
        // The time must not be up before the loop is reached, even on a busy machine.
        expect_failure(wavelift("run", job.path(), backend).args(["--timeout", "0.5"]), 1, &["timed out", "pc 0x4"]);
    }
}

#[test]
fn wrong_usage_has_status_2() {
    for flags in ["--backend gpu", "--threads 0", "--repeat 0", "--timeout 0", "--timeout nan", "--isa sse", "--what"] {
        expect_failure(&mut wavelift("run", job_path(SAXPY), flags), 2, &["error"]);
    }
    for flags in ["", "--out x --subgroup-size 12", "--out x --wave-size 16", "--out x --profile voodoo"] {
        expect_failure(&mut wavelift("convert", job_path(SAXPY), flags), 2, &["error"]);
    }
}

#[test]
fn an_unmet_expectation_fails_and_still_writes_the_regions() {
    let mut job = load(SAXPY);
    let right = job.expectations[0].bytes.clone();
    job.expectations[0].bytes[8..12].copy_from_slice(&1e30_f32.to_le_bytes());
    let (folder, out) = (saved(&job), tempdir().unwrap());
    expect_failure(wavelift("run", folder.path(), "--out").arg(out.path()), 1, &["region `y`", "element 2"]);
    assert_eq!(files_in(out.path()), ["kernarg.bin", "x.bin", "y.bin"]);
    assert_eq!(fs::read(out.path().join("y.bin")).unwrap(), right);
}

/// saxpy adds to its own output, so it passes only if each run starts afresh.
#[test]
fn each_repeat_starts_from_the_initial_memory() {
    let report = json(&output_of(&mut wavelift("run", job_path(SAXPY).join("job.toml"), "--repeat 3 --json")).unwrap());
    assert_eq!(report["passed"], true);
    assert_eq!(report["run_seconds"].as_array().unwrap().len(), 3);
    assert!(report["compile_seconds"].as_f64().unwrap() > 0.0);
}

#[test]
fn with_no_vulkan_driver_it_says_what_to_install() {
    let mut command = wavelift("run", job_path(SAXPY), "--backend vulkan");
    command.env("VK_DRIVER_FILES", tempdir().unwrap().path().join("absent.json"));
    expect_failure(&mut command, 1, &["Vulkan", "nstall"]);
}

#[test]
fn convert_writes_a_module_and_its_reflection_for_each_shader() {
    let out = tempdir().unwrap();
    let mut command = wavelift("convert", job_path(SAXPY), "--distinct-pointers --repeat 2 --json --out");
    let report = json(&output_of(command.arg(out.path()).arg(job_path("aco/triangle-w32"))).unwrap());
    let names = [("saxpy-w64", "compute"), ("triangle-w32.vertex", "vertex"), ("triangle-w32.pixel", "pixel")];
    assert_eq!(files_in(out.path()).len(), 2 * names.len());
    for (index, (name, stage)) in names.into_iter().enumerate() {
        let shader = &report["shaders"][index];
        let module = fs::read(out.path().join(format!("{name}.spv"))).unwrap();
        let reflection = json(&fs::read_to_string(out.path().join(format!("{name}.json"))).unwrap());
        assert_eq!(module[..4], 0x0723_0203_u32.to_le_bytes());
        assert_eq!(shader["spirv_words"], module.len() / 4);
        assert_eq!([&shader["stage"], &reflection["stage"]], [stage; 2]);
        assert_eq!([&shader["narrowed"], &reflection["narrowed"]], [true; 2]);
        assert_eq!([&reflection["format"], &report["format"]], [1; 2]);
        assert!(shader["guest_instructions"].as_u64().unwrap() > 0 && shader["seconds"].as_f64().unwrap() > 0.0);
    }
}

#[test]
fn convert_goes_on_past_a_bad_file_and_keeps_equal_names_apart() {
    let (inputs, out) = (tempdir().unwrap(), tempdir().unwrap());
    for (folder, word) in [("a", S_ENDPGM), ("b", u32::MAX), ("c", S_ENDPGM)] {
        fs::create_dir(inputs.path().join(folder)).unwrap();
        fs::write(inputs.path().join(folder).join("shader.bin"), word.to_le_bytes()).unwrap();
    }
    let report =
        json(&expect_failure(wavelift("convert", inputs.path(), "--json --out").arg(out.path()), 1, &["pc 0x0"]));
    assert_eq!(report["failures"][0]["error"]["pc"], 0);
    assert_eq!(files_in(out.path()), ["shader-3.json", "shader-3.spv", "shader.json", "shader.spv"]);
    let reflection = json(&fs::read_to_string(out.path().join("shader.json")).unwrap());
    assert!(reflection["assumptions"].to_string().contains("The descriptors are unknown"));
}

#[test]
fn an_output_that_cannot_be_written_is_named_and_leaves_nothing() {
    let out = tempdir().unwrap();
    fs::create_dir(out.path().join("y.bin")).unwrap();
    expect_failure(wavelift("run", job_path(SAXPY), "--out").arg(out.path()), 1, &["cannot write", "y.bin"]);
    assert_eq!(files_in(out.path()), ["y.bin"]);
}

#[test]
fn disasm_follows_control_flow_unless_it_is_linear() {
    let job = job_with_code(&[S_ENDPGM, S_NOP]);
    let mnemonics = |flags| {
        let listing = output_of(&mut wavelift("disasm", job.path().join("code/compute.bin"), flags)).unwrap();
        listing.lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(mnemonics("--target GFX1013 --wave-size 32"), ["s_endpgm"]);
    assert_eq!(mnemonics("--linear"), ["s_endpgm", "s_nop"]);
}

#[test]
fn inspect_shows_the_ir_after_each_pass_that_it_lists() {
    let passes = output_of(&mut wavelift("inspect", job_path(SAXPY), "--show passes")).unwrap();
    assert!(passes.starts_with("lift\n"));
    for pass in passes.lines() {
        let text = output_of(wavelift("inspect", job_path(SAXPY), "--after").arg(pass)).unwrap();
        assert!(text.starts_with(&format!("; after {pass}\n")) && text.contains("store"), "{text}");
    }
    expect_failure(&mut wavelift("inspect", job_path(SAXPY), "--after lunch"), 1, &["lift, "]);
}

#[test]
fn a_closed_pipe_is_not_a_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = wavelift("disasm", job_path(SAXPY), "").stdout(Stdio::from(writer)).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]));
}

#[test]
fn rust_log_times_the_phases() {
    let output = wavelift("run", job_path(SAXPY), "--json").env("RUST_LOG", "debug").output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    for phase in ["analyse", "decode", "lift", "pass", "compile", "run"] {
        assert!(log.lines().any(|line| line.contains(phase) && line.contains("time.busy")), "no {phase} in {log}");
    }
    assert_eq!(json(str::from_utf8(&output.stdout).unwrap())["passed"], true);
}
