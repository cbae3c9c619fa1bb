//! The maps without keys: queues, stacks and Bloom filters.

use super::{Map, update};
use crate::kind::Kind;
use crate::{Access, Result};

impl Map {
    /// Adds a value to a queue, a stack or a Bloom filter, with one of the [`update`] flags.
    pub fn push(&self, value: &[u8], flags: u64) -> Result<()> {
        self.require("push to", &[Access::Sequence, Access::Filter])?;
        self.check_len("value", value, self.spec().value_size)?;
        self.raw().update(&[], value, flags).map_err(|errno| self.failed("push to", errno))
    }

    /// Takes the next value from a queue or a stack.
    pub fn pop(&self) -> Result<Option<Vec<u8>>> {
        self.require("pop from", &[Access::Sequence])?;
        let mut value = vec![0; self.value_len()];
        let found = self.raw().pop(&mut value).map_err(|errno| self.failed("pop from", errno))?;
        Ok(found.then_some(value))
    }

    /// The value that [`pop`](Self::pop) would take.
    pub fn peek(&self) -> Result<Option<Vec<u8>>> {
        self.require("peek at", &[Access::Sequence])?;
        self.lookup_any(&[])
    }

    /// The values in a queue or a stack, oldest first, so that pushing them in order rebuilds it.
    /// No program should run meanwhile, as they are all popped and pushed back.
    pub fn contents(&self) -> Result<Vec<Vec<u8>>> {
        let mut values = Vec::new();
        while let Some(value) = self.pop()? {
            values.push(value);
        }
        if self.kind() == Kind::STACK {
            values.reverse();
        }
        values.iter().try_for_each(|value| self.push(value, update::ANY))?;
        Ok(values)
    }

    /// Whether a Bloom filter may have been given a value.
    pub fn may_contain(&self, value: &[u8]) -> Result<bool> {
        self.require("test a value against", &[Access::Filter])?;
        self.check_len("value", value, self.spec().value_size)?;
        self.raw().lookup(&[], &mut value.to_vec()).map_err(|errno| self.failed("read", errno))
    }
}
