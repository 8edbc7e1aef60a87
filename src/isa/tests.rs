//! Checks the table, the decoder and the printer against LLVM.

use std::collections::{BTreeMap, HashMap};
use std::process::Command;

use super::gfx10::Family;
use super::*;
use crate::{Error, Target, WaveSize};

const TARGETS: [Target; 2] = [Target::Gfx1013, Target::Gfx1030];

/// A row of LLVM's opcode list.
struct Listed {
    family: &'static str,
    number: u16,
    mnemonic: &'static str,
    targets: &'static str,
    example: Vec<u32>,
    text: &'static str,
}

fn listed() -> Vec<Listed> {
    let parse = |line: &'static str| {
        let [family, number, mnemonic, targets, example, text] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("malformed row: {line}")
        };
        let example = example.split(' ').map(|word| u32::from_str_radix(word, 16).unwrap()).collect();
        Listed { family, number: u16::from_str_radix(&number[2..], 16).unwrap(), mnemonic, targets, example, text }
    };
    include_str!("../../tests/data/gfx10-opcodes.tsv").lines().skip(1).map(parse).collect()
}

fn decode_words(words: &[u32], target: Target, wave: WaveSize) -> crate::Result<Instruction> {
    decode(bytemuck::cast_slice(words), 0, target, wave)
}

fn decoded(words: &[u32]) -> Instruction {
    decode_words(words, Target::Gfx1030, WaveSize::Wave64).unwrap()
}

#[test]
fn every_listed_opcode_decodes_and_prints_as_in_llvm() {
    let listed = listed();
    assert_eq!((listed.len(), Opcode::ALL.len()), (1245, 1245 + 16 + 18));
    for entry in listed {
        for target in TARGETS {
            let result = decode_words(&entry.example, target, WaveSize::Wave64);
            if !entry.targets.contains(target.name()) {
                match result {
                    Ok(other) => assert_ne!(other.opcode.name(), entry.mnemonic),
                    Err(error) => assert!(matches!(error, Error::WrongTarget { .. }), "{error}"),
                }
                continue;
            }
            let instruction = result.unwrap();
            let row = instruction.row();
            assert_eq!(format!("{:?}", row.gfx10.family).to_uppercase(), entry.family);
            assert_eq!((row.name, row.gfx10.number), (entry.mnemonic, entry.number));
            assert_eq!(usize::from(instruction.size), 4 * entry.example.len(), "{}", entry.text);
            // The list has gfx1030's text, which names one more counter.
            if instruction.opcode != Opcode::s_waitcnt_depctr || target == Target::Gfx1030 {
                assert_eq!(instruction.to_string(), entry.text);
            }
        }
    }
}

#[test]
fn meanings_fit_their_families() {
    use Family::*;
    for row in Opcode::ALL.iter().map(|opcode| opcode.row()) {
        let fits = match row.meaning {
            Meaning::Load(_) | Meaning::Store(_) | Meaning::Atomic(_) => {
                matches!(row.gfx10.family, Smem | Ds | Mubuf | Mtbuf | Flat | Scratch | Global)
            }
            Meaning::Alu => !matches!(row.gfx10.family, Mubuf | Mtbuf | Flat | Scratch | Global | Mimg | Vopc),
            Meaning::Compare { .. } => row.name.contains("_cmp"),
            Meaning::Image(_) | Meaning::Ray => row.gfx10.family == Mimg,
            _ => true,
        };
        assert!(fits, "{row:?}");
    }
}

#[test]
fn adjusted_samples_match_the_opcodes_0x80_below() {
    let adjusted = Opcode::ALL.iter().filter_map(|opcode| match opcode.meaning() {
        Meaning::Image(op) if op.adjust => Some((opcode.row(), op)),
        _ => None,
    });
    assert_eq!(adjusted.clone().count(), 16);
    for (row, op) in adjusted {
        let plain = Opcode::find(Target::Gfx1013, Family::Mimg, u32::from(row.gfx10.number) - 0x80).unwrap();
        assert_eq!(plain.meaning(), Meaning::Image(ImageOp { adjust: false, ..op }));
        assert_eq!(row.gfx10.only, Some(Target::Gfx1013));
    }
}

