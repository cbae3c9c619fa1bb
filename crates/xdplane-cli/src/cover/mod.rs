//! `xdplane cover`

mod html;
mod listing;
mod records;
mod totals;

use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Error, Result};
use xdplane::cover::Coverage;
use xdplane::replay::{Input, Replay};

use crate::args::{CoverArgs, Files};
use crate::output::{MapDump, Plan};
use crate::program::{self, Program};
use crate::{Status, console, signals};
use totals::Totals;

/// What has been run, and what came of it.
#[derive(Default)]
struct Runs {
    coverage: Coverage,
    packets: u64,
    faults: u64,
    /// Those that came once something had been counted.
    errors: Vec<Error>,
}

pub fn cover(args: &CoverArgs) -> Result<Status> {
    signals::install()?;
    let programs = Program::open_all(&args.programs)?;
    let mut read: Vec<_> = programs.iter().map(|program| ("the program", program.path())).collect();
    read.extend(args.read.iter().map(|capture| ("a capture", Some(capture.as_path()))));
    read.extend(args.engine.inputs());
    outputs(args, &read)?;

    let (mut runs, files) = (Runs::default(), args.engine.files()?);
    let captures = args.read.iter().map(|path| Input::open_until(path, signals::wants_stop));
    let traffic = args.traffic.describe(args.engine.seed);
    let inputs = captures.chain(args.generate.map(|packets| Input::generate(&traffic, packets)));
    for input in inputs.collect::<Result<Vec<_>, _>>()? {
        runs.replay(args, &programs, &files, input)?;
    }

    let folders = read.iter().filter_map(|(_, path)| path.and_then(Path::parent));
    let sources = runs.coverage.files(&folders.chain([Path::new(".")]).collect::<Vec<_>>());
    let paths = sources.iter().map(|file| file.path.as_deref().unwrap_or(Path::new(&file.name)));
    read.extend(paths.map(|path| ("the program's source", Some(path))));
    let ([lcov, page], takes_stdout) = outputs(args, &read)?;
    let totals = Totals::of(&sources);
    let written = [
        lcov.map(|file| file.write_text(&records::lcov(&sources))),
        page.map(|file| file.write_text(&html::page(&program::label(&programs), &sources, &runs))),
        (!takes_stdout).then(|| match args.json {
            true => console::print(&records::json(&sources, &runs)),
            false => console::print(&listing::render(&sources, &runs)),
        }),
    ];
    runs.errors.extend(written.into_iter().flatten().filter_map(Result::err));
    runs.errors.iter().for_each(console::error);
    let too_few = args.fail_under.filter(|&least| totals.lines.is_under(least));
    if let Some(least) = too_few {
        console::say(format_args!("only {} lines ran, which is under {least}%", totals.lines));
    }
    Ok(match runs.errors.len() {
        1.. => Status::Failed,
        _ if runs.faults > 0 || too_few.is_some() => Status::Finding,
        _ => Status::Done,
    })
}

/// The files for `--lcov` and `--html`, still untouched, and whether one is standard output.
fn outputs(
    args: &CoverArgs,
    read: &[(&str, Option<&Path>)],
) -> Result<([Option<MapDump>; 2], bool)> {
    let [lcov, html] = [("--lcov", args.lcov.as_deref()), ("--html", args.html.as_deref())];
    let plan = |(option, path), other| Plan::of_one(option, path, &[read, &[other]].concat());
    let plans = [plan(lcov, html)?, plan(html, lcov)?];
    let users = plans.iter().filter(|plan| plan.takes_stdout()).count();
    anyhow::ensure!(
        users + usize::from(args.json) < 2,
        "only one of --lcov, --html and --json can have standard output; send the others to files"
    );
    Ok(([MapDump::prepare(&plans[0])?, MapDump::prepare(&plans[1])?], users > 0))
}

impl Runs {
    fn replay(
        &mut self,
        args: &CoverArgs,
        programs: &[Program],
        files: &Files,
        input: Input,
    ) -> Result<()> {
        let mut engine = args.engine.load_on(args.engine.backend(), programs, files)?;
        for note in engine.notes().iter().filter(|_| self.packets == 0) {
            console::say(format_args!("note: {}", console::harmless(note)));
        }
        self.coverage.watch(&mut engine)?;
        let replay = args.count.into_iter().fold(Replay::new(input), Replay::limit);
        let replay = replay.on_progress(|_| match signals::wants_stop() {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        });
        let report = replay.run(&mut engine).unwrap_or_else(|cut| {
            let (report, error) = cut.into_parts();
            self.errors.push(error.into());
            report
        });
        for site in report.fault_sites() {
            console::say(format_args!("fault: packet {}: {}", site.packet(), site.fault()));
        }
        self.packets += report.packets() - report.skipped();
        self.faults += report.faults();
        self.coverage.collect(&mut engine);
        Ok(())
    }
}
