//! Generated traffic is valid, follows its settings, and can be reproduced piecemeal.

use std::collections::HashSet;
use std::net::IpAddr;
use std::time::Duration;

use etherparse::{Ipv4Header, NetHeaders, PacketHeaders, TransportHeader};
use xdplane_io::{
    CHUNK_LEN, MIN_CHUNK_LEN, Mix, Precision, Size, Source, Traffic, TrafficBuilder, TrafficError,
};

use crate::support::{Packet, column, drain};

fn settings(size: &str, mix: &str, flows: u64) -> TrafficBuilder {
    let builder = Traffic::builder().size(size.parse().unwrap()).flows(flows);
    if mix.is_empty() { builder } else { builder.mix(mix.parse().unwrap()) }
}

fn take(traffic: &Traffic, start: u64, count: u64) -> Vec<Packet> {
    drain(traffic.packets(start..start + count), CHUNK_LEN).0
}

fn period(settings: TrafficBuilder) -> Vec<Packet> {
    let traffic = settings.build().unwrap();
    take(&traffic, 0, traffic.period())
}

#[derive(PartialEq, Eq, Hash)]
struct Tuple {
    addresses: [IpAddr; 2],
    protocol: u8,
    ports: [u16; 2],
}

/// Checks a frame's lengths and checksums, and returns its 5-tuple unless it is ARP.
fn verify(frame: &[u8]) -> Option<Tuple> {
    let headers = PacketHeaders::from_ethernet_slice(frame).unwrap();
    let (link_len, payload) = (14 + 4 * headers.link_exts.len(), headers.payload.slice());
    let mut recomputed = headers.transport.clone();
    let (addresses, protocol, ip_len) = match headers.net.unwrap() {
        NetHeaders::Arp(_) => return None,
        NetHeaders::Ipv4(ip, _) => {
            assert_eq!(ip.header_checksum, Ipv4Header::calc_header_checksum(&ip));
            recomputed.as_mut().unwrap().update_checksum_ipv4(&ip, payload).unwrap();
            ([ip.source, ip.destination].map(IpAddr::from), ip.protocol.0, ip.total_len)
        }
        NetHeaders::Ipv6(ip, _) => {
            recomputed.as_mut().unwrap().update_checksum_ipv6(&ip, payload).unwrap();
            (
                [ip.source, ip.destination].map(IpAddr::from),
                ip.next_header.0,
                ip.payload_length + 40,
            )
        }
    };
    assert_eq!(recomputed, headers.transport);
    assert_eq!((link_len + usize::from(ip_len)).max(60), frame.len());
    let ports = match headers.transport.unwrap() {
        TransportHeader::Tcp(tcp) => [tcp.source_port, tcp.destination_port],
        TransportHeader::Udp(udp) => [udp.source_port, udp.destination_port],
        _ => [0, 0],
    };
    Some(Tuple { addresses, protocol, ports })
}

fn tuples(packets: &[Packet]) -> Vec<Tuple> {
    packets.iter().filter_map(|packet| verify(&packet.data)).collect()
}

fn distinct(tuples: &[Tuple]) -> usize {
    tuples.iter().collect::<HashSet<_>>().len()
}

fn percent<T>(items: &[T], test: impl Fn(&T) -> bool) -> usize {
    (items.iter().filter(|item| test(item)).count() * 100 + items.len() / 2) / items.len()
}

#[test]
fn every_flow_appears_once_before_any_repeats() {
    for mix in ["", "udp", "icmp,ipv6=50", "tcp=1,arp=3"] {
        for flows in [1, 2, 1000, 4095, 4096, 4097, 10_000] {
            let packets = period(settings("60-100", mix, flows as u64));
            let tuples = tuples(&packets);
            assert!(packets.len() >= 4096);
            assert_eq!([distinct(&tuples[..flows]), distinct(&tuples)], [flows; 2], "{mix}");
        }
    }
}

