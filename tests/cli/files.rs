//! The files that users bring, and converting them with nothing but the code.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::tempdir;
use wavelift::files::{self, Facts, FileShader};
use wavelift::{Register, Stage, Target, WaveSize};

use crate::common::{check_all, corpus, job_path, load, output_of, tools, wavelift};
use crate::{expect_failure, files_in, json};

/// `v_mov_b32 v0, 1.0` and `s_endpgm`.
const CODE: &[u8] = b"\xf2\x02\x00\x7e\x00\x00\x81\xbf";

fn read(bytes: &[u8]) -> Vec<FileShader> {
    files::read(bytes, "x", &Facts::default()).unwrap()
}

#[track_caller]
fn assert_refused(bytes: &[u8], part: &str) {
    let message = files::read(bytes, "x", &Facts::default()).unwrap_err().to_string();
    assert!(message.contains(part), "no `{part}` in: {message}");
}

/// Converts one file, validates its modules, and gives the report and the reflection of each.
fn convert(name: &str, bytes: &[u8], flags: &str) -> Result<Vec<(Value, Value)>, String> {
    let (folder, validates) = (tempdir().unwrap(), tools::have_program("spirv-val"));
    fs::write(folder.path().join(name), bytes).unwrap();
    let report = output_of(wavelift("convert", name, flags).args(["--json", "--out", "out"]).current_dir(&folder))?;
    let shaders = json(&report)["shaders"].as_array().unwrap().clone();
    let with_reflection = |shader: Value| {
        let module = folder.path().join(shader["output"].as_str().unwrap());
        assert_eq!(module.parent().unwrap(), folder.path().join("out"));
        if validates {
            output_of(Command::new("spirv-val").args(["--target-env", "vulkan1.2"]).arg(&module))?;
        }
        Ok((shader, json(&fs::read_to_string(module.with_extension("json")).unwrap())))
    };
    shaders.into_iter().map(with_reflection).collect()
}

#[test]
fn bare_code_of_the_corpus_converts_and_shows_its_stage() {
    let names: Vec<_> = corpus().into_iter().filter(|name| !name.starts_with("asm/")).collect();
    check_all(&names, |name| {
        for (stage, shader) in load(name).shaders().filter(|(_, shader)| shader.entry == 0) {
            let converted = convert("x", &shader.code, &format!("--wave-size {}", shader.wave_size.lanes()))?;
            if converted[0].0["stage"] != stage.name() {
                return Err(format!("the {} shader is taken for {}", stage.name(), converted[0].0["stage"]));
            }
        }
        Ok(())
    });
}

#[test]
fn the_corpus_elf_files_convert() {
    let names: Vec<_> = corpus().into_iter().filter(|name| job_path(name).join("kernel.elf").exists()).collect();
    check_all(&names, |name| {
        let bytes = fs::read(job_path(name).join("kernel.elf")).unwrap();
        assert_eq!(read(&bytes)[0].source().wave, load(name).shaders().next().unwrap().1.wave_size, "{name}");
        convert("x", &bytes, "").map(drop)
    });
}

#[test]
fn each_assumption_names_the_flag_that_overrides_it() {
    let reflection = |flags| convert("x", CODE, flags).unwrap().remove(0).1;
    let guessed = reflection("")["assumptions"].to_string();
    let told = reflection("--target gfx1013 --stage compute --wave-size 32 --workgroup-size 4x2");
    for flag in ["--target", "--stage", "--wave-size", "--workgroup-size"] {
        assert!(guessed.contains(flag) && !told["assumptions"].to_string().contains(flag), "{flag}: {guessed}");
    }
    assert_eq!(told["workgroup_size"], json("[4, 2, 1]"));
}

#[test]
fn hex_in_each_form_and_however_it_is_saved() {
    let forms = [
        "7e0002f2 bf810000",
        "raw=[0x7E0002F2, 0xBF810000]",
        "0xf2,0x02,0x00,0x7e,0x00,0x00,0x81,0xbf",
        "f2 02 00 7e\n00 00 81 bf",
        "v_mov_b32_e32 v0, 1.0    ; 7e0002f2\ns_endpgm                 // 000000000004: BF810000",
    ];
    for form in forms {
        let saved = format!("\u{feff}\r\n{}\r\n", form.replace('\n', "\r\n\r\n"));
        for text in [form, &saved, &form.to_uppercase(), &form.to_lowercase()] {
            assert_eq!(read(text.as_bytes())[0].source().code, CODE, "{text}");
        }
    }
    assert_refused(b"7e0002f2\nbf81000", "line 2");
    assert_refused(b"7e0002f2\nv_mov_b32 v0, 1.0", "line 2");
}

