//! `xdplane bench`

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::{Context, Result, anyhow, ensure};
use xdplane::replay::Replay;
use xdplane::unstable::bench::{Report, Samples, Sampling, Section, TimedProgram, tables};
use xdplane::{Backend, Direction, Engine, Object, Verdict};

use crate::args::BenchArgs;
use crate::format::numbers::{counted, grouped, share};
use crate::load::program::{self, Program};
use crate::process::{Exit, console};

const DEFAULT_PACKETS: u64 = 100_000;
/// The uncertainty of the kernel's time, once that of its harness has been subtracted.
const KERNEL_NOISE_NS: f64 = 2.0;

pub fn bench(args: &BenchArgs) -> Result<Exit> {
    #[cfg(target_os = "linux")]
    if let Some(case) = args.be_counted {
        return tables::run_case(case).map(|()| Exit::Done);
    }
    let report = match &programs(args)?[..] {
        [] => measure_tables(args)?,
        programs => measure_program(args, programs)?,
    };
    if args.json {
        console::print_json(&report.json())?;
    }
    Ok(Exit::Done)
}

/// Empty if the arguments name tables. `drop` is the table, unless other arguments need a program.
fn programs(args: &BenchArgs) -> Result<Vec<Program>> {
    let tables = Vec::from_iter(tables::ALL.iter().map(|&(name, _)| name));
    let is_table = |name: &OsString| tables.iter().any(|table| name == table);
    if args.subjects.iter().all(is_table) && !args.has_program_options() {
        return Ok(Vec::new());
    }
    let is_program = |name: &OsString| !is_table(name) || name == "drop";
    ensure!(
        args.subjects.iter().any(is_program),
        "tables take only --json and --quick; the other options are for a PROG"
    );
    ensure!(args.subjects.iter().all(is_program), "name tables or programs, not both");
    let open = |name: &OsString| match Program::open(name) {
        // A plain word may have been meant as a table.
        Err(error) if name.as_encoded_bytes().iter().all(u8::is_ascii_alphabetic) => {
            Err(anyhow!("{error:#}; the tables are {}", tables.join(", ")))
        }
        opened => opened,
    };
    args.subjects.iter().map(open).collect()
}

fn start_report(args: &BenchArgs) -> Result<Report> {
    let sampling = if args.quick { Sampling::QUICK } else { Sampling::FULL };
    let print = if args.json { |_: &str| Ok(()) } else { console::print };
    Report::start(sampling, print, |warning| console::warn(warning))
}

fn measure_tables(args: &BenchArgs) -> Result<Report> {
    let mut report = start_report(args)?;
    for &(name, measure) in tables::ALL {
        if args.subjects.is_empty() || args.subjects.contains(&name.into()) {
            report.table = name;
            measure(&mut report).with_context(|| format!("table `{name}`"))?;
        }
    }
    Ok(report)
}

/// Every mistake in the arguments is found before anything is printed.
fn measure_program(args: &BenchArgs, programs: &[Program]) -> Result<Report> {
    ensure!(args.engine.workers() == 1, "bench times one worker; leave out --workers");
    xdplane::unstable::bench::write_perf_map();
    let files = args.engine.files()?;
    let load = |backend| args.engine.load_on(backend, programs, &files);
    let engine = load(args.engine.backend())?;
    let ((packets, directions), has_more) = packets(args, &engine)?;
    let mut report = start_report(args)?;
    report.table = "program";
    if has_more && args.count.is_none() {
        let timed = grouped(DEFAULT_PACKETS);
        report.warn(format!("only the first {timed} packets are timed; -c takes more"));
    }
    let mut contenders = vec![TimedProgram::new(engine, &packets, &directions)?];
    if args.engine.backend() != Backend::Kernel {
        match load(Backend::Kernel)
            .and_then(|engine| TimedProgram::new(engine, &packets, &directions))
        {
            Ok(kernel) => contenders.push(kernel),
            Err(why) => report.skip("the kernel", why),
        }
    }
    warn_of_misleading_figures(&mut report, &contenders);
    let times = TimedProgram::compare(&mut contenders, report.sampling)?;
    report.add(&section(&program::label(programs), &contenders, &times))?;
    Ok(report)
}