#[test]
fn flows_stay_distinct_when_there_are_more_than_clients() {
    let traffic = settings("60", "icmp", u32::MAX.into()).build().unwrap();
    let starts = [0, 1 << 24, 2 << 24, u64::from(u32::MAX) - 5000];
    let tuples: Vec<_> = starts.iter().flat_map(|&at| tuples(&take(&traffic, at, 5000))).collect();
    assert_eq!(distinct(&tuples), 20_000);
}

#[test]
fn rounds_of_flows_are_shuffled() {
    let tuples = tuples(&period(settings("64", "udp", 100)));
    assert!(tuples[..100] != tuples[100..200]);
    assert!(!tuples[..100].is_sorted_by_key(|tuple| tuple.addresses));
}

/// Enough packets for checksums to come out as zero, which UDP must send as all ones.
#[test]
fn checksums_hold_over_many_addresses() {
    let packets = period(settings("80", "udp=4,tcp=1,icmp=1,ipv6=30", 400_000));
    assert_eq!(tuples(&packets).len(), packets.len());
    assert!(packets.iter().any(|packet| packet.data[23] == 17 && packet.data[40..42] == [0xff; 2]));
}

#[test]
fn the_default_is_a_realistic_mix_on_reserved_addresses() {
    let packets = period(Traffic::builder());
    let tuples = tuples(&packets);
    assert_eq!(percent(&packets, |packet| packet.data[12..14] == [0x08, 0x06]), 1);
    assert_eq!(percent(&packets, |packet| packet.data[12..14] == [0x81, 0x00]), 10);
    assert_eq!(percent(&tuples, |tuple| tuple.addresses[0].is_ipv6()), 20);
    assert_eq!([6, 17].map(|number| percent(&tuples, |tuple| tuple.protocol == number)), [61, 35]);
    assert_eq!(
        [590, 1514].map(|len| percent(&packets, |packet| packet.data.len() == len)),
        [33, 8]
    );
    for address in tuples.iter().flat_map(|tuple| tuple.addresses).map(|ip| ip.to_string()) {
        assert!(["10.", "198.18.", "2001:db8:"].iter().any(|range| address.starts_with(range)));
    }
}

#[test]
fn the_mix_is_followed() {
    let tuples = tuples(&period(settings("imix", "udp=60,tcp=30,icmp=10", 1000)));
    assert_eq!(
        [17, 6, 1].map(|number| percent(&tuples, |tuple| tuple.protocol == number)),
        [60, 30, 10]
    );
    assert!(period(settings("64", "arp", 5)).iter().all(|packet| verify(&packet.data).is_none()));
}

#[test]
fn sizes_are_exact() {
    for (size, lens) in
        [("60", 60..=60), ("64", 64..=64), ("9000", 9000..=9000), ("70-90", 70..=90)]
    {
        let packets = period(settings(size, "", 1000));
        let seen: HashSet<_> = packets.iter().map(|packet| packet.data.len()).collect();
        assert_eq!(seen, lens.collect());
        assert_eq!(distinct(&tuples(&packets)), 1000);
    }
    let longest = settings("65535", "", 100).build().unwrap();
    assert!(!tuples(&take(&longest, 0, 100)).is_empty());
}

#[test]
fn a_packet_depends_only_on_its_index() {
    let traffic = settings("60-200", "", 9000).build().unwrap();
    let all = take(&traffic, 0, 20_000);
    let parts = [0..1, 1..1, 1..4100, 4100..20_000];
    let parts = parts.map(|indices| drain(traffic.packets(indices), MIN_CHUNK_LEN + 1).0);
    assert!(parts.concat() == all);
    assert!(all.iter().map(|packet| packet.number).eq(1..=20_000));
    let later = take(&traffic, 1_000_000 * traffic.period(), 20_000);
    assert!(column(&later, |p| p.data.clone()) == column(&all, |p| p.data.clone()));
}

