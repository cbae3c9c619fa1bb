//! The passes, each of which takes a function and leaves a better one.
//!
//! To add a pass, write its `run` in a file here and name it in [`PIPELINE`]. Its tests are a text
//! file of the same name in the crate's `filetests` folder.

mod cold_paths;
mod copy_tails;
mod dead_code;
mod direct_map_calls;
mod divisions;
mod drop_effects;
mod fast_loops;
#[cfg(test)]
mod filetests;
mod fold_addresses;
mod fuel;
mod hoist_invariants;
mod implied_tests;
mod inline_checksums;
mod inline_dynptrs;
mod inline_events;
mod inline_locks;
mod inline_lookups;
mod inline_mtu;
mod inline_packet_helpers;
mod inline_redirects;
mod inline_simple_helpers;
mod inline_skb_helpers;
mod inline_updates;
mod merge_blocks;
mod merge_comparisons;
mod merge_loads;
mod merge_stores;
mod narrow;
pub(crate) mod note_keys;
mod number_values;
mod plain_atomics;
mod pointer_tags;
mod promote_stack;
mod redundant_parameters;
mod remember_lookups;
mod selects;
mod simplify;
mod sink;
mod spill_arguments;
mod split_map_choices;
mod split_tests;
mod ssa;
mod tail_calls;
mod thread_jumps;
mod truncate_addresses;
mod watch_truncated;

use super::{Copies, Function};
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
    remember_lookups if Purpose::Run,
    inline_lookups,
    inline_packet_helpers,
    inline_dynptrs,
    inline_checksums,
    inline_events if Purpose::Run | Purpose::RunTruncated,
    inline_mtu if Purpose::Run | Purpose::RunTruncated,
    inline_locks,
    inline_redirects,
    inline_simple_helpers,
    inline_skb_helpers if Purpose::Run,
    inline_updates if Purpose::Run,
    direct_map_calls,
    drop_effects if Purpose::Prefetch(_),
    tail_calls,
    spill_arguments,
    plain_atomics,
    // The stack becomes variables, and the variables become values.
    promote_stack,
    ssa,
    redundant_parameters,
    simplify,
    number_values,
    simplify,
    dead_code,
    merge_blocks,
    thread_jumps,
    simplify,
    pointer_tags,
    redundant_parameters,
    dead_code,
    narrow,
    simplify,
    number_values,
    implied_tests,
    merge_blocks,
    hoist_invariants,
    fuel,
    merge_blocks,
    selects,
    merge_blocks,
    simplify,
    split_tests,
    cold_paths,
    fold_addresses,
    merge_loads,
    dead_code,
    fast_loops,
    merge_blocks,
    simplify,
    // The rest shapes the code for a code generator.
    divisions,
    narrow,
    simplify,
    fold_addresses,
    merge_comparisons,
    merge_stores,
    truncate_addresses,
    number_values,
    dead_code,
    hoist_invariants,
    sink,
    merge_blocks,
    copy_tails,
];

pub(crate) fn optimise(function: &mut Function, context: Context<'_>) {
    for pass in PIPELINE.iter().filter(|pass| (pass.applies)(context.purpose)) {
        (pass.run)(function, context);
    }
}

/// Finishes a pass that has copied blocks.
fn join_copies(function: &mut Function, copies: Copies, context: Context<'_>) {
    if copies.join(function) {
        ssa::run(function, context);
        redundant_parameters::run(function, context);
    }
}
