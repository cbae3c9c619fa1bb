//! The loops and the helper calls of `bench/programs`.

use anyhow::Result;
use fastrand::Rng;
use xdplane::Verdict;

use super::flow::{Flow, UDP};
use super::{WARM, Workload, several};
use crate::peers::clang::{self, Cpu};

/// Long packets are few, so that they stay in the cache, as the kernel's one buffer does.
const LONG_PACKETS: usize = 256;

fn own(source: &str, program: &str, cpu: Cpu, packets: Vec<Vec<u8>>) -> Result<Workload> {
    let workload = Workload::compiled(clang::program(source), cpu, packets)?;
    Ok(workload.configured(|builder| builder.program(program)))
}

fn is_dropped(code: u32, _: &[u8]) -> bool {
    code == Verdict::Drop.code()
}

/// UDP datagrams in frames of 600 to 1,514 bytes.
fn long_packets(rng: &mut Rng, payload: fn(&mut Rng, usize) -> Vec<u8>) -> Vec<Vec<u8>> {
    several(LONG_PACKETS, || {
        let len = rng.usize(600..=1514) - 42;
        Flow::random(rng, false, UDP).with_payload(&payload(rng, len))
    })
}

fn random_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    several(len, || rng.u8(..))
}

/// Words of up to ten letters, of which a quarter start with a capital. One text in four has
/// "Host" somewhere in its first 500 bytes.
fn text(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut text = Vec::new();
    while text.len() < len {
        text.push(if rng.u8(..4) == 0 { rng.uppercase() } else { rng.lowercase() } as u8);
        text.extend(several(rng.usize(..10), || rng.lowercase() as u8));
        text.push(super::pick(rng, b"     .-/:0123456789\n"));
    }
    if rng.u8(..4) == 0 {
        text[rng.usize(..500)..][..4].copy_from_slice(b"Host");
    }
    text.truncate(len);
    text
}

/// A program of `loops.c` whose verdict depends on the result of its loop.
fn verdict_loop(program: &str, cpu: Cpu, packets: Vec<Vec<u8>>) -> Result<Workload> {
    Ok(Workload { takes_long_path: is_dropped, ..own("loops.c", program, cpu, packets)? })
}

pub fn mix32(rng: &mut Rng, cpu: Cpu) -> Result<Workload> {
    verdict_loop("mix32", cpu, long_packets(rng, random_bytes))
}

pub fn udp_checksum(rng: &mut Rng, cpu: Cpu) -> Result<Workload> {
    verdict_loop("udp_checksum", cpu, long_packets(rng, random_bytes))
}

pub fn hash_name(rng: &mut Rng, cpu: Cpu) -> Result<Workload> {
    verdict_loop("hash_name", cpu, long_packets(rng, text))
}

pub fn find_word(rng: &mut Rng, cpu: Cpu) -> Result<Workload> {
    verdict_loop("find_word", cpu, long_packets(rng, text))
}

pub fn copy_bytes(rng: &mut Rng, cpu: Cpu) -> Result<Workload> {
    let packets = long_packets(rng, random_bytes);
    Ok(Workload { written: &["buffers"], ..own("loops.c", "copy_bytes", cpu, packets)? })
}

fn calls(program: &str, packets: Vec<Vec<u8>>) -> Result<Workload> {
    own("calls.c", program, Cpu::V3, packets)
}

/// One small packet for each flow.
fn small_packets(rng: &mut Rng) -> Vec<Vec<u8>> {
    several(WARM, || Flow::random(rng, false, UDP).packet(64))
}

pub fn csum_diff(rng: &mut Rng) -> Result<Workload> {
    let packets = long_packets(rng, random_bytes);
    Ok(Workload { takes_long_path: is_dropped, ..calls("csum_diff", packets)? })
}

pub fn load_bytes(rng: &mut Rng) -> Result<Workload> {
    Ok(Workload { written: &["buffers"], ..calls("load_bytes", long_packets(rng, random_bytes))? })
}

pub fn reserve(rng: &mut Rng) -> Result<Workload> {
    calls("reserve", small_packets(rng))
}

/// The first pass inserts every flow, and the later ones find it.
pub fn wide_key(rng: &mut Rng) -> Result<Workload> {
    Ok(Workload { written: &["wide_counts"], ..calls("wide_key", small_packets(rng))? })
}

/// Linux evicts other entries than xdplane does, so the maps cannot be compared. Instead one
/// packet in sixteen repeats the one before it, and its verdict shows that the entry is there.
pub fn churn(rng: &mut Rng) -> Result<Workload> {
    let mut packets = small_packets(rng);
    packets.chunks_mut(16).for_each(|chunk| chunk[15] = chunk[14].clone());
    Ok(Workload { takes_long_path: is_dropped, ..calls("churn", packets)? })
}

pub fn update(rng: &mut Rng) -> Result<Workload> {
    let packets = several(WARM, || Flow::random(rng, false, UDP).packet(rng.usize(64..=128)));
    Ok(Workload { written: &["lengths"], ..calls("update", packets)? })
}
