//! Systems other than Linux: every call fails, so no handle can exist.

use super::{Command, Result};
use crate::Errno;

#[derive(Debug)]
pub enum Fd {}

impl Fd {
    pub fn number(&self) -> u32 {
        match *self {}
    }
}

/// # Safety
/// Nothing is asked here; the signature is Linux's.
pub(super) unsafe fn bpf<T>(_: Command, _: &mut T) -> Result<i32> {
    Err(Errno::ENOSYS)
}

/// # Safety
/// Nothing is asked here; the signature is Linux's.
pub(super) unsafe fn bpf_open<T>(_: Command, _: &mut T) -> Result<Fd> {
    Err(Errno::ENOSYS)
}

pub fn open_directory(_: &std::path::Path) -> Result<(Fd, u64, u64)> {
    Err(Errno::ENOSYS)
}

pub fn open_perf_output(_cpu: usize) -> Result<Fd> {
    Err(Errno::ENOSYS)
}

pub fn open_packet_socket(_ifindex: u32, filter: &Fd) -> Result<Fd> {
    match *filter {}
}

pub fn lock_byte(file: &Fd, _offset: u64) -> Result<()> {
    match *file {}
}

pub fn is_byte_locked(file: &Fd, _offset: u64) -> Result<bool> {
    match *file {}
}

pub fn wait_readable<'a>(_: impl Iterator<Item = &'a Fd>, limit: std::time::Duration) {
    std::thread::sleep(limit);
}

pub fn is_bpf_file_system(_: &std::path::Path) -> bool {
    false
}

pub fn page_size() -> usize {
    4096
}

pub fn release() -> String {
    String::new()
}

pub fn has_perfmon() -> bool {
    false
}

#[derive(Debug)]
pub enum Affinity {}

impl Affinity {
    pub fn current() -> Result<Affinity> {
        Err(Errno::ENOSYS)
    }

    pub fn only(_cpu: usize) -> Result<Affinity> {
        Err(Errno::ENOSYS)
    }

    pub fn lowest(&self) -> usize {
        match *self {}
    }

    pub fn apply(&self) -> Result<()> {
        match *self {}
    }
}

#[derive(Debug)]
pub enum Mapping {}

impl Mapping {
    pub fn new(file: &Fd, _offset: usize, _len: usize, _writable: bool) -> Result<Mapping> {
        match *file {}
    }

    pub fn load(&self, _offset: usize) -> u64 {
        match *self {}
    }

    pub fn store(&mut self, _offset: usize, _value: u64) {
        match *self {}
    }

    pub fn store_byte(&mut self, _offset: usize, _value: u8) {
        match *self {}
    }

    pub fn append_to(&self, _out: &mut Vec<u8>, _offset: usize, _len: usize) {
        match *self {}
    }
}

#[derive(Debug)]
pub enum Namespace {}

impl Namespace {
    pub fn current() -> Result<Namespace> {
        Err(Errno::ENOSYS)
    }

    pub fn enter_new() -> Result<Namespace> {
        Err(Errno::ENOSYS)
    }

    pub fn enter(&self) -> Result<()> {
        match *self {}
    }
}
