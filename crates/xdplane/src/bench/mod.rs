//! What `xdplane bench` needs from the inside. It is no part of the API, and may change at any time.

pub use xdplane_vm::bench::{Strategy, TailCalls};
