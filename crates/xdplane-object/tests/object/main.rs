//! Objects that clang builds, read through the public API.

mod bad_input;
mod btf;
mod co_re;
mod corpus;
mod externs;
mod globals;
mod linking;
mod maps;
mod mutation;
mod streaming;
mod support;
mod values;
