//! Writes results, messages and files. A reader that has gone away is not an error.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::{Value, json};

/// The version in the `format` key of what `--json` prints.
const JSON_FORMAT: u32 = 1;

/// Writes to standard output.
pub fn print(text: impl Display) -> Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Prints the JSON object that is a command's whole result.
pub fn print_json(mut document: Value) -> Result<()> {
    document["format"] = json!(JSON_FORMAT);
    print(format_args!("{document:#}\n"))
}

/// An error as JSON: its message, and the guest pc if it has one.
pub fn error_json(error: &anyhow::Error) -> Value {
    json!({ "message": format!("{error:#}"), "pc": error.downcast_ref().and_then(wavelift::Error::pc) })
}

pub fn error(text: impl Display) {
    message("error", text);
}

pub fn note(text: impl Display) {
    message("note", text);
}

fn message(level: &str, text: impl Display) {
    // There is nowhere left to report a failure of standard error.
    let _ = writeln!(io::stderr(), "{level}: {text}");
}

pub fn status(success: bool) -> ExitCode {
    if success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create the folder {}", folder.display()))
}

/// Writes a file that has its name only once it is whole.
pub fn write_file(folder: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    let path = folder.join(name);
    let write = || -> io::Result<()> {
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        file.as_file_mut().write_all(bytes)?;
        file.persist(&path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
