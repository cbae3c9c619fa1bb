//! The tables of `xdplane bench`. To add one, write its module and add it to [`ALL`].

#[cfg(target_os = "linux")]
mod datapath;
mod dispatch;
#[cfg(target_os = "linux")]
mod drop;
#[cfg(target_os = "linux")]
mod groups;
#[cfg(target_os = "linux")]
mod receive;
#[cfg(target_os = "linux")]
mod tx;

#[cfg(target_os = "linux")]
pub use groups::callgrind::run_case;

use super::report::Report;

/// A table's name, and the function that measures it.
pub type Table = (&'static str, fn(&mut Report) -> anyhow::Result<()>);

/// Every table that this system has.
pub const ALL: &[Table] = &[
    ("dispatch", dispatch::measure),
    #[cfg(target_os = "linux")]
    ("groups", groups::measure),
    #[cfg(target_os = "linux")]
    ("receive", receive::measure),
    #[cfg(target_os = "linux")]
    ("tx", tx::measure),
    #[cfg(target_os = "linux")]
    ("drop", drop::measure),
];
