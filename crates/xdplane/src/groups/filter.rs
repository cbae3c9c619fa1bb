//! A `cgroup_skb` program that the sockets of any thread can run.

use crate::types::bail;
use std::fmt;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use xdplane_abi::program_type::CGROUP_SKB;
use xdplane_arena::Arena;
use xdplane_maps::local_storage;
use xdplane_vm::skb::{Owner, ROOT_CGROUP, SkbVerdict};
use xdplane_vm::{Cpu, Frame, RxInfo};

use crate::engine::{Program, Runtime, Staging};
use crate::{Direction, Engine, Error, ErrorKind, Event, Fault, Map, Result};

/// Bounds the events that are kept, in case nobody collects them.
const MOST_EVENTS: usize = 1 << 16;
const MOST_EVENT_BYTES: usize = 16 << 20;

/// A loaded `cgroup_skb` program, to attach to any number of [`Group`](super::Group)s.
///
/// Clones are the same filter. A fault refuses the packet.
#[derive(Clone)]
pub struct Filter {
    name: Arc<str>,
    program: Arc<xdplane_vm::Program>,
    shared: Arc<Shared>,
}

/// What the filters of one engine share.
struct Shared {
    engine: Mutex<Engine>,
    runners: Vec<Mutex<Runner>>,
    log: Mutex<Log>,
}

#[repr(align(128))]
struct Runner {
    cpu: Cpu,
    /// For packets that lie in another arena.
    staging: Staging,
}

#[derive(Default)]
struct Log {
    faults: u64,
    first_fault: Option<Fault>,
    events: Vec<Event>,
    event_bytes: usize,
    lost_events: u64,
}

/// The socket whose packets are being filtered.
pub(super) struct Call<'a> {
    pub direction: Direction,
    pub ancestry: &'a [u64],
    pub cookie: u64,
    pub arena: &'a Arena,
    pub rx: RxInfo,
}

impl Filter {
    /// Makes a filter of an engine with a `cgroup_skb` program, on the JIT or the interpreter.
    ///
    /// One from [`Plane::load`](crate::live::Plane::load) runs on that plane's packets in place;
    /// any other runs on copies. Sockets are spread over the engine's workers, and those that share
    /// one take turns.
    pub fn new(mut engine: Engine) -> Result<Self> {
        let index = engine.program;
        let (name, program) = load(&mut engine, index)?;
        let runner = |index| {
            let cpu = Cpu::new(&engine.environment, index).map_err(Error::from_arena)?;
            Ok(Mutex::new(Runner { cpu, staging: Staging::new(&engine.environment)? }))
        };
        let runners = (0..engine.environment.workers).map(runner).collect::<Result<_>>()?;
        // The root gets storage when the filter is attached to it, unless the host has set some.
        for (map, egress) in engine.cgroup_storage().flat_map(|map| [(map, false), (map, true)]) {
            let key = local_storage::cgroup_key(map.definition(), ROOT_CGROUP, egress);
            if map.read(&key).is_some_and(|value| value.iter().all(|&byte| byte == 0)) {
                let _ = map.delete(&key);
            }
        }
        let shared = Shared { engine: Mutex::new(engine), runners, log: Mutex::default() };
        Ok(Self { name, program, shared: Arc::new(shared) })
    }

    /// Another `cgroup_skb` function of the same object. The two share maps, faults and events.
    pub fn sibling(&self, function: &str) -> Result<Self> {
        let mut engine = self.shared.engine.lock();
        let index = engine.source.choose(function)?;
        let (name, program) = load(&mut engine, index)?;
        Ok(Self { name, program, shared: Arc::clone(&self.shared) })
    }

    /// The name of its function.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// See [`Engine::map`].
    pub fn map(&self, name: &str) -> Result<Map> {
        self.shared.engine.lock().map(name)
    }

    /// See [`Engine::global`].
    pub fn global(&self, name: &str) -> Result<Vec<u8>> {
        self.shared.engine.lock().global(name)
    }

    /// How many packets have ended in a fault.
    pub fn faults(&self) -> u64 {
        self.shared.log.lock().faults
    }

    /// The first of those faults.
    pub fn first_fault(&self) -> Option<Fault> {
        self.shared.log.lock().first_fault.clone()
    }

    /// What it has emitted since the last call: up to 65,536 events or 16 MiB.
    pub fn take_events(&self) -> Vec<Event> {
        let mut log = self.shared.log.lock();
        log.event_bytes = 0;
        std::mem::take(&mut log.events)
    }

    /// How many events were dropped because of that limit.
    pub fn lost_events(&self) -> u64 {
        self.shared.log.lock().lost_events
    }

