//! Compares the memory that two runs of a job leave.

use crate::isa::Numeric;
use crate::job::state::PixelFormat;
use crate::job::{ElementType, Expectation, Job, Mismatch, Region, Work};

/// How far a device's float may be from the reference's where the job sets no tolerance: absolutely, and relatively.
const DEVICE_TOLERANCE: (f32, f32) = (1e-5, 1e-4);

/// How many steps a device's narrow channel may be off, likewise. The half leaves room for rounding.
const DEVICE_STEPS: f64 = 2.5;

/// How closely a run has to agree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Closeness {
    /// Bit for bit, but for which NaN a float holds.
    Exact,
    /// Vulkan allows a device its own transcendentals, filtering and triangle edges.
    Device,
}

/// One mismatch for each region in which `got` differs from `want`. Its `expectation` is the region's index.
pub fn mismatches(job: &Job, want: &[Region], got: &[Region], closeness: Closeness) -> Vec<Mismatch> {
    let targets = job.targets().unwrap_or_default();
    let differing = want.iter().zip(got).enumerate().filter(|(_, (want, got))| want.bytes != got.bytes);
    let mismatch = |(index, (want, got)): (usize, (&Region, &Region))| {
        let own = job.expectations.iter().find(|expectation| expectation.region == index);
        let mut expectation = Expectation::exact(index, want.bytes.clone());
        let mut got = got.clone();
        let target = targets.iter().find(|target| target.region == index);
        if closeness == Closeness::Device
            && let Work::Draw(draw) = &job.work
        {
            // A rectangle has its share of the pixels that may differ, and at least room for one edge across it.
            let area = draw.area();
            let share = u64::from(area.width) * u64::from(area.height);
            let all = own.map_or(u64::from(draw.width) + u64::from(draw.height), |own| own.outliers);
            let edges = if draw.rectangle.is_some() { u64::from(area.width.min(area.height)).min(all) } else { 0 };
            expectation.outliers =
                (all.saturating_mul(share) / (u64::from(draw.width) * u64::from(draw.height)).max(1)).max(edges);
        }
        match own {
            Some(own) if closeness == Closeness::Device => {
                (expectation.element, expectation.abs, expectation.rel) = (own.element, own.abs, own.rel);
            }
            Some(own) if own.element.size() > 1 => expectation.element = own.element,
            _ => match target.and_then(|target| channel_tolerance(target.format)) {
                Some((abs, rel)) if closeness == Closeness::Device => {
                    (expectation.element, expectation.abs, expectation.rel) = (ElementType::Channel, abs, rel);
                }
                Some(_) => {}
                None => forgive_floats(&want.bytes, &mut got.bytes, closeness),
            },
        }
        let mismatch = job.compare(index, &expectation, &got);
        // As numbers, the two zeros are equal.
        mismatch.or_else(|| {
            let size = expectation.element.size();
            (closeness == Closeness::Exact && size > 1).then_some(())?;
            for (want, got) in want.bytes.chunks_exact(size).zip(got.bytes.chunks_exact_mut(size)) {
                if !expectation.matches(want, &[0; 8][..size]) {
                    got.copy_from_slice(want);
                }
            }
            expectation.element = ElementType::U8;
            job.compare(index, &expectation, &got)
        })
    };
    differing.filter_map(mismatch).collect()
}

/// How far a device may be in a target whose channels are narrower than a dword: absolutely, and relatively.
fn channel_tolerance(format: PixelFormat) -> Option<(f64, f64)> {
    // An alpha of one or two bits would forgive anything.
    let widths = format.channels().map(|channel| channel.width).filter(|&width| width > 2);
    let width = widths.min().filter(|&width| width < 32)? as i32;
    let (abs, _) = DEVICE_TOLERANCE;
    Some(match format.format.numeric {
        Numeric::Unorm | Numeric::Srgb => (DEVICE_STEPS / 2f64.powi(width.min(10)), 0.0),
        Numeric::Snorm => (DEVICE_STEPS / 2f64.powi(width.min(10) - 1), 0.0),
        Numeric::Float => (abs.into(), DEVICE_STEPS / 2f64.powi(width.min(15) - 5)),
        _ => (0.0, 0.0),
    })
}

/// In memory of unknown type, copies from `want` each dword that differs only as a float may.
fn forgive_floats(want: &[u8], got: &mut [u8], closeness: Closeness) {
    for (want, got) in want.as_chunks().0.iter().zip(got.as_chunks_mut().0) {
        let bits = [*want, *got].map(u32::from_le_bytes);
        let [a, b] = bits.map(f32::from_bits);
        // Negative integers are NaNs too, so one of the two has to be a NaN that arithmetic makes.
        let are_nans = a.is_nan() && b.is_nan() && bits.iter().any(|bits| bits << 1 == 0x7fc0_0000 << 1);
        let (abs, rel) = DEVICE_TOLERANCE;
        // Small integers are tiny floats, so those count as close only to themselves.
        let are_floats = [a, b].iter().all(|value| *value == 0.0 || (1e-20..1e20).contains(&value.abs()));
        if are_nans || closeness == Closeness::Device && are_floats && (a - b).abs() <= abs + rel * a.abs() {
            *got = *want;
        }
    }
}
