//! The module `xdplane._native`, which passes bytes and text between Python and the library.
//!
//! What users see is written in Python, in `xdplane/`. `xdplane/_native.pyi` has this module's types.

#![cfg(feature = "extension")]

mod check;
mod coverage;
mod engine;
mod errors;
mod layout;
mod map;
mod options;
mod outcome;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        check::{refusals, run},
        coverage::Coverage,
        engine::Engine,
        layout::Layout,
        map::Map,
        options::Program,
        outcome::{Outcome, Recording},
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        xdplane::unstable::set_spelling(crate::errors::spell);
        module.add("VERSION", env!("CARGO_PKG_VERSION"))
    }
}
