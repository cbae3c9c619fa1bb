//! What a program's own loader would do: tail calls, sizes, the kernel's types and options.

mod kernel_types;
mod other_types;
mod pointers;
mod second_programs;
mod sizes;
mod tail_calls;

use xdplane::{EngineBuilder, Verdict};

use crate::common::kernel::all_backends;
use crate::common::packet;

/// Runs one packet on every backend, the kernel's too.
#[track_caller]
fn assert_verdict(builder: &EngineBuilder, expected: Verdict) {
    for backend in all_backends() {
        let mut engine = builder.clone().backend(backend).build().unwrap();
        assert_eq!(engine.run(packet(&[])).unwrap().verdict(), expected, "{backend}");
    }
}
