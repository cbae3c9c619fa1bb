//! Linux through xdplane's own loader, for what the oracle cannot show: events, maps and time.

use xdplane_kernel::{Loaded, Options, SharedClock};
use xdplane_object::Object;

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
