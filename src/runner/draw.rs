//! What a job's draw is, as the library's own types.

use crate::job::state::{DrawState, Role};
use crate::job::{Draw, Job, Work};
use crate::{Assembly, DrawCall, Result, SpirvOptions};

impl Job {
    /// How the job's draw is assembled, and its counts.
    ///
    /// # Errors
    /// As for [`Assembly::new`].
    pub fn assembly(&self, draw: &Draw) -> Result<(Assembly, DrawCall)> {
        let mut call = DrawCall::new(draw.vertices, draw.instances);
        call.index_address =
            draw.indices.and_then(|region| self.regions.get(region)).map_or(0, |region| region.address);
        Ok((Assembly::new(&self.registers, draw.indices.is_some())?, call))
    }

    /// Tells `options` of a draw's targets: their types, their layers and whether they blend with a second source. What
    /// the registers do not say, or say in a way that is refused, is left as it is.
    pub fn describe_targets(&self, options: &mut SpirvOptions) {
        let Work::Draw(draw) = &self.work else { return };
        options.draw.layers = draw.layers;
        for target in self.targets().unwrap_or_default() {
            if let Role::Color(index) = target.role {
                options.color_types[usize::from(index)] = target.format.color_type();
            }
        }
        options.dual_source |= DrawState::new(self, draw).is_ok_and(|state| state.blending.is_dual_source());
    }
}
