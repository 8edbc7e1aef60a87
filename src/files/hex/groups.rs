//! Groups of hex digits, which some tools print as numbers and others as the bytes lie in memory.

use crate::error::Error;
use crate::files::found::refused;
use crate::isa::gfx10::S_ENDPGM;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// The first two digits are the first byte.
    Memory,
    /// The group is a little-endian number, so the last two digits are.
    Number,
}

/// Adds the bytes of a group, which is an even number of hex digits.
pub fn append(bytes: &mut Vec<u8>, group: &str, order: Order) {
    let start = bytes.len();
    let value = |digit: u8| char::from(digit).to_digit(16).unwrap_or_default() as u8;
    bytes.extend(group.as_bytes().as_chunks().0.iter().map(|&[high, low]| value(high) << 4 | value(low)));
    if order == Order::Number {
        bytes[start..].reverse();
    }
}

pub fn to_bytes<'t>(groups: impl Iterator<Item = &'t str>, order: Order) -> Vec<u8> {
    let mut bytes = Vec::new();
    for group in groups {
        append(&mut bytes, group, order);
    }
    bytes
}

pub fn has_end(code: &[u8]) -> bool {
    code.as_chunks().0.contains(&S_ENDPGM.to_le_bytes())
}

/// The order in which the groups can be a shader, if only one gives them an `s_endpgm`.
pub fn order_by_end<'t>(groups: impl Iterator<Item = &'t str>) -> Option<Order> {
    let mut in_memory = Vec::new();
    let mut as_numbers = Vec::new();
    for group in groups {
        append(&mut in_memory, group, Order::Memory);
        append(&mut as_numbers, group, Order::Number);
    }
    match (has_end(&in_memory), has_end(&as_numbers)) {
        (true, false) => Some(Order::Memory),
        (false, true) => Some(Order::Number),
        _ => None,
    }
}

pub fn unknown_order() -> Error {
    let detail = "a group may be a number or bytes in memory order, and no `s_endpgm` tells; give single bytes instead";
    refused("the byte order of the hex is ambiguous", detail)
}
