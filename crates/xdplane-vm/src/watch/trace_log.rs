//! All that happens in one run.

use std::sync::Arc;

use xdplane_abi::Helper;
use xdplane_abi::helper::{Arg, PacketEffect, Returns};
use xdplane_arena::Addr;

use super::datum::{Datum, Values};
use super::{Snapshot, own_line};
use crate::isa::{AccessKind, FRAME_POINTER, Op};
use crate::pointer;

/// A trace log ends after this many entries, or this many bytes of packets.
const MOST_ENTRIES: usize = 200_000;
const MOST_PACKET_BYTES: usize = 32 << 20;

/// Something that happened.
#[derive(Clone, Debug)]
pub enum Entry {
    /// An instruction ran: see [`Instruction`](super::Instruction).
    Ran {
        /// The id of its program.
        program: u32,
        /// Which instruction.
        pc: usize,
        /// How many calls were under way.
        depth: usize,
        /// What r0 held before it.
        result: u64,
        /// r0 to r10 after it, if the trace log keeps them.
        registers: Vec<Datum>,
    },
    /// The latest instruction called a helper.
    Call(Call),
    /// The latest instruction wrote to a map value or a global.
    Write {
        /// The map's index.
        map: u32,
        /// The value's key; empty for global data.
        key: Vec<u8>,
        /// Where in the value.
        offset: usize,
        /// The bytes before and after.
        bytes: [Vec<u8>; 2],
    },
    /// The latest source line left the packet like this.
    Packet(Vec<u8>),
}

/// A call of a helper.
#[derive(Clone, Debug)]
pub struct Call {
    /// Its name in C.
    pub name: String,
    /// The index of the map that it was given.
    pub map: Option<u32>,
    /// What it was given; for a value that it fills in, what it put there.
    pub arguments: Vec<Datum>,
    /// `None` if it faulted, or is one that the engine runs as plain instructions.
    pub result: Option<Datum>,
    /// The key of the entry that a lookup in a trie found.
    pub matched: Option<Vec<u8>>,
}

/// The effect of the latest instruction, which shows only before the next.
#[derive(Debug)]
enum Awaited {
    Result(&'static Helper, [u64; 5]),
    Write(Addr),
}

/// A record of one packet's run.
#[derive(Debug, Default)]
pub struct TraceLog {
    /// What happened, in order.
    pub entries: Vec<Entry>,
    /// The run went on after the trace log was full.
    pub is_cut: bool,
    keeps_registers: bool,
    values: Values,
    awaited: Option<Awaited>,
    /// The entry that waits for its registers.
    latest: Option<usize>,
    /// The instruction that may have changed the packet since the last look.
    writer: Option<(u32, usize)>,
    packet_bytes: usize,
}

impl TraceLog {
    /// An empty trace log.
    pub fn new(keeps_registers: bool) -> Self {
        Self { keeps_registers, ..Self::default() }
    }

    /// Another empty one, for a callback that is given the `value` of a map's `key`.
    pub(crate) fn for_entry(&self, value: Addr, map: u32, key: &[u8]) -> Self {
        Self { values: [(value, (map, key.to_vec()))].into(), ..Self::new(self.keeps_registers) }
    }

    pub(super) fn see(&mut self, snapshot: &Snapshot<'_>) {
        if self.is_cut {
            return;
        }
        self.finish_latest(snapshot);
        let Snapshot { program, code, pc, machine, .. } = *snapshot;
        if !code.is_own(pc) {
            // A write through a dynptr may have become a test and two calls.
            if let Op::Helper(helper) = code.ops[pc]
                && helper.args.first() == Some(&Arg::Dynptr)
            {
                self.entries.pop_if(|entry| matches!(entry, Entry::Call(_)));
                self.call(helper, snapshot);
            } else if let Op::Call { .. } = code.ops[pc] {
                self.note_sample(snapshot);
            }
            return;
        }
        self.look_at_packet(snapshot);
        let registers = self.registers(snapshot);
        if let Some(Entry::Ran { registers: after, .. }) =
            self.latest.map(|latest| &mut self.entries[latest])
        {
            after.clone_from(&registers);
        }
        self.is_cut = self.entries.len() >= MOST_ENTRIES || self.packet_bytes > MOST_PACKET_BYTES;
        if !self.is_cut {
            self.latest = Some(self.entries.len());
            let (depth, result) = (machine.depth, snapshot.registers[0]);
            self.entries.push(Entry::Ran { program, pc, depth, result, registers });
            self.begin(snapshot);
        }
    }

