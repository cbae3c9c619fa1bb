//! Keeping a thread on one CPU.

use std::marker::PhantomData;

use crate::sys::{Affinity, POSSIBLE, possible_cpus};
use crate::{Error, Result};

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
        let all =
            possible_cpus().map_err(|errno| Error::system(format!("read {POSSIBLE}"), errno))?;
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
