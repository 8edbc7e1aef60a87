//! Explains a fault that a module has recorded on Vulkan.

use super::Shader;
use crate::error::{Error, Result};
use crate::resources::Key;
use crate::spirv::FaultRecord;

impl Shader {
    /// Checks the contents of a [`Faults`](crate::Resource::Faults) buffer, once its module for `key` has run. Another
    /// shader's [record](FaultRecord) passes.
    ///
    /// # Errors
    /// [`Error::Fault`], as the CPU gives it, if this shader has recorded one. As for [`linked`](Self::linked).
    pub fn check_fault(&self, key: &Key, buffer: &[u32]) -> Result<()> {
        match FaultRecord::read(buffer).filter(|record| record.shader == self.hash() as u64) {
            Some(record) => Err(self.linked(key)?.guest.explain(Error::Fault(record.fault))),
            None => Ok(()),
        }
    }

    /// See `ResourcePlan::unbind_pending`.
    #[cfg(feature = "vulkan")]
    pub(crate) fn unbind_pending(&self, resolved: &mut crate::Resolved) -> Result<()> {
        self.linked(resolved.key())?.analysis.plan.unbind_pending(resolved);
        Ok(())
    }
}
