//! Seeded random XDP programs, for differential tests.
//!
//! Registers have roles, so that no address ever shows in a result:
//!
//! | Registers | Hold |
//! |---|---|
//! | r0 to r3, r6 | Numbers |
//! | r4, r8 | Pointers into the packet, or null |
//! | r5, r7 | Pointers to anything, or null |
//! | r9 | The context |

mod calls;
mod copies;
mod idioms;
mod numbers;
mod pointers;
mod statements;
mod walks;

use fastrand::Rng;
use xdplane_abi::asm::{Assembler, Label};
use xdplane_abi::{Insn, MapType};

/// A map that the programs refer to by its index in [`MAPS`].
#[derive(Clone, Copy, Debug)]
pub struct MapShape {
    /// The type.
    pub kind: MapType,
    /// Bytes in a key.
    pub key_size: u32,
    /// Bytes in a value.
    pub value_size: u32,
    /// How many entries fit.
    pub max_entries: u32,
    /// For global data, its first bytes.
    pub data: Option<&'static [u8]>,
    /// Whether it is `.rodata`.
    pub read_only: bool,
}

const fn shape(kind: MapType, key_size: u32, value_size: u32, max_entries: u32) -> MapShape {
    MapShape { kind, key_size, value_size, max_entries, data: None, read_only: false }
}

/// An array, a per-CPU array, two hash maps, `.data` and `.rodata`.
pub const MAPS: [MapShape; 6] = [
    shape(MapType::ARRAY, 4, 48, 4),
    shape(MapType::PERCPU_ARRAY, 4, 28, 3),
    shape(MapType::HASH, 3, 32, 4),
    shape(MapType::HASH, 21, 40, 3),
    MapShape { data: Some(b"\x01\x02\x03"), ..shape(MapType::ARRAY, 4, 128, 1) },
    MapShape {
        data: Some(b"\x00\x00\x00\x00\x03\x00\x00\x80\xff"),
        read_only: true,
        ..shape(MapType::ARRAY, 4, 32, 1)
    },
];

/// The program arrays of [`RandomProgram::with_tail_calls`], which follow [`MAPS`]. The second is
/// too long for the JIT to give it a table.
pub const PROGRAM_ARRAYS: [MapShape; 2] =
    [shape(MapType::PROG_ARRAY, 4, 4, 6), shape(MapType::PROG_ARRAY, 4, 4, 5000)];

const KEYED_MAPS: usize = 4;
const DATA: usize = 4;
const RODATA: usize = 5;

/// How careful a program is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    /// It checks what Linux's verifier wants checked.
    Verifiable,
    /// It mixes pointers, omits checks and jumps anywhere, so some of its runs fault.
    Reckless,
}

/// A linked program.
#[derive(Clone, Debug)]
pub struct RandomProgram {
    /// The instructions. Maps are referred to by index.
    pub insns: Vec<[u8; 8]>,
    /// Each function's instructions, the program's own first.
    pub functions: Vec<std::ops::Range<usize>>,
    /// Packets to run it on.
    pub packets: Vec<Vec<u8>>,
    /// A limit on loop iterations that a careful program stays within, and a reckless one may not.
    pub fuel: u32,
}

impl RandomProgram {
    /// The same seed always gives the same program.
    pub fn new(seed: u64, manner: Manner) -> Self {
        Self::write(seed, manner, false)
    }

    /// A program that also makes tail calls, to the first eight indices of [`PROGRAM_ARRAYS`].
    pub fn with_tail_calls(seed: u64, manner: Manner) -> Self {
        Self::write(seed, manner, true)
    }

    fn write(seed: u64, manner: Manner, tail_calls: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let packets = (0..4).map(|_| packet(&mut rng)).collect();
        let mut asm = Assembler::default();
        let entries = (0..rng.usize(1..=3)).map(|_| asm.label()).collect();
        let careless = if manner == Manner::Reckless { [0, 1, 3, 10][rng.usize(..4)] } else { 0 };
        let mut writer = Writer {
            asm,
            rng,
            manner,
            careless,
            tail_calls,
            entries,
            function: 0,
            labels: Vec::new(),
            loops: 0,
        };
        let functions = (0..writer.entries.len()).map(|index| writer.function(index)).collect();
        Self {
            insns: writer.asm.finish().into_iter().map(Insn::to_bytes).collect(),
            functions,
            packets,
            fuel: if manner == Manner::Reckless { 300 } else { 20_000 },
        }
    }
}

fn packet(rng: &mut Rng) -> Vec<u8> {
    let len = [14, rng.usize(14..64), rng.usize(64..300), 300][rng.usize(..4)];
    let byte = |_| [0, 1, 3, 0x80, 0xff, rng.u8(..)][rng.usize(..6)];
    (0..len).map(byte).collect()
}

const NUMBERS: [u8; 5] = [0, 1, 2, 3, 6];
const PACKET_POINTERS: [u8; 2] = [4, 8];
const POINTERS: [u8; 4] = [4, 8, 5, 7];
const CONTEXT: u8 = 9;

/// The top of the stack holds numbers. Loop counters and spilled pointers lie below, where no
/// computed offset goes.
const NUMBER_BYTES: i16 = 64;

struct Writer {
    asm: Assembler,
    rng: Rng,
    manner: Manner,
    /// How often, in percent, a check is left out.
    careless: u32,
    tail_calls: bool,
    entries: Vec<Label>,
    function: usize,
    /// Places between this function's statements.
    labels: Vec<Label>,
    /// How many loops are open.
    loops: i16,
}

impl Writer {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn is_reckless(&self) -> bool {
        self.manner == Manner::Reckless
    }

    fn slips(&mut self) -> bool {
        self.rng.u32(..100) < self.careless
    }
}
