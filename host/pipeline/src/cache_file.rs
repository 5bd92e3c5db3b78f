//! Files in the cache's folder. Each has its checksum beside it, since what a disk has damaged must not be run.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// Never changes a file in place, as another process may have mapped it.
pub fn store(file: &Path, content: &[u8]) -> io::Result<()> {
    replace(&checksum_file(file), hex::encode(Sha256::digest(content)).as_bytes())?;
    replace(file, content)
}

/// Whether a file is as it was stored. It is read piece by piece, so none of it stays in memory.
pub fn is_intact(file: &Path) -> bool {
    let compare = || {
        let stored = fs::read(checksum_file(file))?;
        let mut hasher = Sha256::new();
        io::copy(&mut File::open(file)?, &mut hasher)?;
        io::Result::Ok(stored == hex::encode(hasher.finalize()).as_bytes())
    };
    compare().unwrap_or(false)
}

fn checksum_file(file: &Path) -> PathBuf {
    file.with_added_extension("sha256")
}

fn replace(file: &Path, content: &[u8]) -> io::Result<()> {
    let mut temporary = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    temporary.write_all(content)?;
    temporary.as_file().sync_data()?;
    temporary.persist(file)?;
    Ok(())
}
