//! `xdplane exec`, on loaders and tools that know nothing of it.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod calls;
mod corpus;
mod loaders;
mod process;
mod support;
mod tools;
mod traffic;
