//! Supervision of a live run.

pub mod control;
