//! Attaching, replacing and detaching programs, and the workers that run them.

use std::mem;
use std::sync::Arc;

use xdplane_abi::map_type::TargetKind;
use xdplane_abi::remedy::Remedy;
use xdplane_maps::Destination;
use xdplane_object::ProgramKind;
use xdplane_vm::Environment;

use super::Control;
use crate::attach::requirements;
use crate::engine::Program;
use crate::live::Pass;
use crate::live::device::Device;
use crate::live::device::host::HostDevice;
use crate::live::packet_loop::{Members, PassTo, ProgramState, thread};
use crate::live::tap::TapQueue;
use crate::map::{Store, VmMap};
use crate::{Engine, Error, ErrorKind, Map, Result};

/// What a plane keeps of an engine.
#[derive(Clone, Debug)]
pub(in crate::live) struct AttachedProgram {
    pub vm: Arc<xdplane_vm::Program>,
    pub name: String,
    members: Arc<Members>,
    takes_fragments: bool,
    forwards: bool,
    target_maps: Vec<Map>,
}

impl AttachedProgram {
    /// `None` for the kernel backend.
    pub fn of(engine: &Engine) -> Option<Self> {
        let Program::Vm(vm) = &*engine.workers[0].program else { return None };
        let maps = engine.object.maps.iter().enumerate();
        let target_maps = maps.filter(|(_, spec)| spec.kind.holds_targets());
        let kind = engine.object.programs[engine.program].kind;
        Some(Self {
            vm: Arc::clone(vm),
            name: engine.program().into(),
            members: Members::of(engine),
            takes_fragments: matches!(kind, ProgramKind::Xdp { frags: true, .. }),
            forwards: requirements::forwards(&engine.object),
            target_maps: target_maps.filter_map(|(index, _)| engine.map_at(index).ok()).collect(),
        })
    }

    /// For a program that has no engine. `environment` is its own.
    pub fn of_vm(environment: &Arc<Environment>, vm: &Arc<xdplane_vm::Program>) -> Self {
        let maps = vm.maps().filter_map(|index| VmMap::new(environment, index).ok());
        let target_maps = maps.filter(|map| map.definition().kind.holds_targets());
        Self {
            vm: Arc::clone(vm),
            name: vm.name().into(),
            members: Arc::default(),
            takes_fragments: vm.takes_fragments(),
            forwards: false,
            target_maps: target_maps
                .map(|it| Map::new(Store::Vm(it), None, &Default::default()))
                .collect(),
        }
    }

    pub(super) fn socket_maps(&self) -> impl Iterator<Item = &Map> {
        self.target_maps.iter().filter(|map| map.kind().targets() == Some(TargetKind::Socket))
    }

    /// Puts a queue's socket into each xskmap under the queue's number, as libxdp does.
    pub(super) fn add_socket(&self, queue: u32) -> Result<()> {
        self.socket_maps().try_for_each(|map| map.insert(queue.to_ne_bytes(), queue.to_ne_bytes()))
    }

    fn outputs(&self) -> Vec<u32> {
        let maps = self.target_maps.iter().filter_map(|map| map.store.vm());
        let targets = maps.flat_map(|map| map.all_targets().collect::<Vec<_>>());
        let index = |target: xdplane_maps::Target| match target.destination() {
            Destination::Interface(index) => Some(index),
            _ => None,
        };
        targets.filter_map(index).collect()
    }
}

impl Control {
    /// After an error the interfaces run what they ran before.
    pub fn attach(&mut self, iface: usize, program: AttachedProgram) -> Result<()> {
        let is_first = self.interfaces[iface].program.is_none();
        let attached = self.try_attach(iface, program);
        if attached.is_err() && is_first {
            self.detach(iface);
        }
        attached
    }

    fn try_attach(&mut self, iface: usize, program: AttachedProgram) -> Result<()> {
        let about = self.about(iface);
        let is_first = self.interfaces[iface].program.is_none();
        if is_first {
            self.prepare(iface)?;
        }
        if program.forwards {
            self.interfaces[iface].device.set_promiscuous().map_err(&about)?;
        }
        program.outputs().into_iter().for_each(|index| self.add_output(index));
        let sockets = &self.interfaces[iface].sockets;
        sockets.iter().try_for_each(|&queue| program.add_socket(queue)).map_err(&about)?;
        let runner = |worker| {
            let mut state = ProgramState::new(&program.vm, program.takes_fragments, worker)?;
            state.members = Arc::clone(&program.members);
            Ok(Some(state))
        };
        let runners = (0..self.workers.len()).map(runner).collect::<Result<_>>()?;
        self.start_threads()?;
        self.set_runners(iface, runners);
        self.interfaces[iface].program = Some(program);
        // A replacement has taken effect by now, so it must not fail after this point.
        if !is_first {
            return Ok(());
        }
        self.steer_available(iface).map_err(&about)?;
        self.interfaces[iface].device.set_closed(true).map_err(about)
    }

