//! A generated program, in a form that can be shrunk.
//!
//! Each item of code belongs to a snippet. A snippet names only its own labels, and a program stays free of races,
//! faults and endless loops without any of its snippets but [`FIXED`].

use crate::isa::Opcode;
use crate::job::{Job, Work};

pub type Snippet = u32;
pub type Label = u32;

/// The snippet that sets up what all the others rely on.
pub const FIXED: Snippet = 0;

#[derive(Debug, Clone, Copy)]
pub enum Item {
    /// The first word of an instruction.
    Start(Opcode, u32),
    Word(u32),
    Label(Label),
    /// An instruction whose low half is to hold the distance to the label.
    Branch(Opcode, u32, Label),
    /// A word that holds the bytes from one label to another.
    Distance {
        from: Label,
        to: Label,
    },
}

#[derive(Debug, Clone)]
pub struct Program {
    /// All but the code.
    pub setting: Job,
    pub items: Vec<(Snippet, Item)>,
}

impl Program {
    pub fn job(&self) -> Job {
        let mut job = self.setting.clone();
        if let Work::Dispatch(dispatch) = &mut job.work {
            dispatch.shader.code = self.assemble();
        }
        job
    }

    pub fn opcodes(&self) -> impl Iterator<Item = Opcode> {
        self.items.iter().filter_map(|&(_, item)| match item {
            Item::Start(opcode, _) | Item::Branch(opcode, ..) => Some(opcode),
            _ => None,
        })
    }

    fn assemble(&self) -> Vec<u8> {
        let (mut places, mut pc) = (hashbrown::HashMap::new(), 0_u32);
        for (_, item) in &self.items {
            match *item {
                Item::Label(label) => _ = places.insert(label, pc),
                _ => pc += 4,
            }
        }
        let mut code = Vec::new();
        for (_, item) in &self.items {
            let word = match item {
                Item::Label(_) => continue,
                Item::Start(_, word) | Item::Word(word) => *word,
                Item::Branch(_, word, to) => word | places[to].wrapping_sub(code.len() as u32 + 4) >> 2 & 0xffff,
                Item::Distance { from, to } => places[to].wrapping_sub(places[from]),
            };
            code.extend(word.to_le_bytes());
        }
        code
    }

    /// A program that still `fails`, and does not without any one of its snippets.
    pub fn shrink(mut self, mut fails: impl FnMut(&Self) -> bool) -> Self {
        let mut run = usize::MAX;
        loop {
            let mut snippets: Vec<_> = self.items.iter().map(|item| item.0).filter(|&id| id != FIXED).collect();
            snippets.sort_unstable();
            snippets.dedup();
            run = run.min(snippets.len() / 2).max(1);
            let before = self.items.len();
            for removed in snippets.rchunks(run) {
                let mut smaller = self.clone();
                smaller.items.retain(|(snippet, _)| !removed.contains(snippet));
                if fails(&smaller) {
                    self = smaller;
                }
            }
            if run == 1 && self.items.len() == before {
                return self;
            }
            run /= 2;
        }
    }
}
