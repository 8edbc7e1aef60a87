//! Generates the tables of fields in `docs/registers.md`.

use std::fmt::{self, Write};

use super::{Field, Register, Treatment};

const HEADING: &str = "## Fields\n";

/// Each group of fields, with the registers that have it.
fn groups() -> Vec<(&'static [Field], Vec<Register>)> {
    let mut groups: Vec<(_, Vec<_>)> = Vec::new();
    for &register in Register::ALL {
        for &fields in register.groups() {
            match groups.iter_mut().find(|(known, _)| *known == fields) {
                Some((_, registers)) => registers.push(register),
                None => groups.push((fields, vec![register])),
            }
        }
    }
    groups
}

fn section() -> Result<String, fmt::Error> {
    let mut text = format!("{HEADING}\nThese tables are generated from the files in `src/guest/registers`.\n");
    for (fields, registers) in groups() {
        let names: Vec<_> = registers.iter().map(|register| format!("`{register}`")).collect();
        let title = match &names[..] {
            [first, .., last] if names.len() > 4 => format!("{first} to {last}"),
            _ => names.join(", "),
        };
        writeln!(text, "\n### {title}\n\n| Field | Bits | Treatment | |\n|---|---|---|---|")?;
        let mut fields = fields.to_vec();
        fields.sort_by_key(|field| field.offset);
        for Field { offset, width, treatment, text: about } in fields {
            let (name, about) = about.split_once(": ").unwrap();
            let bits = if width == 1 { offset.to_string() } else { format!("{}:{offset}", offset + width - 1) };
            let treatment = match treatment {
                Treatment::Honoured => "honoured",
                Treatment::NoEffect => "no effect",
                Treatment::Refused => "refused",
                Treatment::RefusedIf => "refused if",
            };
            writeln!(text, "| `{name}` | {bits} | {treatment} | {about} |")?;
        }
    }
    Ok(text)
}

#[test]
fn register_reference_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/registers.md");
    let stored = std::fs::read_to_string(path).unwrap();
    let (prose, _) = stored.split_once(HEADING.trim_end()).unwrap();
    let page = prose.to_owned() + &section().unwrap();
    if std::env::var_os("UPDATE_GOLDEN").is_some_and(|value| value == "1") {
        return std::fs::write(path, &page).unwrap();
    }
    assert!(stored.lines().eq(page.lines()), "docs/registers.md is stale: run the tests with UPDATE_GOLDEN=1");
}
