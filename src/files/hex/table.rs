//! The tables that `xxd`, `hexdump`, `od`, debuggers and hex editors print.
//!
//! Each row has an offset, groups of digits, and perhaps the same bytes as characters. No tool's layout is matched. The
//! first column is known for offsets because it advances by the length of each row, and the last for characters because
//! it spells the row's bytes.

use super::groups::{self, Order};
use super::text::{COMMENT_MARKS, UNCOUNTED_REPEATS, digits, is_hex, may_hold_code, wrong};
use crate::error::Result;
use crate::files::found::{MAX_BYTES, refused};
use crate::isa::gfx10::LEAST_INSTRUCTION;

/// The most that `xxd` puts in a row.
const MAX_ROW_BYTES: usize = 256;
/// The numbers that a hex editor puts above its columns.
const RULERS: [[&str; 4]; 2] = [["00", "01", "02", "03"], ["0", "1", "2", "3"]];

struct DumpRow<'t> {
    line: usize,
    text: &'t str,
    offset: String,
    /// Whether the layout alone shows that the first column is not data.
    is_set_off: bool,
    has_colon: bool,
    /// There are none in the row that only gives the length, at the end.
    groups: Vec<&'t str>,
    /// If there is a column of characters, the byte orders in which it spells the groups.
    spelled: Option<Vec<Order>>,
    /// Whether a `*` follows: the row repeats up to the next offset.
    repeats: bool,
}

/// The bytes of a table, or `None` if the text is not one.
pub fn read(text: &str) -> Result<Option<Vec<u8>>> {
    let mut rows: Vec<DumpRow> = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.trim_matches(|letter: char| letter.is_whitespace() || letter == '\u{feff}');
        if let ("*", Some(last)) = (line, rows.last_mut()) {
            last.repeats = true;
        } else if rows.is_empty() && is_ruler(line) {
            continue;
        } else if let Some(row) = DumpRow::parse(number, line).filter(|row| !rows.is_empty() || !row.groups.is_empty())
        {
            rows.push(row);
        } else if may_hold_code(line) {
            // With offsets and characters above it this is a damaged table. Anything else may still be a list.
            let is_table = rows.first().is_some_and(|row| row.is_set_off && row.spelled.is_some());
            return if is_table { Err(wrong("a row of the dump cannot be read", number, line)) } else { Ok(None) };
        }
    }
    let Some(first) = rows.first() else { return Ok(None) };
    let is_certain = first.is_set_off || rows.iter().any(|row| row.repeats);

    // Offsets are usually in hex, but `od` counts in octal, and some tools can count in decimal.
    let mut layouts = Vec::new();
    let mut furthest = 0;
    for radix in [16, 8, 10] {
        match starts(&rows, radix) {
            Ok(starts) => layouts.push(starts),
            Err(row) => furthest = furthest.max(row),
        }
    }
    layouts.dedup();
    let starts = match &layouts[..] {
        [starts] => starts,
        // A list reads offsets with a colon too, and allows gaps between them.
        [] if first.has_colon && first.spelled.is_none() => return Ok(None),
        [] if rows.iter().any(|row| row.repeats) && (furthest < 2 || rows[furthest].repeats) => {
            let row = rows.iter().rfind(|row| row.repeats).unwrap_or(first);
            return Err(wrong(UNCOUNTED_REPEATS, row.line, row.text));
        }
        [] if !is_certain && furthest < 3 => return Ok(None),
        [] => return Err(wrong("an offset does not follow the row before", rows[furthest].line, rows[furthest].text)),
        _ => return Err(refused("the dump's offsets are ambiguous", "they fit both hex and another base; use hex")),
    };
    let code = fill(&rows, starts, order(&rows)?);

    // A list of words can pass for a table: one line has a first column, and two stores to neighbouring offsets have
    // one that advances. An offset too small to be an instruction rules that out.
    let is_small = u64::from_str_radix(&first.offset, 16).is_ok_and(|offset| offset < LEAST_INSTRUCTION.into());
    let is_like_a_word = !is_small && !first.has_colon && first.offset.len() == first.groups[0].len();
    if is_certain && is_like_a_word && rows.len() == 1 {
        let kind = "the first number may be an offset or code; put a colon or a single space after it";
        return Err(wrong(kind, first.line, first.text));
    }
    Ok((is_certain || rows.len() > 1 && (is_small || groups::has_end(&code))).then_some(code))
}

fn is_ruler(line: &str) -> bool {
    let labels = line.split_whitespace().skip_while(|word| !is_hex(word));
    RULERS.iter().any(|ruler| labels.clone().take(4).eq(*ruler))
}

