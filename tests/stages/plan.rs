//! The plans of the corpus's draws: the way that each takes, its modules, and its steps.

use std::fs;
use std::process::Command;

use wavelift::job::{CpuOptions, Job, Run, Work};
use wavelift::vulkan::Device;
use wavelift::{
    Action, Assembly, DrawCall, DrawPlan, DrawShaders, Engine, ExecutionModel, FloatMode, Profile, Recording,
    SpirvOptions, Way,
};

use crate::common::{check_all, jobs_in, load, output_of, prepare, tools};

fn plan_of(job: &Job, options: &SpirvOptions) -> wavelift::Result<DrawPlan> {
    let Work::Draw(draw) = &job.work else { panic!("it is no draw") };
    let prepared = prepare(job);
    let mut keyed = prepared.iter().rev().map(|(shader, _, resolved)| (shader, resolved.key()));
    let pixel = keyed.next();
    let mut shaders = DrawShaders::new(keyed.next().unwrap(), pixel);
    shaders.hull = keyed.next();
    DrawPlan::new(&shaders, &Assembly::new(&job.registers, draw.indices.is_some())?, options)
}

fn plan(name: &str, change: impl FnOnce(&mut SpirvOptions)) -> DrawPlan {
    let mut options = SpirvOptions::default();
    change(&mut options);
    plan_of(&load(&format!("stages/{name}")), &options).unwrap()
}

fn host_stages(plan: &DrawPlan) -> Vec<Vec<ExecutionModel>> {
    plan.passes.iter().map(|pass| pass.modules.iter().map(|module| module.host_stage).collect()).collect()
}

#[test]
fn a_shader_that_passes_its_primitives_on_is_a_plain_one() {
    use ExecutionModel::*;
    for name in ["primitive-id-w32", "primitive-id-w64", "ngg-constant-primitive-w64", "ngg-split-halves-w64"] {
        assert_eq!(host_stages(&plan(name, |_| {})), [[Vertex, Fragment]], "{name}");
    }
    assert_eq!(
        host_stages(&plan("tess-triangles-w64", |_| {})),
        [&[Compute][..], &[Vertex, TessellationControl, TessellationEvaluation, Fragment]]
    );
}

#[test]
fn culling_is_dropped_only_on_the_embedders_word() {
    for name in ["cull-torus-w64", "cull-instances-w32", "tess-terrain-w32"] {
        let kept = plan(name, |_| {});
        assert_eq!(kept.way, Way::Mesh, "{name}");
        assert!(kept.ruled_out[0].obstacle.as_ref().unwrap().instruction.starts_with("exp prim"), "{name}");
        assert_eq!(plan(name, |options| options.draw.drop_culling = true).way, Way::Plain, "{name}");
    }
}

#[test]
fn a_mesh_shader_is_ruled_out_by_name() {
    let reason = |plan: DrawPlan| (plan.way == Way::Compute).then(|| plan.ruled_out[1].reason.clone()).unwrap();
    assert!(reason(plan("gs-sprites-w64", |options| options.profile.mesh_shaders = false)).contains("lacks mesh"));
    assert!(reason(plan("gs-slices-w64", |options| options.draw.layers = 9)).contains("reaches 8 layers"));
    assert_eq!(plan("gs-slices-w64", |options| options.draw.layers = 8).way, Way::Mesh);
}

