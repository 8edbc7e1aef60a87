//! Fills the rows of a pixel shader's inputs.

use std::array::from_fn;

use wide::{f32x4, u32x4};

use super::coverage::CoveredQuad;
use super::local::{LocalPrimitive, Points, at_sample};
use super::tile::lanes;
use super::triangle::Triangle;
use crate::guest::launch::Row;
use crate::job::state::Samples;
use crate::{Interface, Interpolation, PrimitiveKind, Quad, StageInput, StageOutput};

/// Where a dword comes from that is the same in all pixels of a primitive.
#[derive(Clone, Copy)]
enum Constant {
    Bits(u32),
    OfVertex { vertex: usize, at: usize },
    OfPrimitive { at: usize },
    IsFront,
    Layer,
}

/// How the inputs of one draw's pixel shader are made. A row is named by its index in the interface.
pub struct Inputs<'d> {
    samples: &'d Samples,
    /// A primitive's dwords. The first fill `constant_rows`, and the rest are three for each of `interpolated`.
    words: Vec<Constant>,
    constant_rows: Vec<usize>,
    /// The rows of the second and the third vertex's weight. One that is not read is the spare row.
    weights: Vec<(Interpolation, [usize; 2])>,
    /// Only a function that has been fitted to Vulkan has these.
    interpolated: Vec<(Interpolation, usize)>,
    others: Vec<(StageInput, usize)>,
    /// Where `FragCoord` is taken.
    position: Interpolation,
}

/// Consecutive quads of one block of rows, which belong to one primitive.
pub struct Span<'s> {
    pub primitive: &'s LocalPrimitive,
    /// The w of the second and the third vertex.
    pub w: [f32; 2],
    /// What [`Inputs::words`] gave.
    pub words: &'s [u32],
    pub quads: &'s [CoveredQuad],
    /// The place of the first in each row.
    pub first: usize,
}

impl Span<'_> {
    #[inline]
    fn cells<'r>(&self, row: &'r mut Row) -> &'r mut [Quad] {
        &mut row.as_chunks_mut().0[self.first..][..self.quads.len()]
    }

    #[inline]
    fn fill(&self, row: &mut Row, value: impl Fn(CoveredQuad) -> Quad) {
        for (cell, &quad) in self.cells(row).iter_mut().zip(self.quads) {
            *cell = value(quad);
        }
    }
}

impl<'d> Inputs<'d> {
    /// `vertex` is the interface of the last shader before the rasterizer.
    pub fn new(
        pixel: &Interface,
        vertex: &Interface,
        kind: PrimitiveKind,
        samples: &'d Samples,
        spare_row: usize,
    ) -> Self {
        let (of_vertex, of_primitive) = vertex.exported();
        let parameter = |parameter, component, vertex: u8| {
            let own = of_primitive.binary_search(&StageOutput::PrimitiveParameter { parameter, component });
            match (own, of_vertex.binary_search(&StageOutput::Parameter { parameter, component })) {
                (Ok(at), _) => Constant::OfPrimitive { at },
                (_, Ok(at)) => Constant::OfVertex { vertex: vertex.into(), at },
                _ => Constant::Bits(pixel.default_of(parameter, component)),
            }
        };
        let is_at_sample = pixel.pixel.at_sample;
        let mut this = Self {
            samples,
            words: Vec::new(),
            constant_rows: Vec::new(),
            weights: Vec::new(),
            interpolated: Vec::new(),
            others: Vec::new(),
            position: if is_at_sample { Interpolation::Sample } else { Interpolation::Center },
        };
        let mut later_words = Vec::new();
        for (row, &input) in pixel.inputs.iter().enumerate() {
            let constant = match input {
                StageInput::PerVertex { parameter: index, component, vertex } => parameter(index, component, vertex),
                StageInput::Flat { parameter: index, component } => parameter(index, component, 0),
                StageInput::FrontFacing => Constant::IsFront,
                StageInput::Layer => Constant::Layer,
                StageInput::Barycentric { interpolation, component } => {
                    if this.weights.last().is_none_or(|&(last, _)| last != interpolation) {
                        this.weights.push((interpolation, [spare_row; 2]));
                    }
                    let last = this.weights.len() - 1;
                    this.weights[last].1[usize::from(component)] = row;
                    continue;
                }
                StageInput::Interpolated { parameter: index, component, interpolation } => {
                    this.interpolated.push((interpolation, row));
                    later_words.extend([0, 1, 2].map(|vertex| parameter(index, component, vertex)));
                    continue;
                }
                StageInput::PointCoord(_) if kind != PrimitiveKind::Points => Constant::Bits(0),
                StageInput::Live
                | StageInput::SampleMask
                | StageInput::SampleIndex
                | StageInput::FragCoord(_)
                | StageInput::PointCoord(_) => {
                    this.others.push((input, row));
                    continue;
                }
                _ => Constant::Bits(0),
            };
            this.words.push(constant);
            this.constant_rows.push(row);
        }
        this.words.extend(later_words);
        this
    }

