//! Run two engines on the same packets, and compare what they did.
//!
//! The two may be one object in the JIT and in the kernel, or two versions of an object.
//!
//! ```
//! use xdplane::diff::{Answer, Diff};
//! use xdplane::replay::{Input, Traffic};
//! use xdplane::{Engine, Object};
//!
//! let mut old = Engine::builder(&Object::builtin("pass")?).build()?;
//! let mut new = Engine::builder(&Object::builtin("drop")?).build()?;
//! let comparison = Diff::new(Input::generate(&Traffic::new(), 100)?).run(&mut old, &mut new)?;
//!
//! assert_eq!(comparison.answer(), Answer::Different);
//! assert_eq!(comparison.differences()[0].changes()[0].to_string(), "verdict: PASS -> DROP");
//! # Ok::<(), xdplane::Error>(())
//! ```

mod comparison;
mod entries;
mod globals;
mod maps;
mod nondeterminism;
mod packets;
mod values;

use std::collections::BTreeSet;
use std::io;
use std::ops::ControlFlow;
use std::time::Duration;

pub use comparison::{Answer, Comparison, Difference};
use nondeterminism::Nondeterminism;
use xdplane_abi::program_type::Buffer;
use xdplane_vm::skb::IpPacket;

use crate::packet::Packet;
use crate::replay::{Input, OnProgress, Replay, pass_through};
pub use crate::types::Change;
use crate::types::{Report, bail};
use crate::{Backend, Direction, Engine, Error, Result};

/// With pages of 4 KiB: a first buffer and 17 fragments.
const LONGEST_TEST_RUN: u32 = 73_152;

/// One comparison of two engines: of verdicts, packets, events and, at the end, maps.
#[must_use]
pub struct Diff<'a> {
    input: Input,
    limit: u64,
    keep: usize,
    on_progress: Option<OnProgress<'a>>,
}

impl<'a> Diff<'a> {
    /// Prepares to compare on the whole of `input`.
    pub fn new(input: Input) -> Self {
        Self { input, limit: u64::MAX, keep: 5, on_progress: None }
    }

    /// Ends after exactly this many packets, skipped ones included.
    pub fn limit(mut self, packets: u64) -> Self {
        self.limit = packets;
        self
    }

    /// Describes this many differing packets, and as many entries of each map. The default is 5.
    /// The rest are only counted.
    pub fn keep(mut self, differences: usize) -> Self {
        self.keep = differences;
        self
    }

    /// As [`Replay::on_progress`], though the report's verdicts mean nothing. After a `Break` the
    /// answer is not [`Answer::Same`].
    pub fn on_progress(mut self, callback: impl FnMut(&Report) -> ControlFlow<()> + 'a) -> Self {
        self.on_progress = Some(Box::new(callback));
        self
    }

    /// Runs each packet on the first worker of both engines, which should have the same seed.
    ///
    /// # Errors
    /// If both engines are in the kernel, or it will not show a map. An error on the way through
    /// the packets leaves a comparison of those before it: see [`Comparison::error`].
    pub fn run(self, left: &mut Engine, right: &mut Engine) -> Result<Comparison> {
        // Only the engine's analysis can tell nondeterminism from a real difference.
        if [left.backend(), right.backend()] == [Backend::Kernel; 2] {
            bail!(BadArgument, "at most one side of a comparison can run in the kernel");
        }
        let Self { input, limit, keep, mut on_progress } = self;
        let causes = Nondeterminism::new([left, right]);
        let has_kernel = [left.backend(), right.backend()].contains(&Backend::Kernel);
        left.imitate_test_run(has_kernel);
        right.imitate_test_run(has_kernel);
        let mut pair = Pair {
            sides: [left, right],
            has_kernel,
            causes,
            found: Comparison::new(keep),
            clock: Duration::ZERO,
        };
        let mut was_stopped = false;
        let outcome = Replay::new(input.seen_by_either([pair.sides[0], pair.sides[1]]))
            .limit(limit)
            .on_packet(|packet| pair.run(packet).map_err(io::Error::other))
            .on_progress(|report| {
                let flow =
                    on_progress.as_mut().map_or(ControlFlow::Continue(()), |show| show(report));
                was_stopped |= flow.is_break();
                flow
            })
            .run(&mut pass_through()?);
        pair.found.error = outcome.err().map(Error::from);
        pair.sides.iter_mut().for_each(|side| side.imitate_test_run(false));
        pair.finish(was_stopped)
    }
}

