//! The commands that programs, maps and links have in common: ids, descriptions and pins.

use std::ffi::CString;
use std::path::Path;
use std::time::Duration;

use xdplane_object::MapSpec;

use super::{Command, Fd, Result, address, address_mut, count, os};
use crate::Errno;

/// The kinds of object that have ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Program,
    Map,
    Link,
}

impl ObjectKind {
    pub fn name(self) -> &'static str {
        match self {
            ObjectKind::Program => "program",
            ObjectKind::Map => "map",
            ObjectKind::Link => "link",
        }
    }
}

/// A link's `bpf_link_info`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkInfo {
    /// The link's id.
    pub id: u32,
    /// The id of its program.
    pub program: u32,
    /// What it attaches the program to.
    pub target: LinkTarget,
}

/// What a link attaches its program to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkTarget {
    /// XDP, on the interface that has this index in its own network namespace.
    Interface(u32),
    /// A tc hook.
    Tc {
        /// The interface's index in its own network namespace.
        ifindex: u32,
        /// Whether it is the hook for packets that are sent.
        egress: bool,
    },
    /// A cgroup.
    Cgroup {
        /// The cgroup's id, which is the inode number of its directory.
        id: u64,
        /// Linux's `BPF_CGROUP_*` number.
        attach_type: u32,
    },
    /// A function that it traces or replaces, of the program or the kernel types with this id.
    Function(u32),
    /// Nothing any more: the interface or cgroup was deleted, or the link was detached.
    Gone,
    /// A kind of hook that xdplane does not use.
    Other,
}

/// A program's `bpf_prog_info`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProgramInfo {
    /// Its id.
    pub id: u32,
    /// Linux's `BPF_PROG_TYPE_*` number.
    pub kind: u32,
    /// The first 15 bytes of its name.
    pub name: String,
    /// The ids of the maps that it uses.
    pub map_ids: Vec<u32>,
    /// The id of its types, or 0.
    pub types: u32,
    /// How often it has run, and for how long in all, while the kernel was keeping statistics.
    pub runs: u64,
    /// See [`runs`](Self::runs).
    pub run_time: Duration,
}

/// The start of `struct bpf_prog_info`.
#[repr(C)]
#[derive(Default)]
struct RawProgram {
    kind: u32,
    id: u32,
    unused: [u64; 5],
    user: u32,
    map_count: u32,
    map_ids: u64,
    name: [u8; 16],
    device_and_symbols: [u64; 6],
    btf_id: u32,
    function_size: u32,
    functions_and_lines: [u64; 7],
    run_nanoseconds: u64,
    runs: u64,
}

/// The start of `struct bpf_map_info`.
#[repr(C)]
#[derive(Default)]
struct RawMap {
    kind: u32,
    id: u32,
    key_size: u32,
    value_size: u32,
    max_entries: u32,
    flags: u32,
    name: [u8; 16],
    unused: [u64; 3],
    btf_id: u32,
    types: [u32; 2],
    padding: u32,
    extra: u64,
}

/// # Safety
/// Any bytes must be a valid `T`. Wherever the kernel's description of this object has an
/// address, `info` must have zero, or one that is valid for the count that goes with it.
unsafe fn describe<T>(object: &Fd, info: &mut T) -> Result<()> {
    #[repr(C)]
    struct Attr {
        fd: u32,
        len: u32,
        info: u64,
    }
    let info = address_mut(std::slice::from_mut(info));
    let mut attr = Attr { fd: object.number(), len: size_of::<T>() as u32, info };
    // SAFETY: the kernel writes at most `len` bytes there, and the caller vouches for the rest.
    unsafe { os::bpf(Command::Info, &mut attr) }.map(drop)
}

fn blank_description<const WORDS: usize>(object: &Fd) -> Result<[u32; WORDS]> {
    let mut words = [0; WORDS];
    // SAFETY: the words are plain numbers, and all zero.
    unsafe { describe(object, &mut words) }?;
    Ok(words)
}

/// The number by which the kernel knows a program, a map or a link.
pub fn id(object: &Fd) -> Result<u32> {
    blank_description(object).map(|[_kind, id]| id)
}

