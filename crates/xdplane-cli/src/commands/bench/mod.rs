//! `xdplane bench`: each table is a module that hands [`Section`]s to the [`Report`].

#[cfg(target_os = "linux")]
mod background;
mod dispatch;
#[cfg(target_os = "linux")]
mod drop;
#[cfg(target_os = "linux")]
mod groups;
mod measure;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(target_os = "linux")]
mod paths;
mod program;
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

use self::measure::Effort;
use self::report::Report;
use self::section::{Section, Target};
use crate::args::{BenchArgs, Table};
use crate::process::Exit;

#[cfg(target_os = "linux")]
pub use groups::Case;

pub fn bench(args: &BenchArgs) -> Result<Exit> {
    #[cfg(target_os = "linux")]
    if let Some(case) = args.be_counted {
        return groups::be_counted(case).map(|()| Exit::Done);
    }
    let (tables, programs) = args.subjects()?;
    let effort = if args.quick { Effort::QUICK } else { Effort::FULL };
    let report = match programs[..] {
        [] => measure_tables(&tables, Report::start(args.json, effort)?, effort)?,
        _ => program::measure(args, &programs, effort)?,
    };
    report.finish()?;
    Ok(Exit::Done)
}

fn measure_tables(tables: &[Table], mut report: Report, effort: Effort) -> Result<Report> {
    let wanted = |table: &&Table| tables.is_empty() || tables.contains(table);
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
    Ok(report)
}
