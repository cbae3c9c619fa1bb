//! Programs attached in the kernel, on veth pairs in namespaces of their own.

mod drivers;
mod events;
mod faults;
mod lengths;
mod pinned;
mod replacing;
mod tc;
mod timers;

use xdplane::attach::{Attachment, Counters, Interface, Mode};
use xdplane::{Engine, EngineBuilder, ErrorKind, Verdict};
use xdplane_testkit::net::{Builder, Net, PATIENCE, Udp, V0, wait_until};

use crate::common::{assert_says, builder, builtin, compile, linux};

/// Runs a test inside the host's namespace.
fn on(network: Builder, test: impl FnOnce(&Net) + Send) {
    if let Some(net) = linux::available().and_then(|()| network.build()) {
        net.host.run(|| test(&net));
    }
}

/// A network that carries only what the test sends.
fn quiet() -> Builder {
    Net::builder().addresses(false)
}

fn program(source: &str) -> Option<EngineBuilder> {
    compile(source).map(|object| builder(&object))
}

fn attachable(builder: EngineBuilder) -> Engine {
    builder.for_attachment().build().unwrap()
}

fn send(net: &Net, count: usize) {
    net.peer.sender("p0").send_all(vec![Udp::default().frame(); count]);
}

/// The counters, once they have that many packets.
#[track_caller]
fn after(packets: u64, counters: impl Fn() -> xdplane::Result<Counters>) -> Counters {
    let _ = wait_until(PATIENCE, || counters().unwrap().packets() >= packets);
    let counters = counters().unwrap();
    assert_eq!(counters.packets(), packets);
    counters
}

fn occupants(interface: &str) -> usize {
    Interface::named(interface).unwrap().occupants().len()
}

#[test]
fn every_queue_and_interface_counts_in_either_mode_and_nothing_stays() {
    on(quiet().queues(4).far(), |net| {
        for mode in [Mode::Native, Mode::Generic] {
            let engine = attachable(builtin("count"));
            let mut attachment = Attachment::new(&engine, ["v0", "v1"], Some(mode)).unwrap();
            assert_eq!(Interface::named("v1").unwrap().occupants()[0].mode(), mode);
            for queue in 0..4 {
                net.peer.sender("p0").on_queue(queue).send_all(vec![Udp::default().frame(); 50]);
            }
            net.far().sender("p1").send(&Udp::default().numbered(0, 1000));
            after(201, || attachment.counters());
            assert_eq!(attachment.check().unwrap(), [""; 0]);
            let totals = attachment.detach().unwrap();
            assert_eq!((totals.verdict(Verdict::Drop), totals.bytes()), (201, 200 * 64 + 1000));
            let protocols = engine.map("protocols").unwrap();
            assert_eq!(protocols.sum(17_u32.to_ne_bytes()).unwrap(), Some(201));
            assert_eq!(occupants("v0") + occupants("v1"), 0);
        }
    });
}

#[test]
fn ping_and_tcp_get_through_a_program_that_passes() {
    on(Net::builder(), |net| {
        let attachment = Attachment::new(&attachable(builtin("pass")), ["v0"], None).unwrap();
        assert!(net.peer.ping(V0.ip));
        net.peer.transfer(&net.host, V0.ip, 1 << 20).unwrap();
        assert!(attachment.counters().unwrap().bytes() > 1 << 20);
    });
}

#[test]
fn a_program_sees_the_real_clock_and_each_cpu_has_a_copy() {
    let source = r#"
        struct { __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY); __type(key, __u32); __type(value, __u32);
                 __uint(max_entries, 1); } copies SEC(".maps");
        __u64 now;
        SEC("xdp") int test(struct xdp_md *ctx) { now = bpf_ktime_get_ns(); return 7; }"#;
    on(quiet(), |net| {
        let Some(mut engine) = program(source).map(attachable) else { return };
        let mut attachment = Attachment::new(&engine, ["v0"], None).unwrap();
        send(net, 3);
        let totals = after(3, || attachment.counters());
        assert_eq!([Verdict::Aborted, Verdict::Unknown(7)].map(|it| totals.verdict(it)), [3, 3]);
        assert_says(attachment.check().unwrap().concat(), &["a code above 4"]);
        assert_eq!(attachment.check().unwrap(), [""; 0]);
        assert_ne!(engine.global("now").unwrap(), [0; 8]);

        let map = engine.map("copies").unwrap();
        map.insert([0; 4], 5_u32.to_ne_bytes()).unwrap();
        let cpus = map.get_all([0; 4]).unwrap().unwrap().len();
        assert!(cpus >= std::thread::available_parallelism().unwrap().get());
        assert_eq!(map.sum([0; 4]).unwrap(), Some(5 * cpus as u64));
        assert_eq!(engine.run([0; 60]).unwrap_err().kind(), ErrorKind::BadArgument);
    });
}
