//! What the embedder chooses about the plan of a draw.

use serde::{Deserialize, Serialize};

/// How Vulkan runs the last shader before the rasterizer. They are ordered from the best on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Way {
    /// As a vertex or a tessellation evaluation shader.
    #[default]
    Plain,
    /// As a mesh shader.
    Mesh,
    /// In a compute pass, whose exports a generated vertex shader draws. Every host can do that.
    Compute,
}

impl Way {
    /// Its name in reflections and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Mesh => "mesh",
            Self::Compute => "compute",
        }
    }
}

/// How to plan a draw.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct DrawOptions {
    /// The first way to try.
    pub best_way: Way,
    /// The embedder's word that an NGG shader culls only what the rasterizer would drop, as generated culling does. It
    /// can then be a plain shader, which draws all of its primitives. That cannot be proven, so it is off by default.
    pub drop_culling: bool,
    /// Whether the draws take their counts from [memory](crate::DrawCall::arguments_address).
    pub indirect: bool,
    /// The most layers that the targets have. A mesh shader may reach only a few, so it matters if one chooses its
    /// layer. The default is no promise.
    pub layers: u32,
    /// The temporary memory for a compute pass's exports. A draw that needs more takes several rounds. The default is
    /// 64 MiB.
    pub round_bytes: u32,
}

impl Default for DrawOptions {
    fn default() -> Self {
        Self { best_way: Way::Plain, drop_culling: false, indirect: false, layers: u32::MAX, round_bytes: 64 << 20 }
    }
}
