//! Gives distinct names to the members of a chain and to what they declare.

use std::collections::HashMap;

use super::Member;
use crate::Object;

impl Object {
    /// Qualifies the names that several members have. A pinned map keeps the name of its pin.
    pub(super) fn qualify_clashes(&mut self) {
        let mut owners = vec![0; self.maps.len()];
        let mut programs = vec![0; self.programs.len()];
        for (index, member) in self.members.iter().enumerate().rev() {
            member.maps.iter().for_each(|&map| owners[map] = index);
            programs[member.programs.clone()].fill(index);
        }
        let maps = self.maps.iter_mut().zip(&owners);
        let maps = maps.map(|(map, &owner)| (&mut map.name, (!map.pinned).then_some(owner)));
        qualify(&self.members, maps);
        let globals = self.globals.iter_mut();
        qualify(&self.members, globals.map(|global| (&mut global.name, Some(owners[global.map]))));
        let programs = self.programs.iter_mut().zip(programs);
        qualify(&self.members, programs.map(|(spec, owner)| (&mut spec.name, Some(owner))));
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
