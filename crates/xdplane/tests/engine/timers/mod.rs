//! Timers that fire. `helpers/timers.rs` has the results of the helpers.

mod clock;
mod kernel;
#[cfg(target_os = "linux")]
mod live;
mod maps;
mod pipeline;
mod replay;
mod tools;

use std::time::Duration;

use xdplane::replay::Input;
use xdplane::{Engine, EngineBuilder, Event, TimerRun};
use xdplane_io::{Format, Precision, Writer};

use crate::common::{builder, compile_with, packet, words};

const SOURCE: &str = include_str!("flows.c");

/// What the callback does.
const DELETE: u64 = 0;
const STAY: u64 = 1;
const REPEAT: u64 = 2;
const REPEAT_THRICE: u64 = 3;
const CANCEL_SELF: u64 = 4;
const FAULT: u64 = 5;

const MS: u64 = 1_000_000;

fn flows() -> Option<EngineBuilder> {
    flows_with(&[])
}

fn flows_with(flags: &[&str]) -> Option<EngineBuilder> {
    compile_with(SOURCE, flags).map(|object| builder(&object))
}

/// A packet that starts the timer of `key`.
fn start(key: u64, delay: u64, action: u64) -> Vec<u8> {
    packet(&[key, delay, 0, action])
}

fn advance(engine: &mut Engine, time: u64) -> Vec<TimerRun> {
    engine.workers()[0].set_time(Duration::from_nanos(time));
    engine.workers()[0].take_timers()
}

/// The key and the time that a callback saw.
fn expiry(event: &Event) -> [u64; 2] {
    words(event.data())[..2].try_into().unwrap()
}

fn expiries(runs: &[TimerRun]) -> Vec<[u64; 2]> {
    runs.iter().flat_map(TimerRun::events).map(expiry).collect()
}

fn entry(engine: &Engine, key: u32) -> Option<Vec<u64>> {
    engine.map("flows").unwrap().get(key.to_ne_bytes()).unwrap().map(|value| words(&value))
}

/// Each packet with its time.
fn capture(packets: &[(u64, Vec<u8>)]) -> Input {
    let mut writer =
        Writer::new(Vec::new(), Format::from_path("in.pcap"), Precision::Nano).unwrap();
    for (time, packet) in packets {
        writer.write(*time, packet, packet.len() as u32).unwrap();
    }
    Input::from_reader(std::io::Cursor::new(writer.finish().unwrap())).unwrap()
}
