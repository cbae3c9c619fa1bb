//! The C type of a key, a value, a global or an event. A part of it is named by a path.

use pyo3::prelude::*;
use xdplane::unstable::binding::{self, Form};

use crate::errors::{Error, Result};

#[pyclass(frozen, module = "xdplane._native")]
pub struct Layout(pub binding::Layout);

#[pymethods]
impl Layout {
    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    /// What sort of Python value a part takes, and its size. `None` if there is no such part.
    fn form(&self, path: &str) -> Option<(&'static str, usize)> {
        let part = self.0.whole().follow(path)?;
        let form = match part.shape.form {
            Form::Struct(_) => "struct",
            Form::Array(_) => "array",
            Form::Text => "text",
            Form::Hex => "bytes",
            Form::Typed { .. } | Form::Number { .. } => "number",
            _ => "address",
        };
        Some((form, part.range().len()))
    }

    /// The paths of a struct's fields, in the order in which they are given without names.
    fn columns(&self, path: &str) -> Vec<String> {
        let columns = self.0.whole().follow(path).into_iter().flat_map(|part| part.columns());
        columns.map(|(path, _)| path).collect()
    }

    /// `value` with one part replaced.
    fn write(&self, value: &[u8], path: &str, text: &str) -> Result<Vec<u8>> {
        let mut value = value.to_vec();
        value.resize(self.0.size(), 0);
        let done = self.0.find(path).and_then(|part| self.0.part(part, text, &mut value));
        done.map(|()| value).map_err(Error::invalid)
    }

    /// Several copies of a value give their total.
    fn json(&self, copies: &[u8]) -> String {
        self.0.json_text(copies)
    }
}