#[test]
fn implicit_operands_are_explicit() {
    use Operand::{Literal, Sgpr, Vgpr};
    let carry = decoded(&[0x5010_0902]);
    assert_eq!(carry.to_string(), "v_add_co_ci_u32_e32 v8, vcc, v2, v4, vcc");
    assert_eq!((carry.sdst, carry.src), (Operand::VCC, [Vgpr(2), Vgpr(4), Operand::VCC]));
    assert_eq!(decoded(&[0x5610_0902]).src, [Vgpr(2), Vgpr(4), Vgpr(8)], "v_fmac_f32");
    assert_eq!(decoded(&[0xd52b_0008, 0x0002_0902]).src, [Vgpr(2), Vgpr(4), Vgpr(8)], "v_fmac_f32_e64");
    assert_eq!(decoded(&[0x5810_0902, 7]).src, [Vgpr(2), Literal(7), Vgpr(4)], "v_fmamk_f32");
    assert_eq!(decoded(&[0x7c22_0902]).sdst, Operand::EXEC, "v_cmpx_lt_f32");
    assert_eq!(decoded(&[0xb188_ffff]).src[..2], [Sgpr(8), Literal(u32::MAX)], "s_cmpk_eq_i32");
    assert_eq!(decoded(&[0xb488_ffff]).src[..2], [Sgpr(8), Literal(0xffff)], "s_cmpk_eq_u32");
}

#[test]
fn errors_name_the_cause_and_the_place() {
    let message = |words: &[u32]| {
        let code = [&[0xbf80_0000], words].concat();
        let error = decode(bytemuck::cast_slice(&code), 4, Target::Gfx1030, WaveSize::Wave64).unwrap_err();
        assert_eq!(error.pc(), Some(4));
        error.to_string()
    };
    assert_eq!(message(&[0xffff_ffff]), "pc 0x4: unknown opcode in the word 0xffffffff");
    assert_eq!(message(&[0x3e10_0902]), "pc 0x4: `v_mac_f32` is a gfx1013 instruction, but the target is gfx1030");
    for words in [&[][..], &[0x7e00_02ff], &[0xd54b_0008]] {
        assert!(message(words).contains("truncated"));
    }
    assert!(message(&[0x7e00_02d1]).contains("reserved code"));
    assert!(message(&[0x7ffe_0902]).contains("VGPRs runs off"));
    assert!(message(&[0xbe81_0404]).contains("not aligned"));
    assert!(message(&[0xf410_1902, 0xfa00_0000]).contains("SGPRs runs off"));
    // Eight SGPRs from s104 pass VCC, in which four may end.
    assert!(message(&[0xf40c_1a02, 0xfa00_0000]).contains("SGPRs runs off"));
}

#[test]
fn any_bytes_decode_and_print_without_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut valid = 0;
    for _ in 0..200_000 {
        let code: Vec<u8> = (0..rng.usize(..24)).map(|_| rng.u8(..)).collect();
        if let Ok(instruction) = decode(&code, 0, TARGETS[rng.usize(..2)], WaveSize::Wave64) {
            assert!(usize::from(instruction.size) <= code.len());
            assert!(instruction.to_string().starts_with(instruction.opcode.name()));
            valid += 1;
        }
    }
    assert!(valid > 50_000);
}

/// The operand fields of a family, as (first bit, width) through both dwords. Sources are 8 or 9 bits wide.
fn operand_fields(family: Family) -> &'static [(u32, u32)] {
    use Family::*;
    match family {
        Sop2 => &[(0, 8), (8, 8), (16, 7)],
        Sop1 => &[(0, 8), (16, 7)],
        Sopc => &[(0, 8), (8, 8)],
        Sopk => &[(0, 6), (6, 10), (16, 7)],
        Sopp => &[(0, 4), (4, 3), (8, 2), (0, 16)],
        Smem => &[(0, 6), (6, 7), (14, 1), (16, 1), (32, 21), (57, 7)],
        Vop2 => &[(0, 9), (9, 8), (17, 8)],
        Vop1 => &[(0, 9), (17, 8)],
        Vopc => &[(0, 9), (9, 8)],
        Vintrp => &[(0, 2), (0, 16), (18, 8)],
        Vop3 | Vop3p => &[(0, 8), (8, 3), (11, 4), (15, 1), (32, 9), (41, 9), (50, 9), (59, 2), (61, 3)],
        Ds => &[(0, 5), (0, 16), (17, 1), (32, 8), (40, 8), (48, 8), (56, 8)],
        Mubuf => &[(0, 12), (12, 4), (16, 1), (32, 8), (40, 8), (48, 5), (54, 1), (55, 1), (56, 8)],
        Mtbuf => &[(0, 12), (12, 4), (19, 7), (32, 8), (40, 8), (48, 5), (54, 1), (56, 8)],
        Mimg => &[(1, 2), (3, 3), (7, 1), (8, 4), (12, 2), (15, 1), (16, 2), (25, 1), (32, 21), (53, 5), (62, 2)],
        Flat | Scratch | Global => &[(0, 13), (13, 1), (16, 2), (32, 8), (40, 8), (48, 7), (56, 8)],
        Exp => &[(0, 13), (32, 32)],
    }
}

