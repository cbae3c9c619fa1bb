//! The thread that serves a lane while the plane has a program.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::shared::Common;
use super::spin::Patience;
use super::{Lane, Queue, Reader};

/// How often to try again what could not be sent, or taken because of the limit.
pub(in crate::live) const RETRY: Duration = Duration::from_millis(1);
/// How often to see whether sockets' readers are still serving their queues.
const LOOK: Duration = Duration::from_millis(20);
/// How long a busy worker goes without a look at the idle queues, for each one that there is. The
/// looks then take the same small share of its time however many they are.
const NEGLECT: Duration = Duration::from_micros(3);

pub(in crate::live) fn allowed_cpus() -> Vec<usize> {
    // The calling thread may have been pinned, which says nothing of the process.
    let allowed = sched_getaffinity(Some(rustix::process::getpid())).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect()
}

/// It runs until the lane's `has_worker` is cleared and its bell rung.
pub(in crate::live) fn start(
    lane: &Arc<Mutex<Lane>>,
    index: usize,
    common: &Arc<Common>,
) -> io::Result<JoinHandle<()>> {
    let chosen = &common.settings.cpus;
    let cpus = if chosen.is_empty() { allowed_cpus() } else { chosen.clone() };
    let mut only = CpuSet::new();
    cpus.iter().cycle().nth(index).inspect(|&&cpu| only.set(cpu));
    let (lane, common) = (Arc::clone(lane), Arc::clone(common));
    lane.lock().has_worker = true;
    thread::Builder::new().name(format!("xdplane-{index}")).spawn(move || {
        if let Err(errno) = sched_setaffinity(None, &only) {
            common.notify(format!("worker {index} is not pinned to a CPU: {errno}"));
        }
        work(&lane, index, &common);
    })
}

fn work(shared: &Mutex<Lane>, index: usize, common: &Common) {
    let (mut patience, mut looked) = (Patience::new(common), Instant::now());
    let mut signals = Vec::new();
    loop {
        let mut lane = shared.lock();
        if !lane.has_worker {
            return;
        }
        lane.busy.clear();
        let mut packets = lane.read_mail();
        for at in 0..lane.queues.len() {
            packets += serve(&mut lane, at);
        }
        let unsent = lane.flush();
        let has_readers = lane.queues.iter().any(|queue| has_reader(&lane, queue));
        if has_readers && looked.elapsed() >= LOOK {
            looked = Instant::now();
            lane.queues.iter_mut().flat_map(|queue| &mut queue.inlet).for_each(|inlet| inlet.age());
        }
        if packets > 0 {
            let idle = (lane.queues.len() - lane.busy.len()) as u32;
            drop(lane);
            patience.earn(packets);
            if idle > 0 {
                serve_busy(shared, (NEGLECT * idle).min(RETRY));
            }
            continue;
        }
        let is_held_back = common.is_at_limit();
        let has_queues = lane.queues.iter().any(|queue| is_ours(&lane, queue));
        let may_sleep = (patience.has_run_out() || !has_queues || is_held_back)
            && (is_held_back || prepare_sleep(&mut lane, &mut signals));
        drop(lane);
        if may_sleep {
            let limit = (unsent || is_held_back).then_some(RETRY).or(has_readers.then_some(LOOK));
            common.mailboxes[index].bell.wait(&signals, limit);
        } else {
            Patience::pause();
        }
        signals.clear();
    }
}

#[inline]
fn serve(lane: &mut Lane, at: usize) -> usize {
    let packets = if is_ours(lane, &lane.queues[at]) { lane.serve(at) } else { 0 };
    if packets > 0 {
        lane.busy.add(at);
    }
    packets
}

/// Serves only the queues that have just had packets, until they run out or the time is up.
fn serve_busy(shared: &Mutex<Lane>, time: Duration) {
    let start = Instant::now();
    loop {
        let lane = &mut *shared.lock();
        if !lane.has_worker {
            return;
        }
        let mut packets = lane.read_mail();
        for listed in 0..lane.busy.len() {
            packets += serve(lane, lane.busy[listed]);
        }
        lane.flush_busy();
        if packets == 0 || start.elapsed() >= time {
            return;
        }
    }
}

fn has_reader(lane: &Lane, queue: &Queue) -> bool {
    queue.inlet.is_some() && lane.sides[queue.side].runner.is_some()
}

fn is_ours(lane: &Lane, queue: &Queue) -> bool {
    queue.is_steered
        && lane.sides[queue.side].runner.is_some()
        && queue.inlet.as_ref().is_none_or(|inlet| inlet.reader == Reader::Away)
}

/// Gathers what to sleep on. `false` if a packet has come meanwhile.
fn prepare_sleep(lane: &mut Lane, signals: &mut Vec<Arc<OwnedFd>>) -> bool {
    (0..lane.queues.len()).all(|at| {
        !is_ours(lane, &lane.queues[at]) || {
            let port = &mut lane.queues[at].port;
            signals.push(Arc::clone(port.signal()));
            port.may_sleep()
        }
    })
}