    /// Creates a group's values in the maps that the program names, unless they exist.
    pub(super) fn create_storage(&self, group: u64, direction: Direction) -> Result<Vec<Storage>> {
        let environment = self.program.environment();
        let maps = (0..).map_while(|index| Some((index, environment.map_or_reason(index)?)));
        let mut all = Vec::new();
        for (index, map) in maps.filter_map(|(index, map)| Some((index, map.as_ref().ok()?))) {
            if !map.definition().kind.is_cgroup_storage() {
                continue;
            }
            if self.program.maps().any(|named| named == index)
                && local_storage::of_cgroup(map, group, direction.is_egress(), 0).is_none()
            {
                let (name, len) = (&map.definition().name, map.len());
                bail!(Limit, "map `{name}` is full, with storage for {len} groups");
            }
            // The target of a tail call may come to use any of them.
            all.push(Storage(Arc::downgrade(map)));
        }
        Ok(all)
    }

    /// Runs the program and merges its result for each frame. It uses the storage of `attached_to`.
    pub(super) fn run(
        &self,
        call: &Call<'_>,
        attached_to: u64,
        frames: &mut [Frame],
        skb_verdicts: &mut [SkbVerdict],
    ) {
        let runners = &self.shared.runners;
        let Runner { cpu, staging } = &mut *runners[call.cookie as usize % runners.len()].lock();
        cpu.rx = call.rx;
        let scope = &mut cpu.skb;
        (scope.egress, scope.owner) =
            (Some(call.direction.is_egress()), Owner::Socket(call.cookie));
        scope.attached_to = attached_to;
        call.ancestry.clone_into(&mut scope.ancestry);
        if std::ptr::eq(call.arena, &*self.program.environment().arena) {
            return self.run_in_place(cpu, frames, skb_verdicts);
        }
        for (frame, skb_verdict) in frames.iter().zip(skb_verdicts.chunks_mut(1)) {
            let mut copy = [staging.copy_from(call.arena, frame)];
            self.run_in_place(cpu, &mut copy, skb_verdict);
            if self.program.writes_packets() {
                call.arena.write(frame.data, staging.bytes(&copy[0]));
            }
        }
    }

    fn run_in_place(&self, cpu: &mut Cpu, frames: &mut [Frame], skb_verdicts: &mut [SkbVerdict]) {
        cpu.skb.earlier.extend_from_slice(skb_verdicts);
        self.program.run(cpu, frames);
        skb_verdicts.copy_from_slice(&cpu.skb.verdicts);
        if !cpu.faults.is_empty() || cpu.events.iter().next().is_some() {
            self.record(cpu);
        }
    }

    #[cold]
    fn record(&self, cpu: &Cpu) {
        let (program, mut log) = (Program::Vm(Arc::clone(&self.program)), self.shared.log.lock());
        log.faults += cpu.faults.len() as u64;
        if let Some(fault) = cpu.faults.first() {
            log.first_fault.get_or_insert_with(|| program.fault(fault));
        }
        for event in cpu.events.iter() {
            if log.events.len() < MOST_EVENTS && log.event_bytes < MOST_EVENT_BYTES {
                log.event_bytes += event.bytes.len();
                log.events.push(program.event(event));
            } else {
                log.lost_events += 1;
            }
        }
    }
}

fn load(engine: &mut Engine, index: usize) -> Result<(Arc<str>, Arc<xdplane_vm::Program>)> {
    let spec = &engine.object.programs[index];
    let problem = match &mut engine.runtime {
        _ if spec.kind.program_type() != &CGROUP_SKB => {
            "is an XDP program, which goes on an interface; a group takes SEC(\"cgroup_skb/...\")"
        }
        Runtime::Kernel(_) => {
            "is in the kernel; a group's filters run on the JIT or the interpreter"
        }
        Runtime::Vm(loader) => {
            let program = loader.program(&engine.object, index)?;
            if program.callbacks().next().is_none() {
                return Ok((spec.name.as_str().into(), program));
            }
            "has timers, and a group has no thread to fire them; attach it to a cgroup instead"
        }
    };
    let message = format!("`{}` {problem}", spec.name);
    Err(Error::new(ErrorKind::BadArgument, message).about(&engine.source.name))
}

impl PartialEq for Filter {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.program, &other.program)
    }
}

impl Eq for Filter {}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Filter").field(&self.name).finish()
    }
}

/// A map that may hold values for a group.
#[derive(Debug)]
pub(super) struct Storage(Weak<xdplane_maps::Map>);

impl Storage {
    pub fn exists(&self) -> bool {
        self.0.strong_count() > 0
    }

    pub fn release(&self, group: u64) {
        let Some(map) = self.0.upgrade() else { return };
        for egress in [false, true] {
            let _ = map.delete(&local_storage::cgroup_key(map.definition(), group, egress));
        }
    }
}

impl PartialEq for Storage {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}
