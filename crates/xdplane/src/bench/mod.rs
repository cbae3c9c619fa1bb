//! What `xdplane bench` needs from the inside. It is no part of the API, and may change at any time.

pub use xdplane_vm::bench::{Strategy, TailCalls};

/// Has every socket in a group's tree make the filter call, even if it has no filter.
#[cfg(feature = "bench-slow-path")]
pub fn give_up_fast_path(group: &crate::groups::Group) {
    group.give_up_fast_path();
}
