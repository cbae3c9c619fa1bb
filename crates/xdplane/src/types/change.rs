//! One field that differs between two packets or values.

use std::fmt;
use xdplane_object::value::short_hex;

/// One field that differs. It displays as `ipv4.ttl: 64 -> 63`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// Such as `verdict`, `ipv4.ttl` or `value.bytes`.
    pub field: String,
    /// What the first engine has, in words, or `absent`.
    pub left: String,
    /// What the second has.
    pub right: String,
}

impl Change {
    pub(crate) const ABSENT: &str = "absent";

    pub(crate) fn new(field: impl Into<String>, [left, right]: [String; 2]) -> Self {
        Self { field: field.into(), left, right }
    }

    /// `None` if the two are the same.
    pub(crate) fn between(field: impl Into<String>, sides: [String; 2]) -> Option<Self> {
        (sides[0] != sides[1]).then(|| Self::new(field, sides))
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} -> {}", self.field, self.left, self.right)
    }
}

/// The first runs of bytes that differ, and what one side has beyond the other's end.
pub(crate) fn byte_changes(name: &str, sides: [&[u8]; 2]) -> Vec<Change> {
    const MOST_RUNS: usize = 4;
    let (common, longest) =
        (sides[0].len().min(sides[1].len()), sides[0].len().max(sides[1].len()));
    let differs = |at: &usize| sides[0][*at] != sides[1][*at];
    let (mut runs, mut from) = (Vec::new(), 0);
    while let Some(start) = (from..common).find(differs).filter(|_| runs.len() < MOST_RUNS) {
        from = (start..common).find(|at| !differs(at)).unwrap_or(common);
        runs.push(start..from);
    }
    runs.extend((common < longest).then_some(common..longest));
    let change = |run: std::ops::Range<usize>| {
        let bytes =
            sides.map(|side| side.get(run.clone()).map_or(Change::ABSENT.into(), short_hex));
        Change::new(format!("{name}[{}..{}]", run.start, run.end), bytes)
    };
    runs.into_iter().map(change).collect()
}
