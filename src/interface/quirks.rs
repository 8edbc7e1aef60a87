//! Faults of particular drivers, which modules for those drivers work around. `docs/spirv.md` lists them.
//!
//! A quirk is no feature: it comes with the driver, and an embedder cannot choose it.
//! What Vulkan lets any driver do is not a quirk, and every module allows for it.

use serde::{Deserialize, Serialize};

/// One flag for each fault.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Quirks {
    /// A control barrier of a subgroup counts as one of the whole workgroup. The driver's lanes always run in step, so
    /// a memory barrier takes its place.
    pub subgroup_barriers_span_workgroup: bool,
    /// With more than 8 lanes, a cast from two dwords to 64 bits overruns the driver's stack. The driver also makes
    /// such casts itself, of bit logic on 64 bits. Modules join the dwords by arithmetic, and do that logic on pairs.
    pub wide_pair_casts_crash: bool,
    /// Where a subgroup's floats do not fit in one register, rounding to an integer takes ties away from zero, and
    /// treats an f64 as if it had 24 bits. Modules round those with integer ops.
    pub wide_rounding_is_wrong: bool,
    /// A short branch runs even if no lane takes it, and a load from a uniform device address there is not masked, so
    /// it can crash. A branch that holds another is skipped, so modules nest a second one in the first.
    pub runs_untaken_branches: bool,
    /// A quotient with a constant zero on either side is folded to zero, even when infinities and NaNs are to be
    /// preserved. Modules compute such a quotient with integer ops.
    pub folds_quotients_with_zero: bool,
    /// A minimum or maximum gives +0 where a constant -0 should win over a number that is not zero. Modules use the
    /// op's definition for such a constant.
    pub extremes_lose_negative_zero: bool,
    /// Constructs that nest more than 80 deep give wrong results. Modules lay such a graph out flat.
    pub deep_nesting_is_wrong: bool,
    /// The patches of 4096 control points are tessellated at once, and the vertices past 65535 are lost. A plan gives
    /// each patch 32 control points, which it does not use.
    pub tessellates_in_batches: bool,
    /// The vertices of a large draw get fresh memory all at once, which takes longer than to draw them. Where a plan knows
    /// their count, it draws 16 mesh groups at a time, or a compute pass's exports in small rounds.
    pub large_draws_are_slow: bool,
    /// A mesh shader's line has the wrong depth once it is clipped. A plan draws lines without a mesh shader.
    pub clipped_mesh_lines_lose_depth: bool,
    /// A product that may not be contracted becomes `fma(a, b, 0)`, which turns -0 into +0. SPIRV-Cross does that on
    /// the way to Metal. Modules ask for `fma(a, b, -0)` themselves.
    pub products_add_zero: bool,
    /// An atomic through a pointer that was made from an address is refused by SPIRV-Cross 1.3.239, which wants a
    /// variable behind it. A parameter is one, so modules pass the pointer to a function.
    pub atomics_need_a_variable: bool,
    /// SPIRV-Cross cannot write an input with a value for each vertex as Metal, even where the device has
    /// barycentrics. A shader that needs one is refused.
    pub lacks_per_vertex_inputs: bool,
}

impl Quirks {
    pub const NONE: Self = Self {
        subgroup_barriers_span_workgroup: false,
        wide_pair_casts_crash: false,
        wide_rounding_is_wrong: false,
        runs_untaken_branches: false,
        folds_quotients_with_zero: false,
        extremes_lose_negative_zero: false,
        deep_nesting_is_wrong: false,
        tessellates_in_batches: false,
        clipped_mesh_lines_lose_depth: false,
        large_draws_are_slow: false,
        products_add_zero: false,
        atomics_need_a_variable: false,
        lacks_per_vertex_inputs: false,
    };

    pub const LAVAPIPE: Self = Self {
        subgroup_barriers_span_workgroup: true,
        wide_pair_casts_crash: true,
        wide_rounding_is_wrong: true,
        runs_untaken_branches: true,
        folds_quotients_with_zero: true,
        extremes_lose_negative_zero: true,
        deep_nesting_is_wrong: true,
        tessellates_in_batches: true,
        clipped_mesh_lines_lose_depth: true,
        large_draws_are_slow: true,
        ..Self::NONE
    };

    pub const MOLTENVK: Self =
        Self { products_add_zero: true, atomics_need_a_variable: true, lacks_per_vertex_inputs: true, ..Self::NONE };

    /// The quirks that either has.
    #[cfg(feature = "vulkan")]
    pub fn union(self, other: Self) -> Self {
        Self {
            subgroup_barriers_span_workgroup: self.subgroup_barriers_span_workgroup
                || other.subgroup_barriers_span_workgroup,
            wide_pair_casts_crash: self.wide_pair_casts_crash || other.wide_pair_casts_crash,
            wide_rounding_is_wrong: self.wide_rounding_is_wrong || other.wide_rounding_is_wrong,
            runs_untaken_branches: self.runs_untaken_branches || other.runs_untaken_branches,
            folds_quotients_with_zero: self.folds_quotients_with_zero || other.folds_quotients_with_zero,
            extremes_lose_negative_zero: self.extremes_lose_negative_zero || other.extremes_lose_negative_zero,
            deep_nesting_is_wrong: self.deep_nesting_is_wrong || other.deep_nesting_is_wrong,
            tessellates_in_batches: self.tessellates_in_batches || other.tessellates_in_batches,
            large_draws_are_slow: self.large_draws_are_slow || other.large_draws_are_slow,
            clipped_mesh_lines_lose_depth: self.clipped_mesh_lines_lose_depth || other.clipped_mesh_lines_lose_depth,
            products_add_zero: self.products_add_zero || other.products_add_zero,
            atomics_need_a_variable: self.atomics_need_a_variable || other.atomics_need_a_variable,
            lacks_per_vertex_inputs: self.lacks_per_vertex_inputs || other.lacks_per_vertex_inputs,
        }
    }
}
