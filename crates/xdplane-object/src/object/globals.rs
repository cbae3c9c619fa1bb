//! Reads and changes the initial values of global variables.

use std::ops::Range;

use crate::value::{self, Layout, Problem};
use crate::{Error, Global, KconfigState, Object};

/// How many names an error lists.
const MAX_LISTED: usize = 20;

impl Global {
    /// Its bytes in its section's, which may leave out zeroes at the end.
    pub fn bytes_in(&self, section: &[u8]) -> Vec<u8> {
        let stored = section.get(self.offset as usize..).unwrap_or_default();
        let mut bytes = stored[..stored.len().min(self.size as usize)].to_vec();
        bytes.resize(self.size as usize, 0);
        bytes
    }
}

impl Object {
    /// How one of [`Object::globals`] is read and shown.
    pub fn global_layout(&self, global: &Global) -> Layout {
        Layout::new(self.btf.as_ref(), global.type_id, global.size as usize, &global.name)
            .with_value_order(&self.maps[global.map].uses, global.offset as usize)
    }

    /// Sets a variable, or a part such as `config.port` or `ports[2]`, from text.
    /// docs/reference/map-text.md describes the forms. On an error nothing changes.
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
            return Err(bad_value(name, reason));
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
        let (layout, mut bytes) = (self.settable(global), self.load(global));
        // Without its type a variable of an integer's size is one, so `80` is no byte in hex.
        let is_number = layout.is_untyped() && matches!(layout.size(), 1 | 2 | 4 | 8);
        let is_digits = text.starts_with(|first: char| first.is_ascii_digit());
        let sign = if is_number && is_digits && text.parse::<u64>().is_ok() { "+" } else { "" };
        let part = layout.find(path);
        let done = part.and_then(|part| layout.part(part, &format!("{sign}{text}"), &mut bytes));
        done.map_err(|problem| {
            bad_value(&format!("{}{path}", self.globals[global].name), problem)
        })?;
        self.store(global, 0, &bytes);
        Ok(())
    }

    /// A variable with a flexible array is larger than its type.
    fn settable(&self, global: usize) -> Layout {
        let global = &self.globals[global];
        let typed = self.btf.as_ref().zip(global.type_id).and_then(|(btf, id)| btf.size_of(id));
        let size = typed.filter(|&size| size > 0).map_or(global.size, |size| size.min(global.size));
        self.global_layout(&Global { size, ..global.clone() })
    }

    fn byte_range(&self, global: usize, path: &str) -> Result<Range<usize>, Problem> {
        if path.is_empty() {
            return Ok(0..self.globals[global].size as usize);
        }
        let layout = self.settable(global);
        let part = Some(layout.find(path)?).filter(|part| part.bitfield().is_none());
        Ok(part.ok_or("it is a bitfield, which has no bytes of its own")?.range())
    }

    fn load(&self, global: usize) -> Vec<u8> {
        let global = &self.globals[global];
        global.bytes_in(self.maps[global.map].data.as_deref().unwrap_or_default())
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

fn bad_value(name: &str, reason: Problem) -> Error {
    Error::BadValue { name: name.into(), reason }
}
