//! Tells `forward` which interfaces it joins.

use anyhow::{Result, bail};
use xdplane::Engine;
use xdplane::attach::Interface;

/// Each of two interfaces becomes the other's peer, unless the user has given them peers.
pub fn join(engine: &mut Engine, prefix: &str, interfaces: &[String]) -> Result<()> {
    let peers = format!("{prefix}peers");
    let indices = interfaces.iter().map(|name| Ok(Interface::named(name)?.index()));
    let (indices, keys) = (indices.collect::<Result<Vec<_>>>()?, engine.map(&peers)?.keys()?);
    if indices.iter().any(|index| keys.iter().any(|key| *key == index.to_ne_bytes())) {
        return Ok(());
    }
    let [a, b] = indices[..] else {
        let first = interfaces.first().map_or("IFACE", String::as_str);
        bail!(
            "forward joins two interfaces, not {}; give -i twice, or name the way out, \
             as in --devmap {peers}:{first}=OTHER",
            interfaces.len()
        );
    };
    engine.insert_interface(&peers, a, b, None)?;
    Ok(engine.insert_interface(&peers, b, a, None)?)
}
