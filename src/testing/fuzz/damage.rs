//! Damages bytes and text, knowing nothing of their format.

use fastrand::Rng;

/// What sits at the edge of some field or type, or means something to some parser.
const TOKENS: &[&str] = &[
    "0",
    "1",
    "-1",
    "3",
    "64",
    "1025",
    "65536",
    "0x7fffffff",
    "0xffffffff",
    "4294967296",
    "0x7fffffffffffffff",
    "0xfffffffffffffffc",
    "99999999999999999999999999999999999999999",
    "1e999",
    "nan",
    "0x",
    "true",
    "null",
    "\"\"",
    "[]",
    "{}",
    "[[[[[[[[",
    "é\u{feff}",
    "\0",
    "\r\n",
];

/// Usually 1, and now and then many.
pub fn few(rng: &mut Rng) -> u32 {
    [1, 1, 1, 1, 2, 2, 3, 8][rng.usize(..8)]
}

pub fn noise(rng: &mut Rng, length: usize) -> Vec<u8> {
    (0..length).map(|_| rng.u8(..)).collect()
}

/// A part of `0..length`, most often a short one.
fn span(rng: &mut Rng, length: usize) -> std::ops::Range<usize> {
    let start = rng.usize(..=length);
    let most = (length - start).min(1 << rng.u32(..9));
    start..start + rng.usize(..=most)
}

/// Flips bits, cuts, overwrites, or splices in a part of `other`.
pub fn bytes(rng: &mut Rng, bytes: &mut Vec<u8>, other: &[u8]) {
    for _ in 0..few(rng) {
        let place = span(rng, bytes.len());
        match rng.u8(..20) {
            0..8 if place.start < bytes.len() => bytes[place.start] ^= 1 << rng.u32(..8),
            8 => bytes.truncate(place.start),
            9 => *bytes = noise(rng, place.len()),
            10 | 11 => _ = bytes.drain(place),
            12 | 13 => bytes[place].fill([0, 0xff][rng.usize(..2)]),
            14 | 15 => rng.fill(&mut bytes[place]),
            _ => _ = bytes.splice(place, other[span(rng, other.len())].iter().copied()),
        }
    }
}

/// As [`bytes`], or changes whole words and lines, which a parser gets further with.
pub fn text(rng: &mut Rng, text: &mut Vec<u8>, other: &[u8]) {
    if rng.u8(..3) == 0 {
        return bytes(rng, text, other);
    }
    for _ in 0..few(rng) {
        let by_line = rng.u8(..3) == 0;
        let place = piece(rng, text, by_line);
        let new = match rng.u8(..6) {
            0 => Vec::new(),
            1 | 2 => other[piece(rng, other, by_line)].to_vec(),
            3 => text[piece(rng, text, by_line)].to_vec(),
            _ if by_line => text[place.clone()].repeat(2),
            _ => TOKENS[rng.usize(..TOKENS.len())].into(),
        };
        text.splice(place, new);
    }
}

/// A line with its end, or a word.
fn piece(rng: &mut Rng, text: &[u8], is_line: bool) -> std::ops::Range<usize> {
    let ends = |&byte: &u8| if is_line { byte == b'\n' } else { !byte.is_ascii_alphanumeric() && byte != b'_' };
    let at = rng.usize(..=text.len());
    let start = text[..at].iter().rposition(ends).map_or(0, |end| end + 1);
    start..text[at..].iter().position(ends).map_or(text.len(), |end| at + end + usize::from(is_line))
}
