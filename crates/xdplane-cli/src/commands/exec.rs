//! `xdplane exec`

use std::hash::{BuildHasher, RandomState};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xdplane::live::{Pass, Plane, PlaneBuilder, Record};
use xdplane::{Conntrack, Routes, Verdict};
use xdplane_exec::{Message, Outcome, Packets, Replay, Settings, Traced};

use super::cover;
use crate::args::{Captures, EngineName, ExecArgs};
use crate::format::numbers::{counted, grouped};
use crate::output::{Plan, WholeFile};
use crate::process::{Exit, console};

const VERDICTS: [Verdict; 5] =
    [Verdict::Aborted, Verdict::Drop, Verdict::Pass, Verdict::Tx, Verdict::Redirect];

/// Returns only if the command succeeded, or never started. Otherwise this process ends as it did.
pub fn exec(args: &ExecArgs) -> Result<Exit> {
    let reports = outputs(args)?;
    let (settings, plane) = (settings(args)?, plane(args)?);
    let packets = match &plane {
        Some(plane) => Packets::Live(plane.clone()),
        None if args.read.is_empty() => Packets::None,
        None => Packets::Replay(replay(args)?),
    };
    let show = |message: Message<'_>| match message {
        Message::Warning(text) => console::say(format_args!("xdplane: {text}")),
        Message::Text(text) => console::say(text),
    };
    let mut outcome =
        xdplane_exec::run(&args.command, settings, packets, show).inspect_err(|error| {
            if let Some(code) = error.shell_code() {
                console::say(format_args!("error: {error}"));
                std::process::exit(code.into());
            }
        })?;

    let is_unfinished = match plane {
        Some(plane) => conclude_live(&plane, &mut outcome),
        None => conclude_replay(&outcome),
    };
    let packets = outcome.replayed.map_or(0, |it| it.verdicts.iter().sum());
    let (coverage, faults) = (std::mem::take(&mut outcome.coverage), outcome.faults);
    let runs = cover::Runs {
        coverage,
        packets: packets + outcome.test_runs,
        faults,
        ..Default::default()
    };
    let title = Path::new(&args.command[0]).display().to_string();
    let written = cover::write_reports(reports, &title, &runs);
    let is_replayed = outcome.error.is_some() || outcome.replayed.is_some_and(|it| it.is_complete);
    let errors = Vec::from_iter(outcome.error.map(Into::into).into_iter().chain(written.err()));
    errors.iter().for_each(console::error);
    if faults > 0 {
        console::say(format_args!("xdplane: {}", counted(faults, "fault")));
    }

    // Whoever has asked for the interruption takes it as the end.
    let is_interrupted = args.interrupt && is_replayed;
    match (outcome.status.signal(), outcome.status.code()) {
        (Some(signal_hook::consts::SIGINT), _) if is_interrupted => {}
        (Some(signal), _) => xdplane_exec::die_by(signal),
        (_, Some(code @ 1..)) => std::process::exit(code),
        _ => {}
    }
    Ok(match errors.len() {
        1.. => Exit::Failed,
        _ if is_unfinished || faults + outcome.failures > 0 => Exit::Finding,
        _ => Exit::Done,
    })
}

/// Checks every output against the other files. Returns those for `--lcov` and `--html`.
fn outputs(args: &ExecArgs) -> Result<[Option<WholeFile>; 2]> {
    let mut files = Vec::from_iter(Captures::paths(&args.read).map(|it| ("a capture", Some(it))));
    files
        .extend([("--routes", args.routes.as_deref()), ("--conntrack", args.conntrack.as_deref())]);
    let written = [("-w", &args.write), ("--lcov", &args.lcov), ("--html", &args.html)];
    let written = written.map(|(option, path)| (option, path.as_deref()));
    ensure!(
        files.iter().chain(&written).all(|(_, path)| *path != Some(Path::new("-"))),
        "the standard streams are the command's; name a file or a named pipe in place of -"
    );
    files.push(("the command", Some(Path::new(&args.command[0]))));
    let mut plans = Vec::new();
    for (option, path) in written {
        plans.push(Plan::of_one(option, path, &files)?);
        files.push((option, path));
    }
    Ok([WholeFile::prepare(&plans[1])?, WholeFile::prepare(&plans[2])?])
}

