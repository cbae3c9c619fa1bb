//! The wrapper that counts for an attached program or chain.

use xdplane_abi::MapType;
use xdplane_kernel::{Loaded, Options};
use xdplane_object::chain::{Counts, EntryPoint, Packing, Part};
use xdplane_object::{Object, ProgramKind};
use xdplane_testkit::{corpus, shared};

use crate::support::{PACKET, build, kernel, word};

struct Counted {
    object: Object,
    loaded: Loaded,
    entry: usize,
}

impl Counted {
    fn new(members: &[(&Object, &str)], packing: Packing) -> Self {
        let part = |(position, &(object, name)): (usize, &(&Object, &str))| Part {
            object: object.clone(),
            source: name.into(),
            entries: vec![EntryPoint {
                program: object.program_index(name).unwrap(),
                position,
                ..EntryPoint::default()
            }],
        };
        let mut object = Object::join(members.iter().enumerate().map(part).collect()).unwrap();
        let entry = object.wrap(packing, true).unwrap();
        let loaded = Loaded::new(&object, entry, Options::default());
        let loaded = loaded.unwrap_or_else(|error| panic!("{}: {error}", members[0].1));
        assert_eq!(loaded.notes(), [""; 0]);
        Self { object, loaded, entry }
    }

    fn run(&mut self, packet: &[u8]) -> u32 {
        self.loaded.batch().unwrap().run(packet, 0).unwrap().code
    }

    fn counts(&self, slot: u32) -> Counts {
        let map = self.loaded.map(self.object.counters().unwrap()).unwrap();
        Counts::sum(&map.lookup(&word(slot)).unwrap().unwrap())
    }
}

#[test]
fn every_real_program_is_accepted_with_its_counters_and_keeps_its_verdict() {
    let (Some(()), Some(folder)) = (kernel(), corpus("")) else { return };
    let Some(index) = shared("corpus/programs.tsv") else { return };
    let index = std::fs::read_to_string(index).unwrap();
    let rows = index.lines().map(|row| row.split('\t').collect::<Vec<_>>());
    let mut ran = 0;
    for row in rows.filter(|row| row[2] == "xdp") {
        let mut object = Object::parse(&std::fs::read(folder.join(row[0])).unwrap()).unwrap();
        for map in object.maps.iter_mut().filter(|map| map.max_entries == 0) {
            map.max_entries = if map.kind == MapType::PERF_EVENT_ARRAY { 0 } else { 2 };
        }
        let mut counted = Counted::new(&[(&object, row[1])], Packing::AtMost(1));
        // Running the others would write to the machine's trace buffer.
        if counted.loaded.check_test_run().is_ok() && !counted.loaded.prints() {
            let program = object.program_index(row[1]).unwrap();
            let mut plain = Loaded::new(&object, program, Options::default()).unwrap();
            let code = plain.batch().unwrap().run(&PACKET, 0).unwrap().code;
            assert_eq!(counted.run(&PACKET), code, "{row:?}");
            let totals = counted.counts(Counts::TOTALS);
            assert_eq!((totals.packets(), totals.bytes), (1, PACKET.len() as u64), "{row:?}");
            ran += 1;
        }
    }
    assert!(ran >= 70, "{ran}");
}

const SOURCE: &str = r#"
    SEC("xdp.frags") int pass(struct xdp_md *ctx) { return XDP_PASS; }
    SEC("xdp") int linear(struct xdp_md *ctx) { return XDP_PASS; }
    SEC("xdp.frags") int obey(struct xdp_md *ctx) {
        __u8 code = 0;
        bpf_xdp_load_bytes(ctx, 0, &code, 1);
        return code;
    }"#;

#[test]
fn each_packet_counts_once_in_the_totals_however_the_chain_is_packed() {
    let Some(object) = build(SOURCE, &[]) else { return };
    let members = [(&object, "pass"), (&object, "obey"), (&object, "pass")];
    for packing in [Packing::Whole, Packing::AtMost(1), Packing::Apart] {
        let mut chain = Counted::new(&members, packing);
        for (code, len) in [(1, 60), (2, 100), (2, 9000), (99, 14)] {
            assert_eq!(chain.run(&vec![code; len]), u32::from(code));
        }
        let expected = Counts { verdicts: [0, 1, 2, 0, 0], unknown: 1, bytes: 9174 };
        assert_eq!(chain.counts(Counts::TOTALS), expected, "{packing:?}");
        assert_eq!([1, 2, 3].map(|slot| chain.counts(slot).packets()), [4, 4, 2]);
    }
}

#[test]
fn a_chain_takes_fragments_only_if_every_member_does() {
    let Some(object) = build(SOURCE, &[]) else { return };
    for (second, expected) in [("obey", true), ("linear", false)] {
        let chain = Counted::new(&[(&object, "pass"), (&object, second)], Packing::Apart);
        let kind = chain.object.programs[chain.entry].kind;
        assert_eq!(matches!(kind, ProgramKind::Xdp { frags: true, .. }), expected);
    }
}

#[test]
fn a_program_can_count_for_itself_across_a_tail_call() {
    let source = r#"
        SEC("xdp") int second(struct xdp_md *ctx) { return 99; }
        struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 1); __uint(key_size, 4);
                 __array(values, int (void *)); } next SEC(".maps") = { .values = { (void *)second } };
        SEC("xdp") int first(struct xdp_md *ctx) {
            __u8 *data = (void *)(long)ctx->data;
            if (data + 1 > (__u8 *)(long)ctx->data_end) return XDP_ABORTED;
            bpf_tail_call(ctx, &next, *data);
            return *data;
        }"#;
    for source in [source.into(), source.replace("\"xdp\"", "\"xdp.frags\"")] {
        let Some(object) = build(&source, &[]) else { return };
        let mut alone = Counted::new(&[(&object, "first")], Packing::Inline);
        assert_eq!(alone.object.link(alone.entry).unwrap().functions.len(), 1);
        for (byte, len, code) in [(0, 60, 99), (1, 100, 1), (2, 14, 2)] {
            assert_eq!(alone.run(&vec![byte; len]), code);
        }
        let expected = Counts { verdicts: [0, 1, 1, 0, 0], unknown: 1, bytes: 174 };
        assert_eq!(alone.counts(Counts::TOTALS), expected);
        assert_eq!(alone.counts(1), Counts { bytes: 0, ..expected });
    }
}