/// `program` must be one: other descriptions have their addresses elsewhere.
pub fn program_info(program: &Fd) -> Result<ProgramInfo> {
    let mut raw = RawProgram::default();
    // SAFETY: the fields are plain numbers, and all zero.
    unsafe { describe(program, &mut raw) }?;
    let mut map_ids = vec![0u32; raw.map_count as usize];
    let (map_count, address) = (count(&map_ids)?, address_mut(&mut map_ids));
    let mut again = RawProgram { map_count, map_ids: address, ..RawProgram::default() };
    // SAFETY: the one address comes with its slice's length. No other kind of object reads an
    // address from that place without a length that is zero here.
    unsafe { describe(program, &mut again) }?;
    let RawProgram { id, kind, btf_id: types, runs, .. } = raw;
    let (name, run_time) = (text(&raw.name), Duration::from_nanos(raw.run_nanoseconds));
    Ok(ProgramInfo { id, kind, name, map_ids, types, runs, run_time })
}

/// The id of a program's first function among its types, if it was loaded with any.
pub fn main_function(program: &Fd) -> Result<Option<u32>> {
    /// `struct bpf_prog_info`, as far as its functions.
    #[repr(C)]
    #[derive(Default)]
    struct Raw {
        unused: [u64; 16],
        btf_id: u32,
        function_size: u32,
        functions: u64,
        function_count: u32,
        line_count: u32,
    }
    let mut first = [0u32; 2];
    let functions = address_mut(&mut first);
    let mut raw = Raw { function_size: 8, functions, function_count: 1, ..Raw::default() };
    // SAFETY: the fields are plain numbers, and the one address has room for its one record.
    unsafe { describe(program, &mut raw) }?;
    Ok(Some(first[1]).filter(|&id| id != 0))
}

pub(super) fn map_info(map: &Fd) -> Result<MapSpec> {
    let mut raw = RawMap::default();
    // SAFETY: the fields are plain numbers, and all zero.
    unsafe { describe(map, &mut raw) }?;
    let RawMap { kind, key_size, value_size, max_entries, flags, extra, .. } = raw;
    let (name, kind) = (text(&raw.name), xdplane_abi::MapType(kind));
    Ok(MapSpec {
        name,
        kind,
        key_size,
        value_size,
        max_entries,
        flags,
        extra,
        ..MapSpec::default()
    })
}

/// The id of a map's types, or 0, and the ids among them of its key and its value.
pub fn map_types(map: &Fd) -> Result<(u32, [u32; 2])> {
    let mut raw = RawMap::default();
    // SAFETY: the fields are plain numbers, and all zero.
    unsafe { describe(map, &mut raw) }?;
    Ok((raw.btf_id, raw.types))
}

/// The encoded types that have an id.
pub fn types_by_id(id: u32) -> Result<Vec<u8>> {
    // SAFETY: the attributes hold no address, and the command returns a new descriptor.
    let btf = unsafe { os::bpf_open(Command::BtfById, &mut [id, 0, 0]) }?;
    let [_, _, len] = blank_description(&btf)?;
    let mut bytes = vec![0u8; len as usize];
    // SAFETY: the description of types starts with an address and its length.
    unsafe { describe(&btf, &mut [address_mut(&mut bytes), len.into()]) }?;
    Ok(bytes)
}

/// Opens the types of a loaded module. `ENOENT` says that there is none of that name.
pub fn module_types(module: &str) -> Result<Fd> {
    /// `struct bpf_btf_info`
    #[repr(C)]
    #[derive(Default)]
    struct RawTypes {
        unused: [u64; 2],
        name: u64,
        name_len: u32,
        is_kernels: u32,
    }
    let mut id = 0;
    loop {
        let mut next = [id, 0];
        // SAFETY: the attributes hold no address, and have room for the answer.
        unsafe { os::bpf(Command::BtfNextId, &mut next) }?;
        id = next[1];
        // SAFETY: the attributes hold no address, and the command returns a new descriptor.
        let types = match unsafe { os::bpf_open(Command::BtfById, &mut [id, 0, 0]) } {
            Err(Errno::ENOENT) => continue,
            opened => opened?,
        };
        let mut name = [0u8; 64];
        let (name_len, address) = (count(&name)?, address_mut(&mut name));
        let mut raw = RawTypes { name: address, name_len, ..RawTypes::default() };
        // SAFETY: the fields are plain numbers, and the one address comes with its length.
        unsafe { describe(&types, &mut raw) }?;
        if raw.is_kernels != 0 && text(&name) == module {
            return Ok(types);
        }
    }
}

