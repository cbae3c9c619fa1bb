//! Which old program, and which old map, each new one continues.

use std::collections::{BTreeMap, BTreeSet};

use xdplane_object::Object;
use xdplane_object::chain::Member;

use super::Generation;

/// For each new member, the old one with its function's name. Among namesakes the file decides,
/// and then the order given.
pub fn members(old: &[Member], new: &[Member]) -> Vec<Option<usize>> {
    let (mut pairs, mut unclaimed) = (vec![None; new.len()], as_given(old));
    for same_file in [true, false] {
        for index in as_given(new) {
            let is_same = |&was: &usize| {
                old[was].function() == new[index].function()
                    && (!same_file || old[was].source == new[index].source)
            };
            let found = || unclaimed.iter().position(is_same);
            if let Some(at) = pairs[index].is_none().then(found).flatten() {
                pairs[index] = Some(unclaimed.remove(at));
            }
        }
    }
    pairs
}

/// New maps with the old ones of their names. A member that stays keeps its own. Any other map
/// may be one that is pinned by name, or that a departing member leaves, best of the same file.
/// The new maps that are `settled` are left out.
pub fn maps(
    old: &Generation,
    new: &Object,
    stayers: &[Option<usize>],
    settled: &BTreeSet<usize>,
) -> BTreeMap<usize, usize> {
    let (pairs, claimed) = Default::default();
    let (mut pairing, old) = (Pairing { old, new, settled, pairs, claimed }, &old.object);
    for (member, was) in new.members.iter().zip(stayers) {
        was.inspect(|&was| pairing.pair(&old.members[was], member, false));
    }
    let leavers = as_given(&old.members).into_iter().filter(|&was| !stayers.contains(&Some(was)));
    let leavers: Vec<_> = leavers.map(|was| &old.members[was]).collect();
    for same_file in [true, false] {
        for member in as_given(&new.members).into_iter().map(|index| &new.members[index]) {
            let suits = |was: &&&Member| !same_file || was.source == member.source;
            leavers.iter().filter(suits).for_each(|was| pairing.pair(was, member, false));
        }
    }
    for member in &new.members {
        old.members.iter().for_each(|was| pairing.pair(was, member, true));
    }
    pairing.pairs
}

struct Pairing<'a> {
    old: &'a Generation,
    new: &'a Object,
    settled: &'a BTreeSet<usize>,
    pairs: BTreeMap<usize, usize>,
    claimed: BTreeSet<usize>,
}

impl Pairing<'_> {
    /// Pairs the maps of two members that are still free.
    fn pair(&mut self, old: &Member, new: &Member, only_pinned: bool) {
        for &index in &new.maps {
            let spec = &self.new.maps[index];
            let has_one = self.pairs.contains_key(&index) || self.settled.contains(&index);
            if has_one || (only_pinned && !spec.pinned) {
                continue;
            }
            let is_namesake = |was: &&usize| {
                self.old.shape(**was).is_some_and(|shape| {
                    old.plain(&shape.spec.name) == new.plain(&spec.name)
                        && (!only_pinned || shape.spec.pinned)
                })
            };
            if let Some(&was) = old.maps.iter().find(is_namesake)
                && self.claimed.insert(was)
            {
                self.pairs.insert(index, was);
            }
        }
    }
}

fn as_given(members: &[Member]) -> Vec<usize> {
    let mut indices: Vec<_> = (0..members.len()).collect();
    indices.sort_by_key(|&index| members[index].position);
    indices
}
