//! Interfaces, with the programs and sockets on them.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};
use xdplane_abi::program_type::XDP;
use xdplane_arena::Arena;
use xdplane_vm::Network;

use super::InterfaceStatus;
use super::Recorded;
use super::control::{AttachedProgram, Control};
use super::device::Device;
use super::link_watcher::LinkWatcher;
use super::packet_loop::shared::Shared;
use super::settings::Settings;
use super::tap::TapQueue;
use crate::engine::commit;
use crate::packet::Packet;
use crate::types::{Report, bail};
use crate::{Backend, Engine, EngineBuilder, Error, Result, Routes};

/// A set of interfaces, with the workers and UMEM frames that serve their queues.
///
/// Clones refer to the same plane. It closes when all clones and sockets have been dropped, and
/// leaves nothing behind even if the process is killed.
#[derive(Clone, Debug)]
pub struct Plane(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    _watcher: LinkWatcher,
    control: Arc<Mutex<Control>>,
    common: Arc<Shared>,
    arena: Arc<Arena>,
    network: OnceLock<Arc<dyn Network>>,
    /// SYN cookies depend on it, so it must be secret and outlast a replacement.
    seed: u64,
}

impl Plane {
    pub(super) fn open(devices: Vec<Box<dyn Device>>, settings: Settings) -> Result<Self> {
        let arena = Arena::new().map_err(Error::from_arena)?;
        let control = Control::new(&arena, devices, settings)?;
        let (common, control) = (Arc::clone(&control.common), Arc::new(Mutex::new(control)));
        Ok(Self(Arc::new(Inner {
            _watcher: LinkWatcher::start(&control).map_err(Error::io)?,
            control,
            common,
            arena,
            network: OnceLock::new(),
            seed: RandomState::new().hash_one(()),
        })))
    }

    /// Builds an engine that can be attached here. It gets the plane's number of workers, the
    /// host's clocks and routes, and a random seed unless it has been given one.
    ///
    /// To keep an attached engine's maps, pass a builder that is
    /// [`replacing`](EngineBuilder::replacing) it.
    pub fn load(&self, builder: EngineBuilder) -> Result<Engine> {
        if builder.chosen_backend() == Backend::Kernel {
            bail!(
                BadArgument,
                "a plane runs programs on the jit or interp backend, not in the kernel"
            );
        }
        let Inner { arena, seed, .. } = &*self.0;
        builder.for_plane(arena, self.workers(), self.network()?, *seed).build()
    }

    fn network(&self) -> Result<Option<Arc<dyn Network>>> {
        if self.0.network.get().is_none() && self.control().has_real_interfaces() {
            let network = Routes::of_host()?.network();
            self.0.network.get_or_init(|| network);
        }
        Ok(self.0.network.get().cloned())
    }

    /// Runs an engine from [`load`](Self::load) on every packet that comes in on an interface.
    /// One engine can be on many interfaces, and is compiled once.
    ///
    /// Any engine that is already attached is replaced between two batches, so each packet is
    /// processed by either the old engine or the new one. An engine takes precedence over direct
    /// receive: a socket then gets only what the program redirects to it. The socket is added to
    /// each xskmap, under its queue's number.
    ///
    /// # Errors
    /// [`AlreadyExists`](crate::ErrorKind::AlreadyExists) if another process has a program on the
    /// interface, or a socket on one of its queues. After any error the interface runs what it ran
    /// before.
    pub fn attach(&self, interface: &str, engine: &Engine) -> Result<()> {
        self.attach_all([interface], engine)
    }

