//! Writes results, messages and files. A reader that has gone away is not an error.

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result};
use clap::builder::styling::{AnsiColor, Style};
use serde_json::{Value, json};
use wavelift::job::Picture;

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
    message("error", AnsiColor::Red, text);
}

pub fn note(text: impl Display) {
    message("note", AnsiColor::Cyan, text);
}

/// Says what was guessed of a shader, if anything was.
pub fn note_guesses(shader: impl Display, guesses: &[String]) {
    if !guesses.is_empty() {
        note(format_args!("{}: guessed: {}", printable(&shader.to_string()), guesses.join(" ")));
    }
}

fn message(level: &str, colour: AnsiColor, text: impl Display) {
    let (style, text) = (style(&io::stderr(), colour), text.to_string());
    let lines: Vec<_> = text.lines().map(printable).collect();
    // There is nowhere left to report a failure of standard error.
    let _ = writeln!(io::stderr(), "{style}{level}{style:#}: {}", lines.join("\n"));
}

/// Text from a user's file or its name, with nothing left that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// Whether a stream is a terminal that shows colour, as far as `NO_COLOR` and `CLICOLOR_FORCE` allow.
pub fn has_colour(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

fn style(stream: &impl RawStream, colour: AnsiColor) -> Style {
    if has_colour(stream) { colour.on_default().bold() } else { Style::new() }
}

/// Good or bad news, for standard output.
pub fn verdict(is_good: bool, text: impl Display) -> String {
    let style = style(&io::stdout(), if is_good { AnsiColor::Green } else { AnsiColor::Red });
    format!("{style}{text}{style:#}")
}

pub fn status(success: bool) -> ExitCode {
    if success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub fn png(picture: &Picture) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, picture.width, picture.height);
    encoder.set_color(png::ColorType::Rgba);
    encoder.write_header()?.write_image_data(&picture.rgba)?;
    Ok(bytes)
}

pub fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create the folder {}", folder.display()))
}

/// The context of an error that kept a file from being written.
#[derive(Debug)]
pub struct Unwritten(PathBuf);

impl Display for Unwritten {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot write {}", self.0.display())
    }
}

/// Writes a file that has its name only once it is whole.
pub fn write_file(folder: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    write_files(&[(&folder.join(name), bytes)])
}

/// Writes files that belong together. They get their names, in order, only once all are whole, and a failure leaves
/// none of them. Until then each is a hidden file beside its place.
pub fn write_files(files: &[(&Path, &[u8])]) -> Result<()> {
    let mut written = Vec::new();
    for &(path, bytes) in files {
        let write = || -> io::Result<_> {
            let folder = path.parent().unwrap_or(path);
            let mut file =
                tempfile::Builder::new().prefix(".wavelift-").make_in(folder, |path| File::create_new(path))?;
            file.as_file_mut().write_all(bytes)?;
            Ok(file)
        };
        written.push((path, write().with_context(|| Unwritten(path.to_owned()))?));
    }
    for (index, (path, file)) in written.into_iter().enumerate() {
        if let Err(failure) = file.persist(path) {
            // The first failure is the one to report.
            for (path, _) in files[..index].iter() {
                _ = fs::remove_file(path);
            }
            return Err(failure.error).context(Unwritten(path.to_owned()));
        }
    }
    Ok(())
}
