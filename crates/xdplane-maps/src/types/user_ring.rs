//! `user_ringbuf`. Only the host pushes samples, and only programs take them.

use xdplane_abi::Errno;

use crate::Source;
use crate::containers::user_ring::UserRing;
use crate::store::Store;

#[derive(Debug)]
pub(crate) struct Samples(pub UserRing);

impl Store for Samples {
    fn user_ring(&self) -> Option<&UserRing> {
        Some(&self.0)
    }

    fn len(&self) -> u32 {
        self.0.len()
    }

    fn push(&self, value: Source<'_>, _: u64) -> Result<(), Errno> {
        let Source::Host(sample) = value else { return Err(Errno::EINVAL) };
        self.0.push(sample)
    }

    fn items(&self) -> Vec<Vec<u8>> {
        self.0.items()
    }
}
