//! Matches the chosen fields to the paths in a JSON feed, and offers others where none matches.

use xdplane_abi::remedy::Remedy;
use xdplane_object::value::Problem;

use super::entries::Entries;
use super::fields::FieldChoice;
use super::title;
use crate::types::list;

/// The values to look at for paths to offer.
const MAX_SEEN: usize = 200_000;
const MAX_OFFERED: usize = 40;

/// Every path starts with a dot.
pub(super) struct JsonPaths {
    /// For each of the choice's sources, the path that it has matched.
    bound: Vec<Option<String>>,
    /// The paths whose values look like keys, and the others.
    likely: Vec<String>,
    others: Vec<String>,
    seen: usize,
    pub has_records: bool,
}

impl JsonPaths {
    pub fn new(choice: &FieldChoice) -> Self {
        let bound = vec![None; choice.sources.len()];
        Self { bound, likely: Vec::new(), others: Vec::new(), seen: 0, has_records: false }
    }

    /// The source that takes the value at `path`, in a record whose own path is `start` long.
    pub fn find(
        &mut self,
        choice: &FieldChoice,
        path: &str,
        start: usize,
    ) -> Result<Option<usize>, Problem> {
        for (index, (source, bound)) in choice.sources.iter().zip(&mut self.bound).enumerate() {
            let name = source.name.strip_prefix("*.").unwrap_or(&source.name);
            let Some(before) = path.strip_suffix(name) else { continue };
            let is_match = match source.is_chosen {
                true if name.starts_with('.') => before.is_empty(),
                true => before.ends_with('.'),
                false => before.len() == start + 1 && choice.chosen().next().is_some(),
            };
            if !is_match {
                continue;
            }
            let first = bound.get_or_insert_with(|| path.into());
            if first == path || !source.is_chosen || name != source.name {
                return Ok(Some(index));
            }
            // A whole path means only itself.
            if first[1..] != *name {
                return Err(format!(
                    "`{name}` is both `{first}` and `{path}`; choose one of those, or `*.{name}` \
                     for all"
                ));
            }
        }
        Ok(None)
    }

    /// Whether the records at `path` have had a chosen field as a member of their own.
    pub fn is_beside(&self, path: &str) -> bool {
        let mut own = self.bound.iter().flatten().filter_map(|bound| bound.strip_prefix(path));
        own.any(|rest| rest.matches('.').count() == 1)
    }

    /// Whether a record with this member need not have a chosen one.
    pub fn excuses(choice: &FieldChoice, member: &str, text: &str) -> bool {
        let last = |path: &str| path.rsplit('.').next().unwrap_or_default().to_lowercase();
        let stem = |name: &str| name.replace("v4", "").replace("v6", "").replace(['4', '6'], "");
        let is_twin = |name| last(name) != last(member) && stem(&last(name)) == stem(&last(member));
        match member.split('.').nth(1) {
            Some("type" | "kind") => text.eq_ignore_ascii_case("metadata"),
            _ => text.contains(['.', ':']) && choice.chosen().any(is_twin),
        }
    }

    pub fn note(&mut self, path: &str, text: &str, entries: &Entries<'_>) {
        self.seen += 1;
        let Some(path) = path.get(1..).filter(|_| self.seen <= MAX_SEEN) else { return };
        let has =
            |paths: &[String]| paths.len() == MAX_OFFERED || paths.iter().any(|it| it == path);
        let side = entries.row.listed();
        let is_key = || match side.takes_addresses() {
            true => {
                let is_plain =
                    |letter: char| letter.is_ascii_hexdigit() || ".:/- ".contains(letter);
                text.chars().all(is_plain) && title::has_address(text)
            }
            false => side.layout.parse(text).is_ok(),
        };
        if !has(&self.likely) && is_key() {
            self.likely.push(path.into());
        } else if !has(&self.others) {
            self.others.push(path.into());
        }
    }

    /// At the end, every chosen field must have matched.
    pub fn check(&self, choice: &FieldChoice) -> Result<(), Problem> {
        let offer = match (&self.likely[..], &self.others[..]) {
            ([], []) => String::new(),
            ([], all) => format!("; its fields are {}", list(all.iter().map(String::as_str))),
            (likely, _) => {
                format!("; the candidates are {}", list(likely.iter().map(String::as_str)))
            }
        };
        let mut sources = choice.sources.iter().zip(&self.bound);
        match sources.find(|(source, bound)| source.is_chosen && bound.is_none()) {
            Some((source, _)) => Err(format!("no record has the field `{}`{offer}", source.name)),
            None if self.has_records && choice.chosen().next().is_none() => Err(format!(
                "it is JSON, so {} must say which field has the keys{offer}",
                Remedy::ListField
            )),
            None => Ok(()),
        }
    }
}
