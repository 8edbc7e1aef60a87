//! Input that must not become a module, and guesses that must not be kept quiet.

use std::fs;

use tempfile::tempdir;
use wavelift::files::{self, Facts};
use wavelift::{Shader, WaveSize};

use crate::common::{check_all, corpus, job_path, load, output_of, wavelift};
use crate::{CPU_BACKENDS, S_ENDPGM, expect_failure, files_in, job_with_code};

/// `v_mov_b32 v0, 1.0`.
const MOVE: u32 = 0x7e00_02f2;

fn is_taken_for_a_shader(bytes: &[u8], facts: &Facts) -> bool {
    let shaders = files::read(bytes, "x", facts).unwrap_or_default();
    shaders.iter().any(|shader| shader.refusal.is_none() && Shader::analyse(&shader.source()).is_ok())
}

fn words_are_taken(words: &[u32]) -> bool {
    is_taken_for_a_shader(bytemuck::cast_slice(words), &Facts::default())
}

#[test]
fn data_is_not_a_shader() {
    let mut rng = fastrand::Rng::with_seed(1);
    assert!(!words_are_taken(&[0; 64]));
    for _ in 0..500 {
        let scale = rng.f32() * 4.0;
        let random = [(); 256].map(|()| rng.u32(..));
        let floats = [(); 256].map(|()| ((rng.f32() - 0.5) * scale).to_bits());
        let texels = [(); 256].map(|()| rng.u32(..) & 0x0f0f_0f0f | 0x2020_2020);
        let indices = [(); 256].map(|()| rng.u32(..1000));
        for words in [random, floats, texels, indices] {
            assert!(!words_are_taken(&words), "{words:x?}");
        }
    }
    assert!(!words_are_taken(&[(-1.0f32).to_bits(), (-1.01f32).to_bits()]));
    let text = Vec::from_iter("7e0002f2 bf810000".encode_utf16().flat_map(u16::to_le_bytes));
    assert!(!is_taken_for_a_shader(&text, &Facts::default()));
    // One side of `s_cbranch_scc0` ends, and the dump stops short of the other.
    assert!(!words_are_taken(&[0xbf84_0001, S_ENDPGM, MOVE, 0, 0]));
}

#[test]
fn a_header_is_refused_until_the_entry_skips_it() {
    let mut facts = Facts::default();
    facts.entry = Some(8);
    for header in [[0x10, 1], [u32::from_le_bytes(*b"SHDR"), 0x18], [u32::from_le_bytes(*b"RDN2"), 0x0a5c_71f3]] {
        let words = [header[0], header[1], MOVE, S_ENDPGM];
        assert!(!words_are_taken(&words), "{header:x?}");
        assert!(is_taken_for_a_shader(bytemuck::cast_slice(&words), &facts));
    }
}

#[test]
fn real_shaders_are_taken_however_little_they_do() {
    let null_export = [0xf800_1890, 0, S_ENDPGM];
    assert!(words_are_taken(&[S_ENDPGM]) && words_are_taken(&null_export) && words_are_taken(&[MOVE, S_ENDPGM, 0, 0]));
    let trap = 0xbf92_0002;
    assert!(words_are_taken(&[MOVE, trap]));
    check_all(&corpus(), |name| {
        for (_, shader) in load(name).shaders() {
            let mut facts = Facts::default();
            facts.entry = Some(shader.entry).filter(|&entry| entry != 0);
            let shaders = files::read(&shader.code, "x", &facts).map_err(|error| error.to_string())?;
            if let Some(refusal) = &shaders[0].refusal {
                return Err(refusal.to_string());
            }
        }
        Ok(())
    });
}

#[test]
fn a_failure_takes_away_the_last_output_and_nothing_else() {
    let (inputs, out) = (tempdir().unwrap(), tempdir().unwrap());
    let listing = output_of(&mut wavelift("disasm", job_path("aco/triangle-w32"), "")).unwrap();
    for (name, text) in [("a.txt", "bf810000"), ("a.b.txt", "bf810000"), ("draw.txt", &listing)] {
        fs::write(inputs.path().join(name), text).unwrap();
    }
    let convert = || {
        let mut command = wavelift("convert", inputs.path(), "--out");
        command.arg(out.path());
        command
    };
    output_of(&mut convert()).unwrap();
    assert_eq!(files_in(out.path()).len(), 8);
    fs::write(inputs.path().join("a.txt"), [0; 256]).unwrap();
    fs::write(inputs.path().join("draw.txt"), "").unwrap();
    fs::write(out.path().join("a.notes.json"), "{}").unwrap();
    expect_failure(&mut convert(), 1, &["not a shader", "pc 0x0", "empty"]);
    assert_eq!(files_in(out.path()), ["a.b.json", "a.b.spv", "a.notes.json"]);

    // An input is never taken for an output.
    expect_failure(wavelift("convert", out.path().join("a.b.spv"), "--out").arg(out.path()), 1, &["SPIR-V"]);
    assert!(out.path().join("a.b.spv").exists());
}

#[test]
fn counting_only_the_low_lanes_means_wave32() {
    let wave = |text: &str| files::read(text.as_bytes(), "x", &Facts::default()).unwrap()[0].source().wave;
    let (low, high, whole_exec) = ("d7650001 000100c1", "d7660001 000202c1", "befe04c1");
    assert_eq!(wave(&format!("{low} bf810000")), WaveSize::Wave32);
    assert_eq!(wave(&format!("{low} {high} bf810000")), WaveSize::Wave64);
    assert_eq!(wave(&format!("{whole_exec} {low} bf810000")), WaveSize::Wave64);
}

#[test]
fn guessed_sizes_are_said_on_the_terminal() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("x"), "7e0002f2 bf810000").unwrap();
    for (subcommand, flags) in [("convert", "--out out"), ("convert", "--json --out out"), ("inspect", "")] {
        let messages = |told: &str| {
            let output = wavelift(subcommand, "x", &format!("{told} {flags}")).current_dir(&folder).output().unwrap();
            assert!(output.status.success());
            String::from_utf8(output.stderr).unwrap()
        };
        let guessed = messages("");
        assert!(["guessed", "64 lanes", "--wave-size", "--workgroup-size"].iter().all(|part| guessed.contains(part)));
        assert_eq!(messages("--wave-size 32 --workgroup-size 64"), "");
    }
}

#[test]
fn a_call_that_leaves_the_code_never_ends_in_silence() {
    // `s_swappc_b64 s[8:9], s[4:5]` to what user data points at, and behind the shader a function that nothing calls.
    let (job, out) = (job_with_code(&[0xbe88_2104, S_ENDPGM, MOVE, 0xbe80_2008]), tempdir().unwrap());
    let parts = ["pc 0x0", "`s_swappc_b64 s[8:9], s[4:5]`"];
    for backend in CPU_BACKENDS {
        expect_failure(&mut wavelift("run", job.path(), backend), 1, &parts);
    }
    expect_failure(wavelift("convert", job.path(), "--out").arg(out.path()), 1, &parts);
    assert_eq!(files_in(out.path()), [""; 0]);
}
