//! One process at a time works on the pinned attachments.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, Instant};

use xdplane_abi::remedy::Remedy;

use super::failed;
use crate::{Error, ErrorKind, Result};

const TIMEOUT: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(5);

/// A lock on a directory, which Linux releases however the process ends.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    pub fn create(directory: &Path) -> Result<Self> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(directory);
        made.map_err(failed("make", directory))?;
        Self::take(directory)
    }

    pub fn take(directory: &Path) -> Result<Self> {
        check_owner(directory)?;
        let (file, start) = (File::open(directory), Instant::now());
        let file = file.map_err(failed("open", directory))?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::Error(error)) => return Err(failed("lock", directory)(error)),
                Err(_) if start.elapsed() < TIMEOUT => std::thread::sleep(PAUSE),
                Err(_) => {
                    let problem = "another process has been at work here for a minute; \
                                   `lslocks` shows which";
                    return Err(Error::new(ErrorKind::Io, problem).about(directory.display()));
                }
            }
        }
    }

    /// `None` if someone else has it.
    pub fn try_take(directory: &Path) -> Result<Option<Self>> {
        let file = File::open(directory).map_err(failed("open", directory))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(failed("lock", directory)(error)),
        }
    }
}

impl Drop for Lock {
    /// Closing would not release it while a child process has a copy.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Anyone may write to the top of a BPF file system, and we delete things in this directory.
fn check_owner(directory: &Path) -> Result<()> {
    let found = fs::symlink_metadata(directory).map_err(failed("open", directory))?;
    let own_user = fs::metadata("/proc/self").map_or(0, |process| process.uid());
    if found.is_dir() && [0, own_user].contains(&found.uid()) {
        return Ok(());
    }
    let problem = format!(
        "it is not a directory of root's or of this user's; remove it, or choose another {}",
        Remedy::PinDir
    );
    Err(Error::new(ErrorKind::Privilege, problem).about(directory.display()))
}
