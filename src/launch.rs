//! What a compiled function is started with on the CPU.

use std::sync::atomic::AtomicBool;
use std::time::Instant;

/// The size of the global data share.
pub const GDS_BYTES: usize = 64 << 10;

/// One dword for each lane of a wave. A wave32 uses the first half.
pub type Row = [u32; 64];

/// The values that stay the same for a whole dispatch or draw. LDS, scratch and GDS start with any contents but
/// another process's: zeros for GDS.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Launch<'l> {
    /// The user SGPRs.
    pub user_data: [u32; 32],
    /// The guest address of the code's first byte.
    pub code_address: u64,
    /// Work that is still running then stops with `FaultKind::Cancelled`.
    pub deadline: Option<Instant>,
    /// So does work that is running once this is set.
    pub cancel: Option<&'l AtomicBool>,
}

impl Launch<'_> {
    /// A launch with no time limit. The hardware has 32 user SGPRs: those that are left out are 0, and more are ignored.
    pub fn new(user_data: &[u32], code_address: u64) -> Self {
        let user_data = std::array::from_fn(|index| user_data.get(index).copied().unwrap_or(0));
        Self { user_data, code_address, deadline: None, cancel: None }
    }

    /// Reads the clock, so call it once in many thousand instructions.
    pub(crate) fn should_stop(&self) -> bool {
        self.cancel.is_some_and(|flag| flag.load(std::sync::atomic::Ordering::Relaxed))
            || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}
