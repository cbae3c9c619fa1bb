//! `BPF_PROG_TEST_RUN`: running a loaded program on packets that reach no interface.

mod batch;
mod timer;

pub use batch::{Batch, Run};
pub use timer::Timer;
