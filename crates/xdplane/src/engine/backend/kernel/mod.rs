//! The kernel backend: programs that Linux runs, either in test runs or attached to an interface.

mod installed;
mod pin_by_name;
mod redirect;
mod skb_calls;
mod test_run;

use crate::types::bail;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;

pub(crate) use installed::{Installed, Sources, without_code};
use parking_lot::{Mutex, MutexGuard};
pub(crate) use pin_by_name::{ByName, check_unshared, require_bpf_file_system};
pub(crate) use test_run::TestRunner;
use xdplane_abi::MapType;
use xdplane_abi::program_type::{ProgramType, TC, XDP};
use xdplane_arena::Addr;
use xdplane_kernel::{Loaded, Options, ProgramHandle, SharedClock};
use xdplane_maps::Target;
use xdplane_vm::{Cpu, Frame};

use crate::engine::prepared::Prepared;
use crate::{Error, ErrorKind, Hook, Result};

/// An object that is loaded in Linux. An engine shares it with its one worker.
#[derive(Debug)]
pub(crate) struct Kernel {
    loaded: Mutex<Loaded>,
    pub program_type: &'static ProgramType,
    /// See [`Installed::predecessors`].
    pub predecessors: BTreeSet<u32>,
    /// The index of the program that runs first on each hook.
    entry_points: BTreeMap<Hook, usize>,
    purpose: Purpose,
}

#[derive(Debug)]
pub(crate) enum Purpose {
    TestRun(Box<TestRunner>),
    Attach(ByName),
}

impl Kernel {
    /// Loads the programs. `reused` has the maps that exist already, by their indices.
    pub fn load(
        Prepared { object, entry, .. }: &Prepared,
        reused: &BTreeMap<usize, xdplane_kernel::Map>,
        purpose: Purpose,
    ) -> Result<Self> {
        let mut options = Options::default();
        match &purpose {
            Purpose::TestRun(runner) => {
                options.shared_clock = Some(SharedClock { seed: runner.seed });
                options.maps_arrays = true;
            }
            Purpose::Attach(_) => options.defers_writes = true,
        }
        let mut loaded =
            Loaded::reusing(object, *entry, options, reused).map_err(Error::from_kernel)?;
        if let Purpose::TestRun(_) = purpose {
            loaded.check_test_run().map_err(Error::from_kernel)?;
            let mut tc = object.tc_members().iter();
            tc.try_for_each(|member| loaded.load_program(member.program))
                .map_err(Error::from_kernel)?;
        }
        let entry_points = BTreeMap::from_iter(object.entry_points());
        for &program in entry_points.values() {
            loaded.load_program(program).map_err(Error::from_kernel)?;
        }
        let program_type = object.programs[*entry].kind.program_type();
        let (loaded, predecessors) = (Mutex::new(loaded), BTreeSet::new());
        Ok(Self { loaded, program_type, predecessors, entry_points, purpose })
    }

    /// The maps that are pinned by name, if the programs were loaded to be attached.
    pub fn by_name(&self) -> Option<&ByName> {
        if let Purpose::Attach(by_name) = &self.purpose { Some(by_name) } else { None }
    }

    /// The maps that have yet to be pinned by name, with their paths.
    pub fn unpinned(&self) -> Result<Vec<(xdplane_kernel::Map, PathBuf)>> {
        self.by_name().map_or(Ok(Vec::new()), |by_name| by_name.unpinned(&self.loaded()))
    }

    /// Test-runs staged frames in the program with an index, or else in the entry. An error comes
    /// with the number of frames that ran before it.
    #[cold]
    pub fn run(
        &self,
        program: Option<usize>,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        truncated: &mut [Range<Addr>],
    ) -> Result<(), (usize, Error)> {
        let Purpose::TestRun(runner) = &self.purpose else {
            let problem = "this engine was built for attachment, so only Linux gives it packets";
            return Err((0, Error::new(ErrorKind::BadArgument, problem)));
        };
        runner.run(&mut self.loaded(), program, cpu, frames, truncated)
    }

    /// The XDP program for one interface.
    pub fn entry_on(&self, interface: u32) -> Result<ProgramHandle> {
        self.loaded().entry_on(interface).map_err(Error::from_kernel)
    }

    /// The program for one of its [`hooks`](Self::hooks).
    pub fn program_at(&self, hook: Hook) -> Result<ProgramHandle> {
        self.loaded().program(self.entry_points[&hook]).map_err(Error::from_kernel)
    }

    /// The hooks that it has programs for, in order. It fails unless they go on an interface.
    pub fn hooks(&self) -> Result<Vec<Hook>> {
        let loaded = self.loaded();
        let problem = match loaded.check_test_run() {
            _ if ![&XDP, &TC].contains(&self.program_type) => {
                format!("a {} program goes on a cgroup, not on an interface", self.program_type)
            }
            Err(xdplane_kernel::Error::NoTestRun { program, map_type }) => {
                format!("`{program}` runs from a {map_type}'s entry, not on an interface")
            }
            _ => return Ok(self.entry_points.keys().copied().collect()),
        };
        bail!(BadArgument, "{problem}")
    }

    pub fn all_targets(&self, map: usize) -> Option<Vec<Target>> {
        let entries = self.loaded().map(map).ok()?.entries().ok()?;
        Some(entries.iter().map(|(_, value)| redirect::entry(MapType::DEVMAP, 0, value)).collect())
    }

    /// The name of what [`Target::program`] gives.
    pub fn program_name(&self, program: u32) -> Option<String> {
        let ids = self.loaded().program_ids().ok()?;
        let (index, _) = ids.into_iter().find(|&(_, id)| id == program + 1)?;
        let Purpose::TestRun(runner) = &self.purpose else { return None };
        Some(runner.object.programs[index].name.clone())
    }

    pub fn loaded(&self) -> MutexGuard<'_, Loaded> {
        self.loaded.lock()
    }

    /// As [`loaded`](Self::loaded), after adopting the inner maps that other processes have added.
    pub fn with_inner_maps(&self, map: usize) -> Result<MutexGuard<'_, Loaded>> {
        let mut loaded = self.loaded();
        if self.by_name().is_some() {
            loaded.adopt_held(map).map_err(Error::from_kernel)?;
        }
        Ok(loaded)
    }

    pub fn notes(&self) -> Vec<String> {
        let loaded = self.loaded();
        let rewritten = loaded.rewritten_helpers().join(", ");
        let clock = (!rewritten.is_empty()).then(|| {
            format!(
                "in the kernel, calls of {rewritten} were rewritten to give the engine's values"
            )
        });
        let prints = loaded.prints().then_some(match self.by_name() {
            None => "in the kernel, bpf_printk writes to the machine's trace buffer, not to events",
            Some(_) => {
                "some calls of bpf_printk, such as any whose format is made at run time, write to \
                 the machine's trace buffer, not to events"
            }
        });
        let prints = prints.map(String::from);
        loaded.notes().iter().cloned().chain(clock).chain(prints).collect()
    }
}
