//! Fills the rows of a pixel shader's inputs.

use std::array::from_fn;

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, u32x8};

use super::local::{LocalPrimitive, at_sample};
use super::span::{Packed, Points, fill, lanes};
use super::triangle::Triangle;
use crate::api::Blocks;
use crate::guest::launch::Row;
use crate::job::state::Samples;
use crate::{Interface, Interpolation, PrimitiveKind, Quad, StageInput, StageOutput};

/// `StageInput::Live` is the first input.
const LIVE_ROW: usize = 0;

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
    /// A primitive's dwords. The first fill `constant_rows`. The rest are three for each `StageInput::Interpolated`, which
    /// only a function that has been fitted to Vulkan has.
    words: Vec<Constant>,
    constant_rows: Vec<usize>,
    /// The rows of the two weights, and of x and y, that are taken at the centre. One that is not read is the spare row.
    centre_weights: Option<[usize; 2]>,
    centre_position: Option<[usize; 2]>,
    others: Vec<(StageInput, usize)>,
    /// Where `FragCoord` is taken.
    position: Interpolation,
}

/// A primitive whose inputs are being filled in.
pub struct Filling<'f> {
    pub primitive: &'f LocalPrimitive,
    /// The w of the second and the third vertex.
    pub w: [f32; 2],
    /// What [`Inputs::words`] gave.
    pub words: &'f [u32],
}

