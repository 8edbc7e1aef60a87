//! `trace` and `verify`, as their users call them.

use serde_json::Value;

use crate::common::{check_all, job_path, output_of, tools, wavelift};

fn output(subcommand: &str, job: &str, flags: &str) -> Result<String, String> {
    output_of(&mut wavelift(subcommand, job_path(job), flags))
}

#[test]
fn trace_prints_a_thread_a_pixel_or_a_vertex() {
    let text = output("trace", "llvm/saxpy-w64", "--group 1 --thread 5").unwrap();
    assert!(text.starts_with("thread 5 of workgroup 1,0,0, in lane 5\n"), "{text}");
    assert!(text.lines().any(|line| line.contains("global_store_dword") && line.contains("] = 0x")), "{text}");
    assert!(text.ends_with("s_endpgm\n"), "{text}");
    assert!(output("trace", "aco/triangle-w32", "").unwrap().contains("mrt0.r = "));
    let json: Value = serde_json::from_str(&output("trace", "aco/triangle-w32", "--vertex 1 --json").unwrap()).unwrap();
    assert_eq!([&json["invocations"][0]["subject"], &json["end"]], ["vertex 1 of instance 0", "finished"]);
}

#[test]
fn trace_prints_a_thread_of_a_hull_or_ngg_group() {
    let text = output("trace", "stages/tess-isolines-w32", "--stage hull --thread 1").unwrap();
    assert!(text.starts_with("thread 1 of hull group 0, in lane 1\n") && text.contains("buffer_store"), "{text}");
    let text = output("trace", "stages/gs-sprites-w64", "--group 0 --thread 65").unwrap();
    assert!(text.starts_with("thread 65 of vertex group 0, in lane 1\n") && text.contains("position.w = "), "{text}");
}

