//! Maps in `SEC(".maps")`, whose attributes are spelled in the types of a structure's members.

use xdplane_abi::MapType;
use xdplane_abi::map_type::{Capacity, Class, Size};

use super::Maps;
use crate::btf::{Btf, Kind, Member, TypeId};
use crate::bytes::u64_at;
use crate::elf::{Elf, Home, Relocation};
use crate::{Error, MapSpec};

const SECTION: &str = ".maps";
const ATTRIBUTES: [&str; 11] = [
    "type",
    "max_entries",
    "map_flags",
    "map_extra",
    "numa_node",
    "pinning",
    "key",
    "key_size",
    "value",
    "value_size",
    "values",
];
/// The bytes of one initialiser in `values`, which is a pointer.
const SLOT_BYTES: u64 = 8;

impl Maps {
    pub(super) fn read_declared(&mut self, elf: &Elf, btf: Option<&Btf>) -> Result<(), Error> {
        let Some(section) = section_index(elf) else { return Ok(()) };
        let described = btf.and_then(|btf| Some((btf, btf.data_section(SECTION)?.1)));
        for (btf, place) in
            described.iter().flat_map(|(btf, all)| all.iter().map(move |at| (btf, at)))
        {
            let name = &btf.get(place.variable).name;
            let spec = definition(btf, name, place.variable, false)
                .map_err(|problem| Error::bad_map(name, problem))?;
            let (map, start) = (self.add(spec)?, u64::from(place.offset));
            self.by_address.insert((section, start), map);
            if let Some(values) = btf.members(place.variable).iter().find(|m| m.name == "values") {
                self.values_at.insert(map, start + u64::from(values.bit_offset / 8));
            }
        }
        let mut symbols = elf.symbols_in(section);
        match symbols.find(|symbol| self.declared_at(section, symbol.value).is_none()) {
            None => Ok(()),
            Some(symbol) => Err(Error::bad_map(
                symbol.name,
                "it is defined by its type, and the object has no BTF for it; \
                 build with -g, and strip only with `llvm-strip -g`",
            )),
        }
    }

    /// The map and key that a byte of `.maps` initialises.
    pub fn slot_at(&self, (section, byte): (usize, u64)) -> Option<(usize, u32)> {
        let (_, &map) = self.by_address.range((section, 0)..=(section, byte)).next_back()?;
        let distance = byte.checked_sub(*self.values_at.get(&map)?)?;
        let key = u32::try_from(distance / SLOT_BYTES).ok()?;
        distance.is_multiple_of(SLOT_BYTES).then_some((map, key))
    }
}

/// A relocation in `.maps`, which initialises one slot of a `values` member.
pub struct Initialiser {
    /// The section and the byte that it initialises.
    pub at: (usize, u64),
    /// The section and the byte that it points to.
    pub target: Option<(usize, u64)>,
}

pub fn initialisers(elf: &Elf) -> Vec<Initialiser> {
    let Some(section) = section_index(elf) else { return Vec::new() };
    let initialiser = |relocation: Relocation| Initialiser {
        at: (section, relocation.offset),
        target: pointer_target(elf, section, &relocation),
    };
    elf.sections[section].relocations().map(initialiser).collect()
}

/// Each declaration that has a `tail:` tag, with the tag's `MAP/KEY`.
pub fn tail_call_tags(btf: &Btf) -> impl Iterator<Item = (TypeId, &str)> {
    btf.iter().filter_map(|(_, tag)| match tag.kind {
        Kind::DeclTag { target, .. } => Some((target, tag.name.strip_prefix("tail:")?)),
        _ => None,
    })
}

fn section_index(elf: &Elf) -> Option<usize> {
    elf.sections.iter().position(|section| section.name == SECTION)
}

/// The section and byte that a relocated pointer leads to.
fn pointer_target(elf: &Elf, section: usize, relocation: &Relocation) -> Option<(usize, u64)> {
    let symbol = elf.symbols.get(relocation.symbol)?;
    let Home::Section(home) = symbol.home else { return None };
    let addend = u64_at(elf.sections[section].data, relocation.offset.try_into().ok()?)?;
    Some((home, symbol.value.checked_add(addend)?))
}

fn definition(btf: &Btf, name: &str, id: TypeId, is_inner: bool) -> Result<MapSpec, String> {
    let Kind::Struct { members, .. } = btf.kind_of(id) else {
        return Err("its definition must be a struct of __uint and __type members".into());
    };
    if members.len() > ATTRIBUTES.len() {
        return Err(format!(
            "it has more members than a map has attributes: {}",
            ATTRIBUTES.join(", ")
        ));
    }
    let mut spec = MapSpec { name: name.into(), ..MapSpec::default() };
    for member in members.iter().filter(|member| member.name != "values") {
        set_attribute(btf, &mut spec, member)?;
    }
    if let Some(values) = members.iter().find(|member| member.name == "values") {
        set_values(btf, &mut spec, values, is_inner)?;
    }
    if spec.kind == MapType::UNSPEC {
        return Err("it has no type; add one such as `__uint(type, BPF_MAP_TYPE_HASH)`".into());
    }
    fit_event_map(&mut spec);
    Ok(spec)
}

