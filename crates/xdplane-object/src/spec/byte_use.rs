//! How a program's code relates the bytes of a map's keys and values to those of the packet.

use std::fmt;
use std::sync::{Arc, LazyLock};

/// What one byte of a key or a value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum ByteRole {
    /// It is zero.
    Zero = b'0',
    /// Something that is not a byte of the packet.
    Other = b'?',
    /// A byte of the packet, and the next one here is not adjacent to it there.
    Last = b'.',
    /// A byte of the packet, and the next one here follows it there.
    Forward = b'>',
    /// A byte of the packet, and the next one here comes before it there.
    Backward = b'<',
    /// Forward on some paths and backward on others.
    EitherWay = b'x',
}

impl ByteRole {
    /// Whether it says something about an order.
    pub fn is_link(self) -> bool {
        matches!(self, Self::Forward | Self::Backward | Self::EitherWay)
    }

    /// The role that is stored as this byte.
    pub fn from_byte(byte: u8) -> Self {
        let all = [Self::Zero, Self::Last, Self::Forward, Self::Backward, Self::EitherWay];
        all.into_iter().find(|&role| role as u8 == byte).unwrap_or(Self::Other)
    }
}

/// One place where a key or a value is built from the packet, compared with it or written to it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteUse {
    /// It is a key, and not a value.
    pub is_key: bool,
    /// The offset of the first role.
    pub start: usize,
    /// One for each byte.
    pub roles: Vec<ByteRole>,
    /// `file.c:LINE`, or the function and the instruction.
    pub place: String,
}

type Find = Box<dyn FnOnce() -> Vec<ByteUse> + Send>;

/// A map's uses. Finding them takes an analysis of the code, which waits until text needs it.
#[derive(Clone, Default)]
pub struct ByteUses(Option<Arc<LazyLock<Vec<ByteUse>, Find>>>);

impl ByteUses {
    /// `find` runs at most once.
    pub fn new(find: impl FnOnce() -> Vec<ByteUse> + Send + 'static) -> Self {
        Self(Some(Arc::new(LazyLock::new(Box::new(find)))))
    }

    /// Finds them, unless that has been done.
    pub fn get(&self) -> &[ByteUse] {
        self.0.as_deref().map_or(&[], |uses| uses)
    }
}

/// They are no part of a map's definition.
impl PartialEq for ByteUses {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for ByteUses {}

impl fmt::Debug for ByteUses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ByteUses").finish_non_exhaustive()
    }
}

// A panic in `find` poisons the lock, so nothing half done can be seen.
impl std::panic::UnwindSafe for ByteUses {}
impl std::panic::RefUnwindSafe for ByteUses {}
