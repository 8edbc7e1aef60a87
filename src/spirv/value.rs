//! Typed SPIR-V values. The IR's values are untyped bits: each gets the type that its op gives, and is cast where
//! another is needed.
//!
//! A cast is remembered until the scope that it was written in closes, so a remembered cast dominates its users.

use hashbrown::HashMap;
use rspirv::spirv::Op as Spv;
use smallvec::SmallVec;

use super::writer::{Id, ModuleWriter};
use crate::ir::{Known, Op, Type, Word};

/// A SPIR-V type that a [`Val`] can have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ValKind {
    Bool,
    Uint,
    Float,
    /// Two `Uint`s: the b64 that every host has.
    Pair,
    Long,
    Double,
    Triple,
    Quad,
    /// A b32 as two f16s.
    Halves,
    /// A b32 as two 16-bit integers.
    Shorts,
}

impl ValKind {
    pub const ALL: [Self; 10] = {
        use ValKind::*;
        [Bool, Uint, Float, Pair, Long, Double, Triple, Quad, Halves, Shorts]
    };

    /// One to four `Uint`s.
    pub fn dwords(count: usize) -> Self {
        [Self::Uint, Self::Pair, Self::Triple, Self::Quad][count - 1]
    }

    #[inline]
    pub fn float(ty: Type) -> Self {
        if ty == Type::B64 { Self::Double } else { Self::Float }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    #[inline]
    pub fn ty(self) -> Type {
        match self {
            Self::Bool => Type::Bool,
            Self::Uint | Self::Float | Self::Halves | Self::Shorts => Type::B32,
            Self::Pair | Self::Long | Self::Double => Type::B64,
            Self::Triple | Self::Quad => Type::Tuple,
        }
    }
}

/// A result or a constant. Arithmetic on it, through [`Word`], appends instructions.
#[derive(Clone, Copy)]
pub struct Val<'w> {
    pub writer: &'w ModuleWriter,
    /// From the lowest bit: the kind, the `CONSTANT` flag, and then a result's id or a constant's index in
    /// `Values::constants`.
    packed: u32,
}

const KIND: u32 = 15;
const CONSTANT: u32 = 16;
const INDEX_SHIFT: u32 = 5;

/// The b32 constants below this are found without hashing.
const SMALL: usize = 64;

struct Constant {
    bits: u64,
    /// Its id as an integer or a bool, as a float, and as a pair. Each is 0 until it is declared.
    ids: [Id; 3],
}

/// A writer's constants and remembered casts.
pub struct Values {
    /// `false`, `true`, and then in order of first use.
    constants: Vec<Constant>,
    small: [u32; SMALL],
    large: HashMap<(u64, bool), u32>,
    /// For each id, two packed values or zeros: the same bits as another kind, and the same number as an f64.
    casts: Vec<[u32; 2]>,
    /// The ids whose casts were written in the open scopes.
    cast_log: Vec<Id>,
    /// The latest comparison: its result, its position, and the opcode with the opposite answer.
    comparison: (Id, usize, Spv),
}

impl Values {
    pub fn new(values: usize) -> Self {
        let mut constants = Vec::with_capacity(64);
        constants.extend([0, 1].map(|bits| Constant { bits, ids: [0; 3] }));
        Self {
            constants,
            small: [0; SMALL],
            large: HashMap::with_capacity(28),
            casts: Vec::with_capacity(2 * values),
            cast_log: Vec::with_capacity(values / 4),
            comparison: (0, 0, Spv::Nop),
        }
    }
}

/// A stretch of code that does not dominate what follows it.
#[derive(Clone, Copy)]
pub struct CastScope(usize);

