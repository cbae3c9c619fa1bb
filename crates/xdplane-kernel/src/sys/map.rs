//! The commands on maps. The kernel takes no lengths with them, so [`MapFd`] checks each buffer.

use xdplane_object::MapSpec;

use super::{Command, Fd, Result, address, address_mut, object, os, short_name};
use crate::Errno;

/// A map to create.
#[derive(Clone, Copy)]
pub struct MapRequest<'a> {
    pub spec: &'a MapSpec,
    /// The loaded types that the ids in `spec` refer to.
    pub btf: Option<&'a Fd>,
    /// For a map of maps, an example of what it holds.
    pub inner: Option<&'a MapFd>,
}

/// A map, and the bytes that the kernel copies for one key and for one value.
#[derive(Debug)]
pub struct MapFd {
    fd: Fd,
    key_len: usize,
    /// Unknown for a type that we do not know, which might have a copy for each CPU.
    value_len: Option<usize>,
}

/// What one batched lookup gave.
pub struct BatchRead {
    pub count: usize,
    pub is_last: bool,
}

#[repr(C)]
#[derive(Default)]
struct CreateAttr {
    kind: u32,
    key_size: u32,
    value_size: u32,
    max_entries: u32,
    flags: u32,
    inner_fd: u32,
    numa_node: u32,
    name: [u8; 16],
    ifindex: u32,
    btf_fd: u32,
    key_type: u32,
    value_type: u32,
    kernel_value_type: u32,
    extra: u64,
}

#[repr(C)]
#[derive(Default)]
struct ElementAttr {
    fd: u32,
    padding: u32,
    key: u64,
    value: u64,
    flags: u64,
}

#[repr(C)]
struct BatchAttr {
    from: u64,
    next: u64,
    keys: u64,
    values: u64,
    count: u32,
    fd: u32,
}

impl MapFd {
    pub fn create(MapRequest { spec, btf, inner }: MapRequest) -> Result<MapFd> {
        let mut attr = CreateAttr {
            kind: spec.kind.0,
            key_size: spec.key_size,
            value_size: spec.value_size,
            max_entries: spec.max_entries,
            flags: spec.flags,
            inner_fd: inner.map_or(0, |inner| inner.fd.number()),
            name: short_name(&spec.name),
            btf_fd: btf.map_or(0, Fd::number),
            key_type: btf.and(spec.key_type).map_or(0, |id| id.0),
            value_type: btf.and(spec.value_type).map_or(0, |id| id.0),
            extra: spec.extra,
            ..CreateAttr::default()
        };
        // SAFETY: the attributes hold no address, and the command returns a new descriptor.
        let fd = unsafe { os::bpf_open(Command::MapCreate, &mut attr) }?;
        MapFd::sized(fd, spec)
    }

    /// Takes over an open map, and gives its definition as the kernel has it.
    pub fn adopt(fd: Fd) -> Result<(MapFd, MapSpec)> {
        let spec = object::map_info(&fd)?;
        Ok((MapFd::sized(fd, &spec)?, spec))
    }

    fn sized(fd: Fd, spec: &MapSpec) -> Result<MapFd> {
        let (kind, value_size) = (spec.kind, spec.value_size as usize);
        let value_len = match kind.is_per_cpu() {
            true => Some(value_size.next_multiple_of(8) * super::possible_cpus()?.len()),
            false => (kind.properties().readable || kind.holds_targets()).then_some(value_size),
        };
        Ok(MapFd { fd, key_len: spec.key_size as usize, value_len })
    }

    pub fn fd(&self) -> &Fd {
        &self.fd
    }

    pub fn value_len(&self) -> usize {
        self.value_len.unwrap_or(0)
    }

    /// Says whether there is such an entry. A Bloom filter reads `value` rather than writing it.
    pub fn lookup(&self, key: &[u8], value: &mut [u8]) -> Result<bool> {
        self.read(Command::MapLookup, key, value)
    }

    /// Says whether the queue or stack had a value.
    pub fn pop(&self, value: &mut [u8]) -> Result<bool> {
        self.read(Command::MapPop, &[], value)
    }

    fn read(&self, command: Command, key: &[u8], value: &mut [u8]) -> Result<bool> {
        require(key.len() == self.key_len && Some(value.len()) == self.value_len)?;
        let mut attr = ElementAttr { value: address_mut(value), ..self.element(key) };
        // SAFETY: the key and the value have the lengths that the kernel copies for this map.
        found(unsafe { os::bpf(command, &mut attr) })
    }

    pub fn update(&self, key: &[u8], value: &[u8], flags: u64) -> Result<()> {
        require(key.len() == self.key_len && Some(value.len()) == self.value_len)?;
        let mut attr = ElementAttr { value: address(value), flags, ..self.element(key) };
        // SAFETY: the key and the value have the lengths that the kernel reads for this map.
        unsafe { os::bpf(Command::MapUpdate, &mut attr) }.map(drop)
    }

    /// Says whether there was such an entry.
    pub fn delete(&self, key: &[u8]) -> Result<bool> {
        require(key.len() == self.key_len)?;
        // SAFETY: the key has the length that the kernel reads for this map.
        found(unsafe { os::bpf(Command::MapDelete, &mut self.element(key)) })
    }

    /// Says whether there is a key after `key`, or a first one if `key` is empty.
    pub fn next_key(&self, key: &[u8], next: &mut [u8]) -> Result<bool> {
        require((key.is_empty() || key.len() == self.key_len) && next.len() == self.key_len)?;
        let mut attr = ElementAttr { value: address_mut(next), ..self.element(key) };
        // SAFETY: each key is null or has the length that the kernel copies for this map.
        found(unsafe { os::bpf(Command::MapNextKey, &mut attr) })
    }

    pub fn freeze(&self) -> Result<()> {
        // SAFETY: the attributes hold no address.
        unsafe { os::bpf(Command::MapFreeze, &mut self.element(&[])) }.map(drop)
    }

    /// Reads as many entries as fit. `cursor` starts empty, and belongs to this function.
    pub fn lookup_batch(
        &self,
        cursor: &mut Vec<u8>,
        keys: &mut [u8],
        values: &mut [u8],
    ) -> Result<BatchRead> {
        // The cursor is a key, or in a hash map the number of a bucket.
        let mut next = vec![0u8; self.key_len.max(8)];
        require(cursor.is_empty() || cursor.len() == next.len())?;
        let room =
            keys.len().checked_div(self.key_len).min(values.len().checked_div(self.value_len()));
        let mut attr = BatchAttr {
            from: address(cursor),
            next: address_mut(&mut next),
            keys: address_mut(keys),
            values: address_mut(values),
            count: room.ok_or(Errno::EINVAL)?.try_into().unwrap_or(u32::MAX),
            fd: self.fd.number(),
        };
        // SAFETY: `count` keys and values fit their buffers, and either kind of cursor fits its own.
        let has_more = found(unsafe { os::bpf(Command::MapLookupBatch, &mut attr) })?;
        *cursor = next;
        Ok(BatchRead { count: attr.count as usize, is_last: !has_more })
    }

    fn element(&self, key: &[u8]) -> ElementAttr {
        ElementAttr { fd: self.fd.number(), key: address(key), ..ElementAttr::default() }
    }
}

fn require(lengths_are_right: bool) -> Result<()> {
    if lengths_are_right { Ok(()) } else { Err(Errno::EINVAL) }
}

fn found(outcome: Result<i32>) -> Result<bool> {
    match outcome {
        Ok(_) => Ok(true),
        Err(Errno::ENOENT) => Ok(false),
        Err(errno) => Err(errno),
    }
}
