//! `xdplane diff`

mod report;

use std::slice;

use anyhow::{Error, Result, ensure};
use xdplane::diff::{Answer, Diff};
use xdplane::{Backend, Engine, ErrorKind};

use crate::args::{DiffArgs, EngineArgs, Files};
use crate::load::program::Program;
use crate::process::{Exit, console, signals};

pub fn diff(args: &DiffArgs) -> Result<Exit> {
    signals::install()?;
    let backend = args.engine.backend();
    ensure!(
        backend != Backend::Kernel,
        "--backend chooses the engine's side, jit or interp; leave out OTHER to compare with the kernel"
    );
    ensure!(
        args.engine.workers() == 1,
        "diff runs packets in order on one worker; leave out --workers"
    );
    let program = Program::open(&args.program)?;
    let other = args.other.as_deref().map(Program::open).transpose()?;
    let ([mut left, mut right], names) = match &other {
        Some(other) => {
            let both = [&program, other];
            (load_pair(&args.engine, both)?, both.map(|it| it.label().to_owned()))
        }
        None => {
            (load_beside_kernel(&args.engine, &program)?, [backend.to_string(), "kernel".into()])
        }
    };
    let mut notes = left.notes();
    notes.extend(right.notes().into_iter().filter(|note| !left.notes().contains(note)));
    // What `replace` would report, for the program that starts from the other's snapshot.
    let sides = [(Some(&program), &left), (other.as_ref(), &right)].into_iter();
    for (program, engine) in sides.filter_map(|(program, engine)| Some((program?, engine))) {
        let changes = engine.changes().iter().filter(|_| program.snapshot().is_none());
        notes.extend(changes.map(|change| format!("{}: {change}", program.label())));
    }
    console::notes(&notes);

    let input = args.source.open(args.engine.seed, signals::wants_stop)?;
    let diff = args.count.into_iter().fold(Diff::new(input).keep(args.show), Diff::limit);
    let comparison = diff.on_progress(|_| signals::flow()).run(&mut left, &mut right)?;
    console::notes(comparison.notes());
    notes.extend_from_slice(comparison.notes());
    console::print(&match args.json {
        true => report::json(&comparison, &names, &notes),
        false => report::text(&comparison, &names),
    })?;
    match (comparison.error(), comparison.answer(), comparison.faults()) {
        (Some(error), ..) => Err(error.clone().into()),
        (None, Answer::Same, 0) => Ok(Exit::Done),
        _ => Ok(Exit::Finding),
    }
}

/// A program that is compared with a snapshot starts from that snapshot's state. The options then
/// describe the replacement, and leave the snapshot as it is.
fn load_pair(options: &EngineArgs, programs: [&Program; 2]) -> Result<[Engine; 2]> {
    let load = |options: &EngineArgs, side: usize, files: &Files| {
        options.load_on(options.backend(), slice::from_ref(programs[side]), files)
    };
    let files = options.files()?;
    let (saved, snapshot) = match programs.map(|it| it.snapshot()) {
        [Some(snapshot), None] => (0, snapshot),
        [None, Some(snapshot)] => (1, snapshot),
        _ => return Ok([load(options, 0, &files)?, load(options, 1, &files)?]),
    };
    let old = load(&options.of_host(), saved, &files.of_host()?)?;
    let mut engines = [old, load(options, 1 - saved, &files.starting_from(snapshot)?)?];
    engines.rotate_left(saved);
    Ok(engines)
}

fn load_beside_kernel(options: &EngineArgs, program: &Program) -> Result<[Engine; 2]> {
    let (options, programs) = (options.as_in_test_run(), slice::from_ref(program));
    let files = options.files()?;
    let own = options.load_on(options.backend(), programs, &files)?;
    Ok([own, options.load_on(Backend::Kernel, programs, &files).map_err(suggest_two_objects)?])
}

fn suggest_two_objects(error: Error) -> Error {
    match error.downcast_ref().map(xdplane::Error::kind) {
        Some(ErrorKind::Privilege) => {
            Error::msg(format!("{error}, as does `xdplane diff OLD.o NEW.o`"))
        }
        _ => error,
    }
}
