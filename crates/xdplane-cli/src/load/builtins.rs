//! Finds the built-in programs in an engine.

use anyhow::Result;
use xdplane::{Engine, Object, Stage};

/// For messages and help.
pub fn names() -> String {
    Object::builtins().collect::<Vec<_>>().join(", ")
}

/// Each of an engine's programs, with the prefix that qualifies the names of its maps.
pub fn members(engine: &Engine) -> Result<Vec<(Stage, String)>> {
    let chained = engine.stages()?.into_iter().map(|it| (it.clone(), format!("{}:", it.name())));
    Ok(chained.chain(engine.lone_stage().map(|it| (it, String::new()))).collect())
}

/// Makes each of two interfaces the other's peer in `forward`, unless the user has set peers.
#[cfg(target_os = "linux")]
pub fn connect_forward(engine: &mut Engine, interfaces: &[String]) -> Result<()> {
    for (_, prefix) in members(engine)?.iter().filter(|(stage, _)| stage.object() == "forward") {
        let peers = format!("{prefix}peers");
        let indices =
            interfaces.iter().map(|it| Ok(xdplane::attach::Interface::named(it)?.index()));
        let (indices, keys) = (indices.collect::<Result<Vec<_>>>()?, engine.map(&peers)?.keys()?);
        match indices[..] {
            _ if indices.iter().any(|index| keys.contains(&index.to_ne_bytes().into())) => {}
            [a, b] => {
                engine.insert_interface(&peers, a, b, None)?;
                engine.insert_interface(&peers, b, a, None)?;
            }
            _ => anyhow::bail!(
                "forward joins two interfaces, not {}; give -i twice, or name the way out, \
                 as in --devmap {peers}:{}=OTHER",
                interfaces.len(),
                interfaces.first().map_or("IFACE", String::as_str)
            ),
        }
    }
    Ok(())
}
