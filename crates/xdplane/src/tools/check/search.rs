//! A small deterministic fuzzer, which looks for packets on which a suspected mistake shows.
//!
//! It starts from a few ordinary packets. Each packet that takes a new branch is mutated: it is cut
//! to every length, its bytes are set to extremes, and each value that the program compared is
//! replaced by the other operand.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use etherparse::PacketBuilder;
use xdplane_io::MIN_FRAME_LEN;
use xdplane_vm::watch::{Probe, Watch};

use crate::{Engine, Result};

/// A longer loop is abandoned, and proves nothing.
pub(super) const FUEL: u32 = 2_000;
/// For a mistake that is known already, where a packet only illustrates it.
pub(super) const BRIEF: Effort = Effort { runs: 5_000, steps: 500_000 };
pub(super) const THOROUGH: Effort = Effort { runs: 30_000, steps: 3_000_000 };
/// Room for the longest IPv4 and TCP headers.
const LENGTH: usize = 144;
/// How many places are tried for a number that the packet has several times.
const MOST_PLACES: usize = 4;

/// A program's id, and one of its instructions.
type Site = (u32, usize);
pub(super) type Witnesses = BTreeMap<Site, Vec<u8>>;

/// The most packets to try, and the most instructions to run.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    runs: usize,
    steps: u64,
}

/// Spoils the engine's maps.
pub(super) fn search(
    engine: &mut Engine,
    mut sites: BTreeSet<Site>,
    most: Effort,
) -> Result<Witnesses> {
    let mut witnesses = Witnesses::new();
    let mut waiting = VecDeque::from(seeds());
    engine.workers[0].cpu.watch = Some(Box::new(Watch::Probe(Probe::default())));
    let mut sides = None;
    for run in 0..most.runs {
        let Some(packet) = waiting.pop_front().filter(|_| !sites.is_empty()) else { break };
        engine.run(&packet)?;
        let cpu = &mut engine.workers[0].cpu;
        let fault = cpu.faults.first().copied().filter(|fault| !fault.kind.is_out_of_fuel());
        let Some(Watch::Probe(probe)) = cpu.watch.as_deref_mut() else { break };
        let compared = BTreeSet::from_iter(probe.compared.drain(..));
        if sides.replace(probe.sides()) != Some(probe.sides()) && run + waiting.len() < most.runs {
            waiting.extend(variants(&packet, &compared));
        }
        for site in probe.leaks.drain().filter_map(|site| sites.take(&site)) {
            witnesses.insert(site, packet.clone());
        }
        if let Some(site) = fault.and_then(|fault| sites.take(&(fault.program, fault.pc))) {
            witnesses.insert(site, packet);
        }
        if probe.steps > most.steps {
            break;
        }
    }
    Ok(witnesses)
}

/// In each, few bytes are alike, so a number that the program read can be found again.
fn seeds() -> Vec<Vec<u8>> {
    let distinct: Vec<u8> = (0x51..=u8::MAX).take(LENGTH).collect();
    let ethernet = || {
        PacketBuilder::ethernet2(
            [2, 0x11, 0x12, 0x13, 0x14, 0x15],
            [2, 0x21, 0x22, 0x23, 0x24, 0x25],
        )
    };
    let v4 = || ethernet().ipv4([192, 0, 2, 1], [198, 51, 100, 7], 64);
    let v6 = || ethernet().ipv6([0x2a; 16], [0x2b; 16], 64);
    let mut seeds = vec![Vec::new(); 4];
    for (ip, seeds) in [&v4 as &dyn Fn() -> _, &v6].into_iter().zip(seeds.chunks_mut(2)) {
        // Nothing can fail: the payload is short, and a vector takes all.
        let _ = ip().udp(0x3132, 0x3334).write(&mut seeds[0], &distinct[..LENGTH - 62]);
        let tcp = ip().tcp(0x3132, 0x3334, 0x3536_3738, 0x393a).syn();
        let _ = tcp.write(&mut seeds[1], &distinct[..LENGTH - 74]);
    }
    seeds.push(distinct);
    seeds
}

fn variants(packet: &[u8], compared: &BTreeSet<[u64; 2]>) -> Vec<Vec<u8>> {
    let with =
        |at: usize, bytes: &[u8]| [&packet[..at], bytes, &packet[at + bytes.len()..]].concat();
    let mut variants = Vec::new();
    for (old, new) in compared.iter().flat_map(|&[a, b]| [(a, b), (b, a)]).flat_map(replacements) {
        let places = packet.windows(old.len()).enumerate().filter(|(_, bytes)| *bytes == old);
        variants.extend(places.take(MOST_PLACES).map(|(at, _)| with(at, &new)));
    }
    variants.extend((MIN_FRAME_LEN..packet.len()).rev().map(|len| packet[..len].to_vec()));
    variants.extend((0..packet.len()).flat_map(|at| [0, 0xff].map(|byte| with(at, &[byte]))));
    // A length in a header does harm only in a packet that just passes the checks.
    let tight = shortest(packet, compared);
    variants.extend((0..tight).map(|at| with(at, &[0xff])[..tight].to_vec()));
    variants
}

/// The length at which the furthest check still holds. Large numbers that lie close together are
/// taken for a pointer and `data_end`.
fn shortest(packet: &[u8], compared: &BTreeSet<[u64; 2]>) -> usize {
    let pointers = compared.iter().filter(|[a, b]| a != b && *a.min(b) > u16::MAX.into());
    let spare = pointers.map(|[a, b]| a.abs_diff(*b)).min().unwrap_or(0);
    packet.len().saturating_sub(spare as usize).max(MIN_FRAME_LEN)
}

/// The bytes that `old` may have been read from, each with those of `new` or a neighbour.
fn replacements((old, new): (u64, u64)) -> Vec<(Vec<u8>, Vec<u8>)> {
    let width = [1, 2, 4].into_iter().find(|width| (old | new) >> (8 * width) == 0).unwrap_or(8);
    let little = |number: u64| number.to_le_bytes()[..width].to_vec();
    let big = |number: u64| number.to_be_bytes()[8 - width..].to_vec();
    let near =
        [new, new.wrapping_add(1), new.wrapping_sub(1)].into_iter().filter(|&new| new != old);
    let mut pairs: Vec<_> =
        near.flat_map(|new| [(little(old), little(new)), (big(old), big(new))]).collect();
    pairs.dedup();
    pairs
}
