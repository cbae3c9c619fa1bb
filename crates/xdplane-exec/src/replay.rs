//! Replays captures through what the command has attached.

use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use xdplane_abi::verdict::xdp;
use xdplane_io::{CHUNK_LEN, Direction, Precision, Reader, Record, Source, Writer};

use crate::Error;
use crate::kernel::Kernel;
use crate::sys::Pid;
use crate::tracer;

/// A loader that has changed nothing for this long is taken to be ready.
const QUIET: Duration = Duration::from_millis(100);
/// The longest wait for that, and for a reader of events to catch up.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(1);
/// The command's calls wait for at most this many packets.
const BATCH: u64 = 32;

/// Captures to replay once the command has attached a program.
#[derive(Clone, Debug, Default)]
pub struct Replay {
    /// In the order in which they run.
    pub captures: Vec<PathBuf>,
    /// Gets the packets that are not dropped, as the programs have left them.
    pub output: Option<PathBuf>,
    /// The interface that the packets meet, if not the first that gets a program.
    pub interface: Option<u32>,
    /// How long after the first attachment to start, if not as soon as the loader falls quiet.
    pub delay: Option<Duration>,
    /// Keep the gaps between the packets, where otherwise only the programs' clock does.
    pub is_paced: bool,
    /// Send the command and its children SIGINT after the last packet.
    pub interrupts: bool,
}

/// What became of a replay's packets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Replayed {
    /// By XDP verdict.
    pub verdicts: [u64; 5],
    /// Those on which no program can run.
    pub skipped: u64,
    /// Whether it reached the end of the last capture.
    pub is_complete: bool,
}

type Chunk = Result<(Vec<u8>, Vec<Record>), String>;

/// A replay whose files are open.
pub(crate) struct Replayer {
    settings: Replay,
    chunks: Receiver<Chunk>,
    writer: Option<Writer<File>>,
    totals: Replayed,
    /// The first packet's timestamp, and the programs' clock and the time when it ran.
    origin: Option<(u64, u64, Instant)>,
    /// A reader that has once let us wait in vain is not waited for until it has caught up.
    has_stuck_reader: bool,
}

/// What a replay needs to know of the command.
pub(crate) struct Command<'a> {
    pub kernel: &'a Mutex<Kernel>,
    /// The thread that traces its processes.
    pub tracer: Pid,
    pub has_ended: &'a AtomicBool,
    pub has_failed: &'a AtomicBool,
}

impl Command<'_> {
    /// Sleeps until the condition holds, or the command fails. Returns whether it holds.
    fn wait(
        &self,
        kernel: &mut MutexGuard<'_, Kernel>,
        mut holds: impl FnMut(&mut Kernel) -> Option<bool>,
    ) -> bool {
        while !self.has_failed.load(Relaxed) {
            match holds(kernel) {
                Some(answer) => return answer,
                None => _ = std::sync::Arc::clone(&kernel.news).wait_for(kernel, POLL),
            }
        }
        false
    }
}

impl Replayer {
    pub fn open(settings: Replay) -> Result<Self, Error> {
        let about =
            |path: &PathBuf, error: &dyn std::fmt::Display| format!("{}: {error}", path.display());
        let open = |path: &PathBuf| {
            let mut reader =
                Reader::open(path).map_err(|error| Error::System(about(path, &error)))?;
            reader.only(None);
            Ok((path.clone(), reader))
        };
        let readers = settings.captures.iter().map(open).collect::<Result<Vec<_>, Error>>()?;
        let precision =
            readers.iter().map(|(_, it)| it.precision()).max().unwrap_or(Precision::Micro);
        let create =
            |path| Writer::create(path, precision).map_err(|it| Error::System(about(path, &it)));
        let writer = settings.output.as_ref().map(create).transpose()?;
        // A pipe may block for ever, so nobody waits for this thread.
        let (sender, chunks) = sync_channel(1);
        let read = move || {
            for (path, mut reader) in readers {
                loop {
                    let (mut buffer, mut records) = (vec![0; CHUNK_LEN], Vec::new());
                    match reader.next_chunk(&mut buffer, &mut records) {
                        Ok(true) => sender.send(Ok((buffer, records))).ok()?,
                        Ok(false) => break,
                        Err(error) => return sender.send(Err(about(&path, &error))).ok(),
                    }
                }
            }
            Some(())
        };
        std::thread::Builder::new().spawn(read).map_err(Error::system("cannot start a thread"))?;
        let totals = Replayed::default();
        Ok(Self { settings, chunks, writer, totals, origin: None, has_stuck_reader: false })
    }

    /// Returns when the captures or the attachments have ended.
    pub fn run(mut self, command: &Command<'_>) -> (Replayed, Option<Error>) {
        let failure = self.replay(command).err();
        let finished = self.writer.take().map_or(Ok(()), |writer| writer.finish().map(drop));
        let failure = failure.or(finished.map_err(|error| self.cannot_write(&error)).err());
        if self.settings.interrupts && !command.has_ended.load(Relaxed) {
            let (kernel, start) = (&mut command.kernel.lock(), Instant::now());
            command.wait(kernel, |it| {
                (!it.engine.has_unread_events() || start.elapsed() > LONGEST_WAIT).then_some(true)
            });
            if !command.has_ended.load(Relaxed) {
                tracer::interrupt(command.tracer);
            }
        }
        (self.totals, failure.map(Error::System))
    }

    fn cannot_write(&self, error: &std::io::Error) -> String {
        format!(
            "cannot write {}: {error}",
            self.settings.output.clone().unwrap_or_default().display()
        )
    }

