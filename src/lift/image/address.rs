//! Reads an image instruction's address registers.

use crate::ir::image::{ImageAccess, ImageOperands, Lod, QUAD_CORNERS};
use crate::ir::{Op, Sym, Type, Word};
use crate::isa::{ImageFields, ImageOp, ImageOpKind};
use crate::lift::Lifter;

/// How a group of values lies in the address registers.
#[derive(Clone, Copy, PartialEq)]
enum Packing {
    Dwords,
    Halves,
    Shorts,
}

impl Packing {
    /// Value `index` of a group, as 32 bits. `register` reads the group's registers.
    fn value<'b>(self, index: usize, register: impl FnOnce(usize) -> Sym<'b>) -> Sym<'b> {
        if self == Self::Dwords {
            return register(index);
        }
        let bits = register(index / 2).field(16 * (index as u32 % 2), 16);
        if self == Self::Halves { bits.half_to_f() } else { bits }
    }

    fn registers(self, values: usize) -> usize {
        if self == Self::Dwords { values } else { values.div_ceil(2) }
    }
}

impl<'b> Lifter<'b> {
    pub(super) fn image_address(
        &mut self,
        op: ImageOp,
        image: &ImageFields,
        access: ImageAccess,
        operands: &mut ImageOperands<Sym<'b>>,
    ) {
        let body = match (image.a16, op.has_sampler()) {
            (false, _) => Packing::Dwords,
            (true, true) => Packing::Halves,
            (true, false) => Packing::Shorts,
        };
        let mut registers = image.address();
        let leading = [
            (op.offset, &mut operands.offset, Packing::Dwords),
            (op.bias, &mut operands.bias, body),
            (op.compare, &mut operands.comparand, Packing::Dwords),
        ];
        for (_, operand, packing) in leading.into_iter().filter(|&(is_present, ..)| is_present) {
            *operand = packing.value(0, |_| self.vgpr(registers[0]));
            registers = &registers[1..];
        }
        if op.has_gradients() {
            let packing = if op.g16 { Packing::Halves } else { Packing::Dwords };
            for gradient in &mut operands.slopes[..2] {
                for (axis, slope) in gradient[..access.axes()].iter_mut().enumerate() {
                    *slope = packing.value(axis, |index| match op.coarse_gradients {
                        true => self.vgpr_at_corner(registers[index], 0),
                        false => self.vgpr(registers[index]),
                    });
                }
                registers = &registers[packing.registers(access.axes())..];
            }
        }

        let coordinates = if op.kind == ImageOpKind::Size { 0 } else { access.dim.coordinates().into() };
        let mut value = |index: usize| body.value(index, |register| self.vgpr(registers[register]));
        for (index, coordinate) in operands.coordinates[..coordinates].iter_mut().enumerate() {
            *coordinate = value(index);
        }
        if op.mip || op.level || op.clamp {
            operands.level = value(coordinates);
        }
        if access.lod == Lod::Quad {
            for (corner, slope) in operands.slopes.iter_mut().enumerate() {
                for (axis, coordinate) in slope[..access.slope_words()[corner]].iter_mut().enumerate() {
                    *coordinate = at_corner(body.value(axis, |register| self.whole_vgpr(registers[register])), corner);
                }
            }
        }
    }

    fn vgpr_at_corner(&mut self, number: u8, corner: usize) -> Sym<'b> {
        at_corner(self.whole_vgpr(number), corner)
    }
}

fn at_corner(value: Sym<'_>, corner: usize) -> Sym<'_> {
    Sym::emit(Op::QuadShuffle, Type::B32, QUAD_CORNERS[corner], &[value])
}
