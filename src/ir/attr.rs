//! Attributes: the 32 constant bits that an instruction has beside its operands.

use super::Type;
use crate::isa::tiling::Entry;

/// A bit field of an attribute, for printing and parsing. A field of 0 is not printed unless it has `names`.
pub struct AttrField {
    pub name: &'static str,
    pub shift: u32,
    pub bits: u32,
    /// A word for each value, or none for a number. An empty word is not printed.
    pub names: &'static [&'static str],
}

impl AttrField {
    pub const fn new(name: &'static str, shift: u32, bits: u32, names: &'static [&'static str]) -> Self {
        Self { name, shift, bits, names }
    }

    #[inline]
    pub fn get(&self, attr: u32) -> u32 {
        (attr >> self.shift) & (u32::MAX >> (32 - self.bits))
    }
}

/// Declares an enum that is stored in an attribute and printed by name.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
            pub const NAMES: &[&str] = &[$($text,)*];

            #[inline]
            pub fn from_bits(bits: u32) -> Self {
                Self::ALL[bits as usize % Self::ALL.len()]
            }
        }
    };
}
pub(crate) use named;

pub const IMAGE: &[AttrField] = super::image::FIELDS;
pub const REDUCTION: &[AttrField] = super::reduction::FIELDS;
pub const NONE: &[AttrField] = &[];
pub const INDEX: &[AttrField] = &[AttrField::new("index", 0, 32, &[])];
pub const FLOAT: &[AttrField] =
    &[AttrField::new("round", 0, 2, Round::NAMES), AttrField::new("flush", 2, 1, &["", "flush"])];
pub const FUSABLE: &[AttrField] = &[
    AttrField::new("round", 0, 2, Round::NAMES),
    AttrField::new("flush", 2, 1, &["", "flush"]),
    AttrField::new("unfused", 3, 1, &["", "unfused"]),
];
/// Beside a `Float`: not even host floats may fuse this sum or product with another.
pub const UNFUSED: u32 = 1 << 3;
pub const ANGLE: &[AttrField] = &[
    AttrField::new("round", 0, 2, Round::NAMES),
    AttrField::new("flush", 2, 1, &["", "flush"]),
    AttrField::new("radians", 3, 1, &["", "radians"]),
];
/// Beside a `Float`: the angle is first multiplied by `expand::TURNS_PER_RADIAN`.
pub const RADIANS: u32 = 1 << 3;
pub use super::half::{JOIN_FIELDS as JOIN, PAIR_FIELDS as PAIR};
pub const INPUT: &[AttrField] = &[AttrField::new("input", 0, 8, Input::NAMES), AttrField::new("index", 8, 24, &[])];
pub use super::stage::{INPUT_FIELDS as STAGE_INPUT, OUTPUT_FIELDS as STAGE_OUTPUT};
pub const TRAP: &[AttrField] = &[AttrField::new("cause", 0, 1, TrapCause::NAMES)];
pub const AXIS: &[AttrField] = &[AttrField::new("axis", 0, 1, Axis::NAMES)];
pub const CUBE: &[AttrField] = &[
    AttrField::new("round", 0, 2, Round::NAMES),
    AttrField::new("flush", 2, 1, &["", "flush"]),
    AttrField::new("part", 3, 2, CubePart::NAMES),
];
pub const CHANNEL: &[AttrField] = &[AttrField::new("channel", 0, 2, &[])];
pub const TILE_ENTRY: &[AttrField] = &[AttrField::new("word", 0, 7, &[]), AttrField::new("last_digit", 7, 2, &[])];
pub const BLOCK: &[AttrField] = &[AttrField::new("format", 0, 2, BlockFormat::NAMES)];
pub const FENCE: &[AttrField] = &[AttrField::new("fence", 0, 2, Fence::NAMES)];
pub const WATCH: &[AttrField] = &[AttrField::new("watched", 0, 8, Watched::NAMES), AttrField::new("index", 8, 8, &[])];
pub const ACCESS: &[AttrField] = &[
    AttrField::new("space", 0, 3, Space::NAMES),
    AttrField::new("bytes", 3, 5, &[]),
    AttrField::new("atomic", 8, 5, AtomicOp::NAMES),
    AttrField::new("coherent", 13, 1, &["", "coherent"]),
    AttrField::new("scalar", 14, 1, &["", "scalar"]),
    AttrField::new("binding", 15, 17, &[]),
];
pub const BUFFER: &[AttrField] = &[
    AttrField::new("kind", 0, 2, BufferKind::NAMES),
    AttrField::new("signed", 2, 1, &["", "signed"]),
    AttrField::new("bytes", 3, 5, &[]),
    AttrField::new("atomic", 8, 5, AtomicOp::NAMES),
    AttrField::new("coherent", 13, 1, &["", "coherent"]),
    AttrField::new("d16", 14, 1, &["", "d16"]),
    AttrField::new("format", 15, 7, &[]),
];