impl ModuleWriter {
    #[inline]
    pub fn val(&self, id: Id, kind: ValKind) -> Val<'_> {
        Val { writer: self, packed: id << INDEX_SHIFT | kind as u32 }
    }

    pub fn constant(&self, ty: Type, bits: u64) -> Val<'_> {
        let bits = bits & ty.ones();
        let Values { constants, small, large, .. } = &mut *self.values.borrow_mut();
        let (kind, index) = match ty {
            Type::Bool => return self.bool(bits != 0),
            Type::B64 => (ValKind::Pair, large.entry((bits, true)).or_insert(0)),
            _ if bits < SMALL as u64 => (ValKind::Uint, &mut small[bits as usize]),
            _ => (ValKind::Uint, large.entry((bits, false)).or_insert(0)),
        };
        if *index == 0 {
            *index = constants.len() as u32;
            constants.push(Constant { bits, ids: [0; 3] });
        }
        Val { writer: self, packed: *index << INDEX_SHIFT | CONSTANT | kind as u32 }
    }

    #[inline]
    pub fn bool(&self, value: bool) -> Val<'_> {
        Val { writer: self, packed: u32::from(value) << INDEX_SHIFT | CONSTANT | ValKind::Bool as u32 }
    }

    #[inline]
    pub fn uint(&self, bits: u32) -> Val<'_> {
        self.constant(Type::B32, bits.into())
    }

    pub fn zero(&self, kind: ValKind) -> Val<'_> {
        if kind.ty() != Type::Tuple {
            return self.constant(kind.ty(), 0).cast(kind);
        }
        let id = self.fresh();
        self.declare(Spv::ConstantNull, &[self.type_of(kind), id], &[]);
        self.val(id, kind)
    }

    /// The kind that integer ops on `ty` use.
    #[inline]
    pub fn integer(&self, ty: Type) -> ValKind {
        match ty {
            Type::Bool => ValKind::Bool,
            Type::B64 if self.profile.int64 => ValKind::Long,
            Type::B64 => ValKind::Pair,
            _ => ValKind::Uint,
        }
    }

    /// Whether a cast from two dwords to 64 bits would crash the driver.
    pub fn avoids_pair_casts(&self) -> bool {
        self.profile.quirks.wide_pair_casts_crash && self.profile.subgroup_size > 8 && self.profile.int64
    }

    /// One to four b32s as one value.
    pub fn vector<'w>(&'w self, dwords: &[Val<'w>]) -> Val<'w> {
        if let &[only] = dwords {
            return only.cast(ValKind::Uint);
        }
        let ids: SmallVec<[Id; 4]> = dwords.iter().map(|dword| dword.uint_id()).collect();
        self.op(Spv::CompositeConstruct, ValKind::dwords(ids.len()), &ids)
    }

    /// Appends a comparison that `Val::negate_in_place` can turn into `opposite`.
    #[inline]
    pub fn compare(&self, op: Spv, opposite: Spv, a: Id, b: Id) -> Val<'_> {
        let position = self.position();
        let id = self.typed(op, self.type_of(ValKind::Bool), &[a, b]);
        self.values.borrow_mut().comparison = (id, position, opposite);
        self.val(id, ValKind::Bool)
    }

    pub fn open_scope(&self) -> CastScope {
        CastScope(self.values.borrow().cast_log.len())
    }

    pub fn close_scope(&self, scope: CastScope) {
        let Values { casts, cast_log, .. } = &mut *self.values.borrow_mut();
        for id in cast_log.drain(scope.0..) {
            casts[id as usize] = [0; 2];
        }
    }
}

