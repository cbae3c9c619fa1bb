//! `xdplane bench`: each table is a module that hands [`Section`]s to the [`Report`].

#[cfg(target_os = "linux")]
mod background;
mod dispatch;
#[cfg(target_os = "linux")]
mod drop;
#[cfg(target_os = "linux")]
mod groups;
mod machine;
mod measure;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(target_os = "linux")]
mod paths;
#[cfg(target_os = "linux")]
mod receive;
mod report;
mod section;
#[cfg(target_os = "linux")]
mod tx;
#[cfg(target_os = "linux")]
mod veth;

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::args::{BenchArgs, Table};
use crate::{Status, console};
#[cfg(target_os = "linux")]
pub use groups::Case;
use measure::Effort;
use report::Report;
use section::{Section, Target};

pub fn bench(args: &BenchArgs) -> Result<Status> {
    #[cfg(target_os = "linux")]
    if let Some(case) = args.be_counted {
        return groups::be_counted(case).map(|()| Status::Done);
    }
    if cfg!(debug_assertions) {
        console::warn("this is a debug build, so its figures mislead; build with --release");
    }
    if let Some(load) = machine::load().filter(|&load| load > 1.0) {
        console::warn(format_args!("the load average is {load}, so threads will wait for a CPU"));
    }
    let effort = if args.quick { Effort::QUICK } else { Effort::FULL };
    let mut report = Report::start(args.json, effort)?;
    let wanted = |table: &&Table| args.tables.is_empty() || args.tables.contains(table);
    for table in Table::value_variants().iter().filter(wanted) {
        let name = table.to_possible_value().map(|value| value.get_name().to_string());
        report.table = name.unwrap_or_default();
        let measured = match table {
            Table::Dispatch => dispatch::measure(&mut report, effort),
            #[cfg(target_os = "linux")]
            Table::Groups => groups::measure(&mut report, effort),
            #[cfg(target_os = "linux")]
            Table::Receive => receive::measure(&mut report, effort),
            #[cfg(target_os = "linux")]
            Table::Tx => tx::measure(&mut report, effort),
            #[cfg(target_os = "linux")]
            Table::Drop => drop::measure(&mut report, effort),
        };
        measured.with_context(|| format!("table `{}`", report.table))?;
    }
    report.finish()?;
    Ok(Status::Done)
}
