//! Counts by name, which JSON shows as an object in the order given.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tallies(Map<String, Value>);

impl Tallies {
    pub fn get(&self, name: &str) -> u64 {
        self.0.get(name).and_then(Value::as_u64).unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.keys().map(|name| (name.as_str(), self.get(name)))
    }
}

impl<Name: ToString> FromIterator<(Name, u64)> for Tallies {
    fn from_iter<I: IntoIterator<Item = (Name, u64)>>(counts: I) -> Self {
        Self(counts.into_iter().map(|(name, count)| (name.to_string(), count.into())).collect())
    }
}
