//! Compares guest memory after a run with what the job expects.
//!
//! Two elements match if `|got - want| <= abs + rel * |want|`, if both are NaN, or if both are the same infinity. No
//! tolerance makes an infinity match anything else. A pixel differs if any of its elements does.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use bytemuck::pod_read_unaligned;
use half::f16;

use super::state::RenderTarget;
use super::{Job, Region, Work};

/// What a region should hold after the run.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Expectation {
    /// The region's index in [`Job::regions`].
    pub region: usize,
    /// The expected contents of the whole region.
    pub bytes: Vec<u8>,
    /// How the bytes are read for comparing.
    pub element: ElementType,
    /// The absolute tolerance.
    pub abs: f64,
    /// The tolerance relative to the expected value.
    pub rel: f64,
    /// How many pixels may differ, if the region is a target.
    pub outliers: u64,
}

/// The little-endian numbers that an [`Expectation`] compares.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ElementType {
    /// Bytes.
    #[default]
    U8,
    /// Half-precision floats.
    F16,
    /// Single-precision floats.
    F32,
    /// Double-precision floats.
    F64,
    /// The channels of a target's pixels, as the numbers that they stand for. Those of sRGB stay on their curve, and any
    /// other bytes of the region must be equal.
    Channel,
}

/// An expectation that was not met. It displays as one line, with the values at the first difference.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mismatch {
    /// The index in [`Job::expectations`].
    pub expectation: usize,
    /// The number of elements that differ, or of pixels in a target.
    pub count: u64,
    /// The guest address of the first one.
    pub address: u64,
    /// Its x and y, if it is a pixel. The rows of a layer follow those of the one before.
    pub pixel: Option<[u32; 2]>,
    pub(crate) message: String,
}

impl Job {
    /// The expectations that `memory` does not meet. It is [`regions`](Self::regions) as a run left them.
    pub fn check(&self, memory: &[Region]) -> Vec<Mismatch> {
        (0..self.expectations.len()).filter_map(|index| self.check_one(index, memory)).collect()
    }

    fn check_one(&self, index: usize, memory: &[Region]) -> Option<Mismatch> {
        let expectation = &self.expectations[index];
        let (want, element) = (&expectation.bytes, expectation.element);
        let Some(region) = memory.get(expectation.region).filter(|region| region.bytes.len() == want.len()) else {
            let message = format!("region {} is missing, or is not {} bytes long", expectation.region, want.len());
            let count = (want.len() / element.size()) as u64;
            return Some(Mismatch { expectation: index, count, address: 0, pixel: None, message });
        };
        self.compare(index, expectation, region)
    }

    /// `region` is as long as what is expected of it. `index` becomes the mismatch's `expectation`.
    pub(crate) fn compare(&self, index: usize, expectation: &Expectation, region: &Region) -> Option<Mismatch> {
        let (got, want, element) = (&region.bytes, &expectation.bytes, expectation.element);
        let report = |differences: Differences, pixel, detail: String| {
            let address = region.address.wrapping_add(differences.first as u64);
            let message = format!("region `{}`: {} of {detail}", region.name, differences.count);
            Mismatch { expectation: index, count: differences.count, address, pixel, message }
        };
        if got == want {
            return None;
        }
        let at = |offset: usize, [got, want]: [String; 2]| {
            format!("at address {:#x}: got {got}, want {want}", region.address.wrapping_add(offset as u64))
        };

        // What is left to compare once the pixels have been.
        let mut rest = Cow::Borrowed(&got[..]);
        let targets = self.targets().unwrap_or_default();
        for target in
            targets.iter().filter(|target| target.region == expectation.region && target.bytes.end <= got.len())
        {
            let Work::Draw(draw) = &self.work else { break };
            let difference = |pixel| Some((pixel, expectation.differing_sample(target, got, pixel)?));
            let mut differing = draw.pixels_in(draw.rectangle).filter_map(difference);
            if let Some(([x, y, layer], sample)) = differing.next() {
                let differences = Differences { count: 1 + differing.count() as u64, first: sample.start };
                if differences.count > expectation.outliers {
                    let y = y + layer * draw.height;
                    let (total, allowed) = (draw.pixels_in(draw.rectangle).count(), expectation.outliers);
                    let values =
                        at(sample.start, [got, want].map(|bytes| element.show_pixel(target, &bytes[sample.clone()])));
                    let detail = format!("{total} pixels differ, and {allowed} may; the first is ({x}, {y}), {values}");
                    return Some(report(differences, Some([x, y]), detail));
                }
            }
            let rest = rest.to_mut();
            for bytes in draw
                .pixels_in(None)
                .flat_map(|pixel| (0..target.samples).map(move |sample| target.pixel(pixel, sample)))
            {
                rest[bytes.clone()].copy_from_slice(&want[bytes]);
            }
        }

        let size = element.size();
        let differences = expectation.differences(&rest)?;
        let (total, first) = (want.len() / size, differences.first / size);
        let values = at(differences.first, [got, want].map(|bytes| element.show(&bytes[differences.first..][..size])));
        Some(report(
            differences,
            None,
            format!("{total} {element} elements differ; the first is element {first}, {values}"),
        ))
    }
}

