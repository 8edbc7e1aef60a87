//! Float arithmetic: the host's own instruction where that gives the answer that is asked for, and otherwise a
//! function of the module built from the op's definition.

use rspirv::spirv::{Capability, Decoration, ExecutionMode, GlslStd450Op as Glsl, Op as Spv};
use smallvec::SmallVec;

use super::Note;
use super::value::{Val, ValKind};
use super::writer::ModuleWriter;
use crate::interface::profile::{Denormals, FloatMode, Profile};
use crate::ir::attr::{Float, Round};
use crate::ir::half::HalfOp;
use crate::ir::{Class, Function, IntoWord, Op, OpSet, Type, Value, Word, expand};

/// How a module treats floats.
#[derive(Clone, Copy)]
pub struct Floats {
    pub(super) exact: bool,
    /// Whether the host will flush f32 and f64 denormals, where that is certain.
    flushes: [Option<bool>; 2],
    /// How the host's f16 type rounds, if the module may use that type.
    pub(super) half_rounding: Option<Round>,
}

impl Floats {
    /// Where the host can keep or flush, it is asked for what most of the function's ops want.
    pub fn new(function: &Function, profile: &Profile, mode: FloatMode) -> Self {
        let choose = |denormals, ty| match denormals {
            Denormals::Unknown => None,
            Denormals::CanKeep => Some(false),
            Denormals::CanFlush | Denormals::Flushes => Some(true),
            Denormals::CanKeepOrFlush => Some(mostly_flushes(function, ty)),
        };
        let exact = mode == FloatMode::Exact;
        let flushes = [choose(profile.denormals32, Type::B32), choose(profile.denormals64, Type::B64)];
        // Many hosts have one denormal mode for f16 and f64, and f16 needs denormals kept.
        let has_halves = profile.has_halves() && flushes[1] != Some(true);
        Self { exact, flushes, half_rounding: has_halves.then(|| half_rounding(function, profile)) }
    }

    pub fn surely_flushes(self, ty: Type) -> bool {
        self.has_mode(ty, Float::FLUSH)
    }

    /// Whether the host is certain to treat denormals of that width as `mode` does.
    pub fn has_mode(self, ty: Type, mode: Float) -> bool {
        self.flushes[usize::from(ty == Type::B64)] == Some(mode.flush)
    }
}

/// A module has one rounding mode for f16, which AMD's hosts share with f64. It is toward zero if the function packs
/// halves that way, and rounds no other f16 or f64.
fn half_rounding(function: &Function, profile: &Profile) -> Round {
    if !profile.rdna_conversions || !function.may_have(OpSet::of(&[Op::FToHalf, Op::HalfPair])) {
        return Round::NearestEven;
    }
    let rounds_to_nearest = |value: Value| match function.op(value) {
        Op::FToHalf => Float::from_attr(function.attr(value)).round == Round::NearestEven,
        Op::HalfPair => {
            let op = HalfOp::from_bits(function.attr(value));
            op != HalfOp::Narrow && !op.is_integer()
        }
        op => op == Op::FNarrow || gives_float(op) && function.ty(value) == Type::B64,
    };
    if function.values().any(rounds_to_nearest) { Round::NearestEven } else { Round::Zero }
}

/// Whether most of the function's ops on floats of that width flush denormals.
fn mostly_flushes(function: &Function, ty: Type) -> bool {
    use Op::*;
    // Sums and products follow the guest's MODE register, so they decide. Some of the other ops flush in any mode, so
    // those only break a tie.
    let mut arithmetic = 0_i64;
    let mut others = 0_i64;
    for value in function.values() {
        let votes = match function.op(value) {
            FAdd | FSub | FMul | Fma => &mut arithmetic,
            FDiv | FSqrt | FIntegral | FEq | FLt | FLe | FLg | FWiden | FMin | FMax | FMulLegacy | FFract => {
                &mut others
            }
            FRcp | FRsq | FExp2 | FLog2 | FSin | FCos | FLdexp | FMantissa | FExponent => &mut others,
            _ => continue,
        };
        if function.ty(function.arg(value, 0)) == ty {
            *votes += if Float::from_attr(function.attr(value)).flush { 1 } else { -1 };
        }
    }
    (arithmetic, others) > (0, 0)
}

