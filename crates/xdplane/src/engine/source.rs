//! What an engine was built from, so that another can be built with one program more or less.

use serde::{Deserialize, Serialize};
use xdplane_object::chain::{Added, Member};

use crate::{Error, ErrorKind, Object, Result};

/// One program as it was given to a builder. Its options are among the engine's settings.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub object: Object,
    pub function: Option<String>,
    pub added: Option<Added>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    name: String,
    function: Option<String>,
    len: usize,
}

impl Source {
    /// A line of JSON that describes them, and then their objects.
    pub fn pack(all: &[Self]) -> Vec<u8> {
        let header = |Self { object, function, .. }: &Self| Header {
            name: object.name().into(),
            function: function.clone(),
            len: object.bytes().len(),
        };
        let line = format!("{}\n", serde_json::json!(Vec::from_iter(all.iter().map(header))));
        let objects = all.iter().map(|source| source.object.bytes());
        Vec::from_iter([line.as_bytes()].into_iter().chain(objects)).concat()
    }

    /// Reverses [`pack`](Self::pack). `members` are the programs that came from them.
    pub fn unpack(bytes: &[u8], members: &[Member]) -> Result<Vec<Self>> {
        let damaged = || Error::new(ErrorKind::BadFile, "the stored objects are damaged");
        let mut parts = bytes.splitn(2, |&byte| byte == b'\n');
        let (line, mut rest) = parts.next().zip(parts.next()).ok_or_else(damaged)?;
        let headers: Vec<Header> = serde_json::from_slice(line).map_err(|_| damaged())?;
        let source = |(position, Header { name, function, len })| {
            let object = Object::named(&name, rest.split_off(..len).ok_or_else(damaged)?)?;
            let member = members.iter().find(|member| member.position == position);
            Ok(Self { object, function, added: member.and_then(|member| member.added) })
        };
        headers.into_iter().enumerate().map(source).collect()
    }
}
