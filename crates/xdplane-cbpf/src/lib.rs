//! tcpdump expressions, as classic BPF and as eBPF.
//!
//! libpcap defines the language, so it does the compiling, and is loaded only when the first
//! expression needs it. The resulting [`Program`] is plain data. It can be stored, run on bytes, or
//! [translated](Program::translate) into an eBPF function with the same meaning.
//!
//! ```no_run
//! use xdplane_cbpf::{Context, Program};
//!
//! let arp = Program::compile("arp")?;
//! assert!(!arp.matches(&[0; 60], 60));
//! let function = arp.translate(Context::Xdp { frags: false })?.insns;
//! # Ok::<(), xdplane_cbpf::Error>(())
//! ```

mod classic;
mod error;
mod interpreter;
#[expect(unsafe_code)]
mod libpcap;
mod loops;
mod names;
mod program;
mod translate;

pub use classic::Instruction;
pub use error::Error;
pub use libpcap::LinkType;
pub use loops::MAX_ROUNDS;
pub use program::Program;
pub use translate::{Context, Translation};
