//! Reads the parts of an object, in this order: `maps`, `externs`, `code`, `slots`. Each needs only
//! those before it.

pub mod code;
pub mod externs;
pub mod maps;
mod slots;
