//! Hashes the library's source, so that a cache entry which any other revision wrote is a miss. The version number
//! is not enough for that, since emulators build from git.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::{fs, io};

pub fn hash() -> io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    let mut pending = vec![PathBuf::from("src")];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            let mut children = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
            children.sort();
            pending.extend(children);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            fs::read(path)?.hash(&mut hasher);
        }
    }
    Ok(hasher.finish())
}
