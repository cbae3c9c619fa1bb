//! The verifier against hand-written programs, real ones, random ones and the running kernel.

mod corpus;
mod helpers;
mod random;
mod rules;
mod subject;
