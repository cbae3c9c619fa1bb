//! Tells `forward` which interfaces it joins.

use anyhow::{Result, bail};
use xdplane::Engine;
use xdplane::attach::Interface;

/// Each of two interfaces becomes the other's peer, unless the user has filled the map.
pub fn join(engine: &mut Engine, prefix: &str, interfaces: &[String]) -> Result<()> {
    let peers = format!("{prefix}peers");
    if !engine.map(&peers)?.keys()?.is_empty() {
        return Ok(());
    }
    let [a, b] = interfaces else {
        bail!("forward joins two interfaces, not {}; give -i twice", interfaces.len());
    };
    let [a, b] = [Interface::named(a)?.index(), Interface::named(b)?.index()];
    engine.insert_interface(&peers, a, b, None)?;
    Ok(engine.insert_interface(&peers, b, a, None)?)
}
