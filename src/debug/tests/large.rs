//! Verifying jobs that are too large to interpret whole.

use std::time::Instant;

use super::*;
use crate::job::Rectangle;

/// A draw of the corpus on larger targets. It expects nothing, as a captured one does.
fn enlarged(name: &str, [width, height]: [u32; 2]) -> Job {
    let mut job = corpus(name);
    let Work::Draw(draw) = &mut job.work else { unreachable!() };
    let regions = draw.colors.iter().map(|color| color.region).chain(draw.depth);
    for (index, address) in regions.zip((1..).map(|number| number << 36)) {
        let region = &mut job.regions[index];
        let pixel = &region.bytes[..region.bytes.len() / (draw.width * draw.height) as usize];
        region.bytes = pixel.repeat((width * height) as usize);
        region.address = address;
    }
    (draw.width, draw.height) = (width, height);
    job.expectations.clear();
    job
}

/// Only one workgroup of a thousand takes the larger of two different numbers.
#[test]
fn a_pass_that_is_wrong_in_one_workgroup_is_named_from_that_one() {
    let text = "s_cmp_eq_u32 s2, 617; s_cselect_b32 s4, 9, 0; v_add_nc_u32 v2, s4, v0; v_max_i32 v2, v2, v0
        global_store_dword v1, v2, s[0:1]";
    let Some(mut job) = kernel(text) else { return };
    let Work::Dispatch(dispatch) = &mut job.work else { unreachable!() };
    dispatch.groups[0] = 1000;
    job.regions[0].bytes = vec![0; 1000 * 256];
    let mut checks = Vec::new();
    assert_eq!(job.verify(&VerifyOptions::default(), |check| checks.push(check.clone())), Ok(None));
    assert_eq!((checks[1].name, &checks[1].part), ("avx2", &None), "the back ends come first");
    if !Engine::Avx2.is_supported() {
        return crate::test_tools::skip("a processor with AVX2");
    }

    let (check, _) = verify_with(&job, "early_masks", |function| change_op(function, Op::SMax, Op::SMin));
    assert_eq!((check.name, &check.part), ("early_masks", &Some(Part::Groups(vec![[617, 0, 0]]))));
    let Verdict::Differs(difference) = check.verdict else { panic!("{check:?}") };
    assert_eq!(difference.writer.unwrap().subject, Some(thread(617, 0)));
}

#[test]
fn a_wrong_pass_of_a_large_draw_is_named_from_a_few_quads() {
    let job = enlarged("aco/textured-floor-w32", [256, 160]);
    for pass in ["constants", "images", "interpolation"] {
        let damage = |function: &mut Function| {
            if function.info.stage == Stage::Pixel {
                function.retain(|function, value| function.op(value) != Op::Output);
            }
        };
        let (check, _) = verify_with(&job, pass, damage);
        let Some(Part::Pixels(Rectangle { width, height, .. })) = check.part else { panic!("{check:?}") };
        assert!(check.name == pass && width * height <= 32 * 32, "{check:?}");
    }
}

/// The device here is the CPU, with a block of pixels changed if the draw has it.
#[test]
fn a_device_that_differs_where_no_pass_does_is_named() {
    let job = enlarged("aco/triangle-w32", [256, 160]);
    let Work::Draw(draw) = &job.work else { unreachable!() };
    let region = draw.colors[0].region;
    let device = |job: &Job| {
        let mut run = job.run(&CpuOptions::new(Engine::best()))?;
        let Work::Draw(draw) = &job.work else { unreachable!() };
        for [x, y, _] in
            draw.pixels_in(draw.rectangle).filter(|[x, y, _]| (112..144).contains(x) && (64..96).contains(y))
        {
            run.regions[region].bytes[4 * (256 * y + x) as usize] ^= 0x80;
        }
        Ok(run)
    };
    let check =
        job.verify(&VerifyOptions { device: Some(&device), ..VerifyOptions::default() }, |_| {}).unwrap().unwrap();
    let Verdict::Differs(difference) = &check.verdict else { panic!("{check:?}") };
    assert!(
        check.name == "vulkan" && difference.writer.as_ref().unwrap().instruction.starts_with("exp mrt0"),
        "{check:?}"
    );
}

/// Prints, as JSON, how long `pbr` takes at 1920 × 1080 as it is and with a wrong pass.
#[cfg(feature = "vulkan")]
#[test]
#[ignore = "tools/bench/run runs it, optimized"]
fn time_pbr_at_1080p() {
    let job = enlarged("aco/pbr-w32", [1920, 1080]);
    let device = crate::vulkan::Device::open().unwrap();
    let spirv = crate::SpirvOptions::new(device.profile(), crate::FloatMode::Exact);
    let run = |job: &Job| device.run(job, &spirv, 1);
    let options = VerifyOptions { device: Some(&run), ..VerifyOptions::default() };
    let timed = || {
        let start = Instant::now();
        let failure = job.verify(&options, |_| {}).unwrap();
        (start.elapsed().as_secs_f64(), failure.map(|check| check.name))
    };
    let (right, failure) = timed();
    assert_eq!(failure, None);
    let damage = |function: &mut Function| {
        if function.info.stage == Stage::Pixel {
            change_op(function, Op::FMax, Op::FMin);
        }
    };
    WRONG_PASS.set(Some(("narrow", damage)));
    let (wrong, failure) = timed();
    assert_eq!(failure, Some("narrow"));
    println!("\n{}", serde_json::json!({ "right_seconds": right, "wrong_seconds": wrong }));
}
