//! Timers in map values.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use xdplane_abi::timer::{self, Clock};
use xdplane_abi::{Errno, helper};
use xdplane_maps::{Alarm, Timers};

use super::{Args, Functions, Outcome};
use crate::isa::AccessKind;
use crate::limits::MAX_IMMEDIATE_CALLBACKS;
use crate::pointer;
use crate::runtime::{FaultKind, Machine, Unknown};

pub(super) static FUNCTIONS: Functions = &[
    (&helper::TIMER_INIT, initialise),
    (&helper::TIMER_SET_CALLBACK, set_callback),
    (&helper::TIMER_START, start),
    (&helper::TIMER_CANCEL, cancel),
    (&helper::EXPIRED_MAP, expired_map),
    (&helper::EXPIRED_ENTRY, expired_entry),
];

/// Linux takes about this many nanoseconds to fire a timer, so a shorter delay is as good as none.
const LEAST_DELAY: u64 = 1000;
/// Far longer than a callback runs, or than its thread is normally descheduled for.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);

/// Counts for all workers and engines, since they can share a map.
static STARTED: AtomicU64 = AtomicU64::new(0);

/// A timer that a helper was handed.
struct Timer<'a> {
    map: u32,
    timers: &'a Timers,
    slot: u32,
}

fn find<'a>(machine: &Machine<'a>, pointer: u64) -> Result<Timer<'a>, FaultKind> {
    let addr = machine.memory(pointer, timer::SIZE, AccessKind::Write)?;
    let resources = machine.resources;
    let found = resources.timers.maps.iter().find_map(|(_, &index)| {
        let map = resources.map(index)?;
        Some(Timer { map: index, slot: map.timer_at(addr)?, timers: map.timers()? })
    });
    found.ok_or(FaultKind::argument(
        "something that is not the struct bpf_timer of a map value; declare the value's type with \
         __type(value, ...), and build with -g",
    ))
}

fn initialise(machine: &mut Machine<'_>, [timer, map, flags, ..]: Args) -> Outcome {
    let Timer { timers, slot, .. } = find(machine, timer)?;
    let named = pointer::map_index(map).and_then(|index| machine.resources.map(index)?.timers());
    if !named.is_some_and(|named| std::ptr::eq(named, timers)) {
        return Err(FaultKind::argument("a map other than the one that holds the timer"));
    }
    let clock = Clock::from_flags(flags).ok_or(Errno::EINVAL);
    Ok(Errno::status(clock.and_then(|clock| timers.initialise(slot, clock))))
}

fn set_callback(machine: &mut Machine<'_>, [timer, function, ..]: Args) -> Outcome {
    let (Timer { map, timers, slot }, resources) = (find(machine, timer)?, machine.resources);
    let wanted =
        resources.timers.family_of(machine.origin.program).zip(pointer::function_index(function));
    let mut all = resources.timers.callbacks();
    match all.find(|it| Some((it.family, it.function)) == wanted && it.serves(map, resources)) {
        Some(callback) => Ok(Errno::status(timers.set_callback(slot, callback.id()))),
        None => Err(FaultKind::argument("a callback that is not one of the program's functions")),
    }
}

fn start(machine: &mut Machine<'_>, [timer, time, flags, ..]: Args) -> Outcome {
    let Timer { timers, slot, .. } = find(machine, timer)?;
    if flags & !(timer::ABSOLUTE | timer::CPU_PIN) != 0 {
        return Ok(Errno::EINVAL.negated());
    }
    Ok(Errno::status(timers.start(slot, |clock| {
        // Linux takes the time as signed: a negative one has long passed, and a negative delay
        // never ends.
        let expiry = match (flags & timer::ABSOLUTE != 0, time.cast_signed() < 0) {
            (true, true) => 0,
            (true, false) => on_packet_clock(machine, clock, time),
            (false, true) => u64::MAX,
            (false, false) => machine.frame.time.saturating_add(time),
        };
        alarm(machine, expiry)
    })))
}

/// The frame's `time` at which a timer's clock reads `reading`.
fn on_packet_clock(machine: &Machine<'_>, clock: Clock, reading: u64) -> u64 {
    let rx = &machine.cpu.rx;
    match clock {
        Clock::Monotonic => reading.saturating_add(rx.boot_time),
        Clock::Boot => reading.saturating_add(rx.boot_time).saturating_sub(rx.boot_offset),
        Clock::Real if machine.resources.is_live => {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
            reading.saturating_add(machine.frame.time).saturating_sub(now)
        }
        Clock::Real => reading,
    }
}

/// Callbacks that keep starting timers could hold the clock back for ever. Past the limits, such a
/// timer waits until the clock has got to where it is going.
fn alarm(machine: &mut Machine<'_>, mut expiry: u64) -> Alarm {
    let mut streak = 0;
    if let Some(running) = machine.cpu.timers.running {
        if expiry < machine.frame.time.saturating_add(LEAST_DELAY) {
            streak = running.streak.saturating_add(1);
        }
        if expiry <= running.until && (running.is_behind || streak > MAX_IMMEDIATE_CALLBACKS) {
            expiry = running.until + 1;
            machine.depends_on(Unknown::TimerRate);
        }
    }
    Alarm { expiry, serial: STARTED.fetch_add(1, Relaxed), worker: machine.cpu.index(), streak }
}

/// Waits for a callback that is running on another worker. A callback never waits, since two could
/// wait for each other.
fn cancel(machine: &mut Machine<'_>, [timer, ..]: Args) -> Outcome {
    let Timer { timers, slot, .. } = find(machine, timer)?;
    if machine.cpu.timers.running.is_some() && timers.running_on(slot).is_some() {
        return Ok(Errno::EDEADLK.negated());
    }
    let (result, mut since) = (timers.cancel(slot), None);
    while timers.running_on(slot).is_some()
        && since.get_or_insert_with(Instant::now).elapsed() < CANCEL_TIMEOUT
    {
        std::thread::yield_now();
    }
    Ok(result.map_or_else(Errno::negated, u64::from))
}

fn expired_map(machine: &mut Machine<'_>, _: Args) -> Outcome {
    Ok(machine.cpu.timers.running.map_or(0, |running| pointer::map_handle(running.map)))
}

fn expired_entry(machine: &mut Machine<'_>, [_, key, ..]: Args) -> Outcome {
    let state = &machine.cpu.timers;
    let to = machine.memory(key, state.key.len() as u32, AccessKind::Write)?;
    machine.arena().write(to, &state.key);
    Ok(state.running.map_or(0, |running| pointer::to_start_of(running.value)))
}
