//! The maps without keys: queues, stacks and Bloom filters.

use xdplane_abi::map_type::{Class, update};

use super::Map;
use crate::Result;

impl Map {
    /// Adds a value to a queue, a stack or a Bloom filter, with one of the [`update`] flags. A user
    /// ring buffer takes a sample of any length.
    pub fn push(&self, value: &[u8], flags: u64) -> Result<()> {
        if self.kind().class() == Class::Samples {
            return self.push_sample(value);
        }
        self.require("push to", &[Class::Sequence, Class::Set])?;
        self.check_len("value", value, self.spec().value_size)?;
        self.raw().update(&[], value, flags).map_err(|errno| self.failed("push to", errno))
    }

    /// Takes the next value from a queue or a stack.
    pub fn pop(&self) -> Result<Option<Vec<u8>>> {
        self.require("pop from", &[Class::Sequence])?;
        let mut value = vec![0; self.value_len()];
        let found = self.raw().pop(&mut value).map_err(|errno| self.failed("pop from", errno))?;
        Ok(found.then_some(value))
    }

    /// The value that [`pop`](Self::pop) would take.
    pub fn peek(&self) -> Result<Option<Vec<u8>>> {
        self.require("peek at", &[Class::Sequence])?;
        self.lookup_any(&[])
    }

    /// The values in a queue or a stack, oldest first, so that pushing them in order rebuilds it.
    /// No program should run meanwhile, as they are all popped and pushed back. The samples in
    /// a user ring buffer are only read.
    pub fn contents(&self) -> Result<Vec<Vec<u8>>> {
        if self.kind().class() == Class::Samples {
            return self.samples();
        }
        let mut values = Vec::new();
        while let Some(value) = self.pop()? {
            values.push(value);
        }
        if self.kind().properties().newest_first {
            values.reverse();
        }
        values.iter().try_for_each(|value| self.push(value, update::ANY))?;
        Ok(values)
    }

    /// Whether a Bloom filter may have been given a value.
    pub fn may_contain(&self, value: &[u8]) -> Result<bool> {
        self.require("test a value against", &[Class::Set])?;
        self.check_len("value", value, self.spec().value_size)?;
        self.raw().lookup(&[], &mut value.to_vec()).map_err(|errno| self.failed("read", errno))
    }
}