pub fn link_info(link: &Fd) -> Result<LinkInfo> {
    const TRACING: u32 = 2;
    const CGROUP: u32 = 3;
    const XDP: u32 = 6;
    const TCX: u32 = 11;
    let [kind, id, program, _, first, second, attach_type, _] = blank_description(link)?;
    let target = match kind {
        XDP | CGROUP if first == 0 && second == 0 => LinkTarget::Gone,
        TCX if first == 0 => LinkTarget::Gone,
        TCX => LinkTarget::Tc { ifindex: first, egress: second == super::TCX[1] },
        XDP => LinkTarget::Interface(first),
        TRACING => LinkTarget::Function(second),
        CGROUP => {
            LinkTarget::Cgroup { id: u64::from(second) << 32 | u64::from(first), attach_type }
        }
        _ => LinkTarget::Other,
    };
    Ok(LinkInfo { id, program, target })
}

fn text(name: &[u8]) -> String {
    String::from_utf8_lossy(name.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

pub fn by_id(kind: ObjectKind, id: u32) -> Result<Fd> {
    let command = match kind {
        ObjectKind::Program => Command::ProgramById,
        ObjectKind::Map => Command::MapById,
        ObjectKind::Link => Command::LinkById,
    };
    // SAFETY: the attributes hold no address, and the command returns a new descriptor.
    unsafe { os::bpf_open(command, &mut [id, 0, 0]) }
}

/// The lowest id above `after`. `ENOENT` says that there is none.
pub fn next_id(kind: ObjectKind, after: u32) -> Result<u32> {
    let command = match kind {
        ObjectKind::Program => Command::ProgramNextId,
        ObjectKind::Map => Command::MapNextId,
        ObjectKind::Link => Command::LinkNextId,
    };
    let mut attr = [after, 0];
    // SAFETY: the attributes hold no address, and have room for the answer.
    unsafe { os::bpf(command, &mut attr) }?;
    Ok(attr[1])
}

#[repr(C)]
struct PinAttr {
    path: u64,
    fd: u32,
    flags: u32,
}

pub fn pin(object: &Fd, path: &Path) -> Result<()> {
    let path = c_path(path)?;
    let mut attr =
        PinAttr { path: address(path.as_bytes_with_nul()), fd: object.number(), flags: 0 };
    // SAFETY: the path ends in a zero.
    unsafe { os::bpf(Command::Pin, &mut attr) }.map(drop)
}

/// Fails with `EBADF` if the path holds another kind of object.
pub fn open_pinned(kind: ObjectKind, path: &Path) -> Result<Fd> {
    let path = c_path(path)?;
    let mut attr = PinAttr { path: address(path.as_bytes_with_nul()), fd: 0, flags: 0 };
    // SAFETY: the path ends in a zero, and the command returns a new descriptor.
    let fd = unsafe { os::bpf_open(Command::OpenPinned, &mut attr) }?;
    if kind_of(&fd)? == Some(kind) { Ok(fd) } else { Err(Errno::EBADF) }
}

/// Only the descriptor's name tells: a description does not say what it describes.
fn kind_of(object: &Fd) -> Result<Option<ObjectKind>> {
    let name = std::fs::read_link(format!("/proc/thread-self/fd/{}", object.number()));
    Ok(match name.map_err(|error| Errno::of(&error))?.to_str() {
        Some("anon_inode:bpf-prog") => Some(ObjectKind::Program),
        Some("anon_inode:bpf-map") => Some(ObjectKind::Map),
        Some("anon_inode:bpf_link" | "anon_inode:bpf-link") => Some(ObjectKind::Link),
        _ => None,
    })
}

fn c_path(path: &Path) -> Result<CString> {
    CString::new(path.as_os_str().as_encoded_bytes()).map_err(|_| Errno::EINVAL)
}
