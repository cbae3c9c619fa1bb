//! The passes, each of which takes a function and leaves a better one.
//!
//! To add a pass, write its `run` in a file here and name it in [`PIPELINE`]. Its tests are a text
//! file of the same name in the crate's `filetests` folder.

mod cold_paths;
mod dead_code;
mod direct_map_calls;
mod drop_effects;
mod empty_blocks;
#[cfg(test)]
mod filetests;
mod fold_addresses;
mod inline_checksums;
mod inline_events;
mod inline_locks;
mod inline_lookups;
mod inline_mtu;
mod inline_packet_helpers;
mod inline_redirects;
mod inline_simple_helpers;
mod inline_updates;
mod merge_stores;
mod narrow_addresses;
pub(crate) mod note_keys;
mod plain_atomics;
mod pointer_tags;
mod promote_stack;
mod redundant_parameters;
mod simplify;
mod spill_arguments;
mod split_map_choices;
mod ssa;
mod tail_calls;
mod thread_jumps;
mod watch_truncated;

use super::Function;
use crate::runtime::Resources;

/// What a function is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose<'a> {
    /// To run packets.
    Run,
    /// To run packets of which a capture has saved only the start.
    RunTruncated,
    /// To run ahead of a batch, and note the keys that it will look up in these maps.
    Prefetch(&'a [u32]),
}

/// What a pass may know besides its function.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub resources: &'a Resources,
    pub purpose: Purpose<'a>,
}

struct Pass {
    #[cfg_attr(not(test), expect(dead_code, reason = "it names the file of the pass's tests"))]
    name: &'static str,
    run: fn(&mut Function, Context<'_>),
    applies: fn(Purpose<'_>) -> bool,
}

macro_rules! pipeline {
    ($($pass:ident $(if $purpose:pat)?,)*) => {
        &[$(Pass {
            name: stringify!($pass),
            run: $pass::run,
            applies: |_purpose| true $(&& matches!(_purpose, $purpose))?,
        }),*]
    };
}

const PIPELINE: &[Pass] = pipeline![
    watch_truncated if Purpose::RunTruncated,
    split_map_choices,
    note_keys if Purpose::Prefetch(_),
    // Calls of helpers become inline code where the facts allow.
    inline_lookups,
    inline_packet_helpers,
    inline_checksums,
    inline_events if Purpose::Run | Purpose::RunTruncated,
    inline_mtu if Purpose::Run | Purpose::RunTruncated,
    inline_locks,
    inline_redirects,
    inline_simple_helpers,
    inline_updates if Purpose::Run,
    direct_map_calls,
    drop_effects if Purpose::Prefetch(_),
    tail_calls,
    spill_arguments,
    plain_atomics,
    thread_jumps,
    // The stack becomes variables, and the variables become values.
    promote_stack,
    ssa,
    redundant_parameters,
    simplify,
    pointer_tags,
    redundant_parameters,
    simplify,
    fold_addresses,
    merge_stores,
    dead_code,
    narrow_addresses,
    cold_paths,
    empty_blocks,
];

pub(crate) fn optimise(function: &mut Function, context: Context<'_>) {
    for pass in PIPELINE.iter().filter(|pass| (pass.applies)(context.purpose)) {
        (pass.run)(function, context);
    }
}
