//! Compares two engines' globals, by name.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use xdplane_object::Global;

use super::maps::{Comparer, pair_up};
use super::values::Types;
use crate::{Engine, Result};

/// One side's variables, with the contents of their sections.
struct Variables<'a> {
    engine: &'a Engine,
    by_name: BTreeMap<&'a str, &'a Global>,
    sections: BTreeMap<usize, Vec<u8>>,
}

impl<'a> Variables<'a> {
    fn of(engine: &'a Engine) -> Result<Self> {
        let (object, mut by_name, mut sections) =
            (&engine.object, BTreeMap::new(), BTreeMap::new());
        for global in object.globals.iter().filter(|global| !object.maps[global.map].read_only) {
            by_name.insert(global.name.as_str(), global);
            if let Entry::Vacant(entry) = sections.entry(global.map) {
                entry.insert(engine.map_at(global.map)?.get([0; 4])?.unwrap_or_default());
            }
        }
        Ok(Self { engine, by_name, sections })
    }

    fn value(&self, global: &Global) -> Vec<u8> {
        global.bytes_in(&self.sections[&global.map])
    }

    /// The bits that differ from the initial value.
    fn changed_bits(&self, global: &Global) -> Vec<u8> {
        let initial = self.engine.object.maps[global.map].data.as_deref().unwrap_or_default();
        global.bytes_in(initial).iter().zip(self.value(global)).map(|(was, is)| was ^ is).collect()
    }
}

impl Comparer<'_> {
    pub(super) fn globals(&mut self) -> Result<()> {
        let sides = [Variables::of(self.sides[0])?, Variables::of(self.sides[1])?];
        let mut seen = 0;
        for (name, pair) in pair_up(sides.each_ref().map(|side| &side.by_name)) {
            let subject = format!("global `{name}`");
            let changed =
                |side: usize| pair[side].map(|it| sides[side].changed_bits(it)).unwrap_or_default();
            let [Some(left), Some(right)] = pair else {
                let side = usize::from(pair[0].is_none());
                self.only_in(side, &subject, changed(side).iter().any(|&byte| byte != 0));
                continue;
            };
            let globals = [left, right];
            let layouts =
                [0, 1].map(|it| self.sides[it].object.global_layout(globals[it]).into_words());
            let types = Types::new(&layouts);
            let values = [0, 1].map(|side| sides[side].value(globals[side]));
            let values = values.each_ref().map(Vec::as_slice);
            self.leave_out_incomparable(&subject, name, &types);
            for side in (0..2).filter(|_| !types.is_unchanged) {
                self.leave_out_extra(&subject, name, &types, side, &changed(side));
            }
            if types.differ(values) {
                let describe = || (subject, types.changes(name, values.map(Some)));
                self.found.add_differing_entry(&mut seen, describe);
            }
        }
        Ok(())
    }
}
