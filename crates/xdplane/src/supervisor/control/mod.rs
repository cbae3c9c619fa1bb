//! The control socket, through which other processes send commands to a live run.
//!
//! The supervisor answers `status` itself. The front end defines every other command, as any
//! serializable type, and replies with the output and exit code that it would have had itself.

mod client;
mod protocol;
mod request;
mod socket;

pub use client::Client;
pub use protocol::Reply;
pub use request::Request;
pub use socket::{Connection, Listener, connect};
