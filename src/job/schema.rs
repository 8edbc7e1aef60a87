//! The job file as TOML spells it. Values that a later check may refuse keep their place in the text.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

use super::{ColorFormat, ElementType};
use crate::{Error, Register, Target, WaveSize};

/// The version in the `format` key.
pub(super) const FORMAT: i64 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct JobFile {
    #[serde(rename = "format")]
    _format: i64,
    #[serde(with = "TargetName")]
    pub target: Target,
    pub compute: Option<Spanned<ShaderTable>>,
    pub hull: Option<Spanned<ShaderTable>>,
    pub vertex: Option<Spanned<ShaderTable>>,
    pub pixel: Option<Spanned<ShaderTable>>,
    #[serde(default)]
    pub registers: BTreeMap<RegisterKey, Spanned<u32>>,
    pub dispatch: Option<Spanned<DispatchTable>>,
    pub draw: Option<Spanned<DrawTable>>,
    #[serde(default)]
    pub memory: Vec<MemoryTable>,
    #[serde(default)]
    pub expect: Vec<ExpectTable>,
}

#[derive(Deserialize)]
#[serde(remote = "Target", rename_all = "lowercase")]
enum TargetName {
    Gfx1013,
    Gfx1030,
}

/// A register under one spelling of its name, so that two spellings stay two keys.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
pub(super) struct RegisterKey {
    pub register: Register,
    spelling: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ShaderTable {
    pub code: Spanned<String>,
    pub entry: Option<Spanned<u32>>,
    pub address: Spanned<u64>,
    pub wave_size: LaneCount,
    pub user_data: Option<Spanned<Vec<u32>>>,
    #[serde(default)]
    pub distinct_pointers: bool,
    #[serde(default)]
    pub draw_sgprs: crate::DrawSgprs,
}

#[derive(Deserialize)]
#[serde(try_from = "i64")]
pub(super) struct LaneCount(pub WaveSize);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DispatchTable {
    pub groups: Groups,
}

/// Read as a list, since an array of three would let a fourth number pass unnoticed.
#[derive(Deserialize)]
#[serde(try_from = "Vec<u32>")]
pub(super) struct Groups(pub [u32; 3]);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DrawTable {
    pub vertices: u32,
    pub indices: Option<Spanned<String>>,
    pub instances: Option<u32>,
    pub width: Spanned<u32>,
    pub height: Spanned<u32>,
    pub layers: Option<Spanned<u32>>,
    pub rectangle: Option<RectangleTable>,
    #[serde(default)]
    pub color: Vec<ColorTable>,
    pub depth: Option<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RectangleTable {
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ColorTable {
    pub memory: Spanned<String>,
    pub format: ColorFormat,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MemoryTable {
    pub name: Spanned<String>,
    pub address: Spanned<u64>,
    pub file: Option<Spanned<String>>,
    pub size: Option<Spanned<u64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ExpectTable {
    pub memory: Spanned<String>,
    pub file: Spanned<String>,
    #[serde(default, rename = "type")]
    pub element: ElementType,
    #[serde(default)]
    pub abs: Tolerance,
    #[serde(default)]
    pub rel: Tolerance,
    pub outliers: Option<Spanned<u64>>,
}

#[derive(Deserialize, Default)]
#[serde(try_from = "f64")]
pub(super) struct Tolerance(pub f64);

impl JobFile {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        /// Read first, because another version may have other keys.
        #[derive(Deserialize)]
        struct Version {
            format: Option<Spanned<i64>>,
        }

        if let Some(format) = deserialize::<Version>(text)?.format.filter(|format| *format.get_ref() != FORMAT) {
            let cause = format!("unknown format version {}; this wavelift reads format {FORMAT}", format.get_ref());
            return Err(Problem::at(&format, cause));
        }
        deserialize(text)
    }
}

impl TryFrom<String> for RegisterKey {
    type Error = String;

    fn try_from(spelling: String) -> Result<Self, String> {
        match Register::from_name(&spelling) {
            Some(register) => Ok(Self { register, spelling }),
            None => Err(unknown("register", &spelling, Register::ALL.iter().map(|register| register.name()))),
        }
    }
}

impl TryFrom<i64> for LaneCount {
    type Error = String;

    fn try_from(lanes: i64) -> Result<Self, String> {
        match lanes {
            32 => Ok(Self(WaveSize::Wave32)),
            64 => Ok(Self(WaveSize::Wave64)),
            _ => Err(format!("`wave_size` is {lanes}, and must be 32 or 64")),
        }
    }
}

impl TryFrom<Vec<u32>> for Groups {
    type Error = String;

    fn try_from(counts: Vec<u32>) -> Result<Self, String> {
        let found = counts.len();
        counts.try_into().map(Self).map_err(|_| format!("`groups` needs 3 numbers (x, y and z), and has {found}"))
    }
}

impl TryFrom<f64> for Tolerance {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        if value.is_finite() && value >= 0.0 {
            Ok(Self(value))
        } else {
            Err(format!("a tolerance must be finite and not negative, and this one is {value}"))
        }
    }
}

/// What is wrong with a job file, and the byte offset in its text.
pub(super) struct Problem {
    pub offset: Option<usize>,
    pub cause: String,
}

impl Problem {
    pub fn at<T>(value: &Spanned<T>, cause: String) -> Self {
        Self { offset: Some(value.span().start), cause }
    }

    /// A problem of the file as a whole.
    pub fn anywhere(cause: impl ToString) -> Self {
        Self { offset: None, cause: cause.to_string() }
    }

    pub fn in_file(self, path: &Path, text: &[u8]) -> Error {
        let line = self.offset.map(|offset| 1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count());
        Error::Job { path: path.to_owned(), line, cause: self.cause }
    }
}

fn deserialize<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    toml::from_str(text).map_err(|error| {
        let offset = error.span().map(|span| span.start);
        let cause = reword(error.message()).unwrap_or_else(|| {
            // The parser's own messages do not say which key they are about.
            let line = offset.and_then(|offset| short_line_at(text, offset));
            line.map_or_else(|| error.message().to_owned(), |line| format!("{} (in `{line}`)", error.message()))
        });
        Problem { offset, cause }
    })
}

/// The line that holds `offset`, if it is worth quoting, with invisible characters such as a no-break space spelt out.
fn short_line_at(text: &str, offset: usize) -> Option<String> {
    let start = text.get(..offset)?.rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[start..].lines().next()?.trim_ascii();
    let visible = |c: char| if c.is_ascii_graphic() { c.to_string() } else { c.escape_debug().to_string() };
    (1..=100).contains(&line.len()).then(|| line.chars().map(visible).collect())
}

/// Puts serde's messages about names in a job file's terms. They are the only place where it lists the valid ones.
fn reword(message: &str) -> Option<String> {
    if let Some(key) = message.strip_prefix("missing field ") {
        return Some(format!("missing key {key}"));
    }
    let (kind, rest) = message.strip_prefix("unknown ")?.split_once(" `")?;
    let (name, valid) = rest.rsplit_once("`, expected ")?;
    let what = if kind == "field" { "key" } else { "value" };
    Some(format!("{} (expected {valid})", unknown(what, name, valid.split('`').skip(1).step_by(2))))
}

/// Says that there is no `what` called `name`, and which of `known` is nearest.
pub(super) fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    // Comparing two names is quadratic in their length.
    let folded = |name: &str| name.chars().take(40).collect::<String>().to_lowercase();
    let wanted = folded(name);
    let nearest = known.min_by_key(|known| {
        let known = folded(known);
        // Two swapped letters count as one slip, and as the less likely one in a tie.
        (strsim::osa_distance(&wanted, &known), strsim::levenshtein(&wanted, &known))
    });
    let hint = nearest.map(|nearest| format!("; the nearest is `{nearest}`")).unwrap_or_default();
    format!("unknown {what} `{}`{hint}", name.escape_debug())
}
