//! Plain values that every other layer uses: errors, verdicts, events and reports.

mod change;
mod counts;
mod direction;
mod error;
mod event;
mod expression;
mod loss;
mod outcome;
mod redirect;
mod report;
mod source_line;
mod stage;
pub mod terminal;
mod timer_run;
mod tunnel;
mod uptime;

pub use change::Change;
pub(crate) use change::byte_changes;
pub(crate) use counts::{MAX_BATCH, PacketCounts, VERDICTS};
pub use direction::Direction;
pub use error::{Error, ErrorKind, Result};
pub(crate) use error::{bail, list};
pub use event::{Event, EventKind};
pub use expression::Expression;
pub use loss::Loss;
pub use outcome::{Fault, Outcome, Unknown, Verdict};
pub use redirect::{ClonedPacket, Destination, Redirect};
pub(crate) use report::FaultLocation;
pub use report::{FaultSite, Report, UnknownCause};
pub use source_line::SourceLine;
pub use stage::Stage;
pub use timer_run::TimerRun;
pub use tunnel::Tunnel;
pub(crate) use uptime::uptime;
