//! The library's one error type. A `pc` is a byte offset into the code that the caller gave.

use std::fmt;

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a shader was refused, or why running it failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    /// The guest has an instruction with no exact translation.
    #[error("pc {pc:#x}: cannot translate `{instruction}`: {reason}")]
    #[non_exhaustive]
    Unsupported { pc: u32, instruction: String, reason: &'static str },

    /// A word that starts no instruction.
    #[error("pc {pc:#x}: unknown opcode in the word {word:#010x}")]
    #[non_exhaustive]
    UnknownOpcode { pc: u32, word: u32 },

    /// An instruction that only the other chip has.
    #[error("pc {pc:#x}: `{mnemonic}` is a {} instruction, but the target is {}", other.name(), target.name())]
    #[non_exhaustive]
    WrongTarget { pc: u32, mnemonic: &'static str, target: crate::chip::Target, other: crate::chip::Target },

    /// The code ends inside an instruction, or where execution would go on.
    #[error("pc {pc:#x}: the code is truncated: it ends before this instruction does")]
    #[non_exhaustive]
    Truncated { pc: u32 },

    /// An entry point or a jump target that is not a multiple of four.
    #[error("pc {pc:#x}: an instruction cannot start here, since the offset is not a multiple of 4")]
    #[non_exhaustive]
    Misaligned { pc: u32 },

    /// A branch to a byte offset that the code does not have.
    #[error("pc {pc:#x}: branch to byte {target}, outside the code; is the code truncated?")]
    #[non_exhaustive]
    BranchOutside { pc: u32, target: i32 },

    /// An instruction with a field that the hardware does not allow.
    #[error("pc {pc:#x}: invalid operand of `{mnemonic}`: {reason}")]
    #[non_exhaustive]
    InvalidOperand { pc: u32, mnemonic: &'static str, reason: &'static str },

    /// The input is larger than a documented limit.
    #[error("over the limit of {limit} {what}")]
    #[non_exhaustive]
    Limit { what: &'static str, limit: u64 },

    /// A hardware register asks for something that cannot be done.
    #[error("{register}: {reason}")]
    #[non_exhaustive]
    Register { register: &'static str, reason: &'static str },

    /// A region of guest memory cannot go where it was asked to.
    #[error("the region at {address:#x} overlaps another, or reaches the end of the address space")]
    #[non_exhaustive]
    Overlap { address: u64 },

    /// A key that resolving another shader gave, or another version of this library.
    #[error("the key is not one of this shader's, or comes from another version of wavelift")]
    ForeignKey,

    /// Guest code failed while it ran.
    #[error(transparent)]
    Fault(Fault),

    /// A job file is wrong, or cannot be read or written.
    #[error("{}{}: {cause}", path.display(), line.map(|line| format!(", line {line}")).unwrap_or_default())]
    #[non_exhaustive]
    Job { path: std::path::PathBuf, line: Option<usize>, cause: String },

    /// A shader file is damaged, or holds something else. Files with one problem have one `kind`.
    #[error("{kind}{}{detail}", if detail.is_empty() { "" } else { ": " })]
    #[non_exhaustive]
    File { kind: &'static str, detail: String },

    /// The shader needs something that the host's profile lacks, and that cannot be lowered.
    #[error("{}the host lacks {what}", pc.map(|pc| format!("pc {pc:#x}: ")).unwrap_or_default())]
    #[non_exhaustive]
    HostLacks { pc: Option<u32>, what: String },

    /// The operating system or the processor cannot do what running a shader on the CPU needs.
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    Host { action: &'static str, cause: String },

    /// Vulkan is missing, or a call to it failed.
    #[error("Vulkan: {cause}")]
    #[non_exhaustive]
    Vulkan { cause: String },

    /// A file or a folder cannot be used.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Io { path: std::path::PathBuf, cause: String },

    /// The caller's arguments do not fit together.
    #[error("{cause}")]
    #[non_exhaustive]
    Usage { cause: String },

    /// A bug in wavelift.
    #[error("internal error in {phase}, please report it: {detail}")]
    #[non_exhaustive]
    Internal { phase: &'static str, detail: String },
}

impl Error {
    /// The guest instruction that the error is about, if there is one.
    pub fn pc(&self) -> Option<u32> {
        match self {
            Self::Unsupported { pc, .. } => Some(*pc),
            Self::UnknownOpcode { pc, .. }
            | Self::WrongTarget { pc, .. }
            | Self::Truncated { pc }
            | Self::Misaligned { pc }
            | Self::BranchOutside { pc, .. }
            | Self::InvalidOperand { pc, .. } => Some(*pc),
            Self::HostLacks { pc, .. } => *pc,
            Self::Fault(fault) => Some(fault.pc),
            _ => None,
        }
    }
}

/// A failure of guest code: on the CPU, or on Vulkan where it is [recorded](crate::FaultRecord).
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct Fault {
    /// What went wrong.
    pub kind: FaultKind,
    /// The instruction's offset in the code.
    pub pc: u32,
    /// The instruction in LLVM's syntax.
    pub instruction: String,
    /// The workgroup's id.
    pub group: [u32; 3],
    /// The thread's index in its workgroup: wave index × wave size + lane.
    pub thread: u32,
    /// The thread's index in its wave. It is 0 for a scalar instruction.
    pub lane: u32,
}

/// The kinds of [`Fault`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FaultKind {
    /// An access to this guest address, which no region holds.
    #[error("access to {0:#x}, outside guest memory")]
    Access(u64),
    /// A store to this guest address, whose region is read-only.
    #[error("store to {0:#x}, in read-only guest memory")]
    ReadOnly(u64),
    /// An image that the instruction cannot use, and why.
    #[error("the image {0}")]
    Image(&'static str),
    /// A computed jump whose target was not found when the shader was compiled.
    #[error("jump to an address that is not a known branch target")]
    Jump,
    /// The guest executed an instruction that raises an exception.
    #[error("the shader raised an exception")]
    Trap,
    /// The time limit passed, or another thread cancelled the work.
    #[error("stopped: out of time, or cancelled")]
    Cancelled,
    /// On Vulkan, a thread has spent its [loop bound](crate::SpirvOptions::loop_bound) in this instruction's loop.
    #[error("the thread's loops have repeated as often as the loop bound allows")]
    LoopBound,
    /// On Vulkan, the instruction's descriptor has an index past the end of its table's memory, where
    /// [an array](crate::Resolved::allow_arrays) cannot know what the guest finds. Without arrays the result is exact.
    #[error("its descriptor is past the end of the table that resolving has read")]
    PastArray,
}

impl Fault {
    /// The back ends know no machine code, so their caller fills in `instruction` and `lane`.
    pub(crate) fn new(kind: FaultKind, pc: u32, group: [u32; 3], thread: u32) -> Self {
        Self { kind, pc, instruction: String::new(), group, thread, lane: 0 }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, pc, instruction, group: [x, y, z], thread, lane } = self;
        write!(f, "pc {pc:#x}: `{instruction}`: {kind} (workgroup {x},{y},{z}, thread {thread}, lane {lane})")
    }
}