/// Five dwords that start with `example`'s opcode, in a random encoding and with random operands.
fn randomize(rng: &mut fastrand::Rng, example: &[u32], row: &OpcodeRow) -> [u32; 5] {
    let constants = [0, 1, 64, 65, !0, !15, !16, 0xffff, 0xfff0, 0x3c00, 0x3118, 0x3f80_0000, 0x3ff0_0000, 0x3c00_3c00];
    let mut words = [(); 5].map(|()| if rng.bool() { rng.u32(..) } else { rng.choice(constants).unwrap() });
    words[..example.len()].copy_from_slice(example);
    let mut bits = u64::from(words[0]) | u64::from(words[1]) << 32;
    let mut family = row.gfx10.family;
    if let Some(number) = row.vop3_number().filter(|_| family != Family::Vop3 && rng.bool()) {
        (bits, family) = (0xd400_0000 | u64::from(number) << 16, Family::Vop3);
    }
    let mut fields = operand_fields(family).to_vec();
    if matches!(family, Family::Vop1 | Family::Vop2 | Family::Vopc) && rng.bool() {
        bits = bits & 0xffff_fe00 | rng.choice([233, 234, 249, 249, 250, 250]).unwrap();
        fields[0] = (32, 8);
        fields.extend([(40, 5), (45, 3), (48, 3), (51, 1), (52, 2), (55, 1), (56, 3), (59, 1), (60, 2), (63, 1)]);
    }
    for (first, width) in fields {
        let value = match (width, rng.u8(..8)) {
            (_, 0..3) => continue,
            (7, 3) => rng.u64(124..128),
            (8 | 9, 3) => rng.choice([255, rng.clone().u64(235..256)]).unwrap(),
            (7..=9, 4) => rng.u64(..) & !3,
            _ => rng.u64(..),
        };
        let mask = ((1 << width) - 1) << first;
        bits = bits & !mask | value << first & mask;
    }
    // LLVM's disassembler crashes on scalar destinations past 127, and on SDWA's reserved select.
    if family == Family::Vop3 && (row.dst == OperandType::None || row.form == Form::ScalarDst) {
        bits &= !0x80;
    }
    if matches!(family, Family::Vop1 | Family::Vop2 | Family::Vopc) && bits & 0x1ff == 249 {
        bits = [40, 48, 56].iter().fold(bits, |bits, first| bits & !(u64::from(bits >> first & 7 == 7) << first));
    }
    [words[0], words[1]] = [bits as u32, (bits >> 32) as u32];
    words
}

/// Runs `llvm-mc`, and gives the text of each instruction that it accepts, by LLVM's own encoding of it.
fn llvm_mc(mode: &str, lines: &[String], target: Target, wave: WaveSize) -> HashMap<Vec<u8>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, lines.join("\n")).unwrap();
    let output = Command::new("llvm-mc-22")
        .args([mode, "--triple=amdgcn-amd-amdpal", "--show-encoding"])
        .args([format!("--mcpu={}", target.name()), format!("--mattr=+wavefrontsize{}", wave.lanes())])
        .arg(file.path())
        .env("LLVM_DISABLE_SYMBOLIZATION", "1")
        .output()
        .unwrap();
    if output.status.code().is_none() {
        // Some invalid instructions crash LLVM. They are found by halving, and left out.
        let halves = lines.chunks(lines.len().div_ceil(2)).filter(|_| lines.len() > 1);
        return halves.flat_map(|half| llvm_mc(mode, half, target, wave)).collect();
    }
    let parse = |line: &str| {
        let (text, encoding) = line.split_once("; encoding: [")?;
        let bytes = encoding.trim_end_matches(']').split(',').map(|byte| u8::from_str_radix(byte.get(2..)?, 16).ok());
        Some((bytes.collect::<Option<_>>()?, text.split_whitespace().collect::<Vec<_>>().join(" ")))
    };
    String::from_utf8_lossy(&output.stdout).lines().filter_map(parse).collect()
}

fn llvm_disassemble<'a>(
    all: impl Iterator<Item = &'a [u8]>,
    target: Target,
    wave: WaveSize,
) -> HashMap<Vec<u8>, String> {
    // Brackets keep an invalid instruction from running into the next.
    llvm_mc("--disassemble", &all.map(|bytes| format!("{bytes:?}")).collect::<Vec<_>>(), target, wave)
}