    /// Gives a name to the memory of a dynptr that a callback is about to get from a user ring buffer.
    fn note_sample(&mut self, Snapshot { registers, machine, .. }: &Snapshot<'_>) {
        if let (Ok(dynptr), Some(ring)) =
            (machine.dynptr(registers[1]), machine.cpu.draining.last())
        {
            let mut maps = (0..).map_while(|index| machine.resources.map_or_reason(index));
            let map = maps.position(|map| map.as_ref().is_ok_and(|map| Arc::ptr_eq(map, ring)));
            self.values
                .extend(map.map(|map| (pointer::tag(dynptr.start), (map as u32, Vec::new()))));
        }
    }

    fn registers(&self, snapshot: &Snapshot<'_>) -> Vec<Datum> {
        let count = if self.keeps_registers { usize::from(FRAME_POINTER) + 1 } else { 0 };
        let numbers = snapshot.registers[..count].iter();
        numbers.map(|&number| Datum::of(number, snapshot.machine, &self.values)).collect()
    }

    fn begin(&mut self, snapshot: &Snapshot<'_>) {
        let Snapshot { program, code, pc, registers, machine } = *snapshot;
        match code.ops[pc] {
            Op::Helper(helper) => self.call(helper, snapshot),
            Op::Global { map, .. } => {
                let start = machine.resources.globals(map).map(|(_, start)| start);
                self.values.extend(start.map(|start| (start, (map, Vec::new()))));
            }
            _ if let Some(name) = code.callee(pc) => {
                let call =
                    Call { name, map: None, arguments: Vec::new(), result: None, matched: None };
                self.entries.push(Entry::Call(call));
            }
            op if let Some((place, kind @ (AccessKind::Write | AccessKind::Atomic))) =
                op.memory() =>
            {
                let at =
                    registers[usize::from(place.base)].wrapping_add_signed(place.offset.into());
                let Ok(addr) = machine.memory(at, place.size, kind) else { return };
                if let Some((map, key)) = self.values.get(&pointer::tag(at)).cloned() {
                    let mut old = vec![0; place.size as usize];
                    machine.arena().read(addr, &mut old);
                    let offset = (addr - pointer::tag(at)) as usize;
                    self.entries.push(Entry::Write { map, key, offset, bytes: [old.clone(), old] });
                    self.awaited = Some(Awaited::Write(addr));
                } else if pointer::is_packet(at) {
                    self.writer = Some((program, pc));
                }
            }
            _ => {}
        }
    }

    fn call(&mut self, helper: &'static Helper, snapshot: &Snapshot<'_>) {
        let Snapshot { registers, machine, .. } = *snapshot;
        let map =
            helper.map_register().and_then(|reg| pointer::map_index(registers[usize::from(reg)]));
        let arguments = (1..).zip(helper.args).map(|(reg, &arg)| {
            Datum::behind(arg, [registers[reg], registers[reg + 1]], map, machine)
                .unwrap_or_else(|| Datum::of(registers[reg], machine, &self.values))
        });
        let (name, mut arguments) = (helper.name.to_string(), arguments.collect::<Vec<_>>());
        if let Some(first) = helper.args.iter().position(|&arg| arg == Arg::FormatArg) {
            arguments.truncate(first + conversions(&arguments[0]));
        }
        self.entries.push(Entry::Call(Call { name, map, arguments, result: None, matched: None }));
        self.awaited = Some(Awaited::Result(helper, std::array::from_fn(|i| registers[i + 1])));
        if helper.packet != PacketEffect::None
            || helper
                .args
                .iter()
                .any(|arg| matches!(arg, Arg::Context | Arg::BytesOut | Arg::ValueOut))
        {
            self.writer = Some((snapshot.program, snapshot.pc));
        }
    }

