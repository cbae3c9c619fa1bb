//! Engines in Linux, and comparisons with them.

use xdplane::diff::{Answer, Comparison, Diff};
use xdplane::replay::Input;
use xdplane::{Backend, Engine, EngineBuilder};
use xdplane_io::{Format, Precision, Writer};

/// Skips the test where this process cannot load programs.
pub fn available() -> Option<()> {
    xdplane_kernel::probe().map_or_else(|error| xdplane_testkit::skip(&error.to_string()), Some)
}

/// Both of the engine's backends, and the kernel where it is available.
pub fn all_backends() -> Vec<Backend> {
    super::BACKENDS.into_iter().chain(available().map(|()| Backend::Kernel)).collect()
}

/// A capture of these packets, a millisecond apart.
pub fn input(packets: &[impl AsRef<[u8]>]) -> Input {
    let mut writer =
        Writer::new(Vec::new(), Format::from_path("in.pcap"), Precision::Micro).unwrap();
    for (millis, packet) in (1..).zip(packets.iter().map(AsRef::as_ref)) {
        writer.write(millis * 1_000_000, packet, packet.len() as u32).unwrap();
    }
    Input::from_reader(std::io::Cursor::new(writer.finish().unwrap())).unwrap()
}

/// The builder's engine, then the same in the kernel.
pub fn pair(builder: &EngineBuilder) -> [Engine; 2] {
    [builder.clone(), builder.clone().backend(Backend::Kernel)].map(|side| side.build().unwrap())
}

pub fn compare([left, right]: &mut [Engine; 2], packets: &[impl AsRef<[u8]>]) -> Comparison {
    Diff::new(input(packets)).run(left, right).unwrap()
}

#[track_caller]
pub fn assert_same(comparison: &Comparison) {
    assert_eq!(comparison.answer(), Answer::Same, "{comparison:#?}");
    assert_eq!(comparison.first_fault(), None);
}
