//! Third-party cgroup programs on public captures. docs/reference/corpus.md lists the exceptions.

use xdplane::diff::Answer;
use xdplane::{Engine, Object, Outcome, Verdict};

use crate::common::{BACKENDS, assert_says, kernel, refusal, traffic};

#[test]
fn every_filter_does_the_same_in_linux_or_is_refused_by_name() {
    let (Some(folder), Some(index), Some(mut packets), Some(())) = (
        xdplane_testkit::corpus(""),
        xdplane_testkit::shared("corpus/programs.tsv"),
        traffic::captured_up_to(traffic::TEST_RUN),
        kernel::available(),
    ) else {
        return;
    };
    packets.extend(super::assorted());
    let index = std::fs::read_to_string(index).unwrap();
    let rows = index.lines().map(|row| row.split('\t').collect::<Vec<_>>());
    let mut same = 0;
    for row in rows.filter(|row| row[2] == "cgroup_skb") {
        let name = format!("{}:{}", row[0].rsplit('/').next().unwrap(), row[1]);
        let builder = Engine::builder(&Object::open(folder.join(row[0])).unwrap()).program(row[1]);
        if name == "map_ptr_kern.o:cg_skb" {
            assert_says(refusal(&builder), &["map_ptr_kern.c:", "stack_trace"]);
            continue;
        }
        if name == "test_global_func16.o:global_func16" {
            let found = kernel::compare(&mut kernel::pair(&builder), &packets);
            assert_says(
                format!("{:?}", found.first_fault()),
                &["test_global_func16.c", "never written"],
            );
            continue;
        }
        let outcomes = builder.clone().build().unwrap().run_batch(&packets).unwrap();
        assert_eq!(outcomes.iter().flat_map(Outcome::unknowns).next(), None, "{name}");
        for backend in BACKENDS {
            let found =
                kernel::compare(&mut kernel::pair(&builder.clone().backend(backend)), &packets);
            assert_eq!((found.answer(), found.faults()), (Answer::Same, 0), "{name}: {found:#?}");
            assert!(found.verdict(Verdict::Pass) + found.verdict(Verdict::Drop) > 100);
        }
        same += 1;
    }
    assert_eq!(same, 24);
}

/// They let loopback's packets by, which is where replayed ones arrive, unless told otherwise.
#[test]
fn the_bandwidth_managers_limit_and_mark_as_in_linux() {
    let Some(()) = kernel::available() else { return };
    let mut packet = super::ipv4(6, &[0; 60_000]);
    let plain = packet.clone();
    packet[15] = 2;
    let packets = [packet, plain, super::ipv4(17, &[0; 60_000])];
    let packets: Vec<_> = packets.iter().cycle().take(200).collect();
    for name in ["samples/hbm_out_kern.o", "samples/hbm_edt_kern.o"] {
        let Some(path) = xdplane_testkit::corpus(name) else { return };
        let mut pair = kernel::pair(&Engine::builder(&Object::open(path).unwrap()));
        for engine in &pair {
            let stats = engine.map("queue_stats").unwrap();
            stats
                .insert([0; 4], stats.parse_value("{rate=50, stats=1, loopback=1}").unwrap())
                .unwrap();
        }
        let found = kernel::compare(&mut pair, &packets);
        kernel::assert_same(&found);
        assert!(
            found.verdict(Verdict::Pass) > 0 && found.verdict(Verdict::Drop) > 0,
            "{name}: {found:?}"
        );
    }
}
