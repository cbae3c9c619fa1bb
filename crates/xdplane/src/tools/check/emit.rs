//! Shows what the JIT makes of a program.

use xdplane_vm::Listing;

use super::Check;
use crate::{Backend, Error, Result};

/// A form of the compiled program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Emit {
    /// The engine's intermediate representation, after all its optimisations.
    Ir,
    /// The machine code for this host, as assembly.
    Assembly,
}

impl Check {
    /// Compiles each program that [`run`](Self::run) would check, and returns them all as text. The
    /// text is for people to read, and its format may change in any release.
    ///
    /// # Errors
    /// If the engine cannot load one of the programs.
    pub fn emit(self, form: Emit) -> Result<String> {
        let listing = if form == Emit::Ir { Listing::Ir } else { Listing::Assembly };
        let subject = self.builder.subject();
        let mut texts = Vec::new();
        for name in self.builder.candidates().map_err(|error| error.about(&subject))? {
            let engine = self.builder.alone(&name).backend(Backend::Interpreter).build()?;
            for program in engine.runtime.vm_programs().filter(|it| it.name() == name).take(1) {
                let text =
                    program.listing(listing).map_err(|it| Error::from_load(it).about(&subject))?;
                texts.push(format!("; program {name}\n{text}"));
            }
        }
        Ok(texts.join("\n"))
    }
}