impl Val<'_> {
    /// Whether both are one result, or one constant of one kind.
    #[inline]
    pub fn is(self, other: Self) -> bool {
        self.packed == other.packed
    }

    #[inline]
    pub fn kind(self) -> ValKind {
        static KINDS: [ValKind; ValKind::ALL.len()] = ValKind::ALL;
        KINDS[(self.packed & KIND) as usize]
    }

    #[inline]
    pub fn is_constant(self) -> bool {
        self.packed & CONSTANT != 0
    }

    #[inline]
    fn index(self) -> usize {
        (self.packed >> INDEX_SHIFT) as usize
    }

    #[inline]
    pub fn id(self) -> Id {
        if self.is_constant() { self.constant_id() } else { self.index() as Id }
    }

    /// Its id as a `Uint`.
    #[inline]
    pub fn uint_id(self) -> Id {
        self.cast(ValKind::Uint).id()
    }

    fn constant_id(self) -> Id {
        let writer = self.writer;
        let kind = self.kind();
        let form = if kind == ValKind::Pair { 2 } else { usize::from(kind.is_float()) };
        let Constant { bits, ids } = writer.values.borrow().constants[self.index()];
        if matches!(kind, ValKind::Halves | ValKind::Shorts) {
            return writer.pair_constant(kind, bits as u32);
        }
        if ids[form] != 0 {
            return ids[form];
        }
        let head = [writer.type_of(kind), writer.fresh()];
        let halves = [bits as u32, (bits >> 32) as u32];
        match kind {
            ValKind::Bool => writer.declare(if bits == 0 { Spv::ConstantFalse } else { Spv::ConstantTrue }, &head, &[]),
            ValKind::Pair => writer.declare(Spv::ConstantComposite, &head, &halves.map(|half| writer.uint(half).id())),
            ValKind::Long | ValKind::Double => writer.declare(Spv::Constant, &head, &halves),
            _ => writer.declare(Spv::Constant, &head, &halves[..1]),
        }
        writer.values.borrow_mut().constants[self.index()].ids[form] = head[1];
        head[1]
    }

    /// The same bits as another kind of the same width.
    #[inline]
    pub fn cast(self, kind: ValKind) -> Self {
        if self.kind() == kind || self.is_constant() {
            Self { packed: self.packed & !KIND | kind as u32, ..self }
        } else {
            self.bitcast(kind)
        }
    }

    fn bitcast(self, kind: ValKind) -> Self {
        let [remembered, _] = self.remembered();
        if remembered & KIND == kind as u32 {
            return Self { packed: remembered, ..self };
        }
        let cast = match self.kind() {
            ValKind::Pair if self.writer.avoids_pair_casts() => self.join_pair(kind),
            _ => self.writer.op(Spv::Bitcast, kind, &[self.id()]),
        };
        self.remember(0, cast);
        // Casting back gives the original, which dominates every use of the cast and so needs no scope.
        self.writer.values.borrow_mut().casts[cast.index()][0] = self.packed;
        cast
    }

    /// A pair as a 64-bit scalar, with no cast from two dwords.
    fn join_pair(self, kind: ValKind) -> Self {
        let writer = self.writer;
        let [low, high] = [0, 1].map(|half| writer.op(Spv::UConvert, ValKind::Long, &[self.component(half).id()]).id());
        let high = writer.op(Spv::ShiftLeftLogical, ValKind::Long, &[high, writer.uint(32).id()]);
        let whole = writer.op(Spv::IAdd, ValKind::Long, &[low, high.id()]);
        if kind == ValKind::Long { whole } else { writer.op(Spv::Bitcast, kind, &[whole.id()]) }
    }

    fn remembered(self) -> [u32; 2] {
        self.writer.values.borrow().casts.get(self.index()).copied().unwrap_or_default()
    }

    fn remember(self, which: usize, other: Self) {
        let Values { casts, cast_log, .. } = &mut *self.writer.values.borrow_mut();
        if casts.len() <= self.writer.id_bound() as usize {
            casts.resize(self.writer.id_bound() as usize + 128, [0; 2]);
        }
        casts[self.index()][which] = other.packed;
        cast_log.push(self.id());
    }

    /// The f64 that `remember_widened` was given for this f32 result, if that is still in scope.
    pub fn widened(self) -> Option<Self> {
        let [_, packed] = self.remembered();
        (packed != 0).then_some(Self { packed, ..self })
    }

    pub fn remember_widened(self, wide: Self) {
        self.remember(1, wide);
    }

    /// One dword of what `ModuleWriter::vector` gives.
    pub fn component(self, index: u32) -> Self {
        if self.ty() == Type::B32 {
            return self.cast(ValKind::Uint);
        }
        self.writer.op(Spv::CompositeExtract, ValKind::Uint, &[self.id(), index])
    }

    /// `not` of a value that nothing else uses. If it is the latest comparison, that instruction is changed to its
    /// opposite and nothing is added.
    pub fn negate_in_place(self) -> Self {
        let (id, position, opposite) = self.writer.values.borrow().comparison;
        if !self.is(self.writer.val(id, ValKind::Bool)) {
            return self.not();
        }
        // An instruction's first word holds its length, which is 5 for a comparison, and its opcode.
        self.writer.patch(position, 5 << 16 | opposite as u32);
        self.writer.values.borrow_mut().comparison.0 = 0;
        self
    }
}

impl Word for Val<'_> {
    #[inline]
    fn ty(self) -> Type {
        self.kind().ty()
    }

    #[inline]
    fn bits(self) -> Option<u64> {
        self.is_constant().then(|| self.writer.values.borrow().constants[self.index()].bits)
    }

    #[inline]
    fn constant(self, ty: Type, bits: u64) -> Self {
        self.writer.constant(ty, bits)
    }

    fn emit(op: Op, ty: Type, attr: u32, args: &[Self]) -> Self {
        let writer = args[0].writer;
        if args.iter().all(|arg| arg.is_constant()) {
            let known = |arg: &Self| Known::new(arg.ty(), arg.bits().unwrap_or_default());
            let args: SmallVec<[Known; 3]> = args.iter().map(known).collect();
            return writer.constant(ty, Known::emit(op, ty, attr, &args).bits);
        }
        writer.arithmetic(op, ty, attr, args)
    }
}
