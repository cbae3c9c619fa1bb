//! Packets through the sockets that groups own.

use std::time::{Duration, Instant};

use xdplane::Direction::{Egress, Ingress};
use xdplane::groups::Sharing::{Multi, Override};
use xdplane::groups::{Filter, Group};
use xdplane::live::{MemoryInterface, Plane, Socket};
use xdplane::{EngineBuilder, ErrorKind};

use crate::common::{assert_says, builder, builtin, words};
use crate::filters::{filter, filter_after, ipv4};

const UDP: u8 = 17;
const TCP: u8 = 6;
const NO_UDP: &str = "return bpf_sk_fullsock(ctx->sk)->protocol != 17;";

struct Rig {
    wire: MemoryInterface,
    plane: Plane,
}

impl Rig {
    fn new() -> Self {
        let wire = MemoryInterface::new("mem0", 2).unwrap();
        Self { plane: Plane::builder().memory(&wire).open().unwrap(), wire }
    }

    fn socket(&self, queue: u32, group: &Group) -> Socket {
        self.plane.socket("mem0", queue).group(group).bind().unwrap()
    }

    fn load(&self, builder: EngineBuilder) -> Filter {
        Filter::new(self.plane.load(builder).unwrap()).unwrap()
    }

    /// What a socket gets of some packets. A frame that is not IP follows them, and ends the wait.
    fn deliver(&self, queue: u32, socket: &mut Socket, packets: &[Vec<u8>]) -> Vec<Vec<u8>> {
        let (last, start, mut received) = (vec![0; 60], Instant::now(), Vec::new());
        packets.iter().chain([&last]).for_each(|packet| self.wire.inject(queue, packet));
        while received.pop_if(|packet| *packet == last).is_none() {
            assert!(start.elapsed() < Duration::from_secs(60));
            received
                .extend(socket.receive(Duration::from_secs(1)).unwrap().iter().map(<[u8]>::to_vec));
        }
        received
    }
}

#[test]
fn only_the_sockets_below_a_filter_meet_it_and_only_while_it_is_attached() {
    let Some(object) = filter("ingress", NO_UDP) else { return };
    let (rig, root) = (Rig::new(), Group::root());
    let [blue, green] = ["blue", "green"].map(|name| root.create(name).unwrap());
    let mut filtered = rig.socket(0, &blue.create("web").unwrap());
    let mut free = rig.socket(1, &green);
    let (no_udp, packets) = (rig.load(builder(&object)), [ipv4(UDP, &[]), ipv4(TCP, &[])]);

    blue.attach(&no_udp, Ingress, Multi).unwrap();
    assert_eq!(rig.deliver(0, &mut filtered, &packets), packets[1..]);
    assert_eq!(rig.deliver(1, &mut free, &packets), packets);
    filtered.send(&packets).unwrap();
    blue.detach(&no_udp, Ingress).unwrap();
    assert_eq!(rig.deliver(0, &mut filtered, &packets), packets);
    assert_eq!(
        [filtered.refused(Ingress), filtered.refused(Egress), free.refused(Ingress)],
        [1, 0, 0]
    );

    assert_says(green.remove().unwrap_err(), &["still has a socket"]);
    drop(free);
    green.remove().unwrap();
    assert_says(rig.plane.socket("mem0", 1).group(&green).bind().unwrap_err(), &["removed"]);
    assert_says(
        rig.plane.attach("mem0", &rig.plane.load(builder(&object)).unwrap()).unwrap_err(),
        &["cgroup_skb"],
    );
}

#[test]
fn refused_frames_are_used_again() {
    let Some(object) = filter("ingress", NO_UDP) else { return };
    let (rig, root) = (Rig::new(), Group::root());
    let (mut socket, start) = (rig.socket(0, &root), Instant::now());
    root.attach(&rig.load(builder(&object)), Ingress, Multi).unwrap();
    rig.wire.flood(0, ipv4(UDP, &[]), 30_000);
    while socket.refused(Ingress) < 30_000 {
        assert!(socket.receive(Duration::from_millis(10)).unwrap().is_empty());
        assert!(start.elapsed() < Duration::from_secs(60));
    }
}

#[test]
fn an_egress_refusal_is_an_error_however_the_packet_is_sent() {
    let Some(object) = filter("egress", NO_UDP) else { return };
    let (rig, root) = (Rig::new(), Group::root());
    let tenant = root.create("tenant").unwrap();
    let (mut socket, mut other) = (rig.socket(0, &tenant), rig.socket(1, &root));
    tenant.attach(&rig.load(builder(&object)), Egress, Multi).unwrap();
    let (udp, tcp, wait) = (ipv4(UDP, &[]), ipv4(TCP, &[]), Duration::from_secs(60));

    let error = socket.send([&udp, &tcp].repeat(100)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Filtered);
    assert_says(error, &["mem0", "group /tenant refused 100 packets"]);
    assert_eq!(rig.wire.take_sent(0), vec![tcp.clone(); 100]);
    assert_says(socket.send([&tcp, &ipv4(TCP, &[0; 2000])]).unwrap_err(), &["MTU"]);
    assert_eq!(rig.wire.take_sent(0).len(), 1);

    for (packet, is_sent) in [(&udp, false), (&tcp, true)] {
        (0..2).for_each(|queue| rig.wire.inject(queue, packet));
        assert_eq!(socket.receive(wait).unwrap().send_back().is_ok(), is_sent);
        assert_eq!(other.receive(wait).unwrap().forward(&socket).is_ok(), is_sent);
        assert_eq!(rig.wire.take_sent(0).len(), if is_sent { 2 } else { 0 });
    }
    assert_eq!(socket.refused(Egress), 102);
}

