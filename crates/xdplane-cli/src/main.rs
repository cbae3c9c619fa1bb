//! The `xdplane` command.

fn main() {}
