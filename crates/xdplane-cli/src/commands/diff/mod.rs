//! `xdplane diff`

mod report;

use anyhow::{Error, Result, ensure};
use xdplane::diff::{Answer, Diff};
use xdplane::{Backend, ErrorKind};

use crate::args::DiffArgs;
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
    let program = [Program::open(&args.program)?];
    let other = args.other.as_deref().map(Program::open).transpose()?;
    let files = args.engine.files()?;
    let mut left = args.engine.load_on(backend, &program, &files)?;
    let (mut right, names) = match &other {
        Some(other) => {
            let names = [&program[0], &other].map(|it| it.label().to_owned());
            (args.engine.load_on(backend, std::slice::from_ref(other), &files)?, names)
        }
        None => {
            let kernel = args.engine.load_on(Backend::Kernel, &program, &files);
            (kernel.map_err(suggest_two_objects)?, [backend.to_string(), "kernel".into()])
        }
    };
    let mut notes = left.notes();
    notes.extend(right.notes().into_iter().filter(|note| !left.notes().contains(note)));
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

fn suggest_two_objects(error: Error) -> Error {
    match error.downcast_ref().map(xdplane::Error::kind) {
        Some(ErrorKind::Privilege) => {
            Error::msg(format!("{error}, as does `xdplane diff OLD.o NEW.o`"))
        }
        _ => error,
    }
}
