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
pub const SHORT_NAME: usize = 15;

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
    /// Its id in the kernel.
    pub id: u32,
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
        for LoadedMap { id, spec, types: own, user_types } in maps {
            let mut spec = shifted(spec, own.map(|at| shifts[at]).unwrap_or_default());
            let declared_in = |&at: &usize| {
                Vec::from_iter(
                    declarations(&types[at], &spec).into_iter().map(|it| shifts[at].id(it)),
                )
            };
            let found = user_types.iter().chain(own).map(declared_in).find(|it| !it.is_empty());
            let variables = found.unwrap_or_default();
            if variables.len() > 1 {
                // Loaders create maps in any order, so only the id tells these apart.
                spec.name += &format!("#{id}");
            } else if let [variable] = variables[..] {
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

/// The variables that may declare a map. If several have its short name, those with its type and
/// sizes are preferred. Loaders often change `max_entries`, so that is no evidence.
fn declarations(btf: &Btf, spec: &MapSpec) -> Vec<TypeId> {
    let places = btf.data_section(".maps").into_iter().flat_map(|section| section.1.iter());
    let has_name = |&id: &TypeId| btf.get(id).name.bytes().take(SHORT_NAME).eq(spec.name.bytes());
    let named = Vec::from_iter(places.map(|place| place.variable).filter(has_name));
    let fits = |&id: &TypeId| {
        let declared = |part| btf.pointee(btf.field(id, part)?.type_id);
        let number = |part| match btf.kind_of(declared(part)?) {
            Kind::Array { len, .. } => Some(*len),
            _ => None,
        };
        let size = |part, own_size| number(own_size).or_else(|| btf.size_of(declared(part)?));
        let attributes = [
            (number("type"), spec.kind.0),
            (size("key", "key_size"), spec.key_size),
            (size("value", "value_size").filter(|_| spec.value_size > 0), spec.value_size),
        ];
        attributes.into_iter().all(|(declared, real)| declared.is_none_or(|it| it == real))
    };
    let fitting = Vec::from_iter(named.iter().copied().filter(fits));
    if fitting.is_empty() { named } else { fitting }
}
