//! A compiled eBPF object.

mod builtin;
mod clang;
pub(crate) mod kernel_types;
pub(crate) mod rule;

use crate::types::bail;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

pub use kernel_types::KernelTypes;
use xdplane_abi::Helper;
use xdplane_abi::remedy::Remedy;
use xdplane_object::{Insn, ProgramKind, ProgramSpec, Slot, XdpAttach, limits};

use crate::types::list;
use crate::{Direction, Error, ErrorKind, Hook, Result};

/// What `clang -target bpf` made: programs, map definitions and globals.
///
/// It is plain data, cheap to clone. Each [`Engine`](crate::Engine) built from it has maps of its
/// own.
#[derive(Clone, Debug)]
pub struct Object {
    /// Its name in messages.
    pub(crate) name: Arc<str>,
    pub(crate) parsed: Arc<xdplane_object::Object>,
    pub(crate) bytes: Bytes,
}

/// The file itself, which `Debug` leaves out.
#[derive(Clone, Default)]
pub(crate) struct Bytes(Arc<[u8]>);

impl std::fmt::Debug for Bytes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

impl Object {
    /// Reads an object file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let bytes = read_object(path.as_ref());
        let bytes = bytes.map_err(|cause| Error::cannot_read(&name, cause))?;
        Self::named(&name, &bytes)
    }

    /// Compiles a C file with the clang that is installed, or the one that `XDPLANE_CLANG` names,
    /// and any flags in `XDPLANE_CFLAGS`. Clang writes its messages to standard error.
    pub fn compile(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        Self::named(&name, &clang::compile(path.as_ref()).map_err(|error| error.about(&name))?)
    }

    /// Parses an object that is already in memory, as from `include_bytes!`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::named("object", bytes)
    }

    /// One of the programs that come with xdplane: see [`builtins`](Self::builtins).
    pub fn builtin(name: &str) -> Result<Self> {
        match builtin::OBJECTS.iter().find(|(known, _)| *known == name) {
            Some((name, bytes)) => Self::named(name, bytes),
            None => Err(Error::not_found("built-in program", name, Self::builtins())),
        }
    }

    /// The names of the built-in programs.
    pub fn builtins() -> impl Iterator<Item = &'static str> {
        builtin::OBJECTS.iter().map(|(name, _)| *name)
    }

    /// The function names of the programs that can run as XDP.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        self.parsed.programs.iter().filter(|spec| runs_as_xdp(spec)).map(|spec| spec.name.as_str())
    }

    /// The function names of its `cgroup_skb` programs, each with its section's direction.
    pub fn filters(&self) -> impl Iterator<Item = (&str, Direction)> {
        let programs = self.parsed.programs.iter();
        programs.filter_map(|spec| Some((spec.name.as_str(), Direction::of(spec.kind)?)))
    }

    /// The function names of its tc programs, each with its hook if its section gives one.
    pub fn tc_programs(&self) -> impl Iterator<Item = (&str, Option<Hook>)> {
        let tc = self.parsed.programs.iter().filter(|spec| spec.kind.is_tc());
        tc.map(|spec| (spec.name.as_str(), spec.tc_hook()))
    }

    /// The function and section names of its programs of any other type, such as kprobes.
    pub fn other_programs(&self) -> impl Iterator<Item = (&str, &str)> {
        let others = self.parsed.programs.iter().filter(|spec| spec.kind == ProgramKind::Other);
        others.map(|spec| (spec.name.as_str(), spec.section.as_str()))
    }

    fn runnable(&self) -> impl Iterator<Item = &str> {
        let others = self.filters().map(|(name, _)| name);
        self.programs().chain(others).chain(self.tc_programs().map(|(name, _)| name))
    }

    /// What messages call its programs.
    fn sort(&self) -> &'static str {
        let is_xdp = self.programs().next().is_some() && self.tc_programs().next().is_none();
        if is_xdp { "XDP program" } else { "program" }
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The bytes that it was read from.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes.0
    }

    /// Like [`from_bytes`](Self::from_bytes), with a name for messages and for
    /// [`Stage::object`](crate::Stage::object).
    pub fn named(name: &str, bytes: &[u8]) -> Result<Self> {
        let parsed = match rule::Rule::parse(bytes) {
            Some(rule) => rule.map_err(|error| error.about(name))?.generate(true, false)?,
            None => xdplane_object::Object::parse(bytes)
                .map_err(|error| Error::from_object(error).about(name))?,
        };
        Ok(Self { name: name.into(), parsed: Arc::new(parsed), bytes: Bytes(bytes.into()) })
    }

    /// The index of the program with that function or section name.
    pub(crate) fn choose(&self, name: &str) -> Result<usize> {
        let programs = &self.parsed.programs;
        let mut in_section = (0..programs.len()).filter(|&index| programs[index].section == name);
        let by_section = in_section.next().filter(|_| in_section.next().is_none());
        let index = self.parsed.program_index(name).or(by_section);
        let index =
            index.ok_or_else(|| unknown_name(&self.parsed, self.sort(), name, self.runnable()))?;
        if programs[index].kind != ProgramKind::Other {
            return Ok(index);
        }
        Err(unsupported_type(&programs[index]))
    }

    /// Whether the object says that only tail calls lead to a program.
    pub(crate) fn is_tail_call_target(&self, index: usize) -> bool {
        let mut slots = self.parsed.maps.iter().flat_map(|map| &map.slots);
        self.parsed.programs[index].section.ends_with("/tail")
            || slots.any(|(_, slot)| *slot == Slot::Program(index))
    }

    /// The default among some programs, unless there are none. A plain XDP program is preferred to
    /// tail-call targets, static functions and programs in unknown sections, and any XDP program to
    /// other types.
    pub(crate) fn default_among(&self, candidates: &[usize]) -> Result<Option<usize>> {
        let rank = |&index: &usize| {
            let spec = &self.parsed.programs[index];
            let is_plain = matches!(spec.kind, ProgramKind::Xdp { attach: XdpAttach::Device, .. });
            (runs_as_xdp(spec), !self.is_tail_call_target(index), !spec.is_static, is_plain)
        };
        let best = candidates.iter().map(rank).max();
        let mut equals = candidates.iter().filter(|index| Some(rank(index)) == best);
        match (equals.next(), equals.next()) {
            (only, None) => Ok(only.copied()),
            _ => bail!(
                NotFound,
                "it holds several {}s; name one, as in {}:FUNCTION: {}",
                self.sort(),
                self.name,
                list(self.runnable())
            ),
        }
    }

    /// The error for an object from which no program has been selected.
    pub(crate) fn nothing_to_run(&self) -> Error {
        let programs = &self.parsed.programs;
        let tc: Vec<_> = self.tc_programs().map(|(name, _)| name).collect();
        let problem = match tc[..] {
            [] if programs.is_empty() => {
                "it holds no program; put a function in SEC(\"xdp\")".into()
            }
            [] => format!(
                "it holds no XDP or tc program, only the sections {}; put a function in SEC(\"xdp\")",
                list(programs.iter().map(|spec| spec.section.as_str()))
            ),
            [only] => needs_hook(only),
            _ => format!(
                "it holds only tc programs whose sections give no direction; place each that is to \
                 run with {} or tc-egress: {}",
                Remedy::Hook.with("FUNCTION").with(Hook::TcIngress),
                list(tc.into_iter())
            ),
        };
        Error::new(ErrorKind::NotFound, problem)
    }
}