/// The attribute of `tile_table`.
impl Entry {
    #[inline]
    pub fn from_attr(attr: u32) -> Self {
        Self { word: TILE_ENTRY[0].get(attr), digits: TILE_ENTRY[1].get(attr) + 1 }
    }

    #[inline]
    pub fn attr(self) -> u32 {
        self.word | (self.digits - 1) << TILE_ENTRY[1].shift
    }
}

named! {
    /// What `cube` gives. Its attribute is a `Float` too, for the comparisons that choose the face.
    CubePart {
        Face "face",
        S "s",
        T "t",
        Major "major",
    }
}

impl CubePart {
    pub fn from_attr(attr: u32) -> Self {
        Self::from_bits(CUBE[2].get(attr))
    }

    pub fn attr(self, mode: Float) -> u32 {
        mode.attr() | (self as u32) << CUBE[2].shift
    }
}

named! {
    /// The compressed formats that `block_texel` decodes.
    BlockFormat {
        Bc6 "bc6",
        Bc6Signed "bc6_signed",
        Bc7 "bc7",
    }
}

named! {
    /// A rounding direction, numbered as in the guest's MODE register.
    Round {
        NearestEven "",
        Up "up",
        Down "down",
        Zero "zero",
    }
}

/// How a float op rounds and treats denormals.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Float {
    pub round: Round,
    /// Denormal operands count as zeros of their sign. So does a result that is below the smallest normal number
    /// after rounding with an unbounded exponent.
    pub flush: bool,
}

impl Float {
    pub const IEEE: Self = Self { round: Round::NearestEven, flush: false };
    pub const FLUSH: Self = Self { round: Round::NearestEven, flush: true };

    #[inline]
    pub fn from_attr(attr: u32) -> Self {
        Self { round: Round::from_bits(attr & 3), flush: attr & 4 != 0 }
    }

    #[inline]
    pub fn attr(self) -> u32 {
        self.round as u32 | u32::from(self.flush) << 2
    }

    /// The same treatment of denormals, rounding to nearest.
    #[inline]
    pub fn nearest(self) -> Self {
        Self { round: Round::NearestEven, ..self }
    }
}

named! {
    /// What `input` gives.
    Input {
        /// User SGPR `index`.
        UserData "user_data",
        /// The guest address of the code's first byte.
        CodeAddress "code_address",
        /// The workgroup's id on axis `index`.
        GroupId "group_id",
        /// This wave's index in its workgroup.
        WaveIndex "wave_index",
        /// The lane's index in its wave.
        LaneId "lane_id",
        /// The thread's id on axis `index`. With n = wave index × wave size + lane, it is n % X, n / X % Y or
        /// n / (X × Y), in lanes without a thread too.
        LocalId "local_id",
        /// Whether the lane holds a thread: n < X × Y × Z.
        HasThread "has_thread",
        /// The dispatch's threads along axis `index`, if its last workgroups are cut short.
        GridThreads "grid_threads",
        /// Word `index` of those that resolving the resources gives. Only on Vulkan.
        Resolved "resolved",
        /// s0, s1, s6 or s7 of a hull or NGG shader, by `index`: the halves of two addresses.
        MergedAddress "merged_address",
        /// The `GroupWord` with this `index`, in a hull or NGG group.
        GroupWord "group_word",
        /// The `DrawWord` with this `index`, in a pass of a draw. Only on Vulkan.
        DrawWord "draw_word",
        /// The `DrawParameter` with this `index`, as the host's draw has it. Only on Vulkan.
        DrawParameter "draw_parameter",
        /// Word `index` of the `VolumeWords`. Only on Vulkan.
        VolumeWord "volume_word",
    }
}

