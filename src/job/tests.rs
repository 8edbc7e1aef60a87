use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::*;
use crate::{Error, Register, Result};

const DISPATCH: &str = r#"format = 1
target = "gfx1030"

[compute]
code = "code.bin"
entry = 4
address = 0x2000
wave_size = 64
user_data = [0xabc, 0x1]

[registers]
COMPUTE_PGM_RSRC2 = 0x84
COMPUTE_NUM_THREAD_X = 64

[dispatch]
groups = [2, 1, 1]

[[memory]]
name = "input"
address = 0x1_0000
file = "8.bin"
size = 12

[[memory]]
name = "output"
address = 0x2_0000
size = 16

[[expect]]
memory = "output"
file = "16.bin"
type = "f32"
abs = 1e-6
"#;

const DRAW: &str = r#"format = 1
target = "gfx1013"

[vertex]
code = "code.bin"
address = 0x2000
wave_size = 32

[pixel]
code = "code.bin"
entry = 4
address = 0x2000
wave_size = 64

[draw]
vertices = 3
width = 2
height = 2
color = [{ memory = "color", format = "rgba8_unorm" }]
depth = "depth"

[[memory]]
name = "color"
address = 0x1_0000
size = 16

[[memory]]
name = "depth"
address = 0x2_0000
size = 16

[[expect]]
memory = "color"
file = "16.bin"
abs = 1
outliers = 1
"#;

fn load(text: impl AsRef<[u8]>) -> Result<Job> {
    let folder = TempDir::new().unwrap();
    let write = |name, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    write(FILE_NAME, text.as_ref());
    write("code.bin", &[0, 0, 0x80, 0xbf, 0, 0, 0x81, 0xbf]);
    write("0.bin", &[]);
    write("8.bin", &[7; 8]);
    write("16.bin", &[0; 16]);
    Job::load(folder.path())
}

fn saved_and_loaded(job: &Job) -> Job {
    let folder = TempDir::new().unwrap();
    job.save(folder.path()).unwrap();
    Job::load(folder.path().join(FILE_NAME)).unwrap()
}

/// Each case replaces the first occurrence of some text, and gives the line and a part of the message.
fn assert_refused(text: &str, cases: &[(&str, &str, usize, &str)]) {
    for &(old, new, line, cause) in cases {
        assert!(text.contains(old), "{old}");
        let message = load(text.replacen(old, new, 1)).expect_err(new).to_string();
        assert!(message.contains(&format!("job.toml, line {line}: ")) && message.contains(cause), "{new}: {message}");
    }
}

#[test]
fn a_dispatch_loads() {
    let job = load(DISPATCH).unwrap();
    let Work::Dispatch(Dispatch { shader, groups }) = &job.work else { panic!("not a dispatch") };
    assert_eq!((job.target, *groups), (Target::Gfx1030, [2, 1, 1]));
    assert_eq!((shader.entry, shader.address, shader.wave_size), (4, 0x2000, WaveSize::Wave64));
    assert_eq!((shader.code.len(), shader.user_data.as_slice()), (8, &[0xabc, 1][..]));
    assert_eq!(job.registers.get(Register::ComputePgmRsrc2), 0x84);
    assert_eq!(job.regions[0], Region::new("input", 0x1_0000, vec![7, 7, 7, 7, 7, 7, 7, 7, 0, 0, 0, 0]));
    let exact = Expectation::exact(1, vec![0; 16]);
    assert_eq!(job.expectations, [Expectation { element: ElementType::F32, abs: 1e-6, ..exact }]);
}

#[test]
fn two_shaders_may_share_a_code_file() {
    let job = load(DRAW).unwrap();
    let Work::Draw(draw) = &job.work else { panic!("not a draw") };
    assert_eq!((draw.instances, draw.depth, draw.colors[0].region), (1, Some(1), 0));
    assert_eq!((job.shaders().count(), job.code_regions().count()), (2, 1));
    assert_eq!(saved_and_loaded(&job), job);
}

