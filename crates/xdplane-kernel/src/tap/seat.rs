//! A tap in a wrapper of ours: see [`xdplane_object::chain::taps`].
//!
//! A tap point's program array is pinned, so whatever is in it outlives a tap that is killed. It
//! therefore gets only *stubs*, which tail-call the real programs through an array of the tap's
//! own. Linux empties that one when the tap's process ends, which frees the ring. The next packet
//! then falls through a stub, and the stub switches its seat off.

use xdplane_abi::asm::{Assembler, Imm, Reg, assemble};
use xdplane_abi::opcode::FRAME_POINTER;
use xdplane_abi::opcode::pseudo::{LOAD_MAP_FD, LOAD_MAP_FD_VALUE};
use xdplane_abi::program_type::{TC, XDP};
use xdplane_abi::{Insn, MapType, helper};
use xdplane_cbpf::Context;
use xdplane_object::chain::Counts;
use xdplane_object::chain::taps::{PointKind, SEATS, Step, note, switches};

use super::code::{CONTEXT, Code, STASH, record};
use super::{Tap, TapPlace, load, spec};
use crate::rewrite::increment;
use crate::sys::{Fd, Mapping, ProgramRequest};
use crate::{Map, Result};

/// The place for taps on one hook of an attachment.
#[derive(Clone, Debug)]
pub struct TapPoint {
    /// Its hook, and the kind of its programs.
    pub kind: PointKind,
    programs: Map,
    switches: Map,
    notes: Map,
}

/// A seat that a tap has filled. Dropping it leaves the tap point as it was.
#[derive(Debug)]
pub struct Seat {
    point: TapPoint,
    number: usize,
    is_early: bool,
    switches: Mapping,
    missed_before: u64,
    _programs: Map,
}

impl TapPoint {
    /// Those of a wrapper whose maps `find` gives by their names.
    pub fn all<'a>(find: impl Fn(&str) -> Option<&'a Map>) -> Vec<Self> {
        let point = |kind: PointKind| {
            let [programs, switches, notes] = kind.maps().map(|spec| find(&spec.name).cloned());
            Some(Self { kind, programs: programs?, switches: switches?, notes: notes? })
        };
        PointKind::ALL.into_iter().filter_map(point).collect()
    }

    /// A number that no other tap point on the machine has.
    pub fn id(&self) -> Result<u32> {
        self.programs.id()
    }

    /// Whether a seat has programs, though their tap may have been killed.
    pub fn is_filled(&self, seat: usize) -> Result<bool> {
        let has = |step: Step| self.programs.lookup_any(&step.key(seat).to_ne_bytes());
        Ok(has(Step::Select)?.is_some() || has(Step::Emit)?.is_some())
    }

    /// Switches a seat off and empties it.
    pub fn vacate(&self, seat: usize) -> Result<()> {
        switch_off(&mut self.map_switches()?, seat);
        let empty = |step: Step| self.programs.delete(&step.key(seat).to_ne_bytes()).map(drop);
        Step::BOTH.into_iter().try_for_each(empty)
    }

    fn map_switches(&self) -> Result<Mapping> {
        Mapping::new(self.switches.raw().fd(), 0, switches::SIZE, true)
            .map_err(|errno| self.switches.failed("share the memory of", errno))
    }

    fn load(&self, name: &str, insns: Vec<Insn>) -> Result<Fd> {
        let PointKind { hook, frags } = self.kind;
        let load_type = if hook.is_tc() { &TC } else { &XDP }.load_type(hook.is_egress());
        load(name, insns, load_type, ProgramRequest { frags, ..Default::default() })
    }

    /// Puts the address of the packet's note into r0.
    fn find_note(&self, code: &mut Code<'_>) {
        code.asm.store(4, FRAME_POINTER, -4, Imm(0));
        code.look_up(&self.notes);
        self.kind.find_note(&mut code.asm, CONTEXT);
    }

    fn stub(&self, asm: &mut Assembler, own: &Map, step: Step, seat: usize) {
        let switches = self.switches.raw().fd().number();
        asm.load_pseudo(2, LOAD_MAP_FD, own.raw().fd().number(), 0);
        asm.mov(3, Imm(step as i32));
        asm.call_helper(&helper::TAIL_CALL);
        increment(asm, LOAD_MAP_FD_VALUE, switches, (switches::MISSED + 8 * seat) as u32);
        if step == Step::Select {
            asm.load_pseudo(1, LOAD_MAP_FD_VALUE, switches, 0);
            words().for_each(|word| asm.store(1, 1, (word + seat) as i16, Imm(0)));
        }
        asm.mov(0, Imm(0));
        asm.exit();
    }
}

