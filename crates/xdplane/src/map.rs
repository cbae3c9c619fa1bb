//! A map, as seen from outside the program.

use std::sync::Arc;

use xdplane_maps::{Definition, Errno, Source, update};

use crate::{Error, ErrorKind, Result};

/// One of an [`Engine`](crate::Engine)'s maps. Any thread may use it, even while workers run.
///
/// Keys and values are bytes, laid out as the program's C types are. A per-CPU map has a copy of
/// each value for each worker.
#[derive(Clone, Debug)]
pub struct Map(pub(crate) Arc<xdplane_maps::Map>);

impl Map {
    /// The name in the source, or for global data the section's.
    pub fn name(&self) -> &str {
        &self.definition().name
    }

    /// The bytes in a key.
    pub fn key_size(&self) -> usize {
        self.definition().key_size as usize
    }

    /// The bytes in a value.
    pub fn value_size(&self) -> usize {
        self.definition().value_size as usize
    }

    /// A key's value. Where each worker has a copy this is the first worker's: see
    /// [`get_all`](Self::get_all) and [`sum`](Self::sum).
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        Ok(self.get_all(key)?.and_then(|copies| copies.into_iter().next()))
    }

    /// Every copy of a key's value: one for each worker in a per-CPU map, else one.
    pub fn get_all(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<Vec<u8>>>> {
        let copies = self.0.read(self.key(key.as_ref())?);
        Ok(copies.map(|bytes| bytes.chunks(self.value_size()).map(<[u8]>::to_vec).collect()))
    }

    /// A counter's total over all its copies. The value must be an integer of up to 8 bytes.
    pub fn sum(&self, key: impl AsRef<[u8]>) -> Result<Option<u64>> {
        if self.value_size() > 8 {
            let problem =
                format!("its values have {} bytes, too many for a counter", self.value_size());
            return Err(self.error(ErrorKind::BadArgument, problem));
        }
        let number =
            |copy: Vec<u8>| copy.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte));
        Ok(self
            .get_all(key)?
            .map(|copies| copies.into_iter().map(number).fold(0, u64::wrapping_add)))
    }

    /// Creates or replaces an entry. In a per-CPU map every worker's copy gets the value.
    pub fn insert(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        let key = self.key(key.as_ref())?;
        let copies = self
            .sized("value", value.as_ref(), self.value_size())?
            .repeat(self.0.copies() as usize);
        self.check_writable()?;
        self.0.update(key, Source::Host(&copies), update::ANY).map_err(|errno| self.refused(errno))
    }

    /// Removes an entry, and says whether there was one. An array's entries cannot be removed.
    pub fn remove(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.check_writable()?;
        match self.0.delete(self.key(key.as_ref())?) {
            Ok(()) => Ok(true),
            Err(Errno::NoEntry) => Ok(false),
            Err(errno) => Err(self.refused(errno)),
        }
    }

    /// Every key. An array has all its indices.
    pub fn keys(&self) -> Result<Vec<Vec<u8>>> {
        Ok(self.0.keys().collect())
    }

    fn definition(&self) -> &Definition {
        self.0.definition()
    }

    fn key<'a>(&self, key: &'a [u8]) -> Result<&'a [u8]> {
        self.sized("key", key, self.key_size())
    }

    fn sized<'a>(&self, what: &str, bytes: &'a [u8], size: usize) -> Result<&'a [u8]> {
        if bytes.len() == size {
            return Ok(bytes);
        }
        let problem = format!("its {what}s have {size} bytes, not {}", bytes.len());
        Err(self.error(ErrorKind::BadArgument, problem))
    }

    fn check_writable(&self) -> Result<()> {
        match self.definition().frozen {
            true => Err(self.error(
                ErrorKind::BadArgument,
                "it is constant once loaded; set it on the builder",
            )),
            false => Ok(()),
        }
    }

    fn refused(&self, errno: Errno) -> Error {
        match errno {
            Errno::TooBig => {
                let most = self.definition().max_entries;
                self.error(ErrorKind::Limit, format!("{errno}: its max_entries is {most}"))
            }
            _ => self.error(ErrorKind::BadArgument, errno),
        }
    }

    fn error(&self, kind: ErrorKind, problem: impl std::fmt::Display) -> Error {
        Error::new(kind, problem).about(format_args!("map `{}`", self.name()))
    }
}
