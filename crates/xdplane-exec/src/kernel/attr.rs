//! `union bpf_attr` and the structures that go with it, as Linux 6.12 lays them out.

use xdplane_abi::Errno;

use crate::caller::Memory;
use crate::sys::PAGE;

const ATTR_BYTES: usize = 152;
const NAME_BYTES: usize = 16;

/// Our copy of one of the caller's structures. Fields are named by their offsets.
pub(crate) struct Attr {
    bytes: Vec<u8>,
    /// Where the caller has it.
    address: u64,
    /// How much of it the caller knows of.
    pub given: usize,
}

impl Attr {
    /// The second argument of `bpf`.
    pub fn of_call(caller: &mut dyn Memory, address: u64, size: u32) -> Result<Self, Errno> {
        Self::read(caller, address, size, ATTR_BYTES)
    }

    /// Reads a structure of which we know `known` bytes. Any further ones must be zero.
    pub fn read(
        caller: &mut dyn Memory,
        address: u64,
        size: u32,
        known: usize,
    ) -> Result<Self, Errno> {
        if u64::from(size) > PAGE {
            return Err(Errno::E2BIG);
        }
        let mut bytes = caller.read(address, size.into())?;
        if bytes.iter().skip(known).any(|&byte| byte != 0) {
            return Err(Errno::E2BIG);
        }
        bytes.resize(known, 0);
        Ok(Self { bytes, address, given: known.min(size as usize) })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Refuses it unless all from `offset` on is zero, since the command has no such fields.
    pub fn ends_at(&self, offset: usize) -> Result<(), Errno> {
        require(self.bytes[offset..].iter().all(|&byte| byte == 0))
    }

    fn array<const N: usize>(&self, offset: usize) -> [u8; N] {
        std::array::from_fn(|index| self.bytes[offset + index])
    }

    pub fn u32(&self, offset: usize) -> u32 {
        u32::from_ne_bytes(self.array(offset))
    }

    pub fn u64(&self, offset: usize) -> u64 {
        u64::from_ne_bytes(self.array(offset))
    }

    /// The name of a map or a program.
    pub fn name(&self, offset: usize) -> Result<String, Errno> {
        let field = &self.bytes[offset..][..NAME_BYTES];
        let name = &field[..field.iter().position(|&byte| byte == 0).ok_or(Errno::EINVAL)?];
        require(name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(byte)))?;
        Ok(String::from_utf8_lossy(name).into())
    }

    pub fn set(&mut self, offset: usize, bytes: &[u8]) {
        self.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    /// Sets consecutive 32-bit fields.
    pub fn set_words<const N: usize>(&mut self, offset: usize, words: [u32; N]) {
        self.set(offset, words.map(u32::to_ne_bytes).as_flattened());
    }

    pub fn set_name(&mut self, offset: usize, name: &str) {
        self.set(offset, &[0; NAME_BYTES]);
        self.set(offset, name.as_bytes());
    }

    /// Changes a field of the caller's own structure.
    pub fn put(&self, caller: &mut dyn Memory, offset: usize, number: u32) -> Result<(), Errno> {
        caller.write_u32(self.address.wrapping_add(offset as u64), number)
    }

    /// Gives the caller as much of our copy as it knows of.
    pub fn write_back(&self, caller: &mut dyn Memory) -> Result<(), Errno> {
        caller.write(self.address, &self.bytes[..self.given])
    }
}

/// `EINVAL` unless the condition holds.
pub(crate) fn require(condition: bool) -> Result<(), Errno> {
    require_or(condition, Errno::EINVAL)
}

pub(crate) fn require_or(condition: bool, errno: Errno) -> Result<(), Errno> {
    if condition { Ok(()) } else { Err(errno) }
}

/// The caller's buffer for the reasons why a program or its types are refused.
pub(crate) struct Log {
    address: u64,
    size: u32,
    level: u32,
    /// The offset of the field that gets the log's whole size.
    size_field: usize,
}

impl Log {
    pub fn new(address: u64, size: u32, level: u32, size_field: usize) -> Result<Self, Errno> {
        require((address == 0) == (size == 0) && (address == 0 || level != 0))?;
        require(level < 16 && size <= u32::MAX >> 2)?;
        Ok(Self { address, size, level, size_field })
    }

    /// Writes the text. If that does not fit, the call fails whatever its result was.
    pub fn finish(&self, caller: &mut dyn Memory, attr: &Attr, text: &str) -> Result<(), Errno> {
        const KEEPS_START: u32 = 8;
        let needed = if self.level == 0 || text.is_empty() { 0 } else { text.len() + 1 };
        if attr.given >= self.size_field + 4 {
            attr.put(caller, self.size_field, needed as u32)?;
        }
        let Some(room) = (self.size as usize).checked_sub(1) else { return Ok(()) };
        let len = text.len().min(room);
        let start = if self.level & KEEPS_START == 0 { text.len() - len } else { 0 };
        caller.write(self.address, &[&text.as_bytes()[start..][..len], &[0]].concat())?;
        require_or(len == text.len(), Errno::ENOSPC)
    }
}
