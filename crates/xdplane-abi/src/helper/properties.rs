//! The columns of the table of helpers.

use std::fmt;

use crate::map_type::Operation;

/// A helper or a kernel function. Entries are equal only if they are the same entry.
pub struct Helper {
    /// Its position in [`ALL`](super::ALL).
    pub index: usize,
    /// Its name in C.
    pub name: &'static str,
    /// Its number in Linux. A kernel function has none.
    pub number: Option<u32>,
    /// Decides which program types may call it.
    pub group: Group,
    /// Its arguments, from r1 on. It accesses no memory that these do not declare.
    pub args: &'static [Arg],
    /// What it leaves in r0.
    pub returns: Returns,
    /// What it does with its [`Arg::Map`].
    pub map_operation: Option<Operation>,
    /// How it may change the packet.
    pub packet: PacketEffect,
    /// Which bytes of the packet it accesses through the context.
    pub packet_bytes: PacketBytes,
    /// It can see or change a packet beyond its first buffer.
    pub reaches_fragments: bool,
    /// What its result depends on, besides its arguments, the packet and the maps.
    pub reads: Option<Source>,
    /// What it does that matters after it has returned.
    pub effect: Option<Effect>,
    /// It adds to the batch's events or unknown results, and so needs its packet's index.
    pub logs: bool,
    /// It leaves state in the worker that must be cleaned up when the packet ends.
    pub needs_cleanup: bool,
    /// A failure leaves its output buffer unchanged, where other helpers clear it.
    pub keeps_buffer_on_failure: bool,
    /// Linux's verifier knows that its result is not null.
    pub never_null: bool,
    /// How the JIT can do its work without a call.
    pub intrinsic: Option<Intrinsic>,
    /// The plain instructions that replace a call of it.
    pub expansion: Option<Expansion>,
    /// The internal entry that does its work in some cases.
    pub variant: Option<Variant>,
    /// Programs cannot name it. It has the name of the helper that it is a part or a version of.
    pub is_internal: bool,
}

/// A set of helpers that a program type has or lacks as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    /// Maps, control flow, events, the clock and socket lookups.
    Base,
    /// Those that take a `struct xdp_md`, or redirect through a map.
    Xdp,
    /// Checksums, redirects, routes and SYN cookies.
    Forwarding,
    /// Those that read a `struct __sk_buff`.
    Skb,
    /// Those that need the packet's socket or its cgroup.
    Socket,
    /// Those that only a program which is attached to a cgroup has.
    Cgroup,
    /// Those that change a `struct __sk_buff`, or redirect one.
    Tc,
}

/// The type of an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arg {
    /// A number.
    Number,
    /// The program's context.
    Context,
    /// A map.
    Map,
    /// A pointer to a key of the map argument.
    Key,
    /// As `Key`, for the helper to write.
    KeyOut,
    /// A pointer to a value of the map argument.
    Value,
    /// As `Value`, for the helper to write.
    ValueOut,
    /// A pointer to as many bytes as the low half of the next argument says.
    Bytes,
    /// As `Bytes`, for the helper to write.
    BytesOut,
    /// A pointer to this many bytes.
    Fixed(u32),
    /// As `Fixed`, for the helper to write.
    FixedOut(u32),
    /// A number, or a pointer to a string.
    FormatArg,
    /// As `Bytes`, which may hold pointers to strings anywhere.
    BytesWithPointers,
    /// As `BytesOut`, or null.
    BytesOutOrNull,
    /// A pointer from which the helper reads as far as it needs, and finds out for itself if it can.
    Address,
    /// A pointer to a dynptr.
    Dynptr,
    /// As `Dynptr`, for the helper to change.
    DynptrMut,
    /// A pointer to room for a dynptr, which the helper makes.
    DynptrOut(DynptrKind),
    /// As `DynptrOut`, for a copy of the dynptr in r1.
    DynptrClone,
}

