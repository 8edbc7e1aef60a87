//! Lists of words or bytes, as people type them and as source code has them, and listings with words in their comments.

use super::groups::{self, Order};
use super::text::{COMMENT_MARKS, UNCOUNTED_REPEATS, digits, wrong};
use crate::error::Result;
use crate::files::facts::Facts;
use crate::files::found::{Found, MAX_BYTES, refused};
use crate::isa::gfx10::{S_CODE_END, S_ENDPGM};
use crate::limits;

const MNEMONIC_STARTS: &[&str] =
    &["s_", "v_", "ds_", "buffer_", "tbuffer_", "image_", "flat_", "global_", "scratch_", "exp ", ".long"];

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
    /// An assembler's `.long` or `.byte`.
    Data(Numbers<'t>, NumberForm),
    /// RADV's stand-in for this many more copies of the instruction before.
    Repeat(usize),
    Other(&'t str),
}

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let separates = |letter: char| letter.is_whitespace() || ",[]{}()\"'`\\\u{feff}".contains(letter);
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

    fn has_prefix(self) -> bool {
        tokens(self.text).filter_map(digits).any(|(_, has_prefix)| has_prefix)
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

/// The count in RADV's line `(then repeated N times)`.
fn repeat_count(code: &str) -> Option<usize> {
    let line = code.to_ascii_lowercase();
    let (_, rest) = line.split_once("then repeated")?;
    rest.split_whitespace().next()?.parse().ok()
}

/// Whether the line is the head of an array's declaration, or the length that `xxd -i` puts after one.
fn is_declaration(code: &str) -> bool {
    let Some((name, value)) = code.split_once('=') else { return false };
    let name = name.trim_end().to_ascii_lowercase();
    let is_length = name.ends_with("_len") || name.ends_with("size") || name.ends_with("length");
    value.is_empty() || is_length && value.trim().parse::<u32>().is_ok()
}

/// The numbers of a `.long` or a `.byte`. Without a prefix they would be decimal.
fn directive(code: &str) -> Option<(Numbers<'_>, NumberForm)> {
    let (text, form) = match code.split_once([' ', '\t'])? {
        (".long", text) => (text, NumberForm::Words),
        (".byte", text) => (text, NumberForm::Bytes),
        _ => return None,
    };
    let is_hex = tokens(text).all(|token| matches!(digits(token), Some((_, true))));
    is_hex.then_some((Numbers { offset: None, text }, form))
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
    if code.starts_with("```") || is_declaration(code) {
        Line::Blank
    } else if let Some(numbers) = Numbers::parse(code) {
        // A semicolon between numbers may start a remark, or part one word from the next.
        let next = line[comment..].strip_prefix(';').and_then(|rest| Numbers::parse(rest.split(';').next()?));
        let is_ambiguous = next.is_some_and(|next| next.lengths().eq(numbers.lengths()) || next.are_an_encoding());
        if is_ambiguous { Line::Other(line) } else { Line::Plain(numbers) }
    } else if let Some(count) = repeat_count(code) {
        Line::Repeat(count)
    } else if let Some(numbers) = encoding() {
        if code.is_empty() && numbers.offset.is_none() { Line::Comment(numbers) } else { Line::Listed(numbers) }
    } else if let Some((numbers, form)) = directive(code) {
        Line::Data(numbers, form)
    } else {
        match named_list(code) {
            Some(text) if !is_blank(text) => Line::Plain(Numbers { offset: None, text }),
            None if !is_blank(code) => Line::Other(code),
            _ => Line::Blank,
        }
    }
}

pub fn read(text: &str) -> Result<Vec<Found>> {
    let lines = || (1..).zip(text.lines().map(classify));
    let plain = || lines().filter_map(|(_, line)| if let Line::Plain(numbers) = line { Some(numbers) } else { None });
    let is_listing = lines().any(|(_, line)| matches!(line, Line::Listed(_)));
    let has_plain = plain().next().is_some();
    let form = if is_listing { NumberForm::Words } else { NumberForm::of(plain)? };

    let mut reader = ListReader::default();
    for (number, line) in lines() {
        match line {
            Line::Blank => {}
            Line::Comment(_) if has_plain => {}
            // Short numbers with a prefix are words like their neighbours, and bare pairs of digits can only be bytes.
            Line::Plain(numbers) if form == NumberForm::Words && numbers.has_prefix() => {
                reader.add(number, numbers, form)?
            }
            Line::Plain(numbers) if form != NumberForm::Words => reader.add(number, numbers, form)?,
            Line::Plain(numbers) | Line::Listed(numbers) | Line::Comment(numbers) => {
                reader.add(
                    number,
                    numbers,
                    if numbers.are_whole_words_of_bytes() { NumberForm::Bytes } else { NumberForm::Words },
                )?;
            }
            Line::Data(numbers, form) => reader.add(number, numbers, form)?,
            Line::Other("*") => return Err(wrong(UNCOUNTED_REPEATS, number, "*")),
            Line::Repeat(count) => reader.repeat(number, count)?,
            Line::Other(text) if MNEMONIC_STARTS.iter().any(|start| text.to_ascii_lowercase().starts_with(start)) => {
                return Err(wrong("an instruction has no hex words beside it, and assembly is not read", number, text));
            }
            // Labels, directives and headings.
            Line::Other(text) if (is_listing || text.ends_with(':')) && !text.contains("repeated") => {}
            Line::Other(text) => return Err(wrong("this is text, but not hex words or bytes", number, text)),
        }
    }
    reader.finish_shader()?;
    Ok(reader.shaders)
}

/// What each number of a list stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum NumberForm {
    Bytes,
    Words,
    /// As many bytes as it has pairs of digits.
    Groups(Order),
}

impl NumberForm {
    /// Judges by all plain lines of a text.
    fn of<'t, Lines: Iterator<Item = Numbers<'t>>>(lines: impl Fn() -> Lines) -> Result<Self> {
        let numbers = || lines().flat_map(|line| tokens(line.text)).filter_map(digits);
        let groups = || numbers().map(|(digits, _)| digits);
        let width = groups().map(str::len).max().unwrap_or_default();
        let is_regular = groups().all(|group| group.len() == width);
        // Only the last group of a dump can be short.
        let is_dump = groups().skip_while(|group| group.len() == width).count() <= 1;
        Ok(match width {
            ..=2 => Self::Bytes,
            4 | 16 if is_regular && lines().all(Numbers::has_prefix) => Self::Groups(Order::Number),
            _ if lines().any(Numbers::has_prefix) => Self::Words,
            9.. if lines().all(|line| line.lengths().count() == 1) && is_dump => Self::Groups(Order::Memory),
            8 if is_regular => Self::Groups(groups::order_by_end(groups()).unwrap_or(Order::Number)),
            4 | 16 if is_dump => Self::Groups(groups::order_by_end(groups()).ok_or_else(groups::unknown_order)?),
            _ => Self::Words,
        })
    }
}

#[derive(Default)]
struct ListReader {
    shaders: Vec<Found>,
    /// The bytes in `shaders`.
    finished: usize,
    code: Vec<u8>,
    /// The listing's offset for the start of `code`.
    base: Option<u64>,
    /// The bytes that the last line of numbers gave.
    last_length: usize,
}

impl ListReader {
    fn add(&mut self, line: usize, numbers: Numbers, form: NumberForm) -> Result<()> {
        if let Some(offset) = numbers.offset {
            self.move_to(offset, line)?;
        }
        let start = self.code.len();
        for token in tokens(numbers.text) {
            // A prefix marks a number, which may leave out its leading zeros.
            let (digits, has_prefix) = digits(token).unwrap_or_default();
            let (width, order) = match form {
                NumberForm::Bytes => (2, Order::Number),
                NumberForm::Words => (8, Order::Number),
                NumberForm::Groups(order) => (digits.len().next_multiple_of(2), order),
            };
            if digits.len() > width || digits.len() < width && !has_prefix {
                return Err(wrong("hex must be all words of 8 digits, all bytes of 2, or unbroken bytes", line, token));
            }
            groups::append(&mut self.code, &("0".repeat(width - digits.len()) + digits), order);
        }
        self.last_length = self.code.len() - start;
        Ok(())
    }

    fn repeat(&mut self, line: usize, count: usize) -> Result<()> {
        if self.last_length == 0 {
            return Err(wrong("nothing comes before a line that repeats it", line, "then repeated"));
        }
        limits::FILE_BYTES
            .check(count.saturating_mul(self.last_length).saturating_add(self.finished + self.code.len()))?;
        let copies = self.code[self.code.len() - self.last_length..].repeat(count);
        self.code.extend(copies);
        Ok(())
    }

    /// Moves to the offset that a line gives. A listing that follows control flow has gaps, which are padded. In the
    /// listing of a draw the offsets start again, and that begins a second shader.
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
        self.shaders.push(Found::bare(std::mem::take(&mut self.code), Facts::default()));
        limits::FILE_SHADERS.check(self.shaders.len())
    }
}
