//! The command's objects, their descriptors and their ids.
//!
//! A descriptor is the reading end of a pipe, of which we hold the writing end. Linux therefore
//! keeps track of it through `dup`, `fork` and `exec`, and tells us when its last copy is closed.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{Read, Write};
use std::ops::Bound::{Excluded, Unbounded};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Arc, Weak};

use rustix::event::{Timespec, epoll};
use xdplane_abi::Errno;

use super::attach::Link;
use super::attr::require;
use super::map::Map;
use super::perf::PerfEvent;
use super::program::Program;
use super::types::Types;
use crate::caller::{Caller, FileId, os};
use crate::sys;

/// Whatever a descriptor or a pin keeps alive.
#[derive(Clone)]
pub(crate) enum Object {
    Map(Arc<Map>),
    Program(Arc<Program>),
    Types(Arc<Types>),
    Link(Arc<Link>),
    PerfEvent(Arc<PerfEvent>),
}

impl Object {
    /// What `/proc/self/fd` calls it.
    pub fn file_name(&self) -> &'static str {
        match self {
            Self::Map(_) => "anon_inode:bpf-map",
            Self::Program(_) => "anon_inode:bpf-prog",
            Self::Types(_) => "anon_inode:btf",
            Self::Link(_) => "anon_inode:bpf_link",
            Self::PerfEvent(_) => "anon_inode:[perf_event]",
        }
    }

    /// Its lines in `/proc/self/fdinfo`.
    pub fn description(&self) -> String {
        let fields = match self {
            Self::Map(map) => map.description(),
            Self::Program(program) => program.description(),
            Self::Types(types) => vec![("btf_id", types.id.to_string())],
            Self::Link(link) => link.description(),
            Self::PerfEvent(_) => Vec::new(),
        };
        fields.iter().map(|(name, value)| format!("{name}:\t{value}\n")).collect()
    }

    pub fn is_map(&self, map: &Arc<Map>) -> bool {
        matches!(self, Self::Map(own) if Arc::ptr_eq(own, map))
    }
}

/// What a descriptor of a map allows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub reads: bool,
    pub writes: bool,
}

impl Access {
    pub const ALL: Self = Self { reads: true, writes: true };

    /// From `BPF_F_RDONLY` and `BPF_F_WRONLY`.
    pub fn of(flags: u32) -> Result<Self, Errno> {
        let this = Self { reads: flags & 1 << 4 == 0, writes: flags & 1 << 3 == 0 };
        require(this.reads || this.writes).map(|()| this)
    }
}

struct Descriptor {
    object: Object,
    access: Access,
    _pipe: Arc<File>,
}

pub(crate) struct Descriptors {
    all: HashMap<u64, Descriptor>,
    /// That of every pipe.
    device: u64,
    /// Reports the pipes that have no reader left.
    closed: OwnedFd,
}

impl Descriptors {
    pub fn new() -> std::io::Result<Self> {
        let closed = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        Ok(Self { all: HashMap::new(), device: 0, closed })
    }

    /// Gives the caller a new descriptor of an object.
    pub fn open(
        &mut self,
        caller: &mut dyn Caller,
        object: Object,
        access: Access,
    ) -> Result<u64, Errno> {
        let (number, pipe) = caller.new_pipe()?;
        let FileId { device, inode } = FileId::of_file(&pipe)?;
        sys::shrink_pipe(&pipe);
        let (data, events) = (epoll::EventData::new_u64(inode), epoll::EventFlags::ONESHOT);
        epoll::add(&self.closed, &pipe, data, events).map_err(os)?;
        let pipe = Arc::new(pipe);
        match &object {
            Object::Map(map) => map.ring.iter().for_each(|ring| ring.waker.lock().add(&pipe)),
            Object::PerfEvent(event) => event.waker.lock().add(&pipe),
            _ => {}
        }
        self.device = device;
        self.all.insert(inode, Descriptor { object, access, _pipe: pipe });
        Ok(number as u64)
    }

    fn get(&self, file: FileId) -> Option<&Descriptor> {
        self.all.get(&file.inode).filter(|_| file.device == self.device)
    }

    pub fn object(&self, file: FileId) -> Option<&Object> {
        self.get(file).map(|it| &it.object)
    }

    pub fn access(&self, file: FileId) -> Access {
        self.get(file).map_or(Access::ALL, |it| it.access)
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.all.values().map(|it| &it.object)
    }

