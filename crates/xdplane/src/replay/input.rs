//! Where a replay's packets come from.

use crate::types::bail;
use std::io::Read;
use std::path::Path;

use xdplane_io::{Direction, Filter, Precision};

use super::feed::CaptureFile;
use super::{LocalAddresses, Traffic};
use crate::{Engine, Error, ErrorKind, Result};

/// A capture that has been opened, or traffic to generate.
///
/// Where a capture marks the direction of its packets, a program gets only those that it would see
/// on the host: an egress program the outgoing ones, and any other program the incoming ones. A
/// packet of unknown direction is incoming, unless the engine has only egress programs.
pub struct Input {
    pub(super) origin: Origin,
    pub(super) passes: u64,
    pub(super) directions: Directions,
    pub(super) filter: Option<Filter>,
    /// The least that the program's clock may read, in nanoseconds.
    pub(super) not_before: u64,
}

/// Which of an input's packets run, and in which direction.
#[derive(Default)]
pub(super) struct Directions {
    /// The direction to run, once that is decided. The inner `None` means both.
    pub wanted: Option<Option<Direction>>,
    pub ignores_marks: bool,
    pub local: LocalAddresses,
    /// Whether the packets are for tc programs.
    is_for_pipeline: bool,
}

impl Directions {
    /// Whether there is more to do than a capture's reader does.
    pub fn need_attention(&self) -> bool {
        self.is_for_pipeline && self.wanted == Some(None) || !self.local.is_empty()
    }
}

pub(super) enum Origin {
    Capture(Vec<CaptureFile>),
    Generator { traffic: xdplane_io::Traffic, packets: u64 },
}