#[derive(Clone, Copy)]
struct Differences {
    count: u64,
    /// The byte offset of the first in its region.
    first: usize,
}

impl Expectation {
    /// Expects the region with this index to hold exactly `bytes`.
    pub fn exact(region: usize, bytes: Vec<u8>) -> Self {
        Self { region, bytes, element: ElementType::U8, abs: 0.0, rel: 0.0, outliers: 0 }
    }

    fn differences(&self, got: &[u8]) -> Option<Differences> {
        if got == self.bytes {
            return None;
        }
        let size = self.element.size();
        let mut elements =
            got.chunks_exact(size).zip(self.bytes.chunks_exact(size)).map(|(got, want)| self.matches(got, want));
        let first = elements.position(|matches| !matches)?;
        Some(Differences { count: 1 + elements.filter(|matches| !matches).count() as u64, first: first * size })
    }

    /// The bytes of a pixel's first sample that is not close enough, given all of the region.
    pub(crate) fn differing_sample(&self, target: &RenderTarget, got: &[u8], pixel: [u32; 3]) -> Option<Range<usize>> {
        (0..target.samples).map(|sample| target.pixel(pixel, sample)).find(|bytes| {
            let (got, want) = (&got[bytes.clone()], &self.bytes[bytes.clone()]);
            if got == want {
                return false;
            }
            if self.element != ElementType::Channel {
                return got.len() < self.element.size() || !self.matches(got, want);
            }
            let mut pairs = target.format.numbers(got).into_iter().zip(target.format.numbers(want));
            !pairs.all(|(got, want)| self.is_close(got, want))
        })
    }

    /// Whether every element of `got` is close enough to the one in `want`.
    pub(crate) fn matches(&self, got: &[u8], want: &[u8]) -> bool {
        if self.element == ElementType::Channel {
            return got == want;
        }
        self.element.values(got).zip(self.element.values(want)).all(|(got, want)| self.is_close(got, want))
    }

    fn is_close(&self, got: f64, want: f64) -> bool {
        if got.is_finite() && want.is_finite() {
            (got - want).abs() <= self.abs + self.rel * want.abs()
        } else {
            got == want || (got.is_nan() && want.is_nan())
        }
    }
}

impl ElementType {
    /// The bytes in one element. Channels have no size of their own, and count as bytes.
    pub fn size(self) -> usize {
        match self {
            Self::U8 | Self::Channel => 1,
            Self::F16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    fn values(self, bytes: &[u8]) -> impl Iterator<Item = f64> {
        bytes.chunks_exact(self.size()).map(move |bytes| match self {
            Self::U8 | Self::Channel => f64::from(bytes[0]),
            Self::F16 => f16::from_le_bytes(pod_read_unaligned(bytes)).to_f64(),
            Self::F32 => f64::from(f32::from_le_bytes(pod_read_unaligned(bytes))),
            Self::F64 => f64::from_le_bytes(pod_read_unaligned(bytes)),
        })
    }

    fn show_pixel(self, target: &RenderTarget, bytes: &[u8]) -> String {
        if self != Self::Channel {
            return self.show(bytes);
        }
        let numbers = target.format.numbers(bytes);
        let own = (0..4).filter(|component| target.format.components() >> component & 1 != 0);
        format!("{:?}", own.map(|component| numbers[component] as f32).collect::<Vec<_>>())
    }

    /// One element as a number and its bits, or several as a list of numbers.
    fn show(self, bytes: &[u8]) -> String {
        let show = |value: f64| match self {
            Self::U8 | Self::Channel => format!("{value}"),
            Self::F16 | Self::F32 => format!("{:?}", value as f32),
            Self::F64 => format!("{value:?}"),
        };
        match self.values(bytes).map(show).collect::<Vec<_>>().as_slice() {
            [number] => {
                format!("{number} (0x{})", bytes.iter().rev().map(|byte| format!("{byte:02x}")).collect::<String>())
            }
            numbers => format!("[{}]", numbers.join(", ")),
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::U8 => "u8",
            Self::F16 => "f16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::Channel => "channel",
        })
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
