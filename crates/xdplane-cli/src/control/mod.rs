//! Commands that go to a live `run` or `capture` over its control socket.

mod client;
mod forward;
mod request;
mod wire;

pub use client::find;
pub use forward::forward;
pub use request::{Command, Following, Load, receive};
pub use wire::Reply;