#[test]
fn a_large_draw_takes_rounds_in_bounded_memory_and_garbage_is_refused() {
    let plan = plan("gs-sprites-w64", |options| options.draw.best_way = Way::Compute);
    let mut recording = Recording::default();
    plan.record(&DrawCall::new(1 << 20, 4), 16, &mut recording).unwrap();
    assert!(recording.steps.len() > 2 && recording.temporary_bytes < 65 << 20);
    assert!(recording.steps[1..].iter().all(|step| step.barrier.is_some()));
    let groups =
        recording.steps.iter().map(|step| if let Action::Dispatch { groups } = step.action { groups } else { 0 });
    assert_eq!(groups.sum::<u32>(), (4 << 20) / 32);

    plan.record(&DrawCall::new(0, 4), 16, &mut recording).unwrap();
    assert_eq!(recording.steps, []);
    for (vertices, instances) in [(u32::MAX, 1), (1, u32::MAX), (u32::MAX, u32::MAX)] {
        let error = plan.record(&DrawCall::new(vertices, instances), 16, &mut recording).unwrap_err();
        assert!(error.to_string().contains("over the limit"), "{error}");
    }
}

#[test]
fn lavapipe_gets_small_rounds() {
    let plan = plan("gs-sprites-w64", |options| {
        options.profile = Profile::LAVAPIPE;
        options.draw.best_way = Way::Compute;
    });
    let mut recording = Recording::default();
    plan.record(&DrawCall::new(1 << 15, 1), 16, &mut recording).unwrap();
    assert!(recording.steps.len() > 2 && recording.temporary_bytes < 2 << 20);
}

/// Plans each job for every `step`th named profile, starting from another one each time.
fn validate(step: usize) {
    if !tools::have_program("spirv-val") {
        return;
    }
    let names = jobs_in(&["stages"]);
    check_all(&names, |name| {
        let (job, file) = (load(name), tempfile::NamedTempFile::new().unwrap());
        let first = names.iter().position(|other| other == name).unwrap() % step;
        for &(host, profile) in Profile::NAMED.iter().skip(first).step_by(step) {
            let mut options = SpirvOptions::new(profile, FloatMode::Host);
            // Debian 12's validator does not know this execution mode.
            options.profile.maximal_reconvergence = false;
            let plan = plan_of(&job, &options);
            for own in plan.map_err(|why| format!("{host}: {why}"))?.passes.iter().flat_map(|pass| &pass.modules) {
                fs::write(&file, Vec::from_iter(own.module.words.iter().flat_map(|word| word.to_le_bytes()))).unwrap();
                output_of(Command::new("spirv-val").args(["--target-env", "vulkan1.2"]).arg(file.path()))
                    .map_err(|why| format!("{host}, {:?}: {why}", own.host_stage))?;
            }
        }
        Ok(())
    });
}

#[test]
fn modules_validate_for_some_profiles() {
    validate(3);
}

#[test]
#[ignore = "the sample stands for it"]
fn modules_validate_for_every_profile() {
    validate(1);
}

#[test]
fn a_ring_is_reached_as_its_descriptor_says_whether_or_not_the_key_has_that() {
    if !tools::have_vulkan() {
        return;
    }
    let device = Device::open().unwrap();
    let options = SpirvOptions::new(device.profile(), FloatMode::Exact);
    let original = load("stages/tess-isolines-w32");
    let picture = |run: wavelift::Result<Run>| run.unwrap().regions.swap_remove(original.expectations[0].region);
    let on_cpu = |job: &Job| picture(job.run(&CpuOptions::new(Engine::best())));
    // These are in the V# of the off-chip ring. They swizzle it, leave it no records, and give it type 2.
    let changes: [fn(&mut [u8]); 3] =
        [|words| words[7] |= 0x80, |words| words[8..12].fill(0), |words| words[15] |= 0x80];
    for (change, is_drawn) in changes.into_iter().zip([true, false, false]) {
        let mut job = original.clone();
        change(&mut job.regions.iter_mut().find(|region| region.name == "ring_table").unwrap().bytes[0x60..]);
        job.expectations[0].bytes = on_cpu(&job).bytes;
        assert_eq!(job.expectations[0].bytes == on_cpu(&original).bytes, is_drawn);
        for run in [device.run(&job, &options, 1), device.run_with_general_key(&job, &options, 1)] {
            assert_eq!(job.check(&run.unwrap().regions), []);
        }
    }
}
