//! The machine's CPUs, and keeping a thread on one of them.

use std::marker::PhantomData;
use std::sync::OnceLock;

use crate::sys::Affinity;
use crate::{Errno, Error, Result};

const POSSIBLE: &str = "/sys/devices/system/cpu/possible";

/// Every CPU that could ever be online, in order. A per-CPU value has a slot for each, whatever
/// the caller's affinity.
pub fn possible() -> Result<&'static [usize], Errno> {
    static CPUS: OnceLock<Result<Vec<usize>, Errno>> = OnceLock::new();
    let cpus = CPUS.get_or_init(|| {
        let text = std::fs::read_to_string(POSSIBLE).map_err(|error| Errno::of(&error))?;
        parse_list(&text).ok_or(Errno::EINVAL)
    });
    cpus.as_deref().map_err(|errno| *errno)
}

/// Reads a list such as `0-3,8`.
fn parse_list(text: &str) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for range in text.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

/// The CPU on which a program's test runs happen.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    pub number: usize,
    /// Its place in a per-CPU value, which differs from its number where the list has gaps.
    pub slot: usize,
    /// One more than the highest number of any CPU.
    pub limit: usize,
}

impl Cpu {
    /// The wanted CPU, or else the lowest that this thread may use.
    pub fn choose(wanted: Option<usize>) -> Result<Cpu> {
        let all = possible().map_err(|errno| Error::system(format!("read {POSSIBLE}"), errno))?;
        let number = match wanted {
            Some(number) => number,
            None => current_affinity()?.lowest(),
        };
        let slot = all.iter().position(|&cpu| cpu == number);
        let slot = slot.ok_or_else(|| Error::BadArgument(format!("there is no CPU {number}")))?;
        Ok(Cpu { number, slot, limit: all[all.len() - 1] + 1 })
    }

    pub fn pin(self) -> Result<Pinned> {
        let before = current_affinity()?;
        let moved = Affinity::only(self.number).and_then(|only| only.apply());
        moved.map_err(|errno| Error::system(format!("move to CPU {}", self.number), errno))?;
        Ok(Pinned { before, not_send: PhantomData })
    }
}

fn current_affinity() -> Result<Affinity> {
    Affinity::current().map_err(|errno| Error::system("read this thread's CPU affinity", errno))
}

/// Keeps the thread that made it on one CPU, until it is dropped.
#[derive(Debug)]
pub struct Pinned {
    before: Affinity,
    not_send: PhantomData<*const ()>,
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // This fails only if all of those CPUs have since been taken away.
        let _ = self.before.apply();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_may_have_gaps() {
        assert_eq!(parse_list("0\n"), Some(vec![0]));
        assert_eq!(parse_list("0-2,8,10-11\n"), Some(vec![0, 1, 2, 8, 10, 11]));
        assert_eq!(parse_list(""), None);
    }
}
