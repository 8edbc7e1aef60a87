//! What the page shows of a job as it runs: its targets, its textures, and the trace of one lane.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use wavelift::job::{Cause, Change, CpuOptions, Invocation, Job, Picture, Reach, Sample, Step, Texel};
use wavelift::job::{Subject, Trace, TraceEnd, TraceOptions};
use wavelift::{Engine, Error, ImageDescriptor, Shader};

use super::{Gathered, remark};
use crate::input::{Input, InputShader};
use crate::inspect::Arguments;
use crate::output;
use crate::trace::{branch_result, fates};

/// The most texels along a side of a texture's picture, and the most textures.
const TEXTURE_SIDE: u32 = 256;
const MOST_TEXTURES: usize = 64;

pub fn describe(
    input: &Input,
    shaders: &[InputShader],
    arguments: &Arguments,
    gathered: &mut Gathered,
) -> Result<Value> {
    let Input::Job(job) = input else {
        ensure!(!arguments.lane.is_given(), "only a job has pixels, vertices and threads to show the values of");
        return Ok(json!({ "targets": [], "verdicts": [], "textures": [], "trace": null }));
    };
    let mut options = TraceOptions::default();
    if arguments.lane.is_given() {
        options.subject = arguments.lane.subject(job, arguments.guest.stage)?;
    }
    let trace = match options.subject.map(|_| job.trace(&options)).transpose() {
        Err(error @ Error::Usage { .. }) => return Err(error.into()),
        // The columns say why the shader is refused.
        trace => trace.unwrap_or_default(),
    };
    let pixel = if let Some(Subject::Pixel(pixel)) = options.subject { Some(pixel) } else { None };
    let (targets, verdicts) = targets(job, pixel, gathered)?;
    let textures = textures(job, shaders, trace.as_ref())?;
    let trace = options.subject.zip(trace).map(|(subject, trace)| {
        let shader = shaders.iter().position(|shader| shader.source.stage == subject.stage(job));
        traced(subject, &trace, shader)
    });
    Ok(json!({ "targets": targets, "verdicts": verdicts, "textures": textures, "trace": trace }))
}

/// Alpha is left out, since it is often no opacity, and a picture that cannot be seen tells nothing.
fn figure(picture: &Picture, caption: &str) -> Result<Value> {
    let mut opaque = picture.clone();
    for pixel in opaque.rgba.chunks_exact_mut(4) {
        pixel[3] = u8::MAX;
    }
    let source = format!("data:image/png;base64,{}", BASE64_STANDARD.encode(output::png(&opaque)?));
    Ok(json!({ "source": source, "caption": caption, "width": picture.width, "height": picture.height }))
}

/// Runs the job, and gives the pictures of its targets and what has become of its expectations.
fn targets(job: &Job, pixel: Option<[u32; 2]>, gathered: &mut Gathered) -> Result<(Vec<Value>, Vec<Value>)> {
    let memory = match job.run(&CpuOptions::new(Engine::best())) {
        Ok(run) => run.regions,
        // A fault is what the user has come to look at, so it does not make the command fail.
        Err(error @ Error::Fault(_)) => {
            return Ok((Vec::new(), vec![remark(error.to_string(), Some(false), error.pc())]));
        }
        Err(error) => return Ok((Vec::new(), vec![gathered.error(error.into(), "running it".to_owned())])),
    };
    let mismatches = job.check(&memory);
    let mut pictures: Vec<_> = job.pictures(&memory).map(|picture| (picture, "")).collect();
    for mismatch in &mismatches {
        let expectation = &job.expectations[mismatch.expectation];
        let mut expected = memory.clone();
        expected[expectation.region].bytes.clone_from(&expectation.bytes);
        pictures.extend(job.difference(mismatch, &memory).map(|picture| (picture, ", differences in red")));
        let wanted = job.pictures(&expected).filter(|picture| picture.region == expectation.region);
        pictures.extend(wanted.map(|picture| (picture, ", as expected")));
    }
    let mut figures = Vec::new();
    for (picture, suffix) in pictures {
        let mut figure = figure(&picture, &format!("{}{suffix}", job.regions[picture.region].name))?;
        figure["pixel"] = json!(pixel);
        figures.push(figure);
    }
    let mut verdicts: Vec<_> =
        mismatches.iter().map(|mismatch| remark(mismatch.to_string(), Some(false), None)).collect();
    if job.expectations.is_empty() {
        verdicts.push(remark("The job expects nothing, so there is no difference to show.".to_owned(), None, None));
    } else if mismatches.is_empty() {
        verdicts.push(remark("On the CPU, it meets all of its expectations.".to_owned(), Some(true), None));
    }
    Ok((figures, verdicts))
}

