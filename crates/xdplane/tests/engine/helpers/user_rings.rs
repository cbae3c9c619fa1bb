//! User ring buffers, on both backends and in Linux.

use xdplane::{Engine, ErrorKind, MapFile};
use xdplane_testkit::KFUNCS;

use super::{EINVAL, Probe, input};
use crate::common::kernel::{self, all_backends};
use crate::common::{assert_says, engines, words};

/// `take` adds each sample's length and first byte to a total. It stops at a 1, drains the ring
/// itself at a 2, and faults at a 3 if it is `RECKLESS`.
const DECLARATIONS: &str = r#"
    struct { __uint(type, BPF_MAP_TYPE_USER_RINGBUF); __uint(max_entries, 4096); } ring SEC(".maps");
    const volatile int RECKLESS;
    static long skip(dynptr *sample, void *none) { return 0; }
    static long take(dynptr *sample, long *total) {
        __u8 *first = bpf_dynptr_data(sample, 0, 1);
        *total = *total * 1000 + bpf_dynptr_size(sample) + (first ? *first * 100 : 0);
        if (first && *first == 2) *total = bpf_user_ringbuf_drain(&ring, skip, 0, 0);
        if (RECKLESS && first && *first == 3) *total = first[1];
        return first && *first == 1;
    }"#;

fn probe() -> Option<Probe> {
    let body = "long total = 0, count = bpf_user_ringbuf_drain(&ring, take, &total, a);
        return b ? total : count;";
    Probe::new(&format!("{KFUNCS}{DECLARATIONS}"), body)
}

/// One for each backend. The kernel's needs `bpf_dynptr_size`.
fn all_engines() -> Vec<Engine> {
    let Some(probe) = probe() else { return Vec::new() };
    let count = if xdplane_testkit::linux_is_at_least(6, 5) { 3 } else { 2 };
    all_backends()
        .into_iter()
        .take(count)
        .map(|it| probe.builder().backend(it).build().unwrap())
        .collect()
}

fn drain(engine: &mut Engine, flags: i64, gives_total: bool) -> i64 {
    words(engine.run(input(&[flags, gives_total.into()], 64)).unwrap().data())[0] as i64
}

#[test]
fn samples_are_drained_in_order_until_the_callback_stops() {
    for mut engine in all_engines() {
        let ring = engine.map("ring").unwrap();
        assert_eq!(drain(&mut engine, 0, false), 0);
        let samples = [&[5; 9][..], &[], &[1, 0], &[7], &[8]];
        samples.iter().for_each(|sample| ring.push(sample).unwrap());
        assert_eq!(drain(&mut engine, 4, false), EINVAL);
        assert_eq!(ring.items().unwrap(), samples);
        assert_eq!(drain(&mut engine, 1, true), 509_000_102);
        assert_eq!(ring.items().unwrap(), samples[3..]);
        assert_eq!(drain(&mut engine, 2, false), 2);
        ring.push([2]).unwrap();
        assert_eq!(drain(&mut engine, 0, true), -16, "EBUSY");
    }
}

#[test]
fn a_ring_holds_as_much_as_in_linux_and_wraps() {
    for mut engine in all_engines() {
        let ring = engine.map("ring").unwrap();
        for len in [4088, 1000, 1345] {
            let sample: Vec<_> = (0..len).map(|at| (at % 200 + 9) as u8).collect();
            let count = (0..).take_while(|_| ring.push(&sample).is_ok()).count();
            assert_eq!(count, 4096 / (sample.len() + 8).next_multiple_of(8));
            assert_eq!(ring.items().unwrap(), vec![sample; count]);
            assert_eq!(drain(&mut engine, 0, false), count as i64);
        }
        let error = ring.push([0; 4089]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit);
        assert_says(error, &["`ring`", "4104 bytes", "4096"]);
    }
}

#[test]
fn a_fault_in_the_callback_gives_the_ring_up() {
    let Some(probe) = probe() else { return };
    for mut engine in engines(&probe.builder().set("RECKLESS", 1)) {
        engine.map("ring").unwrap().load_text("list", "0300\n04\n").unwrap();
        assert_says(engine.run(input(&[], 64)).unwrap().fault().unwrap(), &["1-byte slice"]);
        assert_eq!(drain(&mut engine, 0, false), 1);
    }
}

#[test]
fn samples_as_text_and_in_files() {
    let Some(probe) = probe() else { return };
    let engine = probe.builder().build().unwrap();
    let ring = engine.map("ring").unwrap();
    let done = ring.load_text("list", "# samples\n0a0b\n\nde:ad # two\n\"a #b\"\n\"\"\n").unwrap();
    assert_eq!(done.entries(), 4);
    assert_says(ring.load_text("list", "01\n7.5\n").unwrap_err(), &["list:2", "hex", "ring.value"]);
    assert_says(ring.load_text("list", "01\n".repeat(300)).unwrap_err(), &["list", "4800 bytes"]);
    let typed = ring.with_type("value", "op:u8,address:ipv4,port:port").unwrap();
    typed.load_text("list", "4 192.0.2.1 53\n0x09\n").unwrap();
    let items = ring.items().unwrap();
    assert_eq!(
        items,
        [&[10, 11][..], &[0xde, 0xad], b"a #b", &[], &[4, 192, 0, 2, 1, 0, 53], &[9]]
    );
    assert_eq!(typed.value_text(&items[4]), "{op=4, address=192.0.2.1, port=53}");
    assert!(items.iter().all(|item| typed.parse_value(&typed.value_text(item)).unwrap() == *item));
    assert_says(ring.with_type("value", "text").unwrap_err(), &["needs a size"]);

    let mut saved = Vec::new();
    engine.write_maps(&mut saved).unwrap();
    let restored = probe.builder().maps(&MapFile::from_reader(&saved[..]).unwrap());
    assert_eq!(restored.clone().build().unwrap().map("ring").unwrap().items().unwrap(), items);
    if xdplane_testkit::linux_is_at_least(6, 5) && kernel::available().is_some() {
        kernel::assert_same(&kernel::compare(&mut kernel::pair(&restored), &[input(&[4], 64)]));
    }
}