    /// Does everything that can fail before the interface's first program sees a packet.
    fn prepare(&mut self, iface: usize) -> Result<()> {
        let about = self.about(iface);
        let pass_to = match self.common.settings.pass.clone() {
            Pass::Interface(name) => Some(self.output_named(&name)?),
            _ => None,
        };
        self.acquire(iface, true).map_err(&about)?;
        self.open_all(iface).map_err(&about)?;
        for other in 0..self.interfaces.len() {
            if !self.interfaces[other].is_gone {
                if other < self.given {
                    self.interfaces[other].device.expect_program(&self.common.settings);
                }
                self.open_tx_paths(other).map_err(self.about(other))?;
            }
        }
        let has_host = matches!(self.workers[0].lock().ifaces[iface].pass, PassTo::Host(_));
        if self.common.settings.pass == Pass::Host && !has_host {
            let host_stacks =
                self.interfaces[iface].device.host_stacks(self.workers.len()).map_err(about)?;
            for (worker, host) in self.workers.iter().zip(host_stacks) {
                worker.lock().ifaces[iface].pass = PassTo::Host(host);
            }
        } else if let Some(to) = pass_to {
            self.workers
                .iter()
                .for_each(|worker| worker.lock().ifaces[iface].pass = PassTo::Interface(to));
        }
        Ok(())
    }

    fn open_all(&mut self, iface: usize) -> Result<()> {
        (0..self.interfaces[iface].state.queues)
            .try_for_each(|queue| self.open_queue(iface, queue).map(drop))
    }

    fn output_named(&mut self, name: &str) -> Result<usize> {
        if let Ok(iface) = self.find(name) {
            return Ok(iface);
        }
        if !self.has_real_interfaces() {
            return self.find(name);
        }
        let device = HostDevice::named(name)?;
        let index = device.index();
        self.iface_of(index).map_or_else(|| self.add(Box::new(device)), Ok)
    }

    /// Among the interfaces that the plane was opened on.
    pub fn given_iface(&self, index: u32) -> Option<usize> {
        self.iface_of(index).filter(|&iface| iface < self.given)
    }

    fn iface_of(&self, index: u32) -> Option<usize> {
        self.interfaces.iter().position(|interface| interface.device.index() == index)
    }

    /// Opens an interface that a program redirects to. Linux needs no such step, so a failure is
    /// only reported, once, and the packets are counted as lost.
    pub(super) fn add_output(&mut self, index: u32) {
        // A plane that has only interfaces in memory must send nothing out of a real one.
        if self.iface_of(index).is_some()
            || !self.has_real_interfaces()
            || !self.tried_outputs.insert(index)
        {
            return;
        }
        let added = HostDevice::numbered(index).and_then(|device| self.add(Box::new(device)));
        let opened = added.and_then(|iface| self.open_tx_paths(iface).map_err(self.about(iface)));
        if let Err(error) = opened {
            self.common
                .notify(format!("packets redirected to interface {index} are lost: {error}"));
        }
    }

    pub fn has_real_interfaces(&self) -> bool {
        self.interfaces.iter().any(|interface| interface.device.is_real())
    }

    /// Queues without a socket go back to the host, and those with one to direct receive.
    pub fn detach(&mut self, iface: usize) {
        let interface = &mut self.interfaces[iface];
        // This fails only if the interface is gone, or was never acquired.
        let _ = interface.device.set_closed(false);
        let unused: Vec<_> = interface.steered.difference(&interface.sockets).copied().collect();
        unused.into_iter().for_each(|queue| self.unsteer(iface, queue));
        self.set_runners(iface, self.workers.iter().map(|_| None).collect());
        self.interfaces[iface].program = None;
        if self.interfaces.iter().all(|interface| interface.program.is_none()) {
            self.stop_threads();
            self.drain_messages();
        }
        self.release_if_unused(iface);
    }

    pub(super) fn release_if_unused(&mut self, iface: usize) {
        let interface = &mut self.interfaces[iface];
        if interface.program.is_none() && interface.sockets.is_empty() {
            interface.device.release();
        }
    }

    /// Starts or stops a tap, between two batches of each worker.
    pub fn set_tap(&self, iface: usize, tap: &Arc<TapQueue>, is_on: bool) {
        for worker in &self.workers {
            let taps = &mut worker.lock().ifaces[iface].taps;
            taps.retain(|other| !Arc::ptr_eq(other, tap));
            taps.extend(is_on.then(|| Arc::clone(tap)));
        }
    }

    /// The old programs are freed on this thread, not on the packet path.
    fn set_runners(&self, iface: usize, mut runners: Vec<Option<ProgramState>>) {
        for (worker, runner) in self.workers.iter().zip(&mut runners) {
            mem::swap(&mut worker.lock().ifaces[iface].runner, runner);
        }
        self.wake_workers();
    }

    fn start_threads(&mut self) -> Result<()> {
        for (index, worker) in self.workers.iter().enumerate().skip(self.threads.len()) {
            let worker = thread::start(worker, index, &self.common).map_err(|cause| {
                Error::new(
                    ErrorKind::Io,
                    format!("cannot start a worker: {cause}; lower {}", Remedy::Workers),
                )
            })?;
            self.threads.push(worker);
        }
        Ok(())
    }

    pub(super) fn stop_threads(&mut self) {
        self.workers.iter().for_each(|worker| worker.lock().has_thread = false);
        self.wake_workers();
        for thread in self.threads.drain(..) {
            if thread.join().is_err() {
                self.failure.get_or_insert(Error::new(ErrorKind::Io, "a worker panicked"));
            }
        }
    }

    /// Handles the messages that are left after the threads have stopped.
    pub(super) fn drain_messages(&mut self) {
        // A cpumap's program can redirect packets in an endless loop.
        const MOST_HOPS: usize = 8;
        for _ in 0..MOST_HOPS {
            if self.workers.iter().map(|worker| worker.lock().receive_messages()).sum::<usize>()
                == 0
            {
                return;
            }
        }
        self.workers.iter().for_each(|worker| worker.lock().discard_messages());
    }
}