/// Whether the op's result is a float.
pub fn gives_float(op: Op) -> bool {
    use Op::*;
    matches!(op, FAdd | FSub | FMul | Fma | FDiv | FSqrt | FIntegral | SToF | UToF | FWiden | FNarrow | HalfToF)
        || matches!(op, FNeg | FAbs | FFlush | FMin | FMax | FSaturate | FMulLegacy | FmaOdd | FFract | FRcp | FRsq)
        || matches!(op, FExp2 | FLog2 | FSin | FCos | FLdexp | FMantissa | FDivScale | FmaUnscale | FmaOddWide)
}

impl ModuleWriter {
    /// Asks for the float behaviour that the code written so far relies on.
    pub fn declare_float_modes(&self) {
        let truncates_halves = self.has_type(ValKind::Halves) && self.floats.half_rounding == Some(Round::Zero);
        if self.has_type(ValKind::Halves) {
            let modes = [
                (Capability::SignedZeroInfNanPreserve, ExecutionMode::SignedZeroInfNanPreserve),
                match truncates_halves {
                    true => (Capability::RoundingModeRTZ, ExecutionMode::RoundingModeRTZ),
                    false => (Capability::RoundingModeRTE, ExecutionMode::RoundingModeRTE),
                },
                (Capability::DenormPreserve, ExecutionMode::DenormPreserve),
            ];
            for (capability, mode) in modes {
                self.capability(capability);
                self.execution_mode(mode, &[16]);
            }
        }
        let widths = [(ValKind::Float, self.profile.denormals32), (ValKind::Double, self.profile.denormals64)];
        for ((kind, denormals), flushes) in widths.into_iter().zip(self.floats.flushes) {
            if !self.has_type(kind) {
                continue;
            }
            let ask = |capability, mode| {
                self.capability(capability);
                self.execution_mode(mode, &[kind.ty().bits()]);
            };
            if self.profile.preserves_special_floats {
                ask(Capability::SignedZeroInfNanPreserve, ExecutionMode::SignedZeroInfNanPreserve);
            } else if !self.floats.exact {
                self.note(Note::SpecialFloats);
            }
            if !self.floats.exact {
                self.note(Note::HostFloats);
            }
            if !self.profile.rounds_to_nearest {
                self.note(Note::Rounding);
            } else if kind == ValKind::Float || !truncates_halves {
                ask(Capability::RoundingModeRTE, ExecutionMode::RoundingModeRTE);
            }
            match flushes {
                Some(false) => ask(Capability::DenormPreserve, ExecutionMode::DenormPreserve),
                Some(true) if denormals != Denormals::Flushes => {
                    ask(Capability::DenormFlushToZero, ExecutionMode::DenormFlushToZero);
                }
                _ => {}
            }
        }
    }

    /// The kind that holds a float of that width on this host.
    pub fn float_kind(&self, ty: Type) -> ValKind {
        if ty == Type::B64 && !self.profile.float64 { self.integer(ty) } else { ValKind::float(ty) }
    }

