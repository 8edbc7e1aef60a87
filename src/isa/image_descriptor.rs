//! The fields of an image descriptor (T#, 8 dwords) and of a sampler (S#, 4 dwords).

/// A bit field that lies within one dword of a descriptor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DescriptorField {
    pub dword: usize,
    pub shift: u32,
    pub width: u32,
}

impl DescriptorField {
    /// From the manual's bit range.
    pub(super) const fn new(high: u32, low: u32) -> Self {
        Self { dword: low as usize / 32, shift: low % 32, width: high - low + 1 }
    }

    /// Its bits, in place.
    #[inline]
    pub const fn mask(self) -> u32 {
        u32::MAX >> (32 - self.width) << self.shift
    }

    #[inline]
    pub fn get(self, descriptor: &[u32]) -> u32 {
        self.isolate(descriptor) >> self.shift
    }

    /// Whether it is not zero.
    #[inline]
    pub fn is_set(self, descriptor: &[u32]) -> bool {
        self.isolate(descriptor) != 0
    }

    /// Its dword, with all other fields cleared.
    #[inline]
    pub fn isolate(self, descriptor: &[u32]) -> u32 {
        descriptor[self.dword] & self.mask()
    }

    pub fn set(self, descriptor: &mut [u32], value: u32) {
        descriptor[self.dword] = descriptor[self.dword] & !self.mask() | (value << self.shift) & self.mask();
    }
}

/// The fields of a T#.
pub mod t_sharp {
    use super::DescriptorField as Field;

    /// Bits 39:8 of the address.
    pub const ADDRESS_LOW: Field = Field::new(31, 0);
    /// Bits 47:40 of the address.
    pub const ADDRESS_HIGH: Field = Field::new(39, 32);
    /// With 8 fraction bits, counted from the image's level 0.
    pub const MIN_LOD: Field = Field::new(51, 40);
    pub const FORMAT: Field = Field::new(60, 52);
    /// The low two bits of the width less one.
    pub const WIDTH_LOW: Field = Field::new(63, 62);
    pub const WIDTH_HIGH: Field = Field::new(75, 64);
    /// Less one.
    pub const HEIGHT: Field = Field::new(91, 78);
    /// Three bits for each of four components.
    pub const DST_SEL: Field = Field::new(107, 96);
    pub const BASE_LEVEL: Field = Field::new(111, 108);
    /// For a multisampled image, the base-2 logarithm of the sample count.
    pub const LAST_LEVEL: Field = Field::new(115, 112);
    /// 0 is linear. See [`tiling`](crate::isa::tiling).
    pub const SW_MODE: Field = Field::new(120, 116);
    pub const BORDER_SWIZZLE: Field = Field::new(123, 121);
    /// 8 plus the number of a `Dim`. A smaller number is no image.
    pub const TYPE: Field = Field::new(127, 124);
    /// The last slice.
    pub const DEPTH: Field = Field::new(140, 128);
    /// A row's texels less one, for an image with one slice and one level. It takes the place of `DEPTH`.
    pub const PITCH: Field = Field::new(141, 128);
    pub const BASE_ARRAY: Field = Field::new(156, 144);
    /// A 3D image is seen from the slice `BASE_ARRAY` to the slice `DEPTH` of one level.
    pub const SLICED: Field = Field::new(160, 160);
    /// The image's last level, whatever the view's is.
    pub const MAX_MIP: Field = Field::new(167, 164);
    /// With 8 fraction bits: the level of detail below which `lwe` warns.
    pub const MIN_LOD_WARNING: Field = Field::new(179, 168);
    /// The image has metadata, such as DCC, without which its bytes cannot be understood.
    pub const COMPRESSION_EN: Field = Field::new(213, 213);
    /// Bits 15:8 and 47:16 of the metadata's address.
    pub const METADATA_LOW: Field = Field::new(223, 216);
    pub const METADATA_HIGH: Field = Field::new(255, 224);

