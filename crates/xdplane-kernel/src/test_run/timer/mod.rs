//! Many different packets in one test run, for timing.
//!
//! A test run's `repeat` goes over one packet, so every lookup would hit one warm entry. Here the
//! program's code, unchanged, is instead a function of a feeder, which copies each stored packet
//! into the test run's buffer and calls it. The same feeder around an empty function is the harness.
//!
//! The feeder usually has its own loop. Linux would count all the tail calls of that loop towards
//! one limit, so around a program that makes any, the feeder takes one packet and is repeated.
//!
//! No helper can restore a socket buffer, so tc programs are timed by `pipeline` instead.

mod feeder;
mod pipeline;

use std::ops::Range;
use std::time::{Duration, Instant};

use xdplane_abi::Helper;
use xdplane_abi::helper::Intrinsic;
use xdplane_abi::map_type::update;
use xdplane_object::{LinkedProgram, Object, Slot};

use self::feeder::Feeder;
pub use self::pipeline::PipelineTimer;
use crate::events::Events;
use crate::load::bind::bind;
use crate::load::program::Program;
use crate::rewrite::metadata;
use crate::sys::{self, Fd};
use crate::test_run::place::Place;
use crate::{Error, Event, Loaded, Map, Result};

/// The longest packet that a test run does not split into fragments.
const MAX_LINEAR_LEN: usize = 3520;
/// Nothing can interrupt the feeder's own loop, so each is kept short.
const MAX_PACKETS_PER_LOOP: usize = 4096;
/// What the feeder returns if it cannot put a packet in place.
const FEED_FAILED: u32 = u32::MAX;

/// A program and some packets, in the kernel.
#[derive(Debug)]
pub struct Timer {
    whole: Fd,
    harness: Fd,
    /// The feeder's `struct progress`, if the test run repeats the feeder.
    progress: Option<Map>,
    place: Place,
    first_len: usize,
    events: Events,
    /// The last packet's return code and length.
    last: (u32, usize),
    output: Vec<u8>,
}

impl Timer {
    /// Loads the entry of `loaded` again, on the same maps and with the real clock. It does the
    /// same for the targets of tail calls, and the copies take their places in the program arrays.
    /// `feeder` is the object of xdplane's `timer.c`.
    pub fn new(loaded: &Loaded, feeder: Object, packets: &[Vec<u8>]) -> Result<Self> {
        let mut code = loaded.source.code(loaded.entry, None)?;
        check(&code.linked, packets)?;
        metadata::stand_in(&mut code.linked)?;
        let (_, symbols) = bind(&mut code.linked, &loaded.maps)?;
        let has_tail_calls = calls(&code.linked, Helper::is_tail_call);
        let targets_move_head = has_tail_calls && reload_targets(loaded)?;
        let moves_head = targets_move_head || moves_head(&code.linked);
        let feeder = Feeder::new(feeder, packets, moves_head, loaded.cpu)?;
        let entry = if has_tail_calls { "feed_one" } else { "feed" };
        let [whole, harness] = feeder.load(entry, &code, &symbols.modules)?;
        let mut events = Events::default();
        events.listen(&loaded.maps, loaded.cpu.number, &[loaded.cpu.number])?;
        Ok(Self {
            whole,
            harness,
            progress: has_tail_calls.then(|| feeder.progress()).transpose()?,
            place: loaded.place(),
            first_len: packets.first().map_or(0, Vec::len),
            events,
            last: (0, 0),
            output: vec![0; 2 * MAX_LINEAR_LEN],
        })
    }

    /// Runs the program on these packets, and returns the time that took. The time to empty its
    /// ring buffers and perf buffers afterwards is not counted.
    pub fn run(&mut self, packets: Range<usize>) -> Result<Duration> {
        self.feed(false, packets)
    }

    /// Does all that [`run`](Self::run) does, but for the program.
    pub fn run_harness(&mut self, packets: Range<usize>) -> Result<Duration> {
        self.feed(true, packets)
    }

    /// Runs the program on one packet. Gives the return code, the packet's bytes and the events.
    pub fn result(
        &mut self,
        packet: usize,
    ) -> Result<(u32, &[u8], impl Iterator<Item = Event<'_>>)> {
        self.run(packet..packet + 1)?;
        Ok((self.last.0, &self.output[..self.last.1], self.events.iter()))
    }

