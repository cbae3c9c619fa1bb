//! tcpdump expressions, compared with tcpdump itself.

mod older_kernels;
mod random;
mod rules;
mod socket_buffers;

use std::io::Cursor;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use xdplane::replay::{Input, Replay};
use xdplane::{Backend, Engine, Expression, Object, Verdict};
use xdplane_io::{CHUNK_LEN, Format, Precision, Reader, Record, Source, Writer};
use xdplane_object::chain::Generated;
use xdplane_object::{Insn, ProgramKind};
use xdplane_testkit::{seeds, shared, tool};

use crate::common::{builtin, kernel};

const WRITTEN: &str = include_str!("written.txt");

/// libpcap comes with tcpdump.
fn compiled(text: &str) -> Option<Expression> {
    tool("tcpdump").map(|_| Expression::new(text).unwrap())
}

/// An XDP or tc program that consists of these instructions.
fn object_of(insns: Vec<Insn>, is_tc: bool) -> xdplane_object::Object {
    let (name, lines, origins) = ("test", &[String::new()], &[(0, 0)]);
    let generated = Generated { name, frags: false, insns, file: name, lines, origins };
    let mut object = xdplane_object::Object::from(generated);
    if is_tc {
        object.programs[0].kind = ProgramKind::TC;
    }
    object
}

fn captures() -> Option<Vec<PathBuf>> {
    let entries = std::fs::read_dir(shared("captures")?).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|end| end == "pcap" || end == "pcapng"));
    paths.sort();
    Some(paths)
}

fn read(mut reader: Reader) -> Vec<(Record, Vec<u8>)> {
    let (mut buffer, mut records, mut all) = (vec![0; CHUNK_LEN], Vec::new(), Vec::new());
    while reader.next_chunk(&mut buffer, &mut records).unwrap() {
        all.extend(records.iter().map(|record| (*record, buffer[record.range()].to_vec())));
    }
    all
}

/// The packets that tcpdump writes, unless it fails.
fn tcpdump(capture: &Path, text: &str) -> Option<Vec<(Record, Vec<u8>)>> {
    let mut command = tool("tcpdump")?;
    let output = command.args(["--nano", "-w", "-", "-r"]).arg(capture).args(["--", text]).output();
    let output = output.ok().filter(|output| output.status.success())?;
    Some(read(Reader::new(Cursor::new(output.stdout)).unwrap()))
}

/// The frames of all the shared captures, and shorter versions of some. The longest come last.
fn frames() -> Option<Vec<Vec<u8>>> {
    let all = captures()?.into_iter().flat_map(|path| read(Reader::open(path).unwrap()));
    let mut frames: Vec<_> = all.map(|(_, frame)| frame).filter(|it| !it.is_empty()).collect();
    frames.extend([0, 1, 2, 9, 32].map(random::with_extension_headers));
    let mut rng = Rng::with_seed(1);
    for _ in 0..300 {
        let whole = &frames[rng.usize(..frames.len())];
        frames.push(whole[..rng.usize(14..=whole.len().min(80))].to_vec());
    }
    frames.sort_by_key(Vec::len);
    Some(frames)
}

