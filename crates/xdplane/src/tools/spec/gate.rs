//! Fails a test whose program Linux would not load.

use super::Failure;
use super::node::Node;
use crate::tools::check::{self, Linux};
use crate::{Engine, Result};

#[derive(Debug)]
pub(super) struct Gate {
    /// It is, unless this says not.
    pub is_wanted: Option<bool>,
    pub linux: Option<Linux>,
}

impl Gate {
    /// The first of the scopes that has a key decides it.
    pub fn read(scopes: [&Node; 2]) -> Result<Self> {
        let get = |key| scopes.iter().find_map(|scope| scope.get(key));
        // Without quotes, 6.10 is a number whose text TOML keeps.
        let linux = get("linux").map(|node| node.text().parse().map_err(|why| node.error(why)));
        Ok(Self {
            is_wanted: get("verify").map(Node::flag).transpose()?,
            linux: linux.transpose()?,
        })
    }

    /// They are reported `at` that node.
    pub fn failures(&self, engine: &Engine, at: &Node) -> Vec<Failure> {
        if self.is_wanted == Some(false) {
            return Vec::new();
        }
        let failure = |refusal| Failure {
            line: at.line,
            message: format!("{}: {refusal} (`verify = false` runs the test anyway)", at.place()),
        };
        check::refusals(engine, self.linux).into_iter().map(failure).collect()
    }
}