    fn feed(&mut self, is_harness: bool, packets: Range<usize>) -> Result<Duration> {
        let _visit = self.place.enter()?;
        if let Some(progress) = self.progress.clone() {
            return self.repeat_feeder(&progress, is_harness, packets);
        }
        let firsts = packets.clone().step_by(MAX_PACKETS_PER_LOOP);
        let loops = firsts.map(|first| first..packets.end.min(first + MAX_PACKETS_PER_LOOP));
        loops.map(|packets| self.test_run(is_harness, 1, &order(packets, self.first_len))).sum()
    }

    /// The feeder reads the clock itself, since Linux sleeps before and after a repeated run.
    fn repeat_feeder(
        &mut self,
        progress: &Map,
        is_harness: bool,
        packets: Range<usize>,
    ) -> Result<Duration> {
        const KEY: &[u8] = &[0; 4];
        progress.update(KEY, &order(packets.clone(), progress.value_len()), update::ANY)?;
        self.test_run(is_harness, packets.len() as u32, &vec![0; self.first_len])?;
        let value = progress.lookup(KEY)?.unwrap_or_default();
        let [started, finished] = [1, 2].map(|word| u64::from_ne_bytes(value.as_chunks().0[word]));
        Ok(Duration::from_nanos(finished.saturating_sub(started)))
    }

    fn test_run(&mut self, is_harness: bool, repeat: u32, input: &[u8]) -> Result<Duration> {
        let (program, start) =
            (if is_harness { &self.harness } else { &self.whole }, Instant::now());
        let last = sys::repeat_test_run(program, repeat, input, &mut self.output, &[], &mut []);
        let time = start.elapsed();
        self.events.drain();
        self.last = last.map_err(|errno| Error::system("time a program", errno))?;
        match self.last.0 {
            FEED_FAILED => Err(unsupported("its packets cannot be restored after it has run")),
            _ => Ok(time),
        }
    }
}

/// Tells the feeder its first packet and the number of packets, in `len` bytes.
fn order(packets: Range<usize>, len: usize) -> Vec<u8> {
    let mut order = [packets.start, packets.len()].map(|n| (n as u32).to_ne_bytes()).concat();
    order.resize(len, 0);
    order
}

/// Replaces each target of a tail call with a copy that has none of our rewrites, which would be
/// timed too. Returns whether any of them moves the start of the packet.
fn reload_targets(loaded: &Loaded) -> Result<bool> {
    let mut any_moves_head = false;
    for (index, array) in loaded.maps.iter().filter(|(_, map)| map.kind().holds_programs()) {
        for (key, slot) in loaded.slots(index)? {
            let Slot::Program(target) = slot else { continue };
            let mut code = loaded.source.code(target, None)?;
            pipeline::check_sends_nothing(&code.linked)?;
            metadata::stand_in(&mut code.linked)?;
            any_moves_head |= moves_head(&code.linked);
            let copy = Program::load(code, &loaded.maps, loaded.btf.as_ref(), None, None)?;
            array.hold(&key, &copy.fd)?;
        }
    }
    Ok(any_moves_head)
}

fn check(program: &LinkedProgram, packets: &[Vec<u8>]) -> Result<()> {
    if program.kind.sees_skb() {
        Err(unsupported("it is not an XDP program"))
    } else if packets.iter().any(|packet| packet.len() > MAX_LINEAR_LEN) {
        Err(unsupported(&format!("a packet has over {MAX_LINEAR_LEN} bytes")))
    } else {
        Ok(())
    }
}

fn moves_head(program: &LinkedProgram) -> bool {
    calls(program, |helper| helper.intrinsic == Some(Intrinsic::AdjustHead))
}

fn calls(program: &LinkedProgram, is_wanted: fn(&Helper) -> bool) -> bool {
    program.insns.iter().copied().filter_map(Helper::called_by).any(is_wanted)
}

fn unsupported(why: &str) -> Error {
    Error::Unsupported(format!("the program cannot run in a loop inside the kernel: {why}"))
}
