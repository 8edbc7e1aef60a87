//! The level of detail, and the levels that it selects.

use std::array::from_fn;

use super::wrap::{clamp, round, to_integer};
use super::{ImageTypes, ImageWork, SAMPLING, cube};
use crate::ir::attr::Round;
use crate::ir::expand::formats::{choose, to_float};
use crate::ir::image::{Action, Lod};
use crate::ir::{Op, Word};
use crate::isa::{Dim, s_sharp, t_sharp};

/// What the gradients and the sampler make of a sample's size.
pub struct Detail<W> {
    /// With the biases, and counted from the view's first level.
    pub unclamped: W,
    /// Within the instruction's and the sampler's limits; never negative or NaN.
    pub asked: W,
    /// Within the image's limit too.
    pub lod: W,
    /// How many samples an anisotropic filter takes, and the gradient that they are spread along.
    pub anisotropy: Option<(W, [W; 3])>,
}

/// The image's levels that a sample blends.
pub struct Mips<W> {
    pub first: W,
    pub second: W,
    /// The weight of the second.
    pub fraction: W,
}

impl<W: Word> ImageWork<W> {
    pub fn is_unnormalized(&self) -> W {
        let forced = self.zero().bool(self.access.unnormalized);
        if self.access.unnormalized { forced } else { self.sampler.flag(s_sharp::UNNORMALIZED) }
    }

    /// Whether the filter may take several samples.
    pub fn is_anisotropic(&self) -> W {
        let has_slopes = self.zero().bool(matches!(self.access.lod, Lod::Gradients | Lod::Quad));
        let asks = || self.sampler.field(s_sharp::MIN_FILTER).bit(1).and(self.sampler.flag(s_sharp::MAX_ANISOTROPY));
        choose(has_slopes, asks, || has_slopes)
    }

    /// The horizontal and the vertical gradient of the coordinates. A cube's are those on this lane's face.
    pub fn gradients(&self) -> [[W; 3]; 2] {
        let mut slopes = self.operands.slopes;
        if self.access.lod == Lod::Gradients {
            return [slopes[0], slopes[1]];
        }
        if self.access.dim == Dim::Cube && !self.access.direction {
            let (own_face, _) = cube::face_and_layer(self.operands.coordinates[2]);
            slopes = slopes.map(|[s, t, face]| {
                let direction = cube::direction(cube::face_and_layer(face).0, cube::point(s, t));
                let [s, t, m] = cube::project(own_face, direction);
                let width = m.fabs().fmul(2.0, SAMPLING);
                [s.fdiv(width, SAMPLING), t.fdiv(width, SAMPLING), self.zero()]
            });
        }
        [1, 2].map(|corner| from_fn(|axis| slopes[corner][axis].fsub(slopes[0][axis], SAMPLING)))
    }

    /// An op whose level comes from the quad, as one with gradients. A bias scales those by its power of two.
    pub fn with_gradients(mut self) -> Self {
        let mut gradients = self.gradients();
        if self.access.bias {
            let scale = self.operands.bias.float_op(Op::FExp2, SAMPLING);
            gradients = gradients.map(|gradient| gradient.map(|slope| slope.fmul(scale, SAMPLING)));
        }
        self.operands.slopes[..2].copy_from_slice(&gradients);
        self.access.lod = Lod::Gradients;
        self.access.bias = false;
        self
    }

    /// `is_anisotropic` says whether to allow for several samples.
    pub fn detail(&self, is_anisotropic: W) -> Detail<W> {
        let (lod, anisotropy) = match self.access.lod {
            Lod::Zero | Lod::Level => (if self.access.clamp { self.zero() } else { self.operands.level }, None),
            Lod::Gradients | Lod::Quad => self.footprint(is_anisotropic),
        };
        self.detail_at(lod, anisotropy)
    }

