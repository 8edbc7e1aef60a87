mod large;
mod why;

use super::*;
use crate::compiler::WRONG_PASS;
use crate::ir::Op;
use crate::job::{Dispatch, Shader, Work};
use crate::test_tools::assemble;
use crate::{Error, FaultKind, Register, Registers, Target, Vertex, WaveSize};

const DATA: u64 = 0x1_0000_0000;

/// Two workgroups of two waves, with `DATA` in s[0:1], the workgroup in s2, the thread in v0, and in v1 four times the
/// thread's index in the dispatch. The text starts at pc 0xc.
fn kernel(text: &str) -> Option<Job> {
    let text = format!("v_lshl_add_u32 v1, s2, 6, v0; v_lshlrev_b32 v1, 2, v1; {text}; s_endpgm");
    let mut shader = Shader::new(assemble(&text, "gfx1030", 32)?, 0x2000, WaveSize::Wave32);
    shader.user_data = vec![DATA as u32, (DATA >> 32) as u32];
    let registers = [
        (Register::ComputePgmRsrc1, 1),
        (Register::ComputePgmRsrc2, 2 << 1 | 1 << 7 | 1 << 15),
        (Register::ComputeNumThreadX, 64),
    ]
    .into_iter()
    .collect::<Registers>();
    let mut job = Job::new(Target::Gfx1030, Work::Dispatch(Dispatch::new(shader, [2, 1, 1])), registers);
    job.regions.push(Region::new("data", DATA, vec![0; 1024]));
    Some(job)
}