impl Input {
    /// The input and its index.
    #[inline]
    pub fn from_attr(attr: u32) -> (Self, u32) {
        (Self::from_bits(attr & 0xff), attr >> 8)
    }

    pub fn attr(self, index: u32) -> u32 {
        self as u32 | index << 8
    }

    pub fn ty(self) -> Type {
        match self {
            Self::CodeAddress => Type::B64,
            Self::HasThread => Type::Bool,
            _ => Type::B32,
        }
    }

    pub fn is_uniform(self) -> bool {
        !matches!(self, Self::LaneId | Self::LocalId | Self::HasThread)
    }
}

named! {
    /// What `watch` shows.
    Watched {
        /// The wave starts. The mask has the lanes that hold something, and the operands say what: a vertex's index and
        /// instance, or a pixel's x, y and depth.
        Start "start",
        /// A guest instruction starts, with the mask as EXEC.
        Step "step",
        /// Its float result is a NaN in the lanes of the mask.
        Nan "nan",
        /// It has written `b` to VGPR `index` in the lanes of the mask. The next three are alike.
        Vgpr "vgpr",
        Sgpr "sgpr",
        Scc "scc",
        Mode "mode",
        /// It has written the mask to EXEC.
        Exec "exec",
        /// It has read VGPR `index`, if the mask has a lane. The rest are alike, and `exec_lo` stands for all of EXEC.
        ReadVgpr "read_vgpr",
        ReadSgpr "read_sgpr",
        ReadScc "read_scc",
    }
}

impl Watched {
    /// What is shown, and its index.
    #[cfg_attr(not(feature = "job"), expect(dead_code, reason = "only the debugger reads a `watch`"))]
    pub fn from_attr(attr: u32) -> (Self, u8) {
        (Self::from_bits(attr & 0xff), (attr >> 8) as u8)
    }

    pub fn attr(self, index: u8) -> u32 {
        self as u32 | u32::from(index) << 8
    }
}

named! {
    TrapCause {
        Exception "exception",
        Jump "jump",
    }
}

named! {
    /// What a `wave_sync` or a `barrier` does for waves that it does not wait for. Back ends make each kind but `None`
    /// a full fence for the whole device.
    Fence {
        None "",
        /// Whoever sees a later write of this wave sees its earlier ones.
        Release "release",
        /// Later loads see all that was released before what the wave has seen.
        Acquire "acquire",
        /// The same, for the waves of its workgroup.
        GroupAcquire "group_acquire",
    }
}

named! {
    /// Where an access goes. Addresses count bytes and need no alignment, and each dword of an access is checked
    /// on its own. Outside guest memory an access faults on the CPU. Everywhere else, a dword (or byte or short)
    /// that is not wholly inside reads 0 and drops writes. Offsets do not wrap between the dwords of an access.
    Space {
        Global "global",
        /// The workgroup's `Info::lds_bytes`.
        Lds "lds",
        /// The lane's own `Info::scratch_bytes`.
        Scratch "scratch",
        /// The dispatch's 64 KiB.
        Gds "gds",
        /// The storage buffer `Access::binding`. Only on Vulkan.
        Buffer "buffer",
        /// The lane's VGPRs, in a shader that indexes them often: `Info::register_bytes`. Accesses are whole dwords,
        /// and always inside.
        Registers "registers",
        /// The buffer `Access::binding`, through a view that converts its elements. `Access::bytes` is the size of one,
        /// and its data are four channels. Only on Vulkan.
        Texels "texels",
        /// What the threads of a mesh shader pass each other beside the guest's LDS. Only on Vulkan.
        Exports "exports",
    }
}