    /// The same from the level of detail before any bias or limit.
    pub fn detail_at(&self, mut lod: W, anisotropy: Option<(W, [W; 3])>) -> Detail<W> {
        let access = self.access;
        let zero = self.zero();
        for bias in [self.operands.bias, self.sampler.lod_bias()] {
            if bias.bits() != Some(0) {
                lod = lod.fadd(bias, SAMPLING);
            }
        }
        let raise = |lod: W, least: W| least.flt(lod, SAMPLING).select(lod, least);
        let [least, most] = [s_sharp::MIN_LOD, s_sharp::MAX_LOD].map(|field| self.sampler.fixed_point(field));
        let asked = clamp(if access.clamp { raise(lod, self.operands.level) } else { lod }, least, most);
        let image_least = self.image.fixed_point(t_sharp::MIN_LOD).fsub(to_float(self.image.levels()[0]), SAMPLING);
        let clamped = choose(zero.flt(image_least, SAMPLING), || raise(asked, image_least), || asked);
        Detail { unclamped: lod, asked, lod: clamped, anisotropy }
    }

    /// Whether a pixel spans more than a texel. It is given only if the other lanes are known to sample as they would at a
    /// level of detail of 0, and if there are levels to choose from.
    pub fn minifies(&self) -> Option<W> {
        let access = self.access;
        let has_slopes = matches!(access.lod, Lod::Gradients | Lod::Quad) && !access.bias && !access.clamp;
        let is_zero = |word: W| word.bits() == Some(0);
        let is_raised = self.zero().flt(self.sampler.lod_bias(), SAMPLING);
        let is_isotropic = is_zero(self.sampler.field(s_sharp::MAX_ANISOTROPY));
        (has_slopes && is_isotropic && is_zero(is_raised) && is_zero(self.has_fixed_level())).then(|| {
            let [across, down] = self.squared_lengths(self.gradients());
            let major = across.flt(down, SAMPLING).select(down, across);
            major.b32(1f32.to_bits()).flt(major, SAMPLING)
        })
    }

    /// The squares of the gradients' lengths, in texels of the view's first level.
    fn squared_lengths(&self, gradients: [[W; 3]; 2]) -> [W; 2] {
        let size = self.image.size(self.image.levels()[0]);
        gradients.map(|gradient| {
            let texels = (0..self.access.axes()).map(|axis| {
                choose(
                    self.is_unnormalized(),
                    || gradient[axis],
                    || gradient[axis].fmul(to_float(size[axis]), SAMPLING),
                )
            });
            let squares = texels.map(|texels| texels.fmul(texels, SAMPLING));
            squares.reduce(|sum, square| sum.fadd(square, SAMPLING)).unwrap_or(self.zero())
        })
    }

    fn footprint(&self, is_anisotropic: W) -> (W, Option<(W, [W; 3])>) {
        let gradients = self.gradients();
        let [across, down] = self.squared_lengths(gradients);
        let is_down = across.flt(down, SAMPLING);
        let major = is_down.select(down, across);
        let minor = is_down.select(across, down);
        // A query gives its level unclamped, so there no gradient at all has to give minus infinity.
        let logarithm = |square: W| match self.access.action {
            Action::QueryLod => square.float_op(Op::FLog2, SAMPLING).fmul(0.5, SAMPLING),
            _ => log2_of_root(square),
        };
        if is_anisotropic.bits() == Some(0) {
            return (logarithm(major), None);
        }
        let one = major.b32(1f32.to_bits());
        let most = to_float(major.b32(1).shl(self.sampler.field(s_sharp::MAX_ANISOTROPY).umin(4)));
        // A footprint of less than a texel needs no more samples than it is long.
        let ratio = major.fdiv(minor.fmax(one, SAMPLING), SAMPLING).float_op(Op::FSqrt, SAMPLING);
        let ratio = clamp(ratio, one, is_anisotropic.select(most, one));
        let along = from_fn(|axis| is_down.select(gradients[1][axis], gradients[0][axis]));
        (
            logarithm(major.fdiv(ratio.fmul(ratio, SAMPLING), SAMPLING)),
            Some((to_integer(round(ratio, Round::Up)), along)),
        )
    }

    fn has_fixed_level(&self) -> W {
        let [base, last] = self.image.levels();
        self.sampler.field(s_sharp::MIP_FILTER).eq(0).or(base.eq(last))
    }

