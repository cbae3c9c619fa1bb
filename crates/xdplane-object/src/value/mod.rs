//! C values by their BTF types: one [`Layout`] reads text, shows text and JSON, adds up per-CPU
//! copies, and is compared with another. docs/reference/map-text.md describes the text.
//!
//! ```
//! use xdplane_object::value::Layout;
//!
//! let layout = Layout::new(None, None, 2, "port");
//! assert_eq!(layout.parse("htons(80)"), Ok(vec![0, 80]));
//! ```

mod align;
pub mod bpftool;
mod compare;
mod copies;
mod describe;
pub mod digits;
mod family;
mod infer;
mod integer;
mod names;
mod order;
mod output;
mod part;
pub mod prefix;
mod printer;
pub mod read;
mod scalar;
pub mod shape;
pub mod show;
mod suggest;
mod text;
pub mod words;

pub use align::{Alignment, Common};
pub use compare::change;
pub use integer::{Encoding, encode_integer};
pub use order::Order;
pub use part::{Part, join, no_field};
pub use shape::{Form, Layout, Member, Role, Shape};
pub use show::short_hex;
pub use suggest::{list, nearest};
pub use text::{address, hex, separated_hex};

use crate::btf::{Btf, TypeId};

/// What is wrong with some text. The caller says where it was.
pub type Problem = String;

/// Writes `text` as a value of a type at the start of `out`.
pub fn encode(btf: &Btf, type_id: TypeId, text: &str, out: &mut [u8]) -> Result<(), Problem> {
    let layout = Layout::of_type(btf, type_id, "");
    let out = out.get_mut(..layout.size()).ok_or("its type is larger than its bytes")?;
    layout.part(layout.whole(), text, out)
}
