//! The page of `inspect --html`. A line that comes from a guest instruction carries its pc, and the page's script
//! lights up all lines of one shader that have the same.

use anyhow::Result;
use wavelift::inspect;

use super::{Arguments, View, emit, show, show_ir};
use crate::input::InputShader;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// Text, with the pc of the guest instruction that each line comes from.
type Lines = Vec<(Option<u32>, String)>;

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// The page, and the errors that it shows in place of what they prevented.
pub fn page(title: &str, shaders: &[InputShader], arguments: &Arguments) -> (String, Vec<anyhow::Error>) {
    let (title, mut errors) = (escape(title), Vec::new());
    let sections: String = shaders.iter().map(|shader| section(&title, shader, arguments, &mut errors)).collect();
    let page = format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" \
         content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n\
         <title>{title}</title>\n<style>\n{STYLE}</style>\n{sections}<script>\n{SCRIPT}</script>\n</html>\n"
    );
    (page, errors)
}

fn section(title: &str, shader: &InputShader, arguments: &Arguments, errors: &mut Vec<anyhow::Error>) -> String {
    let guest = shader.lines();
    let pcs: Vec<u32> = guest.iter().flatten().map(|&(pc, _)| pc).collect();
    let view = |view| {
        let mut text = String::new();
        show(view, shader, arguments, &mut text).map(|()| text)
    };
    let mut ir = String::new();
    let ir_result = show_ir(shader, arguments, true, &mut ir);
    let module = emit(shader, arguments, true);
    let facts = module.as_ref().ok().map(|module| {
        let notes = module.reflection.notes.iter().map(ToString::to_string);
        let assumptions: Vec<_> = module.assumptions.iter().cloned().chain(notes).collect();
        let form = match &module.obstacle {
            Some(obstacle) => {
                format!("<div data-pc={}>Not narrowed: {}</div>", obstacle.pc, escape(&obstacle.to_string()))
            }
            None => "<div>Narrowed to per-thread code.</div>".to_owned(),
        };
        let resources = view(View::Resources).unwrap_or_default();
        form + &details("Assumptions", &assumptions.join("\n")) + &details("Resources", &resources)
    });
    let spirv = module.and_then(|module| Ok(inspect::spirv(&module.words)?));

    let mut column = |name: &str, lines: Lines, result: Result<()>| {
        let mut html = format!("<article><h2>{name}</h2><div class=lines>");
        if let Err(error) = result {
            let place = error.downcast_ref().and_then(wavelift::Error::pc);
            let pc = place.map(|pc| format!(" data-pc={pc}")).unwrap_or_default();
            html += &format!("<div class=error{pc}>{}</div>", escape(&format!("{error:#}")));
            let error = error.context(shader.title());
            if !errors.iter().any(|known| format!("{known:#}") == format!("{error:#}")) {
                errors.push(error);
            }
        }
        for (pc, text) in lines {
            html += &match pc {
                Some(pc) => format!("<div data-pc={pc}>{}</div>\n", escape(&text)),
                None => format!("<div>{}</div>\n", escape(&text)),
            };
        }
        html + "</div></article>\n"
    };
    let split = |lines: Result<Lines>| lines.map_or_else(|error| (Lines::new(), Err(error)), |lines| (lines, Ok(())));
    let columns = [
        ("Guest", split(guest.map(guest_lines))),
        ("IR", (ir_lines(&ir), ir_result)),
        ("SPIR-V", split(spirv.map(|text| spirv_lines(&text, &pcs)))),
        ("x86-64", split(view(View::X86).map(|text| x86_lines(&text)))),
    ];
    let columns: String = columns.into_iter().map(|(name, (lines, result))| column(name, lines, result)).collect();
    format!(
        "<section><header><h1>{title}: {}</h1><p>Point at a line to light up its counterparts. Click to hold them.</p>\n\
         {}</header>\n<div class=columns>\n{columns}</div></section>\n",
        escape(&shader.title()),
        facts.unwrap_or_default(),
    )
}

fn details(summary: &str, text: &str) -> String {
    format!("<details><summary>{summary}</summary><pre>{}</pre></details>", escape(text))
}

fn hex(digits: &str) -> Option<u32> {
    u32::from_str_radix(digits, 16).ok()
}

fn guest_lines(lines: Vec<(u32, String)>) -> Lines {
    let instruction = |line: &str| line.split("//").next().unwrap_or_default().trim_end().to_owned();
    lines.into_iter().map(|(pc, line)| (Some(pc), format!("{pc:5x}  {}", instruction(&line)))).collect()
}

fn ir_lines(text: &str) -> Lines {
    let split = |line: &str| line.rsplit_once(" @0x").map(|(text, pc)| (hex(pc), text.to_owned()));
    text.lines().map(|line| split(line).unwrap_or((None, line.to_owned()))).collect()
}

/// An `OpLine` holds until the next, or the end of its block. Line `n` is the instruction at `pcs[n - 1]`.
fn spirv_lines(text: &str, pcs: &[u32]) -> Lines {
    let (mut lines, mut pc) = (Lines::new(), None);
    for line in text.lines() {
        if let Some(operands) = line.strip_prefix("OpLine ") {
            let number = operands.split(' ').nth(1).and_then(|number| number.parse::<usize>().ok());
            pc = number.and_then(|number| pcs.get(number.checked_sub(1)?).copied());
        } else if !line.starts_with("OpSource") {
            pc = pc.filter(|_| !line.contains("OpLabel") && !line.starts_with("OpFunctionEnd"));
            lines.push((pc, line.to_owned()));
        }
    }
    lines
}

fn x86_lines(text: &str) -> Lines {
    let (mut lines, mut pc) = (Lines::new(), None);
    for line in text.lines() {
        if line.starts_with(';') {
            pc = line.strip_prefix("; pc 0x").and_then(hex);
        }
        if !line.starts_with("; pc") {
            lines.push((pc, line.to_owned()));
        }
    }
    lines
}
