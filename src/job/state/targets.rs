//! Where a draw's pixels lie: in the packed regions that `[draw]` names, or in the images that the registers describe.

use std::fmt;
use std::ops::Range;

use super::COLOR_STRIDE;
use super::PixelFormat;
use super::blend::write_mask;
use super::depth::depth_control;
use crate::guest::registers::Field;
use crate::guest::registers::fields::{
    aa_config, color_attrib, color_attrib2, color_attrib3, color_info, color_view, depth_control, depth_size,
    depth_view, stencil_info, z_info,
};
use crate::isa::{Dim, Numeric, t_sharp};
use crate::job::{Draw, Job, Work};
use crate::limits::COLOR_TARGETS;
use crate::{Error, ImageLayout, Register, Registers, Result, Target};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Color(u8),
    Depth,
    Stencil,
}

/// The name that a capture gives its region.
impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Color(index) => write!(f, "target{index}"),
            Self::Depth => f.write_str("depth"),
            Self::Stencil => f.write_str("stencil"),
        }
    }
}

/// A target that the registers describe: one level of an image in guest memory, from one slice on.
#[derive(Debug, Clone)]
pub struct TargetImage {
    pub role: Role,
    pub layout: ImageLayout,
    /// Its width, height and layers.
    pub extent: [u32; 3],
    pub format: PixelFormat,
    samples: u32,
    level: u32,
    first_slice: u32,
}

/// What the registers of colour and of depth both say of an image.
struct Description {
    address: u64,
    format: PixelFormat,
    /// The width and height of level 0, less one.
    last_texel: [u32; 2],
    /// The depth of a 3D image, less one.
    last_depth: Option<u32>,
    last_level: u32,
    sample_shift: u32,
    /// The first and the last slice that can be drawn to.
    slices: [u32; 2],
    tiling: (Register, Field),
    level: (Register, Field),
}

impl TargetImage {
    /// Those that a draw uses. Drivers leave old values in the registers of the others. Whether their memory is
    /// compressed is not asked here, so that a capture can keep it all the same.
    pub fn all(target: Target, registers: &Registers) -> Result<Vec<Self>> {
        let mut images = Self::colors(target, registers)?;
        images.extend(Self::depth_and_stencil(target, registers)?);
        Ok(images)
    }

    fn colors(target: Target, registers: &Registers) -> Result<Vec<Self>> {
        let mut images = Vec::new();
        for index in 0..COLOR_TARGETS.most as u8 {
            let near = |first: Register| first.plus(index.into());
            let far = |first: Register| first.plus(COLOR_STRIDE * u32::from(index));
            let info = registers.get(far(Register::CbColor0Info));
            if !color_info::FORMAT.is_set(info) || write_mask(registers, index) == 0 {
                continue;
            }
            let view = registers.get(far(Register::CbColor0View));
            let size = registers.get(near(Register::CbColor0Attrib2));
            let kind = registers.get(near(Register::CbColor0Attrib3));
            let description = Description {
                address: registers.base_address([far(Register::CbColor0Base), near(Register::CbColor0BaseExt)]),
                format: PixelFormat::of_register(far(Register::CbColor0Info), info)?,
                last_texel: [color_attrib2::MIP0_WIDTH.of(size), color_attrib2::MIP0_HEIGHT.of(size)],
                last_depth: (color_attrib3::RESOURCE_TYPE.of(kind) == 2).then(|| color_attrib3::MIP0_DEPTH.of(kind)),
                last_level: color_attrib2::MAX_MIP.of(size),
                sample_shift: color_attrib::NUM_FRAGMENTS.of(registers.get(far(Register::CbColor0Attrib))),
                slices: [color_view::SLICE_START.of(view), color_view::SLICE_MAX.of(view)],
                tiling: (near(Register::CbColor0Attrib3), color_attrib3::COLOR_SW_MODE),
                level: (far(Register::CbColor0View), color_view::MIP_LEVEL),
            };
            images.push(description.image(Role::Color(index), target, registers)?);
        }
        Ok(images)
    }

