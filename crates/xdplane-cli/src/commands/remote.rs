//! Sends a command to the live run that owns its interface, and shows the reply.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use xdplane::unstable::supervisor::POLL_INTERVAL;
use xdplane::unstable::supervisor::control::{Client, Reply};
use xdplane::unstable::supervisor::tap::Selection;

use crate::args::{ChangeArgs, EngineArgs, LoadArgs, MapRequest, TargetArgs, primary_names};
use crate::load::input::{Input, Stream};
use crate::load::program::{Program, Sent};
use crate::process::{Exit, console, signals};

/// What a client can ask of a run. A change of meaning needs a new protocol version.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Command {
    Attach(Box<Load>),
    Replace(Box<Load>),
    Add {
        load: Box<Load>,
        time: Option<Duration>,
    },
    Remove {
        name: String,
        change: ChangeArgs,
        json: bool,
    },
    Detach {
        json: bool,
    },
    /// For `map load`, the list follows as a file.
    Map(MapRequest),
    /// It lasts until the client hangs up.
    Events(Follow),
    /// So does this.
    Tap(Selection),
    /// The file comes back as bytes.
    Snapshot,
}

/// Its files are the objects, then those that the options name.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Load {
    pub programs: Vec<Sent>,
    pub options: EngineArgs,
    pub fresh_maps: Vec<String>,
    #[serde(default)]
    pub change: ChangeArgs,
    pub json: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Follow {
    pub types: Vec<(String, String)>,
    pub count: Option<u64>,
    pub duration: Option<Duration>,
}

/// Connects to the run that owns the target's interfaces. It must own all of them or none.
pub fn find_run(target: &TargetArgs) -> Result<Option<Client>> {
    let [first, others @ ..] = target.interfaces() else { return Ok(None) };
    let Some(run) = connect(first)? else {
        for other in others {
            let is_free = connect(other)?.is_none();
            ensure!(is_free, "{other} belongs to a run, and {first} does not; name one of them");
        }
        return Ok(None);
    };
    if !others.is_empty() {
        let own = reconnect(first)?.status()?.run.unwrap_or_default().interfaces;
        for name in primary_names(target.interfaces())? {
            let is_own = own.contains(&name);
            ensure!(
                is_own,
                "{first} belongs to a run, and {name} not to that one; name one of them"
            );
        }
    }
    Ok(Some(run))
}

pub fn connect(interface: &str) -> Result<Option<Client>> {
    Ok(Client::connect(interface, console::warn_line)?)
}

fn reconnect(interface: &str) -> Result<Client> {
    connect(interface)?.with_context(|| format!("{interface}: the run has ended"))
}

/// Sends the programs and files of an `attach`, `replace` or `add`. It connects only once they have
/// been read, since compiling, or reading a pipe, may take longer than a run waits.
pub fn load(args: &LoadArgs, command: impl FnOnce(Box<Load>) -> Command) -> Result<Exit> {
    let programs = Program::open_all(&args.programs)?;
    ensure!(
        programs.iter().all(|it| it.snapshot().is_none()) && args.engine.snapshot_path().is_none(),
        "a snapshot brings its own maps, so a run cannot switch to it; start another run with it"
    );
    let objects = programs.iter().filter_map(Program::input).map(Ok);
    let named = args.engine.inputs().filter_map(|(_, path)| path);
    let files = objects.chain(named.map(|path| Stream::open(path)?.into_input()));
    let files = files.collect::<Result<Vec<_>>>()?;
    let load = Load {
        programs: programs.iter().map(Program::to_send).collect(),
        options: args.engine.clone(),
        fresh_maps: args.engine.fresh_map.clone(),
        change: args.change.clone(),
        json: args.json,
    };
    execute(reconnect(&args.target.interfaces()[0])?, command(Box::new(load)), &files)
}

pub fn execute(run: Client, command: Command, files: &[Input]) -> Result<Exit> {
    // The run completes a change even after Ctrl-C, so this process stays to report it.
    if !matches!(&command, Command::Map(map) if map.operation.changed_map().is_none()) {
        signals::install()?;
    }
    let run = Arc::new(run);
    run.send(&command, files);
    if let Command::Events(_) = command {
        let run = Arc::clone(&run);
        let hang_up_on_signal = move || {
            while !signals::wants_stop() {
                thread::sleep(POLL_INTERVAL);
            }
            run.hang_up();
        };
        thread::Builder::new().spawn(hang_up_on_signal).context("cannot start a thread")?;
    } else {
        run.hang_up();
    }
    loop {
        match run.receive()? {
            // The server may be another user's, and this terminal root's.
            Reply::Stdout(text) => console::print(&console::escape_lines(&text))?,
            Reply::Stderr(text) => console::say(text.strip_suffix('\n').unwrap_or(&text)),
            Reply::Bytes(_) => {}
            Reply::Exit(0) => return Ok(Exit::Done),
            Reply::Exit(1) => return Ok(Exit::Finding),
            Reply::Exit(_) => return Ok(Exit::Failed),
        }
    }
}

/// Asks a run for a file.
pub fn fetch(run: &Client, command: &Command) -> Result<Vec<u8>> {
    run.send(command, &[]);
    run.hang_up();
    let (mut file, mut problem) = (Vec::new(), String::new());
    loop {
        match run.receive()? {
            Reply::Bytes(bytes) => file.extend(bytes),
            Reply::Stdout(text) | Reply::Stderr(text) => problem += &text,
            Reply::Exit(0) => return Ok(file),
            Reply::Exit(_) => bail!("{}", problem.trim().trim_start_matches("error: ")),
        }
    }
}
