//! Every method that launches a kernel, written in the macros.
