//! The attribute and the operands of `image_read`, `image_store` and `image_atomic`.
//!
//! Operands are 32-bit words in the order of [`ImageOperands`], after the mask. The result is a tuple of four
//! components, or of an atomic's old dwords, and may be anything outside the mask.

use std::ops::Range;

use smallvec::SmallVec;

use super::Op;
use super::attr::{AtomicOp, AttrField, named};
use crate::isa::Dim;

/// Where the T# and the S# are among the operands.
pub const IMAGE_WORDS: Range<usize> = 1..9;
pub const SAMPLER_WORDS: Range<usize> = 9..13;

/// The most operands that an image op for the CPU has.
pub const MOST_OPERANDS: usize = 32;

pub const FIELDS: &[AttrField] = &[
    AttrField::new("action", 0, 3, Action::NAMES),
    AttrField::new("dim", 3, 3, &["1d", "2d", "3d", "cube", "1d_array", "2d_array", "2d_msaa", "2d_msaa_array"]),
    AttrField::new("lod", 6, 2, Lod::NAMES),
    AttrField::new("component", 8, 2, &[]),
    AttrField::new("atomic", 10, 5, AtomicOp::NAMES),
    AttrField::new("offset", 15, 1, &["", "offset"]),
    AttrField::new("bias", 16, 1, &["", "bias"]),
    AttrField::new("compare", 17, 1, &["", "compare"]),
    AttrField::new("clamp", 18, 1, &["", "clamp"]),
    AttrField::new("unnormalized", 19, 1, &["", "unnormalized"]),
    AttrField::new("packed", 20, 1, &["", "packed"]),
    AttrField::new("signed", 21, 1, &["", "signed"]),
    AttrField::new("d16", 22, 1, &["", "d16"]),
    AttrField::new("wide", 23, 1, &["", "wide"]),
    AttrField::new("coherent", 24, 1, &["", "coherent"]),
    AttrField::new("bound", 25, 1, &["", "bound"]),
    AttrField::new("direction", 26, 1, &["", "direction"]),
];

named! {
    Action {
        Load "load",
        Store "store",
        Atomic "atomic",
        Sample "sample",
        /// One component of each texel in the bilinear footprint.
        Gather "gather",
        /// Reads no texel. It gives the level that would be sampled, the level of detail before any clamp, and 1 if
        /// that is below the T#'s `MIN_LOD_WARNING`.
        QueryLod "query_lod",
    }
}

named! {
    /// Where the level of detail comes from.
    Lod {
        Zero "",
        /// An integer without a sampler, and a float with one.
        Level "level",
        Gradients "gradients",
        /// The coordinates of the quad's first three lanes.
        Quad "quad",
    }
}

/// The `quad_shuffle` indices that give `Lod::Quad` its top left, top right and bottom left lanes.
pub const QUAD_CORNERS: [u32; 3] = [0x00, 0x55, 0xaa];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ImageAccess {
    pub action: Action,
    /// The instruction's `DIM`, and once the op is bound the type of its image.
    pub dim: Dim,
    pub lod: Lod,
    /// Which one a gather takes.
    pub component: u32,
    pub atomic: AtomicOp,
    pub offset: bool,
    pub bias: bool,
    pub compare: bool,
    pub clamp: bool,
    /// Coordinates count texels, whatever the sampler says.
    pub unnormalized: bool,
    /// The components are the element's own dwords.
    pub packed: bool,
    /// A packed element of 8 or 16 bits is sign-extended.
    pub signed: bool,
    /// Each component is 16 bits, in the low half of its word.
    pub d16: bool,
    /// The atomic has 64 bits.
    pub wide: bool,
    pub coherent: bool,
    /// It is for Vulkan: see `interface::views::BoundTo`.
    pub bound: bool,
    /// It is bound, and a cube's coordinates are a direction and a layer. Its gradients are the direction's.
    pub direction: bool,
}

impl ImageAccess {
    pub fn new(action: Action, dim: Dim) -> Self {
        Self { action, dim, ..Self::from_attr(0) }
    }

    pub fn from_attr(attr: u32) -> Self {
        let field = |index: usize| FIELDS[index].get(attr);
        let [offset, bias, compare, clamp, unnormalized, packed, signed, d16, wide, coherent, bound, direction] =
            std::array::from_fn(|index| field(5 + index) != 0);
        Self {
            action: Action::from_bits(field(0)),
            dim: Dim::ALL[field(1) as usize],
            lod: Lod::from_bits(field(2)),
            component: field(3),
            atomic: AtomicOp::from_bits(field(4)),
            offset,
            bias,
            compare,
            clamp,
            unnormalized,
            packed,
            signed,
            d16,
            wide,
            coherent,
            bound,
            direction,
        }
    }