    fn finish_latest(&mut self, snapshot: &Snapshot<'_>) {
        match (self.awaited.take(), self.entries.last_mut()) {
            (Some(Awaited::Write(addr)), Some(Entry::Write { bytes: [_, new], .. })) => {
                snapshot.machine.arena().read(addr, new);
            }
            (Some(Awaited::Result(helper, given)), Some(Entry::Call(call))) => {
                call.finish(helper, given, snapshot, &mut self.values);
            }
            _ => {}
        }
    }

    /// Waits for the end of the line, as clang may store one field a byte at a time.
    fn look_at_packet(&mut self, Snapshot { program, code, pc, machine, .. }: &Snapshot<'_>) {
        // Such a program may also see only part of the frame.
        if !code.program_type().writes_packet {
            return;
        }
        let number = |pc| own_line(code, pc).map(|line| line.line);
        let goes_on = |writer: &mut (u32, usize)| {
            writer.0 == *program && number(*pc).is_some() && number(writer.1) == number(*pc)
        };
        if self.writer.take_if(|writer| !goes_on(writer)).is_some() {
            let mut packet = vec![0; machine.frame.size() as usize];
            machine.arena().read(machine.frame.data, &mut packet);
            self.packet_bytes += packet.len();
            self.entries.push(Entry::Packet(packet));
        }
    }
}

/// How many arguments a format of `bpf_printk` takes. The other registers hold leftovers.
fn conversions(format: &Datum) -> usize {
    let Datum::Bytes(format) = format else { return 0 };
    String::from_utf8_lossy(format).replace("%%", "").matches('%').count()
}

impl Call {
    fn finish(
        &mut self,
        helper: &Helper,
        given: [u64; 5],
        after: &Snapshot<'_>,
        values: &mut Values,
    ) {
        let (result, machine) = (after.registers[0], after.machine);
        let value_at = |number| Datum::behind(Arg::Value, [number, 0], self.map, machine);
        if let Some(at) = helper.args.iter().position(|&arg| arg == Arg::ValueOut)
            && let Some(value) = value_at(given[at]).filter(|_| result == 0)
        {
            self.arguments[at] = value;
        }
        if let Some(at) = helper.args.iter().position(|arg| matches!(arg, Arg::DynptrOut(_)))
            && let (Some(map), Ok(dynptr), 0) = (self.map, machine.dynptr(given[at]), result)
        {
            values.insert(pointer::tag(dynptr.start), (map, Vec::new()));
        }
        self.result = Some(match (helper.returns, self.map) {
            (Returns::Slice { .. }, _) if result == 0 => Datum::Null,
            _ if helper.is_tail_call() && after.pc == 0 => Datum::Program(after.program),
            (Returns::Value | Returns::Record | Returns::Connection, _) if result == 0 => {
                Datum::Null
            }
            (Returns::Record, Some(map)) => {
                values.insert(pointer::tag(result), (map, Vec::new()));
                Datum::Into(map, 0)
            }
            (Returns::Value, Some(map)) if let Some(value) = value_at(result) => {
                if let Some(Datum::Key(key)) = self.arguments.get(1) {
                    self.matched = machine.resources.map(map).and_then(|it| it.matched_prefix(key));
                    let key = self.matched.as_ref().unwrap_or(key);
                    values.insert(pointer::tag(result), (map, key.clone()));
                }
                value
            }
            (Returns::Value | Returns::Slice { .. } | Returns::Connection, _) => {
                Datum::of(result, machine, values)
            }
            _ => Datum::Number(result),
        });
    }
}
