//! Aligned columns of text.

use crate::format::numbers::{grouped, share};
use crate::process::console::escape;

/// A column of labels, then columns of numbers. Control characters in them are escaped.
pub struct Table(Vec<Vec<String>>);

impl Table {
    pub fn new<R: Into<Vec<String>>>(
        heading: impl IntoIterator<Item = impl Into<String>>,
        rows: impl IntoIterator<Item = R>,
    ) -> Self {
        let heading = heading.into_iter().map(Into::into).collect();
        let escaped = |row: R| row.into().iter().map(|cell| escape(cell)).collect();
        Self([heading].into_iter().chain(rows.into_iter().map(escaped)).collect())
    }

    /// The rows that have any packets, each with its share of `all`.
    pub fn of_shares(title: &str, rows: impl IntoIterator<Item = (String, u64)>, all: u64) -> Self {
        let rows = rows.into_iter().filter(|&(_, packets)| packets > 0);
        let rows = rows.map(|(label, packets)| [label, grouped(packets), share(packets, all)]);
        Self::new([title, "Packets", "Share"], rows)
    }

    /// `None` if there is only the heading.
    pub fn render(&self) -> Option<String> {
        let cells = |column: usize| self.0.iter().filter_map(move |row| row.get(column));
        let width = |column| cells(column).map(|cell| cell.chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.0[0].len()).map(width).collect();
        let cell = |(column, (text, &width)): (usize, (&String, &usize))| match column {
            0 => format!("{text:width$}"),
            _ => format!("  {text:>width$}"),
        };
        let line =
            |row: &Vec<String>| row.iter().zip(&widths).enumerate().map(cell).collect::<String>();
        (self.0.len() > 1).then(|| self.0.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}
