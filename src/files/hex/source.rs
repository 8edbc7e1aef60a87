//! The ways in which programming languages dress up a list of numbers.

use super::text::{digits, is_hex, may_hold_code};

/// What Java and C put before a number to narrow it.
const CASTS: [&str; 3] = ["(byte)", "(char)", "(int)"];

/// The text without the heads of declarations, casts, and separators inside numbers. Every line keeps its number.
pub fn as_plain_list(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    for line in text.lines() {
        for word in after_declaration(line).split_inclusive([' ', '\t', ',', '[', '{']) {
            let word = CASTS.iter().find_map(|cast| word.strip_prefix(cast)).unwrap_or(word);
            if word.starts_with("0x") {
                kept.extend(word.split(['_', '\'']));
            } else if is_joined_bytes(word.trim_end()) {
                kept.push_str(&word.replace(['-', ':'], " "));
            } else {
                kept.push_str(word);
            }
        }
        kept.push('\n');
    }
    kept
}

/// What follows the opening bracket, if the line declares an array. The head may hold a length, and a `;` before it.
fn after_declaration(line: &str) -> &str {
    let value = line.find('=').and_then(|equals| Some(equals + line[equals..].find('[')?));
    let Some(bracket) = line.find('{').or(value) else { return line };
    let (head, list) = (&line[..bracket], &line[bracket + 1..]);
    let name = head.split_whitespace().next().unwrap_or_default();
    let is_name = name.starts_with(char::is_alphabetic) && digits(name.trim_end_matches(',')).is_none();
    let has_comment = head.contains("//") || head.contains('#') || head.contains(';') && !head.contains('[');
    let opens_list = list.trim().is_empty() || list.trim_start().starts_with(['0', '(', '/']);
    // Text behind the list shows that this is a line of a log or of a listing, which the list's reader takes apart.
    let tail = list.split_once([']', '}']).map_or("", |(_, tail)| tail.trim());
    if is_name && !has_comment && !may_hold_code(head) && opens_list && matches!(tail, "" | ";") { list } else { line }
}

/// Whether the word is bytes with dashes or colons between them, as .NET and Wireshark print them.
fn is_joined_bytes(word: &str) -> bool {
    let bytes = || word.split_terminator(['-', ':']);
    bytes().count() >= 4 && bytes().all(|byte| byte.len() == 2 && is_hex(byte))
}
