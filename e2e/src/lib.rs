//! A real management cluster on loopback.
