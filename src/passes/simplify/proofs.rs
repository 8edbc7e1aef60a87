//! Proves the rules.
