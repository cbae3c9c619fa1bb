//! A map, with its keys and values as bytes.

use std::path::PathBuf;

use pyo3::prelude::*;
use xdplane::List;
use xdplane::unstable::map_type::Class;
use xdplane::unstable::{binding, type_of};

use crate::errors::Result;
use crate::layout::Layout;

#[pyclass(frozen, module = "xdplane._native")]
pub struct Map(pub xdplane::Map);

#[pymethods]
impl Map {
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn type_name(&self) -> String {
        self.0.type_name()
    }

    #[getter]
    fn holds(&self) -> &'static str {
        match type_of(&self.0).class() {
            Class::Array => "array",
            Class::Keyed => "keyed",
            Class::Programs => "programs",
            Class::Maps => "maps",
            Class::Sequence | Class::Set => "values",
            Class::Samples => "samples",
            Class::Events => "events",
        }
    }

    #[getter]
    fn max_entries(&self) -> u32 {
        self.0.max_entries()
    }

    fn layouts(&self) -> (Layout, Layout) {
        binding::layouts(&self.0).map(|layout| Layout(layout.clone())).into()
    }

    fn parse_key(&self, text: &str) -> Result<Vec<u8>> {
        Ok(self.0.parse_key(text)?)
    }

    fn parse_value(&self, text: &str) -> Result<Vec<u8>> {
        Ok(self.0.parse_value(text)?)
    }

    fn key_text(&self, key: &[u8]) -> String {
        self.0.key_text(key)
    }

    fn keys(&self) -> Result<Vec<Vec<u8>>> {
        Ok(self.0.keys()?)
    }

    fn count(&self) -> Result<usize> {
        Ok(self.0.keys()?.len())
    }

    /// The keys in order. An array leaves out those whose values are zero.
    fn keys_in_use(&self) -> Result<Vec<Vec<u8>>> {
        let mut keys = Vec::new();
        self.0.for_each(|key, _| keys.push(key.to_vec()))?;
        Ok(keys)
    }

    fn get(&self, key: &[u8]) -> Result<Option<Vec<Vec<u8>>>> {
        Ok(self.0.get_all(key)?)
    }

    fn matched_prefix(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.0.matched_prefix(key)?)
    }

    fn insert(&self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.0.insert(key, value)?)
    }

    fn insert_copies(&self, key: &[u8], values: Vec<Vec<u8>>) -> Result<()> {
        Ok(binding::insert_copies(&self.0, key, &values)?)
    }

    fn set_fields(&self, key: &[u8], text: &str) -> Result<()> {
        Ok(self.0.set_fields(key, text)?)
    }

    fn remove(&self, key: &[u8]) -> Result<bool> {
        Ok(self.0.remove(key)?)
    }

    fn push(&self, value: &[u8]) -> Result<()> {
        Ok(self.0.push(value)?)
    }

    fn items(&self) -> Result<Vec<Vec<u8>>> {
        Ok(self.0.items()?)
    }

    /// Returns how many entries the list has, and any notes on how it was read.
    fn load(&self, path: PathBuf, fields: Vec<String>) -> Result<(usize, Vec<String>)> {
        let list = fields.iter().fold(List::open(path)?, |list, field| list.field(field));
        let done = self.0.load_list(list)?;
        Ok((done.entries(), done.notes().to_vec()))
    }
}
