//! Every job in `shaders/`, on every back end. Jobs run in processes of their own, so a crash names its job.
#![cfg(feature = "cli")]

mod common;

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use common::{check_all, corpus, dispatches, job_path, jobs_in, load, output_of, prepare, tools, wavelift};
use serde_json::Value;
use wavelift::{Engine, SpirvOptions};

fn run_corpus(flags: &str) {
    let names = [corpus(), jobs_in(&["stages", "state"])].concat();
    check_all(&names, |name| output_of(&mut wavelift("run", job_path(name), flags)).map(drop));
}

fn run_on_cpu(engine: Engine) {
    if engine.is_supported() {
        run_corpus(&format!("--backend cpu --isa {}", engine.name()));
    } else {
        tools::skip(&format!("a processor with {}", engine.name()));
    }
}

/// `is_checked` adds Khronos's validation layers, which print what they find.
fn run_on_vulkan(names: &[String], lanes: u32, flags: &str, is_checked: bool) {
    let has_layers = Path::new("/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json").exists();
    if !tools::have_vulkan() || is_checked && !tools::have("vulkan-validationlayers", has_layers) {
        return;
    }
    // Vulkan does not promise that workgroups which wait for each other run at once.
    let names = Vec::from_iter(names.iter().filter(|name| *name != "order/groups-that-wait").cloned());
    check_all(&names, |name| {
        let mut command = wavelift("run", job_path(name), &format!("--backend vulkan {flags}"));
        command.env("LP_NATIVE_VECTOR_WIDTH", (32 * lanes).to_string());
        // Many jobs share a module, but one cache would give the code of one width to the other.
        command.env("MESA_SHADER_CACHE_DIR", format!("{}/lavapipe-{lanes}", env!("CARGO_TARGET_TMPDIR")));
        if is_checked {
            command.env("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation");
        }
        let output = output_of(&mut command)?;
        if output.contains("Validation") { Err(output) } else { Ok(()) }
    });
}

#[test]
fn interpreter() {
    run_corpus("--backend interp");
}

#[test]
fn interpreter_optimized() {
    run_corpus("--backend interp --optimized");
}

#[test]
fn cpu_avx512() {
    run_on_cpu(Engine::Avx512);
}

#[test]
fn cpu_avx2() {
    run_on_cpu(Engine::Avx2);
}

#[test]
fn cpu_with_the_general_key() {
    run_corpus("--general-key");
}

#[test]
fn cpu_with_distinct_pointers() {
    let names = Vec::from_iter(corpus().into_iter().filter(|name| name.starts_with("llvm/")));
    check_all(&names, |name| output_of(&mut wavelift("run", job_path(name), "--distinct-pointers")).map(drop));
}

/// The jobs that run under the validation layers, which take time to start.
fn is_validated(name: &str) -> bool {
    name.ends_with("w32") && (name.starts_with("aco/") || name.contains("saxpy"))
}

/// Long arithmetic in wave64, which narrows to nearly the module of its twin in wave32.
fn is_slow_twin(name: &str) -> bool {
    let kernels = ["big-terrain", "double-math", "float-alu", "half-math", "int-alu", "libclc-math", "movrel-array"];
    kernels.iter().any(|kernel| name == format!("llvm/{kernel}-w64"))
}

#[test]
fn vulkan_8_lanes() {
    let is_chosen = |name: &String| !is_validated(name) && !is_slow_twin(name);
    run_on_vulkan(&Vec::from_iter(corpus().into_iter().filter(is_chosen)), 8, "", false);
}

#[test]
#[ignore = "their twins stand for them"]
fn vulkan_8_lanes_in_slow_twins() {
    run_on_vulkan(&Vec::from_iter(corpus().into_iter().filter(|name| is_slow_twin(name))), 8, "", false);
}

#[test]
fn vulkan_8_lanes_under_the_validation_layers() {
    run_on_vulkan(&Vec::from_iter(corpus().into_iter().filter(|name| is_validated(name))), 8, "", true);
}

#[test]
fn draw_state_on_vulkan() {
    run_on_vulkan(&jobs_in(&["state"]), 8, "", true);
}

