//! The result of translating a shader to SPIR-V.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::RuledOut;
use crate::error::{Error, Result};
use crate::guest::launch::Launch;
use crate::guest::target::Stage;
use crate::interface::draw::Way;
use crate::resources::{Key, Resolved};
use crate::spirv::{Reflection, Resource, RuntimeWord};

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
    /// For the last shader before the rasterizer in a [`DrawPlan`](crate::DrawPlan), the way that it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub way: Option<Way>,
    /// Each better way, with what ruled it out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ruled_out: Vec<RuledOut>,
    /// A module that was read from JSON has none.
    #[serde(skip)]
    pub(crate) origin: Option<MadeFor>,
}

/// The shader and the key that a module was made for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct MadeFor {
    pub tag: [u32; 2],
    pub key: Key,
    pub user_sgprs: usize,
}

impl Module {
    /// Checks that it is right for one dispatch or draw. This allocates nothing unless it fails.
    ///
    /// # Errors
    /// If `resolved` has never been resolved, or comes from another shader, key or launch. If the launch lacks user
    /// SGPRs or [threads](Launch::threads) that the module reads. If the module is for the general key, and cannot take
    /// one of the images or samplers.
    pub fn check(&self, launch: &Launch, resolved: &Resolved) -> Result<()> {
        if let Some(origin) = &self.origin {
            launch.check_user_data(origin.user_sgprs)?;
        }
        match self.mismatch(launch, resolved) {
            Some(cause) => Err(Error::Usage { cause: cause.into() }),
            None if self.origin.as_ref().is_some_and(|origin| origin.key.is_general()) => resolved.check_general(),
            None => Ok(()),
        }
    }

    fn mismatch(&self, launch: &Launch, resolved: &Resolved) -> Option<&'static str> {
        let Reflection { bindings, push_constants, overflow, .. } = &self.reflection;
        let reads_group_size =
            || push_constants.iter().chain(overflow).any(|word| matches!(word, RuntimeWord::LastGroupSize(_)));
        let binds_descriptors = || {
            let mut resources = bindings.iter().map(|binding| binding.resource);
            resources.any(|it| it.buffer().is_some() || matches!(it, Resource::Image { .. } | Resource::Sampler { .. }))
        };
        let own_key = self.origin.as_ref().map(|origin| &origin.key).filter(|key| !key.is_general());
        let reads_fixed_function =
            || push_constants.iter().chain(overflow).any(|word| matches!(word, RuntimeWord::FixedFunction(_)));
        if matches!(self.stage, Stage::Vertex) && launch.volume_words.is_none() && reads_fixed_function() {
            return Some("the launch lacks the values of the fixed-function state");
        }
        let key = resolved.key();
        if key.is_general() {
            let needs_it = own_key.is_some() || binds_descriptors() || reads_group_size();
            return needs_it.then_some("the resources have never been resolved");
        }
        if self.origin.as_ref().is_some_and(|origin| key.tag() != Some(&origin.tag)) {
            Some("the resources were resolved for another shader than the module's")
        } else if own_key.is_some_and(|own| own != key) {
            Some("the resources resolve to another key than the module's")
        } else if !resolved.is_of(launch) {
            Some("the resources were resolved for another launch")
        } else if resolved.last_group_size.is_none() && reads_group_size() {
            Some("under USE_THREAD_DIMENSIONS, the launch has to give the dispatch's threads")
        } else if key.is_untraced() && binds_descriptors() {
            Some("the shader may overwrite its own descriptors, which a module for the general key cannot follow")
        } else {
            None
        }
    }

    /// The dwords to push for one dispatch or draw, from [`Reflection::push_constant_offset`] on. There are none, and
    /// an error is logged, if [`check`](Self::check) fails.
    pub fn push_constants(&self, launch: &Launch, resolved: &Resolved) -> impl ExactSizeIterator<Item = u32> {
        values_of(self.checked(&self.reflection.push_constants, launch, resolved), launch, resolved, &[])
    }

    /// The contents of the [`Resource::Overflow`] buffer for one dispatch or draw, on the same terms.
    pub fn overflow(&self, launch: &Launch, resolved: &Resolved) -> impl ExactSizeIterator<Item = u32> {
        values_of(self.checked(&self.reflection.overflow, launch, resolved), launch, resolved, &[])
    }

    /// The push constants and then the overflow words, after one [`check`](Self::check).
    #[cfg(feature = "ffi-core")]
    pub(crate) fn runtime_words(
        &self,
        launch: &Launch,
        resolved: &Resolved,
        draw: &[u32],
    ) -> Result<impl Iterator<Item = u32>> {
        self.check(launch, resolved)?;
        let Reflection { push_constants, overflow, .. } = &self.reflection;
        Ok(values_of(push_constants, launch, resolved, draw).chain(values_of(overflow, launch, resolved, draw)))
    }

    pub(super) fn checked<'w>(
        &self,
        words: &'w [RuntimeWord],
        launch: &Launch,
        resolved: &Resolved,
    ) -> &'w [RuntimeWord] {
        if !words.is_empty()
            && let Err(error) = self.check(launch, resolved)
        {
            tracing::error!("{error}");
            return &[];
        }
        words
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

pub(super) fn values_of(
    words: &[RuntimeWord],
    launch: &Launch,
    resolved: &Resolved,
    draw: &[u32],
) -> impl ExactSizeIterator<Item = u32> {
    let at = |words: &[u32], index: u32| words.get(index as usize).copied().unwrap_or(0);
    words.iter().map(move |&word| match word {
        RuntimeWord::UserData(index) => at(&launch.user_data, index),
        RuntimeWord::CodeAddressLow => launch.code_address as u32,
        RuntimeWord::CodeAddressHigh => (launch.code_address >> 32) as u32,
        RuntimeWord::MergedAddress(index) => at(&launch.merged_addresses(), index),
        RuntimeWord::FixedFunction(index) => launch.volume_words.as_ref().map_or(0, |words| at(words, index)),
        RuntimeWord::Draw(index) => at(draw, index),
        RuntimeWord::Resolved(index) => at(resolved.words(), index),
        RuntimeWord::LastGroupSize(axis) => at(&resolved.last_group_size.unwrap_or_default(), axis),
    })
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
