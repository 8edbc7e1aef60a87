//! Integer ops on uniform terms, in general registers.

use iced_x86::Code::{self, *};
use regalloc2::{RegClass, VReg};

use super::Lowering;
use super::term::{FlagTest, Term, immediate, size_of_type};
use crate::ir::{Op, Type, Word};
use crate::x86::lir::{Arg, Base, ConditionCode, InstKind, Mem, Size};

/// For b32 and for b64: the form with a register, and the form with an immediate.
type ScalarCodes = [[Code; 2]; 2];

const AND: ScalarCodes = [[And_r32_rm32, And_rm32_imm32], [And_r64_rm64, And_rm64_imm32]];
const OR: ScalarCodes = [[Or_r32_rm32, Or_rm32_imm32], [Or_r64_rm64, Or_rm64_imm32]];
const XOR: ScalarCodes = [[Xor_r32_rm32, Xor_rm32_imm32], [Xor_r64_rm64, Xor_rm64_imm32]];
const ADD: ScalarCodes = [[Add_r32_rm32, Add_rm32_imm32], [Add_r64_rm64, Add_rm64_imm32]];
const SUB: ScalarCodes = [[Sub_r32_rm32, Sub_rm32_imm32], [Sub_r64_rm64, Sub_rm64_imm32]];
const COMPARE: ScalarCodes = [[Cmp_r32_rm32, Cmp_rm32_imm32], [Cmp_r64_rm64, Cmp_rm64_imm32]];
const SHL: ScalarCodes = [[VEX_Shlx_r32_rm32_r32, Shl_rm32_imm8], [VEX_Shlx_r64_rm64_r64, Shl_rm64_imm8]];
const SHR: ScalarCodes = [[VEX_Shrx_r32_rm32_r32, Shr_rm32_imm8], [VEX_Shrx_r64_rm64_r64, Shr_rm64_imm8]];
const SAR: ScalarCodes = [[VEX_Sarx_r32_rm32_r32, Sar_rm32_imm8], [VEX_Sarx_r64_rm64_r64, Sar_rm64_imm8]];

