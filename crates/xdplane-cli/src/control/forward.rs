//! Sends the commands that work on attachments to a run, where there is one.

use anyhow::{Context, Result, ensure};

use super::{Command, Following, Load, find};
use crate::args::{AttachmentCommand, LoadArgs, Target};
use crate::load::input::Input;
use crate::load::program::Program;
use crate::process::{Exit, signals};

/// `None` if the command is not for a run.
pub fn forward(command: &AttachmentCommand) -> Result<Option<Exit>> {
    let target = match command {
        AttachmentCommand::Attach(args) => &args.load.target,
        AttachmentCommand::Replace(args) => &args.load.target,
        AttachmentCommand::Detach(args) => &args.target,
        AttachmentCommand::Events(args) => &args.target,
        _ => return Ok(None),
    };
    let Some(Target::Interface(interface)) = target.given() else { return Ok(None) };
    let Some(run) = find(interface)? else {
        for other in &target.interfaces()[1..] {
            ensure!(
                find(other)?.is_none(),
                "{other} belongs to a run, and {interface} does not; name one of them"
            );
        }
        return Ok(None);
    };
    check_one_run(target.interfaces())?;
    let (request, files) = match command {
        AttachmentCommand::Attach(args) => {
            ensure!(args.mode.forced().is_none(), "a run keeps the --mode that it started with");
            ensure!(!args.promiscuous, "give --promiscuous to the run itself, as it starts");
            load(&args.load, Command::Attach)?
        }
        AttachmentCommand::Replace(args) => load(&args.load, Command::Replace)?,
        AttachmentCommand::Detach(args) => (Command::Detach { json: args.json }, Vec::new()),
        AttachmentCommand::Events(args) => {
            signals::install()?;
            let (types, count, duration) = (args.event_type.clone(), args.count, args.duration);
            return run.follow(Following { types, count, duration }).map(Some);
        }
        _ => return Ok(None),
    };
    // Compiling, or reading a pipe, may have taken longer than a run waits.
    drop(run);
    let run = find(interface)?.with_context(|| format!("{interface}: the run has ended"))?;
    run.ask(request, &files).map(Some)
}

/// A command applies to all of a run's interfaces, and cannot be for any other too.
fn check_one_run(interfaces: &[String]) -> Result<()> {
    let [first, _, ..] = interfaces else { return Ok(()) };
    let status = find(first)?.with_context(|| format!("{first}: the run has ended"))?.status()?;
    let own = status.run.map(|run| run.interfaces).unwrap_or_default();
    for name in crate::commands::attach::main_names(interfaces)? {
        ensure!(
            own.contains(&name),
            "{first} belongs to a run, and {name} not to that one; name one of them"
        );
    }
    Ok(())
}

fn load(args: &LoadArgs, command: fn(Box<Load>) -> Command) -> Result<(Command, Vec<Input>)> {
    let programs = Program::open_all(&args.programs)?;
    let objects = programs.iter().filter_map(Program::input).map(Ok);
    let paths = args.engine.inputs().filter_map(|(_, path)| path);
    let files = objects.chain(paths.map(Input::read)).collect::<Result<_>>()?;
    let load = Load {
        programs: programs.iter().map(Program::to_send).collect(),
        options: args.engine.clone(),
        fresh_maps: args.fresh_map.clone(),
        change: args.change.clone(),
        json: args.json,
    };
    Ok((command(Box::new(load)), files))
}