fn corpus(name: &str) -> Job {
    Job::load(format!("{}/shaders/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn thread(group: u32, thread: u32) -> Subject {
    Subject::Thread { group: [group, 0, 0], thread }
}

fn following(subject: Subject) -> TraceOptions {
    TraceOptions { subject: Some(subject), ..TraceOptions::default() }
}

fn lines(invocation: &Invocation) -> Vec<String> {
    let line = |step: &Step| {
        let changes: Vec<_> = step.changes.iter().map(Change::to_string).collect();
        format!("{:#x}{} {}", step.pc, if step.active { ":" } else { " off:" }, changes.join(", "))
            .trim_end()
            .to_owned()
    };
    invocation.steps.iter().map(line).collect()
}

#[test]
fn a_trace_shows_what_each_instruction_changes() {
    let text = "v_cvt_f32_u32 v2, v0; v_cmpx_gt_u32 34, v0; v_mul_f32 v2, 0.5, v2; s_mov_b32 exec_lo, -1
        s_cmp_eq_u32 s2, 1; s_cbranch_scc1 skip; v_mov_b32 v2, 0; skip: global_store_dword v1, v2, s[0:1]";
    let Some(job) = kernel(text) else { return };
    let trace = job.trace(&following(thread(1, 35))).unwrap();
    let [invocation] = &trace.invocations[..] else { panic!("{trace:?}") };
    assert_eq!((invocation.lane, &trace.end), (3, &TraceEnd::Finished));
    assert!(invocation.entry.iter().any(|change| change.to_string() == "v0 = 0x23 (35)"), "{invocation:?}");
    let want = [
        "0x0: v1 = 0x63 (99)",
        "0x8: v1 = 0x18c (396)",
        "0xc: v2 = 0x420c0000 (35.0)",
        "0x10: exec_lo = 3",
        "0x14 off:",
        "0x18 off: exec_lo = 0xffffffff",
        "0x1c: scc = 1",
        "0x20:",
        "0x28: [0x10000018c] = 0x420c0000 (35.0)",
        "0x30:",
    ];
    assert_eq!(lines(invocation), want);
    assert_eq!(job.trace(&TraceOptions { alone: true, ..following(thread(1, 35)) }).unwrap(), trace);
    assert!(matches!(job.trace(&following(thread(2, 0))), Err(Error::Usage { .. })));
    assert!(matches!(job.trace(&following(Subject::Pixel([0, 0]))), Err(Error::Usage { .. })));
}

#[test]
fn the_first_nan_is_found_in_any_thread_and_integers_are_not_nans() {
    let search = TraceOptions { stop_at_nan: true, ..TraceOptions::default() };
    for (convert, root) in
        [("f32_i32 v3", "f32 v4, v3"), ("f16_i16 v3", "f16 v4, v3"), ("f64_i32 v[4:5]", "f64 v[6:7], v[4:5]")]
    {
        let text =
            format!("v_mov_b32 v8, -1; v_sub_nc_u32 v2, 400, v1; v_cvt_{convert}, v2; v_mov_b32 v9, 0; v_sqrt_{root}");
        let Some(job) = kernel(&text) else { return };
        let trace = job.trace(&search).unwrap();
        assert_eq!((trace.invocations[0].subject, &trace.end), (thread(1, 37), &TraceEnd::Nan), "{root}");
        assert!(trace.invocations[0].steps.last().unwrap().instruction.starts_with("v_sqrt"));
        assert_eq!(
            job.trace(&TraceOptions { subject: Some(thread(1, 36)), ..search }).unwrap().end,
            TraceEnd::Finished
        );
    }
}

#[test]
fn a_trace_ends_at_a_fault_and_in_an_endless_loop() {
    let Some(job) = kernel("global_load_dword v2, v1, s[0:1] offset:1000") else { return };
    let trace = job.trace(&TraceOptions::default()).unwrap();
    let TraceEnd::Fault(fault) = &trace.end else { panic!("{trace:?}") };
    assert_eq!((fault.kind, fault.pc, fault.lane), (FaultKind::Access(DATA + 1024), 0xc, 6));
    assert_eq!(trace.invocations[0].steps.last().unwrap().pc, 0xc);

    let trace =
        kernel("again: s_branch again").unwrap().trace(&TraceOptions { max_steps: 50, ..TraceOptions::default() });
    assert_eq!(trace.map(|trace| (trace.invocations[0].steps.len(), trace.end)), Ok((50, TraceEnd::TooLong)));
}

#[test]
fn a_pixel_exports_what_the_target_gets_and_a_vertex_its_position() {
    let job = corpus("aco/triangle-w32");
    let Work::Draw(draw) = &job.work else { unreachable!() };
    let [x, y] = [draw.width / 2, draw.height / 2];
    let last = |trace: &Trace, place: &str| {
        let changes = trace.invocations.last().unwrap().steps.iter().flat_map(|step| &step.changes);
        changes.rev().find(|change| change.place == place).map(|change| f32::from_bits(change.bits))
    };
    let trace = job.trace(&following(Subject::Pixel([x, y]))).unwrap();
    let target = &job.run(&CpuOptions::new(Engine::Reference)).unwrap().regions[draw.colors[0].region];
    let green = target.bytes[4 * (y * draw.width + x) as usize + 1];
    assert!(green != 0 && (last(&trace, "mrt0.g").unwrap() * 255.0).round() == f32::from(green), "{trace:?}");
    let trace = job.trace(&following(Subject::Vertex(Vertex { index: 2, instance: 0 }))).unwrap();
    assert!(last(&trace, "position.w").is_some_and(|w| w > 0.0), "{trace:?}");
}

#[test]
fn a_vertex_is_found_by_its_index_in_a_group() {
    // The index is in v5 of an NGG shader, and in v2 of a hull shader.
    for (name, index, place) in [("stages/cull-torus-w32", 11, "v5"), ("stages/tess-triangles-w64", 4, "v2")] {
        let trace = corpus(name).trace(&following(Subject::Vertex(Vertex { index, instance: 0 }))).unwrap();
        let [invocation] = &trace.invocations[..] else { panic!("{name}: {} invocations", trace.invocations.len()) };
        assert!(invocation.entry.iter().any(|change| change.place == place && change.bits == index), "{name}");
        assert_eq!(invocation.steps.last().unwrap().instruction, "s_endpgm");
    }
}

#[test]
fn a_pixel_is_found_in_its_own_layer() {
    let job = corpus("stages/gs-slices-w64");
    let memory = job.run(&CpuOptions::new(Engine::best())).unwrap().regions;
    let picture = job.pictures(&memory).next().unwrap();
    let Work::Draw(draw) = &job.work else { unreachable!() };
    assert_eq!(picture.height, draw.height * draw.layers);
    let drawn = picture.rgba.chunks(4).rposition(|pixel| pixel != [0; 4]).unwrap() as u32;
    let [x, y] = [drawn % draw.width, drawn / draw.width];
    let trace = job.trace(&following(Subject::Pixel([x, y]))).unwrap();
    assert!(y >= draw.height && trace.invocations.len() == 1, "{y}, {}", trace.invocations.len());
}

/// Verifies with a pass that also does damage. Gives the failure, and the number of checks.
fn verify_with(job: &Job, pass: &'static str, damage: fn(&mut Function)) -> (Check, usize) {
    WRONG_PASS.set(Some((pass, damage)));
    let mut checks = 0;
    let failure = job.verify(&VerifyOptions::default(), |_| checks += 1);
    WRONG_PASS.set(None);
    (failure.unwrap().expect("the wrong pass is noticed"), checks)
}

fn change_op(function: &mut Function, from: Op, to: Op) {
    let last = function.values().rfind(|&value| function.op(value) == from);
    if let Some(value) = last {
        let (attr, args) = (function.attr(value), function.args(value).to_vec());
        function.redefine(value, to, attr, &args);
    }
}

#[test]
fn a_wrong_pass_is_named_with_the_address_and_the_pc_that_wrote_it() {
    let text = "global_store_dword v1, v0, s[0:1]; v_min_u32 v2, 300, v1; v_max_i32 v2, v2, v0
        v_xor_b32 v2, 7, v2; global_store_dword v1, v2, s[0:1]";
    let Some(job) = kernel(text) else { return };
    assert_eq!(job.verify(&VerifyOptions::default(), |check| assert!(!check.verdict.is_failure())), Ok(None));
    for pass in ["spills", "early_masks", "narrow"] {
        let (check, checks) = verify_with(&job, pass, |function| change_op(function, Op::SMax, Op::SMin));
        assert_eq!((check.name, check.pass), (pass, Some((Stage::Compute, checks))));
        let Verdict::Differs(difference) = check.verdict else { panic!("{check:?}") };
        let writer = difference.writer.unwrap();
        assert_eq!((difference.mismatch.address, writer.pc, writer.subject), (DATA + 4, 0x24, Some(thread(0, 1))));
        assert_eq!(writer.instruction, "global_store_dword v1, v2, s[0:1]");
    }
}

#[test]
fn a_pass_that_drops_a_store_or_makes_a_fault_is_named() {
    let Some(job) = kernel("v_and_b32 v1, 0x1fc, v1; global_store_dword v1, v0, s[0:1]") else { return };
    let drop_stores = |function: &mut Function| function.retain(|function, value| function.op(value) != Op::Store);
    let (check, _) = verify_with(&job, "dead_code", drop_stores);
    let Verdict::Differs(difference) = &check.verdict else { panic!("{check:?}") };
    assert_eq!((check.name, difference.writer.as_ref().map(|writer| writer.pc)), ("dead_code", Some(0x14)));

    let (check, _) = verify_with(&job, "constants", |function| change_op(function, Op::Add, Op::Sub));
    assert!(check.name == "constants" && matches!(check.verdict, Verdict::Fails(Error::Fault(_))), "{check:?}");
}

#[test]
fn a_wrong_pass_in_a_pixel_shader_is_named_with_the_pixel_and_its_export() {
    let damage = |function: &mut Function| {
        if function.info.stage == Stage::Pixel {
            change_op(function, Op::HalfToF, Op::Not);
        }
    };
    let (check, _) = verify_with(&corpus("aco/triangle-w32"), "constants", damage);
    let Verdict::Differs(difference) = &check.verdict else { panic!("{check:?}") };
    let writer = difference.writer.as_ref().unwrap();
    assert_eq!((check.name, writer.subject), ("constants", difference.mismatch.pixel.map(Subject::Pixel)));
    assert!(writer.instruction.starts_with("exp mrt0"), "{writer}");
}

#[test]
fn a_wrong_pass_for_vulkan_is_named() {
    let drop_stores: fn(&mut Function) = |function| function.retain(|function, value| function.op(value) != Op::Store);
    let drop_outputs: fn(&mut Function) =
        |function| function.retain(|function, value| function.op(value) != Op::Output);
    for (name, passes, damage) in [
        ("order/barrier-sites", &["slots", "sink", "barriers"][..], drop_stores),
        ("asm/walkthrough-w32", &["branch_facts"], drop_stores),
        ("aco/triangle-w32", &["live", "kills", "derivatives", "colors", "interpolation"], drop_outputs),
        ("aco/triangle-w32", &["helper_writes", "outputs", "branch_facts"], drop_outputs),
        ("aco/forward-lights-w32", &["partial_wave"], drop_outputs),
    ] {
        let job = corpus(name);
        for &pass in passes {
            let (check, _) = verify_with(&job, pass, damage);
            assert!(check.name == pass && matches!(check.verdict, Verdict::Differs(_)), "{name}, {pass}: {check:?}");
        }
    }
}

/// The device here is the interpreter, with its result changed.
#[test]
fn a_device_may_round_floats_but_not_integers_and_threads_may_take_any_order() {
    let text = "v_cvt_f32_u32 v2, v0; global_store_dword v1, v2, s[0:1]; global_store_dword v1, v1, s[0:1] offset:512";
    let Some(job) = kernel(text) else { return };
    let verdict = |job: &Job, region: usize, offset: usize| {
        let device = |job: &Job| {
            let mut run = job.run(&CpuOptions::new(Engine::Reference))?;
            run.regions[region].bytes[offset] ^= 1;
            Ok(run)
        };
        let mut last = None;
        job.verify(&VerifyOptions { device: Some(&device), ..VerifyOptions::default() }, |check| {
            last = Some(check.clone())
        })
        .unwrap();
        last.filter(|check| check.name == "vulkan").unwrap().verdict
    };
    assert_eq!(verdict(&job, 0, 40), Verdict::Agrees);
    for (offset, pc) in [(42, 0x10), (552, 0x18)] {
        let Verdict::Differs(difference) = verdict(&job, 0, offset) else { panic!("byte {offset} is forgiven") };
        assert_eq!(difference.writer.map(|writer| (writer.pc, writer.subject)), Some((pc, Some(thread(0, 10)))));
    }
    let text = "v_mov_b32 v2, 0; v_mov_b32 v3, 4; global_atomic_add v2, v2, v3, s[0:1] glc
        global_store_dword v2, v0, s[0:1] offset:4";
    assert_eq!(verdict(&kernel(text).unwrap(), 0, 8), Verdict::AgreesApartFrom(vec!["data".into()]));
}

#[test]
fn a_store_of_generated_code_is_found_without_the_interpreter() {
    let Some(job) = kernel("global_store_dword v1, v0, s[0:1]") else { return };
    let run = job.run(&CpuOptions::new(Engine::Reference)).unwrap();
    let mismatch = &compare::mismatches(&job, &job.regions, &run.regions, compare::Closeness::Exact)[0];
    let writer = job.stray_writer(mismatch, Engine::best(), Duration::MAX).unwrap();
    assert_eq!((writer.pc, writer.subject), (0xc, Some(thread(0, 1))));
}

#[test]
fn only_the_bits_of_a_nan_are_forgiven() {
    let Some(mut job) = kernel("") else { return };
    let differs = |job: &Job, want: u32, got: u32| {
        let [want, got] = [want, got].map(|bits| [Region::new("data", DATA, bits.to_le_bytes().to_vec())]);
        !compare::mismatches(job, &want, &got, compare::Closeness::Exact).is_empty()
    };
    assert!(!differs(&job, 0x7fc0_0000, 0xffc0_0123));
    assert!(differs(&job, u32::MAX, u32::MAX - 1) && differs(&job, 0, 1 << 31));
    let expectation = crate::job::Expectation::exact(0, Vec::new());
    job.expectations.push(crate::job::Expectation { element: crate::job::ElementType::F32, abs: 1.0, ..expectation });
    assert!(!differs(&job, u32::MAX, u32::MAX - 1));
    assert!(differs(&job, 0, 1 << 31) && differs(&job, 0x3f80_0000, 0x3f80_0001));
}
