//! Machine code as text: lists of words or bytes, and listings that carry them in comments.
//!
//! No line is dropped if it may have held code: it is read, or the error names it.

use std::borrow::Cow;

use super::{Facts, Found, MAX_BYTES, S_CODE_END, S_ENDPGM, refused};
use crate::error::{Error, Result};
use crate::limits;

const COMMENT_MARKS: [&str; 3] = ["//", ";", "#"];
const MNEMONIC_STARTS: &[&str] =
    &["s_", "v_", "ds_", "buffer_", "tbuffer_", "image_", "flat_", "global_", "scratch_", "exp ", ".long"];

/// The bytes as text, unless they look like machine code, whose `s_endpgm` alone has two NULs.
pub fn as_text(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let has_controls = bytes.iter().any(|byte| *byte < b' ' && !byte.is_ascii_whitespace());
    let text = (!has_controls).then(|| String::from_utf8_lossy(bytes))?;
    // A few instructions can lack control characters, but are then hardly ever UTF-8.
    (bytes.len() > 16 || matches!(text, Cow::Borrowed(_))).then_some(text)
}

/// The hex numbers in a part of a line.
#[derive(Clone, Copy)]
struct Numbers<'t> {
    /// The number before a colon.
    offset: Option<u64>,
    text: &'t str,
}