pub(crate) fn needs_hook(function: &str) -> String {
    format!(
        "the section of the tc program `{function}` gives no direction; give {} or tc-egress",
        Remedy::Hook.with(function).with(Hook::TcIngress)
    )
}

/// The index of one of the user's maps.
pub(crate) fn find_map(object: &xdplane_object::Object, name: &str) -> Result<usize> {
    let own = object.maps.iter().take(object.counters().unwrap_or(usize::MAX));
    let index = object.map_index(name).filter(|&index| !object.is_generated(index));
    index.ok_or_else(|| unknown_name(object, "map", name, own.map(|spec| spec.name.as_str())))
}

/// The error for a name that is unknown, or ambiguous within a chain.
pub(crate) fn unknown_name<'a>(
    object: &xdplane_object::Object,
    sort: &str,
    name: &str,
    known: impl Iterator<Item = &'a str>,
) -> Error {
    let known: Vec<_> = known.collect();
    match object.ambiguity(sort, name, known.iter().copied()) {
        Some(problem) => Error::new(ErrorKind::NotFound, problem),
        None => Error::not_found(sort, name, known.into_iter()),
    }
}

pub(crate) fn unsupported_type(ProgramSpec { name, section, .. }: &ProgramSpec) -> Error {
    let message =
        format!("`{name}` is not an XDP, tc or cgroup_skb program: it is in SEC(\"{section}\")");
    Error::new(ErrorKind::Unsupported, message)
}

fn runs_as_xdp(spec: &ProgramSpec) -> bool {
    matches!(spec.kind, ProgramKind::Xdp { .. } | ProgramKind::Unknown)
}

/// Reads no more than the parser needs to refuse it: a wrong file may be huge, or endless.
fn read_object(path: &Path) -> std::io::Result<Vec<u8>> {
    const ENOUGH_TO_IDENTIFY: u64 = 4096;
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.by_ref().take(ENOUGH_TO_IDENTIFY).read_to_end(&mut bytes)?;
    if bytes.starts_with(b"\x7fELF") {
        file.take(limits::MAX_OBJECT_BYTES as u64).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// Whether the instructions call a helper that passes a test.
pub(crate) fn calls(insns: &[Insn], test: fn(&Helper) -> bool) -> bool {
    insns.iter().filter_map(|insn| Helper::by_number(insn.helper()?)).any(test)
}
