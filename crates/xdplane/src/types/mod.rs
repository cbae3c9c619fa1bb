//! Plain values that every other layer uses: errors, verdicts, events and reports.

pub(crate) mod change;
pub(crate) mod counts;
pub(crate) mod direction;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod loss;
pub(crate) mod outcome;
pub(crate) mod redirect;
pub(crate) mod report;
pub(crate) mod source_line;
pub(crate) mod stage;