    pub fn attr(self) -> u32 {
        let Self { offset, bias, compare, clamp, unnormalized, packed, signed, d16, wide, coherent, .. } = self;
        let numbers = [self.action as u32, self.dim as u32, self.lod as u32, self.component, self.atomic as u32];
        let flags = [
            offset,
            bias,
            compare,
            clamp,
            unnormalized,
            packed,
            signed,
            d16,
            wide,
            coherent,
            self.bound,
            self.direction,
        ]
        .map(u32::from);
        FIELDS.iter().zip(numbers.into_iter().chain(flags)).map(|(field, value)| value << field.shift).sum()
    }

    pub fn op(self) -> Op {
        match self.action {
            Action::Store => Op::ImageStore,
            Action::Atomic => Op::ImageAtomic,
            _ => Op::ImageRead,
        }
    }

    pub fn has_sampler(self) -> bool {
        matches!(self.action, Action::Sample | Action::Gather | Action::QueryLod)
    }

    /// Whether it filters over an area that gradients give.
    pub fn has_footprint(self) -> bool {
        self.action == Action::Sample && matches!(self.lod, Lod::Gradients | Lod::Quad)
    }

    /// How many of the coordinates run along the image: 1 to 3.
    pub fn axes(self) -> usize {
        self.dim.gradient_components().into()
    }

    /// How many of `ImageOperands::coordinates` it has.
    pub fn coordinates(self) -> usize {
        usize::from(self.dim.coordinates()) + usize::from(self.direction)
    }

    /// How many words each of `ImageOperands::slopes` has.
    pub fn slope_words(self) -> [usize; 3] {
        match self.lod {
            Lod::Gradients if self.direction => [3, 3, 0],
            Lod::Gradients => [self.axes(), self.axes(), 0],
            // What is a layer to the instruction may be an axis to the image.
            Lod::Quad => [self.dim.place_coordinates(); 3],
            _ => [0; 3],
        }
    }
}

impl Op {
    pub fn is_image(self) -> bool {
        matches!(self, Self::ImageRead | Self::ImageSample | Self::ImageStore | Self::ImageAtomic)
    }
}

/// An image op's operands by name. Those that its attribute does not ask for are zero.
#[derive(Clone, Copy)]
pub struct ImageOperands<W> {
    pub mask: W,
    pub image: [W; 8],
    pub sampler: [W; 4],
    /// The address of the border colour table, low half first.
    pub border_table: [W; 2],
    /// Six signed bits for each axis, in its own byte.
    pub offset: W,
    pub bias: W,
    pub comparand: W,
    /// The horizontal and the vertical gradient, or the coordinates at the three `QUAD_CORNERS`.
    pub slopes: [[W; 3]; 3],
    /// Floats with a sampler and integers without, in the guest's order.
    pub coordinates: [W; 4],
    /// The level, or the least level of detail.
    pub level: W,
    /// A store's components, or the halves of an atomic's `c` and `d`.
    pub data: [W; 4],
    pub binding: [W; 4],
}

impl<W: Copy> ImageOperands<W> {
    pub fn new(mask: W, zero: W) -> Self {
        Self {
            mask,
            image: [zero; 8],
            sampler: [zero; 4],
            border_table: [zero; 2],
            offset: zero,
            bias: zero,
            comparand: zero,
            slopes: [[zero; 3]; 3],
            coordinates: [zero; 4],
            level: zero,
            data: [zero; 4],
            binding: [zero; 4],
        }
    }

    /// From an instruction's operands, in order.
    pub fn parse(access: ImageAccess, zero: W, mut args: impl Iterator<Item = W>) -> Self {
        let mut operands = Self::new(zero, zero);
        operands.visit(access, |operand| *operand = args.next().unwrap_or(zero));
        operands
    }

    pub fn list(mut self, access: ImageAccess) -> SmallVec<[W; MOST_OPERANDS]> {
        let mut list = SmallVec::new();
        self.visit(access, |operand| list.push(*operand));
        list
    }

    fn visit(&mut self, access: ImageAccess, mut visitor: impl FnMut(&mut W)) {
        let mut group = |is_present: bool, words: &mut [W]| {
            if is_present {
                for word in words {
                    visitor(word);
                }
            }
        };
        group(true, std::slice::from_mut(&mut self.mask));
        group(true, &mut self.image);
        group(access.has_sampler(), &mut self.sampler);
        group(access.has_sampler(), &mut self.border_table);
        group(access.offset, std::slice::from_mut(&mut self.offset));
        group(access.bias, std::slice::from_mut(&mut self.bias));
        group(access.compare, std::slice::from_mut(&mut self.comparand));
        for (slope, words) in self.slopes.iter_mut().zip(access.slope_words()) {
            group(true, &mut slope[..words]);
        }
        group(true, &mut self.coordinates[..access.coordinates()]);
        group(access.lod == Lod::Level || access.clamp, std::slice::from_mut(&mut self.level));
        group(access.op() != Op::ImageRead, &mut self.data);
        group(access.bound, &mut self.binding);
    }
}
