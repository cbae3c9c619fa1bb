//! One comparison's figures, as text and as JSON.

use serde_json::{Map, Value, json};

use super::measure::Samples;

/// What a figure should be.
#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

/// Rows of figures in one unit, then what follows from them.
pub struct Section {
    title: String,
    unit: &'static str,
    /// What the rows' labels are, then a name for each figure.
    columns: Vec<String>,
    rows: Vec<(String, Vec<Samples>)>,
    checks: Vec<(String, f64, Target)>,
    notes: Vec<String>,
}

impl Section {
    pub fn new(title: impl Into<String>, unit: &'static str, columns: &[&str]) -> Self {
        let columns = columns.iter().map(ToString::to_string).collect();
        let (rows, checks, notes) = Default::default();
        Self { title: title.into(), unit, columns, rows, checks, notes }
    }

    pub fn row(&mut self, label: impl ToString, figures: &[Samples]) {
        self.rows.push((label.to_string(), figures.to_vec()));
    }

    pub fn check(&mut self, what: impl Into<String>, figure: f64, target: Target) {
        self.checks.push((what.into(), figure, target));
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub(super) fn text(&self) -> String {
        let row = |(label, figures): &(String, Vec<_>)| {
            [label.clone()].into_iter().chain(figures.iter().map(cell)).collect()
        };
        let grid: Vec<Vec<_>> =
            [self.columns.clone()].into_iter().chain(self.rows.iter().map(row)).collect();
        let checks = self.checks.iter().map(|(what, figure, target)| {
            let (relation, bound, met) = target.judge(*figure);
            let (relation, verdict) =
                (relation.replace('_', " "), if met { "met" } else { "MISSED" });
            format!("{what}: {figure:.2} (target: {relation} {bound:.2}, {verdict})")
        });
        let lines = aligned(&grid).chain(checks).chain(self.notes.iter().cloned());
        let lines: String = lines.map(|line| format!("  {line}\n")).collect();
        format!("{}, in {}\n{lines}", self.title, self.unit)
    }

    pub(super) fn json(&self, table: &str) -> Value {
        let row = |(label, figures): &(String, Vec<Samples>)| {
            let figures = self.columns[1..].iter().zip(figures).map(|(name, samples)| {
                let [low, median, high] = samples.quartiles();
                (name.clone(), json!({ "median": median, "low": low, "high": high }))
            });
            json!({ "label": label, "figures": figures.collect::<Map<_, _>>() })
        };
        let check = |(what, figure, target): &(String, f64, Target)| {
            let (relation, bound, met) = target.judge(*figure);
            json!({ "what": what, "figure": figure, relation: bound, "met": met })
        };
        json!({
            "table": table,
            "title": self.title,
            "unit": self.unit,
            "rows": self.rows.iter().map(row).collect::<Value>(),
            "checks": self.checks.iter().map(check).collect::<Value>(),
            "notes": self.notes,
        })
    }
}

impl Target {
    fn judge(self, figure: f64) -> (&'static str, f64, bool) {
        match self {
            Self::AtLeast(bound) => ("at_least", bound, figure >= bound),
            Self::AtMost(bound) => ("at_most", bound, figure <= bound),
        }
    }
}

fn cell(samples: &Samples) -> String {
    let [low, median, high] = samples.quartiles();
    format!("{median:.2} ±{:.2}", (high - low) / 2.0)
}

/// Labels to the left, figures to the right.
fn aligned(grid: &[Vec<String>]) -> impl Iterator<Item = String> {
    let width = |column: usize| {
        grid.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let padded = move |(column, text): (usize, &String)| match column {
        0 => format!("{text:0$}", width(0)),
        _ => format!("{text:>0$}", width(column) + 3),
    };
    grid.iter().map(move |row| row.iter().enumerate().map(padded).collect())
}