    fn depth_and_stencil(target: Target, registers: &Registers) -> Result<Vec<Self>> {
        use Register::*;
        let control = depth_control(registers);
        let [info, size, view] = [DbZInfo, DbDepthSizeXy, DbDepthView].map(|register| registers.get(register));
        let last_slice =
            depth_view::SLICE_MAX.of(view) | depth_view::SLICE_MAX_HI.of(view) << depth_view::SLICE_MAX.width;
        let describe = |base, format, tiling| Description {
            address: registers.base_address(base),
            format,
            last_texel: [depth_size::X_MAX.of(size), depth_size::Y_MAX.of(size)],
            last_depth: None,
            last_level: z_info::MAXMIP.of(info),
            sample_shift: z_info::NUM_SAMPLES.of(info),
            slices: [depth_view::SLICE_START.of(view), last_slice],
            tiling,
            level: (DbDepthView, depth_view::MIPID),
        };
        let mut images = Vec::new();
        let reads_depth = depth_control::Z_ENABLE.is_set(control) || depth_control::DEPTH_BOUNDS_ENABLE.is_set(control);
        if reads_depth && z_info::FORMAT.is_set(info) {
            let format = match z_info::FORMAT.of(info) {
                1 => PixelFormat::plain([16, 0, 0, 0], Numeric::Unorm),
                3 => float_depth(),
                _ => return Err(z_info::FORMAT.refusal(DbZInfo)),
            };
            let description = describe([DbZReadBase, DbZReadBaseHi], format, (DbZInfo, z_info::SW_MODE));
            images.push(description.image(Role::Depth, target, registers)?);
        }
        if depth_control::STENCIL_ENABLE.is_set(control) && stencil_info::FORMAT.is_set(registers.get(DbStencilInfo)) {
            let format = PixelFormat::plain([8, 0, 0, 0], Numeric::Uint);
            let tiling = (DbStencilInfo, stencil_info::SW_MODE);
            let description = describe([DbStencilReadBase, DbStencilReadBaseHi], format, tiling);
            images.push(description.image(Role::Stencil, target, registers)?);
        }
        Ok(images)
    }

    /// The guest addresses that it takes.
    pub fn addresses(&self) -> Range<u64> {
        self.layout.address()..self.layout.address() + self.layout.size()
    }
}

fn float_depth() -> PixelFormat {
    PixelFormat::plain([32, 0, 0, 0], Numeric::Float)
}

impl Description {
    /// A target lies in memory as the texture with the same numbers does, so this goes by way of a T#.
    fn image(self, role: Role, target: Target, registers: &Registers) -> Result<TargetImage> {
        let value = |(register, field): (Register, Field)| field.of(registers.get(register));
        let refusal = |(register, field): (Register, Field)| field.refusal(register);
        let [first_slice, last_slice] = self.slices;
        let last_slice = last_slice.max(first_slice);
        let (dim, last_level) = match self.last_depth {
            _ if self.sample_shift > 0 => (Dim::D2MsaaArray, self.sample_shift),
            Some(_) => (Dim::D3, self.last_level),
            None => (Dim::D2Array, self.last_level),
        };
        let mut words = [0; 8];
        for (field, value) in [
            (t_sharp::ADDRESS_LOW, (self.address >> 8) as u32),
            (t_sharp::ADDRESS_HIGH, (self.address >> 40) as u32),
            (t_sharp::FORMAT, self.format.format.number.into()),
            (t_sharp::WIDTH_LOW, self.last_texel[0]),
            (t_sharp::WIDTH_HIGH, self.last_texel[0] >> t_sharp::WIDTH_LOW.width),
            (t_sharp::HEIGHT, self.last_texel[1]),
            (t_sharp::LAST_LEVEL, last_level),
            (t_sharp::MAX_MIP, last_level),
            (t_sharp::SW_MODE, value(self.tiling)),
            (t_sharp::TYPE, t_sharp::FIRST_TYPE + dim as u32),
            (t_sharp::DEPTH, self.last_depth.unwrap_or(last_slice)),
        ] {
            field.set(&mut words, value);
        }
        let layout = ImageLayout::new(target, &words).map_err(|_| refusal(self.tiling))?;
        let level = value(self.level);
        let [width, height, slices] = layout.level(level).ok_or(refusal(self.level))?.extent;
        let extent = [width, height, slices.min(last_slice + 1).saturating_sub(first_slice)];
        Ok(TargetImage {
            role,
            layout,
            extent,
            format: self.format,
            samples: 1 << self.sample_shift,
            level,
            first_slice,
        })
    }
}

