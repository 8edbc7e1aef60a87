//! A shader's analysis, which waits until it is needed if a cache had all that a draw asks of it.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::guard;
use super::shader::OwnedSource;
use crate::compiler::{self, Analysed};
use crate::resources::ResourcePlan;

/// The few numbers that a shader gives without its code.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Summary {
    /// How many user SGPRs a launch needs.
    pub user_sgprs: usize,
    pub guest_instructions: usize,
    pub runs_in_groups: bool,
}

/// Dereferencing it analyses the shader, unless that has been done.
pub struct Analysis {
    guest: Arc<OwnedSource>,
    pub summary: Summary,
    /// The plan that a cache has kept. It can resolve, but knows nothing of the function.
    stored_plan: Option<ResourcePlan>,
    whole: OnceLock<Analysed>,
}

impl Analysis {
    pub fn new(guest: Arc<OwnedSource>, whole: Analysed) -> Self {
        let summary = Summary {
            user_sgprs: whole.function.user_sgprs(),
            guest_instructions: whole.guest_instructions,
            runs_in_groups: whole.function.info.group.is_some(),
        };
        Self { guest, summary, stored_plan: None, whole: whole.into() }
    }

    /// What [`from_stored`](Self::from_stored) needs. A shader with jumps to follow needs its whole analysis for that.
    pub fn to_stored(&self) -> Option<Vec<u8>> {
        let json = || serde_json::to_vec(&(self.summary, self.resolving())).expect("a plan holds only plain data");
        (!self.has_jumps()).then(json)
    }

    pub fn from_stored(guest: Arc<OwnedSource>, json: &[u8]) -> Option<Self> {
        let (summary, plan) = serde_json::from_slice(json).ok()?;
        Some(Self { guest, summary, stored_plan: Some(plan), whole: OnceLock::new() })
    }

    /// The plan, for resolving alone.
    #[inline]
    pub fn resolving(&self) -> &ResourcePlan {
        self.stored_plan.as_ref().unwrap_or_else(|| &self.plan)
    }

    /// Whether resolving has jumps to follow.
    #[inline]
    pub fn has_jumps(&self) -> bool {
        self.stored_plan.is_none() && !self.jumps.is_empty()
    }

    /// Gives a shader that has just been analysed the tag of its keys.
    pub fn set_tag(&mut self, tag: [u32; 2]) {
        if let Some(whole) = self.whole.get_mut() {
            Arc::make_mut(&mut whole.plan).tag = tag;
        }
    }

    #[cfg(test)]
    pub fn is_done(&self) -> bool {
        self.whole.get().is_some()
    }
}

impl Deref for Analysis {
    type Target = Analysed;

    #[inline]
    fn deref(&self) -> &Analysed {
        self.whole.get_or_init(|| {
            let _span = tracing::info_span!("analyse").entered();
            let whole = guard("analyse", || compiler::analyse(&self.guest.source(), &mut |_, _| {}));
            let mut whole = whole.expect("this build has analysed the same source before it stored the plan");
            Arc::make_mut(&mut whole.plan).tag = self.stored_plan.as_ref().map_or([0; 2], |plan| plan.tag);
            whole
        })
    }
}
