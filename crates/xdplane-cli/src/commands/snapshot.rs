//! `xdplane snapshot`

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};
use indicatif::DecimalBytes;
use serde_json::json;
use xdplane::{Map, Snapshot};

use super::attach::cgroup_programs;
use super::attach::change::with_pins;
use super::found::{self, Found};
use super::remote::{self, Command};
use crate::args::SnapshotArgs;
use crate::format::numbers::counted;
use crate::load::program::Program;
use crate::output::{Plan, WholeFile};
use crate::process::{Exit, console};

pub fn snapshot(args: &SnapshotArgs) -> Result<Exit> {
    let programs = Program::open_all(&args.programs)?;
    let read = Vec::from_iter(programs.iter().map(|program| ("the program", program.path())));
    let plan = Plan::of_one("-w", Some(&args.write), &read)?;
    ensure!(!plan.takes_stdout() || !args.json, "-w and --json both want standard output");
    ensure!(
        !plan.takes_stdout() || !io::stdout().is_terminal(),
        "a snapshot is not text; write it to a file or a pipe"
    );
    if !Snapshot::is_at(&args.write) {
        plan.check_replaces(&[], "not a snapshot")?;
    }
    let file = WholeFile::prepare(&plan)?.context("-w names no file")?;

    let mut snapshot = with_pins(|| take(found::find(&args.target)?))?;
    if !programs.is_empty() {
        snapshot = snapshot
            .with_objects(&Vec::from_iter(programs.iter().map(|it| it.object().clone())))?;
        let loaded = snapshot.builder()?.build();
        loaded.context(
            "the objects do not suit the programs that are running; without PROG, the maps alone \
             are saved",
        )?;
    }
    file.write_private(snapshot.bytes())?;
    report(args, &snapshot, plan.takes_stdout()).map(|()| Exit::Done)
}

pub fn take(found: Found) -> Result<Snapshot> {
    Ok(match found {
        Found::Run(run) => {
            Snapshot::from_bytes(run.interface(), remote::fetch(&run, &Command::Snapshot)?)?
        }
        Found::Pinned(_pins, pinned) => Snapshot::of_pinned(&pinned)?,
        Found::Filters(_pins, _, all) => Snapshot::of_filter(cgroup_programs::main_owner(&all)?)?,
        Found::Foreign(programs) => Snapshot::of_foreign(&programs)?,
    })
}

fn report(args: &SnapshotArgs, snapshot: &Snapshot, takes_stdout: bool) -> Result<()> {
    let (maps, gaps, changed) = (snapshot.maps(), snapshot.gaps(), snapshot.changed_maps());
    let (file, programs) = (args.write.display().to_string(), Vec::from_iter(snapshot.programs()));
    gaps.iter().for_each(|gap| console::warn_line(gap));
    if !snapshot.has_code() {
        console::warn_line(&format!(
            "it has the maps but not the code, which Linux does not give back and which was not \
             pinned; take it again with the object named as PROG, or use it as in `xdplane run \
             FILE.o --load-maps {file}`"
        ));
    }
    if args.json {
        return console::print_json(&json!({
            "format": 1,
            "target": snapshot.target(),
            "time": humantime::format_rfc3339_micros(snapshot.time()).to_string(),
            "bytes": snapshot.bytes().len(),
            "has_code": snapshot.has_code(),
            "programs": programs,
            "maps": Vec::from_iter(maps.iter().map(Map::name)),
            "changed": changed,
            "gaps": gaps,
        }));
    }
    let (size, maps) =
        (DecimalBytes(snapshot.bytes().len() as u64), counted(maps.len() as u64, "map"));
    let lines = [
        format!(
            "{}: saved {} with {maps} to {file}, {size}",
            snapshot.target(),
            programs.join(" ")
        ),
        match changed {
            [] => "  no map changed while it was taken".into(),
            names => format!("  changed while it was taken: {}", names.join(", ")),
        },
    ];
    let text = lines.map(|line| console::escape(&line)).join("\n");
    match takes_stdout {
        true => console::say(text),
        false => console::print(&(text + "\n"))?,
    }
    Ok(())
}
