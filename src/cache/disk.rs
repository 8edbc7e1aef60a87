//! A folder with one file for each entry.
//!
//! Processes share it with no lock. A file gets its name only once it is whole, and losing any file at any moment is
//! harmless, so anyone may delete anything. A file's modification time is its last use.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

/// Unfinished files end in this too, so that what a killed process leaves is counted and deleted in its turn.
const SUFFIX: &str = ".wavelift";

pub struct Disk {
    folder: PathBuf,
    limit: u64,
    /// The bytes that this process may write before it measures the folder again.
    allowance: Mutex<u64>,
}

impl Disk {
    pub fn open(folder: &Path, limit: u64) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let mut disk = Self { folder: std::path::absolute(folder)?, limit, allowance: Mutex::new(0) };
        disk.allowance = Mutex::new(disk.make_room(0)?);
        Ok(disk)
    }

    fn path(&self, id: u128) -> PathBuf {
        self.folder.join(format!("{id:032x}{SUFFIX}"))
    }

    pub fn read(&self, id: u128) -> Option<Vec<u8>> {
        let path = self.path(id);
        let mut bytes = Vec::new();
        File::open(&path).ok()?.take(self.limit).read_to_end(&mut bytes).ok()?;
        // This fails in a read-only folder, which still serves.
        let _ = File::options().write(true).open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(bytes)
    }

    pub fn write(&self, id: u128, bytes: &[u8]) {
        if let Err(error) = self.try_write(id, bytes) {
            tracing::warn!("cannot write to the cache in {}: {error}", self.folder.display());
        }
    }

    fn try_write(&self, id: u128, bytes: &[u8]) -> io::Result<()> {
        let size = bytes.len() as u64;
        if size > self.limit {
            return Ok(());
        }
        // Held until the file is written, so that the next measurement sees it.
        let mut allowance = self.allowance.lock().unwrap_or_else(PoisonError::into_inner);
        *allowance = match allowance.checked_sub(size) {
            Some(rest) => rest,
            None => self.make_room(size)?,
        };
        let mut file = tempfile::Builder::new().suffix(SUFFIX).make_in(&self.folder, |path| File::create_new(path))?;
        file.as_file_mut().write_all(bytes)?;
        file.persist(self.path(id))?;
        Ok(())
    }

    /// Deletes the oldest files if `size` more bytes would pass the limit. Returns the allowance after those bytes.
    fn make_room(&self, size: u64) -> io::Result<u64> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry.ok().filter(|entry| entry.file_name().as_encoded_bytes().ends_with(SUFFIX.as_bytes()))?;
            let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let mut files: Vec<_> = fs::read_dir(&self.folder)?.filter_map(describe).collect();
        let mut total = files.iter().fold(size, |total, (_, length, _)| total.saturating_add(*length));
        let step = self.limit / 8;
        if total > self.limit {
            files.sort_unstable();
            for (_, length, path) in files {
                if total <= self.limit - step {
                    break;
                }
                match fs::remove_file(path) {
                    Err(error) if error.kind() != io::ErrorKind::NotFound => {}
                    _ => total = total.saturating_sub(length),
                }
            }
        }
        Ok(self.limit.saturating_sub(total).min(step))
    }
}
