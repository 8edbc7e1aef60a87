//! The op table: each op's name, signature, class, attribute fields and meaning.

use serde::{Deserialize, Serialize};

use super::attr::{self, AttrField};

/// A value's type. Floats are bits too: a float op reads `B32` as f32 and `B64` as f64.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    Void,
    /// A uniform condition, or a lane mask if it varies.
    Bool,
    B32,
    B64,
    /// Several dwords, which only `extract` reads.
    Tuple,
}

impl Type {
    pub const ALL: [Self; 5] = [Self::Void, Self::Bool, Self::B32, Self::B64, Self::Tuple];

    pub fn name(self) -> &'static str {
        ["void", "bool", "b32", "b64", "tuple"][self as usize]
    }

    /// The type of number that a letter of a signature always stands for.
    pub fn of_letter(letter: u8) -> Option<Self> {
        match letter {
            b'm' => Some(Self::Bool),
            b'w' => Some(Self::B32),
            b'd' => Some(Self::B64),
            _ => None,
        }
    }

    #[inline]
    pub fn bits(self) -> u32 {
        static BITS: [u32; 5] = [0, 1, 32, 64, 0];
        BITS[self as usize]
    }

    /// The value with every bit set.
    #[inline]
    pub fn ones(self) -> u64 {
        static ONES: [u64; 5] = [0, 1, u32::MAX as u64, u64::MAX, 0];
        ONES[self as usize]
    }
}

/// What an op may depend on and do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Part of SSA form itself.
    Structure,
    /// A function of this lane's operands, defined in `eval`. Every back end implements it.
    Primitive,
    /// A function of this lane's operands, defined in `expand`. A back end may implement it directly.
    Composite,
    /// Depends on which lane asks, but on no other lane's operands and on nothing that changes.
    Lane,
    /// Depends on the operands of other lanes in the quad.
    Quad,
    /// Depends on the operands of other lanes in the wave.
    Wave,
    /// Reads state that can change.
    Read,
    /// Changes state, or orders changes.
    Effect,
    /// Ends a block.
    Exit,
}

/// One row of the op table.
pub struct OpInfo {
    pub name: &'static str,
    /// Operand types, `>`, and the result type. `m` is bool, `w` b32, `d` b64, `t` a tuple and `v` void. `N` is
    /// b32 or b64 and `T` is that or bool, the same throughout. `A` is b64 for global memory and otherwise b32.
    /// `?` is anything. `*` repeats the type before it any number of times.
    pub signature: &'static str,
    pub class: Class,
    pub fields: &'static [AttrField],
    /// For `docs/ir.md`.
    #[cfg(test)]
    pub meaning: &'static str,
}

