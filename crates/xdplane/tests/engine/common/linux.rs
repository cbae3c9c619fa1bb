//! Linux through xdplane's own loader, for what the oracle cannot show: events, maps and time.

use xdplane_kernel::{Loaded, Options, SharedClock};
use xdplane_object::Object;
#[cfg(target_os = "linux")]
use xdplane_testkit::net::Net;

pub fn available() -> Option<()> {
    xdplane_kernel::probe().map_or_else(|error| xdplane_testkit::skip(&error.to_string()), Some)
}

/// Linux with the engine's clock, CPU number and random numbers.
pub fn shared_clock(seed: u64) -> Options {
    Options { shared_clock: Some(SharedClock { seed }), ..Options::default() }
}

/// Loads the program called `test`.
pub fn load(object: &[u8], seed: u64) -> Option<(Object, Loaded)> {
    available()?;
    let object = Object::parse(object).unwrap();
    let loaded = Loaded::new(&object, object.program_index("test").unwrap(), shared_clock(seed));
    Some((object, loaded.unwrap_or_else(|error| panic!("{error}"))))
}

/// Whether the running kernel has a type or a function.
#[cfg(target_os = "linux")]
pub fn has_type(name: &str) -> bool {
    xdplane_kernel::types_with(name).is_some_and(|types| types.find(name).next().is_some())
}

#[cfg(target_os = "linux")]
pub fn is_promiscuous(net: &Net, interface: &str) -> bool {
    !net.host.output(&format!("ip -d link show {interface}")).contains("promiscuity 0")
}

/// Whether it takes off both kinds of VLAN tag. Panics if they differ.
#[cfg(target_os = "linux")]
pub fn strips_tags(net: &Net, interface: &str) -> bool {
    let features = net.host.output(&format!("ethtool -k {interface}"));
    let [tags, service_tags] =
        ["rx-vlan-offload: on", "rx-vlan-stag-hw-parse: on"].map(|it| features.contains(it));
    assert_eq!(tags, service_tags);
    tags
}
