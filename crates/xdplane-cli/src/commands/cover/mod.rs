//! `xdplane cover`

mod html;
mod listing;
mod records;
mod runs;
mod totals;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xdplane::cover::File as Source;
use xdplane::replay::Input;

pub use self::runs::Runs;
use self::totals::Totals;
use crate::args::{Captures, CoverArgs};
use crate::commands::test;
use crate::load::program::{self, Program};
use crate::output::{Plan, WholeFile};
use crate::process::{Exit, console, signals};

/// The files that the command reads, each with what messages call it.
type Inputs<'a> = Vec<(&'static str, Option<&'a Path>)>;

pub fn cover(args: &CoverArgs) -> Result<Exit> {
    signals::install()?;
    let (programs, specs) = subjects(args)?;
    let mut read: Inputs<'_> =
        programs.iter().map(|program| ("the program", program.path())).collect();
    read.extend(Captures::paths(&args.read).map(|capture| ("a capture", Some(capture))));
    read.extend(specs.iter().map(|spec| ("a spec", Some(spec.as_path()))));
    read.extend(args.engine.inputs());
    outputs(args, &read)?;

    let (mut runs, files) = (Runs::default(), args.engine.files()?);
    let captures = args.read.chunks(1).map(|set| Input::open_sets(set, signals::wants_stop));
    let traffic = args.traffic.describe(args.engine.seed);
    let inputs = captures.chain(args.generate.map(|packets| Input::generate(&traffic, packets)));
    let inputs = inputs.map(|input| args.filter.apply(args.directions.apply(input?)?));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    specs.iter().try_for_each(|spec| runs.test(args, &programs, spec))?;
    inputs.into_iter().try_for_each(|input| runs.replay(args, &programs, &files, input))?;

    let folders = read.iter().filter_map(|(_, path)| path.and_then(Path::parent));
    let sources = runs.coverage.files(&folders.chain([Path::new(".")]).collect::<Vec<_>>());
    let paths = sources.iter().map(|file| file.path.as_deref().unwrap_or(Path::new(&file.name)));
    read.extend(paths.map(|path| ("the program's source", Some(path))));
    let title = match specs.first() {
        Some(spec) if programs.is_empty() => spec.display().to_string(),
        _ => program::label(&programs),
    };
    report(args, &title, &sources, runs, &read)
}

/// The programs and the specs among the arguments.
fn subjects(args: &CoverArgs) -> Result<(Vec<Program>, Vec<PathBuf>)> {
    let (mut specs, programs) = test::specs_and_programs(&args.programs)?;
    specs.extend(args.spec.iter().cloned());
    let has_packets = !args.read.is_empty() || args.generate.is_some();
    ensure!(
        has_packets || !specs.is_empty(),
        "there is nothing to run; give -r FILE, --generate N or a spec"
    );
    ensure!(!has_packets || !programs.is_empty(), "name the program that the packets are for");
    Ok((programs, test::spec_files(&specs)?))
}

fn report(
    args: &CoverArgs,
    title: &str,
    sources: &[Source],
    mut runs: Runs,
    read: &Inputs<'_>,
) -> Result<Exit> {
    let ([lcov, page], takes_stdout) = outputs(args, read)?;
    let render = if args.json { records::json } else { listing::render };
    let written = [
        lcov.map(|file| file.write_text(&records::lcov(sources))),
        page.map(|file| file.write_text(&html::page(title, sources, &runs))),
        (!takes_stdout).then(|| console::print(&render(sources, &runs))),
    ];
    runs.errors.extend(written.into_iter().flatten().filter_map(Result::err));
    runs.errors.iter().for_each(console::error);
    let covered = Totals::of(sources).both();
    let too_few = args.fail_under.filter(|&least| covered.is_under(least));
    if let Some(least) = too_few {
        console::say(format_args!(
            "only {covered} lines and branch directions ran, which is under {least}%"
        ));
    }
    Ok(match runs.errors.len() {
        1.. => Exit::Failed,
        _ if runs.faults + runs.unknown + runs.failed_tests > 0 || too_few.is_some() => {
            Exit::Finding
        }
        _ => Exit::Done,
    })
}

/// Writes the files for `--lcov` and `--html` from counts that another command has collected.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub fn write_reports([lcov, page]: [Option<WholeFile>; 2], title: &str, runs: &Runs) -> Result<()> {
    let sources = runs.coverage.files(&[Path::new(".")]);
    if sources.is_empty() && (lcov.is_some() || page.is_some()) {
        console::warn(
            "there is nothing to cover: no program with source lines was loaded; build it with -g",
        );
    }
    let lcov = lcov.map_or(Ok(()), |file| file.write_text(&records::lcov(&sources)));
    page.map_or(Ok(()), |file| file.write_text(&html::page(title, &sources, runs))).and(lcov)
}

/// The files for `--lcov` and `--html`, still untouched, and whether one is standard output.
fn outputs(args: &CoverArgs, read: &Inputs<'_>) -> Result<([Option<WholeFile>; 2], bool)> {
    let [lcov, html] = [("--lcov", args.lcov.as_deref()), ("--html", args.html.as_deref())];
    let plan = |(option, path), other| Plan::of_one(option, path, &[read, &[other][..]].concat());
    let plans = [plan(lcov, html)?, plan(html, lcov)?];
    let users = plans.iter().filter(|plan| plan.takes_stdout()).count();
    ensure!(
        users + usize::from(args.json) < 2,
        "only one of --lcov, --html and --json can have standard output; send the others to files"
    );
    // A spec names other files, which the plan does not know of and so cannot protect.
    if read.iter().any(|(what, _)| *what == "a spec") {
        plans[0].check_replaces(&["TN:", "SF:"], "no such report")?;
        plans[1].check_replaces(&["<"], "no such report")?;
    }
    Ok(([WholeFile::prepare(&plans[0])?, WholeFile::prepare(&plans[1])?], users > 0))
}
