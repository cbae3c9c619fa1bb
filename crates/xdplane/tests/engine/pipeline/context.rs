//! What a tc program finds in its context, compared with a real hook on a veth.

use xdplane::attach::Interface;
use xdplane::{Direction, Hook};
use xdplane_testkit::net::{Net, Udp};

use crate::common::{builder, compile, engines, linux};

const FIELDS: usize = 16;

/// Appends the fields to the packet. An incoming one goes back to its sender. Unlike a NIC, a veth
/// records no receive queue, and leaves the sender's socket on the packet.
const REPORTER: &str = r#"
    SEC("tc") int report(struct __sk_buff *skb) {
        __u32 is_sent = !skb->ingress_ifindex;
        __u32 fields[] = {
            skb->len, skb->wire_len, skb->pkt_type, skb->protocol, skb->vlan_present, skb->vlan_tci,
            skb->vlan_proto, skb->ingress_ifindex, skb->ifindex, is_sent * skb->queue_mapping, skb->mark,
            skb->tc_index, skb->gso_size, skb->data_end - skb->data, is_sent && skb->sk, skb->tstamp_type,
        };
        __u32 len = skb->len;
        if (bpf_skb_change_tail(skb, len + sizeof(fields), 0) || bpf_skb_store_bytes(skb, len, fields, sizeof(fields), 0))
            return 2;
        return is_sent ? 0 : bpf_redirect(skb->ifindex, 0);
    }"#;

fn frames(direction: Direction) -> Vec<Vec<u8>> {
    let plain = Udp::default().numbered(1, 100);
    let with = |at: usize, bytes: &[u8], replaced: usize| {
        let mut frame = plain.clone();
        frame.splice(at..at + replaced, bytes.iter().copied());
        frame
    };
    let mut frames = vec![with(0, &[0xff; 6], 6), with(0, &[1, 0, 0x5e, 0, 0, 1], 6)];
    // A packet socket, unlike a VLAN device, leaves the tags of what it sends in the bytes.
    if direction == Direction::Ingress {
        frames.push(with(12, &[0x81, 0, 0x20, 5], 0));
        frames.push(with(12, &[0x88, 0xa8, 0, 7, 0x81, 0, 0, 5], 0));
        frames.push(with(12, &[0, 86], 2));
    }
    [vec![plain], frames].concat()
}

fn reported(frame: &[u8]) -> Vec<u32> {
    frame[frame.len() - 4 * FIELDS..]
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u32::from_le_bytes)
        .collect()
}

#[test]
fn the_context_is_that_of_a_live_hook() {
    let network = || Net::builder().addresses(false).build();
    let (Some(object), Some(net)) =
        (compile(REPORTER), linux::available().and_then(|()| network()))
    else {
        return;
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &object).unwrap();
    let index = net.host.run(|| Interface::named("v0").unwrap().index());
    net.host.output("tc qdisc add dev v0 clsact");
    let receiver = net.peer.receiver("p0");
    for (direction, hook, sender) in [
        (Direction::Ingress, Hook::TcIngress, net.peer.sender("p0")),
        (Direction::Egress, Hook::TcEgress, net.host.sender("v0")),
    ] {
        let path = file.path().display();
        net.host.output(&format!("tc filter add dev v0 {direction} bpf da obj {path} sec tc"));
        let mut engines = engines(&builder(&object).hook("report", hook).ifindex(index));
        for (number, frame) in frames(direction).iter().enumerate() {
            sender.send(frame);
            let live = reported(&receiver.take(1)[0]);
            for engine in &mut engines {
                let outcome = engine.run_in(direction, frame).unwrap();
                assert_eq!(reported(outcome.data()), live, "{direction}, frame {number}");
                assert_eq!(outcome.data()[..frame.len()], frame[..], "{direction}, frame {number}");
            }
        }
        net.host.output(&format!("tc filter del dev v0 {direction}"));
    }
}
