//! Pairs old programs and maps with new ones.

use std::collections::{BTreeMap, BTreeSet};

use xdplane_object::Object;
use xdplane_object::chain::Member;

use crate::Setting;
use crate::engine::map_set::MapSet;

/// For each new member, the old one with the same function name. If there are several, the one from
/// the same file and hook is preferred, then one from the same file, and then the order given
/// decides. An added member pairs only with another.
pub fn members(old: &[Member], new: &[Member]) -> Vec<Option<usize>> {
    let (mut pairs, mut unclaimed) = (vec![None; new.len()], as_given(old));
    for (same_file, same_hook) in [(true, true), (true, false), (false, true), (false, false)] {
        for index in as_given(new) {
            let is_same = |&was: &usize| {
                old[was].function() == new[index].function()
                    && old[was].added.is_some() == new[index].added.is_some()
                    && (!same_file || old[was].source == new[index].source)
                    && (!same_hook || old[was].hook == new[index].hook)
            };
            let found = || unclaimed.iter().position(is_same);
            if let Some(at) = pairs[index].is_none().then(found).flatten() {
                pairs[index] = Some(unclaimed.remove(at));
            }
        }
    }
    pairs
}

/// Pairs new maps with old ones of the same name, except those that are already `decided`. A member
/// that stays keeps its own maps. Other maps may come from a removed member, preferably of the same
/// file, or be pinned by name.
pub fn maps(
    old: &MapSet,
    new: &Object,
    matches: &[Option<usize>],
    decided: &BTreeSet<usize>,
) -> BTreeMap<usize, usize> {
    let (pairs, claimed) = Default::default();
    let (mut pairing, old) = (Pairing { old, new, decided, pairs, claimed }, &old.object);
    for (member, was) in new.members.iter().zip(matches) {
        was.inspect(|&was| pairing.pair(&old.members[was], member, false));
    }
    let removed = as_given(&old.members).into_iter().filter(|&was| !matches.contains(&Some(was)));
    let removed: Vec<_> = removed.map(|was| &old.members[was]).collect();
    for same_file in [true, false] {
        for member in as_given(&new.members).into_iter().map(|index| &new.members[index]) {
            let suits = |was: &&&Member| !same_file || was.source == member.source;
            removed.iter().filter(suits).for_each(|was| pairing.pair(was, member, false));
        }
    }
    for member in &new.members {
        old.members.iter().for_each(|was| pairing.pair(was, member, true));
    }
    pairing.pairs
}

struct Pairing<'a> {
    old: &'a MapSet,
    new: &'a Object,
    decided: &'a BTreeSet<usize>,
    pairs: BTreeMap<usize, usize>,
    claimed: BTreeSet<usize>,
}

impl Pairing<'_> {
    /// Pairs the unpaired maps of two members.
    fn pair(&mut self, old: &Member, new: &Member, only_pinned: bool) {
        for &index in &new.maps {
            let spec = &self.new.maps[index];
            let has_one = self.pairs.contains_key(&index) || self.decided.contains(&index);
            if has_one || (only_pinned && !spec.pinned) {
                continue;
            }
            let has_same_name = |was: &&usize| {
                self.old.shape(**was).is_some_and(|shape| {
                    old.plain(&shape.spec.name) == new.plain(&spec.name)
                        && (!only_pinned || shape.spec.pinned)
                })
            };
            if let Some(&was) = old.maps.iter().find(has_same_name)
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

/// The new member that inherits a setting. That is normally its own program. If that was removed,
/// the setting follows its global or map to an added member that has the same one.
pub fn setting_owner(setting: &Setting, old: &[Member], new: &Object) -> Option<usize> {
    let matches = members(old, &new.members);
    let own =
        old.iter().position(|member| member.name == setting.program).filter(|_| setting.is_active);
    let suits = |at: &usize| setting.suits(&new.members[*at], new);
    if let Some(at) = own.and_then(|own| matches.iter().position(|&was| was == Some(own))) {
        return Some(at).filter(suits);
    }
    // An added member that stays has its own settings, even if it now has another's name.
    let has_same_name = |at: &usize| {
        new.members[*at].name == setting.program
            && new.members[*at].added.and(matches[*at]).is_none()
    };
    let may_go = !setting.name.is_empty() && (own.is_some() || !setting.is_presumed);
    let takes_over = |at: &usize| may_go && matches[*at].is_none();
    let all = || (0..new.members.len()).filter(suits);
    all().find(has_same_name).or_else(|| all().find(takes_over))
}
