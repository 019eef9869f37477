//! Every test of the compiler and the runtime, as one binary so that it links once.

mod differential;
