//! Where a load gets its programs: an object, or instructions made by hand.

use xdplane_abi::program_type::LoadType;
use xdplane_object::{LinkedProgram, Object, ProgramKind, XdpAttach};

use crate::rewrite::counting;
use crate::{Error, Result};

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
    /// Its type, if that is one that the engine does not run.
    pub other: Option<LoadType>,
    /// The interface that it is to be bound to.
    pub device: Option<u32>,
}

impl Code<'_> {
    pub fn load_type(&self) -> LoadType {
        self.other.unwrap_or(self.linked.kind.load_type())
    }
}

impl Source {
    /// One of its programs as it [reports](crate::reporting), if it is to.
    pub fn reporting(&self, program: &LinkedProgram) -> Option<LinkedProgram> {
        match self {
            Source::Object(object) => crate::rewrite::reporting::rewrite(object, program),
            Source::Linked(_) => None,
        }
    }

    /// `entry` is the type of the program that leads to it, if that is some other than ours.
    pub fn code(&self, index: usize, entry: Option<LoadType>) -> Result<Code<'_>> {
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
                    other: None,
                    device: None,
                });
            }
        };
        let spec = object.programs.get(index).ok_or_else(missing)?;
        let (frags, attach, other) = match spec.kind {
            ProgramKind::Xdp { frags, attach } => (frags, attach, None),
            ProgramKind::Skb { .. } => (false, XdpAttach::Device, None),
            ProgramKind::Unknown => (false, XdpAttach::Device, entry),
            ProgramKind::Other if entry.is_some() => {
                (false, XdpAttach::Device, LoadType::of_unsupported(&spec.section).or(entry))
            }
            ProgramKind::Other => {
                return Err(Error::Unsupported(format!(
                    "`{}` is not an XDP, tc or cgroup_skb program: it is in SEC(\"{}\")",
                    spec.name, spec.section
                )));
            }
        };
        let (mut linked, license) = (object.link(index)?, object.license_of(index));
        if attach == XdpAttach::Device {
            counting::insert(object, index, frags, &mut linked)?;
        }
        Ok(Code { linked, license, frags, attach, other, device: None })
    }
}
