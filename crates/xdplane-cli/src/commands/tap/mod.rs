//! `xdplane tap`

pub mod extcap;
pub mod sink;
pub mod source;

use std::time::{Duration, Instant};

use anyhow::Result;
use sink::Sink;
use source::Source;
use xdplane::unstable::supervisor::tap::End;

use crate::args::TapArgs;
use crate::format::numbers::{counted, grouped};
use crate::output::Plan;
use crate::process::{Exit, console, signals};

const WARNING_INTERVAL: Duration = Duration::from_secs(1);

pub fn tap(args: &TapArgs) -> Result<Exit> {
    signals::install()?;
    let plan = Plan::of_tap(args.write.as_deref())?;
    let mut source = Source::open(&args.target, args.selection()?)?;
    let mut sink = Sink::open(&plan, args, &source.interface)?;
    console::say(format_args!("ready: tapping {}", source.subject()));
    let followed = follow(&mut source, &mut sink, args.duration);
    let has_enough = sink.is_done();
    let rest = source.finish().map(|rest| (!has_enough).then(|| sink.write(rest)));
    let (written, lost) = (sink.written, sink.lost);
    let finished = sink.finish();
    console::say(format_args!("{}, {} lost", counted(written, "packet"), grouped(lost)));
    followed.and(rest).and(finished).map(|()| Exit::Done)
}

fn follow(source: &mut Source<'_>, sink: &mut Sink, limit: Option<Duration>) -> Result<()> {
    let start = Instant::now();
    let (mut warned_at, mut warned_of) = (start, 0);
    while !signals::wants_stop() && !sink.is_done() && limit.is_none_or(|it| start.elapsed() < it) {
        let mut copies = source.read()?;
        let (is_replaced, end) = (copies.is_replaced, copies.end.take());
        sink.write(copies);
        if is_replaced {
            console::say(format_args!("note: now tapping {}", source.subject()));
        }
        if let Some(End::Gone(why)) = end {
            console::say(why);
            break;
        }
        if sink.lost > warned_of && warned_at.elapsed() >= WARNING_INTERVAL {
            console::warn(format_args!(
                "the copies of {} were lost, though not the packets; --filter, --snaplen and \
                 --sample make fewer",
                counted(sink.lost - warned_of, "packet")
            ));
            (warned_at, warned_of) = (Instant::now(), sink.lost);
        }
    }
    Ok(())
}