    fn replay(&mut self, command: &Command<'_>) -> Result<(), String> {
        let Some(interface) = self.wait_for_loader(command) else { return Ok(()) };
        loop {
            let (buffer, records) = match self.chunks.recv_timeout(QUIET) {
                Ok(chunk) => chunk?,
                Err(RecvTimeoutError::Timeout) => Default::default(),
                Err(RecvTimeoutError::Disconnected) => break,
            };
            let kernel = &mut command.kernel.lock();
            if !is_attached(command, kernel, interface) {
                return Ok(());
            }
            for record in &records {
                let has_waited = self.wait_for_turn(command, kernel, record);
                if has_waited || record.number.is_multiple_of(BATCH) {
                    MutexGuard::bump(kernel);
                    if !is_attached(command, kernel, interface) {
                        return Ok(());
                    }
                }
                self.run_packet(kernel, interface, record, &buffer[record.range()])?;
            }
        }
        self.totals.is_complete = true;
        Ok(())
    }

    /// Returns the interface, once it has a program and the loader has had time to fill its maps.
    fn wait_for_loader(&self, command: &Command<'_>) -> Option<u32> {
        let kernel = &mut command.kernel.lock();
        let news = std::sync::Arc::clone(&kernel.news);
        while kernel.hooks.first.is_none() && !command.has_ended.load(Relaxed) {
            news.wait_for(kernel, QUIET);
        }
        let (first, start) = (kernel.hooks.first?, Instant::now());
        let interface = self.settings.interface.unwrap_or(first);
        let has_ended = || command.has_ended.load(Relaxed);
        let has_programs = |kernel: &mut Kernel| {
            let answer = interface == first || kernel.hooks.has_programs(interface);
            (answer || has_ended() || start.elapsed() >= LONGEST_WAIT).then_some(answer)
        };
        if !command.wait(kernel, has_programs) && !command.has_failed.load(Relaxed) {
            kernel.report.once(format!(
                "the replay waits for a program on interface {interface}, but the command has \
                 attached one to interface {first}"
            ));
        }
        is_attached(command, kernel, interface).then_some(())?;
        let start = Instant::now();
        let is_ready = |kernel: &mut Kernel| match self.settings.delay {
            Some(delay) => start.elapsed() >= delay,
            None => kernel.changed_at.elapsed() >= QUIET || start.elapsed() >= LONGEST_WAIT,
        };
        command
            .wait(kernel, |it| (is_ready(it) || has_ended()).then_some(true))
            .then_some(interface)
    }

    /// Waits for the packet's time and for slow readers. Returns whether it has let go of the lock.
    fn wait_for_turn(
        &mut self,
        command: &Command<'_>,
        kernel: &mut MutexGuard<'_, Kernel>,
        record: &Record,
    ) -> bool {
        let (first, _, start) = *self
            .origin
            .get_or_insert_with(|| (record.timestamp, kernel.engine.now(), Instant::now()));
        let (gap, since, mut rounds) = (record.timestamp.saturating_sub(first), Instant::now(), 0);
        command.wait(kernel, |kernel| {
            rounds += 1;
            let is_due = if self.settings.is_paced {
                kernel.free_unused();
                start.elapsed().as_nanos() >= gap.into() || kernel.hooks.is_empty()
            } else {
                let is_behind = kernel.engine.has_slow_reader() && !command.has_ended.load(Relaxed);
                self.has_stuck_reader =
                    is_behind && (self.has_stuck_reader || since.elapsed() > LONGEST_WAIT);
                !is_behind || self.has_stuck_reader
            };
            is_due.then_some(true)
        });
        rounds != 1
    }

    fn run_packet(
        &mut self,
        kernel: &mut Kernel,
        interface: u32,
        record: &Record,
        bytes: &[u8],
    ) -> Result<(), String> {
        if record.skip().is_some() {
            self.totals.skipped += 1;
            return Ok(());
        }
        let (first, clock, _) = self.origin.unwrap_or((0, 0, Instant::now()));
        let time =
            kernel.engine.pass_time(clock.saturating_add(record.timestamp.saturating_sub(first)));
        let mut packet = kernel.engine.packet(bytes, record.original_len.max(record.len), 0);
        (packet.rx.interface, packet.frame.time, kernel.report.packet) =
            (interface, time, Some(record.number));
        let is_outgoing = record.direction().map(|it| it == Direction::Outgoing);
        let verdict = kernel.receive(&mut packet, is_outgoing);
        kernel.report.packet = None;
        let verdict =
            verdict.map_err(|_| format!("the replay ends at packet {}", record.number))?;
        self.totals.verdicts[verdict as usize] += 1;
        let Some(writer) = self.writer.as_mut().filter(|_| verdict >= xdp::PASS) else {
            return Ok(());
        };
        let (frame, mut bytes) = (packet.frame, kernel.engine.bytes(&packet.frame, 0));
        if let Some(missing) = packet.truncated.first().filter(|it| !it.is_empty()) {
            bytes.truncate(missing.start.saturating_sub(frame.data) as usize);
        }
        writer
            .write(record.timestamp, &bytes, frame.size())
            .map_err(|error| self.cannot_write(&error))
    }
}

/// Waits until the interface has a program. It will never get one once the command has ended.
fn is_attached(command: &Command<'_>, kernel: &mut MutexGuard<'_, Kernel>, interface: u32) -> bool {
    command.wait(kernel, |kernel| {
        let has_ended = command.has_ended.load(Relaxed);
        kernel.free_unused();
        let has_programs = kernel.hooks.has_programs(interface);
        (has_programs || has_ended).then_some(has_programs)
    })
}
