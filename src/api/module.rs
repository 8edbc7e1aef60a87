//! The result of translating a shader to SPIR-V.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::launch::Launch;
use crate::resources::Resolved;
use crate::spirv::{Reflection, RuntimeWord};
use crate::target::Stage;

/// The version in the `format` key of a module's JSON.
const JSON_FORMAT: u32 = 1;

/// A SPIR-V module, and what a pipeline needs around it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Module {
    /// The code, for `vkCreateShaderModule`. Its entry point is `main`.
    #[serde(skip)]
    pub words: Vec<u32>,
    /// The stage that it runs in.
    pub stage: Stage,
    /// Its resources, sizes and features, and what it assumes of the host.
    #[serde(flatten)]
    pub reflection: Reflection,
    /// Why it is not [narrowed](Reflection::narrowed), if it is not.
    pub obstacle: Option<Obstacle>,
    /// What it assumes of the guest, as sentences.
    pub assumptions: Vec<String>,
}

impl Module {
    /// The dwords to push for one dispatch or draw, from [`Reflection::push_constant_offset`] on.
    pub fn push_constants(&self, launch: &Launch, resolved: &Resolved) -> impl ExactSizeIterator<Item = u32> {
        self.reflection.push_constants.iter().map(|&word| value_of(word, launch, resolved))
    }

    /// The contents of the [`Resource::Overflow`](crate::Resource::Overflow) buffer for one dispatch or draw.
    pub fn overflow(&self, launch: &Launch, resolved: &Resolved) -> impl ExactSizeIterator<Item = u32> {
        self.reflection.overflow.iter().map(|&word| value_of(word, launch, resolved))
    }

    /// All but the words, as a JSON object with its version under `format`.
    pub fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct Document<'m> {
            format: u32,
            #[serde(flatten)]
            module: &'m Module,
            extensions: Vec<&'static str>,
        }
        let document =
            Document { format: JSON_FORMAT, module: self, extensions: self.reflection.extensions().collect() };
        serde_json::to_string_pretty(&document).expect("a module holds only plain data")
    }
}

fn value_of(word: RuntimeWord, launch: &Launch, resolved: &Resolved) -> u32 {
    let at = |words: &[u32], index: u32| words.get(index as usize).copied().unwrap_or(0);
    match word {
        RuntimeWord::UserData(index) => at(&launch.user_data, index),
        RuntimeWord::CodeAddressLow => launch.code_address as u32,
        RuntimeWord::CodeAddressHigh => (launch.code_address >> 32) as u32,
        RuntimeWord::Resolved(index) => at(resolved.words(), index),
    }
}

/// The instruction through which lanes may observe each other, so that the shader keeps the guest's whole wave.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Obstacle {
    /// Its offset in the code.
    pub pc: u32,
    /// Its text in LLVM's syntax.
    pub instruction: String,
    /// What it does that matters.
    pub reason: String,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pc {:#x}: `{}`: {}", self.pc, self.instruction, self.reason)
    }
}
