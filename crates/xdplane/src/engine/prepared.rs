//! A builder's programs, joined into one object and configured, before anything is created.

use std::collections::BTreeSet;

use xdplane_kernel::Refusal;
use xdplane_object::Object;
use xdplane_object::chain::Packing;

use super::settings::Value;
use crate::{Direction, Error, ErrorKind, Result};

#[derive(Clone, Debug)]
pub(crate) struct Prepared {
    /// Its `members` describe the programs, even if there is only one.
    pub object: Object,
    /// The first program to run. A chain has one only once it is wrapped.
    pub entry: usize,
    /// The maps that declare no size.
    pub sized_by_default: Vec<u32>,
    /// The maps that start afresh, either on request or because the map file lists them.
    pub fresh: BTreeSet<usize>,
    /// The settings of globals, under the names that they have in `object`.
    pub globals: Vec<(String, Value)>,
}

impl Prepared {
    pub fn is_chain(&self) -> bool {
        self.object.is_chain()
    }

    /// The directions of the packets that its programs see.
    pub fn directions(&self) -> &'static [Direction] {
        let own = Direction::of(self.object.programs[self.entry].kind);
        let mut all =
            self.object.members.iter().map(|it| own.unwrap_or(Direction::new(it.hook.is_egress())));
        match (all.next(), all.next_back()) {
            (Some(Direction::Egress), _) => &[Direction::Egress],
            (_, Some(Direction::Egress)) => &Direction::BOTH,
            _ => &[Direction::Ingress],
        }
    }

    /// Puts the builder's values into the initial data, over whatever is there.
    pub fn set_globals(&mut self) -> Result<()> {
        let mut globals = self.globals.iter();
        globals
            .try_for_each(|(name, value)| value.set_global(&mut self.object, name))
            .map_err(Error::from_object)
    }

    /// The globals, or parts of them, that the builder sets.
    pub fn set_names(&self) -> impl Iterator<Item = &str> {
        self.globals.iter().map(|(name, _)| name.as_str())
    }

    /// Adds the programs that call the members, and their maps after all the others.
    pub fn wrap(&mut self, packing: Packing, totals: bool) -> Result<()> {
        self.entry = self.object.wrap(packing, totals).map_err(Error::from_object)?;
        Ok(())
    }

    /// Wraps the programs so that Linux accepts them, and returns the result of `load`. With
    /// `totals`, every hook is wrapped, even a single program, so that verdicts and bytes are
    /// counted under `Counts::TOTALS` and events are reported. The counters get the index
    /// `self.object.maps.len()`.
    ///
    /// Some of the verifier's limits cannot be predicted. After a refusal, `load` is called again
    /// with the chain split into more programs, down to one for each member.
    pub fn fit_to_kernel<T>(
        mut self,
        totals: bool,
        mut load: impl FnMut(&Prepared) -> Result<T>,
    ) -> Result<(Prepared, T)> {
        if !totals && !self.is_chain() {
            return load(&self).map(|loaded| (self, loaded));
        }
        let is_lone_xdp = !self.is_chain() && self.object.tc_members().is_empty();
        let (mut packing, mut failure) = (Packing::AtMost(self.object.members.len()), None);
        loop {
            let mut wrapped = self.clone();
            if let Err(error) = wrapped.wrap(packing, totals) {
                // Too many tail calls. With `Apart`, each member needs exactly one.
                let first = failure.get_or_insert(error);
                match std::mem::replace(&mut packing, Packing::Apart) {
                    Packing::Apart => return Err(first.clone()),
                    _ => continue,
                }
            }
            if totals {
                xdplane_kernel::reporting::prepare(&mut wrapped.object);
            }
            let error = match load(&wrapped) {
                Ok(loaded) => return Ok((wrapped, loaded)),
                Err(error) if error.kind() == ErrorKind::Refused => error,
                Err(error) => return Err(error),
            };
            let log = error.verifier_log().unwrap_or_default();
            // A tap point makes tail calls from a function, which not every kernel allows.
            if Refusal::is_for_tail_call(log) && self.object.tapping.take().is_some() {
                continue;
            }
            packing = match packing {
                Packing::AtMost(1) if is_lone_xdp && Refusal::is_for_mixing_calls(log) => {
                    Packing::Inline
                }
                Packing::AtMost(most @ 2..) if took_too_long(&error) => {
                    Packing::AtMost(most.div_ceil(2))
                }
                Packing::AtMost(_) => Packing::Apart,
                _ => return Err(error),
            };
            failure = Some(error);
        }
    }
}

/// Whether the verifier ran out of its budget for one program.
fn took_too_long(refusal: &Error) -> bool {
    let last_lines = refusal.verifier_log().unwrap_or_default().lines().rev();
    last_lines.take(8).any(|line| line.contains("program is too large"))
}

/// These tests use a fake verifier, because real ones differ too much in their limits.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Engine, EngineBuilder};

    /// The tail calls of each attempt at a chain of eight, of which all but the last are refused.
    fn attempts(log: &str, refusals: usize) -> (Vec<u32>, bool) {
        let pass = Engine::builder(&crate::Object::builtin("pass").unwrap());
        let chain = vec![pass; 8].into_iter().reduce(EngineBuilder::then).unwrap();
        let mut seen = Vec::new();
        let outcome =
            chain.prepare().unwrap().fit_to_kernel(false, |Prepared { object, .. }| {
                let parts = object.maps.get(object.counters().unwrap() + 1);
                seen.push(parts.map_or(0, |array| array.slots.len() as u32));
                if seen.len() > refusals { Ok(()) } else { Err(Error::refusal(log)) }
            });
        (seen, outcome.is_ok())
    }

    #[test]
    fn a_lone_program_goes_without_a_caller_where_tail_calls_rule_one_out() {
        let log = "tail_calls are not allowed in non-JITed programs with bpf-to-bpf calls";
        let pass = Engine::builder(&crate::Object::builtin("pass").unwrap()).prepare().unwrap();
        let load = |it: &Prepared| match it.object.link(it.entry).unwrap().functions.len() {
            1 => Ok(()),
            _ => Err(Error::refusal(log)),
        };
        assert!(pass.fit_to_kernel(true, load).unwrap().0.object.counts_inline());
    }

    #[test]
    fn a_refused_chain_is_tried_again_in_smaller_parts() {
        let too_long = "BPF program is too large. Processed 1000001 insn";
        assert_eq!(attempts(too_long, 2), (vec![0, 1, 3], true));
        assert_eq!(attempts(too_long, 9), (vec![0, 1, 3, 7, 8], false));
        assert_eq!(attempts("invalid access to packet", 9), (vec![0, 8], false));
    }
}
