//! The same bytecode through LLVM at -O3, for this processor.

mod compiler;
mod translate;

use anyhow::Result;
pub use compiler::compile_to_object;
pub use translate::translate;

use super::Program;
use crate::peers::library;

pub fn compile(name: &str, module: &str) -> Result<Program> {
    let object = tempfile::Builder::new().suffix(".o").tempfile()?;
    std::fs::write(&object, compile_to_object(module)?.0)?;
    let library = library::compile(&format!("{name}.llvm"), object.path(), [""; 0])?;
    // SAFETY: the translator gives the function that type.
    Ok(unsafe { *library.get(translate::FUNCTION)? })
}
