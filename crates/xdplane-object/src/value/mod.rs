//! Turns text into the bytes of a C value.
//!
//! | Type | Text |
//! |---|---|
//! | Integer | `42`, `-1`, `0xff`, `0b101`, `0o17`, `1_000`, `'a'`, `true`; refused if out of range |
//! | `__be16`, `__be32`, `__be64` | The same, stored in network order |
//! | Anything of 4, 6 or 16 bytes | `192.0.2.1`, `02:00:00:00:00:01`, `2001:db8::1`, in network order |
//! | `bool` | `true`, `false`, `yes`, `no`, `on`, `off`, `1`, `0` |
//! | Enumeration | A name, or a number |
//! | `float`, `double` | `0.5` |
//! | `char` array | `eth0`, or `"eth0"` |
//! | Byte array | `deadbeef`, `0xdeadbeef`, `de:ad:be:ef`, an address, `"text"`, or a list |
//! | Array | `80,443` or `[80, 443]` |
//! | Structure, union | `{port=80, peer.mac=02:00:00:00:00:01}`, or `0x` and all its bytes |
//!
//! Elements and members that the text leaves out become zero.

#![allow(missing_docs)]

pub mod copies;
pub mod decode;
mod describe;
mod encode;
pub mod fields;
mod infer;
mod integer;
mod order;
mod place;
pub mod prefix;
pub mod read;
pub mod scalar;
pub mod shape;
pub mod show;
mod suggest;
mod text;
pub mod words;

pub use encode::{encode, encode_at, encode_integer, encode_untyped};
pub use order::Order;
pub use place::Place;
pub use shape::{Form, Layout, Member, Part, Role, Shape};
pub use suggest::{list, nearest};
pub use text::{address, hex, separated_hex};

/// What is wrong with some text. The caller says where it was.
pub type Problem = String;

/// Why some text does not suit a type. The caller says whose value it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ValueError(pub String);

/// Returns a [`ValueError`], formatted as by `format!`.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::value::ValueError(format!($($message)*))) };
}
use refuse;
