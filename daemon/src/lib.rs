//! The recorder, and the daemon that keeps it running.
