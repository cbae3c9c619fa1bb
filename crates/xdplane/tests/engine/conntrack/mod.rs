//! The kernel functions of connection tracking.

mod file;
#[cfg(target_os = "linux")]
mod linux;
mod misuse;

use std::time::Duration;

use xdplane::{Conntrack, Engine, EngineBuilder};
use xdplane_abi::Errno;
use xdplane_abi::conntrack::status::{ASSURED, CONFIRMED, FIXED_TIMEOUT, SEEN_REPLY};

use crate::common::{assert_says, builder, compile_with, engines, packet, words};

const TCP: u64 = 6;
const UDP: u64 = 17;

/// See `calls.c`.
#[derive(Clone, Copy, Debug, Default)]
struct Request {
    allocates: bool,
    hosts: [u64; 2],
    tuple_size: u64,
    options_size: u64,
    protocol: u64,
    namespace: i64,
    zone: [u64; 2],
    status: u32,
    timeout: u64,
    mark: u64,
    nat: [u64; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Found {
    direction: u64,
    status: u32,
    mark: u64,
    reply_to: [u64; 2],
    tcp_state: u64,
    time_left: u64,
}

fn lookup(from: u64, to: u64) -> Request {
    Request { hosts: [from, to], protocol: TCP, ..Request::default() }
}

fn insertion(from: u64, to: u64) -> Request {
    Request { allocates: true, ..lookup(from, to) }
}

impl Request {
    fn packet(self) -> Vec<u8> {
        let Self { hosts, tuple_size, options_size, protocol, zone, timeout, mark, nat, .. } = self;
        let numbers = [
            &[0, 0, self.allocates.into()][..],
            &hosts,
            &[tuple_size, options_size, protocol, self.namespace as u64],
            &zone,
            &[self.status.into(), timeout, mark],
            &nat,
            &[0; 13],
        ];
        packet(&numbers.concat())
    }

    /// Runs it at a time in milliseconds.
    fn at(self, time: u64, engine: &mut Engine) -> Option<Found> {
        engine.workers()[0].set_time(Duration::from_millis(time));
        let outcome = engine.run(self.packet()).unwrap();
        assert_eq!((outcome.fault(), outcome.unknowns()), (None, &[][..]));
        let out = words(outcome.data()).split_off(16);
        let (direction, status, reply_to) = (out[2], out[6] as u32, [out[8], out[9]]);
        let found = Found {
            direction,
            status,
            mark: out[7],
            reply_to,
            tcp_state: out[11],
            time_left: out[12],
        };
        (out[0] == 1).then_some(found)
    }
}

fn calls(flags: &[&str]) -> Option<EngineBuilder> {
    compile_with(include_str!("calls.c"), flags).map(|object| builder(&object))
}

fn with_table(text: &str) -> Option<EngineBuilder> {
    Some(calls(&[])?.set("shows_time", 1).conntrack(&Conntrack::from_text(text).unwrap()))
}

#[test]
fn a_connection_is_found_in_both_directions_until_it_expires() {
    let Some(empty) = with_table("") else { return };
    for mut engine in engines(&empty) {
        let engine = &mut engine;
        assert_eq!(lookup(1, 2).at(1000, engine), None);
        let new = Found {
            status: CONFIRMED,
            reply_to: [0x0a00_0001, 1],
            time_left: 10_000,
            ..Found::default()
        };
        assert_eq!(Request { mark: 7, ..insertion(1, 2) }.at(1000, engine), Some(new));
        assert_eq!(insertion(2, 1).at(1000, engine), None);
        let reply = Found { direction: 1, mark: 7, time_left: 1, ..new };
        assert_eq!(lookup(2, 1).at(10_999, engine), Some(reply));
        assert_eq!(Request { protocol: UDP, ..lookup(1, 2) }.at(10_999, engine), None);
        assert_eq!(lookup(1, 2).at(11_000, engine), None);

        let short = Request { timeout: 500, status: SEEN_REPLY, ..insertion(2, 1) };
        assert_eq!(
            short.at(11_000, engine).map(|it| (it.status, it.time_left)),
            Some((CONFIRMED | SEEN_REPLY, 500))
        );
        let status = CONFIRMED | SEEN_REPLY | ASSURED;
        let renewed = Request { timeout: 60_000, status, ..lookup(1, 2) }.at(11_400, engine);
        assert_eq!(renewed.map(|it| (it.status, it.time_left)), Some((status, 60_000)));
        let fixed = Request { timeout: 1, status: status | FIXED_TIMEOUT, ..lookup(1, 2) };
        assert_eq!(words(engine.run(fixed.packet()).unwrap().data())[20], Errno::EPERM.negated());

        let mut next = calls(&[]).unwrap().replacing(engine).build().unwrap();
        assert!(lookup(1, 2).at(71_399, &mut next).is_some());
    }
}

#[test]
fn without_a_table_only_what_a_program_has_inserted_is_known() {
    let Some(calls) = calls(&[]) else { return };
    for mut engine in engines(&calls) {
        let outcomes = engine
            .run_batch([lookup(1, 2), insertion(1, 2), lookup(2, 1)].map(Request::packet))
            .unwrap();
        assert_eq!(Vec::from_iter(outcomes.iter().map(|it| it.unknowns().len())), [1, 1, 0]);
        assert_says(
            &outcomes[0].unknowns()[0],
            &["bpf_xdp_ct_lookup", "`EngineBuilder::conntrack(FILE)`"],
        );
    }
}

#[test]
fn a_source_port_that_linux_would_pick_at_random_is_unknown() {
    let Some(empty) = with_table("") else { return };
    let mut engine = empty.build().unwrap();
    // Address 10.0.0.0 with port 0 leaves the connection its own port.
    let translated = Request { nat: [1, 0], ..insertion(1, 2) };
    assert_eq!(translated.at(0, &mut engine).unwrap().reply_to, [0x0a00_0000, 1]);
    assert_says(&engine.run(translated.packet()).unwrap().unknowns()[0], &["at random"]);
}