    /// The `TYPE` of `Dim::D1`.
    pub const FIRST_TYPE: u32 = 8;
    /// The `DST_SEL` that gives each component its own channel.
    pub const NO_SWIZZLE: u32 = 0o7654;

    /// The part of `DST_SEL` for one component: 0 and 1 are those numbers, and 4 to 7 the texel's channels.
    pub const fn dst_sel(component: usize) -> Field {
        Field { shift: DST_SEL.shift + 3 * component as u32, width: 3, ..DST_SEL }
    }

    /// Its `TYPE`, if it describes an image.
    #[inline]
    pub fn image_type(words: &[u32; 8]) -> crate::isa::Dim {
        crate::isa::Dim::ALL[(TYPE.get(words) % FIRST_TYPE) as usize]
    }

    /// `None` if it describes no image. Such a descriptor reads zeros and drops writes.
    #[inline]
    pub fn format(words: &[u32; 8]) -> Option<crate::isa::Format> {
        crate::isa::Format::new(FORMAT.get(words)).filter(|_| TYPE.get(words) >= FIRST_TYPE)
    }
}

/// The fields of an S#.
pub mod s_sharp {
    use super::DescriptorField as Field;

    /// For x, y and z. Bit 0 mirrors. The upper bits are 0 to repeat, and to clamp: 1 at the last texel, 2 half-way
    /// into the border, 3 at the border.
    pub const CLAMP: [Field; 3] = [Field::new(2, 0), Field::new(5, 3), Field::new(8, 6)];
    /// The base-2 logarithm of the most samples that an anisotropic filter takes.
    pub const MAX_ANISOTROPY: Field = Field::new(11, 9);
    /// Passes if the comparand is less than (bit 0), equal to (bit 1) or greater than (bit 2) the texel.
    pub const COMPARE: Field = Field::new(14, 12);
    pub const UNNORMALIZED: Field = Field::new(15, 15);
    /// Reads `Unorm` as `Srgb`, where the layout has both.
    pub const FORCE_DEGAMMA: Field = Field::new(20, 20);
    /// An array's layer is truncated, and not rounded.
    pub const TRUNCATE: Field = Field::new(27, 27);
    pub const DISABLE_CUBE_WRAP: Field = Field::new(28, 28);
    /// 0 blends, 1 takes the minimum and 2 the maximum.
    pub const REDUCTION: Field = Field::new(30, 29);
    /// Reads `Srgb` as `Unorm`.
    pub const SKIP_DEGAMMA: Field = Field::new(31, 31);
    /// With 8 fraction bits, counted from the view's first level.
    pub const MIN_LOD: Field = Field::new(43, 32);
    pub const MAX_LOD: Field = Field::new(55, 44);
    /// Signed, with 8 fraction bits.
    pub const LOD_BIAS: Field = Field::new(77, 64);
    /// Bit 0 is linear, and bit 1 anisotropic.
    pub const MAG_FILTER: Field = Field::new(85, 84);
    pub const MIN_FILTER: Field = Field::new(87, 86);
    /// 0 is like x and y, 1 nearest and 2 linear.
    pub const Z_FILTER: Field = Field::new(89, 88);
    /// 0 is the view's first level, 1 nearest and 2 linear.
    pub const MIP_FILTER: Field = Field::new(91, 90);
    /// The entry of the border colour table, which has 16 bytes for each.
    pub const BORDER_INDEX: Field = Field::new(107, 96);
    /// 0 is transparent black, 1 opaque black, 2 white, and 3 an entry of the border colour table.
    pub const BORDER: Field = Field::new(127, 126);

    /// The value of `CLAMP` that stops at the border and does not mirror.
    pub const CLAMP_TO_BORDER: u32 = 6;
    // Two values of `BORDER`.
    pub const OPAQUE_BLACK: u32 = 1;
    pub const BORDER_FROM_TABLE: u32 = 3;

    /// Whether its filter may take several samples.
    pub fn is_anisotropic(words: &[u32; 4]) -> bool {
        MIN_FILTER.get(words) > 1 && MAX_ANISOTROPY.get(words) != 0
    }
}
