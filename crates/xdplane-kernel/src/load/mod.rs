//! A program in the kernel, with its maps and the programs that it can tail-call.

pub mod bind;
pub mod debug;
pub mod program;
mod slots;
pub mod source;
mod targets;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use xdplane_abi::program_type::LoadType;
use xdplane_object::{
    DEFAULT_HZ, KernelTypes, LinkedProgram, MapSpec, Object, ProgramKind, Slot, XdpAttach,
};

use crate::events::Events;
use crate::host::cpus::Cpu;
use crate::host::{kconfig, privilege, vmlinux};
use crate::map::{self, MapSet};
use crate::rewrite::clock::Clock;
use crate::rewrite::guesses::Guesses;
use crate::rewrite::metadata;
use crate::sys::{self, Fd};
use crate::{Error, Map, ProgramHandle, Reference, Result, SharedClock};
use program::Program;
use source::{Code, Source};

/// Choices for a load.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Gives programs the engine's time, random numbers and CPU number.
    pub shared_clock: Option<SharedClock>,
    /// The CPU for test runs. The default is the lowest that the loading thread may use.
    pub cpu: Option<usize>,
    /// Loads a program that the engine does not run as this type, only to have it verified.
    pub other_type: Option<LoadType>,
    /// Programs, inner maps and targets for reused maps wait for [`Loaded::take_pending`].
    pub defers_writes: bool,
    /// Gives large arrays `BPF_F_MMAPABLE`, which makes [`Map::for_each_in_use`] quick.
    pub maps_arrays: bool,
}

/// Programs in the kernel, on one set of maps. Programs and maps are named by the object's indices.
#[derive(Debug)]
pub struct Loaded {
    pub(crate) source: Source,
    notes: Vec<String>,
    pub(crate) btf: Option<Fd>,
    pub(crate) maps: MapSet,
    pub(crate) programs: BTreeMap<usize, Program>,
    pub(crate) entry: usize,
    /// If the entry reads metadata, its copies that are bound to interfaces.
    bound: Option<BTreeMap<u32, ProgramHandle>>,
    pub(crate) cpu: Cpu,
    /// A network namespace of its own, which is made for the first test run that needs one.
    pub(crate) network: Arc<std::sync::OnceLock<sys::Namespace>>,
    pub(crate) clock: Option<Clock>,
    guesses: Option<Guesses>,
    other_type: Option<LoadType>,
    /// The maps whose new entries wait, each with those.
    pub(crate) pending: BTreeMap<usize, Vec<Reference>>,
    pub(crate) events: Events,
    /// Where a test run leaves its packet.
    pub(crate) output: Vec<u8>,
}

impl Loaded {
    /// Loads one of an object's programs. Set globals and map sizes on the object first;
    /// only a perf event array may be left without a size. Requests to pin a map are ignored.
    pub fn new(object: &Object, program: usize, options: Options) -> Result<Loaded> {
        Loaded::reusing(object, program, options, &BTreeMap::new())
    }

    /// Like [`new`](Self::new), but the maps at some of the object's indices exist already.
    ///
    /// Each must have the declared type and sizes of key and value. It keeps its capacity and its
    /// contents, and static initialisers fill only the empty slots of a program array.
    pub fn reusing(
        object: &Object,
        program: usize,
        options: Options,
        reused: &BTreeMap<usize, Map>,
    ) -> Result<Loaded> {
        privilege::require_linux()?;
        let mut adapted = Box::new(object.clone());
        kconfig::read_kconfig(&mut adapted);
        adapted.target.features = None;
        if matches!(adapted.target.types, KernelTypes::Unknown) {
            adapted.target.types = KernelTypes::Host(vmlinux::types_with);
        }
        let mut notes = Vec::new();
        let btf = object.btf.as_ref().map(debug::load_types).transpose();
        let btf = btf.unwrap_or_else(|note| {
            notes.push(note);
            None
        });
        let maps = adapted.maps.clone();
        Loaded::load(Source::Object(adapted), program, &maps, reused, btf, notes, options)
            .map_err(privilege::explain)
    }

    /// Loads instructions that came from no object, under the GPL and without BTF.
    ///
    /// The first program is the one that runs; any others are for program arrays. A program needs
    /// only its `insns`, and its `kfuncs` if it calls any.
    pub fn from_linked(
        programs: &[LinkedProgram],
        maps: &[MapSpec],
        options: Options,
    ) -> Result<Loaded> {
        privilege::require_linux()?;
        let source = Source::Linked(programs.to_vec());
        Loaded::load(source, 0, maps, &BTreeMap::new(), None, Vec::new(), options)
            .map_err(privilege::explain)
    }

