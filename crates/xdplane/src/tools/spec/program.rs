//! Finds the program that a spec names.

use std::path::Path;

use super::node::Node;
use crate::{Engine, EngineBuilder, Object, Result};

/// A list is a chain.
pub(super) fn builder(root: &Node, folder: &Path) -> Result<EngineBuilder> {
    let names = root.get("program").map_or(&[][..], Node::items);
    let builders = names.iter().map(|name| one(name, folder)).collect::<Result<Vec<_>>>()?;
    let chain = builders.into_iter().reduce(EngineBuilder::then);
    chain.ok_or_else(|| root.error("it names no program; add `program = \"FILE\"`, or give one"))
}

fn one(node: &Node, folder: &Path) -> Result<EngineBuilder> {
    let text = node.string()?;
    let parts = text.rsplit_once(':').filter(|_| !folder.join(text).exists());
    let (name, function) = parts.map_or((text, None), |(name, function)| (name, Some(function)));
    let object = match folder.join(name) {
        _ if Object::builtins().any(|builtin| builtin == name) => Object::builtin(name),
        path if name.ends_with(".c") => Object::compile(path),
        path => Object::open(path),
    };
    Ok(function.into_iter().fold(Engine::builder(&node.check(object)?), EngineBuilder::program))
}