#[test]
fn three_hundred_expressions_match_what_tcpdump_matches() {
    /// The longest frame of a test run.
    const IN_KERNEL: usize = 73_152;
    let Some(frames) = tool("tcpdump").and_then(|_| frames()) else { return };
    let mut writer = Writer::new(Vec::new(), Format::PCAP, Precision::Nano).unwrap();
    for (index, frame) in (0..).zip(&frames) {
        writer.write(index, frame, frame.len() as u32).unwrap();
    }
    let capture = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&capture, writer.finish().unwrap()).unwrap();

    let random = seeds(0..280).map(|seed| random::expression(&mut Rng::with_seed(seed), 2));
    let backends = [Backend::Jit].into_iter().chain(kernel::available().map(|()| Backend::Kernel));
    let (mut compared, mut selective) = (0, 0);
    for text in WRITTEN.lines().map(String::from).chain(random) {
        let (expected, expression) = match (tcpdump(capture.path(), &text), Expression::new(&text))
        {
            (Some(expected), Ok(expression)) => (expected, expression),
            (None, Err(_)) if !WRITTEN.contains(&text) => continue,
            (theirs, ours) => panic!("{text}: tcpdump ran: {}; {ours:?}", theirs.is_some()),
        };
        let mut matches = vec![false; frames.len()];
        expected.iter().for_each(|(record, _)| matches[record.timestamp as usize] = true);
        let check = |place: &str, found: Vec<bool>, matches: &[bool]| {
            let wrong = found.iter().zip(matches).position(|(ours, theirs)| ours != theirs);
            assert_eq!(wrong.map(|at| hex::encode(&frames[at])), None, "{text} in {place}");
        };
        check(
            "user space",
            frames.iter().map(|frame| expression.matches(frame)).collect(),
            &matches,
        );
        // Linux lets no XDP program read further into the one frame of BIG TCP.
        for (frame, matches) in frames.iter().zip(&mut matches).filter(|it| it.0.len() > 0xffff) {
            *matches &= expression.matches_truncated(&frame[..0xffff], frame.len() as u32);
        }
        let builder = Engine::builder(&Object::dropping(&expression).unwrap());
        for backend in backends.clone() {
            let fits = |frame: &Vec<u8>| backend != Backend::Kernel || frame.len() <= IN_KERNEL;
            let engine = builder.clone().backend(backend).build();
            let mut engine = engine.unwrap_or_else(|error| panic!("{text}: {error}"));
            let outcomes = engine.run_batch(&frames[..frames.partition_point(fits)]).unwrap();
            let dropped = |outcome: &xdplane::Outcome| match outcome.verdict() {
                verdict @ (Verdict::Drop | Verdict::Pass) => verdict == Verdict::Drop,
                _ => panic!("{text}: {outcome:?}"),
            };
            check(&backend.to_string(), outcomes.iter().map(dropped).collect(), &matches);
        }
        compared += 1;
        selective += usize::from((1..frames.len()).contains(&expected.len()));
    }
    assert!(compared >= 300 && selective >= 200, "{compared} compared, {selective} selective");
}

fn filtered(input: Input, text: &str) -> xdplane::Result<Vec<Vec<u8>>> {
    let mut frames = Vec::new();
    let replay = Replay::new(input.both_directions().filter(text)?).on_batch(|batch| {
        frames.extend(batch.packets().map(|packet| packet.data().to_vec()));
        Ok(())
    });
    replay.run(&mut builtin("pass").build()?).map_err(|cut| cut.into_parts().1)?;
    Ok(frames)
}

#[test]
fn a_filter_sees_each_link_type_and_each_truncated_packet_as_tcpdump_does() {
    let Some(captures) = tool("tcpdump").and_then(|_| captures()) else { return };
    let mut compared = 0;
    for capture in &captures {
        for text in ["ip6 or port 53", "len > 100 and link[97] != 1", "inbound"] {
            let Some(expected) = tcpdump(capture, text) else { continue };
            let expected: Vec<_> = expected.into_iter().map(|(_, frame)| frame).collect();
            let found = filtered(Input::open(capture).unwrap(), text);
            assert!(found.unwrap() == expected, "{text} in {}", capture.display());
            compared += 1;
        }
    }
    assert!(compared > 40, "{compared}");
}

#[test]
fn a_filter_that_a_link_type_lacks_sees_the_frame_or_fails() {
    let Some(folder) = tool("tcpdump").and_then(|_| shared("captures")) else { return };
    let open = |name| Input::open(folder.join(name)).unwrap();
    let all = filtered(open("raw_ip.pcap"), "").unwrap();
    assert_eq!(filtered(open("raw_ip.pcap"), "ether src 2:0:0:0:0:1").unwrap(), all);
    let error = filtered(open("vxlan.pcap"), "inbound").unwrap_err().to_string();
    assert!(error.contains("the filter means nothing for link type 1"), "{error}");
}
