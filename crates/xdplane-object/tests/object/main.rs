//! Objects that clang builds, read through the public API.

mod corpus;
