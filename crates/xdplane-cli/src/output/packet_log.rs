//! `--packets`: a JSON line for each packet.

use std::fmt::Display;

use serde::Serialize;
use xdplane::Direction;
use xdplane::replay::Packet;
use xdplane::unstable::digits;

use crate::format::results::{RedirectJson, clones_json, tunnel_json};
use crate::process::console::json_string;

#[inline]
pub fn append(packet: &Packet<'_>, line: &mut Vec<u8>) {
    number(br#"{"n":"#, packet.number(), line);
    if let Some(verdict) = packet.verdict() {
        line.extend_from_slice(br#","verdict":""#);
        line.extend_from_slice(verdict.name().as_bytes());
        line.extend_from_slice(br#"","data":""#);
        digits::hex(packet.data(), line);
        line.push(b'"');
        if packet.original_len() as usize > packet.data().len() {
            number(br#","length":"#, packet.original_len().into(), line);
        }
    }
    if let Some(redirect) = packet.redirect() {
        json(br#","redirect":"#, &RedirectJson(&redirect), line);
    }
    if let Some(direction) = packet.direction() {
        tc_results(packet, direction, line);
    }
    if let Some(unknown) = packet.unknown() {
        text(br#","unknown":"#, unknown, line);
    }
    if packet.congestion() {
        line.extend_from_slice(br#","congestion":true"#);
    }
    if packet.mark() != 0 {
        number(br#","mark":"#, packet.mark().into(), line);
    }
    if packet.priority() != 0 {
        number(br#","priority":"#, packet.priority().into(), line);
    }
    if let Some(fault) = packet.fault() {
        text(br#","fault":"#, fault, line);
    }
    if let Some(reason) = packet.skipped() {
        text(br#","skipped":"#, reason, line);
    }
    line.extend_from_slice(b"}\n");
}

fn tc_results(packet: &Packet<'_>, direction: Direction, line: &mut Vec<u8>) {
    line.extend_from_slice(match direction {
        Direction::Ingress => br#","direction":"ingress""#,
        Direction::Egress => br#","direction":"egress""#,
    });
    if let Some(code) = packet.code() {
        json(br#","code":"#, &code, line);
    }
    if packet.tstamp() != 0 {
        number(br#","tstamp":"#, packet.tstamp(), line);
    }
    if let Some(tunnel) = packet.tunnel() {
        json(br#","tunnel":"#, &tunnel_json(&tunnel), line);
    }
    if let clones @ [_, ..] = &packet.clones()[..] {
        json(br#","clones":"#, &clones_json(clones), line);
    }
}

fn json(label: &[u8], value: &impl Serialize, line: &mut Vec<u8>) {
    line.extend_from_slice(label);
    serde_json::to_writer(line, value).expect("writing to memory never fails");
}

#[inline]
fn number(label: &[u8], number: u64, line: &mut Vec<u8>) {
    line.extend_from_slice(label);
    digits::decimal(number, line);
}

#[cold]
fn text(label: &[u8], text: impl Display, line: &mut Vec<u8>) {
    line.extend_from_slice(label);
    line.extend_from_slice(json_string(text).as_bytes());
}
