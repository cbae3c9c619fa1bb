//! `xdplane attach`, `replace` and `detach`

mod cgroup;
mod events;
pub mod filters;

use std::path::Path;

use anyhow::{Error, Result, anyhow, bail, ensure};
use xdplane::attach::{Interface, PinDir, Pinned};
use xdplane::{Backend, Engine, EngineBuilder};

use crate::args::{AttachArgs, AttachmentCommand, DetachArgs, Files, LoadArgs, Target};
use crate::program::{self, Program};
use crate::status::{self, Attached, Report};
use crate::{Status, builtins, console};

pub fn execute(command: &AttachmentCommand) -> Result<Status> {
    match command {
        AttachmentCommand::Attach(args) => attach(args),
        AttachmentCommand::Replace(args) => replace(&args.load),
        AttachmentCommand::Detach(args) => detach(args),
        AttachmentCommand::Status(args) => status::status(args),
        AttachmentCommand::Events(args) => events::events(args),
    }
}

fn attach(AttachArgs { mode, load }: &AttachArgs) -> Result<Status> {
    let interface = match load.target.get()? {
        Target::Interface(interface) => interface,
        Target::Cgroup(_) if mode.forced().is_some() => bail!("--mode is only for interfaces"),
        Target::Cgroup(target) => return cgroup::attach(load, target),
    };
    Interface::named(interface)?;
    let inputs = Inputs::read(load)?;
    inputs.programs.iter().try_for_each(Program::check_suits_interface)?;
    let pins = PinDir::create(load.target.pin_dir())?;
    pins.check_vacant(interface)?;
    load.engine.rehearse(Backend::Kernel, &inputs.programs, &inputs.files)?;
    let mut engine = inputs.build(|builder| builder.for_attachment().pin_dir(pins.path()))?;
    builtins::connect(&inputs.programs, &mut engine, &[interface.into()])?;
    let pinned = pins.attach(&engine, interface, mode.forced())?;
    drop(pins);
    inputs.announce(&pinned, "attached to")
}

fn replace(load: &LoadArgs) -> Result<Status> {
    let interface = match load.target.get()? {
        Target::Interface(interface) => interface,
        Target::Cgroup(target) => return cgroup::replace(load, target),
    };
    let inputs = Inputs::read(load)?;
    inputs.programs.iter().try_for_each(Program::check_suits_interface)?;
    load.engine.rehearse(Backend::Kernel, &inputs.programs, &inputs.files)?;
    let (pins, old) = find(interface, load.target.pin_dir())?;
    let mut engine = inputs.build(|builder| builder.replacing_pinned(&old))?;
    builtins::connect(&inputs.programs, &mut engine, &[interface.into()])?;
    let pinned = pins.replace(&old, &engine)?;
    drop(pins);
    inputs.announce(&pinned, "now runs on")
}

fn detach(args: &DetachArgs) -> Result<Status> {
    let (interface, pin_dir) = match args.target.get()? {
        Target::Interface(interface) => (interface, args.target.pin_dir()),
        Target::Cgroup(target) => return cgroup::detach(args, target),
    };
    let pins = PinDir::open(pin_dir)?.ok_or_else(|| absent(interface, pin_dir))?;
    // State that cannot be read can still be detached.
    let last = pins.find(interface).ok().flatten();
    ensure!(pins.detach(interface)?, absent(interface, pin_dir));
    drop(pins);
    if args.json {
        Report::new(last.iter().map(Attached::pinned).collect::<Result<_>>()?).show(true)?;
    } else {
        console::print(&format!("detached from {}\n", console::harmless(interface)))?;
    }
    Ok(Status::Done)
}

/// An interface's pinned attachment. Other commands wait until the directory is dropped.
pub fn find(interface: &str, pin_dir: &Path) -> Result<(PinDir, Pinned)> {
    let pins = PinDir::open(pin_dir)?.ok_or_else(|| absent(interface, pin_dir))?;
    let pinned = pins.find(interface)?.ok_or_else(|| absent(interface, pin_dir))?;
    Ok((pins, pinned))
}

/// Why an interface has no pinned attachment.
fn absent(name: &str, pin_dir: &Path) -> Error {
    match Interface::named(name).map(|interface| interface.occupants()).as_deref() {
        Err(error) => error.clone().into(),
        Ok([]) => anyhow!("{name}: nothing is attached; `xdplane attach PROG -i {name}` does that"),
        Ok([occupant, ..]) => anyhow!(
            "{name}: it has {occupant}, which xdplane has not pinned in {}, and leaves alone; \
             use the tool that attached it, or the --pin-dir that was given then",
            pin_dir.display()
        ),
    }
}

/// The programs and files that a command names. They may be slow to come, so they are read before
/// other commands are kept waiting.
struct Inputs<'a> {
    args: &'a LoadArgs,
    programs: Vec<Program>,
    files: Files,
}

impl<'a> Inputs<'a> {
    fn read(args: &'a LoadArgs) -> Result<Self> {
        let backend = args.engine.chosen_backend().unwrap_or(Backend::Kernel);
        ensure!(
            backend == Backend::Kernel,
            "only the kernel runs programs after xdplane has ended; \
             for the {backend} back end use `xdplane run -i`"
        );
        let programs = Program::open_all(&args.programs)?;
        Ok(Self { args, programs, files: args.engine.files()?.complete()? })
    }

    fn build(&self, adapt: impl FnOnce(EngineBuilder) -> EngineBuilder) -> Result<Engine> {
        self.build_of(&self.programs, adapt)
    }

    fn build_of(
        &self,
        programs: &[Program],
        adapt: impl FnOnce(EngineBuilder) -> EngineBuilder,
    ) -> Result<Engine> {
        let Self { args, files, .. } = self;
        let builder = args.engine.builder(programs, files)?;
        let builder = args.fresh_map.iter().fold(builder, EngineBuilder::fresh_map);
        let engine = args.engine.build(adapt(builder), programs, files)?;
        for note in engine.notes() {
            console::say(format_args!("note: {}", console::harmless(&note)));
        }
        Ok(engine)
    }

    fn announce(&self, pinned: &Pinned, verb: &str) -> Result<Status> {
        pinned.notes().iter().for_each(|note| console::warn(console::harmless(note)));
        if self.args.json {
            Report::new(vec![Attached::pinned(pinned)?]).show(true)?;
        } else {
            let (label, name) = (program::label(&self.programs), pinned.interface().name());
            let (mode, path) = (pinned.mode(), pinned.path().display());
            let line = format!("{label} {verb} {name} in {mode} mode, pinned at {path}");
            console::print(&(console::harmless(&line) + "\n"))?;
        }
        Ok(Status::Done)
    }
}