impl Tap {
    /// Fills an empty seat, and switches it on. The caller keeps other taps from the same one.
    pub fn sit(&self, point: &TapPoint, seat: usize, place: TapPlace) -> Result<Seat> {
        assert!(seat < SEATS);
        let (stash, PointKind { hook, frags }) = (self.stash()?, point.kind);
        let mut select = Code::new(self, &stash);
        let context = if hook.is_tc() { Context::Skb } else { Context::Xdp { frags } };
        select.select(context, place.ifindex)?;
        point.find_note(&mut select);
        select.asm.store(1, 0, note::SELECTED + seat as i16, Imm(1));

        let mut emit = Code::new(self, &stash);
        emit.find_stash();
        emit.take_saved();
        point.find_note(&mut emit);
        for (from, to) in [(note::CODE, record::CODE), (note::DECIDER, record::DECIDER)] {
            emit.asm.load(4, 1, 0, from);
            emit.asm.store(4, STASH, to, Reg(1));
        }
        emit.emit(place.source);

        let own = Map::create(&spec("xdplane_tap", MapType::PROG_ARRAY, 4, 2), None, self.cpu)?;
        let switches = point.map_switches()?;
        let mut filled = Seat {
            point: point.clone(),
            number: seat,
            is_early: !self.options.after,
            missed_before: switches.load(switches::MISSED + 8 * seat),
            switches,
            _programs: own.clone(),
        };
        let steps = [(Step::Select, "xdplane_select", select), (Step::Emit, "xdplane_emit", emit)];
        for (step, name, code) in steps {
            own.hold(&(step as u32).to_ne_bytes(), &point.load(name, code.finish())?)?;
            let stub =
                point.load("xdplane_seat", assemble(|it| point.stub(it, &own, step, seat)))?;
            point.programs.hold(&step.key(seat).to_ne_bytes(), &stub)?;
        }
        filled.want(place.verdicts);
        Ok(filled)
    }
}

impl Seat {
    /// Switches it on for the [verdicts](TapPlace::verdicts). Repeat this now and then: a packet
    /// that has used up its tail calls looks to a stub like the end of the tap.
    pub fn want(&mut self, verdicts: u8) {
        // In this order no packet is copied late that was to be copied early.
        self.set(switches::EARLY, self.is_early && verdicts != 0);
        for field in 0..=Counts::UNKNOWN {
            self.set(switches::WANTED + 8 * field, verdicts >> field & 1 == 1);
        }
    }

    /// Every CPU reads the switches, so one that is right already is not written.
    fn set(&mut self, word: usize, is_on: bool) {
        if self.switches.load(word).to_ne_bytes()[self.number] != u8::from(is_on) {
            self.switches.store_byte(word + self.number, is_on.into());
        }
    }

    /// How many packets had no tail calls left to reach it with.
    pub fn missed(&self) -> u64 {
        self.switches.load(switches::MISSED + 8 * self.number) - self.missed_before
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        // After a failure the stubs switch the seat off.
        let _ = self.point.vacate(self.number);
    }
}

/// The words that have a byte for each seat, in the order in which to clear them.
fn words() -> impl Iterator<Item = usize> {
    (0..=Counts::UNKNOWN).map(|field| switches::WANTED + 8 * field).chain([switches::EARLY])
}

fn switch_off(switches: &mut Mapping, seat: usize) {
    words().for_each(|word| switches.store_byte(word + seat, 0));
}