    /// [Attaches](Self::attach) an engine to each of these interfaces, or to none.
    pub fn attach_all(
        &self,
        interfaces: impl IntoIterator<Item = impl AsRef<str>>,
        engine: &Engine,
    ) -> Result<()> {
        if let [first, ..] = engine.object.tc_members() {
            bail!(
                Unsupported,
                "`{}` is a tc program, and the engine runs only XDP programs on live traffic; run \
                 it in the kernel, or name the XDP program alone, as in FILE:FUNCTION",
                first.function()
            );
        }
        if engine.program_type() != &XDP {
            bail!(
                BadArgument,
                "a {} program goes on a group, not on an interface",
                engine.program_type()
            );
        }
        let is_ours = Arc::ptr_eq(&engine.environment.arena, &self.0.arena);
        let Some(program) = AttachedProgram::of(engine).filter(|_| is_ours) else {
            bail!(
                BadArgument,
                "the engine was not built for this plane; build it with `Plane::load`"
            );
        };
        let revert = |before: &Vec<(usize, Option<AttachedProgram>)>| {
            for (iface, old) in before.iter().cloned() {
                match old {
                    // The original error is the one to report.
                    Some(old) => _ = self.control().attach(iface, old),
                    None => self.control().detach(iface),
                }
            }
        };
        let switch = || {
            let mut before = Vec::new();
            let done = interfaces.into_iter().try_for_each(|name| {
                let mut control = self.control();
                let iface = control.find(name.as_ref())?;
                let old = control.interfaces[iface].program.clone();
                control.attach(iface, program.clone()).map(|()| before.push((iface, old)))
            });
            done.inspect_err(|_| revert(&before)).map(|()| before)
        };
        commit(&[engine], switch, revert).map(drop)
    }

    /// Detaches the engine from an interface, and returns whether there was one. Sockets go back to
    /// direct receive, and the other queues to the host.
    pub fn detach(&self, interface: &str) -> Result<bool> {
        let mut control = self.control();
        let iface = control.find(interface)?;
        let had_program = control.interfaces[iface].program.is_some();
        control.detach(iface);
        Ok(had_program)
    }

    /// How many workers share the queues.
    pub fn workers(&self) -> usize {
        self.0.common.inboxes.len()
    }

    /// The totals so far, over all interfaces.
    pub fn report(&self) -> Report {
        self.control().report()
    }

    /// The interfaces that it was given, in order, then any that programs have sent packets to.
    pub fn interfaces(&self) -> Vec<InterfaceStatus> {
        let mut control = self.control();
        control.report();
        (0..control.interfaces.len()).map(|iface| InterfaceStatus::of(&control, iface)).collect()
    }

    /// Returns a sentence for each event since the last call that a user should know of, such as a
    /// link that went down, new queues or a fallback to a slower mode.
    pub fn notices(&self) -> Vec<String> {
        self.0.common.take_notices()
    }

    /// Fails once an interface with a program or a socket has been deleted or taken from it, or a
    /// driver keeps refusing to send or receive.
    pub fn check(&self) -> Result<()> {
        self.control().failure.clone().map_or(Ok(()), Err)
    }

    /// Changes which packets are [recorded](super::PlaneBuilder::record), from the next batch on.
    pub fn record(&self, record: super::Record) {
        self.0.common.backlog.want(record);
    }

    /// Calls `show` for each packet [recorded](super::PlaneBuilder::record) since the last call, as
    /// the program left it. Returns the number of packets that did not fit in the 64 MiB buffer.
    pub fn recorded(&self, mut show: impl FnMut(&Packet<'_>)) -> u64 {
        self.recorded_with_timers(|recorded| {
            if let Recorded::Packet(packet) = recorded {
                show(packet);
            }
        })
    }

    /// In place of [`recorded`](Self::recorded), also shows the events that the callbacks of timers
    /// have emitted between the packets.
    pub fn recorded_with_timers(&self, mut show: impl FnMut(Recorded<'_>)) -> u64 {
        let (recordings, missed) = self.0.common.backlog.take();
        recordings.iter().for_each(|recording| recording.show(&mut show));
        missed
    }

    /// Starts or stops copying the packets that an interface's programs run on.
    pub(crate) fn set_tap(&self, interface: &str, tap: &Arc<TapQueue>, is_on: bool) -> Result<()> {
        let control = self.control();
        control.find(interface).map(|iface| control.set_tap(iface, tap, is_on))
    }

    /// Gives the interfaces back to the host, finishes the packets that have arrived, and returns
    /// the final totals. The queues are free for others once the plane has been dropped.
    pub fn close(&self) -> Report {
        let mut control = self.control();
        control.close();
        control.report()
    }

    pub(super) fn control(&self) -> MutexGuard<'_, Control> {
        self.0.control.lock()
    }

    pub(super) fn arena(&self) -> &Arc<Arena> {
        &self.0.arena
    }

    pub(super) fn common(&self) -> &Shared {
        &self.0.common
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.control.lock().close();
    }
}

/// The number of frames that are neither free nor in a ring. Only a socket's batch may hold any.
pub fn frames_out(plane: &Plane) -> isize {
    plane.control().workers.iter().map(|worker| worker.lock().frames_out()).sum()
}
