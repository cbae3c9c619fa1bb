//! A user's own program on packets in memory, in the engine and in the kernel.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use xdplane::bench::{EngineLoop, Laps, Looping};
use xdplane::replay::Replay;
use xdplane::{Backend, Engine, Object, Verdict};

use super::measure::Samples;
use super::{Effort, Report, Section};
use crate::args::BenchArgs;
use crate::format::numbers::{counted, grouped, share};
use crate::load::program::{self, Program};

const USUAL_LIMIT: u64 = 100_000;
/// A slow program gets fewer rounds, so as to take about this long.
const PATIENCE: Duration = Duration::from_secs(10);
/// What is left of the kernel's time once its harness is taken off is no surer than this.
const KERNEL_NOISE_NS: f64 = 2.0;

struct Contender {
    backend: Backend,
    looping: EngineLoop,
    laps: Laps,
    /// The return codes of the first pass, and its time.
    codes: Vec<u32>,
    pass: Duration,
}

/// Whatever the user can have got wrong is found before anything is printed.
pub fn measure(args: &BenchArgs, programs: &[Program], effort: Effort) -> Result<Report> {
    ensure!(args.engine.workers() == 1, "bench times one worker; leave out --workers");
    xdplane::bench::write_perf_map();
    let files = args.engine.files()?;
    let load = |backend| args.engine.load_on(backend, programs, &files);
    let engine = load(args.engine.backend())?;
    let (packets, is_cut) = packets(args, &engine)?;
    let mut report = Report::start(args.json, effort)?;
    report.table = "program".into();
    if is_cut && args.count.is_none() {
        report.warn(format!(
            "only the first {} packets are timed; -c takes more",
            grouped(USUAL_LIMIT)
        ));
    }
    let mut contenders = vec![Contender::new(engine, &packets)?];
    if args.engine.backend() != Backend::Kernel {
        match load(Backend::Kernel).and_then(|engine| Contender::new(engine, &packets)) {
            Ok(kernel) => contenders.push(kernel),
            Err(why) => report.skip("the kernel", format_args!("{why:#}")),
        }
    }
    warnings(&contenders).into_iter().for_each(|warning| report.warn(warning));

    let round: Duration = contenders.iter().map(|contender| 3 * contender.pass).sum();
    let affordable = PATIENCE.div_duration_f64(round) as usize;
    let effort = Effort { rounds: effort.rounds.min(affordable.max(3)), turn: 3 * effort.turn };
    let sample = |it: &mut Contender| Ok(it.laps.sample(&mut it.looping, effort.turn)?);
    let times = effort.in_turns(&mut contenders, sample)?;
    report.add(&section(&program::label(programs), &contenders, &times))?;
    Ok(report)
}

/// The source's first packets, less those that a replay would skip, and whether it has more.
fn packets(args: &BenchArgs, engine: &Engine) -> Result<(Vec<Vec<u8>>, bool)> {
    let (limit, mut packets) = (args.count.unwrap_or(USUAL_LIMIT), Vec::new());
    let input = args.source.open_or_generate(args.engine.seed)?.seen_by(engine);
    let replay = Replay::new(input).limit(limit + 1).on_packet(|packet| {
        if packet.verdict().is_some() {
            let mut frame = packet.data().to_vec();
            frame.resize(packet.original_len() as usize, 0);
            packets.push(frame);
        }
        Ok(())
    });
    let mut reader = Engine::builder(&Object::builtin("pass")?).build()?;
    let read = replay.run(&mut reader).map_err(|unfinished| unfinished.into_parts().1)?;
    packets.truncate(limit as usize);
    ensure!(!packets.is_empty(), "the source has no packet that a program can run on");
    Ok((packets, read.packets() > limit))
}

impl Contender {
    fn new(engine: Engine, packets: &[Vec<u8>]) -> Result<Self> {
        let backend = engine.backend();
        let mut looping = EngineLoop::fresh(engine, packets)?;
        let results = looping.results(0..packets.len()).context("the first pass")?;
        let start = Instant::now();
        looping.run(0..packets.len())?;
        let (pass, codes) = (start.elapsed(), results.into_iter().map(|(code, _)| code).collect());
        Ok(Self { backend, looping, laps: Laps::whole(packets.len()), codes, pass })
    }
}

fn warnings(contenders: &[Contender]) -> Vec<String> {
    let (ours, mut warnings) = (&contenders[0], Vec::new());
    if ours.backend == Backend::Interpreter {
        warnings.push(
            "the interpreter is a reference, many times slower than the JIT, and no fair baseline; \
             leave out --backend"
                .into(),
        );
    }
    let aborted = ours.codes.iter().filter(|&&code| code == Verdict::Aborted.code()).count();
    if aborted > 0 {
        let packets = counted(aborted as u64, "packet");
        warnings.push(format!("{packets} ended as ABORTED, perhaps early; `xdplane run` says why"));
    }
    for other in &contenders[1..] {
        let differing = ours.codes.iter().zip(&other.codes).filter(|(a, b)| a != b).count();
        warnings.extend((differing > 0).then(|| {
            format!(
                "the kernel gave another verdict to {}, so the two do different work; here it has \
                 the real clock and random numbers, and `xdplane diff` compares without them",
                counted(differing as u64, "packet")
            )
        }));
    }
    warnings
}

fn section(label: &str, contenders: &[Contender], times: &[Samples]) -> Section {
    let codes = &contenders[0].codes;
    let title = format!(
        "{} on {}",
        crate::process::console::escape(label),
        counted(codes.len() as u64, "packet")
    );
    let mut section = Section::new(title, "ns a packet and Mpps", &["Back end", "ns", "Mpps"]);
    for (contender, time) in contenders.iter().zip(times) {
        let rate = time.with(time, |nanoseconds, _| 1000.0 / nanoseconds.max(0.1));
        section.row(contender.backend, &[time.clone(), rate]);
    }
    match times {
        [_, kernel] if kernel.median() < KERNEL_NOISE_NS => {
            section.note("The kernel's time is too short to tell from that of its harness.");
        }
        [ours, kernel] => section.note(format!(
            "Less its harness, the kernel takes {:.2} times as long.",
            kernel.median() / ours.median()
        )),
        _ => {}
    }
    let mut verdicts = BTreeMap::<_, u64>::new();
    codes
        .iter()
        .for_each(|&code| *verdicts.entry(Verdict::from_code(code).name()).or_default() += 1);
    let shares = verdicts
        .iter()
        .map(|(name, &count)| format!("{name} {}", share(count, codes.len() as u64)));
    section.note(format!("The first pass: {}.", shares.collect::<Vec<_>>().join(", ")));
    section.note("These are one core's rates for the program alone, with no driver and no wire.");
    section
}