impl<'t> DumpRow<'t> {
    fn parse(line: usize, text: &'t str) -> Option<Self> {
        let (label, rest) = text.split_at(text.find([' ', '\t', ':']).unwrap_or(text.len()));
        // WinDbg parts the halves of an address, some editors end it in `h`, and gdb adds a symbol.
        let label = label.replace('`', "");
        let (offset, has_prefix) = digits(label.strip_suffix('h').unwrap_or(&label))?;
        let rest = rest.strip_prefix(" <").and_then(|rest| rest.split_once('>')).map_or(rest, |(_, rest)| rest);
        let (has_colon, rest) = rest.strip_prefix(':').map_or((false, rest), |rest| (true, rest));

        // The characters may look like hex themselves, so each wide gap is tried as the start of their column.
        let mut groups: Vec<&str> = Vec::new();
        let mut gaps = Vec::new();
        let mut spelled = None;
        let mut rest = rest;
        loop {
            let next = rest.trim_start_matches([' ', '\t', '-']);
            let is_wide = rest.starts_with("  ") || rest.starts_with('\t') || next.starts_with(['|', '>']);
            if is_wide && !groups.is_empty() && !rest.trim().is_empty() {
                spelled = spelling_orders(rest, &groups);
            }
            if spelled.is_some() || next.is_empty() || COMMENT_MARKS.iter().any(|mark| next.starts_with(mark)) {
                break;
            }
            let (token, after) = next.split_at(next.find([' ', '\t', '-']).unwrap_or(next.len()));
            let Some(group) = next_group(token, &groups) else {
                // `readelf` puts only one space before the characters, and so does pasting into a web page.
                let bytes = groups.iter().map(|group| group.len() / 2).sum::<usize>();
                let has_room = (bytes / 2..=bytes + 2).contains(&rest.trim().chars().count());
                spelled = Some(spelling_orders(rest, &groups).filter(|_| has_room && bytes >= 4)?);
                break;
            };
            groups.push(group);
            gaps.push(rest.len() - next.len());
            rest = after;
        }
        let is_wider =
            !has_prefix && groups.first().is_some_and(|group| group.len() != offset.len() && offset.len() > 2);
        let is_set_off = has_colon || is_wider || matches!(gaps[..], [(2..), 1, ..]);
        Some(Self { line, text, offset: offset.to_owned(), is_set_off, has_colon, groups, spelled, repeats: false })
    }

    fn len(&self) -> usize {
        self.groups.iter().map(|group| group.len() / 2).sum()
    }
}

/// The token's digits, if they can follow `groups` in a row. Only the last group may be shorter than the first.
fn next_group<'t>(token: &'t str, groups: &[&str]) -> Option<&'t str> {
    let (group, _) = digits(token).filter(|(group, _)| group.len().is_multiple_of(2))?;
    let width = groups.first().map_or(group.len(), |first| first.len());
    let follows_short = groups.last().is_some_and(|last| last.len() < width);
    (group.len() <= width && !follows_short && (groups.len() + 1) * width <= 2 * MAX_ROW_BYTES).then_some(group)
}

/// The byte orders in which `column` spells the groups, if there are any.
fn spelling_orders(column: &str, groups: &[&str]) -> Option<Vec<Order>> {
    let orders = [Order::Memory, Order::Number].into_iter().filter(|&order| spells(column, groups, order));
    Some(Vec::from_iter(orders)).filter(|orders| !orders.is_empty())
}

/// Whether `column` shows the groups' bytes. Tools agree only on how they show letters and digits.
fn spells(column: &str, groups: &[&str], order: Order) -> bool {
    let letters = |bytes: &[u8]| Vec::from_iter(bytes.iter().copied().filter(u8::is_ascii_alphanumeric));
    let bytes = groups::to_bytes(groups.iter().copied(), order);
    // A character takes at most three bytes, and the rest is room for the gap and the column's frame.
    column.trim().len() <= 3 * bytes.len() + 8 && letters(column.as_bytes()).eq_ignore_ascii_case(&letters(&bytes))
}

/// Where each row starts in the code if the offsets are in `radix`, or else the index of the first that does not fit.
fn starts(rows: &[DumpRow], radix: u32) -> Result<Vec<usize>, usize> {
    let offset = |index: usize| u64::from_str_radix(&rows[index].offset, radix).map_err(|_| index);
    let base = offset(0)?;
    let mut starts = vec![0];
    for (index, before) in (1..rows.len()).zip(rows) {
        let start = offset(index)?.checked_sub(base).filter(|&start| start <= MAX_BYTES as u64).ok_or(index)? as usize;
        let distance = start.checked_sub(starts[index - 1]).filter(|&distance| distance > 0).ok_or(index)?;
        let fits = match before.groups.last() {
            None => false,
            Some(_) if before.repeats => distance.is_multiple_of(before.len()),
            // A tool pads the last group, and then gives the true length.
            Some(last) if rows[index].groups.is_empty() => before.len().wrapping_sub(distance) < last.len() / 2,
            Some(_) => distance == before.len(),
        };
        if !fits {
            return Err(index);
        }
        starts.push(start);
    }
    if rows[rows.len() - 1].repeats { Err(rows.len() - 1) } else { Ok(starts) }
}

/// The byte order of the groups, from the best evidence that there is.
fn order(rows: &[DumpRow]) -> Result<Order> {
    let is_spelled = |order| rows.iter().filter_map(|row| row.spelled.as_ref()).all(|orders| orders.contains(&order));
    let by_end = groups::order_by_end(rows.iter().flat_map(|row| row.groups.iter().copied()));
    match (is_spelled(Order::Memory), is_spelled(Order::Number), by_end, rows[0].groups[0].len()) {
        (true, false, ..) | (.., 2) => Ok(Order::Memory),
        (false, true, ..) => Ok(Order::Number),
        (true, true, Some(order), _) => Ok(order),
        // With no evidence, eight digits are a word as in a list, and four after a colon are what `xxd` prints.
        (true, true, None, 8) => Ok(Order::Number),
        (true, true, None, 4) if rows[0].has_colon => Ok(Order::Memory),
        _ => Err(groups::unknown_order()),
    }
}

fn fill(rows: &[DumpRow], starts: &[usize], order: Order) -> Vec<u8> {
    let mut code = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let length = starts.get(index + 1).map_or(row.len(), |next| next - starts[index]);
        code.extend(groups::to_bytes(row.groups.iter().copied(), order).iter().cycle().take(length));
    }
    code
}
