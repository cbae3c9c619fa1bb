//! Refuses to cut a host off from its own network, unless the user has allowed it.

use anyhow::{Result, bail};
use xdplane::attach::Interface;
use xdplane::unstable::supervisor::counters::VERDICTS;
use xdplane::unstable::supervisor::run::programs_of;
use xdplane::{Engine, Stage, Verdict};

/// Fails if the engine's programs pass nothing, and the host needs one of the interfaces.
pub fn check(engine: &Engine, interfaces: &[String]) -> Result<()> {
    let chain = programs_of(engine)?;
    let Some(builtin) = obstacle(&chain) else { return Ok(()) };
    let instead = if builtin == "count" { "use `flows`, which counts and passes; or " } else { "" };
    refuse(interfaces, &format!("`{builtin}` passes no packet"), instead)
}

/// The built-in that keeps every packet from the host, if there is one. Any other program is
/// assumed to pass some.
pub fn obstacle(chain: &[Stage]) -> Option<&str> {
    let (chain, mut blamed) = (&chain[..chain.partition_point(|it| !it.hook().is_tc())], None);
    for stage in chain {
        let verdicts: &[Verdict] = match stage.object() {
            _ if stage.allowed().is_some() && stage.time_left().is_none() => return None,
            "count" | "drop" => &[Verdict::Drop],
            "bounce" => &[Verdict::Drop, Verdict::Tx],
            "forward" => &[Verdict::Drop, Verdict::Redirect],
            "pass" | "flows" => &[Verdict::Pass],
            _ => &VERDICTS,
        };
        let is_chained = stage.is_added() || chain.iter().filter(|it| !it.is_added()).count() > 1;
        let goes_on = |verdict: &Verdict| is_chained && stage.chain_on().any(|it| it == *verdict);
        if !verdicts.contains(&Verdict::Pass) {
            blamed = Some(stage.object());
        } else if !goes_on(&Verdict::Pass) {
            return None;
        }
        if !verdicts.iter().any(goes_on) {
            return blamed;
        }
    }
    None
}

/// Fails if the host has an address on one of the interfaces, since `cause` would make it
/// unreachable.
pub fn refuse(interfaces: &[String], cause: &str, instead: &str) -> Result<()> {
    for name in interfaces {
        if let Some(address) = Interface::named(name)?.host_address()? {
            bail!(
                "{name}: {cause}, so the host would be cut off from its address {address}; \
                 {instead}add --exclusive if that is meant"
            );
        }
    }
    Ok(())
}
