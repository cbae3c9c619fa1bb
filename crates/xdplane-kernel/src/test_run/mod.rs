//! `BPF_PROG_TEST_RUN`: running a loaded program on packets that reach no interface.

mod batch;
mod place;
mod skb;
mod timer;

pub use batch::{Batch, Run};
pub use skb::{SkbContext, shortest_skb};
pub use timer::{PipelineTimer, Timer};
