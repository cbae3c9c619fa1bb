//! A loaded program with its maps and workers.
//!
//! `builder` makes an [`Engine`], with the help of `replace` if it succeeds another. The engine
//! keeps its maps and programs in a `backend`, and runs packets on a `worker`.

mod backend;
mod builder;
pub(crate) mod clock;
mod map_set;
mod maps;
mod notes;
mod prepared;
mod replace;
mod settings;
mod source;
mod transaction;
mod worker;

use crate::types::bail;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use backend::Backend;
pub(crate) use backend::Runtime;
use backend::kernel::Kernel;
pub(crate) use backend::kernel::{Installed, Sources, require_bpf_file_system};
pub(crate) use backend::program::Program;
pub use builder::EngineBuilder;
pub(crate) use builder::InitialMaps;
pub(crate) use map_set::{MapSet, SlotEntry, SlotValue, unqualified};
use parking_lot::Mutex;
pub use settings::Setting;
pub(crate) use settings::Settings;
pub(crate) use source::Source;
pub(crate) use transaction::{BulkUpdate, Transaction};
pub use worker::Worker;
pub(crate) use worker::{Captured, Staging, TcLog};
use xdplane_abi::{Helper, ProgramType};
use xdplane_maps::local_storage;
use xdplane_object::chain::{Added, Counts, Member};
use xdplane_vm::skb::{Owner, ROOT_CGROUP};
use xdplane_vm::{Environment, Frame};

use crate::map::Declared;
use crate::{Direction, Error, ErrorKind, Map, Object, Outcome, Result, Stage};

pub(crate) use replace::{PreviousEngine, Resumed, SavedEngine, commit};

/// A loaded program with its maps, ready for packets.
#[derive(Debug)]
pub struct Engine {
    pub(crate) source: Object,
    /// The programs as they were given, by their positions.
    pub(crate) sources: Vec<Source>,
    /// The joined object, with the builder's globals and map sizes.
    pub(crate) object: xdplane_object::Object,
    pub(crate) program: usize,
    pub(crate) backend: Backend,
    pub(crate) environment: Arc<Environment>,
    pub(crate) runtime: Runtime,
    /// The maps that declare no size.
    pub(crate) sized_by_default: Vec<u32>,
    /// The maps of maps that were given no template.
    pub(crate) without_template: Vec<u32>,
    /// The types that the user has given to maps, by map index.
    pub(crate) map_types: HashMap<usize, Arc<Declared>>,
    /// The notes from building it.
    pub(crate) notes: Vec<String>,
    /// The builder's settings, with those that it inherited from earlier engines.
    settings: Settings,
    /// The maps of earlier programs that no program uses now, the newest first.
    kept: Vec<MapSet>,
    changes: Vec<String>,
    /// The indices of the maps that continue those of the previous engine.
    pub(crate) reused_maps: BTreeSet<usize>,
    pub(crate) resumed: Resumed,
    /// Writes that wait until the engine is attached. `None` if writes take effect at once.
    pub(crate) pending: Mutex<Option<Transaction>>,
    /// Never empty.
    pub(crate) workers: Vec<Worker>,
}

impl Engine {
    /// The name of the program's function. A chain's is `xdplane_chain`: see
    /// [`stages`](Self::stages). A pipeline's is that of its first program.
    pub fn program(&self) -> &str {
        &self.object.programs[self.program].name
    }

