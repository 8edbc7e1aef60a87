//! The primitive float ops: the host's own arithmetic where it rounds to nearest, and `soft_float` for the rest.
//!
//! The calling thread must be in Rust's default float environment.

use std::ops::{Add, Div, Mul, Sub};

use half::f16;

use crate::ir::attr::{Float, Round};
use crate::ir::expand::{self, FloatLayout};
use crate::ir::{Known, Op, Type};

pub fn eval(op: Op, ty: Type, attr: u32, args: &[Known]) -> u64 {
    let mode = Float::from_attr(attr);
    let float_type = if op == Op::SToF { ty } else { args[0].ty };
    let native = if float_type == Type::B64 { native::<f64>(op, mode, args) } else { native::<f32>(op, mode, args) };
    native.unwrap_or_else(|| expand::soft_float(op, ty, attr, args).bits)
}

fn native<F: Native>(op: Op, mode: Float, args: &[Known]) -> Option<u64> {
    let flush = |bits: u64| if mode.flush && bits & F::LAYOUT.infinity() == 0 { bits & F::LAYOUT.sign() } else { bits };
    let arg = |index: usize| F::read(flush(args[index].bits));
    let result = match op {
        Op::FEq => return Some((arg(0) == arg(1)).into()),
        Op::FLt => return Some((arg(0) < arg(1)).into()),
        Op::FLe => return Some((arg(0) <= arg(1)).into()),
        Op::FLg => return Some(arg(0).partial_cmp(&arg(1)).is_some_and(|order| order.is_ne()).into()),
        Op::FOrd => return Some(arg(0).partial_cmp(&arg(1)).is_some().into()),
        Op::FToSInRange => {
            return Some(i32::try_from(arg(0).into() as i64).ok().filter(|_| !arg(0).into().is_nan())? as u64);
        }
        Op::FWiden => return Some(arg(0).into().to_bits()),
        Op::HalfToF => return Some(f16::from_bits(args[0].bits as u16).to_f32().bits()),
        Op::FIntegral => arg(0).integral(mode.round),
        Op::FDiv => arg(0) / arg(1),
        Op::FSqrt => arg(0).square_root(),
        _ if mode.round != Round::NearestEven => return None,
        Op::FToHalf => return Some(f16::from_f32(f32::read(args[0].bits)).to_bits().into()),
        Op::FAdd => arg(0) + arg(1),
        Op::FSub => arg(0) - arg(1),
        Op::FMul => arg(0) * arg(1),
        Op::Fma => arg(0).fused(arg(1), arg(2)),
        Op::SToF => F::from_integer(args[0].bits as i32),
        _ => return None,
    };
    // The host may have rounded up to the smallest normal number from a result that flushes.
    let doubtful = mode.flush && result.bits() & !F::LAYOUT.sign() == F::LAYOUT.smallest_normal();
    (!doubtful).then(|| flush(result.bits()))
}

trait Native:
    Copy + PartialOrd + Into<f64> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const LAYOUT: FloatLayout;

    fn read(bits: u64) -> Self;
    fn bits(self) -> u64;
    fn from_integer(value: i32) -> Self;
    fn fused(self, factor: Self, addend: Self) -> Self;
    fn square_root(self) -> Self;
    fn integral(self, round: Round) -> Self;
}

macro_rules! native {
    ($float:ty, $layout:expr, $fma:path) => {
        impl Native for $float {
            const LAYOUT: FloatLayout = $layout;

            fn read(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }

            fn bits(self) -> u64 {
                self.to_bits().into()
            }

            fn from_integer(value: i32) -> Self {
                value as Self
            }

            fn fused(self, factor: Self, addend: Self) -> Self {
                // `mul_add` calls the C library, and MinGW's rounds more than once.
                $fma(self, factor, addend)
            }

            fn square_root(self) -> Self {
                self.sqrt()
            }

            fn integral(self, round: Round) -> Self {
                match round {
                    // The library's rounding functions may pass a signaling NaN through.
                    _ if self.is_nan() => Self::read(self.bits() | Self::LAYOUT.quiet()),
                    Round::NearestEven => self.round_ties_even(),
                    Round::Up => self.ceil(),
                    Round::Down => self.floor(),
                    Round::Zero => self.trunc(),
                }
            }
        }
    };
}

native!(f32, FloatLayout::F32, libm::fmaf);
native!(f64, FloatLayout::F64, libm::fma);
