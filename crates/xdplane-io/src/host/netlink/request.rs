//! Writing a request.

use super::message::HEADER_LEN;

#[derive(Clone)]
pub struct Request(Vec<u8>);

impl Request {
    /// Asks for one thing, or changes one that exists.
    pub fn get(kind: u16, structure: &[u8]) -> Self {
        Self::new(kind, libc::NLM_F_ACK, structure)
    }

    pub fn dump(kind: u16, structure: &[u8]) -> Self {
        Self::new(kind, libc::NLM_F_DUMP, structure)
    }

    pub fn create(kind: u16, structure: &[u8]) -> Self {
        Self::new(kind, libc::NLM_F_ACK | libc::NLM_F_CREATE | libc::NLM_F_EXCL, structure)
    }

    fn new(kind: u16, flags: i32, structure: &[u8]) -> Self {
        let mut bytes = vec![0; HEADER_LEN];
        bytes[4..6].copy_from_slice(&kind.to_ne_bytes());
        bytes[6..8].copy_from_slice(&((flags | libc::NLM_F_REQUEST) as u16).to_ne_bytes());
        Self(bytes).append(structure)
    }

    pub fn with(self, kind: u16, value: &[u8]) -> Self {
        let len = u16::try_from(4 + value.len()).expect("an attribute is under 64 KiB");
        self.append([len.to_ne_bytes(), kind.to_ne_bytes()].as_flattened()).append(value)
    }

    pub fn with_text(self, kind: u16, text: &str) -> Self {
        self.with(kind, &[text.as_bytes(), &[0]].concat())
    }

    pub fn with_nested(self, kind: u16, fill: impl FnOnce(Self) -> Self) -> Self {
        self.with(kind | libc::NLA_F_NESTED as u16, &fill(Self(Vec::new())).0)
    }

    pub fn append(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self.0.resize(self.0.len().next_multiple_of(4), 0);
        self
    }

    pub(super) fn finish(mut self, sequence: u32) -> Vec<u8> {
        let len = self.0.len() as u32;
        self.0[..4].copy_from_slice(&len.to_ne_bytes());
        self.0[8..12].copy_from_slice(&sequence.to_ne_bytes());
        self.0
    }
}