#[test]
fn a_period_fits_in_period_bytes() {
    for size in ["60", "imix"] {
        let traffic = settings(size, "", 5000).build().unwrap();
        let (mut buffer, mut records) = (vec![0; traffic.period_bytes() as usize], Vec::new());
        traffic.packets(0..traffic.period()).next_chunk(&mut buffer, &mut records).unwrap();
        assert_eq!(records.len() as u64, traffic.period());
    }
}

#[test]
fn time_advances_steadily() {
    let traffic = Traffic::builder().interval(Duration::from_nanos(67)).build().unwrap();
    let times = column(&take(&traffic, 5, 10_000), |packet| packet.timestamp);
    assert_eq!((times[0], traffic.precision()), (traffic.timestamp(5), Precision::Nano));
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] == 67));
    assert_eq!(Traffic::builder().build().unwrap().precision(), Precision::Micro);
}

/// Users rely on a seed to mean the same traffic everywhere, so a change here must be deliberate.
#[test]
fn a_seed_always_gives_the_same_bytes() {
    let digest = |seed| {
        let mut crc = flate2::Crc::new();
        period(Traffic::builder().seed(seed)).iter().for_each(|packet| crc.update(&packet.data));
        crc.sum()
    };
    assert_eq!([digest(0), digest(1)], [2678470815, 1526887071]);
}

#[test]
fn settings_survive_being_printed() {
    for text in ["64", "60-1514", "imix"] {
        assert_eq!(text.parse::<Size>().unwrap().to_string(), text);
    }
    assert_eq!(Mix::default().to_string().parse(), Ok(Mix::default()));
    assert_eq!(" UDP , vlan=5%".parse::<Mix>().unwrap().to_string(), "udp=100,vlan=5");
    assert_eq!("ipv6".parse::<Mix>().unwrap().to_string(), "tcp=60,udp=35,icmp=4,arp=1,ipv6=100");
}

#[test]
fn bad_settings_say_what_to_do() {
    let size = |text: &str| text.parse::<Size>().unwrap_err();
    let mix = |text: &str| text.parse::<Mix>().unwrap_err();
    let build = |builder: TrafficBuilder| -> TrafficError { builder.build().err().unwrap() };
    for (error, words) in [
        (size("big"), "`big` is not a size"),
        (size("59"), "from 60 to 65535"),
        (size("64-70000"), "cannot be 70000 bytes"),
        (size("1500-64"), "write `64-1500`"),
        (mix("sctp=5"), "`sctp` cannot be in a mix"),
        (mix("udp=1,udp=2"), "twice"),
        (mix("udp=0.5"), "whole number"),
        (mix("ipv6=101"), "from 0 to 100 "),
        (mix("udp=0"), "no packets"),
        (build(settings("64", "tcp,ipv6=1", 1)), "TCP over IPv6 needs frames of 74 bytes"),
        (build(Traffic::builder().size(Size::Fixed(1))), "cannot be 1 bytes"),
        (build(Traffic::builder().flows(0)), "from 1 to 4294967295"),
        (build(Traffic::builder().flows(1 << 32)), "from 1 to 4294967295"),
    ] {
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn parts_hold_whole_flows_and_together_every_packet() {
    for flows in [1, 3, 5000, 20_000] {
        let traffic =
            Traffic::builder().size("64-200".parse().unwrap()).flows(flows).build().unwrap();
        let range = 1234..traffic.period() + 9000;
        let (mut together, mut owners) = (Vec::new(), std::collections::HashMap::new());
        for part in 0..3 {
            let own = traffic.part(|sample| xdplane_io::flow_hash(sample) % 3 == part);
            for packet in drain(own.packets(range.clone()), MIN_CHUNK_LEN).0 {
                let owner = owners.entry(xdplane_io::flow_hash(&packet.data)).or_insert(part);
                assert_eq!(*owner, part, "{flows} flows");
                together.push(packet);
            }
        }
        together.sort_by_key(|packet| packet.number);
        assert!(together == drain(traffic.packets(range), CHUNK_LEN).0, "{flows} flows");
    }
}
