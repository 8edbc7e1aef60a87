//! Writes a job to disk. Nothing is written for a job that would not load again.
//!
//! No file gets its name until all are written, and `job.toml` is the last, so a folder that has one holds a whole job.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::TempPath;

use super::schema::{FORMAT, JobFile, Problem};
use super::validate::validate;
use super::{Draw, FILE_NAME, Job, Rectangle, Shader, Work};
use crate::Result;

impl Job {
    /// Writes the job into `folder`, which is created if need be: `job.toml`, and the subfolders `code`, `memory` and
    /// `expected`. Files of the same names are replaced.
    ///
    /// # Errors
    ///
    /// [`Error::Job`](crate::Error::Job) if [`load`](Self::load) would refuse the job, or a file cannot be written.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        let mut writer = FileWriter { job: self, text: String::new(), files: BTreeMap::new() };
        // No line is given, as the text that it would refer to is never written.
        writer.check().map_err(|cause| Problem::anywhere(cause).in_file(&folder.join(FILE_NAME), &[]))?;
        let failure =
            |path: &Path, error: io::Error| Problem::anywhere(format_args!("cannot write: {error}")).in_file(path, &[]);
        let data = writer.files.iter().map(|(name, bytes)| (name.as_str(), *bytes));
        let mut staged = Vec::new();
        for (name, bytes) in data.chain([(FILE_NAME, writer.text.as_bytes())]) {
            let path = folder.join(name);
            staged.push((stage(path.parent().unwrap_or(folder), bytes).map_err(|error| failure(&path, error))?, path));
        }
        // An earlier job file would describe a mixture of old and new data.
        let _ = fs::remove_file(folder.join(FILE_NAME));
        staged.into_iter().try_for_each(|(file, path)| file.persist(&path).map_err(|error| failure(&path, error.error)))
    }
}

/// Writes a file under a temporary name. Dropping the result deletes it.
fn stage(folder: &Path, bytes: &[u8]) -> io::Result<TempPath> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    io::Write::write_all(file.as_file_mut(), bytes)?;
    Ok(file.into_temp_path())
}

struct FileWriter<'a> {
    job: &'a Job,
    text: String,
    files: BTreeMap<String, &'a [u8]>,
}

impl<'a> FileWriter<'a> {
    /// Makes the text and the list of files, and validates them as loading would.
    fn check(&mut self) -> Result<(), String> {
        self.write_job()
            .map_err(|fmt::Error| "a target, the indices or an expectation has a region index out of range")?;
        let file_length = |name: &str| Ok(self.files.get(name).ok_or(io::ErrorKind::NotFound)?.len() as u64);
        JobFile::parse(&self.text)
            .and_then(|file| validate(&file, &file_length).map(drop))
            .map_err(|problem| problem.cause)
    }

    /// Fails only on a region index that is out of range.
    fn write_job(&mut self) -> fmt::Result {
        let job = self.job;
        writeln!(self.text, "format = {FORMAT}\ntarget = {}", quoted(job.target.name()))?;
        self.write_shaders()?;
        writeln!(self.text, "\n[registers]")?;
        for (register, value) in job.registers.iter() {
            writeln!(self.text, "{register} = {value:#010x}")?;
        }
        match &job.work {
            Work::Dispatch(dispatch) => writeln!(self.text, "\n[dispatch]\ngroups = {:?}", dispatch.groups)?,
            Work::Draw(draw) => self.write_draw(draw)?,
        }
        for region in &job.regions {
            writeln!(self.text, "\n[[memory]]\nname = {}\naddress = {:#x}", quoted(&region.name), region.address)?;
            if let Some(last) = region.bytes.iter().rposition(|&byte| byte != 0) {
                self.write_file("file", format!("memory/{}.bin", region.name), &region.bytes[..=last])?;
            }
            writeln!(self.text, "size = {}", region.bytes.len())?;
        }
        for (index, expectation) in job.expectations.iter().enumerate() {
            let name = self.region_name(expectation.region)?;
            writeln!(self.text, "\n[[expect]]\nmemory = {}", quoted(name))?;
            self.write_file("file", format!("expected/{index}-{name}.bin"), &expectation.bytes)?;
            writeln!(self.text, "type = \"{}\"", expectation.element)?;
            for (key, tolerance) in [("abs", expectation.abs), ("rel", expectation.rel)] {
                if tolerance != 0.0 {
                    writeln!(self.text, "{key} = {}", toml::Value::from(tolerance))?;
                }
            }
            if expectation.outliers != 0 {
                writeln!(self.text, "outliers = {}", expectation.outliers)?;
            }
        }
        Ok(())
    }

