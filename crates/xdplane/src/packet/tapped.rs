//! Which live packets a tap copies, and what it learns about each.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use xdplane_abi::verdict::tc;
use xdplane_object::chain::Counts;

use crate::{Direction, ErrorKind, Expression, Hook, Result, Verdict};

/// How often a tap's buffer is emptied.
pub const TAP_INTERVAL: Duration = Duration::from_millis(10);

/// Which packets a tap copies.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    /// The codes of the verdicts. ABORTED includes the codes that Linux does not know.
    pub verdicts: Vec<u32>,
    /// Only packets that match it, in the form in which they are copied.
    pub expression: Option<Expression>,
    /// Only this hook, with all its verdicts. Otherwise a packet is copied where it is counted: at
    /// the last hook that it meets.
    #[serde(with = "hook_name")]
    pub hook: Option<Hook>,
    /// The most bytes of each packet, up to [`MAX_SNAP_LEN`](Self::MAX_SNAP_LEN).
    pub snap_len: u32,
    /// One in this many.
    pub sample: u32,
    /// As the programs left them, and not as they arrived.
    pub after: bool,
}

impl Default for Selection {
    fn default() -> Self {
        let (verdicts, snap_len) = ((0..=Verdict::Redirect.code()).collect(), Self::MAX_SNAP_LEN);
        Self { verdicts, expression: None, hook: None, snap_len, sample: 1, after: false }
    }
}

impl Selection {
    /// The longest IP packet, with an Ethernet header and two tags.
    pub const MAX_SNAP_LEN: u32 = 65_600;

    /// Whether it takes packets with a verdict.
    pub fn wants(&self, verdict: Verdict) -> bool {
        let code = if let Verdict::Unknown(_) = verdict { 0 } else { verdict.code() };
        self.verdicts.contains(&code)
    }

    /// A bit for each field of a wrapper's counts.
    pub(crate) fn verdict_bits(&self) -> u8 {
        let wanted = (0..=Counts::UNKNOWN as u32).filter(|&it| self.wants(Verdict::from_code(it)));
        wanted.map(|field| 1 << field).sum()
    }

    pub(crate) fn saved_len(&self) -> u32 {
        self.snap_len.clamp(1, Self::MAX_SNAP_LEN)
    }
}

mod hook_name {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    use crate::Hook;

    pub fn serialize<S: Serializer>(hook: &Option<Hook>, to: S) -> Result<S::Ok, S::Error> {
        hook.map(|hook| hook.to_string()).serialize(to)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Option<Hook>, D::Error> {
        let name = Option::<String>::deserialize(from)?;
        name.map(|name| name.parse().map_err(de::Error::custom)).transpose()
    }
}

/// Where a packet was copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    /// At a hook, whose programs returned a code.
    At(Hook, u32),
    /// On an interface that has no program.
    Bare(Direction),
}

/// A copy of a live packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tapped {
    /// When it got its verdict, since 1970.
    pub time: Duration,
    /// Where, and with what result.
    pub seen: Seen,
    /// The program that decided. There is none if the packet passed because a chain had ended.
    pub program: Option<Arc<str>>,
    /// The receive queue, at XDP.
    pub queue: u32,
    /// The CPU that ran the programs, or in the engine the worker.
    pub cpu: u32,
    /// The length of the whole frame.
    pub len: u32,
    /// Its bytes, up to the snap length.
    pub data: Vec<u8>,
}

impl Tapped {
    /// Its verdict, as `status` counts it.
    pub fn verdict(&self) -> Verdict {
        match self.seen {
            Seen::At(hook, code) if hook.is_tc() => Verdict::from_code(tc::action(code as i32)),
            Seen::At(_, code) => Verdict::from_code(code),
            Seen::Bare(_) => Verdict::Pass,
        }
    }

    /// Which way it was going.
    pub fn direction(&self) -> Direction {
        match self.seen {
            Seen::At(hook, _) => Direction::new(hook.is_egress()),
            Seen::Bare(direction) => direction,
        }
    }

    /// Such as `DROP by filter at xdp`.
    pub fn decision(&self) -> String {
        let verdict = self.verdict();
        match (self.seen, &self.program) {
            (Seen::At(hook, _), Some(program)) => format!("{verdict} by {program} at {hook}"),
            (Seen::At(hook, _), None) => format!("{verdict} by the end of the chain at {hook}"),
            (Seen::Bare(direction), _) => format!("{verdict} with no program at {direction}"),
        }
    }

    /// Such as `UDP 10.0.0.1:5353 > 10.0.0.2:53`.
    pub fn summary(&self) -> String {
        super::summary::of(&self.data)
    }
}

/// What has come from a tap since it was last read.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Copies {
    /// Those from one CPU are in order.
    #[serde(skip)]
    pub packets: Vec<Tapped>,
    /// How many copies have been lost since the tap began.
    pub lost: u64,
    /// Whether the programs have been replaced.
    pub is_replaced: bool,
    /// Why there will be no more.
    pub end: Option<End>,
}

impl Copies {
    /// Adds the outcome of looking whether the programs have been replaced, or have gone.
    pub(crate) fn after(self, is_replaced: Result<bool>) -> Result<Self> {
        match is_replaced {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Self { end: Some(End::Gone(error.to_string())), ..self })
            }
            is_replaced => Ok(Self { is_replaced: is_replaced?, ..self }),
        }
    }
}

/// Why a tap ends by itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    /// The programs or the interface have gone, as this sentence says.
    Gone(String),
    /// The interface now has other programs, which need another tap.
    Changed,
}

/// A tap, wherever its programs run. Dropping it leaves them as they were.
pub trait Tap {
    /// What it sees, such as `filter at xdp`.
    fn subject(&self) -> String;

    /// How often to [`read`](Self::read) it.
    fn interval(&self) -> Duration {
        TAP_INTERVAL
    }

    /// Takes the copies that have come.
    fn read(&mut self) -> Result<Copies>;

    /// Stops copying, and takes the rest.
    fn finish(self: Box<Self>) -> Result<Copies>;
}

/// Such as `a, b at xdp; c at tc-egress`, for programs in the order of their hooks.
pub(crate) fn subject(programs: &[(Hook, &str)]) -> String {
    let hook = |programs: &[(Hook, &str)]| {
        let names = Vec::from_iter(programs.iter().map(|&(_, name)| name));
        format!("{} at {}", names.join(", "), programs[0].0)
    };
    Vec::from_iter(programs.chunk_by(|a, b| a.0 == b.0).map(hook)).join("; ")
}
