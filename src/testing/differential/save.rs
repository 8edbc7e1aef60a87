//! Saves a job that failed, with what helps to find out why.

use std::fmt::{Display, Write};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::inspect::{self, Host};
use crate::job::{Expectation, Job};
use crate::runner::CpuOptions;
use crate::{Engine, Resolved, Result, Walk, disassemble};

pub fn failure_folder(tester: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "target", tester].iter().collect()
}

/// Saves it expecting the reference's results, with its listing and its IR after each pass. Says where, or why not.
pub fn save_job(folder: &Path, mut job: Job) -> String {
    let reference = job.run(&CpuOptions { timeout: Duration::from_secs(2), ..CpuOptions::new(Engine::Reference) });
    let regions = reference.map(|run| run.regions).unwrap_or_default().into_iter().enumerate();
    job.expectations = regions.map(|(index, region)| Expectation::exact(index, region.bytes)).collect();
    if let Err(error) = job.save(folder) {
        return error.to_string();
    }
    let (mut listing, mut passes) = (String::new(), String::new());
    if let Err(error) = describe(&job, &mut listing, &mut passes) {
        passes += &error.to_string();
    }
    fs::write(folder.join("listing.s"), listing).and(fs::write(folder.join("passes.txt"), passes)).expect("saved text");
    folder.display().to_string()
}

fn describe(job: &Job, listing: &mut String, passes: &mut String) -> Result<()> {
    let mut visit = |pass: &str, function: &dyn Display| _ = writeln!(passes, "; after {pass}\n{function:#}");
    for (_, guest) in job.shaders() {
        *listing += &disassemble(&guest.code, Walk::Linear, job.target, guest.wave_size)?.to_string();
    }
    for (stage, guest) in job.shaders() {
        let (shader, mut resolved) = (inspect::analyse(&job.source(stage, guest), &mut visit)?, Resolved::default());
        shader.resolve_for_cpu(&guest.launch(None), &job.initial_memory()?, &mut resolved)?;
        inspect::specialize(&shader, resolved.key(), Host::Cpu, &mut visit)?;
    }
    Ok(())
}
