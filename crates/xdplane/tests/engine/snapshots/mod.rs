//! An engine that starts from a snapshot goes on as the one that it was taken of.

use std::time::{Duration, SystemTime};

use xdplane::{Backend, Engine, EngineBuilder, ErrorKind, Outcome, Snapshot, Verdict};

use crate::common::{
    assert_says, builder, builtin, compile, engines, linux, packet, run_on_both, words,
};

const EVERY_MAP: &str = include_str!("every_map.c");
/// [`filled`] after [`packets`], as the release that introduced the format wrote it.
const FORMAT_1: &[u8] = include_bytes!("format-1.xdp");

fn every_map(source: &str) -> Option<EngineBuilder> {
    Some(builder(&compile(source)?).program("every_map"))
}

fn filled(program: EngineBuilder) -> Engine {
    let mut engine = program.set("step", 3).map_size("table", 9).build().unwrap();
    engine.insert_program("jumps", 1, "reflect").unwrap();
    engine.insert_inner_map("tenants", 7_u32.to_ne_bytes()).unwrap();
    engine
}

fn packets() -> Vec<Vec<u8>> {
    Vec::from_iter([0, 1, 1, 2].map(|key| packet(&[key; 12])))
}

fn taken(mut engine: Engine) -> Snapshot {
    engine.run_batch(packets()).unwrap();
    Snapshot::from_bytes("old.xdp", Snapshot::of_engine(&engine).unwrap().bytes().into()).unwrap()
}

fn shown(outcomes: &[Outcome]) -> Vec<(Verdict, Vec<u64>)> {
    outcomes.iter().map(|outcome| (outcome.verdict(), words(outcome.data()))).collect()
}

#[test]
fn every_kind_of_map_goes_on_where_it_was() {
    let Some(program) = every_map(EVERY_MAP) else { return };
    let whole = filled(program.clone()).run_batch([packets(), packets()].concat()).unwrap();
    let snapshot = taken(filled(program));
    assert!(snapshot.gaps().is_empty() && snapshot.changed_maps().is_empty());
    let resumed = snapshot.builder().unwrap();
    assert_eq!(shown(&run_on_both(&resumed, &packets())), shown(&whole[4..]));
    assert_eq!(resumed.build().unwrap().map("table").unwrap().max_entries(), 9);
}

#[test]
fn a_snapshot_of_a_snapshots_engine_has_the_same_state() {
    let Some(program) = every_map(EVERY_MAP) else { return };
    let whole =
        filled(program.clone()).run_batch([packets(), packets(), packets()].concat()).unwrap();
    let second = taken(taken(filled(program)).builder().unwrap().build().unwrap());
    assert_eq!(shown(&run_on_both(&second.builder().unwrap(), &packets())), shown(&whole[8..]));
}

#[test]
fn a_file_in_format_1_is_read() {
    let snapshot = Snapshot::from_bytes("format-1.xdp", FORMAT_1.into()).unwrap();
    assert_eq!(Vec::from_iter(snapshot.programs()), ["every_map"]);
    let outcomes = run_on_both(&snapshot.builder().unwrap(), &[packet(&[1; 12])]);
    assert_eq!(shown(&outcomes), [(Verdict::Tx, vec![1, 9, 9, 9, 9, 9, 9, 9, 5, 0, 1, 1])]);
}

#[test]
fn the_kernel_takes_and_gives_all_that_it_can_show() {
    let (Some(program), Some(())) = (every_map(EVERY_MAP), linux::available()) else { return };
    let mut in_kernel =
        taken(filled(program)).builder().unwrap().backend(Backend::Kernel).build().unwrap();
    assert_says(in_kernel.notes().join("\n"), &["old.xdp: map `met`: it starts empty"]);
    in_kernel.run(packet(&[1; 12])).unwrap();
    let back = Snapshot::of_engine(&in_kernel).unwrap();
    assert_says(back.gaps().join("\n"), &["map `met` is saved empty"]);
    let mut engine = back.builder().unwrap().build().unwrap();
    let outcome = engine.run(packet(&[1; 12])).unwrap();
    let found = words(outcome.data());
    assert_eq!(
        (outcome.verdict(), &found[1..4], &found[6..9]),
        (Verdict::Tx, &[12; 3][..], &[12, 12, 6][..])
    );
    for name in ["own", "own_table"] {
        assert_eq!(engine.map(name).unwrap().sum(1_u32.to_ne_bytes()).unwrap(), Some(12));
    }
}