/// A bit for each covered sample of one pixel of a span.
fn samples_of(covered: &[u64], pixel: usize) -> u32 {
    (0..).zip(covered).fold(0, |all, (sample, mask)| all | (mask >> pixel & 1) << sample) as u32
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
            centre_weights: None,
            centre_position: None,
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
                StageInput::Live => continue,
                StageInput::Barycentric { interpolation: Interpolation::Center, component } => {
                    this.centre_weights.get_or_insert([spare_row; 2])[usize::from(component)] = row;
                    continue;
                }
                StageInput::FragCoord(axis @ (0 | 1)) if !is_at_sample => {
                    this.centre_position.get_or_insert([spare_row; 2])[usize::from(axis)] = row;
                    continue;
                }
                StageInput::Interpolated { parameter: index, component, .. } => {
                    this.others.push((input, row));
                    later_words.extend([0, 1, 2].map(|vertex| parameter(index, component, vertex)));
                    continue;
                }
                StageInput::PointCoord(_) if kind != PrimitiveKind::Points => Constant::Bits(0),
                StageInput::Barycentric { .. }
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

    /// Fills the rows that are the same for all of a primitive, from one quad to the end of a block.
    #[inline(always)]
    pub fn fill_constants<S: Simd>(&self, simd: S, words: &[u32], block: &mut [Row], first: usize) {
        for (&row, &word) in self.constant_rows.iter().zip(words) {
            let word = u32x8::splat(simd, word);
            match first {
                0 => fill(
                    [block[row].as_chunks_mut().0],
                    #[inline(always)]
                    |_| [word],
                ),
                _ => fill(
                    [&mut block[row].as_chunks_mut().0[first..]],
                    #[inline(always)]
                    |_| [word],
                ),
            }
        }
    }

    /// Fills the row that says which pixels of a block are no helpers.
    #[inline(always)]
    pub fn fill_live<S: Simd>(simd: S, block: &mut [Row], live: u64) {
        let (one, zero) = (u32x8::splat(simd, 1), u32x8::splat(simd, 0));
        match live {
            u64::MAX => block[LIVE_ROW] = [1; 64],
            _ => fill(
                [block[LIVE_ROW].as_chunks_mut().0],
                #[inline(always)]
                |pair| [lanes(simd, live, pair).select(one, zero)],
            ),
        }
    }

    /// Fills the other rows, for some spans of one primitive.
    #[inline(always)]
    pub fn fill_varying<S: Simd, const N: usize>(
        &self,
        simd: S,
        filling: &Filling,
        spans: &[Packed<N>],
        blocks: &mut Blocks,
    ) {
        // The commonest inputs have loops of their own, in which the planes stay in registers.
        let primitive = *filling.primitive;
        if let Some(rows) = self.centre_weights {
            for packed in spans {
                let mut centres = primitive.centres(simd, packed.span.place);
                fill(
                    two_runs(blocks, packed, rows),
                    #[inline(always)]
                    |_| {
                        let [second, third] = primitive.perspective_weights(centres.next());
                        [second.bitcast::<u32x8<S>>(), third.bitcast()]
                    },
                );
            }
        }
        if let Some(rows) = self.centre_position {
            for packed in spans {
                let mut centres = primitive.centres(simd, packed.span.place);
                fill(
                    two_runs(blocks, packed, rows),
                    #[inline(always)]
                    |_| {
                        let [x, y] = centres.next();
                        [(x + primitive.origin[0]).bitcast::<u32x8<S>>(), (y + primitive.origin[1]).bitcast()]
                    },
                );
            }
        }
        for packed in spans.iter().filter(|_| !self.others.is_empty()) {
            self.fill_others(simd, filling, packed, blocks.block(packed.block));
        }
    }

    #[inline(always)]
    fn fill_others<S: Simd, const N: usize>(&self, simd: S, filling: &Filling, packed: &Packed<N>, block: &mut [Row]) {
        let primitive = filling.primitive;
        let mut values = filling.words[self.constant_rows.len()..].as_chunks::<3>().0.iter();
        for &(input, row) in &self.others {
            let vertices = if matches!(input, StageInput::Interpolated { .. }) { values.next() } else { None };
            let interpolation = match input {
                StageInput::Barycentric { interpolation, .. } | StageInput::Interpolated { interpolation, .. } => {
                    interpolation
                }
                StageInput::FragCoord(_) => self.position,
                _ => Interpolation::Center,
            };
            let mut centres = primitive.centres(simd, packed.span.place);
            fill(
                [&mut block[row].as_chunks_mut().0[packed.cells()]],
                #[inline(always)]
                |pair| {
                    let points = self.points(simd, packed, (centres.next(), pair), interpolation);
                    let weights = match interpolation.is_linear() {
                        true => [
                            primitive.weights[0].at(points) * filling.w[0],
                            primitive.weights[1].at(points) * filling.w[1],
                        ],
                        false => primitive.perspective_weights(points),
                    };
                    let floats = match (input, vertices) {
                        (StageInput::SampleMask, _) => {
                            return [u32x8::load_array(
                                simd,
                                from_fn(|lane| samples_of(&packed.span.covered, 8 * pair + lane)),
                            )];
                        }
                        (StageInput::SampleIndex, _) => return [u32x8::splat(simd, packed.sample as u32)],
                        (StageInput::Barycentric { component, .. }, _) => weights[usize::from(component)],
                        (StageInput::FragCoord(axis @ (0 | 1)), _) => {
                            points[usize::from(axis)] + primitive.origin[usize::from(axis)]
                        }
                        (StageInput::FragCoord(2), _) => primitive.depth.at(points),
                        (StageInput::FragCoord(_), _) => primitive.over_w.at(points),
                        (StageInput::PointCoord(axis), _) => weights[usize::from(axis)] + 0.5,
                        (_, Some(vertices)) => {
                            f32x8::load_array(simd, interpolate(vertices, weights[0].to_array(), weights[1].to_array()))
                        }
                        _ => unreachable!("`new` lists no other input"),
                    };
                    [floats.bitcast::<u32x8<S>>()]
                },
            );
        }
    }

    /// Where a value is taken in each pixel of a pair, given their centres and its number.
    #[inline(always)]
    fn points<S: Simd, const N: usize>(
        &self,
        simd: S,
        packed: &Packed<N>,
        (centres, pair): (Points<S>, usize),
        interpolation: Interpolation,
    ) -> Points<S> {
        match interpolation {
            Interpolation::Center | Interpolation::LinearCenter => centres,
            _ if self.samples.count() == 1 => centres,
            Interpolation::Sample | Interpolation::LinearSample => {
                at_sample(centres, self.samples.locations[packed.sample])
            }
            _ => {
                let [x, y] = self.centroids(&packed.span.covered, pair);
                [centres[0] + f32x8::load_array(simd, x), centres[1] + f32x8::load_array(simd, y)]
            }
        }
    }

    /// How far from their centres the centroids of a pair are. That is the centre of a pixel that is covered wholly or not
    /// at all, and else its first covered sample.
    fn centroids(&self, masks: &[u64], pair: usize) -> [[f32; 8]; 2] {
        let locations: [_; 8] = from_fn(|lane| {
            let covered = samples_of(masks, 8 * pair + lane);
            let is_partial = covered != 0 && covered.count_ones() != self.samples.count();
            if is_partial { self.samples.locations[covered.trailing_zeros() as usize] } else { [0, 0] }
        });
        from_fn(|axis| locations.map(|location| f32::from(location[axis]) / 16.0))
    }
}

/// A span's quads in two rows.
#[inline(always)]
fn two_runs<'b, const N: usize>(blocks: &'b mut Blocks, packed: &Packed<N>, rows: [usize; 2]) -> [&'b mut [Quad]; 2] {
    let [first, second] = blocks.block(packed.block).get_disjoint_mut(rows).expect("the two rows differ");
    [&mut first.as_chunks_mut().0[packed.cells()], &mut second.as_chunks_mut().0[packed.cells()]]
}

/// The sum that the guest spelled out.
fn interpolate(vertices: &[u32; 3], i: [f32; 8], j: [f32; 8]) -> [f32; 8] {
    let [first, second, third] = vertices.map(f32::from_bits);
    from_fn(|lane| libm::fmaf(third - first, j[lane], libm::fmaf(second - first, i[lane], first)))
}
