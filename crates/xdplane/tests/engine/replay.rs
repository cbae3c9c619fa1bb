//! The parts of `replay` that only a library user reaches. The command's tests cover the rest.

use std::io::{self, Cursor};
use std::ops::ControlFlow;
use std::time::Duration;

use xdplane::replay::{CaptureWriter, Input, Replay, Traffic};
use xdplane::{Engine, ErrorKind, Object, Verdict};

fn engine(workers: usize) -> Engine {
    Engine::builder(&Object::builtin("pass").unwrap()).workers(workers).build().unwrap()
}

fn generated(packets: u64) -> Input {
    Input::generate(&Traffic::new().size("64"), packets).unwrap()
}

#[test]
fn a_written_capture_replays_from_memory_once() {
    let folder = tempfile::tempdir().unwrap();
    let (path, input, mut engine) = (folder.path().join("out.pcapng"), generated(3), engine(1));
    let mut writer = CaptureWriter::create(&path, &input).unwrap();
    Replay::new(input).on_packet(|packet| writer.write(packet)).run(&mut engine).unwrap();
    writer.finish().unwrap();

    let from_memory = || Input::from_reader(Cursor::new(std::fs::read(&path).unwrap())).unwrap();
    let mut seen = Vec::new();
    let replay = Replay::new(from_memory()).on_packet(|packet| {
        seen.push((packet.number(), packet.timestamp().subsec_micros(), packet.original_len()));
        Ok(())
    });
    assert_eq!(replay.run(&mut engine).unwrap().verdict(Verdict::Pass), 3);
    assert_eq!(seen, [(1, 0, 64), (2, 1, 64), (3, 2, 64)]);
    assert_eq!(from_memory().repeat(2).err().unwrap().kind(), ErrorKind::BadArgument);
}

#[test]
fn an_error_from_on_packet_ends_the_replay_and_keeps_the_report() {
    for workers in [1, 3] {
        let mut last = 0;
        let replay = Replay::new(generated(u64::MAX)).on_packet(|packet| {
            last = packet.number();
            if last < 5000 { Ok(()) } else { Err(io::Error::other("enough")) }
        });
        let (report, error) = replay.run(&mut engine(workers)).unwrap_err().into_parts();
        assert_eq!((last, error.to_string().as_str()), (5000, "enough"));
        assert!(report.packets() >= 5000);
    }
}

#[test]
fn on_progress_can_end_the_replay() {
    for workers in [1, 3] {
        let replay = Replay::new(generated(u64::MAX)).duration(Duration::MAX);
        let replay = replay.on_progress(|report| {
            assert!(report.fraction_done().is_some_and(|fraction| fraction < 0.5));
            if report.packets() > 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let report = replay.run(&mut engine(workers)).unwrap();
        assert_eq!(report.bytes(), report.packets() * 64);
    }
}
