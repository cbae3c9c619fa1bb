//! The thread that runs a worker while the plane has a program.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::thread::{CpuSet, sched_setaffinity};

use super::shared::Shared;
use super::spin::SpinBudget;
use super::{LiveWorker, Queue, RETRY, ReaderState};
use crate::live::settings::allowed_cpus;

/// How often to see whether sockets' readers are still serving their queues.
const READER_CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// How long a busy worker ignores the idle queues, per idle queue. Polling them thus takes the same
/// small share of its time however many there are.
const IDLE_POLL_INTERVAL: Duration = Duration::from_micros(3);

/// Starts the thread. To stop it, clear the worker's `has_thread` and wake it.
pub(in crate::live) fn start(
    worker: &Arc<Mutex<LiveWorker>>,
    index: usize,
    common: &Arc<Shared>,
) -> io::Result<JoinHandle<()>> {
    let chosen = &common.settings.cpus;
    let cpus = if chosen.is_empty() { allowed_cpus() } else { chosen.clone() };
    let mut only = CpuSet::new();
    cpus.iter().cycle().nth(index).inspect(|&&cpu| only.set(cpu));
    let (worker, common) = (Arc::clone(worker), Arc::clone(common));
    worker.lock().has_thread = true;
    thread::Builder::new().name(format!("xdplane-{index}")).spawn(move || {
        if let Err(errno) = sched_setaffinity(None, &only) {
            common.notify(format!("worker {index} is not pinned to a CPU: {errno}"));
        }
        work(&worker, index, &common);
    })
}

fn work(shared: &Mutex<LiveWorker>, index: usize, common: &Shared) {
    let (mut spin, mut looked) = (SpinBudget::new(common), Instant::now());
    let mut signals = Vec::new();
    loop {
        let mut worker = shared.lock();
        if !worker.has_thread {
            return;
        }
        worker.busy.clear();
        let next_timer = worker.fire_timers();
        let mut packets = worker.receive_messages();
        for at in 0..worker.queues.len() {
            packets += serve(&mut worker, at);
        }
        let unsent = worker.flush();
        let has_readers = worker.queues.iter().any(|queue| has_reader(&worker, queue));
        if has_readers && looked.elapsed() >= READER_CHECK_INTERVAL {
            looked = Instant::now();
            worker
                .queues
                .iter_mut()
                .flat_map(|queue| &mut queue.socket)
                .for_each(|socket| socket.age());
        }
        if packets > 0 {
            let idle = (worker.queues.len() - worker.busy.len()) as u32;
            drop(worker);
            spin.earn(packets);
            if idle > 0 {
                serve_busy(shared, (IDLE_POLL_INTERVAL * idle).min(RETRY));
            }
            continue;
        }
        let is_held_back = common.is_at_limit();
        let has_queues = worker.queues.iter().any(|queue| is_ours(&worker, queue));
        let may_sleep = (spin.is_spent() || !has_queues || is_held_back)
            && (is_held_back || prepare_sleep(&mut worker, &mut signals));
        drop(worker);
        if may_sleep {
            let limit = (unsent || is_held_back)
                .then_some(RETRY)
                .or(has_readers.then_some(READER_CHECK_INTERVAL));
            common.inboxes[index].waker.wait(&signals, limit.into_iter().chain(next_timer).min());
        } else {
            SpinBudget::pause();
        }
        signals.clear();
    }
}

#[inline]
fn serve(worker: &mut LiveWorker, at: usize) -> usize {
    let packets = if is_ours(worker, &worker.queues[at]) { worker.serve(at) } else { 0 };
    if packets > 0 {
        worker.busy.add(at);
    }
    packets
}

/// Serves only the queues that have just had packets, until they run out or the time is up.
fn serve_busy(shared: &Mutex<LiveWorker>, time: Duration) {
    let start = Instant::now();
    loop {
        let worker = &mut *shared.lock();
        if !worker.has_thread {
            return;
        }
        let mut packets = worker.receive_messages();
        for listed in 0..worker.busy.len() {
            packets += serve(worker, worker.busy[listed]);
        }
        worker.flush_busy();
        if packets == 0 || start.elapsed() >= time {
            return;
        }
    }
}

fn has_reader(worker: &LiveWorker, queue: &Queue) -> bool {
    queue.socket.is_some() && worker.ifaces[queue.iface].runner.is_some()
}

fn is_ours(worker: &LiveWorker, queue: &Queue) -> bool {
    queue.is_steered
        && worker.ifaces[queue.iface].runner.is_some()
        && queue.socket.as_ref().is_none_or(|socket| socket.reader == ReaderState::Away)
}

/// Collects the file descriptors to sleep on. Returns `false` if a packet has arrived.
fn prepare_sleep(worker: &mut LiveWorker, signals: &mut Vec<Arc<OwnedFd>>) -> bool {
    (0..worker.queues.len()).all(|at| {
        !is_ours(worker, &worker.queues[at]) || {
            let port = &mut worker.queues[at].port;
            signals.push(Arc::clone(port.signal()));
            port.may_sleep()
        }
    })
}