#[test]
fn trace_says_why_there_is_nothing_to_follow() {
    for (job, flags, part) in [
        ("llvm/saxpy-w64", "--thread 1024", "there is no thread 1024"),
        ("llvm/saxpy-w64", "--pixel 1,1", "the job is a dispatch"),
        ("aco/triangle-w32", "--pixel 0,0", "no triangle covers pixel 0,0"),
        ("aco/triangle-w32", "--pixel 9999,0", "there is no pixel 9999,0"),
        ("aco/triangle-w32", "--thread 1", "does not run in groups"),
        ("stages/gs-sprites-w64", "--stage hull", "the draw has no hull shader"),
        ("stages/gs-sprites-w64", "--thread 256", "there is no thread 256 of vertex group 0"),
        ("stages/gs-sprites-w64", "--group 99 --alone", "never runs for thread 0 of vertex group 99"),
        ("aco/triangle-w32", "--pixel 4", "it needs 2 numbers"),
    ] {
        let message = output("trace", job, flags).unwrap_err();
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn verify_passes_jobs_of_each_kind() {
    let has_vulkan = tools::have_vulkan();
    let names =
        ["llvm/saxpy-w64", "aco/triangle-w32", "aco/compaction-w32", "stages/tess-isolines-w32"].map(String::from);
    check_all(&names, |name| {
        let text = output("verify", name, if has_vulkan { "--json" } else { "--json --no-vulkan" })?;
        let json: Value = serde_json::from_str(&text).unwrap();
        let agrees = |name: &str| {
            json["checks"].as_array().unwrap().iter().any(|check| check["name"] == name && check["verdict"] == "agrees")
        };
        if json["passed"] == true && agrees("narrow") && agrees("vulkan") == has_vulkan { Ok(()) } else { Err(text) }
    });
}

#[test]
fn why_a_pixel_has_its_colour_fits_on_one_screen() {
    let text = output("trace", "aco/textured-floor-w32", "--pixel 30,36 --why").unwrap();
    assert!(text.lines().count() <= 24 && text.lines().all(|line| line.chars().count() <= 120), "{text}");
    for part in ["T# 2D 64x64 8_8_8_8_UNORM", "S# mag linear", "level of detail 0.886", "level 1 texel", "is written"] {
        assert!(text.contains(part), "no `{part}` in: {text}");
    }
    let json = crate::json(&output("trace", "aco/textured-floor-w32", "--pixel 30,36 --why --json").unwrap());
    let steps = json["invocations"][0]["steps"].as_array().unwrap();
    assert_eq!(steps.len(), text.lines().filter(|line| line.starts_with("0x")).count());
    assert!(
        !text.contains("s_waitcnt") && steps.iter().any(|step| step["sample"]["texels"][7]["level"] == 1),
        "{json}"
    );
}

#[test]
fn a_pixel_that_was_not_written_says_what_stopped_it() {
    for (job, pixel, part) in [
        ("aco/discard-w32", "30,30", "is not written: killed at pc 0x"),
        ("aco/lit-cubes-w32", "32,32", "stopped by the depth test"),
    ] {
        let text = output("trace", job, &format!("--pixel {pixel} --why")).unwrap();
        let json = crate::json(&output("trace", job, &format!("--pixel {pixel} --why --json")).unwrap());
        assert!(text.contains(part) && json["fragments"].to_string().contains(part), "{text}");
    }
}

#[test]
fn run_and_verify_keep_to_a_rectangle() {
    let out = tempfile::tempdir().unwrap();
    output_of(wavelift("run", job_path("aco/triangle-w32"), "--rect 31,33,3,2 --out").arg(out.path())).unwrap();
    let job = crate::common::load("aco/triangle-w32");
    let before = &job.regions.iter().find(|region| region.name == "target0").unwrap().bytes;
    let after = std::fs::read(out.path().join("target0.bin")).unwrap();
    let drawn: Vec<_> =
        (0..before.len() / 4).filter(|pixel| before[4 * pixel..][..4] != after[4 * pixel..][..4]).collect();
    assert_eq!(drawn, [33, 34].map(|y| [31, 32, 33].map(|x| 64 * y + x)).concat());
    assert!(output("verify", "aco/triangle-w32", "--rect 31,33,3,2 --no-vulkan").unwrap().contains("ok: "));
    assert!(output("run", "aco/triangle-w32", "--rect 64,0,1,1").unwrap_err().contains("none of the draw's 64×64"));
    assert!(output("verify", "llvm/saxpy-w64", "--rect 0,0,1,1").unwrap_err().contains("a dispatch"));
}

/// Runs the commands of the hunt in `docs/debugging.md`, and finds the lines that it shows of their output, in order.
/// In those, `...` stands for any text.
#[cfg(unix)]
#[test]
fn the_hunt_in_the_manual_goes_as_it_says() {
    use std::path::Path;
    use std::{env, fs, process};
    if !tools::have_program("llvm-mc-22") || !tools::have_program("llvm-objcopy-22") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(crate::common::path("shaders"), folder.path().join("shaders")).unwrap();
    let own = Path::new(env!("CARGO_BIN_EXE_wavelift")).parent().unwrap().to_owned();
    let path = env::join_paths([own].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();

    let manual = fs::read_to_string(crate::common::path("docs/debugging.md")).unwrap();
    let blocks = manual.split("```console").skip(1).map(|block| block.split("```").next().unwrap());
    let commands: Vec<_> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(commands.len() >= 10);
    for command in commands {
        let (line, shown) = command.split_once('\n').unwrap_or((command, ""));
        let mut shell = process::Command::new("sh");
        shell
            .args(["-c", &format!("exec 2>&1; {line}")])
            .current_dir(&folder)
            .env("PATH", &path)
            .env_remove("RUST_LOG");
        let output = shell.output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert_eq!(output.status.success(), !shown.contains("error: "), "{line}:\n{printed}");
        let mut rest = &printed[..];
        for piece in shown.lines().flat_map(|line| line.split("...")).map(str::trim) {
            rest = rest.split_once(piece).unwrap_or_else(|| panic!("{line}: no `{piece}` in:\n{printed}")).1;
        }
    }
}
