//! Compares receivers on veth. Each has its own pair and sender, which are idle between its samples.

mod pair;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
pub use pair::{KernelProgram, Traffic, Veth};

use super::report::Report;
use super::sampling::{Samples, Sampling};
use super::section::Section;

/// The longest that a receiver may wait for a packet, and so the time that it takes to stop.
pub const RECEIVE_TIMEOUT: Duration = Duration::from_millis(100);

/// Returns the packets that a receiver has handled so far. Dropping it stops the receiver.
pub type Counter = Box<dyn FnMut(&Veth) -> Result<u64> + Send>;

/// A receiver's name, and the function that starts it on a pair.
pub type Receiver<'a> = (&'static str, &'a dyn Fn(&Veth) -> Result<Counter>);

/// One receiver's rates, in Mpps.
#[derive(Debug)]
pub struct Rates {
    /// The receiver's name.
    pub name: &'static str,
    /// The packets that it counted.
    pub handled: Samples,
    offered: Samples,
}

/// Measures each receiver under the same traffic. One that cannot be started is skipped.
pub fn compare(
    report: &mut Report,
    sampling: Sampling,
    traffic: Traffic,
    receivers: &[Receiver<'_>],
) -> Result<Vec<Rates>> {
    let mut contenders = Vec::new();
    for &(name, start) in receivers {
        let Ok(veth) = Veth::new().map_err(|error| report.skip("veth", error)) else {
            return Ok(Vec::new());
        };
        match start(&veth) {
            Ok(counter) => contenders.push((name, counter, veth, Vec::new())),
            Err(error) => report.skip(name, error),
        }
    }
    let handled = sampling.interleave(&mut contenders, |(name, counter, veth, offered)| {
        let before = counter(veth)?;
        let (time, sent) = veth.send(traffic, sampling.duration)?;
        let rate = |packets: u64| packets as f64 / time.as_secs_f64() / 1e6;
        offered.push(rate(sent));
        Ok(rate(drained(name, before, || counter(veth))? - before))
    })?;
    let rates = |((name, _, _, offered), handled)| Rates {
        name,
        handled,
        offered: Samples::after_warm_up(offered),
    };
    Ok(contenders.into_iter().zip(handled).map(rates).collect())
}

/// The count once it has risen above `before` and the queues have drained.
fn drained(name: &str, before: u64, mut count: impl FnMut() -> Result<u64>) -> Result<u64> {
    let (start, mut last) = (Instant::now(), before);
    loop {
        thread::sleep(Duration::from_millis(3));
        let now = count()?;
        if now == last && now > before {
            return Ok(now);
        }
        ensure!(start.elapsed().as_secs() < 30, "no steady count of packets for: {name}");
        last = now;
    }
}

/// Shows the rates under a stream, and says whether the sender limited them.
pub fn stream_section(title: &str, rates: &[Rates]) -> Section {
    let mut section = Section::new(title, "Mpps", &["Receiver", "handled", "offered"]);
    rates.iter().for_each(|it| section.row(it.name, [&it.handled, &it.offered]));
    let kept_up = rates.iter().filter(|rates| rates.handled.over(&rates.offered) > 0.97);
    let kept_up: Vec<_> = kept_up.map(|rates| rates.name).collect();
    if !kept_up.is_empty() {
        section.note(format!("The sender is the limit for: {}.", kept_up.join("; ")));
    }
    section.note("The kernel's part of receiving runs on the sender's CPU, and slows the sender.");
    section
}

/// Calls `receive`, which returns a number of packets, in a loop on a new thread.
pub fn spawn(mut receive: impl FnMut() -> Result<usize> + Send + 'static) -> Result<Counter> {
    let packets = Arc::new(AtomicU64::new(0));
    let shared = Arc::clone(&packets);
    let thread = thread::Builder::new().name("receiver".into()).spawn(move || {
        while Arc::strong_count(&shared) > 1 {
            shared.store(shared.load(Relaxed) + receive()? as u64, Relaxed);
        }
        Ok(())
    })?;
    let mut receiver = ReceiverThread { packets, thread: Some(thread) };
    Ok(Box::new(move |_| receiver.packets()))
}

struct ReceiverThread {
    /// The thread ends when it holds the last reference to this.
    packets: Arc<AtomicU64>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl ReceiverThread {
    fn packets(&mut self) -> Result<u64> {
        if let Some(thread) = self.thread.take_if(|thread| thread.is_finished()) {
            thread.join().unwrap_or_else(|_| Err(anyhow!("a receiver panicked")))?;
        }
        Ok(self.packets.load(Relaxed))
    }
}

impl Drop for ReceiverThread {
    fn drop(&mut self) {
        self.packets = Arc::default();
        self.thread.take().map(JoinHandle::join);
    }
}
