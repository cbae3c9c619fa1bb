//! One comparison's figures, as text and as JSON.

use std::fmt;

use serde_json::{Map, Value, json};

use super::sampling::Samples;

/// Rows of figures in one unit, followed by checks and notes.
#[derive(Debug, Default)]
pub struct Section {
    title: String,
    unit: &'static str,
    /// The heading of the rows' labels, then that of each figure.
    columns: Vec<&'static str>,
    pub(super) rows: Vec<(String, Vec<Samples>)>,
    checks: Vec<Check>,
    notes: Vec<String>,
}

impl Section {
    /// The first column holds the rows' labels.
    pub fn new(title: impl Into<String>, unit: &'static str, columns: &[&'static str]) -> Self {
        Self { title: title.into(), unit, columns: columns.into(), ..Self::default() }
    }

    /// Adds a row.
    pub fn row<'a>(
        &mut self,
        label: impl ToString,
        figures: impl IntoIterator<Item = &'a Samples>,
    ) {
        self.rows.push((label.to_string(), figures.into_iter().cloned().collect()));
    }

    /// Adds a row with one figure for each label.
    pub fn with_rows(mut self, labels: impl IntoIterator<Item: ToString>, all: &[Samples]) -> Self {
        labels.into_iter().zip(all).for_each(|(label, figure)| self.row(label, [figure]));
        self
    }

    /// Compares a figure with its target.
    pub fn check(&mut self, what: impl Into<String>, figure: f64, target: Target) {
        self.checks.push(Check { what: what.into(), figure, target });
    }

    /// Adds a sentence below the rows.
    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    pub(super) fn json(&self, table: &str) -> Value {
        let row = |(label, figures): &(String, Vec<Samples>)| {
            let figures = self.columns[1..].iter().zip(figures).map(|(name, samples)| {
                let [low, median, high] = samples.quartiles();
                (name.to_string(), json!({ "median": median, "low": low, "high": high }))
            });
            json!({ "label": label, "figures": figures.collect::<Map<_, _>>() })
        };
        json!({
            "table": table,
            "title": self.title,
            "unit": self.unit,
            "rows": self.rows.iter().map(row).collect::<Value>(),
            "checks": self.checks.iter().map(Check::json).collect::<Value>(),
            "notes": self.notes,
        })
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut grid = vec![Vec::from_iter(self.columns.iter().map(ToString::to_string))];
        for (label, figures) in &self.rows {
            let figures = figures.iter().map(Samples::quartiles);
            let cells =
                figures.map(|[low, it, high]| format!("{it:.2} ±{:.2}", (high - low) / 2.0));
            grid.push([label.clone()].into_iter().chain(cells).collect());
        }
        let width = |column: usize| {
            grid.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
        };
        writeln!(f, "{}, in {}", self.title, self.unit)?;
        for row in &grid {
            let figures = (1..row.len()).map(|at| format!("{:>1$}", row[at], width(at) + 3));
            writeln!(f, "  {:2$}{}", row[0], figures.collect::<String>(), width(0))?;
        }
        self.checks.iter().try_for_each(|check| writeln!(f, "  {check}"))?;
        self.notes.iter().try_for_each(|note| writeln!(f, "  {note}"))
    }
}

/// The bound that a figure should keep to.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// A lower bound.
    AtLeast(f64),
    /// An upper bound.
    AtMost(f64),
}

/// A figure and its target.
#[derive(Debug)]
pub struct Check {
    /// What the figure is.
    pub what: String,
    /// What was measured.
    pub figure: f64,
    /// What it should be.
    pub target: Target,
}

impl Check {
    fn evaluate(&self) -> (&'static str, f64, bool) {
        match self.target {
            Target::AtLeast(bound) => ("at_least", bound, self.figure >= bound),
            Target::AtMost(bound) => ("at_most", bound, self.figure <= bound),
        }
    }

    /// The figure, its bound, and whether the target is `met`.
    pub fn json(&self) -> Value {
        let (relation, bound, met) = self.evaluate();
        json!({ "what": self.what, "figure": self.figure, relation: bound, "met": met })
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { what, figure, .. }, (relation, bound, met)) = (self, self.evaluate());
        let (relation, result) = (relation.replace('_', " "), if met { "met" } else { "MISSED" });
        write!(f, "{what}: {figure:.2} (target: {relation} {bound:.2}, {result})")
    }
}
