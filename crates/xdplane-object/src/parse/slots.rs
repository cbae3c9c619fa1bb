//! The initial contents of program arrays and maps of maps. They come from a map's `values` member,
//! or from a program that claims a slot by Cilium's `btf_decl_tag("tail:MAP/KEY")` or by
//! iproute2's section name `ID/KEY`.
//!
//! A claim that cannot be honoured is an error, unless its program is for tc or of a type that never
//! runs here. Such a program often comes with an XDP program that does not need it.

use std::collections::HashMap;

use super::code::{Address, Code};
use super::maps::{Maps, initialisers, tail_call_tags};
use crate::btf::Btf;
use crate::elf::Elf;
use crate::{Error, ProgramKind, ProgramSpec, Slot};

impl Maps {
    /// Reads the static initialisers, which may name programs.
    pub fn fill_slots(
        &mut self,
        elf: &Elf,
        code: &Code,
        programs: &[ProgramSpec],
        btf: Option<&Btf>,
    ) -> Result<(), Error> {
        self.fill_declared_slots(elf, code)?;
        self.fill_legacy_tail_calls(programs)?;
        btf.map_or(Ok(()), |btf| self.fill_tagged_tail_calls(btf, code, programs))?;
        self.order_slots(programs)
    }

    fn fill_declared_slots(&mut self, elf: &Elf, code: &Code) -> Result<(), Error> {
        for initialiser in initialisers(elf) {
            let (map, key) = self.slot_at(initialiser.at).ok_or_else(|| {
                Error::Unsupported("a map in `.maps` has an initialiser outside `values`".into())
            })?;
            let holds_programs = self.specs[map].kind.holds_programs();
            let slot = initialiser.target.and_then(|(section, byte)| match holds_programs {
                true => code.program_at(Address::of_byte(section, byte)?).map(Slot::Program),
                false => self.declared_at(section, byte).map(Slot::Map),
            });
            let slot = slot.ok_or_else(|| {
                let wanted = if holds_programs { "a program with a SEC()" } else { "a map" };
                let problem = format!("`values[{key}]` must be {wanted} in this object");
                Error::bad_map(&self.specs[map].name, problem)
            })?;
            self.specs[map].slots.push((key, slot));
        }
        Ok(())
    }

    fn fill_tagged_tail_calls(
        &mut self,
        btf: &Btf,
        code: &Code,
        programs: &[ProgramSpec],
    ) -> Result<(), Error> {
        let by_type = code.programs_by_type();
        let by_name = self.specs.iter().map(|spec| spec.name.clone()).zip(0..);
        let by_name: HashMap<_, _> = by_name.collect();
        for (target, tag) in tail_call_tags(btf) {
            let name = &btf.get(target).name;
            let refuse = |problem| {
                Error::Unsupported(format!("the tag \"tail:{tag}\" of `{name}`: {problem}"))
            };
            let program = *by_type.get(&target).ok_or_else(|| {
                refuse("that is no program of this object; define it in a SEC()".into())
            })?;
            let (array, key) = tag.rsplit_once('/').unwrap_or((tag, ""));
            let claimed = match (by_name.get(array), number(key)) {
                (_, None) => Err("write it as \"tail:MAP/KEY\", where KEY is a number".into()),
                (None, _) => Err(format!("there is no map `{array}`")),
                (Some(&array), Some(key)) => self.claim(array, key, program),
            };
            claimed.or_else(|problem| unless_optional(&programs[program], refuse(problem)))?;
        }
        Ok(())
    }

    fn fill_legacy_tail_calls(&mut self, programs: &[ProgramSpec]) -> Result<(), Error> {
        for (index, program) in programs.iter().enumerate() {
            let ProgramSpec { name, section, .. } = program;
            let Some((id, key)) = section.split_once('/') else { continue };
            let Some(id) = number(id) else { continue };
            let claimed = match (self.by_legacy_id.get(&id), number(key)) {
                (_, None) => Err("write it as \"ID/KEY\", where KEY is a number".into()),
                (None, _) => Err(format!("no map in SEC(\"maps\") has the id {id}")),
                (Some(&array), Some(key)) => self.claim(array, key, index),
            };
            claimed.or_else(|problem| {
                let problem = format!("the section \"{section}\" of `{name}`: {problem}");
                unless_optional(program, Error::Unsupported(problem))
            })?;
        }
        Ok(())
    }

    /// The loader checks the key against the array's size, which can still change.
    fn claim(&mut self, array: usize, key: u32, program: usize) -> Result<(), String> {
        let spec = &mut self.specs[array];
        if !spec.kind.holds_programs() {
            return Err(format!("map `{}` is not a program array", spec.name));
        }
        spec.slots.push((key, Slot::Program(program)));
        Ok(())
    }

    /// Sorts each map's slots by key, and refuses two occupants of one.
    fn order_slots(&mut self, programs: &[ProgramSpec]) -> Result<(), Error> {
        for spec in &mut self.specs {
            spec.slots.sort_by_key(|(key, _)| *key);
            spec.slots.dedup();
            for pair in spec.slots.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
                let both = match [pair[0].1, pair[1].1] {
                    [Slot::Program(a), Slot::Program(b)] => match [&programs[a], &programs[b]] {
                        both if both.into_iter().all(is_optional) => continue,
                        [a, b] => format!("both `{}` and `{}`", a.name, b.name),
                    },
                    _ => "two maps".into(),
                };
                let problem = format!("{both} claim key {}; give each its own", pair[0].0);
                return Err(Error::bad_map(&spec.name, problem));
            }
        }
        Ok(())
    }
}

fn unless_optional(program: &ProgramSpec, error: Error) -> Result<(), Error> {
    if is_optional(program) { Ok(()) } else { Err(error) }
}

fn is_optional(program: &ProgramSpec) -> bool {
    program.kind == ProgramKind::Other || program.kind.is_tc()
}

/// A number as C writes it, which is how both loaders read it.
fn number(text: &str) -> Option<u32> {
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', ..] => (text, 8),
        _ => (text, 10),
    };
    u32::from_str_radix(digits, radix).ok()
}
