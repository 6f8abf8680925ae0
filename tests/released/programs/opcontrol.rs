//! A program that has `ophelp` and the dry run built in.

use clap::Parser;
use opcontrol::{event_check, ophelp};

#[test]
fn it_describes_and_checks_an_event() {
    let (mut output, mut messages) = (Vec::new(), Vec::new());
    let args = ophelp::Args::parse_from(["ophelp", "--cpu-type=i386/arch_perfmon", "LLC_MISSES"]);
    ophelp::run(args, &mut output, &mut messages).unwrap();
    assert_eq!(String::from_utf8(output).unwrap(), "46\n");

    let events = libop::Events::host().unwrap();
    let refusal = event_check::dry_run(&events, &["NO_SUCH:1".into()], false, &mut messages);
    assert!(matches!(refusal, Err(event_check::Error::Faults(_))));
}

released! {
    opcontrol
    items { event_check::dry_run, event_check::read_event_file, host_check::check, ocount::Args,
        ocount::run, opcontrol::Args, opcontrol::run, operf::Args, operf::run, ophelp::Args,
        ophelp::run, ophelp::list_events }
    enum (event_check::Error) { Faults, Input, NoneAccepted, Output }
    enum (ocount::Error) { Input, Faults, EventFile, Metric, Open, Region, Refused, Launch, Create,
        Io }
    enum (opcontrol::Error) { Usage, NotRunning, NotStarted, CannotRun, Command, Install, Control,
        Input, Faults, Events, Help, Open, Store, Io }
    enum (operf::Error) { Input, Faults, Events, Open, Command, Profiler, Io }
    enum (ophelp::Error) { Input, Faults, NoMatch, Output }
}
