//! A program that reads the settings, speaks the control protocol and replays a sample.

use libperf::sampling::{Address, Batch, Layout, Mode, Sample, Task};
use libstore::SessionDir;
use oprofiled::control::{Connection, Request};
use oprofiled::replay::{self, Replay};
use oprofiled::settings::{Settings, SettingsFile};

#[test]
fn it_reads_settings_and_finds_no_daemon() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("daemonrc.toml");
    std::fs::write(&path, "callgraph = 16\nmax-size = \"64M\"\n").unwrap();
    let settings: Settings = SettingsFile::at(path).load().unwrap();
    assert_eq!((settings.callgraph.get(), settings.max_size.get()), (16, Some(64 << 20)));

    let request = serde_json::to_string(&Request::Save("old".into())).unwrap();
    assert_eq!(request.to_lowercase(), r#"{"save":"old"}"#);
    assert!(Connection::open(&SessionDir::new(directory.path())).unwrap().is_none());
}

#[test]
fn it_replays_a_sample() {
    let layout =
        Layout { fixed_period: Some(1000), chain: false, user_stack: false, cgroup: false };
    let sample = Sample {
        time: 5,
        task: Task { pid: 7, tid: 7 },
        address: Address(Replay::KERNEL + 0x40),
        mode: Mode::Kernel,
        period: 1000,
        cgroup: 0,
        kernel_chain: &[],
        user_chain: &[],
        user_stack: None,
    };
    let (mut ring, mut recorder) = (Vec::new(), Replay::new(0));
    replay::encode(&sample, layout, &mut ring);
    recorder.play(Vec::new(), &mut [Batch::replayed(0, 0, &ring, layout)], 10);
    let samples = recorder.cut(10).samples;
    assert_eq!((samples.len(), samples[0].leaf.offset, samples[0].period), (1, 0x40, 1000));
}

released! {
    oprofiled
    items { control::Connection, replay::Replay, replay::encode, settings::Draft,
        settings::SettingsFile, settings::Age, settings::Depth, settings::KernelRange,
        settings::Size, settings::StackSize, Log, serve_parser, Job, Profiler, Args, run }
    struct (settings::Separate) { library, kernel, thread, cpu }
    struct (settings::Settings) { events, session_dir, separate, callgraph, unwind, stack_size,
        image, vmlinux, kernel_range, cpu_buffer_size, max_age, max_size }
    struct (Status) { pid, sampling, settings, totals, uptime_seconds, cpu_seconds, memory_bytes }
    fields (Totals) { samples, samples_per_second, lost, throttled_seconds, processes, disk_bytes,
        write_error }
    enum (control::Request) { Status, Start, Configure, Dump, Stop, Reset, Save }
    enum (control::Answer) { Done, Status }
    enum (control::ControlError) { Refused, Forbidden, Ended, Silent, Io }
    enum (settings::Unwind) { Dwarf, Fp }
    enum (Error) { Sampling, Store, RecorderFailed }
    enum (ServiceError) { Input, Events, Profiler, Store, Io }
    impl (control::Connection) { open, pid, ask }
    impl (replay::Replay) { KERNEL, new, play, cut }
    impl (settings::Draft) { commit }
    impl (settings::SettingsFile) { DEFAULT, chosen, at, path, is_default, load, draft }
    impl (settings::Age) { NONE, get }
    impl (settings::Depth) { MAX, get }
    impl (settings::Size) { NONE, get }
    impl (settings::Settings) { resolve }
    impl (Log) { settle }
    impl (Job) { new }
    impl (Profiler) { open, start, start_afresh, dump, stop, totals }
}
