//! `xdplane trace -i`: replays the next matching packet on a snapshot.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use xdplane::attach::PinDir;
use xdplane::trace::{Choice, Trace, Tracer};
use xdplane::unstable::supervisor::tap::{End, Seen, Selection, Tapped};
use xdplane::unstable::supervisor::unix_time;
use xdplane::{Hook, Snapshot, Verdict};

use super::json;
use crate::args::{TargetArgs, TraceArgs};
use crate::commands::tap::sink::{json_object, text_line};
use crate::commands::tap::source::Source;
use crate::commands::{found, snapshot};
use crate::load::program::Program;
use crate::process::{Exit, console, signals};

pub fn trace(args: &TraceArgs, interface: &str) -> Result<Exit> {
    let pin_dir = args.pin_dir.as_deref().unwrap_or(Path::new(PinDir::DEFAULT));
    let target = TargetArgs::on_interface(interface, pin_dir);
    let objects = Program::open_all(&args.programs)?;
    let objects = Vec::from_iter(objects.iter().map(|program| program.object().clone()));
    let take = || {
        let snapshot = snapshot::take(found::on_target(&target)?)?;
        ensure!(
            snapshot.has_code() || !objects.is_empty(),
            "{interface}: Linux does not give back the code of its programs; name their object \
             files, as in `xdplane trace FILE.o -i {interface}`"
        );
        Ok(if objects.is_empty() { snapshot } else { snapshot.with_objects(&objects)? })
    };
    let (snapshot, packet) = catch(Source::open(&target, selection(args)?)?, take, args.duration)?;

    let program = Program::of_snapshot(snapshot.on_cpu(packet.cpu as usize))?;
    let mut engine = args.engine.on_queue(packet.queue).load(&[program])?;
    console::notes(&engine.notes());
    let format = args.event_format(&engine)?;
    engine.workers()[0].set_time(packet.time);
    let tracer = Tracer::new().instructions(args.instructions);
    let trace = tracer.run_in(&mut engine, packet.direction(), &packet.data)?;
    let agrees = agrees(&packet, &trace);
    if args.json {
        let mut object = json::object(1, &trace, &format);
        object["live"] = json_object(&packet);
        object["live"]["agrees"] = agrees.into();
        console::print_json(&object)?;
    } else {
        console::print(&format!("{}live: {}\n", trace.text(1, &format), text_line(&packet)))?;
    }
    if agrees {
        return Ok(super::exit(&trace));
    }
    console::warn(disagreement(&snapshot, &packet, &trace));
    Ok(Exit::Finding)
}

fn selection(args: &TraceArgs) -> Result<Selection> {
    let all = Selection { expression: args.source.filter.expression()?, ..Selection::default() };
    Ok(match args.choice() {
        Choice::Verdict(verdict) => Selection { verdicts: vec![verdict.code()], ..all },
        // That is how a fault shows in a live engine.
        Choice::Fault => Selection { verdicts: vec![Verdict::Aborted.code()], ..all },
        _ => all,
    })
}

/// The tap starts first, so that as few packets as possible come between the snapshot and the copy.
fn catch(
    mut source: Source<'_>,
    take: impl Fn() -> Result<Snapshot>,
    limit: Option<Duration>,
) -> Result<(Snapshot, Tapped)> {
    let (mut snapshot, mut taken_at, start) = (take()?, unix_time(), Instant::now());
    console::say(format_args!("ready: waiting for a packet on {}", source.subject()));
    while !signals::wants_stop() && limit.is_none_or(|limit| start.elapsed() < limit) {
        let copies = source.read()?;
        if copies.is_replaced {
            (snapshot, taken_at) = (take()?, unix_time());
            console::say(format_args!("note: took a new snapshot of {}", source.subject()));
        }
        if let Some(packet) = copies.packets.into_iter().find(|packet| packet.time >= taken_at) {
            return Ok((snapshot, packet));
        } else if let Some(End::Gone(why)) = copies.end {
            bail!("{why}");
        }
    }
    bail!("{}: no matching packet came", source.interface)
}

/// A tc program's code is compared too, since several codes count as one verdict.
fn agrees(packet: &Tapped, trace: &Trace) -> bool {
    let has_same_code = match (packet.seen, trace.outcome.code()) {
        (Seen::At(hook, live), Some(replayed)) if hook.is_tc() => live as i32 == replayed,
        _ => true,
    };
    has_same_code && packet.verdict() == trace.outcome.verdict()
}

fn disagreement(snapshot: &Snapshot, packet: &Tapped, trace: &Trace) -> String {
    let age = (std::time::UNIX_EPOCH + packet.time).duration_since(snapshot.time());
    let mut causes =
        vec![format!("the snapshot is {:.1?} older than the packet", age.unwrap_or_default())];
    if let changed @ [_, ..] = snapshot.changed_maps() {
        causes.push(format!("{} changed even while it was taken", changed.join(", ")));
    }
    if matches!(packet.seen, Seen::At(Hook::TcIngress, _)) {
        causes.push("the packet was copied at tc-ingress, after any XDP program".into());
    }
    if packet.data.len() < packet.len as usize {
        causes.push(format!("only its first {} bytes were copied", packet.data.len()));
    }
    let replayed = match trace.outcome.code() {
        Some(code) => format!("{} (code {code})", trace.outcome.verdict()),
        None => trace.outcome.verdict().to_string(),
    };
    format!(
        "the replay's verdict differs from the live one: it gave {replayed}, but the packet got \
         {}. Maps, time or random numbers may have differed: {}",
        packet.decision(),
        causes.join("; ")
    )
}