/// A target, in one of a job's regions. It has a pixel for each of the draw's area and layers.
#[derive(Debug, Clone)]
pub struct RenderTarget {
    pub role: Role,
    /// The index in [`Job::regions`].
    pub region: usize,
    /// The bytes of that region that it takes, with its padding.
    pub bytes: Range<usize>,
    pub format: PixelFormat,
    pub samples: u32,
    placement: Placement,
}

#[derive(Debug, Clone)]
enum Placement {
    /// Rows of this width back to back, in layers of this height.
    Packed([u32; 2]),
    Image(Box<TargetImage>),
}

impl Job {
    /// A draw's targets: the colours in order, then depth and then stencil. A dispatch has none.
    pub(crate) fn targets(&self) -> Result<Vec<RenderTarget>> {
        let Work::Draw(draw) = &self.work else { return Ok(Vec::new()) };
        let mut targets = Vec::new();
        for (index, color) in (0..).zip(&draw.colors) {
            targets.push(self.packed(draw, Role::Color(index), color.region, PixelFormat::of_packed(color.format))?);
        }
        if draw.colors.is_empty() {
            for image in TargetImage::colors(self.target, &self.registers)? {
                targets.push(self.find(draw, image)?);
            }
        }
        if let Some(region) = draw.depth {
            targets.push(self.packed(draw, Role::Depth, region, float_depth())?);
        } else {
            for image in TargetImage::depth_and_stencil(self.target, &self.registers)? {
                targets.push(self.find(draw, image)?);
            }
        }
        Ok(targets)
    }

    fn packed(&self, draw: &Draw, role: Role, region: usize, format: PixelFormat) -> Result<RenderTarget> {
        let size = draw.pixels().saturating_mul(format.bytes());
        if self.regions.get(region).is_none_or(|region| region.bytes.len() < size) {
            return Err(Error::Usage { cause: format!("region {region} does not hold a target's {size} bytes") });
        }
        let placement = Placement::Packed([draw.width, draw.height]);
        Ok(RenderTarget { role, region, bytes: 0..size, format, samples: 1, placement })
    }

    /// Finds the region that holds an image.
    fn find(&self, draw: &Draw, image: TargetImage) -> Result<RenderTarget> {
        let TargetImage { role, format, samples, extent: [width, height, layers], .. } = image;
        if draw.width > width || draw.height > height || draw.layers > layers {
            let area = format!("{}×{}×{}", draw.width, draw.height, draw.layers);
            let cause = format!("the draw's area is {area}, but `{role}` has only {width}×{height}×{layers} pixels");
            return Err(Error::Usage { cause });
        }
        let Range { start, end } = image.addresses();
        let holds =
            |region: &crate::job::Region| region.address <= start && end - region.address <= region.bytes.len() as u64;
        let Some(region) = self.regions.iter().position(holds) else {
            return Err(Error::Usage { cause: format!("no region holds all of `{role}`, at {start:#x}..{end:#x}") });
        };
        let address = self.regions[region].address;
        let bytes = (start - address) as usize..(end - address) as usize;
        Ok(RenderTarget { role, region, bytes, format, samples, placement: Placement::Image(Box::new(image)) })
    }
}

/// One sample of one row of a target's pixels.
#[derive(Clone, Copy)]
pub struct TargetRow {
    start: usize,
    /// What tiling XORs into each column.
    pub swizzle: u32,
}