    fn load(
        source: Source,
        entry: usize,
        maps: &[MapSpec],
        reused: &BTreeMap<usize, Map>,
        btf: Option<Fd>,
        notes: Vec<String>,
        options: Options,
    ) -> Result<Loaded> {
        let cpu = Cpu::choose(options.cpu)?;
        let (hz, has_tc) = match &source {
            Source::Object(object) => {
                (object.hz(), object.programs.iter().any(|it| it.kind.is_tc()))
            }
            Source::Linked(programs) => (DEFAULT_HZ, programs.iter().any(|it| it.kind.is_tc())),
        };
        let clock = options.shared_clock.map(|it| Clock::new(it, hz, has_tc, cpu)).transpose()?;
        let mut given = match (&source, &clock) {
            (Source::Object(object), Some(_)) => map::stand_ins(object, entry, btf.as_ref(), cpu)?,
            _ => BTreeMap::new(),
        };
        given.extend(reused.clone());
        let maps = if options.maps_arrays { map::with_mappable_arrays(maps) } else { maps.into() };
        let maps = MapSet::create(&maps, &given, btf.as_ref(), cpu);
        let (programs, events, output) = Default::default();
        let (guesses, other_type) = (Guesses::new(&maps, cpu)?, options.other_type);
        let mut loaded = Loaded {
            source,
            notes,
            btf,
            maps,
            programs,
            entry,
            bound: None,
            cpu,
            network: Arc::default(),
            clock,
            guesses,
            other_type,
            pending: reused
                .keys()
                .filter(|_| options.defers_writes)
                .map(|&map| (map, Vec::new()))
                .collect(),
            events,
            output,
        };
        loaded.load_program(entry).map_err(|error| loaded.with_notes(error))?;
        Ok(loaded)
    }

    /// The caller cannot get the notes of a failed load, and they may explain the failure.
    fn with_notes(&self, mut error: Error) -> Error {
        if let Error::Refused(refusal) = &mut error {
            refusal.notes.extend_from_slice(&self.notes);
        }
        error
    }

    /// Loads a program and all that it can reach through static initialisers. A program array is
    /// filled only now, as one that nothing uses may name programs of other types.
    pub fn load_program(&mut self, index: usize) -> Result<()> {
        let mut seen = self.named_maps();
        let (mut pending, mut new, mut calls) = (vec![index], BTreeMap::new(), Vec::new());
        while let Some(index) = pending.pop() {
            if self.programs.contains_key(&index) || new.contains_key(&index) {
                continue;
            }
            let program = self.verify(index, None)?;
            for &array in program.maps.iter().filter(|&&map| seen.insert(map)) {
                for &(key, slot) in &self.maps.get(array)?.spec().slots {
                    if let Slot::Program(target) = slot {
                        self.check_same_type(&program, target)?;
                        pending.push(target);
                        calls.push((array, key, target));
                    }
                }
            }
            new.insert(index, program);
        }
        for (array, key, target) in calls {
            let program = new.get(&target).unwrap_or_else(|| &self.programs[&target]);
            let (key, program) = (key.to_ne_bytes(), program.fd.number().to_ne_bytes());
            // What the host has put there already takes precedence.
            if self.pending_at(array, &key).is_none()
                && self.map(array)?.lookup_any(&key)?.is_none()
            {
                self.write_reference(array, &key, &program)?;
            }
        }
        self.programs.append(&mut new);
        Ok(())
    }

    /// Linux's own refusal would be a bare error number.
    fn check_same_type(&self, caller: &Program, target: usize) -> Result<()> {
        let (Source::Object(object), None) = (&self.source, self.other_type) else { return Ok(()) };
        let (spec, own) = (&object.programs[target], caller.program_type);
        match spec.kind.program_type() {
            other if other == own || spec.kind == ProgramKind::Other => Ok(()),
            other => Err(Error::BadArgument(format!(
                "`{}`: {own} and {other} programs cannot call each other",
                spec.name
            ))),
        }
    }

