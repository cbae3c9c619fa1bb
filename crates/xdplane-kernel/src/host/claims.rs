//! Numbers that a process holds until it ends, however it ends.
//!
//! A BPF file system has no plain files, but Linux keeps byte-range locks on directories too. Only
//! shared locks can be taken there, so the caller must keep two processes from claiming one number.

use std::path::Path;

use crate::sys::{self, Fd};
use crate::{Error, Result};

/// One holder's claims among those on a directory. Dropping it gives them all up.
#[derive(Debug)]
pub struct Claims(Fd);

impl Claims {
    /// A holder with no claims.
    pub fn on(directory: &Path) -> Result<Self> {
        let failed = |errno| Error::system(format!("open {}", directory.display()), errno);
        sys::open_directory(directory).map(|(fd, ..)| Self(fd)).map_err(failed)
    }

    /// Claims a number.
    pub fn claim(&self, number: u64) -> Result<()> {
        sys::lock_byte(&self.0, number).map_err(|errno| Error::system("take a lock", errno))
    }

    /// Whether another holder has claimed a number.
    pub fn is_claimed(&self, number: u64) -> Result<bool> {
        sys::is_byte_locked(&self.0, number).map_err(|errno| Error::system("test a lock", errno))
    }
}
