//! Gives Rust the float mode that it assumes, whatever the calling thread has put in MXCSR. Emulators often leave the
//! guest's there, and folding constants and interpreting must not depend on it.

use std::arch::asm;

/// Every exception masked, rounding to nearest, and denormals kept.
const DEFAULT: u32 = 0x1f80;

/// The bits that only record exceptions.
const FLAGS: u32 = 0x3f;

/// Holds the default mode on this thread until it is dropped.
pub struct DefaultFloats {
    /// The caller's mode, if it is another.
    callers: Option<u32>,
}

impl DefaultFloats {
    #[inline]
    pub fn enter() -> Self {
        let mut mode = 0u32;
        // SAFETY: it stores four bytes to `mode`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack, preserves_flags)) };
        let callers = (mode & !FLAGS != DEFAULT).then_some(mode);
        if callers.is_some() {
            set(DEFAULT);
        }
        Self { callers }
    }
}

impl Drop for DefaultFloats {
    #[inline]
    fn drop(&mut self) {
        if let Some(mode) = self.callers {
            set(mode);
        }
    }
}

fn set(mode: u32) {
    // SAFETY: it is the default or what the caller had, so it sets no reserved bit.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode, options(nostack)) };
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    #[test]
    fn the_interface_ignores_the_callers_mode_and_leaves_it_alone() {
        let half_of_least_normal = || (black_box(f32::MIN_POSITIVE) * black_box(0.5)).to_bits();
        super::set(0x9fc0);
        let inside = crate::api::guard("test", || Ok(half_of_least_normal()));
        let outside = black_box(half_of_least_normal());
        super::set(super::DEFAULT);
        assert_eq!((inside, outside), (Ok(0x40_0000), 0));
    }
}
