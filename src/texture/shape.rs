//! An instruction's `DIM` says how many address registers it reads, and the T#'s type what they mean.

use serde::{Deserialize, Serialize};

use super::ImageWork;
use crate::ir::Word;
use crate::ir::image::ImageAccess;
use crate::isa::Dim;

impl<W: Word> ImageWork<W> {
    /// The same op, as if its `DIM` were this type of image. Coordinates keep their order, and those that the
    /// instruction lacks are zero. A sample's index and a level keep their meaning wherever they come.
    pub fn addressed_as(mut self, image_type: Dim) -> Self {
        let dim = self.access.dim;
        if dim == image_type {
            return self;
        }
        let zero = self.zero();
        let given = self.operands.coordinates;
        let place = |axis: usize| if axis < dim.place_coordinates() { given[axis] } else { zero };
        let count = image_type.place_coordinates();
        let mut coordinates = std::array::from_fn(|axis| if axis < count { place(axis) } else { zero });
        if dim.is_multisampled() && image_type.is_multisampled() {
            coordinates[count] = given[dim.place_coordinates()];
        }
        // Without a sampler, a plane has the one slice 0. Any other is as far outside it as the largest x.
        if !self.access.has_sampler() && matches!(image_type, Dim::D2 | Dim::D2Msaa) {
            coordinates[0] = place(2).eq(0).select(coordinates[0], u32::MAX);
        }
        self.operands.coordinates = coordinates;
        self.access = ImageAccess { dim: image_type, ..self.access };
        self
    }
}

/// A set of types of image, with a bit for each `Dim`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageTypes(pub u8);

impl ImageTypes {
    pub fn of(types: &[Dim]) -> Self {
        Self(types.iter().fold(0, |set, &dim| set | 1 << dim as u8))
    }

    /// The types on which an op does just what its `DIM` says, if it is given their first slice or all of them.
    pub fn suiting(dim: Dim, has_sampler: bool) -> Self {
        Self::of(match dim {
            Dim::D1 => &[Dim::D1, Dim::D1Array],
            Dim::D1Array => &[Dim::D1Array],
            Dim::D2 | Dim::D2Array | Dim::Cube if !has_sampler => &[Dim::D2, Dim::D2Array, Dim::Cube],
            Dim::D2 | Dim::D2Array => &[Dim::D2, Dim::D2Array],
            Dim::Cube => &[Dim::Cube],
            Dim::D3 => &[Dim::D3],
            Dim::D2Msaa | Dim::D2MsaaArray => &[Dim::D2Msaa, Dim::D2MsaaArray],
        })
    }

    pub fn contains(self, dim: Dim) -> bool {
        self.0 >> dim as u8 & 1 != 0
    }
}
