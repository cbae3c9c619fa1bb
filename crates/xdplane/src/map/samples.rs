//! The samples of a user ring buffer. They may have any length, so a type fits only some of them.

use xdplane_abi::map_type::{Class, room_in_ring};
use xdplane_abi::remedy::Remedy;
use xdplane_object::value::{Layout, Problem, hex, separated_hex, show};

use crate::{ErrorKind, Map, Result};

impl Map {
    pub(super) fn push_sample(&self, sample: &[u8]) -> Result<()> {
        self.check_room_for([sample].into_iter())?;
        self.store.push(sample)
    }

    /// Refuses samples that do not all fit in the ring now.
    pub(crate) fn check_room_for<'a>(&self, samples: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let room = |sample: &[u8]| room_in_ring(sample.len() as u64);
        let used = match self.store.vm().and_then(|map| map.user_ring()) {
            Some(ring) => ring.used(),
            None => self.items()?.iter().map(|sample| room(sample)).sum(),
        };
        let (needed, size) = (samples.map(room).sum::<u64>(), u64::from(self.max_entries()));
        if used + needed <= size {
            return Ok(());
        }
        let problem = format!(
            "{needed} bytes are needed, with 8 for each sample's header, and {} of its {size} are \
             free; let the program drain it, or enlarge it with {}",
            size - used,
            Remedy::MapSize
        );
        Err(self.error(ErrorKind::Limit, problem))
    }

    /// By the map's type if it has one. Bytes in hex will do for a sample of another length.
    pub(crate) fn parse_sample(&self, text: &str) -> Result<Vec<u8>, Problem> {
        let (layout, text) = (&self.types().value, text.trim());
        if layout.size() > 0 {
            let bytes = || untyped(text).filter(|_| text.starts_with("0x") || text == "\"\"");
            return layout.parse(text).or_else(|problem| bytes().ok_or(problem));
        }
        untyped(text).ok_or_else(|| {
            format!(
                "a sample is bytes in hex or text in quotes, unless you give its fields with {}",
                Remedy::MapType.with(format!("{}.value", self.name())).with("NAME:TYPE,...")
            )
        })
    }

    /// The text of a sample that the map's type does not fit.
    pub(super) fn untyped_sample(&self, bytes: &[u8]) -> Option<String> {
        let fits = |layout: &Layout| !bytes.is_empty() && layout.size() == bytes.len();
        (self.class() == Class::Samples && !fits(&self.types().value))
            .then(|| if bytes.is_empty() { "\"\"".into() } else { show::all_bytes(bytes) })
    }
}

fn untyped(text: &str) -> Option<Vec<u8>> {
    match text.starts_with('"') {
        true => serde_json::from_str(text).ok().map(String::into_bytes),
        false => hex(text).or_else(|| separated_hex(text)),
    }
}
