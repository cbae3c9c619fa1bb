//! Names in a chain. `member:name` always works, and `name` where only one member has it.

use std::collections::HashMap;

use super::Member;
use crate::{Object, value};

const MAX_LISTED: usize = 20;

impl Member {
    /// The name of one of its maps, globals or programs, as its own object has it.
    pub fn plain<'a>(&self, name: &'a str) -> &'a str {
        name.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix(':')).unwrap_or(name)
    }

    /// The name of one of its maps, globals or programs that no other member's can have.
    pub fn qualify(&self, name: &str) -> String {
        format!("{}:{}", self.name, self.plain(name))
    }

    /// The name of its function.
    pub fn function(&self) -> &str {
        self.name.split('#').next().unwrap_or_default()
    }
}

impl Object {
    /// Says so if `name` will not do because several members have it. `known` has all of its sort.
    pub fn ambiguity<'a>(
        &self,
        sort: &str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Option<String> {
        let is_meant = |known: &&str| self.split_name(known).is_some_and(|(_, rest)| rest == name);
        let meant: Vec<_> = known.filter(is_meant).collect();
        (!meant.is_empty()).then(|| {
            let choices = value::list(meant.into_iter(), MAX_LISTED);
            format!("several programs of the chain have a {sort} `{name}`; say which: {choices}")
        })
    }

    /// The member that a qualified name starts with, and the rest.
    pub(crate) fn split_name<'a>(&self, name: &'a str) -> Option<(&Member, &'a str)> {
        let (member, rest) = name.split_once(':')?;
        Some((self.members.iter().find(|known| known.name == member)?, rest))
    }

    /// Qualifies the names that several members have. A pinned map keeps the name of its pin.
    pub(super) fn qualify_clashes(&mut self) {
        let mut owners = vec![0; self.maps.len()];
        let mut programs = Vec::new();
        for (index, member) in self.members.iter().enumerate() {
            member.maps.iter().for_each(|&map| owners[map] = index);
            programs.extend(member.programs.clone().map(|program| (program, index)));
        }
        programs.sort_unstable();
        let maps = self.maps.iter_mut().zip(&owners);
        let maps = maps.map(|(map, &owner)| (&mut map.name, (!map.pinned).then_some(owner)));
        qualify(&self.members, maps);
        let globals = self.globals.iter_mut();
        qualify(&self.members, globals.map(|global| (&mut global.name, Some(owners[global.map]))));
        let programs = self.programs.iter_mut().zip(programs);
        qualify(&self.members, programs.map(|(spec, (_, owner))| (&mut spec.name, Some(owner))));
    }
}

fn qualify<'a>(members: &[Member], names: impl Iterator<Item = (&'a mut String, Option<usize>)>) {
    let names: Vec<_> = names.collect();
    let mut seen = HashMap::new();
    for (name, owner) in &names {
        let (first, clashes) = seen.entry(name.to_string()).or_insert((*owner, false));
        *clashes |= first != owner;
    }
    for (name, owner) in names {
        if let Some(owner) = owner.filter(|_| seen[name.as_str()].1) {
            *name = members[owner].qualify(name);
        }
    }
}

/// The name for a member that comes after `earlier`.
pub(super) fn for_member(function: &str, earlier: &[Member]) -> String {
    // Only a section's name, standing in for a function's, can hold these.
    let function = function.replace([':', '#'], "_");
    match earlier.iter().filter(|member| member.function() == function).count() {
        0 => function,
        namesakes => format!("{function}#{}", namesakes + 1),
    }
}