#[test]
fn the_corpus_loads_and_saves() {
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let shaders = Path::new(env!("CARGO_MANIFEST_DIR")).join("shaders");
    let mut count = 0;
    for folder in entries(&shaders).filter(|set| set.is_dir()).flat_map(|set| entries(&set)).filter(|job| job.is_dir())
    {
        let job = Job::load(&folder).unwrap_or_else(|error| panic!("{error}"));
        assert!(!job.check(&job.regions).is_empty(), "{} passes without running", folder.display());
        assert!(saved_and_loaded(&job) == job, "{} changed when saved", folder.display());
        count += 1;
    }
    assert!(count >= 195, "found only {count} jobs");
}

#[test]
fn editors_and_letter_case_make_no_difference() {
    let clean = load(DISPATCH).unwrap();
    for text in [
        format!("\u{feff}{DISPATCH}"),
        DISPATCH.replace('\n', "\r\n"),
        DISPATCH.replace('\n', " \t\n\n"),
        DISPATCH.trim_end().to_owned(),
        DISPATCH.replace("COMPUTE_PGM_RSRC2", "compute_pgm_Rsrc2"),
        DISPATCH.replace("0xabc", "0xABC"),
    ] {
        assert_eq!(load(&text).unwrap(), clean, "{text}");
    }
    let windows = format!("\u{feff}{}", DISPATCH.replace('\n', "\r\n"));
    assert_refused(&windows, &[("entry", "entyr", 6, "nearest is `entry`")]);
}

#[test]
fn wrong_dispatches_name_the_line_and_the_cause() {
    let many_words = format!("[{}]", "0, ".repeat(33));
    let long_name = format!("\"{}\"", "n".repeat(201));
    assert_refused(
        DISPATCH,
        &[
            ("format = 1", "format = 2\nnovelty = 1", 1, "unknown format version 2"),
            ("format = 1", "formt = 1", 1, "unknown key `formt`; the nearest is `format`"),
            ("gfx1030", "gfx1031", 2, "unknown value `gfx1031`; the nearest is `gfx1030`"),
            ("[compute]", "[comptue]", 4, "nearest is `compute`"),
            ("code.bin", "nothing.bin", 5, "cannot read `nothing.bin`"),
            ("code.bin", ".", 5, "not a plain file"),
            ("code.bin", "0.bin", 5, "too few for an instruction"),
            ("entry = 4", "entry =\u{a0}4", 6, r"(in `entry =\u{a0}4`)"),
            ("entry = 4", "entry = 2", 6, "not a multiple of 4"),
            ("entry = 4", "entry = 8", 6, "past the 8 bytes"),
            ("0x2000", "0x2001", 7, "not a multiple of 4"),
            ("wave_size = 64", "wave_size = 16", 8, "must be 32 or 64"),
            ("wave_size = 64", "wavesize = 64", 8, "nearest is `wave_size`"),
            ("wave_size = 64", "", 4, "missing key `wave_size`"),
            ("0xabc", "0x1_0000_0000", 9, "expected u32"),
            ("[0xabc, 0x1]", &many_words, 9, "limit of 32"),
            ("PGM_RSRC2", "PGM_RSCR2", 12, "unknown register `COMPUTE_PGM_RSCR2`; the nearest is `COMPUTE_PGM_RSRC2`"),
            ("COMPUTE_NUM_THREAD_X", "compute_pgm_rsrc2", 13, "`COMPUTE_PGM_RSRC2` is given twice"),
            ("THREAD_X = 64", "THREAD_X = 1025", 13, "limit of 1024 threads"),
            ("[dispatch]\ngroups = [2, 1, 1]", "", 4, "this one has [compute]"),
            ("groups =", "group =", 16, "nearest is `groups`"),
            ("[2, 1, 1]", "[2, 1, 1, 1]", 16, "needs 3 numbers"),
            ("[2, 1, 1]", "[2, 1 1]", 16, "(in `groups = [2, 1 1]`)"),
            ("\"input\"", "\"../input\"", 19, "cannot hold '/'"),
            ("\"input\"", r"'..\input'", 19, r"cannot hold '\\'"),
            ("\"input\"", "\"\"", 19, "name is empty"),
            ("\"input\"", &long_name, 19, "limit of 200 bytes"),
            ("0x1_0000", "0x2004", 20, "region `input` (0x2004..0x2010) overlaps the compute code (0x2000..0x2008)"),
            ("0x1_0000", "-1", 20, "expected u64"),
            ("0x1_0000", "0xffff_ffff_ffff_fffc", 20, "wraps around"),
            ("size = 12", "size = 4", 22, "has 8 bytes, more than its size of 4"),
            ("\"input\"", "\"Output\"", 25, "duplicate region name `output`"),
            ("size = 16", "", 25, "needs a `file` or a `size`"),
            ("size = 16", "size = 0", 25, "is empty"),
            ("0x2_0000", "0x1_000b", 26, "region `output` (0x1000b..0x1001b) overlaps region `input`"),
            ("size = 16", "size = 0x7fff_ffff_ffff_ffff", 27, "limit of 8 GiB"),
            ("memory = \"output\"", "memory = \"outptu\"", 30, "unknown region `outptu`; the nearest is `output`"),
            ("16.bin", "8.bin", 31, "has 8 bytes, but region `output` has 16"),
            ("f32", "f23", 32, "nearest is `f32`"),
            ("1e-6", "-1.0", 33, "not negative"),
            ("1e-6", "nan", 33, "must be finite"),
            ("abs = 1e-6", "outliers = 1", 33, "is not a target"),
        ],
    );
}

