//! The names that scripts rely on: commands, flags, JSON keys and metrics.
//!
//! Each is compared with a file in `snapshots/`. After adding a name, run the tests with
//! `XDPLANE_UPDATE_SNAPSHOTS=1`. Removing or changing one needs an upgrade step in CHANGELOG.md.

mod flags;
mod json;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{env, fs};

use serde_json::Value;

#[track_caller]
pub fn compare(name: &str, actual: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/contract/snapshots");
    let path = folder.join(format!("{name}.txt"));
    if env::var_os("XDPLANE_UPDATE_SNAPSHOTS").is_some() {
        return fs::write(path, actual).unwrap();
    }
    let expected = fs::read_to_string(&path).unwrap();
    let only_in = |text: &str, other: &str, sign: char| -> String {
        let lines = text.lines().filter(|line| !other.lines().any(|it| it == *line));
        lines.map(|line| format!("{sign} {line}\n")).collect()
    };
    let changes = only_in(&expected, actual, '-') + &only_in(actual, &expected, '+');
    assert!(expected == actual, "{} differs:\n{changes}", path.display());
}

/// The keys and types in some JSON outputs: a line for each object or array, by its path.
#[derive(Default)]
pub struct Schema(BTreeMap<String, BTreeSet<String>>);

impl Schema {
    /// Values that are added under one name are merged, as are the items of an array.
    pub fn add(&mut self, path: &str, value: &Value) {
        let members: Vec<_> = match value {
            Value::Object(members) => {
                members.iter().map(|(key, it)| (format!(".{key}"), it)).collect()
            }
            Value::Array(items) => items.iter().map(|item| ("[]".into(), item)).collect(),
            _ => return,
        };
        for (key, member) in members {
            let entry = format!("{}={}", key.trim_start_matches('.'), type_name(member));
            self.0.entry(path.into()).or_default().insert(entry);
            self.add(&format!("{path}{key}"), member);
        }
    }

    #[track_caller]
    pub fn compare(self, name: &str) {
        let line = |(path, keys)| format!("{path}: {}\n", Vec::from_iter(keys).join(" "));
        compare(name, &self.0.into_iter().map(line).collect::<String>());
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "bool",
        Value::Number(number) if number.is_f64() => "float",
        Value::Number(_) => "int",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