/// The storage buffers that belong to a draw, and not to the guest. Their bindings follow those of any descriptor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DrawBuffer {
    Temporary,
    Indices,
    Arguments,
}

impl DrawBuffer {
    const FIRST_BINDING: u32 = (1 << 17) - 3;

    pub fn of_binding(binding: u32) -> Option<Self> {
        [Self::Temporary, Self::Indices, Self::Arguments]
            .get(binding.checked_sub(Self::FIRST_BINDING)? as usize)
            .copied()
    }

    pub fn access(self, bytes: u32) -> Access {
        Access { binding: Self::FIRST_BINDING + self as u32, ..Access::new(Space::Buffer, bytes) }
    }
}

named! {
    /// What an atomic stores, given the `old` value and its operands `c` and `d`.
    AtomicOp {
        /// Not an atomic.
        None "",
        /// `c`
        Swap "swap",
        /// `old == d ? c : old`
        CompareSwap "compare_swap",
        Add "add",
        /// `old - c`
        Sub "sub",
        /// `c - old`
        ReverseSub "reverse_sub",
        /// `old < c ? 0 : old - c`
        ClampedSub "clamped_sub",
        SMin "smin",
        UMin "umin",
        SMax "smax",
        UMax "umax",
        And "and",
        Or "or",
        Xor "xor",
        /// `old >= c ? 0 : old + 1`
        Increment "increment",
        /// `old == 0 || old > c ? c : old - 1`
        Decrement "decrement",
        /// `(old & !c) | d`
        MaskOr "mask_or",
        /// `old >= c ? old - c : old + d`
        Wrap "wrap",
        /// `CompareSwap` with a float comparison.
        FCompareSwap "fcompare_swap",
        /// The same, which flushes all three. So does each `_flush` form below.
        FCompareSwapFlush "fcompare_swap_flush",
        /// The op `fmin`, but a signaling NaN wins, and is made quiet.
        FMin "fmin",
        FMinFlush "fmin_flush",
        /// The same of `fmax`.
        FMax "fmax",
        FMaxFlush "fmax_flush",
        /// Rounds to nearest and keeps denormals.
        FAdd "fadd",
        /// Rounds to nearest and flushes denormals.
        FAddFlush "fadd_flush",
    }
}

impl AtomicOp {
    /// The form of a float atomic that flushes denormals.
    pub fn flushing(self) -> Option<Self> {
        match self {
            Self::FCompareSwap => Some(Self::FCompareSwapFlush),
            Self::FMin => Some(Self::FMinFlush),
            Self::FMax => Some(Self::FMaxFlush),
            Self::FAdd => Some(Self::FAddFlush),
            _ => None,
        }
    }
}

/// The attribute of `load`, `store` and `atomic`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Access {
    pub space: Space,
    /// 1, 2, 4, 8, 12 or 16. An atomic has 4 or 8, and ignores the address bits below its size.
    pub bytes: u32,
    pub atomic: AtomicOp,
    /// The guest asked to see, or be seen by, other waves (GLC).
    pub coherent: bool,
    /// The scalar unit makes it.
    pub scalar: bool,
    /// Which buffer, in a space that has several. In guest memory, 1 + the number of the range that it stays in, or 0.
    pub binding: u32,
}

impl Space {
    /// Whether its addresses are offsets in a binding.
    pub fn is_bound(self) -> bool {
        matches!(self, Self::Buffer | Self::Texels)
    }

    /// Whether each lane has its own.
    pub fn is_private(self) -> bool {
        matches!(self, Self::Scratch | Self::Registers)
    }
}

