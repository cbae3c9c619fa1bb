//! Reads what the built-in programs leave in their maps.

mod count;
mod flows;

use anyhow::Result;
use xdplane::replay::Report;
use xdplane::{Engine, Object};

use crate::program::{Origin, Program};
use count::Count;
use flows::Flows;

/// For messages and help.
pub fn names() -> String {
    Object::builtins().collect::<Vec<_>>().join(", ")
}

/// What is known of a program beyond its verdicts.
pub enum Insight {
    Nothing,
    Count(Count),
    Flows(Flows),
}

impl Insight {
    pub fn new(program: &Program, engine: &Engine) -> Result<Self> {
        Ok(match program.origin {
            Origin::Builtin("count") => Self::Count(Count::new(engine)?),
            Origin::Builtin("flows") => Self::Flows(Flows::new(engine)?),
            _ => Self::Nothing,
        })
    }

    /// The IP protocols seen so far with their packets, if the program counts them.
    pub fn protocols(&self) -> Option<Vec<(u8, u64)>> {
        match self {
            Self::Count(count) => Some(count.protocols()),
            _ => None,
        }
    }

    /// A paragraph for the summary.
    pub fn describe(&self, engine: &Engine, report: &Report) -> Result<Option<String>> {
        match self {
            Self::Nothing => Ok(None),
            Self::Count(count) => Ok(count.table(report).render()),
            Self::Flows(flows) => flows.describe(engine).map(Some),
        }
    }
}