#[test]
fn wrong_draws_name_the_line_and_the_cause() {
    assert_refused(
        DRAW,
        &[
            ("0x2000", "0x2004", 12, "the pixel code (0x2000..0x2008) overlaps the vertex code"),
            ("[pixel]", "[compute]", 15, "this one has [vertex], [compute], [draw]"),
            ("width = 2", "width = 0", 17, "outside 1 to 16384"),
            ("height = 2", "height = 100000", 18, "outside 1 to 16384"),
            ("rgba8_unorm", "rgba32_float", 19, "it has 16 bytes, and this 2x2 target needs 64"),
            ("rgba8_unorm", "rgb8_unorm", 19, "nearest is `rgba8_unorm`"),
            ("depth = \"depth\"", "depth = \"color\"", 20, "already a target"),
            ("abs = 1", "type = \"f64\"", 33, "smaller than one f64"),
        ],
    );
}

#[test]
fn what_is_not_a_job_file_is_refused() {
    let message = |text: &[u8]| load(text).unwrap_err().to_string();
    assert!(message(b"").contains("missing key `format`"));
    assert!(message(b"format = 1\n# caf\xe9").contains("line 2: not UTF-8"));
    assert!(message(&vec![b' '; 17 << 20]).contains("limit of 16 MiB"));
    assert!(message(format!("a = {}", "[".repeat(100_000)).as_bytes()).contains("line 1"));
    let empty = TempDir::new().unwrap();
    assert!(Job::load(empty.path()).unwrap_err().to_string().contains("job.toml: cannot read the job file"));
}

#[test]
fn any_valid_name_survives_saving() {
    let mut job = load(DISPATCH).unwrap();
    for name in ["compute", "it's # größe = [1]", ".."] {
        job.regions[0].name = name.to_owned();
        job.regions[1].name = format!("{name}.expected");
        assert_eq!(saved_and_loaded(&job), job);
    }
}