#[test]
fn every_filter_runs_nearest_first_with_the_storage_of_its_own_group() {
    let declared = "MAP(kept, CGROUP_STORAGE, __u64, __u64, 0); const volatile int digit;";
    let body = "__u64 *seen = bpf_get_local_storage(&kept, 0); *seen += 1;
        ctx->mark = 10 * ctx->mark + digit + ctx->cb[0]++;
        report(ctx->mark); report(bpf_skb_cgroup_id(ctx)); report(bpf_skb_ancestor_cgroup_id(ctx, 1));
        return digit != 1;";
    let Some(object) = filter_after(declared, "ingress", body) else {
        return;
    };
    let (rig, root) = (Rig::new(), Group::root());
    let high = root.create("high").unwrap();
    let low = high.create("low").unwrap();
    let [one, two, three] = [1, 2, 3].map(|digit| rig.load(builder(&object).set("digit", digit)));
    root.attach(&three, Ingress, Multi).unwrap();
    root.attach(&two, Ingress, Multi).unwrap();
    high.attach(&three, Ingress, Override).unwrap();
    low.attach(&one, Ingress, Multi).unwrap();
    low.attach(&two, Ingress, Multi).unwrap();

    assert!(rig.deliver(0, &mut rig.socket(0, &low), &[ipv4(UDP, &[])]).is_empty());
    let reports: Vec<_> = two.take_events().iter().flat_map(|event| words(event.data())).collect();
    assert_eq!(reports, [12, low.id(), high.id(), 1232, low.id(), high.id()]);
    let seen = |group: &Group| three.map("kept").unwrap().sum(group.id().to_le_bytes()).unwrap();
    assert_eq!([seen(&root), seen(&high), seen(&low)], [Some(1), Some(0), None]);
}

#[test]
fn a_mark_of_congestion_reaches_the_wire_from_any_engine() {
    let Some(object) = filter("egress", "bpf_skb_ecn_set_ce(ctx); return 3;") else { return };
    let (rig, mut packet) = (Rig::new(), ipv4(UDP, &[]));
    packet[15] = 2;
    for filter in
        [rig.load(builder(&object)), Filter::new(builder(&object).build().unwrap()).unwrap()]
    {
        let root = Group::root();
        let socket = rig.socket(0, &root);
        root.attach(&filter, Egress, Multi).unwrap();
        socket.send([&packet]).unwrap();
        assert_eq!((rig.wire.take_sent(0)[0][15], socket.congestion()), (3, 1));
    }
}

#[test]
fn a_fault_refuses_the_packet_and_names_its_line() {
    let Some(object) = filter("egress", "return ((char *)DATA)[30] | 1;") else { return };
    let (rig, root) = (Rig::new(), Group::root());
    let (socket, faulty) = (rig.socket(0, &root), rig.load(builder(&object)));
    root.attach(&faulty, Egress, Multi).unwrap();
    assert_says(socket.send([ipv4(UDP, &[]), ipv4(UDP, &[0; 9])]).unwrap_err(), &["1 packet"]);
    assert_eq!(faulty.faults(), 1);
    assert_says(faulty.first_fault().unwrap(), &["test.c:4", "past the end"]);
}

#[test]
fn under_replacement_each_packet_meets_one_meter() {
    const PACKETS: u64 = 5000;
    let (rig, root) = (Rig::new(), Group::root());
    let tenants = ["a", "b"].map(|name| root.create(name).unwrap());
    let mut meters = [(); 2].map(|()| rig.load(builtin("meter").program("meter_egress")));
    root.attach(&meters[0], Egress, Multi).unwrap();
    rig.wire.keep_packets(false);
    std::thread::scope(|scope| {
        let send = |(queue, tenant)| {
            let socket = rig.socket(queue, tenant);
            scope.spawn(move || {
                (0..PACKETS / 10).for_each(|_| socket.send(vec![ipv4(UDP, &[]); 10]).unwrap())
            })
        };
        let senders: Vec<_> = (0..).zip(&tenants).map(send).collect();
        while !senders.iter().all(|sender| sender.is_finished()) {
            root.replace(&meters[0], &meters[1], Egress).unwrap();
            meters.swap(0, 1);
            std::thread::yield_now();
        }
    });
    for tenant in tenants {
        let key = [tenant.id(), u64::from(UDP) << 32 | 1].map(u64::to_le_bytes).concat();
        let copies = meters.iter().flat_map(|it| it.map("traffic").unwrap().get_all(&key).unwrap());
        assert_eq!(copies.flatten().map(|copy| words(&copy)[0]).sum::<u64>(), PACKETS);
    }
}
