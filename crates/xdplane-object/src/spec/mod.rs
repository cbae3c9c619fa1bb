//! What an object declares: programs, maps and global variables.

pub mod byte_use;
pub mod linked;
pub mod section_name;

use xdplane_abi::program_type::LoadType;
use xdplane_abi::{Hook, MapType, ProgramType, program_type};

use crate::ByteUses;
use crate::btf::TypeId;

/// An entry point of an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProgramSpec {
    /// The function's name, or the section's where the code has no symbol.
    pub name: String,
    /// The ELF section, as in `SEC("xdp")`.
    pub section: String,
    /// What the section's name says about the program.
    pub kind: ProgramKind,
    /// The function is `static`, as the target of a tail call may be.
    pub is_static: bool,
}

impl ProgramSpec {
    /// Where a tc program goes, if its section says.
    pub fn tc_hook(&self) -> Option<Hook> {
        section_name::tc_hook(&self.section).filter(|_| self.kind.is_tc())
    }
}

/// The type of a program, from the name of its section.
#[derive(Copy, Clone, Debug, Default, PartialEq, Eq)]
pub enum ProgramKind {
    /// An XDP program.
    Xdp {
        /// It accepts frames that span several buffers.
        frags: bool,
        /// Where it expects to run.
        attach: XdpAttach,
    },
    /// A program that sees a socket buffer, such as a tc or `cgroup_skb` program.
    Skb {
        /// Its type.
        program_type: &'static ProgramType,
        /// It sees what is sent rather than what is received.
        egress: bool,
    },
    /// A type that Linux has and xdplane does not run, such as `kprobe`.
    Other,
    /// The section's name, such as `prog`, says nothing. The program is usable as XDP or tc.
    #[default]
    Unknown,
}

impl ProgramKind {
    /// A tc program whose section does not say that it sees what is sent.
    pub const TC: Self = Self::Skb { program_type: &program_type::TC, egress: false };

    /// Whether it is a tc program.
    pub fn is_tc(self) -> bool {
        self.program_type() == &program_type::TC
    }

    /// The type that the program runs as, if it is run at all.
    pub fn program_type(self) -> &'static ProgramType {
        match self {
            Self::Skb { program_type, .. } => program_type,
            _ => &program_type::XDP,
        }
    }

    /// The type and the attach type that Linux is told.
    pub fn load_type(self) -> LoadType {
        const XDP_DEVMAP: u32 = 33;
        const XDP_CPUMAP: u32 = 35;
        let own = self.program_type().load_type(self.is_egress());
        match self {
            Self::Xdp { attach: XdpAttach::Devmap, .. } => {
                LoadType { attach_type: XDP_DEVMAP, ..own }
            }
            Self::Xdp { attach: XdpAttach::Cpumap, .. } => {
                LoadType { attach_type: XDP_CPUMAP, ..own }
            }
            _ => own,
        }
    }

    /// Whether the program sees a socket buffer rather than an XDP frame.
    pub fn sees_skb(self) -> bool {
        matches!(self, Self::Skb { .. })
    }

    /// Whether the program sees what is sent rather than what is received.
    pub fn is_egress(self) -> bool {
        matches!(self, Self::Skb { egress: true, .. })
    }
}

/// Where an XDP program expects to run.
#[derive(Copy, Clone, Debug, Default, PartialEq, Eq)]
pub enum XdpAttach {
    /// On an interface.
    #[default]
    Device,
    /// From an entry of a devmap.
    Devmap,
    /// From an entry of a cpumap.
    Cpumap,
}

/// The definition of a map. A section of global data is an array of one element.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MapSpec {
    /// The variable's name, or for global data the section's.
    pub name: String,
    /// Its type.
    pub kind: MapType,
    /// The bytes of a key.
    pub key_size: u32,
    /// The bytes of a value.
    pub value_size: u32,
    /// The capacity; zero where the source leaves it to the loader.
    pub max_entries: u32,
    /// Where `max_entries` came from.
    pub sizing: Sizing,
    /// Linux's `BPF_F_*` flags.
    pub flags: u32,
    /// Linux's `map_extra`, such as a Bloom filter's number of hashes.
    pub extra: u64,
    /// The source asks for the map to be pinned by its name.
    pub pinned: bool,
    /// The key's type, where it was declared with one.
    pub key_type: Option<TypeId>,
    /// The value's type, where it was declared with one. For global data it is the data section.
    pub value_type: Option<TypeId>,
    /// For global data, the first bytes of the one value. The rest are zero.
    pub data: Option<Vec<u8>>,
    /// Global data that is constant once loaded: `.rodata*` and `.kconfig`.
    pub read_only: bool,
    /// For a map of maps, the shape of the maps that it holds.
    pub inner: Option<Box<MapSpec>>,
    /// Static initialisers, by key.
    pub slots: Vec<(u32, Slot)>,
    /// Empty until something that can analyse the code fills it in.
    pub uses: ByteUses,
}

/// Where a map's `max_entries` came from.
#[derive(Copy, Clone, Debug, Default, PartialEq, Eq)]
pub enum Sizing {
    /// From the object.
    #[default]
    Declared,
    /// From the user.
    Given,
    /// Guessed by the loader, because none was given. No result may depend on it.
    Guessed,
}

/// What a static initialiser puts into a map of maps or a program array.
#[derive(Copy, Clone, Debug, PartialEq, Eq)]
pub enum Slot {
    /// An index into [`Object::maps`](crate::Object::maps).
    Map(usize),
    /// An index into [`Object::programs`](crate::Object::programs).
    Program(usize),
}

/// A variable in global data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Global {
    /// Its name. A static local is `function.name`.
    pub name: String,
    /// The index in [`Object::maps`](crate::Object::maps) of the section that holds it.
    pub map: usize,
    /// Its byte offset in that map's value.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// Its type, where the object has BTF.
    pub type_id: Option<TypeId>,
}

/// An `extern` variable declared `__kconfig`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KconfigVariable {
    /// Its name, such as `CONFIG_HZ`.
    pub name: String,
    /// It is declared `__weak`, so it may stay unset.
    pub weak: bool,
    /// What is known of its value.
    pub state: KconfigState,
    /// Its index in [`Object::globals`](crate::Object::globals).
    pub global: usize,
}

/// What is known of the value of a [`KconfigVariable`].
#[derive(Copy, Clone, Debug, PartialEq, Eq)]
pub enum KconfigState {
    /// Nothing, so a use is poisoned.
    Unknown,
    /// The kernel has no such option. A weak variable reads as zero; a use of any other is poisoned.
    Absent,
    /// It has one.
    Set,
}