#[test]
fn an_invalid_job_is_not_saved() {
    let valid = load(DISPATCH).unwrap();
    let (mut escapes, mut dangles) = (valid.clone(), valid);
    escapes.regions[0].name = "../input".to_owned();
    dangles.expectations[0].region = 2;
    for (job, cause) in [(escapes, "cannot hold '/'"), (dangles, "out of range")] {
        let folder = TempDir::new().unwrap();
        let error = job.save(folder.path()).unwrap_err();
        assert!(matches!(error, Error::Job { line: None, .. }) && error.to_string().contains(cause), "{error}");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}

fn compare(element: ElementType, [abs, rel]: [f64; 2], got: &[u8], want: &[u8]) -> Vec<Mismatch> {
    let shader = Shader::new(vec![0; 4], 0, WaveSize::Wave32);
    let mut job = Job::new(Target::Gfx1030, Work::Dispatch(Dispatch::new(shader, [1; 3])), Registers::new());
    job.expectations.push(Expectation { element, abs, rel, ..Expectation::exact(0, want.to_vec()) });
    job.check(&[Region::new("out", 0x1000, got.to_vec())])
}

#[test]
fn floats_match_within_their_tolerance() {
    let (infinity, nan) = (f64::INFINITY, f64::NAN);
    for (got, want, tolerance, matches) in [
        (1.5, 1.0, [0.0, 0.0], false),
        (1.5, 1.0, [0.5, 0.0], true),
        (1.5, 1.0, [0.25, 0.25], true),
        (2.0, 1.0, [0.0, 0.5], false),
        (-1.0, -2.0, [0.0, 0.5], true),
        (0.0, -0.0, [0.0, 0.0], true),
        (nan, -nan, [0.0, 0.0], true),
        (nan, 1.0, [9.0, 9.0], false),
        (1.0, nan, [9.0, 9.0], false),
        (infinity, infinity, [0.0, 0.0], true),
        (-infinity, infinity, [9.0, 9.0], false),
        (1.0, infinity, [9.0, 9.0], false),
        (infinity, 1.0, [9.0, 9.0], false),
    ] {
        for element in [ElementType::F16, ElementType::F32, ElementType::F64] {
            let [got_bytes, want_bytes] = [got, want].map(|value| match element {
                ElementType::F16 => half::f16::from_f64(value).to_le_bytes().to_vec(),
                ElementType::F32 => (value as f32).to_le_bytes().to_vec(),
                _ => value.to_le_bytes().to_vec(),
            });
            let mismatches = compare(element, tolerance, &got_bytes, &want_bytes);
            assert_eq!(mismatches.is_empty(), matches, "{element} {got} against {want} with {tolerance:?}");
        }
    }
}

#[test]
fn a_mismatch_gives_the_count_and_the_first_difference() {
    let [got, want] =
        [[1.0f32, 2.5, 3.0, 0.0], [1.0, 2.0, 3.0, 4.0]].map(|values| values.map(f32::to_le_bytes).concat());
    assert_eq!(
        compare(ElementType::F32, [0.0; 2], &got, &want)[0].to_string(),
        "region `out`: 2 of 4 f32 elements differ; the first is element 1, at address 0x1004: \
         got 2.5 (0x40200000), want 2.0 (0x40000000)"
    );
    let mismatch = &compare(ElementType::U8, [1.0, 0.0], &[1, 255, 9], &[0, 0, 9])[0];
    assert_eq!((mismatch.count, mismatch.address), (1, 0x1001));
    assert_eq!(compare(ElementType::U8, [0.0; 2], &[1], &[1, 2]).len(), 1);
}

#[test]
fn outliers_count_pixels() {
    let mut job = load(DRAW).unwrap();
    let mut memory = job.regions.clone();
    memory[0].bytes[8..12].fill(9);
    assert_eq!(job.check(&memory), []);

    memory[0].bytes[15] = 2;
    let mismatch = &job.check(&memory)[0];
    assert_eq!((mismatch.count, mismatch.pixel), (2, Some([0, 1])));
    assert_eq!(
        mismatch.to_string(),
        "region `color`: 2 of 4 pixels differ, and 1 may; the first is (0, 1), at address 0x10008: \
         got [9, 9, 9, 9], want [0, 0, 0, 0]"
    );

    // Bytes behind the last row are not pixels, so none of them may differ.
    job.expectations[0].outliers = 4;
    job.expectations[0].bytes.push(0);
    memory[0].bytes.push(5);
    let mismatch = &job.check(&memory)[0];
    assert_eq!((mismatch.count, mismatch.address, mismatch.pixel), (1, 0x1_0010, None));
}