#[test]
fn a_listing_reads_back_and_a_fragment_comes_from_standard_input() {
    let disassemble = |text: &str, flags: &str| {
        let mut child = wavelift("disasm", "-", flags).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(disassemble("7e0002f2", "").starts_with("v_mov_b32_e32 v0, 1.0"));
    for job in ["llvm/saxpy-w64", "aco/triangle-w32"] {
        let listing = output_of(&mut wavelift("disasm", job_path(job), "")).unwrap();
        assert_eq!(disassemble(&listing, &format!("--wave-size {}", &job[job.len() - 2..])), listing);
    }
}

#[test]
fn dumps_may_end_in_anything() {
    let trailer = [b"barefoot", &[0; 12][..], &8u32.to_le_bytes(), &[0; 0x18]].concat();
    for tail in [
        &b""[..],
        b"\0\0\x9f\xbf\0\0\x9f\xbf",
        b"\0\0\0",
        b"stray\xff",
        &trailer,
        &[b"sl00data", &trailer[..]].concat(),
    ] {
        let converted = convert("x", &[CODE, tail].concat(), "").unwrap();
        assert_eq!(converted[0].0["guest_instructions"], 2, "{tail:?}");
    }
    let shader = &read(&[CODE, b"sl00data", &trailer].concat())[0];
    assert_eq!((shader.source().code, shader.source().target), (CODE, Target::Gfx1013));
}

#[test]
fn a_name_hints_at_the_stage_and_the_code_decides() {
    let stage = |name, code| files::read(code, name, &Facts::default()).unwrap()[0].source().stage;
    assert_eq!(stage("0012_new_shader_ps_1f.bin", CODE), Stage::Pixel);
    let job = load("aco/triangle-w32");
    assert_eq!(stage("cs_0x1f_0.bin", &job.shaders().next().unwrap().1.code), Stage::Vertex);
}

#[test]
fn a_pixel_shader_may_read_more_vgprs_than_it_has_inputs() {
    // `v_add_f32 v0, v23, v23`, `v_add_nc_u32 v0, v2, v0`, `exp mrt0 v0, v0, v0, v0 done vm` and `s_endpgm`.
    let converted = convert("x", b"06002f17 4a000102 f800180f 00000000 bf810000", "--profile amd").unwrap();
    assert_eq!(converted[0].0["stage"], "pixel");
}

#[test]
fn notes_in_a_folder_are_not_taken_for_shaders() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("x.bin"), CODE).unwrap();
    fs::write(folder.path().join("README.md"), "Dumped in the first level.").unwrap();
    output_of(wavelift("convert", ".", "--out out").current_dir(&folder)).unwrap();
    assert_eq!(files_in(&folder.path().join("out")), ["x.json", "x.spv"]);
}

#[test]
fn a_ps5_file_gives_its_stage_and_registers() {
    let Some(bytes) = tools::elf_file("ps5.s", "gfx1013") else { return };
    let shaders = read(&bytes);
    let source = shaders[0].source();
    assert_eq!((source.target, source.stage, source.wave), (Target::Gfx1013, Stage::Pixel, WaveSize::Wave32));
    assert_eq!((source.code.len(), source.registers.get(Register::SpiShaderPgmRsrc2Ps)), (28, 2));
    let reflection = &convert("x.ags", &bytes, "").unwrap()[0].1;
    assert!(!reflection["assumptions"].to_string().contains("--stage"));
    assert_refused(&bytes[..bytes.len() / 2], "damaged");
}

