//! What generated code does with the host's stack, which an unwinder has to be told.

use std::ops::Range;

use iced_x86::Register::{self, *};
use smallvec::SmallVec;

/// The entry pushes these, in this order.
pub const CALLEE_SAVED: [Register; 6] = [RBX, RBP, R12, R13, R14, R15];

/// What lies between the stack pointer and the return address.
#[derive(Debug, Clone, Copy)]
pub enum StackFrame {
    /// The code starts by pushing `CALLEE_SAVED`.
    Entry,
    /// Those have been pushed already.
    Entered,
    /// The code starts by copying the stack pointer to `r12`, and then aligns it.
    Aligned,
}

/// The ranges of code that have a frame, in rising order. Everywhere else the stack pointer is at the return address.
pub type StackFrames = SmallVec<[(Range<u32>, StackFrame); 3]>;
