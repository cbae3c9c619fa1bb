//! Builds and loads small programs.

use xdplane_kernel::{Error, Loaded, Map, Options, SharedClock};
use xdplane_object::Object;

const PRELUDE: &str = r#"#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#define MAP(name, kind, key_type, value_type, size) struct { \
    __uint(type, BPF_MAP_TYPE_##kind); __type(key, key_type); __type(value, value_type); \
    __uint(max_entries, size); } name SEC(".maps")
char _license[] SEC("license") = "GPL";
"#;

/// The number that the compiler gives to a line of a fixture.
pub fn line(number: u32) -> u32 {
    PRELUDE.lines().count() as u32 + number
}

pub const PACKET: [u8; 60] = [0; 60];
pub const PASS: &str = r#"SEC("xdp") int run(struct xdp_md *ctx) { return XDP_PASS; }"#;

pub fn kernel() -> Option<()> {
    xdplane_kernel::probe().map_or_else(|error| xdplane_testkit::skip(&error.to_string()), Some)
}

/// Compiles C that has the usual headers, if there is a kernel to load it into.
pub fn build(source: &str, flags: &[&str]) -> Option<Object> {
    kernel()?;
    Some(Object::parse(&xdplane_testkit::compile(&format!("{PRELUDE}{source}"), flags)?).unwrap())
}

/// Loads the program called `run`.
pub fn try_load(object: &Object, options: Options) -> Result<Loaded, Error> {
    Loaded::new(object, object.program_index("run").unwrap(), options)
}

pub fn shared_clock(seed: u64) -> Options {
    Options { shared_clock: Some(SharedClock { seed }), ..Options::default() }
}

/// The highest CPU that this thread may use, which is not the default where there are several.
pub fn last_cpu() -> Option<usize> {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    (0..rustix::thread::CpuSet::MAX_CPU).rfind(|&cpu| allowed.is_set(cpu))
}

pub struct Fixture {
    pub object: Object,
    pub loaded: Loaded,
}

impl Fixture {
    pub fn new(source: &str) -> Option<Fixture> {
        Fixture::with(source, Options::default())
    }

    pub fn with(source: &str, options: Options) -> Option<Fixture> {
        Some(Fixture::of(build(source, &[])?, options))
    }

    pub fn of(object: Object, options: Options) -> Fixture {
        let loaded = try_load(&object, options).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(loaded.notes(), [""; 0]);
        Fixture { object, loaded }
    }

    pub fn index(&self, map: &str) -> usize {
        self.object.map_index(map).unwrap()
    }

    pub fn map(&self, name: &str) -> Map {
        self.loaded.map(self.index(name)).unwrap().clone()
    }

    /// The return code for a packet of zeros.
    pub fn code(&mut self) -> u32 {
        self.loaded.batch().unwrap().run(&PACKET, 0).unwrap().code
    }
}

pub fn word(number: u32) -> [u8; 4] {
    number.to_ne_bytes()
}

#[track_caller]
pub fn assert_says(message: impl ToString, expected: &str) {
    let message = message.to_string();
    assert!(message.contains(expected), "`{expected}` is not in: {message}");
}
