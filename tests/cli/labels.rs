//! `disasm --labels`: text that LLVM assembles back to the same bytes.

use std::collections::BTreeMap;
use std::fs;

use tempfile::tempdir;
use wavelift::{Target, Walk, WaveSize, disassemble};

use crate::common::{corpus, job_path, jobs_in, load, output_of, tools, wavelift};

/// The shaders of one target and wave size are assembled together, since starting LLVM takes longer than they do.
#[test]
fn every_shader_of_the_corpus_assembles_back() {
    let mut batches: BTreeMap<_, (String, Vec<_>)> = BTreeMap::new();
    let mut instructions = 0;
    for name in corpus().into_iter().chain(jobs_in(&["stages"])) {
        let job = load(&name);
        for (_, shader) in job.shaders() {
            let (text, shaders) = batches.entry((job.target.name(), shader.wave_size.lanes())).or_default();
            let listing = disassemble(&shader.code, Walk::From(shader.entry), job.target, shader.wave_size).unwrap();
            instructions += listing.lines().count();
            *text += &listing.with_labels(&format!("shader{}_", shaders.len())).to_string();
            shaders.push((name.clone(), shader.code.clone()));
        }
    }
    let mut unspelled = Vec::new();
    for ((target, lanes), (text, shaders)) in &batches {
        let Some(assembled) = tools::assemble(text, target, *lanes) else { return };
        let mut rest = &assembled[..];
        for (name, code) in shaders {
            rest = rest.strip_prefix(&code[..]).unwrap_or_else(|| panic!("{name} has changed"));
        }
        assert!(rest.is_empty());
        unspelled
            .extend(text.lines().filter_map(|line| line.split_once("// pc ")?.1.split_once(", ")).map(|line| line.1));
    }
    assert!(unspelled.len() * 50 < instructions, "{} of {instructions} are data: {unspelled:#?}", unspelled.len());
}

#[test]
fn branches_and_tables_follow_an_added_instruction() {
    let source = |added: &str| {
        format!(
            "s_getpc_b64 s[0:1]; here: s_add_u32 s0, s0, table-here; s_addc_u32 s1, s1, 0
             again: s_load_dword s2, s[0:1], 0; s_cbranch_scc0 end; {added} v_mov_b32 v0, 1.0; s_branch again
             end: s_endpgm; table: .long 0xffffffff, 7"
        )
    };
    let Some(code) = tools::assemble(&source(""), "gfx1030", 64) else { return };
    let folder = tempdir().unwrap();
    let file = folder.path().join("code.bin");
    fs::write(&file, code).unwrap();
    let text = output_of(&mut wavelift("disasm", &file, "--labels")).unwrap();
    let edited = text.replace("v_mov_b32", "s_nop 0\nv_mov_b32");
    assert_eq!(tools::assemble(&edited, "gfx1030", 64), tools::assemble(&source("s_nop 0;"), "gfx1030", 64));

    // Were its words read from comments, an edit would be lost without a word.
    fs::write(&file, edited).unwrap();
    assert!(output_of(&mut wavelift("disasm", &file, "")).unwrap_err().contains("assembly is not read"));
}

#[test]
fn a_stage_is_picked_from_a_job() {
    let job = load("aco/triangle-w32");
    let text = output_of(&mut wavelift("disasm", job_path("aco/triangle-w32"), "--labels --stage pixel")).unwrap();
    if let Some(code) = tools::assemble(&text, job.target.name(), 32) {
        assert_eq!(code, job.shaders().last().unwrap().1.code);
    }
}

#[test]
fn a_branch_that_llvm_would_pad_keeps_its_length() {
    let words = [&[0xbf84_003f][..], &[0xbf80_0000; 0x3f], &[0xbf81_0000_u32]].concat();
    let code: &[u8] = bytemuck::cast_slice(&words);
    let listing = disassemble(code, Walk::From(0), Target::Gfx1013, WaveSize::Wave32).unwrap();
    if let Some(assembled) = tools::assemble(&listing.with_labels("l").to_string(), "gfx1013", 32) {
        assert_eq!(assembled, code);
    }
}
