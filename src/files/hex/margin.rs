//! What stands around a dump's lines and is not a part of it: a log's stamps, the marks of a quotation, and a frame.

use super::text::{COMMENT_MARKS, digits, may_hold_code};

/// The text without them. Every line keeps its number.
pub fn without_margins(text: &str) -> String {
    let logged = || text.lines().filter_map(after_stamps).filter(|message| may_hold_code(message));
    // Numbers behind another tag, such as a hash, are not code. Such a line keeps its tag, so that an error names it.
    let tag = logged().next().map(tag_of).filter(|&tag| logged().all(|message| tag_of(message) == tag));
    let mut kept = String::with_capacity(text.len());
    for line in text.lines() {
        let line = match after_stamps(line) {
            Some(message) => tag.and_then(|tag| message.strip_prefix(tag)).unwrap_or(message),
            None => line,
        };
        push_unframed(&mut kept, line);
        kept.push('\n');
    }
    kept
}

/// What follows the stamps at the start of a line, if it has any.
fn after_stamps(line: &str) -> Option<&str> {
    let mut message = after_stamp(line.trim_start_matches([' ', '\t', '\u{feff}']))?;
    while let Some(rest) = after_stamp(message) {
        message = rest;
    }
    Some(message)
}

/// A stamp is the `>` of a quotation, a date, a time of day, or anything in brackets that is not a list of numbers.
fn after_stamp(text: &str) -> Option<&str> {
    let (word, after_word) = text.split_once([' ', '\t']).unwrap_or((text, ""));
    let has_shape = |shape: &str| {
        let fits = |(letter, wanted): (u8, u8)| if wanted == b'0' { letter.is_ascii_digit() } else { letter == wanted };
        word.len() >= shape.len() && word.bytes().zip(shape.bytes()).all(fits)
    };
    let is_time = has_shape("00:00:00") && !word[8..].starts_with(':');
    let rest = if word == ">" || has_shape("0000-00-00") || is_time {
        after_word
    } else {
        let (inside, rest) = text.strip_prefix(['[', '<'])?.split_once([']', '>'])?;
        let mut items = inside.split([' ', '\t', ',', '\'', '"']).filter(|item| !item.is_empty());
        // A list with one wrong item is still a list, which must not be dropped.
        let is_list = inside.contains(',') && may_hold_code(inside) && !inside.contains(':');
        if is_list || items.all(|item| digits(item).is_some()) {
            return None;
        }
        rest
    };
    Some(rest.trim_start())
}

/// The words with which a logged message opens, up to the last colon that does not end an offset.
fn tag_of(message: &str) -> &str {
    let comment = COMMENT_MARKS.iter().filter_map(|mark| message.find(mark)).min().unwrap_or(message.len());
    let mut end = 0;
    let mut length = 0;
    for word in message[..comment].split_inclusive(' ') {
        length += word.len();
        match word.trim_end().strip_suffix(':') {
            Some(name) if digits(name).is_none() => end = length,
            _ if digits(word.trim_end_matches([' ', ':', ','])).is_some() => break,
            _ => {}
        }
    }
    &message[..end]
}

/// Adds a line. Of a table with ruled columns, such as `hexyl` prints, it adds the offset and the bytes.
fn push_unframed(kept: &mut String, line: &str) {
    match line.trim_start().strip_prefix('│') {
        Some(row) => {
            let mut columns = row.split('│');
            kept.extend([columns.next().unwrap_or_default(), " "]);
            kept.extend(columns.next().unwrap_or_default().split('┊'));
        }
        None if line.trim_start().starts_with(['┌', '└']) => {}
        None => kept.push_str(line),
    }
}
