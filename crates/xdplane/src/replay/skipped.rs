//! Fails a replay whose skipped packets make its result meaningless or incomplete.

use crate::types::bail;
use xdplane_io::{Direction, Skip};

use crate::types::Report;
use crate::{Error, ErrorKind, Result};

/// Fails if there were packets but none ran, or if one was skipped that a host would have run.
pub(super) fn check(report: &Report) -> Result<()> {
    let skips = &report.counts.skips;
    let commonest = skips.iter().max_by_key(|(_, packets)| **packets);
    if let Some((&reason, _)) = commonest.filter(|_| report.skipped() == report.packets()) {
        return Err(nothing_ran(reason));
    }
    match skips
        .iter()
        .find(|(reason, _)| matches!(reason, Skip::Encoded(_) | Skip::Unfilterable(_)))
    {
        Some((&reason, packets)) => {
            bail!(
                BadFile,
                "the result is incomplete, since a host would have run {packets} of the skipped \
                 packets: {}",
                explain(reason)
            )
        }
        None => Ok(()),
    }
}

pub(crate) fn nothing_ran(reason: Skip) -> Error {
    Error::new(ErrorKind::BadFile, format!("no packet could run: {}", explain(reason)))
}

fn explain(reason: Skip) -> String {
    let fix = match reason {
        Skip::Direction(Direction::Outgoing) => return reason.to_string(),
        Skip::Direction(_) => "capture what the host sends",
        Skip::Unfilterable(_) => "`tcpdump -r` with the same expression says why",
        Skip::TooShort => "capture whole packets, as with tcpdump -s 0",
        Skip::NotForSockets | Skip::TooLong | Skip::BadFcs => "use another capture",
        _ => "capture on the interface that the program is for, as with tcpdump -i eth0",
    };
    format!("{reason}; {fix}")
}
