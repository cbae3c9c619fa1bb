//! An object: parsing it, setting its globals and linking its programs.

mod globals;
mod kconfig;
mod link;
mod member;
mod tapping;

pub use kconfig::{DEFAULT_HZ, jiffies};
pub use member::{Actions, Added, Member, RunConfig};
pub use tapping::Tapping;

use crate::btf::Btf;
use crate::bytes::c_string;
use crate::elf::Elf;
use crate::parse::code::Code;
use crate::parse::externs::Externs;
use crate::parse::maps::Maps;
use crate::{Error, Global, MapSpec, ProgramSpec, Target};

/// An eBPF object file, as plain data.
#[derive(Clone, Debug, Default)]
pub struct Object {
    /// The entry points, of every type, in the order of the file.
    pub programs: Vec<ProgramSpec>,
    /// The declared maps, then the sections of global data.
    pub maps: Vec<MapSpec>,
    /// The variables in global data.
    pub globals: Vec<Global>,
    /// The types, if the object was built with `-g`.
    pub btf: Option<Btf>,
    /// The text of the `license` section; empty if there is none.
    pub license: String,
    /// The programs that it was [joined](Object::join) from, in the order that they run.
    pub members: Vec<Member>,
    /// What [`Object::link`] resolves CO-RE relocations against.
    pub target: Target,
    /// Whether [`Object::wrap`] is to add tap points, if it also keeps totals.
    pub tapping: Option<Tapping>,
    /// For each section of code, the first of the programs that it came with.
    pub(crate) section_owners: Vec<usize>,
    /// What [`Object::wrap`] has added.
    pub(crate) wrapper: Option<Wrapper>,
    pub(crate) code: Code,
    pub(crate) externs: Externs,
}

/// What [`Object::wrap`] has added.
#[derive(Clone, Debug)]
pub(crate) struct Wrapper {
    /// The index of the map of counters. Only the wrapper's maps follow it.
    pub counters: usize,
    /// Each segment's program, and the first member in it.
    pub segments: Vec<(usize, usize)>,
}

impl Object {
    /// Reads the bytes of an object file.
    pub fn parse(bytes: &[u8]) -> Result<Object, Error> {
        let elf = Elf::parse(bytes)?;
        let mut btf = elf.section(".BTF").map(|section| Btf::parse(section.data)).transpose()?;
        if let Some(btf) = &mut btf {
            btf.fix_up(&elf);
        }
        let mut maps = Maps::read(&elf, btf.as_ref())?;
        let externs = Externs::read(&elf, btf.as_mut(), &mut maps)?;
        let code = Code::read(&elf, btf.as_ref(), &maps, &externs)?;
        let programs = code.programs(&elf, btf.as_ref());
        maps.fill_slots(&elf, &code, &programs, btf.as_ref())?;
        if let Some(btf) = &mut btf {
            code.mark_hidden_functions_static(btf);
        }
        let license = elf.section("license").map_or("", |section| c_string(section.data)).into();
        let Maps { specs: maps, globals, .. } = maps;
        Ok(Object { programs, maps, globals, btf, license, code, externs, ..Object::default() })
    }

    /// The index of the program with a name.
    pub fn program_index(&self, name: &str) -> Option<usize> {
        self.programs.iter().position(|program| program.name == name).or_else(|| {
            let (member, plain) = self.split_name(name)?;
            member.programs.clone().find(|&index| member.plain(&self.programs[index].name) == plain)
        })
    }

    /// The index of the map with a name.
    pub fn map_index(&self, name: &str) -> Option<usize> {
        self.maps.iter().position(|map| map.name == name).or_else(|| {
            let (member, plain) = self.split_name(name)?;
            member.maps.iter().copied().find(|&index| member.plain(&self.maps[index].name) == plain)
        })
    }
}
