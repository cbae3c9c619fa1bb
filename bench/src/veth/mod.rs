//! Receive and drop on veth: our socket, a plain libxdp receiver in C, and libpcap.

mod peer;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use xdplane::bench::Veth;
use xdplane::live::Socket;

use crate::Effort;
use crate::measure::in_turns;
use crate::report::{self, Target};
use peer::Peer;

struct Side<'a> {
    name: &'static str,
    /// The packets so far.
    count: Box<dyn FnMut() -> Result<u64> + 'a>,
    veth: &'a Veth,
    offered: u64,
}

pub fn measure(effort: Effort) -> Result<()> {
    report::heading("Receive and drop on veth, 64-byte UDP, Mpps");
    let veth = match pair() {
        Ok(veth) => veth,
        Err(error) => {
            report::note(&format!("Skipped: {error}"));
            return Ok(());
        }
    };
    let (packets, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        let ours = veth.inside(|| {
            let socket = Socket::bind(Veth::INTERFACE, 0)?;
            anyhow::Ok(scope.spawn(|| receive(socket, &packets, &is_over)))
        })??;
        let count = Box::new(|| Ok(packets.load(Relaxed)));
        let compared =
            compare(effort, Side { name: "xdplane Socket", count, veth: &veth, offered: 0 });
        is_over.store(true, Relaxed);
        ours.join().expect("the receiver does not panic").and(compared)
    })
}

/// The host drops at once what libpcap has seen, since it is for another Ethernet address.
fn pair() -> Result<Veth> {
    Ok(Veth::new()?.sending_to([2, 0, 0, 0, 0, 2]))
}

fn receive(mut socket: Socket, packets: &AtomicU64, is_over: &AtomicBool) -> Result<()> {
    while !is_over.load(Relaxed) {
        let batch = socket.receive(Duration::from_millis(100))?;
        packets.store(packets.load(Relaxed) + batch.len() as u64, Relaxed);
    }
    Ok(())
}

fn compare(effort: Effort, ours: Side<'_>) -> Result<()> {
    let pairs = [pair()?, pair()?, pair()?];
    let peers = [
        ("libxdp, sleeping in poll", "xdp", &["poll"][..]),
        ("libxdp, spinning", "xdp", &["spin"]),
        ("libpcap", "pcap", &[]),
    ];
    let mut sides = vec![ours];
    for ((name, library, arguments), veth) in peers.into_iter().zip(&pairs) {
        match Peer::start(veth, library, arguments) {
            Ok(mut peer) => {
                sides.push(Side {
                    name,
                    count: Box::new(move || peer.packets()),
                    veth,
                    offered: 0,
                });
            }
            Err(error) => report::note(&format!("Skipped {name}: {error:#}")),
        }
    }
    let rates = in_turns(&mut sides, effort.rounds, Side::turn)?;
    sides.iter().zip(&rates).for_each(|(side, &rate)| report::row(side.name, rate));
    for (library, least) in [("libxdp", 1.0), ("libpcap", 1.5)] {
        let theirs = sides.iter().zip(&rates).filter(|(side, _)| side.name.starts_with(library));
        if let Some(best) = theirs.map(|(_, rate)| rate.median).reduce(f64::max) {
            let what = format!("Times {library}, at its best");
            report::judge(&what, rates[0].median / best, Target::AtLeast(least));
        }
    }
    for side in &mut sides {
        if (side.count)()? as f64 > 0.97 * side.offered as f64 {
            report::note(&format!("{} kept up: the sender's CPU is the limit.", side.name));
        }
    }
    report::note(
        "That CPU also runs the kernel's part of receiving, which for AF_XDP is a program.",
    );
    Ok(())
}

impl Side<'_> {
    fn turn(&mut self) -> Result<f64> {
        let before = (self.count)()?;
        let turn = self.veth.stream(Duration::from_millis(200))?;
        // Lets the receiver empty its ring, and go to sleep.
        thread::sleep(Duration::from_millis(30));
        let packets = (self.count)()? - before;
        ensure!(packets > 0, "{} received nothing", self.name);
        self.offered += turn.offered;
        Ok(packets as f64 / turn.time.as_secs_f64() / 1e6)
    }
}
