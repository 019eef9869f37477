//! Every test of the compiler and the runtime, as one binary so that it links once.

mod cancellation;
mod children;
mod concurrency;
mod crash;
mod database;
mod diagnostics;
mod differential;
mod events;
mod exploration;
mod exploration_model;
mod external;
mod flow_control;
mod held;
mod instances;
mod lints;
mod operating;
mod patterns;
mod random;
mod schedules;
mod shared_data;
mod steps;
mod support;
mod tasks;
mod undo;
mod upgrades;
mod values;
