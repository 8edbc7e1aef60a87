//! A trace as JSON.

use serde_json::{Value, json};
use wavelift::job::{Change, Invocation, Sample, Slice, Step, Texel, TraceEnd};
use wavelift::{Error, ImageDescriptor, SamplerDescriptor};

use super::Answer;
use super::fate::{Fate, fates};
use crate::output;

pub fn document(answer: &Answer) -> Value {
    let (end, error) = match &answer.trace.end {
        TraceEnd::Nan => ("nan", None),
        TraceEnd::TooLong => ("max_steps", None),
        TraceEnd::Fault(fault) => ("fault", Some(output::error_json(&Error::Fault(fault.clone()).into()))),
        _ => ("finished", None),
    };
    let invocations: Value = answer.invocations().map(|(shown, slice)| invocation(shown, slice)).collect();
    let fragment = |fate: &Fate| {
        let mut fragment = json!(fate.fragment);
        fragment["killed_at"] = json!(fate.pc);
        fragment["message"] = json!(fate.text);
        fragment
    };
    let fragments: Value = fates(&answer.trace).iter().map(fragment).collect();
    json!({ "invocations": invocations, "fragments": fragments, "end": end, "error": error })
}

fn invocation(invocation: &Invocation, slice: Option<&Slice>) -> Value {
    let Invocation { subject, lane, depth, entry, steps, .. } = invocation;
    let indices = slice.map_or_else(|| (0..steps.len()).collect(), |slice| slice.steps.clone());
    json!({
        "subject": subject.to_string(),
        "lane": lane,
        "depth": depth,
        "entry": values(slice.map_or(entry, |slice| &slice.entry)),
        "executed": steps.len(),
        "steps": indices.into_iter().map(|index| step(index, &steps[index])).collect::<Value>(),
        "fragment": invocation.fragment,
    })
}

fn values(values: &[Change]) -> Value {
    values.iter().map(|value| json!({ "place": value.place, "bits": value.bits, "meaning": value.meaning })).collect()
}

fn step(index: usize, step: &Step) -> Value {
    json!({
        "index": index,
        "pc": step.pc,
        "instruction": step.instruction,
        "active": step.active,
        "operands": values(&step.operands),
        "reads": step.reads,
        "changes": values(&step.changes),
        "taken": step.taken,
        "sample": step.sample.as_deref().map(sample),
    })
}

fn sample(sample: &Sample) -> Value {
    let mut image = json!({ "words": sample.image, "text": sample.image_text() });
    if let Some(decoded) = ImageDescriptor::new(&sample.image) {
        let ImageDescriptor { address, format, tiling, extent, base_level, levels, base_layer, layers, .. } = decoded;
        image["decoded"] = json!({
            "address": address, "format": format, "tiling": tiling, "extent": extent, "samples": decoded.samples,
            "base_level": base_level, "levels": levels, "base_layer": base_layer, "layers": layers,
            "swizzle": decoded.swizzle, "min_lod": decoded.min_lod,
        });
    }
    let sampler = sample.sampler.and_then(|words| SamplerDescriptor::new(&words)).map(|decoded| {
        let SamplerDescriptor { mag_filter, min_filter, mipmap_mode, address_modes, min_lod, max_lod, .. } = decoded;
        let decoded = json!({
            "mag_filter": mag_filter, "min_filter": min_filter, "mipmap_mode": mipmap_mode,
            "address_modes": address_modes, "min_lod": min_lod, "max_lod": max_lod,
            "mip_lod_bias": decoded.mip_lod_bias, "max_anisotropy": decoded.max_anisotropy,
            "compare_op": decoded.compare_op, "border_color": decoded.border_color,
        });
        json!({ "words": sample.sampler, "text": sample.sampler_text(), "decoded": decoded })
    });
    let texel = |Texel { level, position, address, channels, weight, .. }: &Texel| json!({ "level": level, "position": position, "address": address, "channels": channels, "weight": weight });
    json!({
        "image": image,
        "sampler": sampler,
        "coordinates": sample.coordinates,
        "level_of_detail": sample.level_of_detail,
        "border_weight": sample.border_weight,
        "texels": sample.texels.iter().map(texel).collect::<Value>(),
    })
}
