//! Formats numbers, tables and source lines.

pub mod listing;
pub mod numbers;
mod table;

pub use table::Table;
