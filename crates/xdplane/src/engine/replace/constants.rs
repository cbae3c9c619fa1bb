//! Reports the constants that a replacement changes.

use std::collections::BTreeSet;

use xdplane_object::btf::Kind;
use xdplane_object::{Global, Object};

use super::matching;
use crate::Result;
use crate::engine::map_set::{MapSet, unqualified};
use crate::map::shorten;

pub fn changes(old: &MapSet, new: &Object, matches: &[Option<usize>]) -> Result<Vec<String>> {
    let mut changes = Vec::new();
    for (index, was) in matching::maps(old, new, matches, &BTreeSet::new()) {
        let (true, Some(now)) = (new.maps[index].read_only, &new.maps[index].data) else {
            continue;
        };
        let before = old.section(was)?;
        // `bpf_printk` makes one of these for each format.
        let named = new.globals.iter().filter(|it| it.map == index && !it.name.contains("____fmt"));
        for global in named {
            let is_it =
                |it: &&Global| it.map == was && unqualified(&it.name) == unqualified(&global.name);
            let Some(earlier) = old.object.globals.iter().find(is_it) else { continue };
            let (was, is) = (earlier.bytes_in(&before), global.bytes_in(now));
            let texts =
                (was != is).then(|| [text(&old.object, earlier, &was), text(new, global, &is)]);
            let texts = texts.filter(|[was, is]| was != is || was.ends_with("..."));
            changes.extend(
                texts.map(|[was, is]| format!("constant `{}`: {was} -> {is}", global.name)),
            );
        }
    }
    Ok(changes)
}

pub fn text(object: &Object, global: &Global, bytes: &[u8]) -> String {
    shorten(&object.global_layout(global).text(bytes), 200)
}

/// Whether it is `const volatile`, which is how a program declares a setting.
pub fn is_setting(object: &Object, global: &Global) -> bool {
    let is_volatile = object.btf.as_ref().zip(global.type_id).is_none_or(|(btf, id)| {
        let element = match btf.kind_of(id) {
            Kind::Array { element, .. } => *element,
            _ => id,
        };
        let mut layers = btf.layers(id).chain(btf.layers(element));
        layers.any(|layer| matches!(btf.get(layer).kind, Kind::Volatile(_)))
    });
    object.maps[global.map].read_only && is_volatile && !global.name.contains("____fmt")
}
