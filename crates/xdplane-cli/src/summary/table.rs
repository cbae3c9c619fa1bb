//! Aligned columns of text.

use crate::numbers::{grouped, share};

/// A column of labels, then two of numbers.
pub struct Table(Vec<[String; 3]>);

impl Table {
    pub fn new(heading: [&str; 3], rows: impl IntoIterator<Item = [String; 3]>) -> Self {
        Self([heading.map(String::from)].into_iter().chain(rows).collect())
    }

    /// The rows that have any packets, each with its share of `all`.
    pub fn of_shares(title: &str, rows: impl IntoIterator<Item = (String, u64)>, all: u64) -> Self {
        let rows = rows.into_iter().filter(|&(_, packets)| packets > 0);
        let rows = rows.map(|(label, packets)| [label, grouped(packets), share(packets, all)]);
        Self::new([title, "Packets", "Share"], rows)
    }

    /// `None` if there is only the heading.
    pub fn render(&self) -> Option<String> {
        let width = |column: usize| self.0.iter().map(|row| row[column].chars().count()).max();
        let [left, middle, right] = [width(0)?, width(1)?, width(2)?];
        let line = |[label, first, second]: &[String; 3]| {
            format!("{label:left$}  {first:>middle$}  {second:>right$}")
        };
        (self.0.len() > 1).then(|| self.0.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}