/// lavapipe takes seconds to compile each group, so these stand for the rest.
const GROUPED_JOBS: [&str; 4] =
    ["stages/cull-torus-w32", "stages/gs-slices-split-w64", "stages/mesh-primitives-w32", "stages/tess-isolines-w32"];

#[test]
fn stages_on_vulkan() {
    let small = ["indexed-mesh", "line-strips", "ngg-", "primitive-id", "rectangles", "strips", "tess-points"];
    let is_small = |name: &String| small.iter().any(|start| name.starts_with(&format!("stages/{start}")));
    let names = Vec::from_iter(jobs_in(&["stages"]).into_iter().filter(is_small));
    run_on_vulkan(&names, 8, "", true);
    run_on_vulkan(&["stages/cull-instances-w64".into(), "stages/tess-terrain-w32".into()], 8, "--drop-culling", true);
}

#[test]
fn stages_as_mesh_shaders() {
    run_on_vulkan(&GROUPED_JOBS.map(String::from), 8, "--best-way mesh", true);
}

#[test]
fn stages_in_compute_passes() {
    run_on_vulkan(&GROUPED_JOBS.map(String::from), 8, "--best-way mesh --set mesh_shaders=false", true);
}

#[test]
fn indirect_draws_and_draws_in_rounds() {
    let names = ["stages/strips-w32", "stages/primitive-id-w32", "stages/tess-points-w32"].map(String::from);
    for flags in ["--indirect", "--indirect --best-way mesh", "--indirect --best-way compute --round-bytes 100000"] {
        run_on_vulkan(&names, 8, flags, true);
    }
    run_on_vulkan(&names[..2], 8, "--best-way compute --round-bytes 1", true);
}

#[test]
#[ignore = "lavapipe takes minutes to compile these"]
fn all_stages_in_every_way() {
    for flags in ["", "--set mesh_shaders=false", "--best-way mesh", "--best-way compute"] {
        run_on_vulkan(&jobs_in(&["stages"]), 8, flags, true);
    }
}

#[test]
fn vertex_fetches_become_attributes_on_request() {
    let has_attributes = |name: &str| {
        let (shader, _, resolved) = prepare(&load(name)).remove(0);
        let mut options = SpirvOptions::default();
        options.vertex_attributes = true;
        !shader.emit(resolved.key(), &options).unwrap().reflection.vertex_attributes.is_empty()
    };
    let has_inputs = |name: &String| {
        let source = fs::read_to_string(job_path(name).join("shader.vert")).unwrap_or_default();
        source.lines().any(|line| line.starts_with("layout") && line.contains(") in "))
    };
    let names: Vec<_> = corpus().into_iter().filter(has_inputs).collect();
    check_all(&names, |name| if has_attributes(name) { Ok(()) } else { Err("it has no attributes".into()) });
    run_on_vulkan(&names, 8, "--vertex-attributes", true);
}

/// lavapipe itself crashes on every draw at this width.
fn run_on_16_lanes(is_chosen: impl Fn(&String) -> bool) {
    run_on_vulkan(&Vec::from_iter(dispatches().into_iter().filter(is_chosen)), 16, "", false);
}

/// Compiled wave64 code, and the longest kernels, among them those of rays and tiled images.
fn is_slow_to_compile(name: &str) -> bool {
    let long = ["rays/", "tiled/", "llvm/big-terrain", "llvm/lds-reduce-O0", "llvm/libclc-math"];
    name.ends_with("w64") && !name.starts_with("asm/") || long.iter().any(|start| name.starts_with(start))
}

#[test]
fn vulkan_16_lanes() {
    run_on_16_lanes(|name| !is_slow_to_compile(name));
}

#[test]
#[ignore = "lavapipe takes minutes to compile these"]
fn vulkan_16_lanes_in_large_shaders() {
    run_on_16_lanes(|name| is_slow_to_compile(name));
}

