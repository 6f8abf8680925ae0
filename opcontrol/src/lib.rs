//! Tools that drive counters: opcontrol, ophelp, operf and ocount.
