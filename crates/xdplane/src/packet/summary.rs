//! A frame in a few words.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use etherparse::{
    IpNumber, LaxPacketHeaders, LaxPayloadSlice, LinkExtHeader, LinkHeader, NetHeaders, TcpHeader,
    TransportHeader,
};

use super::fields::Form;

/// Its VLANs, its protocol and its two ends.
pub(super) fn of(frame: &[u8]) -> String {
    let Ok(headers) = LaxPacketHeaders::from_ethernet(frame) else {
        return "less than an Ethernet header".into();
    };
    let vlans = headers.link_exts.iter().filter_map(|extension| match extension {
        LinkExtHeader::Vlan(tag) => Some(format!("VLAN {} ", tag.vlan_id.value())),
        _ => None,
    });
    let rest = match &headers.net {
        Some(NetHeaders::Ipv4(ip, _)) => {
            over_ip([ip.source, ip.destination].map(IpAddr::from), &headers)
        }
        Some(NetHeaders::Ipv6(ip, _)) => {
            over_ip([ip.source, ip.destination].map(IpAddr::from), &headers)
        }
        Some(NetHeaders::Arp(arp)) => {
            let operation = ["operation 0", "request", "reply"].get(usize::from(arp.operation.0));
            let [from, to] = [arp.sender_protocol_addr(), arp.target_protocol_addr()].map(|it| {
                <[u8; 4]>::try_from(it).map_or(hex::encode(it), |it| Ipv4Addr::from(it).to_string())
            });
            format!("ARP {from} > {to} {}", operation.unwrap_or(&"other"))
        }
        None => without_ip(&headers),
    };
    vlans.chain([rest]).collect()
}

fn over_ip([from, to]: [IpAddr; 2], headers: &LaxPacketHeaders<'_>) -> String {
    let ends = |source, destination| {
        format!("{} > {}", SocketAddr::new(from, source), SocketAddr::new(to, destination))
    };
    let icmp =
        |name, bytes: &[u8]| format!("{name} {from} > {to} type {} code {}", bytes[0], bytes[1]);
    match (&headers.transport, &headers.payload) {
        (Some(TransportHeader::Udp(udp)), _) => {
            format!("UDP {}", ends(udp.source_port, udp.destination_port))
        }
        (Some(TransportHeader::Tcp(tcp)), _) => {
            format!("TCP {} {}", ends(tcp.source_port, tcp.destination_port), flags(tcp))
        }
        (Some(TransportHeader::Icmpv4(it)), _) => icmp("ICMP", &it.to_bytes()),
        (Some(TransportHeader::Icmpv6(it)), _) => icmp("ICMPv6", &it.to_bytes()),
        (_, LaxPayloadSlice::Ip(ip)) => {
            let part = if ip.fragmented { " fragment" } else { "" };
            format!("{} {from} > {to}{part}", protocol(ip.ip_number))
        }
        _ => format!("IP {from} > {to}"),
    }
}

fn protocol(number: IpNumber) -> String {
    number.keyword_str().map_or_else(|| format!("protocol {}", number.0), Into::into)
}

fn flags(tcp: &TcpHeader) -> String {
    const FIRST_BIT: usize = 103;
    Form::TcpFlags.show(&tcp.to_bytes(), FIRST_BIT)
}

fn without_ip(headers: &LaxPacketHeaders<'_>) -> String {
    let Some(LinkHeader::Ethernet2(eth)) = &headers.link else { return String::new() };
    let [from, to] = [eth.source, eth.destination].map(|mac| Form::Address(6).show(&mac, 0));
    let kind = match &headers.payload {
        LaxPayloadSlice::Ether(payload) => payload.ether_type,
        _ => eth.ether_type,
    };
    format!("EtherType {:#06x} {from} > {to}", kind.0)
}

#[cfg(test)]
mod tests {
    use etherparse::{PacketBuilder, VlanId};

    use super::*;

    #[test]
    fn each_kind_of_frame_has_a_summary_however_short_it_is_cut() {
        let eth = || PacketBuilder::ethernet2([2, 0, 0, 0, 0, 1], [2, 0, 0, 0, 0, 2]);
        let (v4, v6) = (|| eth().ipv4([10, 0, 0, 1], [10, 0, 0, 2], 9), [1; 16]);
        let mut frames = [(); 4].map(|()| Vec::new());
        v4().udp(5, 53).write(&mut frames[0], &[]).unwrap();
        let tagged = eth().single_vlan(VlanId::try_new(7).unwrap());
        tagged.ipv6(v6, [0; 16], 9).tcp(5, 80, 0, 0).syn().write(&mut frames[1], &[]).unwrap();
        v4().icmpv4_echo_request(0, 0).write(&mut frames[2], &[]).unwrap();
        v4().write(&mut frames[3], IpNumber::GRE, &[0; 4]).unwrap();
        let expected = [
            "UDP 10.0.0.1:5 > 10.0.0.2:53",
            "VLAN 7 TCP [101:101:101:101:101:101:101:101]:5 > [::]:80 [SYN]",
            "ICMP 10.0.0.1 > 10.0.0.2 type 8 code 0",
            "GRE 10.0.0.1 > 10.0.0.2",
        ];
        assert_eq!(frames.each_ref().map(|frame| of(frame)), expected);
        assert_eq!(of(&frames[0][..20]), "EtherType 0x0800 02:00:00:00:00:01 > 02:00:00:00:00:02");
        for frame in frames {
            assert!((0..frame.len()).all(|len| !of(&frame[..len]).is_empty()));
        }
    }
}
