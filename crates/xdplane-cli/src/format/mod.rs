//! Formats numbers, tables and source lines.

pub mod listing;
pub mod numbers;
pub mod results;
mod table;

pub use table::Table;
