//! Seeded random input for the readers that podferry has of its own: none panics, and what is written reads back the
//! same. A failure names its input, and repeats at every run.

mod configs;
mod manifests;
mod markers;
mod random;
mod sdk;
