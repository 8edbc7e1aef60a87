//! Text, its comments, and the hex numbers in it.

use crate::error::{Error, Result};
use crate::files::found::refused;

pub const COMMENT_MARKS: [&str; 3] = ["//", ";", "#"];
pub const UNCOUNTED_REPEATS: &str = "a `*` stands for repeated rows, and no offset tells how many; dump with -v";
/// What C and Rust allow after a number.
const SUFFIXES: [&str; 7] = ["u32", "u8", "ull", "ul", "lu", "u", "l"];

/// The bytes as lines of text, without a terminal's colours. `None` if they look like machine code, in which `s_endpgm`
/// alone has two NULs.
pub fn as_text(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.trim_end_matches('\0');
    let has_controls = text.bytes().any(|byte| byte < b' ' && !byte.is_ascii_whitespace() && byte != 0x1b);
    // A few instructions can lack control characters, but are then hardly ever UTF-8.
    if has_controls || text.is_empty() || is_malformed && bytes.len() <= 16 {
        return None;
    }
    Some(anstream::adapter::strip_str(text).to_string().replace("\r\n", "\n").replace('\r', "\n"))
}

/// The text without what is between `/*` and `*/`. Every line keeps its number.
pub fn without_block_comments(text: &str) -> Result<String> {
    let mut kept = String::with_capacity(text.len());
    let mut opened_in = None;
    for (number, mut rest) in (1..).zip(text.lines()) {
        loop {
            if opened_in.is_some() {
                let Some((_, after)) = rest.split_once("*/") else { break };
                opened_in = None;
                rest = after;
            }
            match rest.split_once("/*") {
                // Inside a line's own comment it starts nothing.
                Some((before, after)) if !before.contains("//") && !before.contains('#') => {
                    kept.extend([before, " "]);
                    opened_in = Some(number);
                    rest = after;
                }
                _ => {
                    kept.push_str(rest);
                    break;
                }
            }
        }
        kept.push('\n');
    }
    opened_in.map_or(Ok(kept), |line| Err(wrong("a comment is never closed", line, "/*")))
}

pub fn is_hex(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A token's digits, and whether `0x` came before them. A string's `\x` has lost its backslash by now.
pub fn digits(token: &str) -> Option<(&str, bool)> {
    let Some(number) = ["0x", "0X", "x"].iter().find_map(|prefix| token.strip_prefix(prefix)) else {
        return is_hex(token).then_some((token, false));
    };
    let (digits, suffix) =
        number.split_at(number.find(|letter: char| !letter.is_ascii_hexdigit()).unwrap_or(number.len()));
    let is_known = suffix.is_empty() || SUFFIXES.iter().any(|known| suffix.eq_ignore_ascii_case(known));
    (is_known && !digits.is_empty()).then_some((digits, true))
}

pub fn wrong(kind: &'static str, line: usize, text: &str) -> Error {
    let shown: String = text.chars().take(60).flat_map(char::escape_debug).collect();
    refused(kind, format_args!("line {line}: `{shown}`"))
}

/// Whether a line is more than a title, a prompt or a remark.
pub fn may_hold_code(line: &str) -> bool {
    let words = || line.split(|letter: char| letter.is_whitespace() || ",;[]{}\\\"".contains(letter));
    let numbers = || words().filter_map(digits);
    let is_remark = line.starts_with("//") || line.starts_with('#');
    let starts_with_number = line.starts_with(|letter: char| letter.is_ascii_digit()) && !line.contains('>');
    !is_remark && (starts_with_number || numbers().count() >= 4 || numbers().any(|(digits, _)| digits.len() >= 8))
}

/// Whether the text has many numbers and none that shows it to be hex. In hex, every shader has the `bf` of its end.
pub fn lacks_hex_digits(text: &str) -> bool {
    // A column of characters comes last, and may hold anything.
    let numbers = || text.lines().flat_map(|line| line.split([' ', '\t', ',', '[', ']']).take(8)).filter_map(digits);
    let is_decimal = |(digits, has_prefix): (&str, bool)| !has_prefix && digits.bytes().all(|digit| digit <= b'9');
    let has_end = text.contains("bf") || text.contains("BF");
    !has_end && numbers().count() >= 4 && numbers().any(|(digits, _)| digits.len() > 2) && numbers().all(is_decimal)
}
