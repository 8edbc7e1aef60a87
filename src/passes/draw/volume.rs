//! Brings positions into Vulkan's view volume, and makes a clip distance of each plane that Vulkan does not clip by.

use std::array::from_fn;

use crate::error::{Error, Result};
use crate::guest::clipping::{FIRST_MAPPING_WORD, HostVolume};
use crate::interface::stage::Interface;
use crate::ir::attr::{Float, Input};
use crate::ir::stage::StageOutput;
use crate::ir::{Function, Sym, Word};

/// The clip and cull distances that every host with any has.
const MOST_DISTANCES: usize = 8;
const MODE: Float = Float::FLUSH;

pub fn volume(function: &mut Function, volume: HostVolume) -> Result<()> {
    // The new distances follow the shader's own. The outputs are sorted.
    let [mut clip_distances, mut cull_distances] = [0; 2];
    for output in Interface::of(function).outputs {
        match output {
            StageOutput::ClipDistance(index) => clip_distances = index + 1,
            StageOutput::CullDistance(index) => cull_distances = index + 1,
            _ => {}
        }
    }

    let first_new = function.value_count();
    let mut position = [Function::ZERO; 4];
    let mut added = 0;
    function.rewrite(
        |function, value| (value.0 as usize) < first_new && function.stage_output(value).is_some(),
        |old| {
            let StageOutput::Position(axis) = StageOutput::from_attr(old.attr()) else { return None };
            position[usize::from(axis)] = old.arg(1).value;
            // Each export of a position ends with w.
            if axis == 3 {
                let (b, mask) = (old.builder, old.arg(0));
                let exported = std::mem::replace(&mut position, [Function::ZERO; 4]).map(|value| b.sym(value));
                let guest = in_clip_space(exported, volume);
                for (axis, value) in (0..).zip(in_host_volume(guest, volume)) {
                    b.output(StageOutput::Position(axis), mask, value);
                }
                let distances = distances(guest, volume);
                added = distances.len();
                for (index, distance) in (clip_distances..).zip(distances) {
                    b.output(StageOutput::ClipDistance(index), mask, distance);
                }
            }
            Some(old)
        },
    );
    match usize::from(clip_distances + cull_distances) + added {
        total if total > MOST_DISTANCES => {
            let what = format!("{total} clip and cull distances, with the planes of PA_CL_CLIP_CNTL: it has 8");
            Err(Error::HostLacks { pc: None, what })
        }
        _ => Ok(()),
    }
}

/// Undoes any division by w that the shader has done itself.
fn in_clip_space([x, y, z, w]: [Sym<'_>; 4], HostVolume { control, .. }: HostVolume) -> [Sym<'_>; 4] {
    let w = if control.has_reciprocal_w { w.b32(1f32.to_bits()).fdiv(w, MODE) } else { w };
    let [x, y] = [x, y].map(|axis| if control.has_divided_xy { axis.fmul(w, MODE) } else { axis });
    [x, y, if control.has_divided_z { z.fmul(w, MODE) } else { z }, w]
}

fn in_host_volume(position: [Sym<'_>; 4], volume: HostVolume) -> [Sym<'_>; 4] {
    let w = position[3];
    from_fn(|axis| {
        let own = position[axis];
        let mapped = || {
            let [scale, offset] = [0, 1].map(|part| word(w, FIRST_MAPPING_WORD + 2 * axis as u32 + part));
            own.fmul(scale, MODE).fadd(w.fmul(offset, MODE), MODE)
        };
        match axis {
            0 | 1 if volume.maps_xy => mapped(),
            2 if volume.clamps_depth => mapped(),
            2 if volume.control.starts_at_minus_w => own.fadd(w, MODE).fmul(0.5, MODE),
            _ => own,
        }
    })
}

fn distances(position: [Sym<'_>; 4], HostVolume { control, clamps_depth, .. }: HostVolume) -> Vec<Sym<'_>> {
    let [.., z, w] = position;
    let mut distances = Vec::new();
    if clamps_depth && control.clips_near {
        distances.push(if control.starts_at_minus_w { z.fadd(w, MODE) } else { z });
    }
    if clamps_depth && control.clips_far {
        distances.push(w.fsub(z, MODE));
    }
    for plane in control.planes() {
        let [first, rest @ ..] = [0, 1, 2, 3].map(|axis| position[axis as usize].fmul(word(w, 4 * plane + axis), MODE));
        distances.push(rest.into_iter().fold(first, |sum, product| sum.fadd(product, MODE)));
    }
    distances
}

/// One of the `VolumeWords`.
fn word(beside: Sym<'_>, index: u32) -> Sym<'_> {
    beside.builder.input(Input::VolumeWord, index)
}
