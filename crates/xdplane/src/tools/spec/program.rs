//! Finds the program that a spec names.

use std::path::Path;

use super::node::Node;
use crate::{EngineBuilder, ProgramSource, Result};

/// A list is a chain.
pub(super) fn builder(root: &Node, folder: &Path) -> Result<EngineBuilder> {
    let names = root.get("program").map_or(&[][..], Node::items);
    let builders = names.iter().map(|name| one(name, folder)).collect::<Result<Vec<_>>>()?;
    let chain = builders.into_iter().reduce(EngineBuilder::then);
    chain.ok_or_else(|| root.error("it names no program; add `program = \"FILE\"`, or give one"))
}

fn one(node: &Node, folder: &Path) -> Result<EngineBuilder> {
    Ok(node.check(ProgramSource::open_in(folder, node.string()?))?.builder())
}
