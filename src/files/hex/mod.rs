//! Machine code as text: the tables that dump tools print, lists of words or bytes, and listings.
//!
//! No line is dropped if it may have held code: it is read, or the error names it.

mod groups;
mod list;
mod margin;
mod source;
mod table;
mod text;

pub use text::as_text;

use super::facts::Facts;
use super::found::{Found, refused};
use crate::error::Result;

pub fn read(text: &str) -> Result<Vec<Found>> {
    let text = margin::without_margins(text);
    read_numbers(&text).map_err(|error| {
        if !text::lacks_hex_digits(&text) {
            return error;
        }
        refused("the numbers seem to be decimal, octal or binary, and only hex is read", "`xxd` prints hex")
    })
}

fn read_numbers(text: &str) -> Result<Vec<Found>> {
    // A table goes first, since its column of characters may hold anything that starts a comment.
    match table::read(text)? {
        Some(code) => Ok(vec![Found::bare(code, Facts::default())]),
        None => list::read(&source::as_plain_list(&text::without_block_comments(text)?)),
    }
}
