//! What `inspect` shows, source positions, and help.

use std::fs;
use std::process::{Command, Stdio};

use tempfile::tempdir;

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

/// Points at the multiply-add, and puts the lines that light up in the title.
const POINTER: &str = r#"<script>
const guest = [...document.querySelector(".lines").children].find((line) => line.textContent.includes("v_fma"));
guest.dispatchEvent(new MouseEvent("mouseover", { bubbles: true }));
const column = (line) => line.closest("article").firstChild.textContent;
const lit = [...document.querySelectorAll(".lit")].map((line) => column(line) + ":" + /fma|vfmadd/i.test(line.textContent));
document.title = lit.join(" ") + " italics:" + document.querySelectorAll("i").length;
</script>"#;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn pointing_at_a_line_of_the_page_lights_up_its_counterparts() {
    use std::os::unix::fs::MetadataExt;
    if !tools::have_program("chromium") {
        return;
    }
    let folder = tempdir().unwrap();
    let (input, page) = (folder.path().join("<i>.elf"), folder.path().join("page.html"));
    fs::copy(job_path(SAXPY).join("kernel.elf"), &input).unwrap();
    output_of(wavelift("inspect", &input, "--html").arg(&page)).unwrap();
    fs::write(&page, fs::read_to_string(&page).unwrap() + POINTER).unwrap();

    let mut browser = Command::new("chromium");
    browser.args("--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom".split(' '));
    browser.args(["--disable-background-networking", "--disable-component-update"]);
    // Chromium's sandbox does not start for root, who then owns our files.
    browser.args((fs::metadata(&page).unwrap().uid() == 0).then_some("--no-sandbox"));
    browser.arg(format!("--user-data-dir={}", folder.path().join("profile").display())).arg(&page);
    let document = output_of(&mut browser).unwrap();
    let title = document.split("title>").nth(1).unwrap();
    for part in ["Guest:true", "IR:true", "SPIR-V:true", "x86-64:true", "italics:0"] {
        assert!(title.contains(part), "no `{part}` in: {title}");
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
