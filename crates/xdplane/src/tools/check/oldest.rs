//! Finds the oldest release of Linux that accepts an object.

use std::cell::OnceCell;

use xdplane_object::Object;

use super::release::Release;
use super::{Answer, Linux};

/// The last release in which a tail call makes packet pointers stale. Both older and newer ones
/// accept programs that it refuses.
const LAST_STRICT_ON_TAIL_CALLS: Linux = Linux::new(6, 18);

/// An object as each release would get it.
pub(super) struct Releases<'a> {
    object: &'a Object,
    keeps_version: bool,
    all: Vec<(Linux, OnceCell<Release>)>,
}

impl<'a> Releases<'a> {
    pub(super) fn new(object: &'a Object, keeps_version: bool) -> Self {
        let all = Linux::releases().map(|linux| (linux, OnceCell::new())).collect();
        Self { object, keeps_version, all }
    }

    fn get(&self, index: usize) -> &Release {
        let (linux, release) = &self.all[index];
        release.get_or_init(|| Release::new(self.object, *linux, self.keeps_version))
    }

    /// `answer` is that of the release `known`. This bisects, since a release nearly always accepts
    /// what earlier ones did. The exception is tried early, so that the result lies after it.
    pub(super) fn oldest_for_program(
        &self,
        program: usize,
        known: Linux,
        answer: Answer,
    ) -> Option<Linux> {
        let accepts = |index| self.get(index).judge(program).answer == Answer::Yes;
        let later = self.all.partition_point(|(linux, _)| *linux <= known);
        let (mut low, mut high) = match answer {
            Answer::Yes => (0, later.checked_sub(1)?),
            Answer::No if later < self.all.len() && accepts(self.all.len() - 1) => {
                (later, self.all.len() - 1)
            }
            _ => return None,
        };
        // A program that is too complex for every release with a limit would run into that limit at
        // each step, so the newest of those goes first. Most other programs need nothing new.
        let limited = self.all[..high].iter().rposition(|(linux, _)| linux.insn_limit().is_some());
        let limited = limited.filter(|_| self.all[high].0.insn_limit().is_none());
        let strict = self.all.iter().position(|(linux, _)| *linux == LAST_STRICT_ON_TAIL_CALLS);
        let mut first_tries = limited.into_iter().chain(strict).chain([low]);
        while low < high {
            let next = first_tries.find(|it| (low..high).contains(it));
            let next = next.unwrap_or(low.midpoint(high));
            (low, high) = if accepts(next) { (low, next) } else { (next + 1, high) };
        }
        Some(self.all[high].0)
    }

    /// The oldest release from `least` on that can create the maps.
    pub(super) fn oldest_for_maps(&self, least: Linux) -> Option<Linux> {
        let mut releases = self.all.iter().map(|(linux, _)| *linux).filter(|&linux| linux >= least);
        let maps = &self.object.maps;
        releases.find(|&linux| {
            maps.iter().all(|spec| super::maps::refusal(self.object, spec, linux, false).is_none())
        })
    }
}
