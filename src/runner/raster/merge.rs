//! Turns a pixel shader's colours into the bits of their targets: blending, conversion and logic operations.
//!
//! That is a small function of our own IR, built for the draw's state and run by the same engine as the shader. It
//! works on the shader's own rows: it reads the outputs, and behind them has a row for each dword of each target.

use std::array::from_fn;

use crate::api::Kernel;
use crate::ir::attr::Float;
use crate::ir::{Builder, Function, Info, Op, Sym, Type, Word};
use crate::isa::Numeric;
use crate::job::state::{ALPHA, BlendFunction, Blending, ColorWrite, Equation, Factor, Source};
use crate::{Engine, Interface, Result, Stage, StageOutput};

const IEEE: Float = Float::IEEE;

pub struct Merge {
    pub kernel: Kernel,
    pub dwords: Vec<MergedDword>,
    /// Whether the rows have to hold the target's dwords before the kernel runs.
    pub reads_targets: bool,
}

/// One dword of the pixels of a target that is written.
pub struct MergedDword {
    pub row: usize,
    /// The target's place among the colour targets.
    pub target: usize,
    /// The dword's place in a pixel, and how many a pixel has.
    pub index: usize,
    pub count: usize,
    /// The bits that are written.
    pub bits: u32,
}

impl Merge {
    /// `None` if no colour is written.
    pub fn new(blending: &Blending, pixel: &Interface, engine: Engine) -> Result<Option<Self>> {
        let mut function = Function::new(Info { stage: Stage::Pixel, narrowed: true, ..Info::default() }, 256);
        let entry = function.blocks.push(Default::default());
        let b = Builder::new(function);
        b.set_block(entry);
        let read = |row: usize| b.push(Op::ReadSlot, Type::B32, row as u32, &[]);
        // The alpha that blending takes from a shader which exports none is 1.
        let exported = |target: u8| -> [Sym; 4] {
            from_fn(|component| match color_row(pixel, target, component) {
                Some(row) => read(row),
                None => b.b32(if component == ALPHA { 1f32.to_bits() } else { 0 }),
            })
        };

        let mut dwords = Vec::new();
        let mut reads_targets = false;
        for (target, write) in blending.writes.iter().enumerate() {
            let mask = write.written_by(pixel);
            if mask == 0 {
                continue;
            }
            let first_row = pixel.inputs.len() + pixel.outputs.len() + dwords.len();
            let count = write.format.dwords();
            let stored =
                from_fn(|index| if index < count && write.reads_target() { read(first_row + index) } else { b.b32(0) });
            let second = if blending.is_dual_source() { exported(1) } else { [b.b32(0); 4] };
            let constant = blending.constant.map(|value| b.b32(value.to_bits()));
            let merged = merge(write, [exported(write.index), second, constant], stored);
            for (index, bits) in write.format.bits_of(mask).into_iter().enumerate().take(count) {
                let row = first_row + index;
                b.push(Op::WriteSlot, Type::Void, row as u32, &[Function::TRUE, merged[index].value]);
                dwords.push(MergedDword { row, target, index, count, bits });
            }
            reads_targets |= write.reads_target();
        }
        if dwords.is_empty() {
            return Ok(None);
        }
        b.exit(Op::Return, 0, &[], &[]);
        Ok(Some(Self { kernel: Kernel::new(b.finish(), engine)?, dwords, reads_targets }))
    }
}

/// The row of one component of the shader's colour for a target.
fn color_row(pixel: &Interface, wanted: u8, wanted_component: usize) -> Option<usize> {
    let index = pixel.outputs.iter().position(|&output| {
        matches!(output, StageOutput::Color { target, component, .. } if (target, component.into()) == (wanted, wanted_component))
    });
    Some(pixel.inputs.len() + index?)
}

/// A pixel's new dwords, from the shader's two colours, the constant colour and its old dwords.
fn merge<W: Word>(write: &ColorWrite, sources: [[W; 4]; 3], stored: [W; 4]) -> [W; 4] {
    let Some([of_color, of_alpha]) = write.equations else {
        let encoded = write.format.encode(sources[0]);
        return write.logic.map_or(encoded, |table| from_fn(|index| logic(table, encoded[index], stored[index])));
    };
    let clamp = |value: W| match write.format.format.numeric {
        Numeric::Unorm | Numeric::Srgb => value.fsaturate(),
        Numeric::Snorm => value.fabs().fsaturate().or(value.and(1 << 31)),
        _ => value,
    };
    let [shader, second, constant] = sources.map(|color| color.map(clamp));
    let colors = Colors { shader, second, constant, target: write.format.decode(stored) };
    write
        .format
        .encode(from_fn(|component| colors.blend(if component == ALPHA { of_alpha } else { of_color }, component)))
}

fn logic<W: Word>(table: u8, source: W, target: W) -> W {
    let terms = [source.or(target).not(), source.not().and(target), source.and(target.not()), source.and(target)];
    let chosen = (0..).zip(terms).filter(|(index, _)| table >> index & 1 != 0);
    chosen.fold(source.b32(0), |all, (_, term)| all.or(term))
}

struct Colors<W> {
    shader: [W; 4],
    second: [W; 4],
    constant: [W; 4],
    target: [W; 4],
}

impl<W: Word> Colors<W> {
    fn blend(&self, equation: Equation, component: usize) -> W {
        let [shader, target] = [self.shader[component], self.target[component]];
        let term = |value: W, index: usize| self.scaled(value, equation.factors[index], component);
        match equation.function {
            BlendFunction::Add => term(shader, 0).fadd(term(target, 1), IEEE),
            BlendFunction::Subtract => term(shader, 0).fsub(term(target, 1), IEEE),
            BlendFunction::ReverseSubtract => term(target, 1).fsub(term(shader, 0), IEEE),
            BlendFunction::Min => shader.fmin(target, IEEE),
            BlendFunction::Max => shader.fmax(target, IEEE),
        }
    }

    fn scaled(&self, value: W, factor: Factor, component: usize) -> W {
        let inverse = |number: W| number.b32(1f32.to_bits()).fsub(number, IEEE);
        let component = if factor.is_alpha { ALPHA } else { component };
        let number = match factor.source {
            Source::Zero => return if factor.is_inverse { value } else { value.b32(0) },
            Source::Shader => self.shader[component],
            Source::Second => self.second[component],
            Source::Target => self.target[component],
            Source::Constant => self.constant[component],
            Source::Saturate => self.shader[ALPHA].fmin(inverse(self.target[ALPHA]), IEEE),
        };
        value.fmul(if factor.is_inverse { inverse(number) } else { number }, IEEE)
    }
}