    /// Reporting takes some stack and some maps, so a program near those limits is loaded without it.
    fn verify(&mut self, index: usize, device: Option<u32>) -> Result<Program> {
        let (btf, clock, guesses) = (self.btf.as_ref(), self.clock.as_ref(), self.guesses.as_ref());
        let load = |code| Program::load(code, &self.maps, btf, clock, guesses);
        let mut code = Code { device, ..self.source.code(index, self.other_type)? };
        let is_on_device = code.attach == XdpAttach::Device && code.other.is_none();
        if device.is_none() && is_on_device && metadata::is_read_by(&code.linked) {
            if index == self.entry {
                self.bound = Some(BTreeMap::new());
            }
            // Any other program could meet real traffic, so it is left for Linux to refuse.
            if index == self.entry && clock.is_none() {
                metadata::stand_in(&mut code.linked)?;
            }
        }
        let Some(linked) = self.source.reporting(&code.linked) else { return load(code) };
        load(Code { linked, ..code }).or_else(|refusal| {
            let (program, why) = (load(code)?, refusal.to_string());
            self.notes.push(format!(
                "the lost events of `{}` cannot be counted, nor its prints followed, as with the \
                 code for that {}",
                program.name,
                why.lines().next().unwrap_or_default()
            ));
            Ok(program)
        })
    }

    /// The kernel's id of each loaded program, by its index.
    pub fn program_ids(&self) -> Result<BTreeMap<usize, u32>> {
        let id = |(&index, program): (&usize, &Program)| Ok((index, sys::id(&program.fd)?));
        let ids: Result<_, _> = self.programs.iter().map(id).collect();
        ids.map_err(|errno| Error::system("describe a program", errno))
    }

    /// The program that was asked for, to attach or to pin.
    pub fn entry(&self) -> ProgramHandle {
        ProgramHandle(Arc::clone(&self.programs[&self.entry].fd))
    }

    /// Whether the entry asks the driver for metadata. It then runs only in native mode, and
    /// [`entry`](Self::entry) is good only for test runs.
    pub fn needs_device(&self) -> bool {
        self.bound.is_some()
    }

    /// The entry for one interface: a copy that is bound to it, on the same maps, if it
    /// [needs one](Self::needs_device).
    pub fn entry_on(&mut self, ifindex: u32) -> Result<ProgramHandle> {
        let Some(bound) = &self.bound else { return Ok(self.entry()) };
        if let Some(program) = bound.get(&ifindex) {
            return Ok(program.clone());
        }
        let program = self.verify(self.entry, Some(ifindex)).map_err(|mut error| {
            let note = "a program that reads metadata is bound to its interface, which needs a \
                        driver with native XDP, and no tail call can lead to it";
            if let Error::Refused(refusal) = &mut error {
                refusal.notes.push(note.into());
            }
            error
        });
        let program = ProgramHandle(program?.fd);
        self.bound.get_or_insert_default().insert(ifindex, program.clone());
        Ok(program)
    }

    /// Any of the object's programs, loaded if need be.
    pub fn program(&mut self, index: usize) -> Result<ProgramHandle> {
        self.load_program(index)?;
        Ok(ProgramHandle(Arc::clone(&self.programs[&index].fd)))
    }

    /// A map, or why it could not be created.
    pub fn map(&self, index: usize) -> Result<&Map> {
        self.maps.get(index)
    }

    /// A map whose size was guessed, and has decided the result of some run.
    pub fn outgrown(&self) -> Result<Option<&Map>> {
        self.guesses.as_ref().map_or(Ok(None), Guesses::outgrown)
    }

    /// How many maps there are: the object's, then those from [`add_inner_map`](Self::add_inner_map).
    pub fn map_count(&self) -> usize {
        self.maps.len()
    }

    /// The maps that the code of the loaded programs names. Any other program array is left empty.
    pub fn named_maps(&self) -> BTreeSet<usize> {
        self.programs.values().flat_map(|program| &program.maps).copied().collect()
    }

    /// The number of the CPU on which test runs happen.
    pub fn cpu(&self) -> usize {
        self.cpu.number
    }

    /// One more than the highest number that a CPU of this machine can have.
    pub fn possible_cpus(&self) -> usize {
        self.cpu.limit
    }

    /// Which of the [`copies`](Map::copies) of a per-CPU value test runs use.
    pub fn cpu_slot(&self) -> usize {
        self.cpu.slot
    }

    /// The helpers that the shared clock replaced in any loaded program, sorted by name.
    pub fn rewritten_helpers(&self) -> Vec<&'static str> {
        let names = self.programs.values().flat_map(|program| &program.rewritten);
        names.copied().collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether a loaded program calls `bpf_trace_printk` or `bpf_trace_vprintk`. Their text goes to
    /// the trace buffer of the whole machine, which this crate leaves alone, so it is not among a
    /// run's events.
    pub fn prints(&self) -> bool {
        self.programs.values().any(|program| program.prints)
    }

    /// Warnings for the user about features that the load had to leave out.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}