/// The report on each of a job's shaders.
fn convert(name: &str, flags: &str, folder: &tempfile::TempDir) -> Result<Vec<Value>, String> {
    let report = output_of(wavelift("convert", job_path(name), flags).args(["--json", "--out"]).arg(folder.path()))?;
    Ok(serde_json::from_str::<Value>(&report).unwrap()["shaders"].as_array().unwrap().clone())
}

#[test]
fn every_module_validates() {
    if !tools::have_program("spirv-val") {
        return;
    }
    check_all(&corpus(), |name| {
        let folder = tempfile::tempdir().unwrap();
        let mut seen = HashSet::new();
        // `tests/profiles.rs` validates both float modes for 8, 32 and 64 lanes.
        for (lanes, float) in [(8, "host"), (16, "exact"), (32, "host"), (64, "exact")] {
            let flags = format!("--subgroup-size {lanes} --float {float}");
            for shader in convert(name, &flags, &folder).map_err(|why| format!("{flags}: {why}"))? {
                let module = shader["output"].as_str().unwrap();
                if seen.insert(fs::read(module).unwrap()) {
                    output_of(Command::new("spirv-val").args(["--target-env", "vulkan1.2", module]))
                        .map_err(|why| format!("{} shader, {flags}: {why}", shader["stage"]))?;
                }
            }
        }
        Ok(())
    });
}

/// Fails for each shader of the jobs that is not narrowed, unless `is_exempt` says so of its job and stage.
fn expect_narrowed(names: &[String], flags: &str, is_exempt: impl Fn(&str, &str) -> bool + Sync) {
    check_all(names, |name| {
        for shader in convert(name, flags, &tempfile::tempdir().unwrap())? {
            let stage = shader["stage"].as_str().unwrap();
            if shader["narrowed"] != true && !is_exempt(name, stage) {
                return Err(format!("the {stage} shader is not narrowed: {}", shader["obstacle"]));
            }
        }
        Ok(())
    });
}

fn source_mentions(name: &str, file: &str, words: &[&str]) -> bool {
    let source = fs::read_to_string(job_path(name).join(file)).unwrap();
    words.iter().any(|word| source.contains(word))
}

#[test]
fn kernels_with_distinct_pointers_and_no_wave_operation_lds_or_atomic_are_narrowed() {
    let is_plain = |name: &String| {
        name.starts_with("llvm/")
            && !name.starts_with("llvm/wave-")
            && !name.contains("-O0-")
            && !source_mentions(name, "kernel.cl", &["__local ", " local ", "atomic_", "atom_"])
    };
    let names: Vec<_> = corpus().into_iter().filter(is_plain).collect();
    for expected in ["llvm/sgpr-spill-w64", "llvm/function-call-w32", "llvm/int-divide-w64"] {
        assert!(names.iter().any(|name| name == expected), "{expected} is not checked");
    }
    // One of its stores chooses between two pointers, so it may reach what other lanes have yet to load.
    expect_narrowed(&names, "--distinct-pointers", |name, _| name.starts_with("llvm/divergent-if-"));
}

#[test]
fn graphics_shaders_with_no_subgroup_operation_or_atomic_are_narrowed() {
    let names: Vec<_> = corpus().into_iter().filter(|name| job_path(name).join("shader.frag").is_file()).collect();
    expect_narrowed(&names, "", |name, stage| {
        source_mentions(name, if stage == "vertex" { "shader.vert" } else { "shader.frag" }, &["subgroup", "atomic"])
    });
}

#[test]
fn a_shader_that_is_not_narrowed_names_the_instruction() {
    let shaders = convert("llvm/wave-dpp-w64", "", &tempfile::tempdir().unwrap()).unwrap();
    assert_eq!(shaders[0]["narrowed"], false);
    let obstacle = &shaders[0]["obstacle"];
    let listing = output_of(&mut wavelift("disasm", job_path("llvm/wave-dpp-w64"), "")).unwrap();
    let place = format!("// {:012X}:", obstacle["pc"].as_u64().unwrap());
    let line = listing.lines().find(|line| line.contains(&place)).unwrap();
    assert_eq!(line.split(" //").next().unwrap().trim_end(), obstacle["instruction"]);
}