/// A comparison under way.
struct Pair<'a> {
    sides: [&'a mut Engine; 2],
    has_kernel: bool,
    causes: Nondeterminism,
    found: Comparison,
    clock: Duration,
}

impl Pair<'_> {
    fn run(&mut self, packet: &Packet<'_>) -> Result<()> {
        let (number, data, len) = (packet.number(), packet.data(), packet.original_len());
        let needs_ip = self.sides.iter().any(|side| side.program_type().buffer == Buffer::IpSkb);
        if packet.verdict().is_none() || needs_ip && IpPacket::in_saved(data, len).is_none() {
            self.found.skipped += 1;
            return Ok(());
        }
        if self.has_kernel && len > LONGEST_TEST_RUN {
            self.found.skipped += 1;
            self.found.leave_out("frames of over 73,152 bytes, which the kernel cannot test-run");
            return Ok(());
        }
        let direction =
            packet.marked_direction().filter(|_| self.sides.iter().any(|it| it.has_tc()));
        if self.has_kernel
            && self.sides.iter().any(|side| lacks_ip_header(side, direction, data, len))
        {
            self.found.skipped += 1;
            self.found.leave_out("frames that end inside their IP header, which the kernel cannot test-run with a tc program");
            return Ok(());
        }
        self.clock = self.clock.max(packet.timestamp());
        let [left, right] = self.sides.each_mut().map(|engine| {
            engine.workers[0].set_time(self.clock);
            engine.workers[0].run_saved(data, len, direction)
        });
        let (sides, outcomes) = ([&*self.sides[0], &*self.sides[1]], [left?, right?]);
        if self.found.is_unchanged() {
            self.causes.watch();
        }
        self.causes.note_unknowns(number, sides, &outcomes);
        if packets::is_unreported(outcomes.each_ref()) {
            self.found.leave_out("where a REDIRECT through an inner map leads in the kernel");
        }
        self.found.add_packet(number, &outcomes);
        if packets::differ(sides, &outcomes) {
            // After the first difference, all later ones may be its consequences.
            if self.found.is_unchanged() && outcomes.iter().all(|side| side.fault().is_none()) {
                self.found.reasons = self.causes.list();
            }
            self.found.add_differing_packet(number, || packets::changes(sides, &outcomes));
        }
        Ok(())
    }

    fn finish(self, was_stopped: bool) -> Result<Comparison> {
        let Self { sides: [left, right], causes, mut found, .. } = self;
        found.notes.extend(left.egress_note().or_else(|| right.egress_note()));
        let gaps = [&left.resumed.gaps[..], &right.resumed.gaps].concat();
        let packets_agree = found.is_unchanged();
        let mut comparer = maps::Comparer { sides: [left, right], found: &mut found };
        comparer.maps()?;
        comparer.globals()?;
        if found.is_unchanged() {
            let reason = match found.packets() {
                0 => Some("no packet was compared".into()),
                count if was_stopped || found.error.is_some() => {
                    Some(format!("the comparison ended early, after {count} packets"))
                }
                _ => None,
            };
            found.reasons.extend(reason.into_iter().chain(causes.unknowns()));
            found.reasons.extend(BTreeSet::from_iter(gaps));
            if !found.not_compared.is_empty() {
                found.reasons.push("nothing differed, but not everything could be compared".into());
            }
        } else if packets_agree {
            found.reasons = causes.list();
        }
        Ok(found)
    }
}

/// Whether a frame may meet a tc program, and is too short for the IP header that it announces.
fn lacks_ip_header(engine: &Engine, direction: Option<Direction>, frame: &[u8], len: u32) -> bool {
    let is_egress = direction.unwrap_or(engine.workers[0].directions[0]).is_egress();
    engine.object.tc_members().iter().any(|member| member.hook.is_egress() == is_egress)
        && (len as usize) < xdplane_kernel::shortest_skb(frame)
}