/// The images that the trace reached, and then those that resolving finds.
fn textures(job: &Job, shaders: &[InputShader], trace: Option<&Trace>) -> Result<Vec<Value>> {
    let steps = trace.iter().flat_map(|trace| &trace.invocations).flat_map(|invocation| &invocation.steps);
    let mut images: Vec<[u32; 8]> = steps.filter_map(|step| Some(step.sample.as_ref()?.image)).collect();
    for shader in shaders {
        let analysed = Shader::analyse(&shader.source).ok();
        if let Some(Ok(Some(resolved))) = analysed.map(|analysed| shader.resolve(&analysed, None)) {
            let descriptors = (0..).map_while(|index| resolved.descriptor(index));
            images.extend(descriptors.filter_map(|words| <[u32; 8]>::try_from(words).ok()));
        }
    }
    let mut seen = std::collections::HashSet::new();
    images.retain(|words| seen.insert(*words));

    let mut figures = Vec::new();
    for words in images.into_iter().take(MOST_TEXTURES) {
        if let (Some(image), Some(picture)) = (ImageDescriptor::new(&words), job.texture(&words, TEXTURE_SIDE)) {
            let mut figure = figure(&picture, &format!("{}: {image}", job.regions[picture.region].name))?;
            let [width, height] = level_size(&image, image.base_level);
            figure["width"] = json!(width);
            figure["height"] = json!(height);
            figure["image"] = json!(words);
            figures.push(figure);
        }
    }
    Ok(figures)
}

fn level_size(image: &ImageDescriptor, level: u32) -> [u32; 2] {
    [0, 1].map(|axis| (image.extent[axis] >> level).max(1))
}

/// `shader` is the place among the page's shaders of the one that was traced.
fn traced(subject: Subject, trace: &Trace, shader: Option<usize>) -> Value {
    let mut remarks: Vec<_> = fates(trace).into_iter().map(|fate| remark(fate.text, None, fate.pc)).collect();
    if trace.invocations.is_empty() {
        remarks.push(remark("The shader never runs for it.".to_owned(), None, None));
    }
    let last_written = trace.invocations.iter().rposition(|invocation| trace.is_written(invocation));
    match &trace.end {
        TraceEnd::Fault(fault) => {
            remarks.push(remark(Error::Fault(fault.clone()).to_string(), Some(false), Some(fault.pc)))
        }
        TraceEnd::TooLong => remarks.push(remark("The trace is too long, and is cut short.".to_owned(), None, None)),
        _ => {}
    }
    json!({
        "subject": subject.to_string(),
        "shader": shader,
        "remarks": remarks,
        "invocation": last_written.unwrap_or(trace.invocations.len().saturating_sub(1)),
        "invocations": Value::from_iter((1..).zip(&trace.invocations).map(|(number, own)| invocation(number, own))),
    })
}

fn invocation(number: usize, invocation: &Invocation) -> Value {
    let entry: Vec<_> = invocation.entry.iter().map(Change::to_string).collect();
    json!({
        "title": format!("run {number}, at depth {}", invocation.depth.unwrap_or_default()),
        "lane": invocation.lane,
        "entry": entry.join("\n"),
        "steps": Value::from_iter(invocation.steps.iter().map(step)),
    })
}

/// There are many values and causes, so they are lists and not objects.
fn step(step: &Step) -> Value {
    let values = |values: &[Change]| {
        Value::from_iter(values.iter().map(|value| json!([value.place, value.bits, value.meaning])))
    };
    let lanes = |lanes: u64| if lanes == u64::MAX { String::new() } else { format!("{lanes:x}") };
    let cause = |cause: &Cause| {
        let reach = match cause.reach {
            Reach::Lane => "lane",
            Reach::Quad => "quad",
            _ => "wave",
        };
        json!([cause.step, cause.place(), lanes(cause.readers), reach, lanes(cause.writers)])
    };
    json!({
        "pc": step.pc,
        "text": step.instruction,
        "active": step.active,
        "note": branch_result(step),
        "operands": values(&step.operands),
        "reads": Value::from_iter(step.reads.iter().map(|address| format!("{address:#x}"))),
        "results": values(&step.changes),
        "causes": Value::from_iter(step.causes.iter().map(cause)),
        "sample": step.sample.as_deref().map(sample),
    })
}

fn sample(sample: &Sample) -> Value {
    let lines = [("T#", Some(sample.image_text())), ("S#", sample.sampler_text()), ("at", sample.place_text())];
    let texel = |texel: &Texel| {
        let size = ImageDescriptor::new(&sample.image).map_or([1; 2], |image| level_size(&image, texel.level));
        let place = [0, 1].map(|axis| (texel.position[axis] as f32 + 0.5) / size[axis] as f32);
        json!({ "text": format!("level {} {texel}", texel.level), "channels": texel.channels, "place": place })
    };
    json!({
        "image": sample.image,
        "lines": Value::from_iter(lines.into_iter().filter_map(|(label, text)| Some(json!([label, text?])))),
        "texels": Value::from_iter(sample.texels.iter().map(texel)),
    })
}
