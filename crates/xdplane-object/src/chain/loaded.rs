//! Describes programs that another loader has put into a kernel, from what the kernel keeps of them.
//!
//! Linux cuts a map's name to 15 bytes, and keeps no types for some kinds of map. The BTF of a
//! program that uses the map has both, in its section `.maps`.

use xdplane_abi::Hook;
use xdplane_abi::map_type::flags;

use super::{Member, names};
use crate::btf::build::{Builder, Shift};
use crate::btf::{Btf, Kind, TypeId};
use crate::{Error, Global, MapSpec, Object};

/// What the kernel keeps of a name.
const SHORT_NAME: usize = 15;

/// A program in a kernel.
#[derive(Clone, Debug)]
pub struct LoadedProgram {
    /// The name of its function.
    pub name: String,
    /// What messages call its origin.
    pub source: String,
    /// Where it runs.
    pub hook: Hook,
    /// The indices of its maps, including those of the programs that it leads to.
    pub maps: Vec<usize>,
}

/// A map in a kernel.
#[derive(Clone, Debug)]
pub struct LoadedMap {
    /// Its definition as the kernel gives it, with one of its inner maps as the template.
    pub spec: MapSpec,
    /// The index of the types that those of its key and value, or its template's, are among.
    pub types: Option<usize>,
    /// The index of the types of a program that uses it.
    pub user_types: Option<usize>,
}

impl Object {
    /// An object without code that has these programs as its members, and these maps in order.
    pub fn of_loaded(
        programs: &[LoadedProgram],
        maps: &[LoadedMap],
        types: &[Btf],
    ) -> Result<Object, Error> {
        let (mut object, mut all) = (Object::default(), Builder::after(None));
        let shifts = types.iter().map(|btf| all.append(btf)).collect::<Result<Vec<_>, _>>()?;
        let btf = all.finish();
        for LoadedMap { spec, types: own, user_types } in maps {
            let mut spec = shifted(spec, own.map(|at| shifts[at]).unwrap_or_default());
            let mut declarations = user_types
                .iter()
                .chain(own)
                .filter_map(|&at| declaration(&types[at], &spec.name).map(|id| shifts[at].id(id)));
            if let Some(variable) = declarations.next() {
                spec.name = btf.get(variable).name.to_string();
                let declared = |part| btf.pointee(btf.field(variable, part)?.type_id);
                if !spec.kind.holds_maps() {
                    spec.value_type = spec.value_type.or_else(|| declared("value"));
                }
                spec.key_type = spec.key_type.or_else(|| declared("key"));
            }
            object.add_loaded(spec, &btf);
        }
        for (position, LoadedProgram { name, source, hook, maps }) in
            programs.iter().cloned().enumerate()
        {
            let name = names::for_member(&name, &object.members);
            object.members.push(Member { name, source, position, hook, maps, ..Member::default() });
        }
        object.members.sort_by_key(|member| member.hook);
        if !object.members.is_empty() {
            object.qualify_clashes();
        }
        object.btf = (!types.is_empty()).then_some(btf);
        Ok(object)
    }

    /// A map whose value is a data section gets that section's name, and its variables.
    fn add_loaded(&mut self, mut spec: MapSpec, btf: &Btf) {
        let value = btf.get(spec.value_type.unwrap_or(TypeId::VOID));
        if let (Kind::DataSection { variables, .. }, 1) = (&value.kind, spec.max_entries) {
            (spec.name, spec.data) = (value.name.to_string(), Some(Vec::new()));
            spec.read_only = spec.flags & flags::READ_ONLY_PROGRAM != 0;
            self.globals.extend(variables.iter().map(|place| Global {
                name: btf.get(place.variable).name.to_string(),
                map: self.maps.len(),
                offset: place.offset,
                size: place.size,
                type_id: btf.get(place.variable).kind.wrapped(),
            }));
        } else if spec.kind.holds_targets() {
            // Linux adds this flag by itself.
            spec.flags &= !flags::READ_ONLY_PROGRAM;
        }
        self.maps.push(spec);
    }
}

fn shifted(spec: &MapSpec, shift: Shift) -> MapSpec {
    MapSpec {
        key_type: spec.key_type.map(|id| shift.id(id)),
        value_type: spec.value_type.map(|id| shift.id(id)),
        inner: spec.inner.as_deref().map(|inner| Box::new(shifted(inner, shift))),
        ..spec.clone()
    }
}

/// The variable that declares a map, if just one can have been given that short name.
fn declaration(btf: &Btf, short_name: &str) -> Option<TypeId> {
    let variables = btf.data_section(".maps")?.1.iter().map(|place| place.variable);
    let is_it = |&id: &TypeId| btf.get(id).name.bytes().take(SHORT_NAME).eq(short_name.bytes());
    let mut found = variables.filter(is_it);
    found.next().filter(|_| found.next().is_none())
}
