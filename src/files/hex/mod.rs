//! Machine code as text: the tables that dump tools print, lists of words or bytes, and listings.
//!
//! No line is dropped if it may have held code: it is read, or the error names it.

mod groups;
mod list;
mod table;
mod text;

pub use text::as_text;

use super::facts::Facts;
use super::found::Found;
use crate::error::Result;

pub fn read(text: &str) -> Result<Vec<Found>> {
    // A table goes first, since its column of characters may hold anything that starts a comment.
    match table::read(text)? {
        Some(code) => Ok(vec![Found::bare(code, Facts::default())]),
        None => list::read(&text::without_block_comments(text)?),
    }
}
