//! What a replacement takes over from the programs that run now. docs/chains.md gives the rules.
//!
//! Deciding changes nothing that exists, and is the same for an engine's maps and for pinned ones.

mod globals;
mod legacy;
mod pairs;

use std::collections::{BTreeMap, BTreeSet};

use xdplane_maps::Kind;
use xdplane_object::chain::{Counts, Member};
use xdplane_object::layout::{self, Shape};
use xdplane_object::{Global, MapSpec};

use crate::builder::Prepared;
use crate::{Error, ErrorKind, Result};
pub(crate) use legacy::Legacy;

/// The programs that are being replaced, as their `Prepared::object` had them.
pub(crate) struct Predecessor<'a> {
    /// Only `name`, `source`, `position`, `slot` and `maps` matter.
    pub members: &'a [Member],
    /// By their indices; `None` for one that does not exist.
    pub maps: Vec<Option<Shape<'a>>>,
    pub globals: &'a [Global],
}

/// Maps are given as the new index, then the old.
#[derive(Debug, Default)]
pub(crate) struct Inheritance {
    /// The maps that suit the new programs as they are.
    pub shared: BTreeMap<usize, usize>,
    /// Program arrays are always new: shared, they would lead a packet from old code into new.
    pub program_arrays: BTreeMap<usize, usize>,
    /// The builder's settings for globals in shared maps, to be written once nothing can fail.
    pub writes: Vec<Write>,
    /// The keys of new members among the counters. If those are shared, zero these first.
    pub new_slots: Vec<u32>,
    /// For the user.
    pub notes: Vec<String>,
}

/// Bytes for the one value of a section of globals.
#[derive(Debug)]
pub(crate) struct Write {
    /// The new index.
    pub map: usize,
    pub offset: usize,
    pub bytes: Vec<u8>,
}

impl Prepared {
    /// Decides what is carried over, before [`wrap`](Self::wrap). `read` gives the present value
    /// of an old section of globals. Members that stay get their old keys among the counters.
    pub fn inherit(
        &mut self,
        old: &Predecessor<'_>,
        read: impl Fn(usize) -> Result<Vec<u8>>,
    ) -> Result<Inheritance> {
        let stayers = pairs::members(old.members, &self.object.members);
        let mut found =
            Inheritance { new_slots: self.take_slots(old, &stayers), ..Default::default() };
        let (initial, mut problems) = (globals::initial_values(&self.object), Vec::new());
        for (new, was) in pairs::maps(old, &self.object, &stayers) {
            let (spec, Some(shape)) = (&self.object.maps[new], old.maps[was]) else { continue };
            if self.fresh.contains(&new) || spec.read_only {
                continue;
            }
            let outcome = if spec.data.is_some() {
                globals::carry(old, was, &read(was)?, &mut self.object, new, &mut found)
            } else if Kind(spec.kind) == Kind::PROG_ARRAY && spec.kind == shape.spec.kind {
                found.program_arrays.insert(new, was);
                Ok(())
            } else {
                self.check_map(shape, new).map(|()| _ = found.shared.insert(new, was))
            };
            problems.extend(outcome.err());
        }
        if !problems.is_empty() {
            return Err(Error::new(ErrorKind::BadArgument, problems.join("\n")));
        }
        self.set_globals()?;
        found.notes.extend(globals::overridden(&self.object, &initial));
        found.writes = globals::writes(self, &found.shared)?;
        Ok(found)
    }

    fn check_map(&mut self, old: Shape<'_>, index: usize) -> Result<(), String> {
        let size = old.spec.max_entries;
        if self.sized_by_default.contains(&(index as u32)) {
            self.object.maps[index].max_entries = size;
        }
        let new = self.object.shape(index);
        let Some(change) = layout::change(old, new) else { return Ok(()) };
        let (name, resized) = (&new.spec.name, MapSpec { max_entries: size, ..new.spec.clone() });
        let or_keep = match layout::change(old, Shape { spec: &resized, ..new }) {
            None => format!(", and --map-size {name}={size} keeps it as it is"),
            Some(_) => String::new(),
        };
        Err(format!(
            "map `{name}` cannot be carried over: {change}; \
             --fresh-map {name} starts it empty{or_keep}"
        ))
    }

    /// Old and new run side by side for a moment, so a newcomer gets a key that neither uses.
    fn take_slots(&mut self, old: &Predecessor<'_>, stayers: &[Option<usize>]) -> Vec<u32> {
        let used: BTreeSet<_> = old.members.iter().map(|member| member.slot).collect();
        let mut free = (Counts::TOTALS + 1..Counts::SLOTS).filter(|slot| !used.contains(slot));
        let mut new_slots = Vec::new();
        for (member, stayer) in self.object.members.iter_mut().zip(stayers) {
            let kept = stayer.map(|index| old.members[index].slot);
            member.slot = kept.or_else(|| free.next()).unwrap_or(member.slot);
            new_slots.extend(kept.is_none().then_some(member.slot));
        }
        new_slots
    }
}
