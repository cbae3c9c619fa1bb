//! Real drivers and real systemd, in the guests of `scripts/test-kernels`.

mod drivers;
mod kfuncs;
mod outputs;
mod systemd;

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use xdplane_testkit::net::{PATIENCE, Receiver, Sender, Udp, wait_until};

const BLOCKED: [u8; 4] = [203, 0, 113, 9];

/// A frame that carries its number, in one of 64 flows so that every queue and bond member has some.
fn numbered(udp: Udp, number: u32) -> Vec<u8> {
    Udp { source_port: 4000 + number as u16 % 64, ..udp }.numbered(number, 64)
}

/// Checks that these frames arrive, each once and in any order, and no other datagram to their port.
#[track_caller]
fn assert_arrive(receiver: &Receiver, sent: &[Vec<u8>]) {
    let mut arrived = Vec::new();
    let _ = wait_until(PATIENCE, || {
        arrived.extend(receiver.drain().into_iter().filter(|frame| is_to_port_9(frame)));
        arrived.len() >= sent.len()
    });
    assert_same_frames(arrived, sent);
}

fn is_to_port_9(frame: &[u8]) -> bool {
    frame.len() >= Udp::HEADERS_LEN && frame[23] == 17 && frame[36..38] == [0, 9]
}

#[track_caller]
fn assert_same_frames(mut arrived: Vec<Vec<u8>>, sent: &[Vec<u8>]) {
    let mut sent = sent.to_vec();
    arrived.sort();
    sent.sort();
    let lost = sent.iter().filter(|frame| arrived.binary_search(frame).is_err()).count();
    let mut others = arrived.iter().filter(|frame| sent.binary_search(frame).is_err());
    assert!(
        arrived == sent,
        "{} were sent, {lost} lost, and {} arrived, of which {} should not have: {:02x?}",
        sent.len(),
        arrived.len(),
        others.clone().count(),
        others.next(),
    );
}

/// Packets from [`BLOCKED`] and from the peer in turn, at a rate that an emulated processor can take.
struct Flood {
    pairs: AtomicU32,
    is_over: AtomicBool,
}

impl Flood {
    const MOST_PAIRS: u32 = 40_000;

    /// Floods until `work` ends, then checks that all the peer's packets arrived and none of the
    /// blocked. Returns how many there were of each.
    #[track_caller]
    fn during(sender: &Sender, receiver: &Receiver, work: impl FnOnce(&Self)) -> u32 {
        let flood = Self { pairs: AtomicU32::new(0), is_over: AtomicBool::new(false) };
        thread::scope(|scope| {
            scope.spawn(|| flood.send(sender));
            let _end = End(&flood.is_over);
            flood.goes_on();
            work(&flood);
            flood.goes_on();
        });
        let pairs = flood.pairs.into_inner();
        assert_arrive(receiver, &Vec::from_iter((0..pairs).map(|n| numbered(Udp::default(), n))));
        pairs
    }

    fn send(&self, sender: &Sender) {
        let blocked = Udp { source: BLOCKED.into(), ..Udp::default() };
        for number in (0..Self::MOST_PAIRS).take_while(|_| !self.is_over.load(Relaxed)) {
            sender.send_all([blocked, Udp::default()].map(|udp| numbered(udp, number)));
            self.pairs.store(number + 1, Relaxed);
            thread::sleep(Duration::from_millis(3));
        }
    }

    /// Waits until a packet of each flow has been sent.
    #[track_caller]
    fn goes_on(&self) {
        let enough = self.pairs.load(Relaxed) + 64;
        assert!(wait_until(PATIENCE, || self.pairs.load(Relaxed) >= enough), "the flood has ended");
    }
}

/// Ends a flood, also when the test fails.
struct End<'a>(&'a AtomicBool);

impl Drop for End<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
