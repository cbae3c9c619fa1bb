//! How often each source line and branch has run.

use std::path::{Path, PathBuf};

use pyo3::prelude::*;
use xdplane::cover;

use crate::engine::Engine;
use crate::errors::Result;

#[pyclass(frozen, module = "xdplane._native")]
#[derive(Default)]
pub struct Coverage(parking_lot::Mutex<cover::Coverage>);

/// Its number, its runs if it has instructions, and the runs of both ways of each branch.
type Line = (u32, Option<u64>, Vec<[u64; 2]>);

#[pymethods]
impl Coverage {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn watch(&self, engine: &Engine) -> Result<()> {
        Ok(self.0.lock().watch(&mut engine.engine.lock())?)
    }

    fn collect(&self, engine: &Engine) {
        self.0.lock().collect(&mut engine.engine.lock());
    }

    /// Each file's path if it was found, or else its name, with its lines.
    fn files(&self, folders: Vec<PathBuf>) -> Vec<(String, Vec<Line>)> {
        let line = |line: cover::Line| {
            (line.number, line.runs, line.branches.iter().map(|branch| branch.runs).collect())
        };
        let file = |file: cover::File| {
            let name = file.path.map_or(file.name, |path| path.display().to_string());
            (name, file.lines.into_iter().map(line).collect())
        };
        let folders: Vec<&Path> = folders.iter().map(AsRef::as_ref).collect();
        self.0.lock().files(&folders).into_iter().map(file).collect()
    }
}
