//! The pages that hold generated code. All programs take theirs from a few large chunks, since a process may have only
//! so many mappings: 65,530 on Linux.
//!
//! A page is writable until code is first put in it, and again only while other code replaces that. Neighbours that have
//! the same protection are one mapping to the system, so a chunk counts as about two.

use std::ops::{Deref, Range};
use std::sync::Mutex;

use range_alloc::RangeAllocator;
use region::Protection;

use super::lock;
use crate::error::{Error, Result};

/// A larger program gets a chunk of its own size.
const CHUNK_BYTES: usize = 16 << 20;

static CHUNKS: Mutex<Vec<Chunk>> = Mutex::new(Vec::new());

struct Chunk {
    /// Its free addresses.
    room: RangeAllocator<usize>,
    _mapping: region::Allocation,
}

// SAFETY: a mapping belongs to the process, so any thread may free it.
unsafe impl Send for Chunk {}

/// One program's machine code, which is executable and never changes.
pub struct CodePages {
    /// The addresses of its whole pages.
    pages: Range<usize>,
    length: usize,
}

fn failure(action: &'static str) -> impl Fn(region::Error) -> Error {
    move |error| Error::Host { action, cause: error.to_string() }
}

/// Takes the addresses of so many bytes, which are whole pages.
fn take_pages(bytes: usize) -> Result<Range<usize>> {
    let mut chunks = lock(&CHUNKS);
    loop {
        if let Some(pages) = chunks.iter_mut().find_map(|chunk| chunk.room.allocate_range(bytes).ok()) {
            return Ok(pages);
        }
        let mut mapping = region::alloc(bytes.max(CHUNK_BYTES), Protection::READ_WRITE)
            .map_err(failure("allocate memory for code"))?;
        let start = mapping.as_mut_ptr::<u8>();
        // Linux joins two neighbours again only if their mapping was in use before it was cut.
        // SAFETY: the mapping is new and writable.
        unsafe { start.write_volatile(0) };
        let start = start.expose_provenance();
        chunks.push(Chunk { room: RangeAllocator::new(start..start + mapping.len()), _mapping: mapping });
    }
}

impl CodePages {
    pub fn new(code: &[u8]) -> Result<Self> {
        let pages = take_pages(code.len().max(1).next_multiple_of(region::page::size()))?;
        let this = Self { pages, length: code.len() };
        let start = std::ptr::with_exposed_provenance_mut::<u8>(this.pages.start);
        // SAFETY: the pages are mapped and hold the code, and no other program has them.
        unsafe {
            region::protect(start, this.pages.len(), Protection::READ_WRITE).map_err(failure("make room for code"))?;
            start.copy_from_nonoverlapping(code.as_ptr(), code.len());
            region::protect(start, this.pages.len(), Protection::READ_EXECUTE)
                .map_err(failure("make code executable"))?;
        }
        Ok(this)
    }
}

impl Deref for CodePages {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the pages stay readable and unchanged until this is dropped.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.pages.start), self.length) }
    }
}

impl Drop for CodePages {
    fn drop(&mut self) {
        let mut chunks = lock(&CHUNKS);
        let Some(index) = chunks.iter().position(|chunk| chunk.room.initial_range().contains(&self.pages.start)) else {
            return;
        };
        chunks[index].room.free_range(self.pages.clone());
        // The last chunk stays, since a host that makes and frees one program after another would map it each time.
        if chunks[index].room.is_empty() && chunks.len() > 1 {
            chunks.remove(index);
        }
    }
}