#[test]
fn a_pal_file_gives_each_stage_wherever_its_bytes_lie() {
    let Some(bytes) = tools::elf_file("pal.ll", "gfx1031") else { return };
    let stages: Vec<_> =
        convert("x", &bytes, "").unwrap().into_iter().map(|(shader, _)| shader["stage"].clone()).collect();
    assert_eq!(stages, ["compute", "vertex", "pixel"]);

    // Moves everything behind the file's header by a byte.
    let mut moved = [&bytes[..64], &[0], &bytes[64..]].concat();
    let mut bump = |field: usize| {
        let offset = u64::from_le_bytes(moved[field..][..8].try_into().unwrap()) + 1;
        moved[field..][..8].copy_from_slice(&offset.to_le_bytes());
        offset as usize
    };
    let sections = bump(0x28);
    (1..bytes[0x3c].into()).for_each(|index: usize| _ = bump(sections + 64 * index + 0x18));
    let registers = |bytes| Vec::from_iter(read(bytes).iter().map(|shader| shader.source().registers.clone()));
    assert_eq!(registers(&moved), registers(&bytes));
}

#[test]
fn an_hsa_file_gives_each_kernel_under_a_safe_name() {
    let Some(bytes) = tools::elf_file("hsa.ll", "gfx1030") else { return };
    let converted = convert("x", &bytes, "").unwrap();
    let outputs: Vec<_> = converted.iter().map(|(shader, _)| &shader["output"].as_str().unwrap()[4..]).collect();
    assert_eq!(outputs, ["x.first.spv", "x.___second.spv"]);
    assert_eq!(converted[0].1["workgroup_size"], json("[8, 4, 1]"));
}

#[test]
fn other_files_are_told_what_they_are() {
    assert_refused(b"\xff\x03\xeb\xbe\x01\0\0\0\0\0\x81\xbfOrbShdr", "PS4");
    assert_refused(b"\x03\x02\x23\x07\0\0\x01\0", "SPIR-V");
    assert_refused(b"DXBC\0\0\0\0", "DXBC");
    assert_refused(b"", "empty");
    assert_refused(&[b"\x7fELF", &[0; 14][..], &[190, 0]].concat(), "NVIDIA");
    assert_refused(&vec![0; files::MAX_BYTES + 1], "limit");
    tools::elf_file("hsa.ll", "gfx1100").inspect(|bytes| assert_refused(bytes, "gfx1100"));
}

#[test]
fn a_batch_groups_its_failures_with_the_commonest_first() {
    let (folder, out) = (tempdir().unwrap(), tempdir().unwrap());
    fs::create_dir(folder.path().join("more")).unwrap();
    for (name, bytes) in [("a", &b""[..]), ("b", b"DXBC"), ("more/b", b"DXBC"), ("c", CODE), ("more/C", CODE)] {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let run = |flags| expect_failure(wavelift("convert", folder.path(), flags).arg("--out").arg(out.path()), 1, &[]);
    let (text, report) = (run(""), json(&run("--json")));
    assert!(text.contains("2 converted, 3 failed") && text.find("Direct3D") < text.find("empty"), "{text}");
    assert!(!text.contains('\x1b'));
    assert_eq!([&report["causes"][0]["count"], &report["causes"][1]["count"]], [2, 1]);
    assert_eq!(files_in(out.path()), ["C-2.json", "C-2.spv", "c.json", "c.spv"]);
}

/// A limit on the size of files fails a write part of the way, as a full disk does, or kills the process there.
#[cfg(target_os = "linux")]
#[test]
fn a_write_that_is_cut_short_leaves_nothing_under_its_name() {
    for on_limit in ["trap '' XFSZ;", ""] {
        for subcommand in ["convert", "run"] {
            let (out, script) = (tempdir().unwrap(), format!("{on_limit} ulimit -f 4; exec \"$@\""));
            let mut command = Command::new("sh");
            command.args(["-c", &script, "sh", env!("CARGO_BIN_EXE_wavelift"), subcommand]);
            let output = command.arg(job_path("llvm/saxpy-w64")).arg("--out").arg(out.path()).output().unwrap();
            assert!(!output.status.success());
            assert!(on_limit.is_empty() || String::from_utf8_lossy(&output.stderr).contains("File too large"));
            let is_whole = |name: &String| name == "kernarg.bin" || (on_limit.is_empty() && name.starts_with('.'));
            assert!(files_in(out.path()).iter().all(is_whole), "{:?}", files_in(out.path()));
        }
    }
}