    fn write_shaders(&mut self) -> fmt::Result {
        let job = self.job;
        for (stage, shader) in job.shaders() {
            // Of three shaders, only one set can have its code in common.
            let has_same_code = |other: &Shader| (other.address, &other.code) == (shader.address, &shader.code);
            let shares_code = job.shaders().filter(|(_, other)| has_same_code(other)).count() > 1;
            writeln!(self.text, "\n[{}]", stage.name())?;
            let stem = if shares_code { "shared" } else { stage.name() };
            self.write_file("code", format!("code/{stem}.bin"), &shader.code)?;
            writeln!(self.text, "entry = {:#x}\naddress = {:#x}", shader.entry, shader.address)?;
            let words: Vec<_> = shader.user_data.iter().map(|word| format!("{word:#010x}")).collect();
            writeln!(self.text, "wave_size = {}\nuser_data = [{}]", shader.wave_size.lanes(), words.join(", "))?;
            let sgprs = shader.draw_sgprs;
            let sgprs = [
                ("base_vertex", sgprs.base_vertex),
                ("base_instance", sgprs.base_instance),
                ("draw_index", sgprs.draw_index),
            ];
            for (name, sgpr) in sgprs {
                if let Some(sgpr) = sgpr {
                    writeln!(self.text, "draw_sgprs.{name} = {sgpr}")?;
                }
            }
            if shader.distinct_pointers {
                writeln!(self.text, "distinct_pointers = true")?;
            }
        }
        Ok(())
    }

    fn write_draw(&mut self, draw: &Draw) -> fmt::Result {
        let Draw { vertices, instances, width, height, .. } = draw;
        writeln!(self.text, "\n[draw]\nvertices = {vertices}\ninstances = {instances}")?;
        if let Some(indices) = draw.indices {
            writeln!(self.text, "indices = {}", quoted(self.region_name(indices)?))?;
        }
        if draw.layers != 1 {
            writeln!(self.text, "layers = {}", draw.layers)?;
        }
        if let Some(Rectangle { x, y, width, height }) = draw.rectangle {
            writeln!(self.text, "rectangle = {{ x = {x}, y = {y}, width = {width}, height = {height} }}")?;
        }
        writeln!(self.text, "width = {width}\nheight = {height}\ncolor = [")?;
        for color in &draw.colors {
            let name = quoted(self.region_name(color.region)?);
            let format = toml::Value::try_from(color.format).map_err(|_| fmt::Error)?;
            writeln!(self.text, "    {{ memory = {name}, format = {format} }},")?;
        }
        writeln!(self.text, "]")?;
        if let Some(depth) = draw.depth {
            writeln!(self.text, "depth = {}", quoted(self.region_name(depth)?))?;
        }
        Ok(())
    }

    fn write_file(&mut self, key: &str, name: String, bytes: &'a [u8]) -> fmt::Result {
        writeln!(self.text, "{key} = {}", quoted(&name))?;
        self.files.insert(name, bytes);
        Ok(())
    }

    fn region_name(&self, index: usize) -> Result<&'a str, fmt::Error> {
        self.job.regions.get(index).map(|region| region.name.as_str()).ok_or(fmt::Error)
    }
}

fn quoted(text: &str) -> toml::Value {
    toml::Value::from(text)
}
