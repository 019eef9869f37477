//! Every test of the compiler and the runtime, as one binary so that it links once.

mod cancellation;
mod crash;
mod database;
mod diagnostics;
mod differential;
mod events;
mod held;
mod instances;
mod lints;
mod shapes;
mod steps;
mod support;
mod values;
