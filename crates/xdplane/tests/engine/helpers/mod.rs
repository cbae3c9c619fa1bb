//! Each helper and kernel function, called from C.

mod checksum;
mod containers;
mod dispatcher;
mod dynptrs;
mod events;
mod linking;
mod locks;
mod loops;
mod packet;
mod print;
mod redirect;
mod rx_metadata;
mod strings;
mod syn_cookies;
mod system;
mod table;
mod tail_calls;
mod timers;
mod user_rings;

use xdplane::{EngineBuilder, Outcome};
use xdplane_abi::Errno;

use crate::common::{
    assert_linux_agrees, assert_says, builder, column, compile, marked_line, packet, run_on_both,
};

const ENOENT: i64 = Errno::ENOENT.negated() as i64;
const E2BIG: i64 = Errno::E2BIG.negated() as i64;
const EAGAIN: i64 = Errno::EAGAIN.negated() as i64;
const EACCES: i64 = Errno::EACCES.negated() as i64;
const EFAULT: i64 = Errno::EFAULT.negated() as i64;
const EEXIST: i64 = Errno::EEXIST.negated() as i64;
const EINVAL: i64 = Errno::EINVAL.negated() as i64;
const ENOSPC: i64 = Errno::ENOSPC.negated() as i64;
const ERANGE: i64 = Errno::ERANGE.negated() as i64;
const EOPNOTSUPP: i64 = Errno::EOPNOTSUPP.negated() as i64;

/// A program around `body`, which finds the packet's first numbers in `a`, `b` and `c`. What it
/// returns replaces the first of them.
struct Probe {
    source: String,
    object: Vec<u8>,
}

/// Arguments, and the result that they must give.
type Case<const N: usize> = ([i64; N], i64);

impl Probe {
    fn new(declarations: &str, body: &str) -> Option<Self> {
        Self::in_section("xdp", declarations, body)
    }

    fn for_fragments(body: &str) -> Option<Self> {
        Self::in_section("xdp.frags", "", body)
    }

    fn in_section(section: &str, declarations: &str, body: &str) -> Option<Self> {
        let source = format!(
            r#"{declarations}
            static __always_inline long probe(struct xdp_md *ctx, long a, long b, long c) {{
                {body}
            }}
            SEC("{section}") int test(struct xdp_md *ctx) {{
                PACKET(long, arguments, 3);
                long result = probe(ctx, arguments[0], arguments[1], arguments[2]);
                bpf_xdp_store_bytes(ctx, 0, &result, sizeof(result));
                return XDP_PASS;
            }}"#
        );
        Some(Self { object: compile(&source)?, source })
    }

    fn builder(&self) -> EngineBuilder {
        builder(&self.object).program("test")
    }

    /// Runs the cases in order, on both backends and in Linux.
    #[track_caller]
    fn check<const N: usize>(&self, cases: &[Case<N>]) -> Vec<Outcome> {
        self.check_sized(64, cases)
    }

    #[track_caller]
    fn check_sized<const N: usize>(&self, len: usize, cases: &[Case<N>]) -> Vec<Outcome> {
        let packets: Vec<_> = cases.iter().map(|(arguments, _)| input(arguments, len)).collect();
        let outcomes = run_on_both(&self.builder(), &packets);
        assert_linux_agrees(&self.object, &packets, &outcomes);
        assert_results(&outcomes, cases);
        outcomes
    }

    /// As [`check`](Self::check), for what Linux has had only since a version.
    #[track_caller]
    fn check_since<const N: usize>(
        &self,
        (major, minor): (u32, u32),
        cases: &[Case<N>],
    ) -> Vec<Outcome> {
        match xdplane_testkit::linux_is_at_least(major, minor) {
            true => self.check(cases),
            false => self.check_without_linux(cases),
        }
    }

    /// For what Linux refuses, or answers from the state of its machine.
    #[track_caller]
    fn check_without_linux<const N: usize>(&self, cases: &[Case<N>]) -> Vec<Outcome> {
        let packets: Vec<_> = cases.iter().map(|(arguments, _)| input(arguments, 64)).collect();
        let outcomes = run_on_both(&self.builder(), &packets);
        assert_results(&outcomes, cases);
        outcomes
    }

    /// `bad` faults on the marked line, and leaves nothing behind that would trouble `good`.
    #[track_caller]
    fn check_fault(&self, good: i64, bad: i64, says: &[&str]) {
        let outcomes = run_on_both(&self.builder(), &[good, bad, good].map(|a| input(&[a], 64)));
        assert_eq!([outcomes[0].fault(), outcomes[2].fault()], [None, None]);
        let fault = outcomes[1].fault().expect("a fault");
        assert_eq!(fault.line(), Some(marked_line(&self.source)), "{fault}");
        assert_eq!(outcomes[1].verdict(), xdplane::Verdict::Aborted);
        assert_says(fault, says);
    }
}

/// After the arguments no byte is zero, and no run of 251 repeats.
fn input(arguments: &[i64], len: usize) -> Vec<u8> {
    let mut bytes = packet(&arguments.iter().map(|&number| number as u64).collect::<Vec<_>>());
    bytes.truncate(24);
    bytes.extend((24..len).map(|at| (at % 251 + 1) as u8));
    bytes
}

#[track_caller]
fn assert_results<const N: usize>(outcomes: &[Outcome], cases: &[Case<N>]) {
    assert_eq!(outcomes.iter().find_map(Outcome::fault), None);
    let results = cases.iter().zip(column(outcomes, 0)).map(|(case, got)| (case.0, got as i64));
    assert_eq!(results.collect::<Vec<_>>(), cases);
}