impl Input {
    /// Opens a pcap or pcapng capture, plain or compressed with gzip, zstd, xz or lz4, and checks
    /// its header. The path may be a pipe, or `-` for standard input.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_until(path, || false)
    }

    /// Like [`open`](Self::open), but asks `stop` ten times a second while a pipe has yet to send
    /// its header. If that says to stop, the input has no packets.
    pub fn open_until(path: impl AsRef<Path>, stop: impl Fn() -> bool) -> Result<Self> {
        Self::open_sets(&[[path]], stop)
    }

    /// Several captures as one, in the order given. All are checked now, but each is open only
    /// while it is read.
    ///
    /// Frame numbers go on rising. If a file starts before the last one ended, the program's clock
    /// goes on from where it is, with that file's gaps between packets.
    pub fn open_all(paths: &[impl AsRef<Path>]) -> Result<Self> {
        Self::open_sets(&paths.chunks(1).collect::<Vec<_>>(), || false)
    }

    /// Like [`open_all`](Self::open_all), but in the order of the files' first packets. The names
    /// of rotated files need not be in that order.
    pub fn open_rotated(paths: &[impl AsRef<Path>]) -> Result<Self> {
        Self::open_sets(&[paths], || false)
    }

    /// Sets of [rotated](Self::open_rotated) files, one set after another. `stop` is as for
    /// [`open_until`](Self::open_until).
    #[doc(hidden)]
    pub fn open_sets<P: AsRef<Path>>(
        sets: &[impl AsRef<[P]>],
        stop: impl Fn() -> bool,
    ) -> Result<Self> {
        let all = || sets.iter().flat_map(|set| set.as_ref()).map(AsRef::as_ref);
        if all().filter(|&path| path == Path::new("-")).count() > 1 {
            bail!(BadArgument, "standard input can be read only once");
        }
        let mut files = Vec::new();
        for set in sets.iter().map(AsRef::as_ref) {
            let (mut timed, mut time) = (Vec::new(), 0);
            for path in set {
                let Some(mut file) = CaptureFile::open(path.as_ref(), &stop)? else {
                    return Self::generate(&Traffic::new(), 0);
                };
                if set.len() > 1 {
                    // A file without a timestamp stays after the previous one.
                    time = file.first_timestamp().unwrap_or(time);
                } else if sets.len() > 1 {
                    file.close();
                }
                timed.push((time, file));
            }
            timed.sort_by_key(|&(time, _)| time);
            files.extend(timed.into_iter().map(|(_, file)| file));
        }
        Ok(Self::new(Origin::Capture(files)))
    }

    /// Reads a capture from anywhere, such as memory. `reader` need not be buffered.
    pub fn from_reader(reader: impl Read + Send + 'static) -> Result<Self> {
        Ok(Self::new(Origin::Capture(vec![CaptureFile::from_reader(reader)?])))
    }

    /// Generates this many packets.
    pub fn generate(traffic: &Traffic, packets: u64) -> Result<Self> {
        Ok(Self::new(Origin::Generator { traffic: traffic.build()?, packets }))
    }

    /// Repeats the packets `passes` times. Packet numbers and timestamps keep rising.
    ///
    /// # Errors
    /// If `passes` is 0, or is above 1 for a capture that is not a named, regular file.
    pub fn repeat(self, passes: u64) -> Result<Self> {
        let refuse = |problem: &str| Error::new(ErrorKind::BadArgument, problem);
        match self.files().iter().find(|file| file.path.is_none()) {
            _ if passes == 0 => Err(refuse("a replay needs at least one pass")),
            Some(stream) if passes > 1 => {
                let problem = "it can be read only once; save it to a file to loop over it";
                Err(refuse(problem).about(&stream.name))
            }
            _ => Ok(Self { passes: self.passes.saturating_mul(passes), ..self }),
        }
    }

    /// Runs every packet as one of unknown direction, whichever the capture marks it with.
    #[must_use]
    pub fn both_directions(mut self) -> Self {
        (self.directions.wanted, self.directions.ignores_marks) = (Some(None), true);
        self
    }

    /// Says that packets from an IP address, a prefix or a MAC address are outgoing, and all others
    /// incoming. It may be called for several, and applies to the packets that have no mark.
    ///
    /// # Errors
    /// If `source` is none of those.
    pub fn local(mut self, source: &str) -> Result<Self> {
        self.directions.local.add(source).map(|()| self)
    }

    /// Leaves out the packets that do not match a tcpdump expression. They are not counted, and the
    /// others keep their frame numbers. A capture's packets match as they do in `tcpdump -r`.
    ///
    /// # Errors
    /// As for [`Expression::new`](crate::Expression::new), or if the input has a filter already.
    pub fn filter(self, expression: &str) -> Result<Self> {
        if self.filter.is_some() {
            bail!(BadArgument, "an input has one filter; join the expressions with `and`");
        }
        let refused = |error: &_| Error::of_expression(expression, error);
        let filter = Filter::new(expression).map_err(|error| refused(&error))?;
        if self.files().is_empty() {
            filter.ethernet().map_err(refused)?;
        }
        Ok(Self { filter: Some(filter), ..self })
    }

    /// Selects the directions that `engine`'s programs see, unless that has been done. A replay
    /// does this itself, so it is needed only to read packets on behalf of another engine.
    #[must_use]
    #[doc(hidden)]
    pub fn seen_by(self, engine: &Engine) -> Self {
        self.seen_by_either([engine; 2])
    }

    /// Without tc programs, the first engine decides.
    pub(crate) fn seen_by_either(mut self, engines: [&Engine; 2]) -> Self {
        let has_tc = engines.iter().any(|engine| engine.has_tc());
        let [first, second] = engines.map(direction_seen_by);
        self.directions.is_for_pipeline |= has_tc;
        self.directions.wanted.get_or_insert(first.filter(|_| first == second || !has_tc));
        for engine in engines {
            self.not_before = self.not_before.max(engine.workers[0].resumed_at);
            let needs_local = self.directions.local.is_empty() && !self.files().is_empty();
            self.directions.local.macs.extend(engine.resumed.mac.filter(|_| needs_local));
        }
        self
    }

    /// Whether it is a stream, such as a pipe. Outputs should then be flushed from time to time.
    pub fn is_stream(&self) -> bool {
        self.files().iter().any(|file| file.len.is_none())
    }

    fn new(origin: Origin) -> Self {
        Self { origin, passes: 1, directions: Directions::default(), filter: None, not_before: 0 }
    }

    fn files(&self) -> &[CaptureFile] {
        if let Origin::Capture(files) = &self.origin { files } else { &[] }
    }

    /// Its name in messages.
    pub(super) fn name(&self) -> String {
        match self.files() {
            [] => "the generated traffic".into(),
            [only] => only.name.clone(),
            [first, others @ ..] => format!("{} and {} more", first.name, others.len()),
        }
    }

    /// How many packets there are in all, where that is known beforehand.
    pub(super) fn packets(&self) -> Option<u64> {
        match self.origin {
            Origin::Capture(_) => None,
            _ if self.filter.is_some() => None,
            Origin::Generator { packets, .. } => Some(packets.saturating_mul(self.passes)),
        }
    }

    pub(super) fn precision(&self) -> Precision {
        match &self.origin {
            Origin::Capture(files) => {
                files.iter().map(|file| file.precision).max().unwrap_or(Precision::Micro)
            }
            Origin::Generator { traffic, .. } => traffic.precision(),
        }
    }
}

/// `None` means both.
pub(crate) fn direction_seen_by(engine: &Engine) -> Option<Direction> {
    if let [only] = engine.workers[0].directions { Some(only.mark()) } else { None }
}