/// What a dynptr describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DynptrKind {
    /// The packet, with its fragments.
    Packet = 1,
    /// The metadata before the packet.
    Metadata,
    /// Part of a map value, or a sample from a user ring buffer.
    Memory,
    /// A ring-buffer record.
    Record,
}

/// An internal entry that takes the place of a helper, and when it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    /// In a program that accepts multi-buffer frames.
    WithFragments(&'static Helper),
    /// Where the dynptr in r1 is of a socket buffer that the program may change.
    OnSkb(&'static Helper),
}

/// The type of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    /// A number.
    Number,
    /// Always this number.
    Constant(u64),
    /// A pointer to a value of the map argument, an inner map, or null.
    Value,
    /// A ring-buffer record of the size in r2, or null.
    Record,
    /// A reference to a `struct nf_conn`, which the program must release, or null.
    Connection,
    /// A pointer to as many of a dynptr's bytes as the last argument says, or null.
    Slice {
        /// The program may write to them.
        writable: bool,
        /// It may be a pointer to a copy of them, in the buffer in r3.
        may_be_copy: bool,
    },
    /// A pointer to the [structure](crate::program_type::Struct) at this address.
    Struct(u32),
}

/// How a helper may change the packet. Each includes the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum PacketEffect {
    /// Not at all.
    #[default]
    None,
    /// It may change bytes.
    Writes,
    /// It may bring more bytes within reach of direct access, which invalidates every packet pointer.
    Pulls,
    /// It may move the packet's ends.
    Resizes,
}

/// The bytes of the packet that a helper accesses through the context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketBytes {
    /// None.
    None,
    /// It copies as many as r4 says, at the offset in r2, to or from the buffer in r3.
    Range,
    /// It reads as many as the high half of r3 says, from the start.
    Sample,
    /// Those of a dynptr, from the offset in this register.
    Dynptr(u8),
    /// Any of them.
    Any,
}

/// Something outside the packet and the maps that a helper reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// One of the clocks.
    Clock(Clock),
    /// The random number generator.
    Random,
    /// The number of the CPU.
    Cpu,
    /// The host's interfaces.
    Interfaces,
    /// The host's interfaces, routes and neighbours.
    Routes,
    /// The secret that the hash of a flow is seeded with.
    FlowHash,
    /// The host's table of tracked connections, and the clock by which they expire.
    Connections,
    /// What the NIC has found out about the packet, including when it arrived.
    RxMetadata,
    /// The host's table of sockets.
    SocketTable,
    /// The kernel's own object for the packet's socket, or for its listener.
    SocketObject,
    /// A number that belongs to the packet's socket, and that its headers do not give.
    SocketState,
    /// The identity of the packet's socket, which its addresses and ports decide in a replay.
    SocketIdentity,
    /// The id of the socket's cgroup.
    Cgroup,
    /// The id of that cgroup's ancestor at the level in the last argument.
    AncestorCgroup,
}

/// A clock that programs can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// Nanoseconds since boot, without suspension.
    Monotonic,
    /// Nanoseconds since boot, with suspension.
    Boot,
    /// Nanoseconds of International Atomic Time.
    Tai,
    /// Timer ticks since boot.
    Jiffies,
    /// The minute by which SYN cookies expire.
    Cookie,
    /// The one that a timer was initialised with.
    Timer,
}

/// What a helper does that matters after it has returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It takes a spin lock.
    Lock,
    /// It releases a spin lock.
    Unlock,
    /// It starts a critical section, which the program must end by calling this.
    Enter(&'static Helper),
    /// It ends a critical section.
    Leave,
    /// It submits or discards the ring-buffer record in r1, or that of the dynptr there. Or it gives
    /// up the connection there.
    Release,
    /// It sends bytes to a ring buffer or a perf event array.
    Output,
    /// It prints text.
    Print,
    /// It chooses where a redirected packet goes.
    Redirect,
    /// It runs another program in place of the caller.
    TailCall,
    /// It makes the function in r2 the callback of the timer in r1.
    SetCallback,
    /// It starts a timer, with the time in r2 and the flags in r3.
    StartTimer,
}