fn settings(args: &ExecArgs) -> Result<Settings> {
    let is_live = !args.interfaces.is_empty();
    let traced = |text: &String| match text.parse() {
        _ if text == "all" => Traced::All,
        Ok(number) => Traced::Number(number),
        Err(_) => Traced::Function(text.clone()),
    };
    let routes = args.routes.as_ref().map(Routes::open).or_else(|| is_live.then(Routes::of_host));
    // SYN cookies depend on the seed.
    let seed = args.seed.or(is_live.then(|| RandomState::new().hash_one(())));
    Ok(Settings {
        interprets: args.backend == EngineName::Interp,
        fuel: args.fuel,
        seed: seed.unwrap_or(0),
        skips_verifier: args.no_verifier,
        linux: args.linux,
        counts_lines: args.lcov.is_some() || args.html.is_some(),
        traced: args.trace.iter().map(traced).collect(),
        shows_printk: args.printk,
        routes: routes.transpose()?,
        conntrack: args.conntrack.as_ref().map(Conntrack::open).transpose()?,
    })
}

fn replay(args: &ExecArgs) -> Result<Replay> {
    ensure!(
        args.read.iter().all(|set| set.as_ref().len() == 1),
        "exec does not merge captures by time; give -r before each, in the order that they are to run"
    );
    Ok(Replay {
        captures: Captures::paths(&args.read).map(PathBuf::from).collect(),
        output: args.write.clone(),
        interface: args.ifindex,
        delay: args.delay,
        is_paced: args.paced,
        interrupts: args.interrupt,
    })
}

fn plane(args: &ExecArgs) -> Result<Option<Plane>> {
    if args.interfaces.is_empty() {
        let option = args.ports.only_for_sockets();
        ensure!(option.is_none(), "{} applies only with -i IFACE", option.unwrap_or_default());
        return Ok(None);
    }
    let plane = args.ports.plane(&args.interfaces).pass(args.pass.clone().unwrap_or(Pass::Host));
    Ok(Some(
        args.workers
            .into_iter()
            .fold(plane, PlaneBuilder::workers)
            .record(Record::Events)
            .open()?,
    ))
}

fn summary(counts: [u64; 5]) -> String {
    let each = VERDICTS.iter().zip(counts).filter(|&(_, count)| count > 0);
    let each = each.map(|(verdict, count)| format!(", {} {verdict}", grouped(count)));
    counted(counts.iter().sum(), "packet") + &each.collect::<String>()
}

/// Says what became of the captures, and returns whether any of them is left.
fn conclude_replay(outcome: &Outcome) -> bool {
    let Some(replayed) = outcome.replayed else { return false };
    let skipped =
        (replayed.skipped > 0).then(|| format!("; skipped {}", grouped(replayed.skipped)));
    let end = match (replayed.is_complete || outcome.error.is_some(), outcome.has_attached) {
        (true, _) => "",
        (false, false) => ", since the command attached no program",
        (false, true) => ", and then the command ended or its programs were gone",
    };
    let summary = summary(replayed.verdicts);
    console::say(format_args!("xdplane: replayed {summary}{}{end}", skipped.unwrap_or_default()));
    !replayed.is_complete
}

/// The same for live traffic, of which none runs if the command attaches nothing.
fn conclude_live(plane: &Plane, outcome: &mut Outcome) -> bool {
    let report = plane.close();
    for site in report.fault_sites() {
        console::say(format_args!("fault: packet {}: {}", site.packet(), site.fault()));
    }
    outcome.faults += report.faults();
    outcome.failures += report.unknown();
    let lost = report.losses().map(|(cause, count)| format!("; lost {} ({cause})", grouped(count)));
    let summary = summary(VERDICTS.map(|verdict| report.verdict(verdict)));
    let end = if outcome.has_attached { "" } else { ", since the command attached no program" };
    console::say(format_args!("xdplane: received {summary}{}{end}", lost.collect::<String>()));
    !outcome.has_attached
}