#[test]
fn another_program_gets_the_state_as_in_a_replacement() {
    let Some(program) = every_map(EVERY_MAP) else { return };
    let snapshot = taken(filled(program));
    let table = |new: EngineBuilder| {
        let outcome = new.starting_from(&snapshot).build()?.run(packet(&[1; 12]))?;
        Ok::<_, xdplane::Error>((outcome.verdict(), words(outcome.data())[1]))
    };
    let larger = every_map(&EVERY_MAP.replace("__u64, 4096", "__u64, 8192")).unwrap();
    assert_eq!(table(larger.clone()).unwrap(), (Verdict::Tx, 9));
    assert_eq!(table(larger.set("step", 1)).unwrap(), (Verdict::Tx, 7));
    assert_eq!(table(builtin("pass")).unwrap().0, Verdict::Pass);

    let changed = every_map(&EVERY_MAP.replace("__u64 packets", "__u64 bytes")).unwrap();
    assert_says(table(changed.clone()).unwrap_err(), &["`table`", "`value.packets` is gone"]);
    assert_eq!(table(changed.fresh_map("table")).unwrap().1, 3);

    let overridden = snapshot.builder().unwrap().set("step", 10);
    assert_eq!(words(run_on_both(&overridden, &[packet(&[1; 12])])[0].data())[1], 16);
}

#[test]
fn a_chain_keeps_its_order_and_its_added_programs() {
    let chain =
        builtin("pass").priority(9).then(builtin("count").priority(3).chain_on([Verdict::Drop]));
    let running = builtin("pass").in_front().replacing(&chain.build().unwrap()).build().unwrap();
    let names = |engine: &Engine| {
        Vec::from_iter(
            engine.stages().unwrap().iter().map(|it| (it.object().to_owned(), it.priority())),
        )
    };
    let snapshot = Snapshot::of_engine(&running).unwrap();
    for mut engine in engines(&snapshot.builder().unwrap()) {
        assert_eq!(names(&engine), names(&running));
        assert_eq!(engine.run([0; 60]).unwrap().verdict(), Verdict::Pass);
    }
    let replaced = builtin("drop").starting_from(&snapshot).build().unwrap();
    assert_eq!(Vec::from_iter(names(&replaced).into_iter().map(|it| it.0)), ["pass", "drop"]);
    assert_eq!(names(&builtin("drop").then(snapshot.builder().unwrap()).build().unwrap()).len(), 4);
}

#[test]
fn the_clock_goes_on_from_the_snapshot() {
    let source = r#"SEC("xdp") int test(struct xdp_md *ctx) {
        PACKET(__u64, words, 1); words[0] = bpf_ktime_get_ns(); return XDP_PASS; }"#;
    let Some(object) = compile(source) else { return };
    let mut engine = builder(&object).build().unwrap();
    engine.set_boot_time(SystemTime::UNIX_EPOCH + Duration::from_secs(1000)).unwrap();
    engine.workers()[0].set_time(Duration::from_secs(1007));
    let snapshot = Snapshot::of_engine(&engine).unwrap();
    assert_eq!(snapshot.time(), SystemTime::UNIX_EPOCH + Duration::from_secs(1007));
    let outcomes = run_on_both(&snapshot.builder().unwrap(), &[packet(&[])]);
    assert_eq!(words(outcomes[0].data())[0], 7_000_000_000);
}

#[test]
fn a_bad_file_is_told_from_a_newer_one() {
    let error = |edit: &dyn Fn(&mut Vec<u8>)| {
        let mut bytes = FORMAT_1.to_vec();
        edit(&mut bytes);
        let error = Snapshot::from_bytes("prod.xdp", bytes).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadFile);
        error
    };
    assert_says(error(&|bytes| bytes[0] = 0), &["prod.xdp: ", "not a snapshot"]);
    assert_says(error(&|bytes| bytes[8] = 2), &["format 2"]);
    assert_says(error(&|bytes| *bytes.last_mut().unwrap() ^= 1), &["damaged"]);
    assert_says(error(&|bytes| bytes.truncate(999)), &["cut short"]);
    (0..FORMAT_1.len()).step_by(97).for_each(|len| _ = error(&|bytes| bytes.truncate(len)));
}
