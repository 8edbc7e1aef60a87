//! A trace as lines of text.

use std::fmt::{self, Formatter};

use wavelift::job::{Change, Invocation, Slice, Step};

/// What stands before an instruction: its pc and its mark.
const MARGIN: usize = 9;
/// The columns of an instruction in a whole trace, in which each has one line, and in a slice.
const INSTRUCTION_COLUMNS: [usize; 2] = [56, 44];
/// The columns of a screen, which a slice keeps to.
const SCREEN_COLUMNS: usize = 120;
/// From this many results on, a slice gives each in a short form.
const MANY_RESULTS: usize = 3;

/// An invocation's steps, or only those of a slice.
pub struct Listing<'t>(pub &'t Invocation, pub Option<&'t Slice>);

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Invocation { subject, lane, depth, entry, steps, .. } = self.0;
        write!(f, "{subject}, in lane {lane}")?;
        depth.iter().try_for_each(|depth| write!(f, ", at depth {depth}"))?;
        let Some(slice) = self.1 else {
            writeln!(f)?;
            entry.iter().try_for_each(|change| writeln!(f, "{:MARGIN$}{change}", ""))?;
            return steps.iter().try_for_each(|step| whole_step(f, step));
        };
        writeln!(f, ": {} of {} instructions", slice.steps.len(), steps.len())?;
        if !slice.entry.is_empty() {
            wrapped(f, &" ".repeat(MARGIN - 1), slice.entry.iter().map(Change::to_string).collect())?;
        }
        slice.steps.iter().try_for_each(|&index| brief_step(f, &steps[index]))
    }
}

fn head(step: &Step, columns: usize) -> String {
    format!("{:#06x} {} {:columns$}", step.pc, if step.active { ' ' } else { '-' }, step.instruction)
}

pub fn branch_result(step: &Step) -> Option<&'static str> {
    step.taken.map(|taken| if taken { "taken" } else { "not taken" })
}

fn whole_step(f: &mut Formatter<'_>, step: &Step) -> fmt::Result {
    let mut effects: Vec<String> = step.reads.iter().map(|address| format!("read {address:#x}")).collect();
    effects.extend(step.changes.iter().map(Change::to_string));
    effects.extend(branch_result(step).map(str::to_owned));
    let line = format!("{} {}", head(step, INSTRUCTION_COLUMNS[0]), effects.join(", "));
    writeln!(f, "{}", line.trim_end())?;
    sample(f, step)
}

fn brief_step(f: &mut Formatter<'_>, step: &Step) -> fmt::Result {
    let mut effects: Vec<String> = step.reads.iter().take(1).map(|address| format!("read {address:#x}")).collect();
    let is_scalar_load = step.instruction.starts_with("s_") && !step.reads.is_empty();
    // The words of a descriptor are no numbers, even where one looks like a float.
    let is_descriptor = is_scalar_load && step.changes.len() > MANY_RESULTS && step.changes.iter().any(is_opaque);
    match &step.changes[..] {
        changes if is_descriptor => {
            let words: Vec<_> = changes.iter().map(|change| format!("{:x}", change.bits)).collect();
            effects[0] += &format!(": {}", words.join(" "));
        }
        changes if changes.len() >= MANY_RESULTS => effects.extend(changes.iter().map(short)),
        changes => effects.extend(changes.iter().map(Change::to_string)),
    }
    effects.extend(branch_result(step).map(str::to_owned));
    wrapped(f, &head(step, INSTRUCTION_COLUMNS[1]), effects)?;
    sample(f, step)
}

/// Whether the bits are like no number.
fn is_opaque(change: &Change) -> bool {
    change.bits >= 10 && change.meaning.is_none()
}

fn short(change: &Change) -> String {
    change.meaning.as_ref().map_or_else(|| change.to_string(), |meaning| format!("{} = {meaning}", change.place))
}

/// Writes `items` behind `head` if they all fit there, and otherwise on lines of their own.
fn wrapped(f: &mut Formatter<'_>, head: &str, items: Vec<String>) -> fmt::Result {
    for head in [head, head.trim_end()] {
        let whole = format!("{head} {}", items.join(", "));
        if whole.trim_end().len() <= SCREEN_COLUMNS {
            return writeln!(f, "{}", whole.trim_end());
        }
    }
    if !head.trim().is_empty() {
        writeln!(f, "{}", head.trim_end())?;
    }
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if line.len() + 2 + item.len() <= SCREEN_COLUMNS => *line += &format!(", {item}"),
            _ => lines.push(format!("{:MARGIN$}  {item}", "")),
        }
    }
    lines.iter().try_for_each(|line| writeln!(f, "{line}"))
}

fn sample(f: &mut Formatter<'_>, step: &Step) -> fmt::Result {
    let text = step.sample.as_ref().map(ToString::to_string).unwrap_or_default();
    text.lines().try_for_each(|line| writeln!(f, "{:MARGIN$}  {line}", ""))
}
