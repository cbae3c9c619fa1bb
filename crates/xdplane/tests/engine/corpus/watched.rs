//! Tracing and counting change nothing, and agree with each other.

use std::collections::BTreeSet;

use xdplane::cover::Coverage;
use xdplane::trace::Tracer;

use crate::common::traffic;

#[test]
fn a_watched_program_does_the_same_and_covers_the_lines_of_its_traces() {
    let (Some(programs), Some(packets)) = (super::programs(), traffic::captured()) else { return };
    let packets: Vec<_> = packets.iter().step_by(packets.len() / 12).collect();
    let mut with_lines = 0;
    for program in programs {
        let [mut plain, mut traced, mut counted] =
            [(); 3].map(|()| program.builder().build().unwrap());
        let (mut coverage, mut lines) = (Coverage::new(), BTreeSet::new());
        let has_lines = coverage.watch(&mut counted).is_ok();
        for (index, packet) in packets.iter().enumerate() {
            let expected = plain.run(packet).unwrap();
            let trace =
                Tracer::new().instructions(index % 2 == 0).run(&mut traced, packet).unwrap();
            assert_eq!(
                [&trace.outcome, &counted.run(packet).unwrap()],
                [&expected; 2],
                "{}",
                program.name
            );
            assert_eq!(trace.changes.is_empty(), expected.data() == &packet[..]);
            lines.extend(
                trace.steps.into_iter().filter_map(|step| step.source).map(|at| (at.file, at.line)),
            );
        }
        coverage.collect(&mut counted);
        let mut covered = BTreeSet::new();
        for file in coverage.files(&[]) {
            let ran = file.lines.iter().filter(|line| line.runs > Some(0));
            covered.extend(ran.map(|line| (file.name.clone(), line.number)));
        }
        assert_eq!(covered, lines, "{} in {:?}", program.name, program.path);
        with_lines += usize::from(has_lines);
    }
    assert!(with_lines >= 80);
}
