//! What Linux is given when it is asked to load a program.

use xdplane_abi::map_type::flags;
use xdplane_abi::program_type::LoadType;
use xdplane_abi::{Insn, MapType};
use xdplane_object::btf::{Btf, TypeId};
use xdplane_object::{Function, Kfunc, Line, LinkedProgram, MapSpec};

/// A program, with all that its verdict depends on.
#[derive(Clone, Copy, Debug)]
pub struct Program<'a> {
    /// The code. Where it names a map or a kernel function, it does so by an index into
    /// [`maps`](Self::maps) or [`kfuncs`](Self::kfuncs).
    pub insns: &'a [Insn],
    /// Its type, attach type and flags.
    pub load_type: LoadType,
    /// Its licence.
    pub license: &'a str,
    /// The types that [`functions`](Self::functions) refer to.
    pub btf: Option<&'a Btf>,
    /// The start, name and type of each function. It may be empty.
    pub functions: &'a [Function],
    /// Source lines, sorted by instruction. They only serve to word messages.
    pub lines: &'a [Line],
    /// The maps that it can name.
    pub maps: &'a [Map<'a>],
    /// The kernel functions that it can name.
    pub kfuncs: &'a [Kfunc],
    /// The kernel's types. Without them, a read of a kernel structure cannot be decided.
    pub kernel_btf: Option<&'a Btf>,
    /// The number of possible CPUs. The default is the most that Linux supports.
    pub cpus: Option<u32>,
}

impl<'a> Program<'a> {
    /// A linked program, for a machine of which nothing is known.
    pub fn linked(
        linked: &'a LinkedProgram,
        load_type: LoadType,
        license: &'a str,
        btf: Option<&'a Btf>,
        maps: &'a [Map<'a>],
    ) -> Program<'a> {
        let LinkedProgram { insns, functions, lines, kfuncs, .. } = linked;
        let (kernel_btf, cpus) = (None, None);
        Program { insns, load_type, license, btf, functions, lines, maps, kfuncs, kernel_btf, cpus }
    }
}

/// A map that exists.
#[derive(Clone, Debug)]
pub struct Map<'a> {
    /// Its name, for messages.
    pub name: &'a str,
    /// Its type.
    pub kind: MapType,
    /// The bytes of a key.
    pub key_size: u32,
    /// The bytes of a value.
    pub value_size: u32,
    /// Its capacity.
    pub max_entries: u32,
    /// Linux's `BPF_F_*` flags.
    pub flags: u32,
    /// The type of a value, which shows where its locks and timers are.
    pub value_type: Option<(&'a Btf, TypeId)>,
    /// If it is frozen, the first bytes of its first value. The rest are zero.
    pub frozen: Option<&'a [u8]>,
    /// For a map of maps, the shape of the maps that it holds.
    pub inner: Option<Box<Map<'a>>>,
}

impl<'a> Map<'a> {
    /// The map that libbpf would create for a definition.
    pub fn of(spec: &'a MapSpec, btf: Option<&'a Btf>) -> Map<'a> {
        Map {
            name: &spec.name,
            kind: spec.kind,
            key_size: spec.key_size,
            value_size: spec.value_size,
            max_entries: spec.max_entries,
            flags: spec.flags | if spec.read_only { flags::READ_ONLY_PROGRAM } else { 0 },
            value_type: btf.zip(spec.value_type),
            frozen: spec.read_only.then(|| spec.data.as_deref().unwrap_or_default()),
            inner: spec.inner.as_deref().map(|inner| Box::new(Map::of(inner, btf))),
        }
    }
}