    pub(super) fn float_arithmetic<'w>(&'w self, op: Op, ty: Type, attr: u32, args: &[Val<'w>]) -> Val<'w> {
        let available = self.profile.float64 || (ty != Type::B64 && args[0].ty() != Type::B64);
        let mode = Float::from_attr(attr);
        if self.floats.exact
            && available
            && let Some(result) = self.exact_shortcut(op, ty, mode, args)
        {
            return result;
        }
        if op.class() == Class::Composite {
            let direct = if available { self.direct_composite(op, ty, attr, args) } else { None };
            return direct.unwrap_or_else(|| match op {
                Op::FNeg | Op::FAbs => expand::composite(op, ty, attr, args),
                // With a constant operand the op is expanded in place: the code is shorter, and
                // `may_fold_to_operand` has to see the constant, which a function's parameter would hide.
                _ if args.iter().any(|arg| arg.is_constant())
                    && !matches!(op, Op::DecodeChannel | Op::EncodeChannel) =>
                {
                    expand::composite(op, ty, attr, args)
                }
                _ => self.outline("composite", op, ty, attr, args, &|args| expand::composite(op, ty, attr, args)),
            });
        }
        let soft = |args: &[Val<'w>]| {
            self.outline("soft float", op, ty, attr, args, &|args| expand::soft_float(op, ty, attr, args))
        };
        if matches!(op, Op::FToHalf | Op::HalfToF) {
            return self.half_conversion(op, mode, args[0]).unwrap_or_else(|| soft(args));
        }
        let is_zero = |arg: &Val| arg.is_constant() && arg.fabs().bits() == Some(0);
        let is_misfolded = op == Op::FDiv && self.profile.quirks.folds_quotients_with_zero && args.iter().any(is_zero);
        if !available || !self.host_rounds_alike(op, ty, mode) || is_misfolded {
            return soft(args);
        }
        if !self.floats.exact {
            return match op {
                Op::FDiv if !self.profile.exact_division => self.host_quotient(args[0], args[1]),
                Op::FSqrt if !self.profile.exact_division => self.host_root(args[0]),
                _ => self.native(op, ty, mode, args),
            };
        }
        // What is left is `exact` mode, where the host rounds rightly but may treat denormals differently.
        if self.ignores_denormals.get() || is_blind_to_denormals(op, mode) {
            return self.native(op, ty, mode, args);
        }
        if self.floats.has_mode(if op == Op::FNarrow { ty } else { args[0].ty() }, mode) {
            let denormals = if ty == Type::B64 { self.profile.denormals64 } else { self.profile.denormals32 };
            if denormals == Denormals::Flushes && matches!(op, Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::Fma) {
                return self.with_own_flushes(op, ty, mode, args);
            }
            if mode.flush && may_fold_to_operand(op, args) {
                let flushed: SmallVec<[Val; 3]> = args.iter().map(|arg| arg.fflush()).collect();
                return self.native(op, ty, mode, &flushed);
            }
            return self.native(op, ty, mode, args);
        }
        // On a host that always flushes, an f32 op keeps its denormals by running in f64, where they are normal.
        let always_flushes = [self.profile.denormals32, self.profile.denormals64] == [Denormals::Flushes; 2];
        if always_flushes && self.profile.float64 && !mode.flush && args[0].ty() == Type::B32 && ty != Type::B64 {
            return self.in_double(op, ty, mode, args);
        }
        if ty == Type::Bool {
            let flushed = || [args[0].fflush(), args[1].fflush()];
            return if mode.flush { self.native(op, ty, mode, &flushed()) } else { soft(args) };
        }
        // Otherwise a test at run time sends the rare operands that are or may give denormals to the integer code.
        self.outline("checked float", op, ty, attr, args, &|args| {
            self.either(may_meet_denormal(op, args), || soft(args), || self.native(op, ty, mode, args))
        })
    }

    /// A host that flushes without being asked owes no flush to an op that it folds, and it may find constants that we do
    /// not see. So the module flushes the result, and each operand that is not such a result.
    fn with_own_flushes<'w>(&'w self, op: Op, ty: Type, mode: Float, args: &[Val<'w>]) -> Val<'w> {
        let is_flushed = |arg: Val| !arg.is_constant() && self.flushed.borrow().contains(&arg.id());
        let args: SmallVec<[Val; 3]> =
            args.iter().map(|&arg| if is_flushed(arg) { arg } else { arg.fflush() }).collect();
        let result = self.native(op, ty, mode, &args).fflush();
        self.flushed.borrow_mut().insert(result.id());
        result
    }

    /// Calls a function that `define` writes once for each op, width and mode.
    pub(super) fn outline<'w>(
        &'w self,
        purpose: &'static str,
        op: Op,
        ty: Type,
        attr: u32,
        args: &[Val<'w>],
        define: &dyn Fn(&[Val<'w>]) -> Val<'w>,
    ) -> Val<'w> {
        let variant = u64::from(attr) << 32 | (op as u64) << 16 | (ty as u64) << 8 | args[0].ty() as u64;
        self.evaluate((purpose, variant), args, &|args| {
            let result = define(args);
            if gives_float(op) { result.cast(self.float_kind(ty)) } else { result }
        })
    }

    /// Whether the host's instruction is good enough, denormals aside.
    pub(super) fn host_rounds_alike(&self, op: Op, ty: Type, mode: Float) -> bool {
        let nearest = mode.round == Round::NearestEven;
        let lenient = !self.floats.exact;
        match op {
            Op::SToF => nearest || ty == Type::B64,
            // A host that need not preserve signed zeros and NaNs may fold `x + 0` and `x == x`.
            _ if !lenient && !self.profile.preserves_special_floats => false,
            Op::FAdd | Op::FSub | Op::FMul | Op::FNarrow => nearest,
            Op::Fma => nearest && self.profile.fused_multiply_add,
            Op::FDiv | Op::FSqrt => lenient || self.profile.exact_division,
            // An f32 of each of 8 lanes fits in a register. With more, only `host` mode's directed roundings will do.
            Op::FIntegral if self.profile.quirks.wide_rounding_is_wrong => {
                ty == Type::B32 && (self.profile.subgroup_size <= 8 || lenient && !nearest)
            }
            _ => true,
        }
    }

    #[inline]
    pub(super) fn uncontracted<'w>(&'w self, result: Val<'w>) -> Val<'w> {
        self.decorate(result.id(), Decoration::NoContraction, &[]);
        result
    }

    /// The host's instruction for a primitive op.
    pub(super) fn native<'w>(&'w self, op: Op, ty: Type, mode: Float, args: &[Val<'w>]) -> Val<'w> {
        let kind = ValKind::float(ty);
        let source = ValKind::float(args[0].ty());
        let id = |index: usize| args[index].cast(source).id();
        let binary = |op| self.uncontracted(self.op(op, kind, &[id(0), id(1)]));
        match op {
            Op::FAdd => binary(Spv::FAdd),
            Op::FSub => binary(Spv::FSub),
            Op::FMul if self.profile.quirks.products_add_zero => {
                self.native(Op::Fma, ty, mode, &[args[0], args[1], (-0.0).beside(args[0])])
            }
            Op::FMul => binary(Spv::FMul),
            Op::FDiv => binary(Spv::FDiv),
            Op::Fma => self.uncontracted(self.glsl(Glsl::Fma, kind, &[id(0), id(1), id(2)])),
            Op::FSqrt => self.glsl(Glsl::Sqrt, kind, &[id(0)]),
            Op::FIntegral => {
                let direction = [Glsl::RoundEven, Glsl::Ceil, Glsl::Floor, Glsl::Trunc][mode.round as usize];
                self.glsl(direction, kind, &[id(0)])
            }
            Op::FEq => self.compare(Spv::FOrdEqual, Spv::FUnordNotEqual, id(0), id(1)),
            Op::FLt => self.compare(Spv::FOrdLessThan, Spv::FUnordGreaterThanEqual, id(0), id(1)),
            Op::FLe => self.compare(Spv::FOrdLessThanEqual, Spv::FUnordGreaterThan, id(0), id(1)),
            Op::FLg => self.compare(Spv::FOrdNotEqual, Spv::FUnordEqual, id(0), id(1)),
            Op::FOrd => {
                let is_number = |id| self.compare(Spv::FOrdEqual, Spv::FUnordNotEqual, id, id);
                if args[0].is(args[1]) { is_number(id(0)) } else { is_number(id(0)).and(is_number(id(1))) }
            }
            Op::SToF => self.op(Spv::ConvertSToF, kind, &[args[0].uint_id()]),
            Op::FToSInRange => self.op(Spv::ConvertFToS, ValKind::Uint, &[id(0)]),
            _ => self.uncontracted(self.op(Spv::FConvert, kind, &[id(0)])),
        }
    }

    /// A sum or a product that the host may fuse with its neighbours, if it has the instruction.
    pub(super) fn fusable<'w>(&'w self, op: Op, mode: Float, args: &[Val<'w>]) -> Option<Val<'w>> {
        let ty = args[0].ty();
        let kind = self.float_kind(ty);
        if !kind.is_float() || !self.host_rounds_alike(op, ty, mode) || args.iter().all(|arg| arg.is_constant()) {
            return None;
        }
        let id = |index: usize| args[index].cast(kind).id();
        Some(match op {
            Op::FAdd => self.op(Spv::FAdd, kind, &[id(0), id(1)]),
            Op::FSub => self.op(Spv::FSub, kind, &[id(0), id(1)]),
            Op::FMul => self.op(Spv::FMul, kind, &[id(0), id(1)]),
            _ => self.glsl(Glsl::Fma, kind, &[id(0), id(1), id(2)]),
        })
    }

    /// The host's `fneg` or `fabs`, which may flush a denormal and change a NaN.
    pub(super) fn change_sign<'w>(&'w self, op: Op, a: Val<'w>) -> Val<'w> {
        let kind = ValKind::float(a.ty());
        let id = a.cast(kind).id();
        if op == Op::FNeg { self.op(Spv::FNegate, kind, &[id]) } else { self.glsl(Glsl::FAbs, kind, &[id]) }
    }

    /// A composite op in a few of the host's instructions, if the mode allows that.
    fn direct_composite<'w>(&'w self, op: Op, ty: Type, attr: u32, args: &[Val<'w>]) -> Option<Val<'w>> {
        let a = args[0];
        let kind = ValKind::float(ty);
        match op {
            Op::UToF if ty == Type::B64 || Float::from_attr(attr).round == Round::NearestEven => {
                Some(self.op(Spv::ConvertUToF, kind, &[a.uint_id()]))
            }
            Op::FToS | Op::FToU if self.profile.preserves_special_floats => Some(self.to_integer(op, a)),
            _ if self.floats.exact => None,
            _ => self.host_composite(op, ty, attr, args),
        }
    }

    /// `ftos` or `ftou`. Only AMD's instructions are known to saturate, and to give 0 for a NaN.
    fn to_integer<'w>(&'w self, op: Op, a: Val<'w>) -> Val<'w> {
        let instruction = if op == Op::FToS { Spv::ConvertFToS } else { Spv::ConvertFToU };
        let converted = self.op(instruction, ValKind::Uint, &[a.cast(ValKind::float(a.ty())).id()]);
        if self.profile.rdna_conversions {
            return self.uncontracted(converted);
        }
        // No denormal is near a bound, so the host's own comparisons will do.
        let less = |a: Val<'w>, b: Val<'w>| self.native(Op::FLt, Type::Bool, Float::IEEE, &[a, b]);
        let at_most = |a: Val<'w>, b: Val<'w>| self.native(Op::FLe, Type::Bool, Float::IEEE, &[a, b]);
        const TWO_TO_31: f64 = (1_u32 << 31) as f64;
        if op == Op::FToU {
            let below_limit = at_most(1.0.beside(a), a).select(converted, 0);
            return at_most((2.0 * TWO_TO_31).beside(a), a).select(self.uint(u32::MAX), below_limit);
        }
        let is_number = self.native(Op::FOrd, Type::Bool, Float::IEEE, &[a, a]);
        let below_limit = less((-TWO_TO_31).beside(a), a).select(converted, is_number.select(self.uint(1 << 31), 0));
        at_most(TWO_TO_31.beside(a), a).select(self.uint(i32::MAX as u32), below_limit)
    }
}

/// Whether the op gives the same whether or not a denormal operand is flushed.
fn is_blind_to_denormals(op: Op, mode: Float) -> bool {
    match op {
        Op::FIntegral => matches!(mode.round, Round::NearestEven | Round::Zero),
        _ => matches!(op, Op::FOrd | Op::SToF | Op::FToSInRange),
    }
}

/// Whether a driver may replace the op with an operand, as in `x * 1` and `x + 0`, and so skip the flush.
fn may_fold_to_operand(op: Op, args: &[Val]) -> bool {
    let is = |arg: Val, size: f64| arg.is_constant() && arg.fabs().bits() == size.beside(arg).bits();
    let either_is = |size: f64| is(args[0], size) || is(args[1], size);
    match op {
        Op::FAdd | Op::FSub => either_is(0.0),
        Op::FMul | Op::FDiv => either_is(1.0),
        Op::Fma => either_is(0.0) || either_is(1.0) && is(args[2], 0.0),
        _ => false,
    }
}

/// False only if no operand is a denormal and the result cannot be one.
fn may_meet_denormal<'w>(op: Op, args: &[Val<'w>]) -> Val<'w> {
    let ty = args[0].ty();
    let (fraction_bits, bias) = if ty == Type::B64 { (52, 1023) } else { (23, 127) };
    // Magnitudes are compared as integers, shifted left to drop the sign.
    let magnitude = |exponent: i32| args[0].constant(ty, ((exponent + bias) as u64) << (fraction_bits + 1));
    let least_normal = 1 - bias;
    let safe_exponent = match op {
        Op::FAdd | Op::FSub => least_normal + fraction_bits,
        Op::FMul | Op::FDiv => least_normal / 2,
        // The product is then a multiple of the least normal number.
        Op::Fma => least_normal / 2 + fraction_bits,
        Op::FNarrow => -126,
        _ => least_normal,
    };
    let is_tiny = |arg: &Val<'w>| arg.shl(1).sub(1).ult(magnitude(safe_exponent));
    let tiny = args[1..].iter().fold(is_tiny(&args[0]), |any, arg| any.or(is_tiny(arg)));
    if op == Op::FDiv { tiny.or(magnitude(-safe_exponent).ult(args[1].shl(1))) } else { tiny }
}