    pub(crate) fn program_type(&self) -> &'static ProgramType {
        self.object.programs[self.program].kind.program_type()
    }

    /// What runs the program.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Runs one Ethernet frame on the first worker: see [`Worker::run`].
    pub fn run(&mut self, packet: impl AsRef<[u8]>) -> Result<Outcome> {
        self.workers[0].run(packet)
    }

    /// Runs one Ethernet frame that goes in a direction: see [`Worker::run_in`].
    pub fn run_in(&mut self, direction: Direction, packet: impl AsRef<[u8]>) -> Result<Outcome> {
        self.workers[0].run_in(direction, packet)
    }

    /// Runs frames in order on the first worker: see [`Worker::run_batch`].
    pub fn run_batch(
        &mut self,
        packets: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<Outcome>> {
        self.workers[0].run_batch(packets)
    }

    /// The workers, each of which can be lent to a thread of its own.
    pub fn workers(&mut self) -> &mut [Worker] {
        &mut self.workers
    }

    /// The programs of a chain or a pipeline, hook by hook in the order that they run. A lone
    /// program has no stages: its verdicts are the engine's.
    pub fn stages(&self) -> Result<Vec<Stage>> {
        let members = if let all @ [_, _, ..] = &self.object.members[..] { all } else { &[] };
        let counters = self.object.counters().filter(|_| !members.is_empty());
        let counters = counters.map(|index| self.map_at(index)).transpose()?;
        let stage = |member: &Member| {
            let copies = counters.as_ref().map(|map| map.store.read(&member.slot.to_ne_bytes()));
            let wrapped = Counts::sum(&copies.transpose()?.flatten().unwrap_or_default());
            let pipelines = self.workers.iter().flat_map(|worker| &worker.pipeline);
            let counts = pipelines.filter_map(|pipeline| pipeline.counts(member.slot));
            // In a replay, this host's clock says nothing of when a program expires.
            let added = member.added.map(|it| if self.is_live() { it } else { Added::default() });
            Ok(Stage::new(&Member { added, ..member.clone() }, counts.fold(wrapped, Counts::plus)))
        };
        members.iter().map(stage).collect()
    }

    /// Whether it has tc programs.
    pub(crate) fn has_tc(&self) -> bool {
        !self.object.tc_members().is_empty()
    }

    /// The stage that a single program would be in a chain. Its counters are zero.
    pub fn lone_stage(&self) -> Option<Stage> {
        let [member] = &self.object.members[..] else { return None };
        Some(Stage::new(member, Counts::default()))
    }

    /// The direction that a `cgroup_skb` program's section gives. `None` for any other type.
    ///
    /// Such a program is given Ethernet frames, but sees them from the IP header on. It returns 0
    /// for [`Drop`](crate::Verdict::Drop) and 1 for [`Pass`](crate::Verdict::Pass). Frames that are
    /// not IP pass without running it.
    pub fn direction(&self) -> Option<Direction> {
        Direction::of(self.object.programs[self.program].kind)
    }

    /// Creates the storage that attaching a filter to the root cgroup would.
    pub(crate) fn create_root_storage(&self) {
        let Some(direction) = self.direction() else { return };
        for map in self.cgroup_storage() {
            local_storage::of_cgroup(map, ROOT_CGROUP, direction.is_egress(), 0);
        }
    }

    pub(crate) fn cgroup_storage(&self) -> impl Iterator<Item = &xdplane_maps::Map> {
        let maps = (0..self.object.maps.len() as u32).filter_map(|at| self.environment.map(at));
        maps.filter(|map| map.definition().kind.is_cgroup_storage())
    }

    /// Imitates Linux's test run, with its packet layout and its blank socket, or else a live host.
    pub(crate) fn imitate_test_run(&mut self, imitates: bool) {
        let worker = &mut self.workers[0];
        worker.cpu.skb.owner = if imitates { Owner::TestRun } else { Owner::Flow };
        worker.linear = if imitates { Frame::LINEAR } else { worker.program.linear_bytes() };
    }

    /// The settings of its builder, and those inherited from the engines that it replaced.
    pub fn settings(&self) -> Vec<Setting> {
        let section = |index| self.map_at(index).ok()?.get([0; 4]).ok()?;
        self.settings.in_force(&self.object, section)
    }

    /// The maps of replaced programs that no program uses now. A later replacement can reuse them,
    /// unless they are [discarded](crate::EngineBuilder::discard).
    pub fn kept_maps(&self) -> Vec<Map> {
        self.kept.iter().flat_map(|kept| kept.maps.iter().flatten().cloned()).collect()
    }

    /// How it differs from the engine that it replaces, one sentence each.
    pub fn changes(&self) -> &[String] {
        &self.changes
    }

    /// Makes `bpf_ktime_get_ns` and the other clocks that count from boot return the packet's
    /// timestamp minus `time`. By default they count from 1970. Live programs read the host's
    /// clocks. An engine from a [`Snapshot`](crate::Snapshot) has that of its host.
    pub fn set_boot_time(&mut self, time: SystemTime) -> Result<()> {
        let since = time.duration_since(SystemTime::UNIX_EPOCH).ok();
        let nanoseconds = since.and_then(|since| u64::try_from(since.as_nanos()).ok());
        let nanoseconds = nanoseconds.filter(|_| !self.is_live()).ok_or_else(|| {
            let problem = "a boot time is for a replay, and lies between 1970 and 2554";
            Error::new(ErrorKind::BadArgument, problem)
        })?;
        for worker in &mut self.workers {
            (worker.cpu.rx.boot_time, worker.resumed_at) = (nanoseconds, 0);
        }
        if let Runtime::Kernel(kernel) = &self.runtime {
            kernel.loaded().set_boot_time(nanoseconds);
        }
        Ok(())
    }

    /// Makes the first worker's packets arrive here. Where nothing is given, the builder's choice holds.
    pub(crate) fn receive_on(&mut self, interface: Option<u32>, queue: Option<u32>) -> Result<()> {
        let (built, network) = (self.environment.rx, &self.environment.network);
        let (interface, queue) =
            (interface.unwrap_or(built.interface), queue.unwrap_or(built.queue));
        if (interface, queue) != (built.interface, built.queue) {
            if self.backend() == Backend::Kernel {
                bail!(BadArgument, "the kernel's test run receives on interface 1 and queue 0");
            } else if network.is_known() && network.interface(interface).is_none() {
                bail!(BadArgument, "the routes have no interface {interface}");
            }
        }
        let rx = &mut self.workers[0].cpu.rx;
        (rx.interface, rx.queue) = (interface, queue);
        Ok(())
    }

    /// The time that was [set](Self::set_boot_time), or for live programs the host's, if they read
    /// a clock that counts from it.
    pub fn boot_time(&self) -> Option<SystemTime> {
        match self.workers[0].cpu.rx.boot_time {
            _ if self.is_live() => clock::of_host().filter(|_| clock::reads_clock(&self.object)),
            0 => None,
            set => Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(set)),
        }
    }

    /// Whether it was built for real traffic, in the engine or in the kernel.
    pub fn is_live(&self) -> bool {
        self.environment.is_live || self.attachable().is_ok()
    }

    /// Whether a program in the engine can reach a helper that passes a test.
    pub(crate) fn calls(&self, is_wanted: fn(&Helper) -> bool) -> bool {
        self.runtime.vm_programs().flat_map(xdplane_vm::Program::helpers).any(is_wanted)
    }

    /// The backend, if this engine was built to be attached.
    pub(crate) fn attachable(&self) -> Result<&Kernel> {
        match &self.runtime {
            Runtime::Kernel(kernel) if kernel.by_name().is_some() => Ok(kernel),
            _ => bail!(
                BadArgument,
                "this engine cannot be attached; build it with `EngineBuilder::for_attachment`"
            ),
        }
    }

    /// Describes an attachable engine's programs and maps, as an attachment records them.
    pub(crate) fn installed(&self) -> Result<Installed> {
        let kept = self.kept.iter().filter_map(|kept| kept.installed.clone()).collect();
        let sources = Sources::Given(self.sources.clone());
        Installed::new(self.attachable()?, &self.object, &self.settings, kept, sources)
    }

    pub(crate) fn check_watchable(&self, done: &str) -> Result<()> {
        if self.backend() != Backend::Kernel {
            return Ok(());
        }
        bail!(
            BadArgument,
            "a program in the kernel cannot be {done}; use the jit or interp backend"
        )
    }
}