#[derive(Clone, Copy)]
enum Line<'t> {
    Blank,
    /// Numbers, and perhaps a comment.
    Plain(Numbers<'t>),
    /// Any text, and then its encoding.
    Listed(Numbers<'t>),
    /// A comment that holds nothing but numbers.
    Comment(Numbers<'t>),
    Other(&'t str),
}

/// A token's digits, and whether `0x` came before them.
fn digits(token: &str) -> Option<(&str, bool)> {
    let after_prefix = token.strip_prefix("0x").or(token.strip_prefix("0X"));
    let digits = after_prefix.unwrap_or(token);
    let is_hex = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hex.then_some((digits, after_prefix.is_some()))
}

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let separates = |letter: char| letter.is_whitespace() || ",[]{}()\"'`\u{feff}".contains(letter);
    text.split(separates).filter(|token| !token.is_empty())
}

impl<'t> Numbers<'t> {
    fn parse(text: &'t str) -> Option<Self> {
        let (offset, text) = match text.split_once(':') {
            Some((offset, rest)) => (Some(u64::from_str_radix(digits(offset.trim())?.0, 16).ok()?), rest),
            None => (None, text),
        };
        let is_hex = tokens(text).next().is_some() && tokens(text).all(|token| digits(token).is_some());
        is_hex.then_some(Self { offset, text })
    }

    fn lengths(self) -> impl Iterator<Item = usize> {
        tokens(self.text).filter_map(digits).map(|(digits, _)| digits.len())
    }

    fn are_whole_words_of_bytes(self) -> bool {
        self.lengths().all(|length| length == 2) && self.lengths().count().is_multiple_of(4)
    }

    /// Whether they can be an instruction's words, as a remark such as `; 12` cannot.
    fn are_an_encoding(self) -> bool {
        self.lengths().all(|length| length == 8) || self.are_whole_words_of_bytes()
    }
}

/// The list that follows a name, as in `raw=[..]` or `encoding: [..]`.
fn named_list(text: &str) -> Option<&str> {
    let (before, list) = text.rsplit_once(['[', '{'])?;
    let list = list.split([']', '}']).next()?;
    let is_named = before.trim_end().ends_with('=') || before.ends_with(": ");
    (is_named && tokens(list).all(|token| digits(token).is_some())).then_some(list)
}

fn classify(line: &str) -> Line<'_> {
    let comment = COMMENT_MARKS.iter().filter_map(|mark| line.find(mark)).min().unwrap_or(line.len());
    let code = line[..comment].trim_matches(|letter: char| letter.is_whitespace() || letter == '\u{feff}');
    let listed = |text| Numbers::parse(text).filter(|numbers| numbers.are_an_encoding());
    // objdump names a branch's target after the words, and other tools add remarks of their own.
    let encoding = || {
        let mut comments = line[comment..].split([';', '#', '/', '<']);
        comments.find_map(|text| listed(named_list(text).unwrap_or(text)))
    };
    let is_blank = |text| tokens(text).next().is_none();
    if code.starts_with("```") {
        Line::Blank
    } else if let Some(numbers) = Numbers::parse(code) {
        Line::Plain(numbers)
    } else if let Some(numbers) = encoding() {
        if code.is_empty() && numbers.offset.is_none() { Line::Comment(numbers) } else { Line::Listed(numbers) }
    } else {
        match named_list(code) {
            Some(text) if !is_blank(text) => Line::Plain(Numbers { offset: None, text }),
            None if !is_blank(code) => Line::Other(code),
            _ => Line::Blank,
        }
    }
}

fn wrong(kind: &'static str, line: usize, text: &str) -> Error {
    let shown: String = text.chars().take(60).flat_map(char::escape_debug).collect();
    refused(kind, format_args!("line {line}: `{shown}`"))
}

pub fn read(text: &str) -> Result<Vec<Found>> {
    let lines = || {
        let lines = text.lines().flat_map(|line| line.split('\r'));
        (1..).zip(lines.map(classify))
    };
    let (mut is_listing, mut has_plain, mut has_words) = (false, false, false);
    for (_, line) in lines() {
        is_listing |= matches!(line, Line::Listed(_));
        if let Line::Plain(numbers) = line {
            has_plain = true;
            has_words |= numbers.lengths().any(|length| length > 2);
        }
    }
    let mut reader = Reader::default();
    for (number, line) in lines() {
        match line {
            Line::Blank => {}
            Line::Comment(_) if has_plain => {}
            Line::Plain(numbers) => reader.add(number, numbers, has_words)?,
            Line::Listed(numbers) | Line::Comment(numbers) => reader.add(number, numbers, true)?,
            Line::Other(text) if MNEMONIC_STARTS.iter().any(|start| text.to_ascii_lowercase().starts_with(start)) => {
                return Err(wrong("an instruction has no hex words beside it, and assembly is not read", number, text));
            }
            // Labels, directives and headings.
            Line::Other(text) if is_listing || text.ends_with(':') => {}
            Line::Other(text) => return Err(wrong("this is text, but not hex words or bytes", number, text)),
        }
    }
    reader.finish_shader()?;
    Ok(reader.shaders)
}

#[derive(Default)]
struct Reader {
    shaders: Vec<Found>,
    /// The bytes in `shaders`.
    finished: usize,
    code: Vec<u8>,
    /// The listing's offset for the start of `code`.
    base: Option<u64>,
}

impl Reader {
    fn add(&mut self, line: usize, numbers: Numbers, has_words: bool) -> Result<()> {
        if let Some(offset) = numbers.offset {
            self.move_to(offset, line)?;
        }
        let are_bytes = !has_words || numbers.are_whole_words_of_bytes();
        for token in tokens(numbers.text) {
            let value = digits(token).and_then(|(digits, has_prefix)| {
                let is_whole = has_prefix || digits.len() == if are_bytes { 2 } else { 8 };
                u32::from_str_radix(digits, 16).ok().filter(|_| is_whole && digits.len() <= 8)
            });
            let Some(value) = value else {
                return Err(wrong("hex must be all words of 8 digits or all bytes of 2", line, token));
            };
            self.code.extend(&value.to_le_bytes()[..if are_bytes { 1 } else { 4 }]);
        }
        Ok(())
    }

    /// A listing that follows control flow has gaps, and that of a draw starts again for its second shader.
    fn move_to(&mut self, offset: u64, line: usize) -> Result<()> {
        let length = self.code.len() as u64;
        let base = *self.base.get_or_insert(offset.wrapping_sub(length));
        let position = offset.wrapping_sub(base);
        if position == length {
            return Ok(());
        }
        let has_ended = || self.code.as_chunks().0.contains(&S_ENDPGM.to_le_bytes());
        if offset <= base && has_ended() {
            self.finish_shader()?;
            self.base = Some(offset);
        } else if position > length
            && position < MAX_BYTES.saturating_sub(self.finished) as u64
            && (position | length).is_multiple_of(4)
        {
            self.code.extend(S_CODE_END.to_le_bytes().iter().cycle().take((position - length) as usize));
        } else {
            return Err(wrong("an offset in the listing does not follow the one before", line, &format!("{offset:x}")));
        }
        Ok(())
    }

    fn finish_shader(&mut self) -> Result<()> {
        if self.code.is_empty() {
            return Err(refused("the text holds no hex words or bytes", ""));
        }
        self.finished += self.code.len();
        self.shaders.push(Found::new(std::mem::take(&mut self.code), Facts::default()));
        limits::FILE_SHADERS.check(self.shaders.len())
    }
}