    /// The dwords that all pixels of a primitive need.
    pub fn words(&self, triangle: &Triangle, is_front: bool) -> impl Iterator<Item = u32> {
        self.words.iter().map(move |&word| match word {
            Constant::Bits(bits) => bits,
            Constant::OfVertex { vertex, at } => triangle.corners[vertex][at],
            Constant::OfPrimitive { at } => triangle.own[at],
            Constant::IsFront => is_front.into(),
            Constant::Layer => triangle.layer(),
        })
    }

    /// Fills the rows that are the same for all of a primitive.
    pub fn fill_constants(&self, span: &Span, block: &mut [Row]) {
        for (&row, &word) in self.constant_rows.iter().zip(span.words) {
            span.cells(&mut block[row]).fill([word; 4]);
        }
    }

    /// Fills the others.
    pub fn fill_varying(&self, span: &Span, block: &mut [Row]) {
        let primitive = span.primitive;
        for &(interpolation, rows) in &self.weights {
            let [second, third] = block.get_disjoint_mut(rows).expect("a pair of weights has two rows");
            let cells = span.cells(second).iter_mut().zip(span.cells(third)).zip(span.quads);
            // The commonest case has a loop of its own, in which the planes stay in registers.
            if interpolation == Interpolation::Center {
                let primitive = *primitive;
                for ((second, third), quad) in cells {
                    [*second, *third] = bytemuck::cast(primitive.perspective_weights(primitive.centres(quad.place)));
                }
            } else {
                for ((second, third), &quad) in cells {
                    [*second, *third] = bytemuck::cast(self.weights(span, quad, interpolation));
                }
            }
        }
        let values = span.words[self.constant_rows.len()..].as_chunks().0;
        for (&(interpolation, row), values) in self.interpolated.iter().zip(values) {
            // This is the sum that the guest spelled out.
            let [first, second, third] = values.map(f32::from_bits);
            span.fill(&mut block[row], |quad| {
                let [i, j] = self.weights(span, quad, interpolation).map(f32x4::to_array);
                from_fn(|lane| libm::fmaf(third - first, j[lane], libm::fmaf(second - first, i[lane], first)).to_bits())
            });
        }
        let position = |quad| self.points(primitive, quad, self.position);
        for &(input, row) in &self.others {
            let row = &mut block[row];
            match input {
                StageInput::Live => span.fill(row, |quad| (lanes(quad.pixels()) & u32x4::splat(1)).to_array()),
                StageInput::SampleMask => span.fill(row, |quad| from_fn(|pixel| quad.samples(pixel))),
                StageInput::SampleIndex => span.fill(row, |quad| [quad.sample.into(); 4]),
                StageInput::FragCoord(axis @ (0 | 1)) => {
                    let axis = usize::from(axis);
                    span.fill(row, |quad| bytemuck::cast(position(quad)[axis] + primitive.origin[axis]));
                }
                StageInput::FragCoord(2) => span.fill(row, |quad| bytemuck::cast(primitive.depth.at(position(quad)))),
                StageInput::FragCoord(_) => span.fill(row, |quad| bytemuck::cast(primitive.over_w.at(position(quad)))),
                StageInput::PointCoord(axis) => span.fill(row, |quad| {
                    bytemuck::cast(self.weights(span, quad, Interpolation::Center)[usize::from(axis)] + 0.5)
                }),
                _ => unreachable!("`new` lists no other input"),
            }
        }
    }

    #[inline(always)]
    fn weights(&self, span: &Span, quad: CoveredQuad, interpolation: Interpolation) -> [f32x4; 2] {
        let points = self.points(span.primitive, quad, interpolation);
        let [second, third] = &span.primitive.weights;
        if interpolation.is_linear() {
            return [second.at(points) * span.w[0], third.at(points) * span.w[1]];
        }
        span.primitive.perspective_weights(points)
    }

    /// Where in each of a quad's pixels a value is taken.
    #[inline(always)]
    fn points(&self, primitive: &LocalPrimitive, quad: CoveredQuad, interpolation: Interpolation) -> Points {
        let centres = primitive.centres(quad.place);
        match interpolation {
            Interpolation::Center | Interpolation::LinearCenter => centres,
            _ if self.samples.count() == 1 => centres,
            _ => self.off_centre(centres, quad, interpolation),
        }
    }

    fn off_centre(&self, centres: Points, quad: CoveredQuad, interpolation: Interpolation) -> Points {
        let locations = &self.samples.locations;
        if matches!(interpolation, Interpolation::Sample | Interpolation::LinearSample) {
            return at_sample(centres, locations[usize::from(quad.sample)]);
        }
        // The centroid is the centre of a pixel that is covered wholly or not at all, and else its first covered sample.
        let centroids: [_; 4] = from_fn(|pixel| {
            let covered = quad.samples(pixel);
            let is_partial = covered != 0 && covered.count_ones() != self.samples.count();
            if is_partial { locations[covered.trailing_zeros() as usize] } else { [0, 0] }
        });
        from_fn(|axis| centres[axis] + f32x4::new(centroids.map(|location| f32::from(location[axis]) / 16.0)))
    }
}
