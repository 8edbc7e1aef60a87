//! What every reader gives, and the few things that they all need.

use std::sync::Arc;

use super::facts::{Assumption, Facts};
use crate::error::Error;
use crate::guest::registers::fields::{graphics_rsrc2, rsrc2};
use crate::guest::target::WaveSize;
use crate::limits;

/// The size of the largest file that [`read`](crate::files::read) takes.
pub const MAX_BYTES: usize = limits::FILE_BYTES.most as usize;

/// A shader, and what its file says of it.
#[derive(Debug)]
pub struct Found {
    pub name: Option<String>,
    pub code: Arc<[u8]>,
    pub facts: Facts,
    pub assumptions: Vec<Assumption>,
    pub refusal: Option<Error>,
    /// Whether nothing but the bytes themselves says that they are code.
    pub is_bare: bool,
}

impl Found {
    pub fn new(code: impl Into<Arc<[u8]>>, facts: Facts) -> Self {
        Self { name: None, code: code.into(), facts, assumptions: Vec::new(), refusal: None, is_bare: false }
    }

    pub fn bare(code: impl Into<Arc<[u8]>>, facts: Facts) -> Self {
        Self { is_bare: true, ..Self::new(code, facts) }
    }
}

pub fn refused(kind: &'static str, detail: impl ToString) -> Error {
    Error::File { kind, detail: detail.to_string() }
}

/// The `N` bytes at `offset`.
pub fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

pub fn word_at(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes_at(bytes, offset).map(u32::from_le_bytes)
}

/// The bits of `RSRC2` that give a number of user SGPRs.
pub fn user_sgpr_bits(count: u32) -> u32 {
    rsrc2::USER_SGPR.place(count) | graphics_rsrc2::USER_SGPR_MSB.place(count >> rsrc2::USER_SGPR.width)
}

pub fn wave_size(is_32: bool) -> WaveSize {
    if is_32 { WaveSize::Wave32 } else { WaveSize::Wave64 }
}