    /// `EBADF` for a descriptor that is not open, and `EINVAL` for one that is not ours.
    pub fn find(&self, caller: &mut dyn Caller, number: u32) -> Result<(&Object, Access), Errno> {
        let file = caller.file(number as i32).ok_or(Errno::EBADF)?;
        self.get(file).map(|it| (&it.object, it.access)).ok_or(Errno::EINVAL)
    }

    pub fn map(&self, caller: &mut dyn Caller, number: u32) -> Result<(Arc<Map>, Access), Errno> {
        match self.find(caller, number)? {
            (Object::Map(map), access) => Ok((Arc::clone(map), access)),
            _ => Err(Errno::EINVAL),
        }
    }

    pub fn program(&self, caller: &mut dyn Caller, number: u32) -> Result<Arc<Program>, Errno> {
        let Object::Program(it) = self.find(caller, number)?.0 else { return Err(Errno::EINVAL) };
        Ok(Arc::clone(it))
    }

    pub fn types(&self, caller: &mut dyn Caller, number: u32) -> Result<Arc<Types>, Errno> {
        let Object::Types(it) = self.find(caller, number)?.0 else { return Err(Errno::EINVAL) };
        Ok(Arc::clone(it))
    }

    pub fn link(&self, caller: &mut dyn Caller, number: u32) -> Result<Arc<Link>, Errno> {
        let Object::Link(it) = self.find(caller, number)?.0 else { return Err(Errno::EINVAL) };
        Ok(Arc::clone(it))
    }

    /// Forgets the descriptors that have been closed, and returns their objects.
    pub fn take_closed(&mut self) -> Vec<Object> {
        let (mut objects, mut events) = (Vec::new(), Vec::with_capacity(64));
        let at_once = Some(&Timespec { tv_sec: 0, tv_nsec: 0 });
        while let Ok(1..) =
            epoll::wait(&self.closed, rustix::buffer::spare_capacity(&mut events), at_once)
        {
            let closed = events.drain(..).filter_map(|event| self.all.remove(&event.data.u64()));
            objects.extend(closed.map(|it| it.object));
        }
        objects
    }
}

/// Makes the descriptors of a ring or a perf event readable, with a byte in each of their pipes.
#[derive(Default)]
pub(crate) struct Waker {
    pipes: Vec<Weak<File>>,
    pub is_set: bool,
}

impl Waker {
    fn add(&mut self, pipe: &Arc<File>) {
        self.pipes.retain(|pipe| pipe.strong_count() > 0);
        self.pipes.push(Arc::downgrade(pipe));
        if self.is_set {
            self.set();
        }
    }

    /// Each call is a new edge for `EPOLLET`.
    pub fn set(&mut self) {
        self.is_set = true;
        for pipe in self.pipes.iter().filter_map(Weak::upgrade) {
            if (&*pipe).write(&[0]).is_err() {
                drain(&pipe);
                _ = (&*pipe).write(&[0]);
            }
        }
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.is_set) {
            self.pipes.iter().filter_map(Weak::upgrade).for_each(|pipe| drain(&pipe));
        }
    }
}

/// A reading end that we kept would hide that the command has closed its own.
fn drain(pipe: &File) {
    let reader = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(sys::path_of(pipe));
    _ = reader.and_then(|mut reader| reader.read(&mut [0; sys::PAGE as usize]));
}

/// The objects of one kind by their ids, which are never used again.
pub(crate) struct Ids<T> {
    all: BTreeMap<u32, Weak<T>>,
    latest: u32,
}

impl<T> Default for Ids<T> {
    fn default() -> Self {
        Self { all: BTreeMap::new(), latest: 0 }
    }
}

impl<T> Ids<T> {
    /// The id that the next object gets.
    pub fn unused(&self) -> u32 {
        self.latest + 1
    }

    pub fn add(&mut self, object: T) -> Arc<T> {
        let object = Arc::new(object);
        self.latest += 1;
        if self.latest.is_multiple_of(1024) {
            self.all.retain(|_, object| object.strong_count() > 0);
        }
        self.all.insert(self.latest, Arc::downgrade(&object));
        object
    }

    pub fn get(&self, id: u32) -> Result<Arc<T>, Errno> {
        self.all.get(&id).and_then(Weak::upgrade).ok_or(Errno::ENOENT)
    }

    pub fn after(&self, id: u32) -> Option<u32> {
        let mut later = self.all.range((Excluded(id), Unbounded));
        later.find(|(_, object)| object.strong_count() > 0).map(|(&id, _)| id)
    }
}
