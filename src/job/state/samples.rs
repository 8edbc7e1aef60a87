//! The samples of a pixel.

use crate::guest::registers::fields::{
    aa_config, aa_mask, alpha_to_mask, eqaa, sample_locations, sc_mode_cntl, shader_control,
};
use crate::{Interface, Interpolation, Register, Registers, Result, StageInput};

pub const MOST_SAMPLES: usize = 8;

/// Where Vulkan and Direct3D put 1, 2, 4 and 8 samples.
const STANDARD: [&[[i8; 2]]; 4] = [
    &[[0, 0]],
    &[[4, 4], [-4, -4]],
    &[[-2, -6], [6, -2], [-6, 2], [2, 6]],
    &[[1, -3], [-1, 3], [5, 1], [-3, -5], [-5, 5], [-7, -1], [3, 7], [7, -7]],
];

pub struct Samples {
    /// Each one's x and y from the pixel's centre, in sixteenths of a pixel.
    pub locations: Vec<[i8; 2]>,
    /// A bit for each that can be covered.
    pub mask: u32,
    /// Whether the pixel shader runs once for each, if the registers say.
    shades_each: Option<bool>,
}

impl Samples {
    pub(super) fn new(registers: &Registers) -> Result<Self> {
        use Register::*;
        let shift = aa_config::MSAA_NUM_SAMPLES.of(registers.checked(PaScAaConfig)?);
        let standard = STANDARD.get(shift as usize).ok_or(aa_config::MSAA_NUM_SAMPLES.refusal(PaScAaConfig))?;
        let mut locations = standard.to_vec();
        if registers.given(PaScModeCntl0).is_some_and(|mode| !sc_mode_cntl::MSAA_ENABLE.is_set(mode)) {
            locations.fill([0, 0]);
        } else if shift > 0 && registers.is_set(PaScAaSampleLocsPixelX0y00) {
            for (sample, location) in (0..).zip(&mut locations) {
                *location = given_location(registers, sample)?;
            }
        }

        let all = (1 << locations.len()) - 1;
        let mask = registers.given(PaScAaMaskX0y0X1y0).unwrap_or(all) & all;
        for register in [PaScAaMaskX0y0X1y0, PaScAaMaskX0y1X1y1] {
            if registers.given(register).is_some_and(|pair| pair & all != mask || pair >> 16 & all != mask) {
                return Err(aa_mask::AA_MASK.refusal(register));
            }
        }

        if alpha_to_mask::ALPHA_TO_MASK_ENABLE.is_set(registers.get(DbAlphaToMask))
            && !shader_control::ALPHA_TO_MASK_DISABLE.is_set(registers.get(DbShaderControl))
        {
            return Err(alpha_to_mask::ALPHA_TO_MASK_ENABLE.refusal(DbAlphaToMask));
        }
        let iterations = registers.given(DbEqaa).map(|value| eqaa::PS_ITER_SAMPLES.of(value).min(shift));
        if iterations.is_some_and(|iterations| iterations != 0 && iterations != shift) {
            return Err(eqaa::PS_ITER_SAMPLES.refusal(DbEqaa));
        }
        Ok(Self { locations, mask, shades_each: iterations.map(|iterations| iterations != 0) })
    }

    pub fn count(&self) -> u32 {
        self.locations.len() as u32
    }

    #[cfg(feature = "vulkan")]
    pub fn are_standard(&self) -> bool {
        STANDARD.contains(&&self.locations[..])
    }

    /// Whether a pixel shader runs once for each sample. Unless the registers say, it does if it can tell.
    pub fn shades_each(&self, pixel: &Interface) -> bool {
        self.count() > 1 && self.shades_each.unwrap_or_else(|| Self::are_told_apart(pixel))
    }

    /// Whether a pixel shader reads anything that belongs to one sample.
    pub fn are_told_apart(pixel: &Interface) -> bool {
        pixel.inputs.iter().any(|input| match input {
            StageInput::SampleIndex => true,
            StageInput::FragCoord(_) => pixel.pixel.at_sample,
            StageInput::Barycentric { interpolation, .. } | StageInput::Interpolated { interpolation, .. } => {
                matches!(interpolation, Interpolation::Sample | Interpolation::LinearSample)
            }
            _ => false,
        })
    }
}

/// Each pixel of a quad has four registers of locations, and each of those has a byte for each of four samples.
fn given_location(registers: &Registers, sample: u32) -> Result<[i8; 2]> {
    let register = |pixel: u32| Register::PaScAaSampleLocsPixelX0y00.plus(4 * pixel + sample / 4);
    let byte = |value: u32| (value >> (sample % 4 * 8)) as i8;
    let first = byte(registers.get(register(0)));
    match (1..4).map(register).find(|&other| registers.given(other).is_some_and(|value| byte(value) != first)) {
        Some(other) => Err(sample_locations::LOCATIONS.refusal(other)),
        None => Ok([first << 4 >> 4, first >> 4]),
    }
}
