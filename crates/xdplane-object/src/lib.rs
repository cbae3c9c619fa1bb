//! ELF and BTF to plain data, for xdplane.

#![forbid(unsafe_code)]

pub mod btf;
mod error;
mod insn;
pub mod limits;
mod linked;
mod spec;

pub use error::Error;
pub use insn::{Insn, pseudo};
pub use linked::{Function, Kfunc, Line, LinkedProgram, Poisoned};
pub use spec::{Global, MapSpec, ProgramKind, ProgramSpec, Slot, XdpAttach};

/// A parsed eBPF object file.
#[derive(Clone, Debug)]
pub struct Object {
    /// The entry points.
    pub programs: Vec<ProgramSpec>,
    /// The maps, global data included.
    pub maps: Vec<MapSpec>,
    /// The variables in global data.
    pub globals: Vec<Global>,
    /// The types.
    pub btf: Option<btf::Btf>,
    /// The licence.
    pub license: String,
}

impl Object {
    /// Parses an object file.
    pub fn parse(_bytes: &[u8]) -> Result<Object, Error> {
        Err(Error::Unsupported("reading objects is not written yet".into()))
    }

    /// Links one program.
    pub fn link(&self, _program: usize) -> Result<LinkedProgram, Error> {
        Err(Error::Unsupported("linking is not written yet".into()))
    }

    /// Sets a global from text.
    pub fn set_global(&mut self, name: &str, _text: &str) -> Result<(), Error> {
        Err(Error::NotFound(format!("no global variable `{name}`")))
    }

    /// Sets a global's bytes.
    pub fn set_global_bytes(&mut self, name: &str, _bytes: &[u8]) -> Result<(), Error> {
        Err(Error::NotFound(format!("no global variable `{name}`")))
    }
}