impl Lowering<'_> {
    /// `None` if the op has no scalar form. The parts of a slice, and the rest of the block, share the result.
    pub fn scalar_op(&mut self, op: Op, ty: Type, args: &[Term]) -> Option<Term> {
        self.share(op, 0, args, |this| this.new_scalar_op(op, ty, args))
    }

    fn new_scalar_op(&mut self, op: Op, ty: Type, args: &[Term]) -> Option<Term> {
        let a = args[0];
        let b = args[args.len() - 1];
        let size = size_of_type(ty);
        let reg = match op {
            Op::And => self.binary(AND, a, b),
            Op::Or => self.binary(OR, a, b),
            Op::Xor => self.binary(XOR, a, b),
            Op::Add => self.binary(ADD, a, b),
            Op::Sub => self.binary(SUB, a, b),
            Op::Mul => {
                let (code, args) = match self.immediate(b) {
                    Some(factor) => (Imul_r32_rm32_imm32, [self.scalar_source(a), factor]),
                    None => (Imul_r32_rm32, [Arg::Tied(self.scalar(a)), self.scalar_source(b)]),
                };
                self.general(code, size, &args)
            }
            Op::MulHiU | Op::MulHiS => {
                let [a, b] = [a, b].map(|term| match (op, self.scalar(term)) {
                    (Op::MulHiS, reg) => self.general(Movsxd_r64_rm32, Size::Qword, &[Arg::Any(reg, Size::Dword)]),
                    (_, reg) => reg,
                });
                let product = self.general(Imul_r64_rm64, Size::Qword, &[Arg::Tied(a), Arg::Any(b, Size::Qword)]);
                self.shift_by_32(Shr_rm64_imm8, product)
            }
            Op::Not if ty == Type::Bool => {
                let test = self.test(a);
                return Some(self.tested(FlagTest { condition: test.condition.not(), ..test }));
            }
            Op::Not => {
                let a = self.scalar(a);
                self.general(if ty == Type::B64 { Not_rm64 } else { Not_rm32 }, size, &[Arg::Tied(a)])
            }
            Op::Shl => self.shift(SHL, a, b),
            Op::Shr => self.shift(SHR, a, b),
            Op::Sar => self.shift(SAR, a, b),
            Op::SMin => return Some(self.compute(args, |w| w[0].slt(w[1]).select(w[0], w[1]))),
            Op::SMax => return Some(self.compute(args, |w| w[0].slt(w[1]).select(w[1], w[0]))),
            Op::UMin => return Some(self.compute(args, |w| w[0].ult(w[1]).select(w[0], w[1]))),
            Op::UMax => return Some(self.compute(args, |w| w[0].ult(w[1]).select(w[1], w[0]))),
            Op::Eq => return Some(self.compare(a, b, ConditionCode::EQUAL, ConditionCode::EQUAL)),
            Op::SLt => return Some(self.compare(a, b, ConditionCode::LESS, ConditionCode::GREATER)),
            Op::ULt => return Some(self.compare(a, b, ConditionCode::BELOW, ConditionCode::ABOVE)),
            Op::Select => {
                let operands = [Arg::Tied(self.scalar(b)), self.scalar_source(args[1])];
                let condition = self.set_flags(a);
                self.define(InstKind::Conditional(condition.cmov(size)), RegClass::Int, size, &operands)
            }
            Op::Pack => {
                let mut whole = self.scalar(a);
                if self.bits(b) != Some(0) {
                    let high = self.scalar(b);
                    let index = Some(self.shift_by_32(Shl_rm64_imm8, high));
                    whole =
                        self.general(Lea_r64_m, size, &[Arg::Mem(Mem { index, ..Mem::new(Base::Register(whole), 0) })]);
                }
                let term = self.scalar_term(ty, whole);
                self.terms[term].halves = Some([a, b]);
                return Some(term);
            }
            Op::Lo | Op::PopCount | Op::Clz | Op::Ctz => {
                let code = match op {
                    Op::Lo => Mov_r32_rm32,
                    Op::PopCount => Popcnt_r32_rm32,
                    Op::Clz => Lzcnt_r32_rm32,
                    _ => Tzcnt_r32_rm32,
                };
                let a = self.scalar(a);
                self.general(code, size, &[Arg::Any(a, Size::Dword)])
            }
            Op::Hi => {
                let a = self.scalar(a);
                self.shift_by_32(Shr_rm64_imm8, a)
            }
            _ => return None,
        };
        Some(self.scalar_term(ty, reg))
    }

    fn immediate(&self, term: Term) -> Option<Arg> {
        immediate(self.ty(term), self.bits(term)?)
    }

    fn forms(&self, forms: ScalarCodes, a: Term) -> [Code; 2] {
        forms[usize::from(self.ty(a) == Type::B64)]
    }

    fn binary(&mut self, forms: ScalarCodes, a: Term, b: Term) -> VReg {
        let [code, with_immediate] = self.forms(forms, a);
        let (code, b) = self.immediate(b).map_or_else(|| (code, self.scalar_source(b)), |b| (with_immediate, b));
        let tied = Arg::Tied(self.scalar(a));
        self.general(code, size_of_type(self.ty(a)), &[tied, b])
    }

    fn shift(&mut self, forms: ScalarCodes, a: Term, count: Term) -> VReg {
        let [code, with_immediate] = self.forms(forms, a);
        let size = size_of_type(self.ty(a));
        let (code, args) = match self.bits(count) {
            Some(count) => (with_immediate, [Arg::Tied(self.scalar(a)), Arg::imm8(count as u32 % self.ty(a).bits())]),
            None => (code, [self.scalar_source(a), Arg::Use(self.scalar(count), size)]),
        };
        self.general(code, size, &args)
    }

    fn shift_by_32(&mut self, code: Code, qword: VReg) -> VReg {
        self.general(code, Size::Qword, &[Arg::Tied(qword), Arg::imm8(32)])
    }

    /// `mirrored` is the condition with the operands exchanged.
    fn compare(&mut self, a: Term, b: Term, condition: ConditionCode, mirrored: ConditionCode) -> Term {
        let (a, b, condition) = if self.bits(a).is_some() { (b, a, mirrored) } else { (a, b, condition) };
        let [code, with_immediate] = self.forms(COMPARE, a);
        let size = size_of_type(self.ty(a));
        let (code, args) = match self.immediate(b) {
            Some(b) => (with_immediate, [self.scalar_source(a), b]),
            None => (code, [Arg::Use(self.scalar(a), size), self.scalar_source(b)]),
        };
        self.tested(FlagTest { code, args, condition })
    }

    /// The uniform bool that a test gives.
    pub fn tested(&mut self, test: FlagTest) -> Term {
        self.push(InstKind::Test(test.code), &test.args);
        let reg = self.define(InstKind::Set(test.condition), RegClass::Int, Size::Dword, &[]);
        let term = self.scalar_term(Type::Bool, reg);
        self.terms[term].test = Some(self.tests.len() as u32);
        self.tests.push(test);
        term
    }

    fn test(&mut self, term: Term) -> FlagTest {
        match self.terms[term].test {
            Some(test) if self.is_local(term) && !self.is_kept(term) => self.tests[test as usize],
            _ => {
                let args = [self.scalar_source(term), Arg::imm32(0)];
                FlagTest { code: Cmp_rm32_imm32, args, condition: ConditionCode::NOT_EQUAL }
            }
        }
    }

    /// Sets the flags for the very next instruction. Gives the condition under which a bool's first lane holds.
    pub fn set_flags(&mut self, term: Term) -> ConditionCode {
        let test = self.test(term);
        self.push(InstKind::Test(test.code), &test.args);
        test.condition
    }
}