macro_rules! ops {
    ($($class:ident { $($op:ident $name:literal $signature:literal $fields:ident $meaning:literal;)* })*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Op {
            $($(#[doc = $meaning] $op,)*)*
        }

        impl Op {
            pub const ALL: &[Self] = &[$($(Self::$op,)*)*];
        }

        static CLASSES: [Class; Op::ALL.len()] = [$($({ let _ = Op::$op; Class::$class },)*)*];

        /// The first op of each class. The table has the classes in the order of their enum.
        const FIRSTS: &[Op] = &[$([$(Op::$op,)*][0],)*];

        const TABLE: &[OpInfo] = &[$($(OpInfo {
            name: $name,
            signature: $signature,
            class: Class::$class,
            fields: attr::$fields,
            #[cfg(test)]
            meaning: $meaning,
        },)*)*];
    };
}

ops! {
    Structure {
        Const "const" ">T" NONE "An immediate. It is in no block, and equal immediates are one value.";
        Register "register" ">T" INDEX "A guest register on entry to a block. It exists only while lifting.";
        Identity "identity" "?>?" NONE "A replaced value, until identities are resolved.";
        Phi "phi" "T*>T" NONE "The operand for the predecessor that the wave came from.";
        Extract "extract" "t>w" INDEX "One dword of a tuple.";
    }
    Primitive {
        Select "select" "mTT>T" NONE "`a ? b : c`.";
        And "and" "TT>T" NONE "Bitwise and.";
        Or "or" "TT>T" NONE "Bitwise or.";
        Xor "xor" "TT>T" NONE "Bitwise exclusive or.";
        Not "not" "T>T" NONE "Bitwise not.";
        Add "add" "NN>N" NONE "Wrapping sum.";
        Sub "sub" "NN>N" NONE "Wrapping difference.";
        Mul "mul" "ww>w" NONE "Low half of the product.";
        MulHiU "mul_hi_u" "ww>w" NONE "High half of the unsigned product.";
        MulHiS "mul_hi_s" "ww>w" NONE "High half of the signed product.";
        Shl "shl" "Nw>N" NONE "Shift left, by the count modulo the width.";
        Shr "shr" "Nw>N" NONE "Logical shift right, by the count modulo the width.";
        Sar "sar" "Nw>N" NONE "Arithmetic shift right, by the count modulo the width.";
        SMin "smin" "ww>w" NONE "Signed minimum.";
        SMax "smax" "ww>w" NONE "Signed maximum.";
        UMin "umin" "ww>w" NONE "Unsigned minimum.";
        UMax "umax" "ww>w" NONE "Unsigned maximum.";
        Eq "eq" "NN>m" NONE "`a == b`.";
        SLt "slt" "NN>m" NONE "Signed `a < b`.";
        ULt "ult" "NN>m" NONE "Unsigned `a < b`.";
        Pack "pack" "ww>d" NONE "`a` as the low half and `b` as the high half.";
        Lo "lo" "d>w" NONE "The low half.";
        Hi "hi" "d>w" NONE "The high half.";
        FAdd "fadd" "NN>N" FUSABLE "IEEE sum.";
        FSub "fsub" "NN>N" FUSABLE "IEEE difference.";
        FMul "fmul" "NN>N" FUSABLE "IEEE product.";
        Fma "fma" "NNN>N" FUSABLE "`a * b + c` with one rounding.";
        FDiv "fdiv" "NN>N" FLOAT "IEEE quotient. Always rounds to nearest.";
        FSqrt "fsqrt" "N>N" FLOAT "IEEE square root. Always rounds to nearest.";
        FIntegral "fintegral" "N>N" FLOAT "Rounds to an integral float, in the direction of `round`.";
        FEq "feq" "NN>m" FLOAT "`a == b`; false if either is NaN.";
        FLt "flt" "NN>m" FLOAT "`a < b`; false if either is NaN.";
        FLe "fle" "NN>m" FLOAT "`a <= b`; false if either is NaN.";
        FLg "flg" "NN>m" FLOAT "`a < b` or `a > b`; false if either is NaN.";
        FOrd "ford" "NN>m" NONE "Neither is NaN.";
        SToF "stof" "w>N" FLOAT "Signed integer to float.";
        FToSInRange "ftos_in_range" "N>w" NONE "Float to signed integer, toward zero. Any value if that does not fit.";
        FWiden "fwiden" "w>d" FLOAT "f32 to f64. `flush` is about the f32.";
        FNarrow "fnarrow" "d>w" FLOAT "f64 to f32. `flush` is about the f32.";
        HalfToF "half_to_f" "w>w" NONE "The f16 in the low half to f32. Denormals are kept.";
        FToHalf "f_to_half" "w>w" FLOAT "f32 to an f16 in the low half. Denormals are kept: `flush` is never set.";
        TileTable "tile_table" "ww>w" TILE_ENTRY "An entry of row `a` of `isa::tiling`'s table, for the index `b`. Only on the CPU.";
    }
    Composite {
        Carry "carry" "ww>m" NONE "The carry out of `a + b`.";
        Funnel "funnel" "www>w" NONE "The low half of `a:b >> c % 32`, with `a` as the high half.";
        PopCount "pop_count" "w>w" NONE "The number of set bits.";
        Clz "clz" "w>w" NONE "Leading zeros; 32 for 0.";
        Ctz "ctz" "w>w" NONE "Trailing zeros; 32 for 0.";
        BitReverse "bit_reverse" "w>w" NONE "The bits in reverse order.";
        FNeg "fneg" "N>N" NONE "Flips the sign bit.";
        FAbs "fabs" "N>N" NONE "Clears the sign bit.";
        FFlush "fflush" "N>N" NONE "A denormal becomes a zero of its sign.";
        FMin "fmin" "NN>N" FLOAT "Minimum. Ignores a NaN operand, and orders -0 below +0.";
        FMax "fmax" "NN>N" FLOAT "Maximum. Ignores a NaN operand, and orders -0 below +0.";
        FSaturate "fsaturate" "N>N" NONE "Clamps to [0, 1]. NaN and -0 give +0.";
        FIsSignaling "fis_signaling" "N>m" NONE "Whether it is a signaling NaN.";
        FMulLegacy "fmul_legacy" "ww>w" FLOAT "`fmul`, but +0 if either operand is zero.";
        FmaOdd "fma_odd" "www>w" FLOAT "`fma` of widened f16s, rounded to odd, so that `f_to_half` of it rounds once.";
        FmaOddWide "fma_odd_wide" "www>w" FLOAT "The same of any f32s, for an `f_to_half` to nearest. `round` is never set.";
        FFract "ffract" "N>N" FLOAT "`a - floor(a)`, kept below 1.";
        FRcp "frcp" "N>N" FLOAT "`1 / a`.";
        FRsq "frsq" "N>N" FLOAT "`1 / sqrt(a)`.";
        FExp2 "fexp2" "w>w" FLOAT "`2^a`. Flushes denormals in any mode, so `flush` is only a hint.";
        FLog2 "flog2" "w>w" FLOAT "`log2(a)`. Flushes denormals in any mode, so `flush` is only a hint.";
        FSin "fsin" "w>w" ANGLE "`sin(2πa)`. With `radians`, `a` is first multiplied by the f32 nearest to 1/2π.";
        FCos "fcos" "w>w" ANGLE "`cos(2πa)`, likewise.";
        FLdexp "fldexp" "Nw>N" FLOAT "`a * 2^b`.";
        FMantissa "fmantissa" "N>N" FLOAT "`frexp`'s mantissa. Infinities and NaNs pass.";
        FExponent "fexponent" "N>w" FLOAT "`frexp`'s exponent; 0 for infinities and NaNs.";
        FDivScale "fdiv_scale" "NNN>N" FLOAT "`a`, which is `b` or `c`, scaled for dividing `c` by `b` in steps.";
        FDivIsScaled "fdiv_is_scaled" "NN>m" FLOAT "Whether `fdiv_scale` changes the quotient of `b` by `a`.";
        FmaUnscale "fma_unscale" "NNN>N" FLOAT "`fma`, and the scaling that undoes that change, told by the size of `c`.";
        UToF "utof" "w>N" FLOAT "Unsigned integer to float.";
        FToS "ftos" "N>w" NONE "Float to signed integer, toward zero and saturating. NaN gives 0.";
        FToU "ftou" "N>w" NONE "Float to unsigned integer, toward zero and saturating. NaN gives 0.";
        Cube "cube" "www>w" CUBE "For a direction: its cube face as a float, or the bits of its s, t or major coordinate on that face.";
        HalfPair "half_pair" "www>w" PAIR "A 16-bit op in each half. See `ir/half.rs`. Only on Vulkan.";
        JoinHalves "join_halves" "ww>w" JOIN "A half of `a` as the low half, and one of `b` as the high half. Only on Vulkan.";
        ElementLayout "element_layout" "w>w" NONE "Buffer format `a % 128`: six bits for each channel's width, and then its `Numeric`.";
        DecodeChannel "decode_channel" "www>w" CHANNEL "A channel of the element in buffer format `c` whose first dwords are `a` and `b`, and whose others are 0.";
        EncodeChannel "encode_channel" "ww>w" CHANNEL "`a` as a channel of buffer format `b`, in its place in a dword.";
    }
    Lane {
        Input "input" ">T" INPUT "Part of the state that the wave starts with.";
        StageInput "stage_input" ">T" STAGE_INPUT "Part of the state that a vertex or pixel starts with.";
        Traced "traced" "ww>w" INDEX "`a`, the first word of traced descriptor `b`, which is in the plan's set `index`, or of the one at offset `b` of a table.";
        ArrayIndex "array_index" "ww>w" INDEX "The index in an array of buffers for offset `a` of the plan's table `index`, clamped below the immediate `b`. Only on Vulkan.";
        LaneBit "lane_bit" "ww>m" NONE "This lane's bit of the 64 that have `a` as their low half.";
        WriteLane "write_lane" "www>w" NONE "`b` in lane `c` modulo the wave size, and `a` in the others.";
        ReadSlot "read_slot" ">w" INDEX "This lane's dword of an input row that the CPU's caller filled.";
        BlockTexel "block_texel" "wwwww>t" BLOCK "The dwords of texel `e % 16` of the compressed block that the operands before it are. Only on the CPU.";
        AnyLocal "any_local" "m>m" NONE "`any` over whichever lanes the back end runs together: this one at least.";
    }
    Quad {
        QuadShuffle "quad_shuffle" "T>T" INDEX "Lane `n` of a quad gets the lane in bits `2n+1:2n` of `index`.";
        Derivative "derivative" "w>w" AXIS "The f32 difference across this pixel's row or column of the quad. Only on Vulkan.";
        ImageSample "image_sample" "mw*>t" IMAGE "A bound `image_read` in all lanes, with the host's own derivatives.";
        QuadAny "quad_any" "m>m" NONE "Whether it holds in any lane of this quad.";
    }
    Wave {
        Any "any" "m>m" NONE "Whether it holds in any lane. Uniform.";
        Ballot "ballot" "m>w" INDEX "One bit for each of 32 lanes, from lane 32 × `index`. Uniform.";
        ReadLane "read_lane" "ww>w" NONE "`a` in the uniform lane `b`, modulo the wave size. Uniform.";
        ReadFirst "read_first" "mw>w" NONE "`b` in the first lane where `a` holds, or else in lane 0. Uniform.";
        Reduce "reduce" "mw>w" REDUCTION "Combines `b` over the lanes where `a` holds: all, or those up to this one. Only on Vulkan.";
        Shuffle "shuffle" "Tw>T" NONE "`a` in lane `b`, modulo the wave size.";
    }
    Read {
        Load "load" "mA>?" ACCESS "Reads at `b` where `a` holds, else 0. Zero-extends to b32; a tuple above 4 bytes.";
        BufferLoad "buffer_load" "mwwwwwwww*>?" BUFFER "`load` through a V#, given its words, index, offset and soffset. A vector load has one more operand for each dword, which it gives if the V#'s type is 2 or 3.";
        ImageRead "image_read" "mw*>t" IMAGE "Loads, samples or gathers through a T#. See `ir/image.rs`.";
        FindInHeap "find_in_heap" "mwwwwwwwww>w" NONE "Where `a` holds, 1 more than the index in heap `b` of the descriptor that follows; else, or if it has none, 0. Only on Vulkan.";
        PastArray "past_array" "m>v" NONE "Where `a` holds, records the fault that a descriptor lies past its array. It stays, as a load that faults does. Only on Vulkan.";
        Clock "clock" ">d" NONE "A counter that never runs backwards. Uniform.";
    }
    Effect {
        Store "store" "mAw*>v" ACCESS "Writes the dwords from `c` on, or the low bytes of `c`, at `b` where `a` holds.";
        Atomic "atomic" "mANN>N" ACCESS "Updates `b` with `c` and `d` where `a` holds. Gives the old value, else 0.";
        Output "output" "mw>v" STAGE_OUTPUT "Where `a` holds, sets an output of the vertex or pixel to `b`.";
        Terminate "terminate" "m>v" NONE "Where `a` holds, kills the pixel and ends its thread. Only on Vulkan.";
        Demote "demote" "m>v" NONE "Where `a` holds, kills the pixel, whose thread goes on as a helper. Only on Vulkan.";
        BufferStore "buffer_store" "mwwwwwwww*>v" BUFFER "`store` through a V#, of the operands after soffset.";
        BufferAtomic "buffer_atomic" "mwwwwwwwNN>N" BUFFER "`atomic` through a V#, with the operands after soffset. Gives the first of them if the V#'s type is 2 or 3.";
        ImageStore "image_store" "mw*>v" IMAGE "Stores a texel through a T#.";
        ImageAtomic "image_atomic" "mw*>t" IMAGE "Updates a texel through a T#, and gives its old dwords.";
        WriteSlot "write_slot" "mw>v" INDEX "Where `a` holds, sets this lane's dword of an output row on the CPU.";
        Watch "watch" "mw*>v" WATCH "Shows a debugger the guest's state. Only the interpreter takes it.";
        WaveSync "wave_sync" ">v" FENCE "All lanes finish their earlier accesses before any starts a later one.";
        Barrier "barrier" ">v" FENCE "Waits for the workgroup's waves that have not ended, and orders memory.";
        Reconvene "reconvene" "m>m" FENCE "A `barrier` that gives whether `a` holds in any thread, and true at first. Only on Vulkan.";
    }
    Exit {
        Jump "jump" ">v" NONE "Goes to the one successor.";
        Branch "branch" "m>v" NONE "Goes to the first successor if `a` holds, else to the second.";
        Switch "switch" "ww*>v" NONE "Goes to successor `n` if `a` equals operand `n`, an immediate; else to the first.";
        Return "return" ">v" NONE "Ends the wave.";
        Trap "trap" "d*>v" TRAP "Ends the wave. On the CPU that is a fault. Until `jumps`, `a` is the address of an unproven jump.";
    }
}

impl Class {
    /// The number of its first op.
    const fn start(self) -> u8 {
        let first = FIRSTS[self as usize];
        assert!(TABLE[first as usize].class as u8 == self as u8);
        first as u8
    }
}

impl Op {
    #[inline]
    pub fn info(self) -> &'static OpInfo {
        &TABLE[self as usize]
    }

    #[inline]
    pub fn class(self) -> Class {
        CLASSES[self as usize]
    }

    /// Whether `eval` defines it.
    #[inline]
    pub fn is_arithmetic(self) -> bool {
        (const { Class::Primitive.start() }..const { Class::Lane.start() }).contains(&(self as u8))
    }

    /// Whether equal operands always give an equal result, and it does nothing else.
    #[inline]
    pub fn is_pure(self) -> bool {
        (self as u8) < const { Class::Read.start() }
    }

    /// Whether its first two operands may be exchanged.
    #[inline]
    pub fn commutes(self) -> bool {
        use Op::*;
        matches!(self, And | Or | Xor | Add | Mul | MulHiU | MulHiS | SMin | SMax | UMin | UMax | Eq | Carry)
            || matches!(self, FAdd | FMul | Fma | FEq | FLg | FOrd | FMin | FMax | FMulLegacy | FmaOdd | FmaOddWide)
    }

    /// Whether its result, read as a float of the result's width, is never a signaling NaN, whatever its operands are.
    #[inline]
    pub fn gives_quiet_float(self) -> bool {
        use Op::*;
        matches!(self, FAdd | FSub | FMul | Fma | FDiv | FSqrt | FIntegral | FRcp | FRsq | FSaturate)
            || matches!(self, SToF | UToF | FWiden | FNarrow | HalfToF)
    }

    /// Whether it changes no bit of a float but the sign, so that a NaN stays of its kind.
    #[inline]
    pub fn changes_only_sign(self) -> bool {
        matches!(self, Op::FNeg | Op::FAbs)
    }

    /// The types of the operands and of the result, for each way to use an arithmetic op.
    #[cfg(test)]
    pub fn typings(self) -> Vec<(Vec<Type>, Type)> {
        let mut typings = Vec::new();
        for shared in [Type::Bool, Type::B32, Type::B64] {
            let letters = self.info().signature.bytes().filter(|&letter| letter != b'>');
            let ty = |letter| Type::of_letter(letter).or((letter == b'T' || shared != Type::Bool).then_some(shared));
            if let Some(types) = letters.map(ty).collect::<Option<Vec<Type>>>()
                && let Some((&result, operands)) = types.split_last()
            {
                typings.push((operands.to_vec(), result));
            }
        }
        typings.dedup();
        typings
    }
}

/// A set of ops.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct OpSet([u64; SET_WORDS]);

const SET_WORDS: usize = Op::ALL.len().div_ceil(64);

impl OpSet {
    pub const fn of(ops: &[Op]) -> Self {
        let mut set = Self([0; SET_WORDS]);
        let mut index = 0;
        while index < ops.len() {
            set.insert(ops[index]);
            index += 1;
        }
        set
    }

    /// The ops that read other lanes.
    pub const ACROSS_LANES: Self = {
        let mut set = Self([0; SET_WORDS]);
        let mut index = 0;
        while index < Op::ALL.len() {
            if matches!(TABLE[index].class, Class::Quad | Class::Wave) {
                set.insert(Op::ALL[index]);
            }
            index += 1;
        }
        set
    };

    #[inline]
    pub const fn insert(&mut self, op: Op) {
        self.0[op as usize / 64] |= 1 << (op as u32 % 64);
    }

    pub const fn with(mut self, op: Op) -> Self {
        self.insert(op);
        self
    }

    pub fn remove(&mut self, op: Op) {
        self.0[op as usize / 64] &= !(1 << (op as u32 % 64));
    }

    #[inline]
    pub fn contains(self, op: Op) -> bool {
        self.0[op as usize / 64] >> (op as u32 % 64) & 1 != 0
    }

    #[inline]
    pub fn intersects(self, other: Self) -> bool {
        (0..SET_WORDS).fold(0, |shared, word| shared | self.0[word] & other.0[word]) != 0
    }

    #[inline]
    pub fn is_within(self, other: Self) -> bool {
        (0..SET_WORDS).fold(0, |beyond, word| beyond | self.0[word] & !other.0[word]) == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::attr::{Float, Round};
    use crate::ir::{Known, Word};

    #[test]
    fn an_op_that_gives_quiet_floats_passes_no_signaling_nan_on() {
        // Signaling NaNs, of which the first is one as an f16 too, and then 1, 0 and infinity.
        let samples = |ty| match ty {
            Type::B64 => [0x7ff0_0000_0000_0001, 0xfff4 << 48, 0x3ff << 52, 0, 0x7ff << 52],
            _ => [0x7f80_7c01, 0xffa0_0000, 0x3f80_0000, 0, 0x7f80_0000],
        };
        let modes = [Float::IEEE, Float::FLUSH, Float { round: Round::Up, flush: false }];
        for &op in Op::ALL.iter().filter(|op| op.gives_quiet_float()) {
            for (types, ty) in op.typings() {
                for choice in 0..5usize.pow(types.len() as u32) {
                    let pick = |(place, &ty)| Known::new(ty, samples(ty)[choice / 5usize.pow(place) % 5]);
                    let args: Vec<Known> = (0..).zip(&types).map(pick).collect();
                    for mode in modes {
                        let result = Known::emit(op, ty, mode.attr(), &args);
                        let signals = result.convert(Op::FIsSignaling, Type::Bool, Float::IEEE);
                        assert_eq!(signals.bits, 0, "{op:?} of {args:x?}");
                    }
                }
            }
        }
    }
}
