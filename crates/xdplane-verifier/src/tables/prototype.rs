//! How a helper or a kfunc is described.

use xdplane_abi::MapType;

use super::Hook;
use crate::linux::Linux;

/// A function of the kernel, as some program types have it from some version on.
#[derive(Debug)]
pub struct Prototype {
    pub name: &'static str,
    pub hooks: u8,
    pub since: Linux,
    pub args: &'static [Arg],
    pub returns: Returns,
    pub effect: Effect,
    pub gpl_only: bool,
    /// Its buffers may lie in the packet.
    pub takes_packet: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arg {
    /// A number or a pointer.
    Any,
    Number,
    Constant,
    Zero,
    Context,
    /// The context of an XDP program, or else of one that has a socket buffer.
    ContextOf {
        xdp: bool,
    },
    Map(MapUse),
    Key,
    Value,
    ValueOrNull,
    ValueOut,
    /// A buffer that is read. The next argument is its size.
    In,
    InOrNull,
    /// A buffer that is filled.
    Out,
    InOut,
    InOutOrNull,
    /// Where a slice is copied if it cannot be read in place.
    SliceBuffer,
    /// The part of a map's value that a dynptr is made of.
    Backing,
    Size,
    SizeOrZero,
    ConstantSize,
    /// A buffer of so many bytes.
    FixedIn(u32),
    FixedInOut(u32),
    /// An aligned integer of so many bytes.
    IntegerOut(u32),
    IntegerInOut(u32),
    /// A string in read-only data.
    Text,
    Lock,
    Timer,
    Function,
    StackOrNull,
    Socket,
    /// A socket, or one of the kernel's own structures for it.
    AnySocket,
    Record,
    NewDynptr(Dynptr),
    /// A new dynptr that refers to the same bytes as the one before.
    DynptrClone,
    Dynptr,
    RecordDynptr,
    /// An iterator of so many stack slots.
    NewIterator(u8),
    Iterator(u8),
    NewFlags,
    Flags,
    /// A pointer to the kernel's structure of this name.
    Structure(&'static str),
}

/// What a dynptr refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dynptr {
    Memory,
    Record,
    Xdp,
    Skb,
    SkbMetadata,
}

/// The views of a socket that programs have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Socket {
    Common,
    Full,
    Tcp,
    Xdp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    Nothing,
    Number,
    /// An error, or at most the size of the buffer.
    Length,
    Cpu,
    /// What the map holds, or NULL.
    Entry,
    /// The same, but never NULL.
    Storage,
    Record,
    /// Bytes of the dynptr's memory.
    Data,
    Slice {
        writable: bool,
    },
    /// An iterator's item, of so many bytes.
    Item(u32),
    Socket(Socket),
    /// A pointer to the kernel's structure of this name, or NULL.
    Structure(&'static str),
    /// The same, but never NULL.
    Present(&'static str),
    /// The kernel's own form of the context.
    KernelContext,
    /// A pointer to the kernel's type whose number is the constant argument.
    NumberedType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    MovesPacket,
    /// It moves the packet if its first dynptr is of a socket buffer.
    WritesDynptr,
    TailCall,
    /// The result must be released.
    Acquires,
    /// It releases its first argument.
    Releases,
    /// Both of those.
    Exchanges,
    /// The result is another view of the first argument, and lives as long.
    Casts,
    Enters(Section),
    Leaves(Section),
    Calls(Callback),
    Formats,
    /// It needs a program that is bound to one device.
    ReadsMetadata,
    /// The compiler calls it where it has found undefined behaviour.
    Traps,
    /// Its rules are not known here.
    Unknown,
}

/// A part of a program in which less is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Lock,
    Rcu,
    Preemption,
    Interrupts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callback {
    Loop,
    Element,
    Sample,
    Timer,
}

/// What a helper does with a map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapUse {
    Any,
    Lookup,
    Change,
    Push,
    Pop,
    Peek,
    Walk,
    LookupOnCpu,
    Redirect,
    LocalStorage,
    Only(MapType),
}

impl MapUse {
    pub fn suits(self, kind: MapType, hook: Hook) -> bool {
        use MapType as T;
        let per_cpu = matches!(kind, T::PERCPU_HASH | T::PERCPU_ARRAY | T::LRU_PERCPU_HASH);
        let table = per_cpu || matches!(kind, T::HASH | T::ARRAY | T::LRU_HASH);
        let keyed = table || kind == T::LPM_TRIE;
        let sockets = matches!(kind, T::SOCKMAP | T::SOCKHASH);
        let targets = matches!(kind, T::DEVMAP | T::DEVMAP_HASH | T::XSKMAP);
        match self {
            Self::Any => keyed,
            Self::Lookup => keyed || sockets || targets || kind.holds_maps(),
            Self::Change => keyed || sockets && hook != Hook::CgroupSkb,
            Self::Push | Self::Peek => matches!(kind, T::QUEUE | T::STACK | T::BLOOM_FILTER),
            Self::Pop => matches!(kind, T::QUEUE | T::STACK),
            Self::Walk => table,
            Self::LookupOnCpu => per_cpu,
            Self::Redirect => targets || kind == T::CPUMAP,
            Self::LocalStorage => kind.is_cgroup_storage(),
            Self::Only(wanted) => kind == wanted,
        }
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::Change | Self::Push | Self::Pop)
    }
}

/// A function that returns a number, has no effect, and is in every known version.
pub(super) const fn function(name: &'static str, hooks: u8, args: &'static [Arg]) -> Prototype {
    let (since, returns, effect) = (Linux::OLDEST, Returns::Number, Effect::None);
    Prototype { name, hooks, since, args, returns, effect, gpl_only: false, takes_packet: false }
}

impl Prototype {
    pub(super) const fn since(self, major: u16, minor: u16) -> Self {
        Self { since: Linux::new(major, minor), ..self }
    }

    pub(super) const fn gives(self, returns: Returns) -> Self {
        Self { returns, ..self }
    }

    pub(super) const fn does(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    pub(super) const fn void(self) -> Self {
        self.gives(Returns::Nothing)
    }

    pub(super) const fn moves(self) -> Self {
        self.does(Effect::MovesPacket)
    }

    pub(super) const fn gpl(self) -> Self {
        Self { gpl_only: true, ..self }
    }

    pub(super) const fn packet(self) -> Self {
        Self { takes_packet: true, ..self }
    }

    pub fn serves(&self, hook: Hook) -> bool {
        self.hooks & hook as u8 != 0
    }
}
