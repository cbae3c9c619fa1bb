//! Questions about the running kernel, and about what this process may do with it.

pub mod claims;
pub mod cpus;
pub mod kconfig;
pub mod objects;
pub mod privilege;
pub mod vmlinux;
