//! Test runs: sizes, and the CPU on which they happen.

use rustix::thread::{sched_getaffinity, sched_getcpu};
use xdplane_kernel::{Error, Loaded, Map, Options};

use crate::support::*;

#[test]
fn a_grown_packet_comes_back_with_zeros() {
    let source =
        r#"SEC("xdp") int run(struct xdp_md *ctx) { return bpf_xdp_adjust_tail(ctx, 10) + 3; }"#;
    let Some(mut fixture) = Fixture::new(source) else { return };
    let mut batch = fixture.loaded.batch().unwrap();
    let run = batch.run(&[9; 60], 0).unwrap();
    assert_eq!((run.code, run.data), (3, &[&[9; 60][..], &[0; 10]].concat()[..]));
}

#[test]
fn packets_span_buffers_up_to_the_kernel_s_limit() {
    let source = r#"SEC("xdp.frags") int run(struct xdp_md *ctx) {
        char mark = 0xff;
        __u32 len = bpf_xdp_get_buff_len(ctx);
        return bpf_xdp_store_bytes(ctx, len / 2, &mark, 1) + len;
    }"#;
    let Some(mut fixture) = Fixture::new(source) else { return };
    let mut batch = fixture.loaded.batch().unwrap();
    for len in [0, 13, 4 << 20] {
        let error = batch.run(&vec![0; len], 0).unwrap_err();
        assert!(matches!(error, Error::PacketSize { .. }), "{len}: {error}");
    }
    for len in [14, 3520, 3521, 9000, 73_152] {
        let mut packet: Vec<u8> = (0..len).map(|at| (at % 251) as u8).collect();
        let run = batch.run(&packet, 0).unwrap();
        packet[len / 2] = 0xff;
        assert!(run.code as usize == len && run.data == packet, "{len}");
    }
}

#[test]
fn a_batch_pins_the_thread_and_then_lets_it_go() {
    let source = r#"SEC("xdp") int run(struct xdp_md *ctx) { return bpf_get_smp_processor_id(); }"#;
    let options = Options { cpu: last_cpu(), ..Options::default() };
    let Some(mut fixture) = Fixture::with(source, options) else { return };
    let (before, cpu) = (sched_getaffinity(None).unwrap(), fixture.loaded.cpu());
    let mut batch = fixture.loaded.batch().unwrap();
    assert_eq!((sched_getaffinity(None).unwrap().count(), sched_getcpu()), (1, cpu));
    assert_eq!(Some(batch.run(&PACKET, 0).unwrap().code as usize), options.cpu);
    drop(batch);
    assert!(sched_getaffinity(None).unwrap() == before);

    let absent = Options { cpu: Some(1 << 20), ..options };
    assert_says(try_load(&fixture.object, absent).unwrap_err(), "there is no CPU");
}

#[test]
fn programs_for_devmaps_and_cpumaps_load_but_do_not_run() {
    // Only a program loaded for a devmap may read the egress interface.
    for (kind, field) in [("devmap", "egress_ifindex"), ("cpumap", "ingress_ifindex")] {
        let source =
            format!(r#"SEC("xdp/{kind}") int run(struct xdp_md *ctx) {{ return ctx->{field}; }}"#);
        let Some(mut fixture) = Fixture::new(&source) else { return };
        let error = fixture.loaded.batch().unwrap_err();
        assert_says(error, &format!("cannot test-run `run`, because it is a {kind} program"));
    }
}

#[test]
fn a_program_runs_on_one_thread_while_another_holds_its_map() {
    let source = r#"int calls; SEC("xdp") int run(struct xdp_md *ctx) { return ++calls; }"#;
    let Some(fixture) = Fixture::new(source) else { return };
    let (map, mut loaded): (Map, Loaded) = (fixture.map(".bss"), fixture.loaded);
    std::thread::spawn(move || loaded.batch().unwrap().run(&PACKET, 0).map(drop))
        .join()
        .unwrap()
        .unwrap();
    assert_eq!(map.lookup(&word(0)).unwrap().unwrap(), word(1));
}