impl Access {
    pub fn new(space: Space, bytes: u32) -> Self {
        Self { space, bytes, atomic: AtomicOp::None, coherent: false, scalar: false, binding: 0 }
    }

    /// The same access to guest memory, known to stay in the range with this number.
    pub fn in_range(self, range: Option<u32>) -> Self {
        Self { binding: range.map_or(0, |range| range + 1), ..self }
    }

    /// The number of the range of guest memory that it stays in: a descriptor's, or the one after those for the
    /// tables that descriptors are read from.
    pub fn range(self) -> Option<u32> {
        match self.space {
            Space::Buffer | Space::Texels => Some(self.binding),
            Space::Global => self.binding.checked_sub(1),
            _ => None,
        }
    }

    /// Without what only analyses read, so that a back end can share code among accesses.
    pub fn bare(self) -> Self {
        Self { scalar: false, binding: if self.space.is_bound() { self.binding } else { 0 }, ..self }
    }

    #[inline]
    pub fn from_attr(attr: u32) -> Self {
        Self {
            space: Space::from_bits(ACCESS[0].get(attr)),
            bytes: ACCESS[1].get(attr),
            atomic: AtomicOp::from_bits(ACCESS[2].get(attr)),
            coherent: ACCESS[3].get(attr) != 0,
            scalar: ACCESS[4].get(attr) != 0,
            binding: ACCESS[5].get(attr),
        }
    }

    pub fn attr(self) -> u32 {
        let Self { space, bytes, atomic, coherent, scalar, binding } = self;
        let values = [space as u32, bytes, atomic as u32, coherent.into(), scalar.into(), binding];
        ACCESS.iter().zip(values).map(|(field, value)| value << field.shift).sum()
    }

    /// How many dwords carry its data.
    pub fn dwords(self) -> usize {
        if self.space == Space::Texels { 4 } else { self.bytes.div_ceil(4) as usize }
    }
}

named! {
    /// The kinds of access through a V#.
    BufferKind {
        /// Plain bytes.
        Raw "",
        /// Plain dwords, by the scalar unit, which reads only the base, the stride and the size.
        Scalar "scalar",
        /// An element in the V#'s format, through its `DST_SEL`.
        Formatted "formatted",
        /// An element in `BufferAccess::format`.
        Typed "typed",
    }
}

/// The attribute of `buffer_load`, `buffer_store` and `buffer_atomic`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BufferAccess {
    pub kind: BufferKind,
    /// A loaded byte or short is sign-extended.
    pub signed: bool,
    /// As in [`Access`]. An element counts 4 for each component that the op takes or gives.
    pub bytes: u32,
    pub atomic: AtomicOp,
    pub coherent: bool,
    /// Each component of an element is 16 bits, in the low half of its dword.
    pub d16: bool,
    pub format: u32,
}

impl BufferAccess {
    #[inline]
    pub fn from_attr(attr: u32) -> Self {
        Self {
            kind: BufferKind::from_bits(BUFFER[0].get(attr)),
            signed: BUFFER[1].get(attr) != 0,
            bytes: BUFFER[2].get(attr),
            atomic: AtomicOp::from_bits(BUFFER[3].get(attr)),
            coherent: BUFFER[4].get(attr) != 0,
            d16: BUFFER[5].get(attr) != 0,
            format: BUFFER[6].get(attr),
        }
    }

    pub fn attr(self) -> u32 {
        let Self { kind, signed, bytes, atomic, coherent, d16, format } = self;
        let values = [kind as u32, signed.into(), bytes, atomic as u32, coherent.into(), d16.into(), format];
        BUFFER.iter().zip(values).map(|(field, value)| value << field.shift).sum()
    }

    /// Whether a format converts the data.
    pub fn converts(self) -> bool {
        matches!(self.kind, BufferKind::Formatted | BufferKind::Typed)
    }
}

named! {
    /// The direction of a `derivative`.
    Axis {
        X "x",
        Y "y",
    }
}
