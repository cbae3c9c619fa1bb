//! Tests against the running kernel. They skip where programs cannot be loaded.

#![cfg(target_os = "linux")]

mod clock;
mod corpus;
mod counted;
mod events;
mod links;
mod loading;
mod maps;
mod refusals;
mod running;
mod slots;
mod support;
