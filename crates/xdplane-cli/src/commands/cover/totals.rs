//! What all forms of the report say about files and lines.

use std::fmt;

use xdplane::cover::{Branch, File, Line};

use crate::format::numbers::{grouped, share};

#[derive(Clone, Copy)]
pub struct Ratio {
    pub run: u64,
    pub all: u64,
}

pub struct Totals {
    pub lines: Ratio,
    /// Each conditional jump counts as two branches.
    pub branches: Ratio,
    /// The most runs of any line.
    busiest: u64,
    /// Every line that ran did so equally often, so none is hot.
    is_even: bool,
}

/// How a line stands out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    NoCode,
    Never,
    /// It ran, but one of its jumps always went the same way.
    Partly,
    Ran,
}

impl Ratio {
    fn of(counts: impl Iterator<Item = u64>) -> Self {
        counts.fold(Self { run: 0, all: 0 }, |sum, runs| Self {
            run: sum.run + u64::from(runs > 0),
            all: sum.all + 1,
        })
    }

    pub fn is_under(self, percent: u8) -> bool {
        self.run * 100 < self.all * u64::from(percent)
    }
}

/// `41 of 50 (82.0%)`
impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", grouped(self.run), grouped(self.all))?;
        match share(self.run, self.all) {
            _ if self.all == 0 => Ok(()),
            rounded if rounded == "100.0%" && self.run < self.all => write!(f, " (99.9%)"),
            share => write!(f, " ({share})"),
        }
    }
}

impl Totals {
    pub fn of(files: &[File]) -> Self {
        let lines = || files.iter().flat_map(|file| &file.lines);
        let runs = || lines().filter_map(|line| line.runs);
        let busiest = runs().max().unwrap_or(0);
        Self {
            lines: Ratio::of(runs()),
            branches: Ratio::of(
                lines().flat_map(|line| &line.branches).flat_map(|branch| branch.runs),
            ),
            busiest,
            is_even: runs().all(|runs| runs == 0 || runs == busiest),
        }
    }

    /// Lines and branches together. clang emits no instruction for many `return` statements, so
    /// only the branch that leads to one shows whether it ran.
    pub fn both(&self) -> Ratio {
        Ratio { run: self.lines.run + self.branches.run, all: self.lines.all + self.branches.all }
    }

    /// A line's runs as a fraction of the busiest line's.
    pub fn heat(&self, line: &Line) -> f64 {
        line.runs.unwrap_or(0) as f64 / self.busiest.max(1) as f64
    }

    pub fn is_hot(&self, line: &Line) -> bool {
        !self.is_even && self.heat(line) >= 0.5
    }
}

pub fn mark(line: &Line) -> Mark {
    match line.runs {
        Some(0) => Mark::Never,
        _ if line.branches.iter().any(|branch| branch.runs.contains(&0)) => Mark::Partly,
        None => Mark::NoCode,
        _ => Mark::Ran,
    }
}

/// The branches to show under a line. A line that never ran shows none.
pub fn branches(line: &Line) -> &[Branch] {
    if mark(line) == Mark::Never { &[] } else { &line.branches }
}

/// The lines that ran, but have a branch that was never taken.
pub fn untaken(file: &File) -> Vec<(u32, String)> {
    let lines = file.lines.iter().filter(|line| mark(line) == Mark::Partly);
    lines.map(|line| (line.number, line.number.to_string())).collect()
}

/// `12 to line 40, never onward`
pub fn ways(branch: &Branch) -> String {
    let way = |index: usize, plain: &str| {
        let runs =
            if branch.runs[index] == 0 { "never".into() } else { grouped(branch.runs[index]) };
        match branch.leads_to[index].filter(|_| branch.leads_to[0] != branch.leads_to[1]) {
            Some(line) => format!("{runs} to line {line}"),
            None => format!("{runs} {plain}"),
        }
    };
    format!("{}, {}", way(0, "straight on"), way(1, "by the jump"))
}

/// The lines that never ran, as in `12, 40-43`. Lines without code do not break a range.
pub fn never_run(file: &File) -> Vec<(u32, String)> {
    let with_code: Vec<_> = file.lines.iter().filter(|line| line.runs.is_some()).collect();
    let stretches =
        with_code.chunk_by(|a, b| a.runs == b.runs).filter(|lines| lines[0].runs == Some(0));
    let range = |lines: &[&Line]| match (lines[0].number, lines[lines.len() - 1].number) {
        (first, last) if first == last => (first, first.to_string()),
        (first, last) => (first, format!("{first}-{last}")),
    };
    stretches.map(range).collect()
}

/// The lines to show, with `None` for each gap. A header shows only the lines near its code, since
/// a program may use little of it.
pub fn shown(file: &File) -> Vec<Option<&Line>> {
    const NEAR: usize = 3;
    let has_code = |line: &Line| line.runs.is_some() || !line.branches.is_empty();
    let is_sparse = file.name.ends_with(".h");
    let (mut shown, mut next) = (Vec::new(), 1);
    for (index, line) in file.lines.iter().enumerate() {
        let around =
            &file.lines[index.saturating_sub(NEAR)..file.lines.len().min(index + NEAR + 1)];
        if !is_sparse || around.iter().any(has_code) {
            shown.extend((line.number != next && file.path.is_some()).then_some(None));
            shown.push(Some(line));
            next = line.number + 1;
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_all_is_a_hundred_percent() {
        let nearly = Ratio { run: 9_999, all: 10_000 };
        assert_eq!(nearly.to_string(), "9,999 of 10,000 (99.9%)");
        assert!(nearly.is_under(100) && !nearly.is_under(99));
        assert_eq!(Ratio { run: 7, all: 7 }.to_string(), "7 of 7 (100.0%)");
    }
}