impl TargetRow {
    /// A pixel's offset in the region, from its [column](RenderTarget::column).
    #[inline]
    pub fn offset(self, column: u32) -> usize {
        self.start + (column ^ self.swizzle) as usize
    }
}

impl RenderTarget {
    /// Refuses a target that is compressed, or that has other samples than the rasterizer.
    pub(super) fn check(&self, registers: &Registers, samples: u32) -> Result<()> {
        use Register::*;
        if matches!(self.placement, Placement::Packed(_)) {
            let reason = "MSAA_NUM_SAMPLES: a target that `[draw]` names has one sample; describe it in registers";
            let has_samples = aa_config::MSAA_NUM_SAMPLES.is_set(registers.get(PaScAaConfig));
            return if has_samples { Err(Error::Register { register: PaScAaConfig.name(), reason }) } else { Ok(()) };
        }
        let Role::Color(index) = self.role else {
            registers.checked(DbZInfo)?;
            return if self.samples == samples { Ok(()) } else { Err(z_info::NUM_SAMPLES.refusal(DbZInfo)) };
        };
        registers.checked(CbColor0Info.plus(COLOR_STRIDE * u32::from(index)))?;
        registers.checked(CbColor0Attrib3.plus(index.into()))?;
        let attrib = CbColor0Attrib.plus(COLOR_STRIDE * u32::from(index));
        if 1 << color_attrib::NUM_SAMPLES.of(registers.get(attrib)) != samples {
            return Err(color_attrib::NUM_SAMPLES.refusal(attrib));
        }
        if self.samples == samples { Ok(()) } else { Err(color_attrib::NUM_FRAGMENTS.refusal(attrib)) }
    }

    #[inline]
    pub fn row(&self, y: u32, layer: u32, sample: u32) -> TargetRow {
        match &self.placement {
            &Placement::Packed([width, height]) => {
                let row = layer as usize * height as usize + y as usize;
                TargetRow { start: row * width as usize * self.format.bytes(), swizzle: 0 }
            }
            Placement::Image(image) => {
                let (_, place) = image.layout.place(image.level).expect("the image has the level that is drawn to");
                let row = image.layout.element_row(&place, y, image.first_slice + layer, sample);
                TargetRow { start: self.bytes.start + row.start as usize, swizzle: row.swizzle }
            }
        }
    }

    /// The part of a pixel's offset that its x decides.
    #[inline]
    pub fn column(&self, x: u32) -> u32 {
        match &self.placement {
            Placement::Packed(_) => x * self.format.bytes() as u32,
            Placement::Image(image) => image.layout.column(x),
        }
    }

    /// The bytes of its region that hold one sample of the pixel at an x, a y and a layer.
    pub fn pixel(&self, [x, y, layer]: [u32; 3], sample: u32) -> Range<usize> {
        let start = self.row(y, layer, sample).offset(self.column(x));
        start..start + self.format.bytes()
    }

    /// A pixel's components, given the bytes of its region. They are the mean of its samples.
    pub fn numbers(&self, region: &[u8], pixel: [u32; 3]) -> [f64; 4] {
        let mut sum = [0.0; 4];
        for sample in 0..self.samples {
            for (sum, number) in sum.iter_mut().zip(self.format.numbers(&region[self.pixel(pixel, sample)])) {
                *sum += number;
            }
        }
        sum.map(|sum| sum / f64::from(self.samples))
    }

    /// A pixel as a picture shows it. Floats are clamped to 0 to 1 and integers to 255. Depth and stencil are grey.
    pub fn rgba8(&self, region: &[u8], pixel: [u32; 3]) -> [u8; 4] {
        let scale = if self.format.format.is_integer() { 1.0 } else { 255.0 };
        let [red, green, blue, alpha] =
            self.numbers(region, pixel).map(|number| (number * scale).round_ties_even() as u8);
        let has_alpha = self.format.components() >> super::ALPHA != 0;
        match self.role {
            Role::Color(_) => [red, green, blue, if has_alpha { alpha } else { 255 }],
            Role::Depth | Role::Stencil => [red, red, red, 255],
        }
    }
}