    /// `blends` says whether a linear mip filter may take two levels.
    pub fn mips(&self, lod: W, blends: W) -> Mips<W> {
        let [base, last] = self.image.levels();
        let zero = self.zero();
        let lod = choose(self.has_fixed_level(), || zero, || lod.umin(to_float(last.sub(base))));
        let blends = blends.and(self.sampler.field(s_sharp::MIP_FILTER).ugt(1));
        let floor = round(choose(blends, || lod, || lod.fadd(0.5, SAMPLING)), Round::Down);
        self.mips_from(to_integer(floor).add(base), choose(blends, || lod.fsub(floor, SAMPLING), || zero))
    }

    pub fn mips_from(&self, first: W, fraction: W) -> Mips<W> {
        let last = self.image.levels()[1];
        // The minimum changes nothing, but shows that the level is a small number.
        let first = first.umin(last);
        Mips { first, second: first.add(1).umin(last), fraction }
    }

    /// The meaning of `Action::QueryLod`, for an op that is `addressed_as` its image. Levels count from the view's first.
    pub fn query_lod(&self) -> [W; 4] {
        let zero = self.zero();
        let base = self.image.levels()[0];
        let detail = self.detail(self.is_anisotropic());
        let mips = self.mips(detail.lod, zero.bool(true));
        let level = to_float(mips.first.sub(base)).fadd(mips.fraction, SAMPLING);
        let warns =
            detail.asked.fadd(to_float(base), SAMPLING).flt(self.image.fixed_point(t_sharp::MIN_LOD_WARNING), SAMPLING);
        [level, detail.unclamped, warns.to_b32(), zero].map(|result| self.image.exists().select(result, 0))
    }

    /// The same for an image of any type.
    pub fn query_lod_of_any_type(&self) -> [W; 4] {
        let others: [&[Dim]; 3] = [&[Dim::D1, Dim::D1Array], &[Dim::D3], &[Dim::Cube]];
        let mut results = self.addressed_as(Dim::D2).query_lod();
        for types in others {
            let applies = self.image.is_among(ImageTypes::of(types));
            let own = self.addressed_as(types[0]).query_lod();
            results = from_fn(|index| applies.select(own[index], results[index]));
        }
        results
    }
}

/// `log2(sqrt(square))` within 2^-17, and exactly for a power of two. It stays between -64 and 64, and a NaN counts as 0.
///
/// Every texel's address waits for this, so it is made of few steps that wait for each other. A float's bits are already
/// its logarithm at each power of two, and a straight line in between. A polynomial adds the curve.
fn log2_of_root<W: Word>(square: W) -> W {
    /// A minimax fit of `(log2(1 + x) - x) / (x - x²)` from 0 to 1.
    const CURVE: [f64; 5] = [0.44254492, -0.27560003, 0.18194792, -0.095955206, 0.025840901];
    const ONE: u32 = 1f32.to_bits();
    let square = square.b32(0).flt(square, SAMPLING).select(square, 0);
    let line = to_float(square.sub(ONE)).fmul(0.5 / f64::from(1 << 23), SAMPLING);
    let x = square.and((1 << 23) - 1).or(ONE).fsub(1.0, SAMPLING);
    let squared = x.fmul(x, SAMPLING);
    let [a, b, c, d, e] = CURVE.map(|coefficient| x.b32((0.5 * coefficient as f32).to_bits()));
    let upper = squared.fma(e, x.fma(d, c, SAMPLING), SAMPLING);
    let curve = squared.fma(upper, x.fma(b, a, SAMPLING), SAMPLING);
    x.fsub(squared, SAMPLING).fma(curve, line, SAMPLING)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Known, Type};

    #[test]
    fn the_level_is_close_to_the_logarithm() {
        let level =
            |square: f32| f32::from_bits(log2_of_root(Known::new(Type::B32, square.to_bits().into())).bits as u32);
        for square in (f32::MIN_POSITIVE.to_bits()..f32::MAX.to_bits()).step_by(50_021).map(f32::from_bits) {
            assert!((f64::from(level(square)) - 0.5 * f64::from(square).log2()).abs() < 2f64.powi(-17), "{square:e}");
        }
        assert_eq!([0.25, 1.0, 2.0, 4096.0].map(level), [-1.0, 0.0, 0.5, 6.0]);
        assert_eq!([0.0, f32::NAN, -f32::NAN, f32::INFINITY].map(level), [-63.5, -63.5, -63.5, 64.0]);
    }
}