/// The code that the JIT has for a helper, which it uses in place of the helper's own function. So
/// a new helper must not be given the intrinsic of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is named after its helper")]
pub enum Intrinsic {
    MapLookup,
    MapLookupPerCpu,
    /// Nothing but the helper's map operation: an update, a deletion, a push, a pop or a peek.
    MapCall,
    SpinLock,
    SpinUnlock,
    KtimeGetNs,
    GetPrandom,
    GetProcessorId,
    Redirect,
    RedirectMap,
    AdjustHead,
    AdjustMeta,
    AdjustTail,
    BuffLen,
    /// For XDP and for socket buffers, whose helpers differ only where the copy fails.
    LoadBytes,
    StoreBytes,
    SkbStoreBytes,
    /// For both too, whose helpers do nothing if the bytes are in the first buffer.
    PullData,
    LegacyLoad,
    TcRedirect,
    RedirectNeighbour,
    AdjustRoom,
    SetTunnelKey,
    GetHash,
    SetHash,
    ClearHash,
    ChangeType,
    CsumLevel,
    L3CsumReplace,
    L4CsumReplace,
    CsumDiff,
    CgroupId,
    CheckMtu,
    PerfOutput,
    RingbufOutput,
    RingbufReserve,
    RingbufSubmit,
    RingbufDiscard,
    DynptrFromPacket,
    /// Both the read-only and the writable kind.
    DynptrSlice,
    DynptrData,
    DynptrRead,
    DynptrWrite,
    DynptrAdjust,
    DynptrClone,
    DynptrSize,
    DynptrIsNull,
}

/// The plain instructions that the loader puts in place of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is named after its helper")]
pub enum Expansion {
    TailCall,
    Loop,
    ForEach,
    Drain,
    IteratorNew,
    IteratorNext,
    IteratorDestroy,
}

impl Arg {
    /// Whether the helper writes to the memory behind it.
    pub fn is_output(self) -> bool {
        use Arg::*;
        matches!(self, KeyOut | ValueOut | BytesOut | BytesOutOrNull | FixedOut(_))
            || matches!(self, DynptrMut | DynptrOut(_) | DynptrClone)
    }

    /// Whether it must point to a dynptr that has been made already.
    pub fn is_dynptr(self) -> bool {
        matches!(self, Self::Dynptr | Self::DynptrMut)
    }
}

impl Helper {
    /// The register that holds its map argument.
    pub fn map_register(&self) -> Option<u8> {
        (1..).zip(self.args).find(|&(_, &arg)| arg == Arg::Map).map(|(register, _)| register)
    }

    /// Whether it is the lookup of a key in the calling CPU's copy of a map.
    pub fn is_lookup(&self) -> bool {
        self.map_operation == Some(Operation::Lookup)
    }

    /// Whether it runs another program.
    pub fn is_tail_call(&self) -> bool {
        self.effect == Some(Effect::TailCall)
    }

    /// Whether it returns a pointer to memory of its own choosing.
    pub fn returns_pointer(&self) -> bool {
        matches!(self.returns, Returns::Value | Returns::Record | Returns::Connection)
    }

    /// Whether it reserves a ring-buffer record, for a pointer or for a dynptr.
    pub fn reserves_record(&self) -> bool {
        self.returns == Returns::Record || self.args.contains(&Arg::DynptrOut(DynptrKind::Record))
    }

    /// Whether each number that it takes decides the packet's path or extent.
    pub fn steers_packet(&self) -> bool {
        self.packet == PacketEffect::Resizes || self.effect == Some(Effect::Redirect)
    }
}

impl PartialEq for Helper {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl Eq for Helper {}

/// The name in C.
impl fmt::Display for Helper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl fmt::Debug for Helper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
