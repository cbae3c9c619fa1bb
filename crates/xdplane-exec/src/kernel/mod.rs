//! Answers `bpf(2)` as Linux 6.12 does for root.
//!
//! Each command makes its checks in Linux's order, so that a call with several mistakes gets the
//! same error. What the engine lacks is refused as by a kernel without it, and reported once.

pub(crate) mod attach;
mod attr;
mod engine;
mod info;
mod live;
mod map;
mod objects;
mod perf;
mod pins;
mod program;
mod ring;
mod run;
mod test_run;
mod types;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Condvar;
use xdplane::live::Plane;
use xdplane_abi::Errno;

use self::attach::{Hooks, Link};
use self::attr::Attr;
use self::engine::Engine;
use self::map::Map;
use self::objects::{Descriptors, Ids, Object};
use self::pins::Pins;
use self::program::Program;
use self::run::Packet;
use self::types::Types;
use crate::Error;
use crate::caller::{Caller, FileId, os};
use crate::report::Report;
use crate::settings::{Settings, Traced};

/// The commands for elements, batches and test runs. None of them makes a descriptor.
pub(crate) const FREQUENT_COMMANDS: [u32; 10] = [1, 2, 3, 4, 10, 21, 24, 25, 26, 27];

/// What a call returns.
type Answer = Result<u64, Errno>;

pub(crate) struct Kernel {
    pub descriptors: Descriptors,
    pub pins: Pins,
    pub hooks: Hooks,
    pub engine: Engine,
    pub report: Report,
    /// When the command last loaded, attached or wrote anything.
    pub changed_at: Instant,
    /// Notified when there is more to [tend](Self::tend) to, or a program is attached.
    pub news: Arc<Condvar>,
    settings: Settings,
    /// The choices of runs to trace that no run has matched yet.
    untraced: Vec<Traced>,
    plane: Option<Plane>,
    maps: Ids<Map>,
    programs: Ids<Program>,
    types: Ids<Types>,
    links: Ids<Link>,
}

/// A call of `mmap` on one of our descriptors.
#[derive(Clone, Copy)]
pub(crate) struct MapRequest {
    pub offset: u64,
    pub len: u64,
    pub writes: bool,
}

impl Kernel {
    /// `pins` is the folder that stands for `/sys/fs/bpf`.
    pub fn new(
        settings: Settings,
        plane: Option<Plane>,
        report: Report,
        pins: PathBuf,
    ) -> Result<Self, Error> {
        let engine = Engine::new(&settings, plane.as_ref())?;
        let (hooks, news, maps, programs, types, links) = Default::default();
        Ok(Self {
            descriptors: Descriptors::new().map_err(Error::system("cannot watch descriptors"))?,
            pins: Pins::new(pins).map_err(Error::system("cannot make a folder for pins"))?,
            plane,
            changed_at: Instant::now(),
            untraced: settings.traced.clone(),
            hooks,
            engine,
            report,
            news,
            settings,
            maps,
            programs,
            types,
            links,
        })
    }

    pub fn bpf(&mut self, caller: &mut dyn Caller, command: u32, at: u64, size: u32) -> Answer {
        let attr = &Attr::of_call(caller, at, size).inspect_err(|&errno| {
            if errno.is_denial() || errno == Errno::ENOSYS {
                self.report.once(format!(
                    "cannot read the command's memory: {errno}; allow process_vm_readv and \
                     process_vm_writev, and run a program that is readable and dumpable"
                ));
            }
        })?;
        if !FREQUENT_COMMANDS.contains(&command) {
            self.free_unused();
        }
        self.engine.rearm();
        let answer = self.command(caller, command, attr);
        if matches!(command, 0 | 2 | 3 | 5 | 6 | 8 | 18 | 22 | 26..=29) {
            self.changed_at = Instant::now();
        }
        answer
    }

    fn command(&mut self, caller: &mut dyn Caller, command: u32, attr: &Attr) -> Answer {
        let lacks = |this: &mut Self, what: &str| Err(this.report.lacks(what, Errno::EINVAL));
        match command {
            0 => self.create_map(caller, attr),
            1 => self.look_up_element(caller, attr),
            2 => self.update_element(caller, attr),
            3 => self.delete_element(caller, attr),
            4 => self.next_key(caller, attr),
            5 => self.load_program(caller, attr),
            6 => self.pin(caller, attr),
            7 => self.open_pin(caller, attr),
            8 => self.attach_program(caller, attr),
            9 => self.detach_program(caller, attr),
            10 => self.test_run(caller, attr),
            11 => info::next_id(caller, attr, &self.programs),
            12 => info::next_id(caller, attr, &self.maps),
            13 => self.open_id(caller, attr, |this, id| this.programs.get(id).map(Object::Program)),
            14 => self.open_map_id(caller, attr),
            15 => self.describe(caller, attr),
            16 => self.query(caller, attr),
            17 => lacks(self, "raw tracepoints"),
            18 => self.load_types(caller, attr),
            19 => self.open_id(caller, attr, |this, id| this.types.get(id).map(Object::Types)),
            20 => lacks(self, "BPF_TASK_FD_QUERY"),
            21 => self.take_element(caller, attr),
            22 => self.freeze(caller, attr),
            23 => info::next_id(caller, attr, &self.types),
            24 => self.read_batch(caller, attr, false),
            25 => self.read_batch(caller, attr, true),
            26 => self.write_batch(caller, attr, false),
            27 => self.write_batch(caller, attr, true),
            28 => self.create_link(caller, attr),
            29 => self.update_link(caller, attr),
            30 => self.open_id(caller, attr, |this, id| this.links.get(id).map(Object::Link)),
            31 => info::next_id(caller, attr, &self.links),
            32 => lacks(self, "run-time statistics"),
            33 => lacks(self, "BPF iterators"),
            34 => self.detach_link(caller, attr),
            35 => self.bind_map(caller, attr),
            // libbpf asks for a token unbidden, and this says that the file system delegates nothing.
            36 => Err(Errno::ENOENT),
            _ => Err(Errno::EINVAL),
        }
    }

    /// Frees the objects that have lost their last descriptor or pin.
    pub fn free_unused(&mut self) {
        let released = [self.descriptors.take_closed(), self.pins.take_removed()].concat();
        if released.is_empty() {
            return;
        }
        for object in released {
            // Its programs may refer to it, so Linux empties it once user space has let go.
            if let Object::Map(map) = &object
                && map.kind().holds_programs()
                && !self.descriptors.objects().chain(self.pins.objects()).any(|it| it.is_map(map))
            {
                self.engine.empty(map);
            }
        }
        self.drop_closed_links();
        self.engine.collect(&mut self.report, false);
    }

    /// The file to map in place of a descriptor. `None` unless that is one of ours.
    pub fn memory_of(&mut self, file: FileId, request: MapRequest) -> Option<Result<File, Errno>> {
        let access = self.descriptors.access(file);
        let memory = match self.descriptors.object(file)? {
            _ if !access.reads || request.writes && !access.writes => Err(Errno::EACCES),
            Object::Map(map) if map.is_inert() => Err(map.refuse_access(&mut self.report)),
            Object::Map(map) => map.memory(request),
            Object::PerfEvent(event) => event.memory(request),
            _ => Err(Errno::ENODEV),
        };
        Some(memory)
    }
}

/// Opens shared memory again. A mapping of a read-only file cannot be made writable later.
fn reopen(file: &File, writes: bool) -> Result<File, Errno> {
    File::options().read(true).write(writes).open(crate::sys::path_of(file)).map_err(os)
}
