//! Machine code as text, in the forms that tools print.

use std::fs;
use std::process::Command;

use tempfile::tempdir;
use wavelift::files::{self, Facts};

use crate::common::{output_of, tools};

/// Stores a user SGPR at the thread's global index.
const WORDS: [u32; 6] = [0xd746_0000, 0x0401_0c05, 0x7e02_0204, 0xe070_2000, 0x8000_0100, 0xbf81_0000];

fn code_of(text: impl AsRef<[u8]>) -> Result<Vec<u8>, String> {
    let shaders = files::read(text.as_ref(), "x", &Facts::default()).map_err(|error| error.to_string())?;
    assert_eq!(shaders.len(), 1);
    Ok(shaders[0].source().code.to_vec())
}

fn bytes(words: &[u32]) -> Vec<u8> {
    bytemuck::cast_slice(words).to_vec()
}

#[test]
fn each_form_gives_the_same_code() {
    let forms = [
        "{\n0xd7460000, /* word 0 */\n0x04010c05, /* 1\n2 */ 0x7e020204,\n0xe0702000, 0x80000100, 0xbf810000, // end\n}",
        "static const uint32_t code[6] =\n{\n    0xd7460000u, 0x4010c05U, 0x7e020204ul,\n0xe0702000u, 0x80000100u, 0xbf810000u,\n};",
        "uint64_t code[] = {0x04010c05d7460000ull, 0xe07020007e020204ull, 0xbf81000080000100ull};",
        r#""\x00\x00\x46\xd7\x05\x0c\x01\x04\x04\x02\x02\x7e\x00\x20\x70\xe0\x00\x01\x00\x80\x00\x00\x81\xbf""#,
        "\x1b[32mv_lshl_add_u32 v0, s5, 6, v0\x1b[0m // 0000: D7460000 04010C05\n\x1b[1;31mv_mov_b32 v1, s4\x1b[m ; 7e020204
         buffer_store_dword v1, v0, s[0:3], 0 idxen ; e0702000 80000100\ns_endpgm ; bf810000",
        "Offset(h) 00 01 02 03 04 05 06 07 08 09 0A 0B 0C 0D 0E 0F  Decoded text\n
00000000  00 00 46 D7 05 0C 01 04 04 02 02 7E 00 20 70 E0  ..F×.......~. pà
00000010  00 01 00 80 00 00 81 BF                          ...€...¿",
        "d7460000 04010c05 7e020204 e0702000\n80000100 bf810000\n\0",
        "000046d7\n050c0104\n0402027e\n002070e0\n00010080\n000081bf",
        "00000000  d7460000 04010c05 7e020204 e0702000\n00000010  80000100 bf810000",
        "80001000 d7460000 04010c05 7e020204 e0702000\n80001010 80000100 bf810000",
        "0x0000 0xd7460000\n0x0004 0x04010c05\n0x0008 0x7e020204\n0x000c 0xe0702000\n0x0010 0x80000100\n0x0014 0xbf810000",
        "0:000> dd rax\n00000002`00000000  d7460000 04010c05 7e020204 e0702000\n00000002`00000010  80000100 bf810000",
        "00000002`00000000  00 00 46 d7 05 0c 01 04-04 02 02 7e 00 20 70 e0  ..F........~. p.
00000002`00000010  00 01 00 80 00 00 81 bf                          ........",
        "0x7ffff7a0 <code>:\t0xd7460000\t0x04010c05\t0x7e020204\t0xe0702000\n0x7ffff7b0 <code+16>:\t0x80000100\t0xbf810000",
        "pub const CODE: [u32; 6] = [\n0xd746_0000, 0x0401_0c05, 0x7e02_0204, 0xe070_2000, 0x8000_0100, 0xbf81_0000_u32,\n];",
        "#include <array>\nconstexpr std::array<uint32_t, 6> code{0xd746'0000, 0x04010c05, 0x7e020204,\n0xe0702000, 0x80000100, 0xbf810000};",
        "int[] code = new int[6] {\n(int)0xd7460000, 0x04010c05, 0x7e020204, (int) 0xe0702000, (int)0x80000100, (int)0xbf810000 };",
        "00-00-46-D7-05-0C-01-04-04-02-02-7E-00-20-70-E0-00-01-00-80-00-00-81-BF",
        "00:00:46:d7:05:0c:01:04:04:02:02:7e:00:20:70:e0:00:01:00:80:00:00:81:bf",
        ".long 0xd7460000, 0x4010c05\n.byte 0x4, 0x2, 0x2, 0x7e\n.long 0xe0702000, 0x80000100, 0xbf810000",
        "[12:00:01.123] [Render] <Info> shader: d7460000 04010c05 7e020204\n[12:00:01.124] [Render] <Info> shader: e0702000 80000100 bf810000",
        "2026-01-01 12:00:00,123 [info] dumping a shader
2026-01-01 12:00:00,124 [\x1b[32minfo\x1b[0m] 00000000: 0000 46d7 050c 0104 0402 027e 0020 70e0  ..F........~. p.
2026-01-01 12:00:00,125 [\x1b[32minfo\x1b[0m] 00000010: 0001 0080 0000 81bf                      ........",
        "> 00000000: 0000 46d7 050c 0104 0402 027e 0020 70e0 ..F........~. p.\n> 00000010: 0001 0080 0000 81bf ........",
        "Hex dump of section '.text':\n  0x00000000 000046d7 050c0104 0402027e 002070e0 ..F........~. p.
  0x00000010 00010080 000081bf                   ........",
        "┌────────┬─────────────────────────┬─────────────────────────┬────────┬────────┐
│00000000│ 00 00 46 d7 05 0c 01 04 ┊ 04 02 02 7e 00 20 70 e0 │00F×•_••┊•••~0 p×│
│00000010│ 00 01 00 80 00 00 81 bf ┊                         │0•0×00××┊        │
└────────┴─────────────────────────┴─────────────────────────┴────────┴────────┘",
    ];
    for form in forms {
        let windows = format!("\u{feff}{}", form.replace('\n', "\r\n"));
        let little = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
        let big = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_be_bytes));
        for saved in [form.as_bytes(), windows.as_bytes(), &little, &big] {
            assert_eq!(code_of(saved), Ok(bytes(&WORDS)), "{form}");
        }
    }
}

#[test]
fn what_dump_tools_print_reads_back() {
    let commands = [
        "xxd",
        "xxd -a -u",
        "xxd -e",
        "xxd -g1",
        "xxd -g4",
        "xxd -g8 -c8",
        "xxd -g0",
        "xxd -p",
        "xxd -i",
        "hexdump",
        "hexdump -C",
        "od -t x4",
        "od -A x -t x1z",
        "od -A d -t x2",
        "od -A n -v -t x8",
    ];
    // Rows that repeat, and characters that look like comments or like more hex.
    let code = [&bytes(&WORDS)[..], &[0; 72], b"; 12 // /* #  ab", &b"abcd".repeat(14)].concat();
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("x"), &code).unwrap();
    for command in commands {
        let words: Vec<_> = command.split(' ').collect();
        if tools::have_program(words[0]) {
            let text = output_of(Command::new(words[0]).args(&words[1..]).arg("x").current_dir(&folder)).unwrap();
            assert_eq!(code_of(&text), Ok(code.clone()), "{command}:\n{text}");
        }
    }
}

#[test]
fn a_repeated_instruction_is_expanded() {
    let listing = "BB0:\n\ts_nop 0 ; bf800000\n\t(then repeated 2 times)\n\tv_mov_b32 v0, 0x1234 ; 7e0002ff 00001234
                   (then repeated 1 times)\nBB1:\n\ts_endpgm ; bf810000";
    let words = [0xbf80_0000, 0xbf80_0000, 0xbf80_0000, 0x7e00_02ff, 0x1234, 0x7e00_02ff, 0x1234, 0xbf81_0000];
    assert_eq!(code_of(listing), Ok(bytes(&words)));
}

#[test]
fn short_numbers_among_words_are_words() {
    assert_eq!(code_of("0xbf810000,\n0x10, 0x20, 0x30, 0x40"), Ok(bytes(&[0xbf81_0000, 0x10, 0x20, 0x30, 0x40])));
}

#[test]
fn text_that_is_ambiguous_or_has_lost_a_part_is_refused() {
    for (text, part) in [
        ("f202 007e", "byte order"),
        ("80001000  7e0002f2 bf810000", "an offset or code"),
        ("7e0002f2;bf810000", "line 1"),
        ("00000000  f2 02 00 7e\n00000008  00 00 81 bf", "line 2"),
        ("00000000  00 00 81 bf  |....|\n00000004  00 0g 00 00  |....|", "line 2"),
        ("00000000  00 00 81 bf  |....|\n*", "line 1"),
        ("[info] hash: 0x12345678\n[info] code: 0xbf810000", "line 1"),
        ("[0x7e0002f2, 0x7e0002fg]\n[0xbf810000]", "line 1"),
        ("[242, 2, 0, 126, 0, 0, 129, 191]", "decimal"),
        ("0000000 001362 077000 000000 137601\n0000010", "octal"),
        (" 7e0002f2 7e0002f2\n*\n 7e0002f2 bf810000", "dump with -v"),
        ("7e0002f2 /* first\nbf810000", "never closed"),
        ("(then repeated 3 times)\ns_endpgm ; bf810000", "line 1"),
        ("s_nop 0 ; bf800000\n(then repeated many times)", "line 2"),
        ("s_nop 0 ; bf800000\n(then repeated 4000000000 times)", "limit"),
    ] {
        let message = code_of(text).unwrap_err();
        assert!(message.contains(part), "{text}: {message}");
    }
}
