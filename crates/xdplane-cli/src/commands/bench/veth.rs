//! Races on veth pairs. Each contender has a pair and a sender of its own, idle between its turns.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use xdplane::Verdict;
use xdplane::bench::{Turn, Veth};
use xdplane::live::{Pass, Plane};

use super::background::{Background, PATIENCE};
use super::measure::Samples;
use super::paths::{Fate, Path};
use super::{Effort, Report, Section};

/// Gives the packets so far, and keeps the receiver going until it is dropped.
pub type Counter = Box<dyn FnMut(&Veth) -> Result<u64>>;

/// Puts a receiver on a pair.
pub type Start<'a> = &'a dyn Fn(&Veth) -> Result<Counter>;

pub type Feed = fn(&Veth, Duration) -> xdplane::Result<Turn>;

/// Counts what came back to the sender.
pub fn returned(receiver: impl Sized + 'static) -> Counter {
    Box::new(move |veth| {
        let _running = &receiver;
        Ok(veth.returned()?)
    })
}

/// A plane on the pair. Of forwarded packets, only those that reach the sender count.
pub fn plane(veth: &Veth, path: Path) -> Result<Counter> {
    let (plane, mut reader) = veth.inside(|| {
        let plane = Plane::builder().interface(Veth::INTERFACE).pass(Pass::Drop);
        let plane = plane.cpus([veth.cpu()]).mode(xdplane::attach::Mode::Native).open()?;
        let reader = path.open(&plane, Veth::INTERFACE, veth.index())?;
        let reader = reader.map(|mut reader| Background::start(move || reader.receive(PATIENCE)));
        anyhow::Ok((plane, reader.transpose()?))
    })??;
    Ok(Box::new(move |veth| {
        let read = reader.as_mut().map(Background::packets).transpose()?;
        match path.fate() {
            Fate::Drop => Ok(read.unwrap_or_else(|| plane.report().verdict(Verdict::Drop))),
            Fate::Forward => Ok(veth.returned()?),
        }
    }))
}

/// One contender's rates, in Mpps.
pub struct Rates {
    pub name: &'static str,
    pub handled: Samples,
    pub offered: Samples,
}

struct Contender {
    name: &'static str,
    counter: Counter,
    veth: Veth,
    offered: Vec<f64>,
}

/// Whatever cannot be set up is skipped, aloud.
pub fn race(
    report: &mut Report,
    effort: Effort,
    feed: Feed,
    starts: &[(&'static str, Start<'_>)],
) -> Result<Vec<Rates>> {
    let mut contenders = Vec::new();
    for &(name, start) in starts {
        let veth = match Veth::new() {
            Ok(veth) => veth,
            Err(error) => {
                report.skip("veth", error);
                return Ok(Vec::new());
            }
        };
        match start(&veth) {
            Ok(counter) => contenders.push(Contender { name, counter, veth, offered: Vec::new() }),
            Err(error) => report.skip(name, format_args!("{error:#}")),
        }
    }
    let effort = effort.on_a_network();
    let handled =
        effort.in_turns(&mut contenders, |contender| contender.turn(feed, effort.turn))?;
    let rates = |(Contender { name, offered, .. }, handled)| Rates {
        name,
        handled,
        offered: Samples::after_warming(offered),
    };
    Ok(contenders.into_iter().zip(handled).map(rates).collect())
}

impl Contender {
    fn turn(&mut self, feed: Feed, time: Duration) -> Result<f64> {
        let before = (self.counter)(&self.veth)?;
        let Turn { time, offered } = feed(&self.veth, time)?;
        let rate = |packets: u64| packets as f64 / time.as_secs_f64() / 1e6;
        self.offered.push(rate(offered));
        Ok(rate(self.settled(before)? - before))
    }

    /// The count, once the queues have emptied.
    fn settled(&mut self, before: u64) -> Result<u64> {
        let (start, mut last) = (Instant::now(), before);
        loop {
            sleep(Duration::from_millis(3));
            let now = (self.counter)(&self.veth)?;
            if now == last && now > before {
                return Ok(now);
            }
            ensure!(
                start.elapsed().as_secs() < 30,
                "no steady count of packets for: {}",
                self.name
            );
            last = now;
        }
    }
}

/// The rates under [`Veth::stream`], and whether the sender held them back.
pub fn streamed(title: &str, rates: &[Rates]) -> Section {
    let mut section = Section::new(title, "Mpps", &["Receiver", "handled", "offered"]);
    for Rates { name, handled, offered } in rates {
        section.row(name, &[handled.clone(), offered.clone()]);
    }
    let kept_up = rates.iter().filter(|rates| rates.handled.over(&rates.offered) > 0.97);
    let kept_up: Vec<_> = kept_up.map(|rates| rates.name).collect();
    if !kept_up.is_empty() {
        section.note(format!("The sender is the limit for: {}.", kept_up.join("; ")));
    }
    section.note("The kernel's part of receiving runs on the sender's CPU, and slows the sender.");
    section
}
