//! A program that looks at itself through `/proc`, and counts its own page faults.

use libperf::{Counters, Place, procfs};

#[test]
fn it_reads_its_own_process() {
    let process = procfs::process(std::process::id());
    assert_eq!(process.executable, std::env::current_exe().ok());
    assert!(
        process.mappings.iter().any(|mapping| Some(&mapping.path) == process.executable.as_ref())
    );
}

#[test]
fn it_counts_its_own_page_faults() {
    harness::need!(harness::root());
    let events = libperf::host_events().unwrap();
    let faults = events.lookup("PAGE_FAULTS").unwrap().into_single().unwrap();
    let place = Place::Thread(nix::unistd::gettid().as_raw() as u32);
    let mut counters = Counters::open(&[faults], &[vec![0]], place).unwrap();
    counters.enable().unwrap();
    std::hint::black_box(vec![1_u8; 64 << 20]);
    // Huge pages take the fewest.
    assert!(counters.read().unwrap()[0].unwrap().counted() >= 32.0);
}

released! {
    libperf
    items { command::CannotRun, command::HeldCommand, command::RunningCommand, command::Signals,
        descriptors::send, descriptors::receive, descriptors::close_inherited, procfs::online_cpus,
        procfs::pids, procfs::threads, procfs::is_running, procfs::age, procfs::status_numbers,
        procfs::is_alive, procfs::process, procfs::modules, procfs::cgroup, sampling::Name,
        sampling::Sampler, sampling::Waker, sampling::mapped_path, sampling::now, Counters, Tally,
        allow_many_counters, Libpfm, host_events, OpenError, kernel_setting, probe, Regions,
        probe_cost, permitted, run_together, try_counting }
    struct (procfs::Process) { pid, time, parent, executable, threads, mappings, displaced }
    struct (procfs::Module) { name, range }
    struct (sampling::Plan) { target, events, stacks, depth, ring_samples }
    struct (sampling::Layout) { fixed_period, chain, user_stack, cgroup }
    struct (sampling::Address) { 0 }
    struct (sampling::Mapping) { range, offset, backing, shared, path }
    struct (sampling::Sample) { time, task, address, mode, period, cgroup, kernel_chain, user_chain,
        user_stack }
    struct (sampling::Task) { pid, tid }
    struct (sampling::UserStack) { ip, sp, fp, lr, is_32_bit, bytes }
    struct (sampling::Usage) { enabled, running, throttled, uncounted, lost }
    struct (ProbeCost) { whole, inside }
    struct (RegionTotals) { calls, unmatched, inclusive, exclusive }
    struct (Totals) { regions, rest, lost, interrupted }
    fields (sampling::Batch) { channel, cpu }
    enum (sampling::SamplingError) { Open, Descriptors, LockedMemory, NoProcess, NoCpu, Io }
    enum (sampling::Stacks) { None, FramePointers, Copied }
    enum (sampling::Target) { System, Command, Process }
    enum (sampling::Backing) { BuildId, Inode }
    enum (sampling::Change) { Map, Rename, Exec, Fork, Exit, CodeLoaded, CodeUnloaded, Cgroup,
        GapBegins, GapEnds }
    enum (sampling::Mode) { User, Kernel, Guest }
    enum (Place) { Launched, Thread, Cpu, Cgroup }
    enum (RegionError) { NotFound, Go, Unreadable, Trace, NeedsRoot, Open, Read }
    enum (Trial) { NeverRan, NeverFired, Counted }
    impl (command::HeldCommand) { new, pid, release }
    impl (command::RunningCommand) { wait, pass_on, kill }
    impl (command::Signals) { hold, wait }
    impl (sampling::Plan) { channels }
    impl (sampling::Name) { new, as_os_str }
    impl (sampling::Sampler) { open, notes, longest_chain, cpu_count, waker, set_enabled, wait,
        read_changes, resume_with_stacks, follow_hotplug, take_usage }
    impl (sampling::Waker) { wake }
    impl (sampling::Batch) { replayed, layout }
    impl (Counters) { open, enable, read }
    impl (Tally) { exact, counted, estimate, coverage }
    impl (OpenError) { new, is_permission, is_target_gone, explanation }
    impl (Regions) { new, follow_launched, follow_running, poll, is_loading, missing, may_throw,
        finish }
}
