//! Reads and changes the initial values of global variables.

use std::ops::Range;

use crate::value::{self, Place, ValueError};
use crate::{Error, Global, KconfigState, Object};

/// How many names an error lists.
const MAX_LISTED: usize = 20;

impl Object {
    /// Sets a variable, or a part such as `config.port` or `ports[2]`, from text.
    /// [`value`] describes the forms. On an error nothing changes.
    pub fn set_global(&mut self, name: &str, text: &str) -> Result<(), Error> {
        let (global, path) = self.find_global(name)?;
        match self.kconfig_index(global) {
            Some(_) if path.is_empty() => self.set_kconfig(global, text)?,
            _ => self.set_part(global, path, text)?,
        }
        self.mark_set(global);
        Ok(())
    }

    /// Sets a variable, or a part of one, to exactly as many bytes as it has.
    pub fn set_global_bytes(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let (global, path) = self.find_global(name)?;
        let range = self.byte_range(global, path).map_err(|error| bad_value(name, error))?;
        if range.len() != bytes.len() {
            let reason = format!("it has {} bytes, not {}", range.len(), bytes.len());
            return Err(bad_value(name, ValueError(reason)));
        }
        self.store(global, range.start, bytes);
        self.mark_set(global);
        Ok(())
    }

    /// The initial bytes of a variable, or of a part of one.
    pub fn global_bytes(&self, name: &str) -> Result<Vec<u8>, Error> {
        let (global, path) = self.find_global(name)?;
        let range = self.byte_range(global, path);
        let range = range.map_err(|error| Error::NotFound(format!("`{name}`: {error}")))?;
        Ok(self.load(global)[range].to_vec())
    }

    /// The index in [`Object::globals`] of the variable with a name.
    pub fn global_index(&self, name: &str) -> Option<usize> {
        self.find_global(name).ok().filter(|(_, path)| path.is_empty()).map(|(index, _)| index)
    }

    /// The map that holds a variable, or a part of one, and which bytes of its value those are.
    /// A bitfield gives its whole variable.
    pub fn global_place(&self, name: &str) -> Result<(usize, Range<usize>), Error> {
        let (global, path) = self.find_global(name)?;
        let Global { map, offset, size, .. } = self.globals[global];
        let part = self.byte_range(global, path).unwrap_or(0..size as usize);
        Ok((map, offset as usize + part.start..offset as usize + part.end))
    }

    pub(crate) fn set_part(&mut self, global: usize, path: &str, text: &str) -> Result<(), Error> {
        let mut bytes = self.load(global);
        let Global { name, type_id, .. } = &self.globals[global];
        let outcome = match self.btf.as_ref().zip(*type_id) {
            Some((btf, id)) => Place::whole(id)
                .follow(btf, path)
                .and_then(|place| value::encode_at(btf, place, text, &mut bytes)),
            None if path.is_empty() => value::encode_untyped(text, &mut bytes),
            None => Err(parts_need_types()),
        };
        outcome.map_err(|error| bad_value(&format!("{name}{path}"), error))?;
        self.store(global, 0, &bytes);
        Ok(())
    }

    fn byte_range(&self, global: usize, path: &str) -> Result<Range<usize>, ValueError> {
        let Global { size, type_id, .. } = self.globals[global];
        if path.is_empty() {
            return Ok(0..size as usize);
        }
        let (btf, id) = self.btf.as_ref().zip(type_id).ok_or_else(parts_need_types)?;
        Place::whole(id).follow(btf, path)?.byte_range(btf, size as usize)
    }

    fn load(&self, global: usize) -> Vec<u8> {
        let Global { map, offset, size, .. } = self.globals[global];
        let data = self.maps[map].data.as_deref().unwrap_or_default();
        let stored = data.get(offset as usize..).unwrap_or_default();
        let mut bytes = vec![0; size as usize];
        let len = stored.len().min(bytes.len());
        bytes[..len].copy_from_slice(&stored[..len]);
        bytes
    }

    fn store(&mut self, global: usize, at: usize, bytes: &[u8]) {
        let Global { map, offset, .. } = self.globals[global];
        let data = self.maps[map].data.get_or_insert_default();
        let start = offset as usize + at;
        data.resize(data.len().max(start + bytes.len()), 0);
        data[start..][..bytes.len()].copy_from_slice(bytes);
    }

    fn mark_set(&mut self, global: usize) {
        if let Some(index) = self.kconfig_index(global) {
            self.externs.kconfig[index].state = KconfigState::Set;
        }
    }

    /// Splits `name` into a variable and a path inside it. The name of a static local has a dot
    /// of its own, so the longest match wins.
    fn find_global<'a>(&self, name: &'a str) -> Result<(usize, &'a str), Error> {
        let owner = self.split_name(name);
        let matches = self.globals.iter().enumerate().filter_map(|(index, global)| {
            let path = name.strip_prefix(&global.name).or_else(|| {
                let (member, rest) =
                    owner.filter(|(member, _)| member.maps.contains(&global.map))?;
                rest.strip_prefix(member.plain(&global.name))
            })?;
            (path.is_empty() || path.starts_with(['.', '['])).then_some((index, path))
        });
        let mut matches: Vec<(usize, &str)> = matches.collect();
        matches.sort_by_key(|(_, path)| path.len());
        match matches[..] {
            [] => Err(self.no_such_global(name)),
            [(_, best), (_, next), ..] if best == next => Err(Error::NotFound(format!(
                "`{name}` names static variables of several files; rename one of them"
            ))),
            [best, ..] => Ok(best),
        }
    }

    fn no_such_global(&self, name: &str) -> Error {
        let names = || self.globals.iter().map(|global| global.name.as_str());
        let variable = name.split(['.', '[']).next().unwrap_or(name);
        if let Some(problem) = self.ambiguity("global", variable, names()) {
            return Error::NotFound(problem);
        }
        let as_local = names().find(|known| known.rsplit('.').next() == Some(variable));
        let help = if let Some(nearest) = as_local.or_else(|| value::nearest(variable, names())) {
            format!("did you mean `{nearest}`?")
        } else if self.map_index(name).is_some() {
            "that is the name of a map".into()
        } else if self.globals.is_empty() {
            "the object has none; declare one as `const volatile`, so that the compiler keeps it"
                .into()
        } else {
            format!("the object has {}", value::list(names(), MAX_LISTED))
        };
        Error::NotFound(format!("no global variable `{name}`; {help}"))
    }
}

fn bad_value(name: &str, error: ValueError) -> Error {
    Error::BadValue { name: name.into(), reason: error.0 }
}

fn parts_need_types() -> ValueError {
    ValueError("naming a part of a variable needs its type; build with -g".into())
}
