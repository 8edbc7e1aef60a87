//! The corpus on hosts that lack things. Each job passes, or is refused with the name of what is missing.
#![cfg(feature = "cli")]

mod common;

use std::fs;
use std::process::Command;

use common::{check_all, corpus, job_path, load, output_of, prepare, tools, wavelift};
use wavelift::{Error, FloatMode, Module, Profile, SpirvOptions, inspect};

/// Fields whose lack must always be lowered, each with the capability that may then not appear.
const LOWERED: [(&str, &str); 5] = [
    ("float16", "Float16"),
    ("float64", "Float64"),
    ("int64", "Int64"),
    ("storage8", "StorageBuffer8BitAccess"),
    ("storage16", "StorageBuffer16BitAccess"),
];

fn validate(module: &Module) -> Result<(), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytemuck::cast_slice(&module.words)).unwrap();
    output_of(Command::new("spirv-val").args(["--target-env", "vulkan1.2"]).arg(file.path())).map(drop)
}

/// Each field that lavapipe has, with the value that switches it off.
fn switches() -> Vec<(String, &'static str)> {
    let serde_json::Value::Object(fields) = serde_json::to_value(Profile::LAVAPIPE).unwrap() else { unreachable!() };
    let flags = fields.into_iter().filter(|(_, value)| *value == true).map(|(field, _)| (field, "false"));
    let others = [("subgroup_size_range", "null"), ("denormals32", "unknown"), ("denormals64", "unknown")];
    flags.chain(others.map(|(field, value)| (field.to_owned(), value))).collect()
}

/// A job runs only where the switch changes one of its modules; `tests/corpus.rs` has run the rest.
#[test]
fn lavapipe_with_each_feature_switched_off() {
    if !tools::have_vulkan() || !tools::have_program("spirv-val") {
        return;
    }
    let switches = switches();
    assert!(LOWERED.iter().all(|(lowered, _)| switches.iter().any(|(field, _)| field == lowered)));
    check_all(&corpus(), |name| {
        let shaders = prepare(&load(name));
        let emit = |profile| -> wavelift::Result<Vec<Module>> {
            let options = SpirvOptions::new(profile, FloatMode::Exact);
            shaders.iter().map(|(shader, _, resolved)| shader.emit(resolved.key(), &options)).collect()
        };
        let usual = emit(Profile::LAVAPIPE).map_err(|error| error.to_string())?;
        let check = |field: &str, value: &str| {
            let mut profile = Profile::LAVAPIPE;
            profile.set(field, value).unwrap();
            let capability = LOWERED.iter().find(|(lowered, _)| *lowered == field).map(|(_, capability)| capability);
            let modules = match emit(profile) {
                Err(Error::HostLacks { .. }) if capability.is_none() => return Ok(()),
                modules => modules.map_err(|error| error.to_string())?,
            };
            for module in &modules {
                let declares =
                    |name| inspect::spirv(&module.words).unwrap().contains(&format!("OpCapability {name}\n"));
                if capability.is_some_and(declares) {
                    return Err("the module still needs it".to_owned());
                }
            }
            if modules.iter().zip(&usual).all(|(module, usual)| module.words == usual.words) {
                return Ok(());
            }
            modules.iter().try_for_each(validate)?;
            output_of(&mut wavelift("run", job_path(name), &format!("--backend vulkan --set {field}={value}")))
                .map(drop)
        };
        let failures: Vec<_> = switches
            .iter()
            .filter_map(|(field, value)| {
                check(field, value).err().map(|why| format!("without {field}: {}", why.trim_end()))
            })
            .collect();
        if failures.is_empty() { Ok(()) } else { Err(failures.join("\n    ")) }
    });
}

#[test]
fn each_named_profile_gives_valid_modules() {
    if !tools::have_program("spirv-val") {
        return;
    }
    check_all(&corpus(), |name| {
        for (shader, _, resolved) in prepare(&load(name)) {
            let mut seen = Vec::new();
            for &(host, mut profile) in Profile::NAMED {
                // SPIRV-Tools from before 2024 does not know this extension.
                profile.maximal_reconvergence = false;
                match shader.emit(resolved.key(), &SpirvOptions::new(profile, FloatMode::Exact)) {
                    Ok(module) if seen.contains(&module.words) => {}
                    Ok(module) => {
                        validate(&module).map_err(|why| format!("{host}: {why}"))?;
                        seen.push(module.words);
                    }
                    Err(Error::HostLacks { .. }) => {}
                    Err(error) => return Err(format!("{host}: {error}")),
                }
            }
        }
        Ok(())
    });
}