/// Packets, and the direction of each where that is known.
type Packets = (Vec<Vec<u8>>, Vec<Option<Direction>>);

/// The source's first packets, less those that a replay would skip, and whether it has more.
fn packets(args: &BenchArgs, engine: &Engine) -> Result<(Packets, bool)> {
    let (limit, mut packets) = (args.count.unwrap_or(DEFAULT_PACKETS), Vec::new());
    let input = args.source.open_or_generate(args.engine.seed)?.seen_by(engine);
    let replay = Replay::new(input).limit(limit + 1).on_packet(|packet| {
        if packet.verdict().is_some() {
            let mut frame = packet.data().to_vec();
            frame.resize(packet.original_len() as usize, 0);
            packets.push((frame, packet.marked_direction()));
        }
        Ok(())
    });
    let mut reader = Engine::builder(&Object::builtin("pass")?).build()?;
    let read = replay.run(&mut reader).map_err(|unfinished| unfinished.into_parts().1)?;
    packets.truncate(limit as usize);
    ensure!(!packets.is_empty(), "the source has no packet that a program can run on");
    Ok((packets.into_iter().unzip(), read.packets() > limit))
}

fn warn_of_misleading_figures(report: &mut Report, contenders: &[TimedProgram]) {
    let ours = &contenders[0];
    if ours.backend == Backend::Interpreter {
        report.warn(
            "the interpreter is a reference, many times slower than the JIT, and no fair baseline; \
             leave out --backend",
        );
    }
    let aborted = ours.codes.iter().filter(|&&code| code == Verdict::Aborted.code()).count();
    if aborted > 0 {
        let packets = counted(aborted as u64, "packet");
        report.warn(format!("{packets} ended as ABORTED, perhaps early; `xdplane run` says why"));
    }
    let others = contenders[1..].iter().flat_map(|other| ours.codes.iter().zip(&other.codes));
    if let differing @ 1.. = others.filter(|(ours, theirs)| ours != theirs).count() {
        report.warn(format!(
            "the kernel gave another verdict to {}, so the two do different work; here it has \
             the real clock and random numbers, and `xdplane diff` compares without them",
            counted(differing as u64, "packet")
        ));
    }
}

fn section(label: &str, contenders: &[TimedProgram], times: &[Samples]) -> Section {
    let (codes, packets) = (&contenders[0].codes, contenders[0].codes.len() as u64);
    let title = format!("{} on {}", console::escape(label), counted(packets, "packet"));
    let mut section = Section::new(title, "ns a packet and Mpps", &["Backend", "ns", "Mpps"]);
    for (contender, time) in contenders.iter().zip(times) {
        let rate = time.with(time, |nanoseconds, _| 1000.0 / nanoseconds.max(0.1));
        section.row(contender.backend, [time, &rate]);
    }
    match times {
        [_, kernel] if kernel.median() < KERNEL_NOISE_NS => {
            section.note("The kernel's time is too short to tell from that of its harness.");
        }
        [ours, kernel] => section.note(format!(
            "Without its harness, the kernel takes {:.2} times as long.",
            kernel.median() / ours.median()
        )),
        _ => {}
    }
    let mut verdicts = BTreeMap::<_, u64>::new();
    for &code in codes {
        *verdicts.entry(Verdict::from_code(code).name()).or_default() += 1;
    }
    let shares = verdicts.iter().map(|(name, &count)| format!("{name} {}", share(count, packets)));
    section.note(format!("The first pass: {}.", shares.collect::<Vec<_>>().join(", ")));
    section.note("These are one core's rates for the program alone, with no driver and no wire.");
    section
}
