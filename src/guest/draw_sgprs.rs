//! The user SGPRs that the command processor fills from the arguments of an indirect draw.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// The user SGPRs that hold a draw's own numbers, as an indirect draw's packet names them. Each counts from the first user
/// SGPR. Resolving then takes nothing from them, so they may come from memory that only the GPU has seen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DrawSgprs {
    /// The one for the base vertex, which in a draw with no indices is the first vertex.
    pub base_vertex: Option<u8>,
    /// The one for the first instance.
    pub base_instance: Option<u8>,
    /// The one for the draw's index among those of its command.
    pub draw_index: Option<u8>,
}

/// What one of them holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DrawParameter {
    BaseVertex,
    BaseInstance,
    DrawIndex,
}

impl DrawParameter {
    pub const ALL: [Self; 3] = [Self::BaseVertex, Self::BaseInstance, Self::DrawIndex];
}

impl DrawSgprs {
    pub(crate) fn of(self, parameter: DrawParameter) -> Option<u32> {
        let sgpr = match parameter {
            DrawParameter::BaseVertex => self.base_vertex,
            DrawParameter::BaseInstance => self.base_instance,
            DrawParameter::DrawIndex => self.draw_index,
        };
        sgpr.map(u32::from)
    }

    pub(crate) fn parameter_in(self, sgpr: u32) -> Option<DrawParameter> {
        DrawParameter::ALL.into_iter().find(|&parameter| self.of(parameter) == Some(sgpr))
    }

    pub(crate) fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub(crate) fn check(self) -> Result<()> {
        let is_own =
            |parameter| self.of(parameter).is_none_or(|it| it < 32 && self.parameter_in(it) == Some(parameter));
        if DrawParameter::ALL.into_iter().all(is_own) {
            return Ok(());
        }
        let cause = "the base vertex, the base instance and the draw index need different user SGPRs below 32";
        Err(Error::Usage { cause: cause.into() })
    }
}

/// Where a module finds what its [`DrawSgprs`] hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ParameterSource {
    /// In the launch, like any user SGPR.
    Launch,
    /// In the host's draw.
    Host,
    /// The bases in the host's draw, and the draw's index in the launch, since a plan makes one draw at a time.
    HostBases,
    /// The bases in the arguments of an indirect draw, from this dword on. The draw's index is in the launch.
    Arguments { first_base: u32 },
}

impl ParameterSource {
    /// Whether the host's draw gets the guest's bases, and adds them to its indices.
    pub fn has_host_bases(self) -> bool {
        matches!(self, Self::Host | Self::HostBases)
    }
}