/// Random bits become LLVM's text, and the text that LLVM's assembler accepts becomes a valid instruction again.
#[test]
fn random_operands_print_as_in_llvm() {
    if !crate::test_tools::have_program("llvm-mc-22") {
        return;
    }
    let mut rng = fastrand::Rng::with_seed(2);
    let mut differences = BTreeMap::new();
    for (target, wave) in TARGETS.into_iter().flat_map(|t| [(t, WaveSize::Wave32), (t, WaveSize::Wave64)]) {
        let mut candidates = Vec::new();
        for entry in listed() {
            let Ok(example) = decode_words(&entry.example, target, wave) else { continue };
            for _ in 0..if matches!(example.row().gfx10.family, Family::Sopp | Family::Exp) { 100 } else { 24 } {
                let words = randomize(&mut rng, &entry.example, example.row());
                let words = match decode_words(&words, target, wave) {
                    Ok(instruction) => &words[..usize::from(instruction.size / 4)],
                    // LLVM may yet accept it, and crashes if it then finds no literal.
                    Err(_) => &[words[0], if example.size == 4 { 0x0606_0602 } else { words[1] }, 0xbf80_0000],
                };
                candidates.push(bytemuck::cast_slice::<_, u8>(words).to_vec());
            }
        }
        let texts: Vec<_> =
            llvm_disassemble(candidates.iter().map(Vec::as_slice), target, wave).into_values().collect();
        let valid = llvm_mc("--assemble", &texts, target, wave);
        let expected = llvm_disassemble(valid.keys().map(Vec::as_slice), target, wave);
        assert!(expected.len() > 8_000, "only {} instructions were compared", expected.len());
        for (bytes, text) in expected {
            let ours = decode(&bytes, 0, target, wave).map_or_else(|error| error.to_string(), |ours| ours.to_string());
            // LLVM spells versions as expressions, lets a constant be a destination, and does not count
            // the register that `lwe` adds.
            let excused = text.starts_with("s_version")
                || text.starts_with("v_readfirstlane_b32 src_")
                || text.contains(" lwe") && ours.contains("VGPRs runs off");
            if ours != text && !excused {
                differences.insert(text, format!("{ours}   ({target:?}, {wave:?}, {bytes:02x?})"));
            }
        }
    }
    let report: String = differences.iter().map(|(llvm, ours)| format!("LLVM: {llvm}\nours: {ours}\n")).collect();
    assert!(differences.is_empty(), "{} differences:\n{report}", differences.len());
}

/// Random instructions of every opcode, among random words.
fn random_code(rng: &mut fastrand::Rng, target: Target, wave: WaveSize, each: usize) -> Vec<u8> {
    let mut code = Vec::new();
    for entry in listed() {
        let Ok(example) = decode_words(&entry.example, target, wave) else { continue };
        for _ in 0..each {
            let words = randomize(rng, &entry.example, example.row());
            let dwords = decode_words(&words, target, wave).map_or(1, |instruction| instruction.size / 4);
            code.extend_from_slice(&words[..dwords.into()]);
        }
        code.push(rng.u32(..));
    }
    bytemuck::cast_slice(&code).to_vec()
}

fn check_labelled_text(seed: u64, each: usize) {
    let mut rng = fastrand::Rng::with_seed(seed);
    for (target, wave) in TARGETS.into_iter().flat_map(|t| [(t, WaveSize::Wave32), (t, WaveSize::Wave64)]) {
        let code = [random_code(&mut rng, target, wave, each), vec![1, 2, 3]].concat();
        let text = crate::disassemble(&code, crate::Walk::Linear, target, wave).unwrap().with_labels("l").to_string();
        let Some(assembled) = crate::test_tools::assemble(&text, target.name(), wave.lanes()) else { return };
        if let Some(offset) = code.iter().zip(&assembled).position(|(a, b)| a != b) {
            let is_near = |line: &&str| {
                (0..5).any(|back| line.ends_with(&format!("pc {:#x}", (offset & !3).saturating_sub(4 * back))))
            };
            panic!(
                "{target:?}, {wave:?}: byte {offset:#x} differs: {:#?}",
                Vec::from_iter(text.lines().filter(is_near))
            );
        }
        assert_eq!(assembled.len(), code.len());
        let data = text.lines().filter(|line| line.contains(".long")).count();
        assert!(3 * data < 2 * text.lines().count(), "{data} of {} lines are data", text.lines().count());
    }
}

#[test]
fn random_words_with_labels_assemble_back() {
    check_labelled_text(3, 6);
}

#[test]
#[ignore = "it takes a minute"]
fn many_random_words_with_labels_assemble_back() {
    for seed in 0..8 {
        check_labelled_text(seed, 40);
    }
}
