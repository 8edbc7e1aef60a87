//! A shader's columns: its code at each step of the translation, with the guest pc that each line comes from.

use std::fmt::Display;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde_json::{Value, json};
use wavelift::inspect;

use super::{Gathered, remark};
use crate::input::InputShader;
use crate::inspect::{Arguments, View, emit, run_passes, show};

#[derive(Default, Serialize)]
struct Lines {
    text: Vec<String>,
    pcs: Vec<Option<u32>>,
    /// What kept the rest from being made.
    error: Value,
}

impl Lines {
    fn push(&mut self, pc: Option<u32>, text: &str) {
        self.pcs.push(pc);
        self.text.push(text.to_owned());
    }
}

pub fn describe(shader: &InputShader, arguments: &Arguments, gathered: &mut Gathered) -> Value {
    let view = |view| {
        let mut text = String::new();
        show(view, shader, arguments, &mut text).map(|()| text)
    };
    let (passes, mut ir, outcome) = passes(shader, arguments, &mut gathered.packed);
    let mut message = |error| gathered.error(error, shader.title())["text"].take();
    ir.error = outcome.err().map_or(Value::Null, &mut message);
    let guest = shader.lines();
    let pcs: Vec<u32> = guest.iter().flatten().map(|&(pc, _)| pc).collect();

    let module = emit(shader, arguments, true);
    let mut remarks = Vec::new();
    let mut details = Vec::new();
    if let Ok(module) = &module {
        remarks.push(match &module.obstacle {
            Some(obstacle) => remark(format!("Not narrowed: {obstacle}"), None, Some(obstacle.pc)),
            None => remark("Narrowed to per-thread code.".to_owned(), None, None),
        });
        let notes = module.reflection.notes.iter().map(ToString::to_string);
        let assumptions: Vec<_> = module.assumptions.iter().cloned().chain(notes).collect();
        details.push(("Assumptions", assumptions.join("\n\n")));
        details.push(("Resources", view(View::Resources).unwrap_or_default()));
    }
    let spirv = module.and_then(|module| Ok(inspect::spirv(&module.words)?));

    let graph = match inspect::blocks(&shader.source) {
        Ok(blocks) => {
            json!({ "blocks": Value::from_iter(blocks.iter().map(|block| json!({ "pcs": block.pcs, "next": block.successors }))) })
        }
        Err(error) => json!({ "blocks": [], "error": message(error.into()) }),
    };
    let mut column =
        |lines: Result<Lines>| lines.unwrap_or_else(|error| Lines { error: message(error), ..Lines::default() });
    json!({
        "title": shader.title(),
        "remarks": remarks,
        "details": details,
        "graph": graph,
        "guest": column(guest.map(guest_lines)),
        "passes": passes,
        "ir": ir,
        "spirv": column(spirv.map(|text| spirv_lines(&text, &pcs))),
        "x86": column(view(View::X86).map(|text| x86_lines(&text))),
    })
}

/// The list of passes, the IR after the one that is shown first, and how they ended. What any other pass has changed is
/// added to `packed`.
fn passes(shader: &InputShader, arguments: &Arguments, packed: &mut Vec<String>) -> (Value, Lines, Result<()>) {
    let mut passes = Vec::new();
    let mut last = String::new();
    let mut chosen = None;
    let outcome = run_passes(shader, arguments, &mut |name, ir: &dyn Display| {
        let text = format!("{ir:#}");
        let is_changed = text != last;
        if is_changed {
            packed.push(pack(&ir_lines(&text)));
        }
        if chosen.is_none() && arguments.after.as_deref() == Some(name) {
            chosen = Some((passes.len(), ir_lines(&text)));
        }
        passes.push(json!({ "name": name, "changed": is_changed, "packed": packed.len() - 1 }));
        last = text;
    });
    let (first, ir) = chosen.unwrap_or_else(|| (passes.len().saturating_sub(1), ir_lines(&last)));
    (json!({ "list": passes, "first": first }), ir, outcome.map(drop))
}

fn pack(lines: &Lines) -> String {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let compressed =
        std::io::Write::write_all(&mut encoder, json!(lines).to_string().as_bytes()).and_then(|()| encoder.finish());
    BASE64_STANDARD.encode(compressed.expect("writing to memory does not fail"))
}

fn hex(digits: &str) -> Option<u32> {
    u32::from_str_radix(digits, 16).ok()
}

fn guest_lines(listing: Vec<(u32, String)>) -> Lines {
    let mut lines = Lines::default();
    for (pc, line) in listing {
        lines.push(Some(pc), line.split("//").next().unwrap_or_default().trim_end());
    }
    lines
}

fn ir_lines(text: &str) -> Lines {
    let mut lines = Lines::default();
    for line in text.lines() {
        let (text, pc) = line.rsplit_once(" @0x").map_or((line, None), |(text, pc)| (text, hex(pc)));
        lines.push(pc, text);
    }
    lines
}

/// An `OpLine` holds until the next, or the end of its block. Line `n` is the instruction at `pcs[n - 1]`.
fn spirv_lines(text: &str, pcs: &[u32]) -> Lines {
    let (mut lines, mut pc) = (Lines::default(), None);
    for line in text.lines() {
        if let Some(operands) = line.strip_prefix("OpLine ") {
            let number = operands.split(' ').nth(1).and_then(|number| number.parse::<usize>().ok());
            pc = number.and_then(|number| pcs.get(number.checked_sub(1)?).copied());
        } else if !line.starts_with("OpSource") {
            pc = pc.filter(|_| !line.contains("OpLabel") && !line.starts_with("OpFunctionEnd"));
            lines.push(pc, line);
        }
    }
    lines
}

fn x86_lines(text: &str) -> Lines {
    let (mut lines, mut pc) = (Lines::default(), None);
    for line in text.lines() {
        if line.starts_with(';') {
            pc = line.strip_prefix("; pc 0x").and_then(hex);
        }
        if !line.starts_with("; pc") {
            lines.push(pc, line);
        }
    }
    lines
}