/// An event map's `value` may name the type of its records, which Linux does not accept. A
/// ring's size is rounded up to a power of two of pages, as other loaders do.
fn fit_event_map(spec: &mut MapSpec) {
    const PAGE: u32 = 4096;
    let properties = spec.kind.properties();
    if matches!(properties.class, Class::Events | Class::Samples) {
        let size = |size| if matches!(size, Size::Absent) { 0 } else { 4 };
        (spec.key_size, spec.value_size) = (size(properties.key), size(properties.value));
    }
    if properties.capacity == Capacity::RingBytes {
        let rounded = spec.max_entries.max(PAGE).checked_next_power_of_two();
        spec.max_entries = rounded.filter(|_| spec.max_entries > 0).unwrap_or(spec.max_entries);
    }
}

fn set_attribute(btf: &Btf, spec: &mut MapSpec, member: &Member) -> Result<(), String> {
    match member.name.as_str() {
        "type" => spec.kind = MapType(number(btf, member)?),
        "max_entries" => spec.max_entries = number(btf, member)?,
        "map_flags" => spec.flags = number(btf, member)?,
        "map_extra" => spec.extra = long_number(btf, member)?,
        "pinning" => spec.pinned = number(btf, member)? != 0,
        // Where memory comes from makes no difference to a program.
        "numa_node" => {}
        "key_size" => set_size(&mut spec.key_size, number(btf, member)?, "key")?,
        "value_size" => set_size(&mut spec.value_size, number(btf, member)?, "value")?,
        "key" => {
            let (id, size) = sized_type(btf, member)?;
            spec.key_type = Some(id);
            set_size(&mut spec.key_size, size, "key")?;
        }
        "value" => {
            let (id, size) = sized_type(btf, member)?;
            spec.value_type = Some(id);
            set_size(&mut spec.value_size, size, "value")?;
        }
        other => {
            return Err(format!(
                "`{other}` is none of a map's attributes: {}",
                ATTRIBUTES.join(", ")
            ));
        }
    }
    Ok(())
}

/// `__array(values, T)` is an array of pointers to `T`: an inner map's definition, or a prototype.
fn set_values(
    btf: &Btf,
    spec: &mut MapSpec,
    values: &Member,
    is_inner: bool,
) -> Result<(), String> {
    let element = match *btf.kind_of(values.type_id) {
        Kind::Array { element, .. } => btf.pointee(element),
        _ => None,
    };
    let element = element.ok_or("declare `values` with `__array(values, ...)`")?;
    if spec.kind.holds_maps() {
        if is_inner {
            return Err("maps nest only one deep".into());
        }
        let inner = definition(btf, &format!("{}.inner", spec.name), element, true);
        spec.inner = Some(Box::new(inner.map_err(|problem| format!("its inner map: {problem}"))?));
    } else if !spec.kind.holds_programs() {
        return Err("only a map of maps or a program array can have `values`".into());
    }
    set_size(&mut spec.value_size, 4, "value")
}

fn set_size(field: &mut u32, size: u32, what: &str) -> Result<(), String> {
    if *field != 0 && *field != size {
        return Err(format!("its {what} is given as both {field} and {size} bytes; remove one"));
    }
    *field = size;
    Ok(())
}

/// `__uint(name, N)` is a pointer to an array of `N` elements.
fn number(btf: &Btf, member: &Member) -> Result<u32, String> {
    match btf.pointee(member.type_id).map(|array| btf.kind_of(array)) {
        Some(Kind::Array { len, .. }) => Ok(*len),
        _ => Err(format!(
            "declare `{0}` with `__uint({0}, ...)`, or put a struct of plain numbers in \
             SEC(\"maps\"), without the dot",
            member.name
        )),
    }
}

/// `__ulong(name, N)` is an enumeration whose one value is `N`.
fn long_number(btf: &Btf, member: &Member) -> Result<u64, String> {
    match btf.enumerators(member.type_id) {
        [only] => Ok(only.value as u64),
        _ => number(btf, member).map(u64::from),
    }
}

/// `__type(name, T)` is a pointer to `T`.
fn sized_type(btf: &Btf, member: &Member) -> Result<(TypeId, u32), String> {
    let name = &member.name;
    let id = btf.pointee(member.type_id);
    let id = id.ok_or_else(|| format!("declare `{name}` with `__type({name}, ...)`"))?;
    let size = btf.size_of(id).ok_or_else(|| {
        format!("its {name}, `{}`, has no size; define that type in full", btf.type_name(id))
    })?;
    Ok((id, size))
}
