//! Where a load gets its programs: an object, or instructions made by hand.

use xdplane_object::{LinkedProgram, Object, ProgramKind, XdpAttach};

use crate::{Error, Result, vmlinux};

#[derive(Debug)]
pub enum Source {
    Object(Box<Object>),
    Linked(Vec<LinkedProgram>),
}

/// A linked program, and what the kernel is told about it besides.
pub struct Code<'a> {
    pub linked: LinkedProgram,
    pub license: &'a str,
    pub frags: bool,
    pub attach: XdpAttach,
}

impl Source {
    /// One of its programs as it [reports](crate::reporting), if it is to.
    pub fn reporting(&self, program: &LinkedProgram) -> Option<LinkedProgram> {
        match self {
            Source::Object(object) => crate::reporting::rewrite(object, program),
            Source::Linked(_) => None,
        }
    }

    pub fn code(&self, index: usize) -> Result<Code<'_>> {
        let missing = || Error::BadArgument(format!("there is no program {index}"));
        let object = match self {
            Source::Object(object) => object,
            Source::Linked(programs) => {
                let linked = programs.get(index).ok_or_else(missing)?.clone();
                return Ok(Code {
                    linked,
                    license: "GPL",
                    frags: false,
                    attach: XdpAttach::Device,
                });
            }
        };
        let spec = object.programs.get(index).ok_or_else(missing)?;
        let (frags, attach) = match spec.kind {
            ProgramKind::Xdp { frags, attach } => (frags, attach),
            ProgramKind::Unknown | ProgramKind::CgroupSkb { .. } => (false, XdpAttach::Device),
            ProgramKind::Other => {
                return Err(Error::Unsupported(format!(
                    "`{}` is not an XDP program: it is in SEC(\"{}\")",
                    spec.name, spec.section
                )));
            }
        };
        Ok(Code { linked: link(object, index)?, license: object.license_of(index), frags, attach })
    }
}

/// A kernel without BTF can still run a program that asks only about the built-in layouts, since
/// those never change.
fn link(object: &Object, index: usize) -> Result<LinkedProgram> {
    let why_not = match object.has_co_re().then(vmlinux::types) {
        None => return Ok(object.link(index)?),
        Some(Ok(kernel)) => return Ok(object.link_for_kernel(index, kernel)?),
        Some(Err(why_not)) => why_not,
    };
    let linked = object.link(index)?;
    match linked.assumed_types.first() {
        None => Ok(linked),
        Some(name) => Err(Error::Unsupported(format!(
            "`{}` needs this kernel's layout of `{name}`: {why_not}",
            linked.name
        ))),
    }
}
