//! A program that writes a slice, and reads it back in each way that there is.

use libstore::{
    ALL_TIME, Account, Block, CallTree, Context, ContextId, Event, EventId, Frame, Host, Image,
    ImageId, ImageKey, ImageKind, Retention, SECOND, Sample, Sampling, SessionDir, Shelf, Slice,
    SliceInfo, Snapshot, Stack, Writer,
};

fn slice(key: ImageKey) -> Slice {
    let (mut calls, frame) = (CallTree::default(), |offset| Frame { image: ImageId(0), offset });
    let sample = Sample {
        event: EventId(0),
        context: ContextId(0),
        stack: Stack::Complete,
        leaf: frame(0x20),
        caller: Some(calls.call(None, frame(0x10))),
        count: 3,
        period: 3000,
    };
    let event = Event {
        name: "PAGE_FAULTS".into(),
        description: String::new(),
        code: 2,
        unit_mask: 0,
        mask_description: String::new(),
        sampling: Sampling::Period(1000),
        kernel: true,
        user: true,
        pmu: "software".into(),
        config: 2,
        clock: false,
    };
    Slice {
        start: 0,
        end: 10 * SECOND,
        host: Host::default(),
        events: vec![event],
        images: vec![Image { key, kind: ImageKind::Binary, paths: vec!["/opt/demo".into()] }],
        contexts: vec![Context::default()],
        calls: calls.into_calls(),
        samples: vec![sample],
        accounts: vec![Account { event: EventId(0), ..Account::default() }],
        losses: Vec::new(),
    }
}

#[test]
fn it_reads_what_it_wrote() {
    let (directory, key) = (tempfile::tempdir().unwrap(), ImageKey::BuildId(vec![1, 2]));
    let store = SessionDir::new(directory.path()).current();
    let mut writer = Writer::open(&store, Retention { max_age: None, max_bytes: None }).unwrap();
    writer.save_symbols(&key, 7, b"names").unwrap();
    writer.append(slice(key.clone())).unwrap();
    writer.sync().unwrap();

    let (snapshot, mut stacks) = (Snapshot::open(&store, ALL_TIME).unwrap(), Vec::new());
    let mut visit = |_: &SliceInfo, block: &Block| {
        let sample = block.samples[0];
        let caller = block.calls[sample.caller.unwrap().index()];
        stacks.push((caller.frame.offset, sample.leaf.offset, sample.count));
    };
    assert_eq!(snapshot.scan(|_| true, &mut visit).unwrap(), 0);
    assert_eq!(snapshot.scan_by_image(|_| true, &mut visit).unwrap(), 0);
    assert_eq!(stacks, [(0x10, 0x20, 3); 2]);

    let mut periods = Vec::new();
    let add = |sum: &mut u64, _: &SliceInfo, block: &Block| *sum += block.samples[0].period;
    snapshot.sum_by_image(|_| true, add, |_, sum| periods.push(sum)).unwrap();
    snapshot.totals(|total| periods.push(total.period)).unwrap();
    assert_eq!(periods, [3000; 2]);

    let shelf: Shelf = snapshot.shelf();
    assert_eq!((shelf.rank(&key), shelf.load(&key).unwrap()), (Some(7), Some(b"names".into())));
}

released! {
    libstore
    items { CallId, CallTree, disk_usage, SECOND, Time, SessionDir, SessionLock, Shelf, ALL_TIME,
        Snapshot, Writer }
    struct (Block) { image, calls, samples }
    struct (Call) { frame, caller }
    struct (Account) { event, enabled, running, throttled, uncounted }
    struct (Context) { application, command, cgroup, thread, cpu, separate_libraries,
        separate_kernel }
    struct (ContextId) { 0 }
    struct (Event) { name, description, code, unit_mask, mask_description, sampling, kernel, user,
        pmu, config, clock }
    struct (EventId) { 0 }
    struct (Frame) { image, offset }
    struct (Host) { name, kernel, architecture, cpu_type, cpu_name, cpu_khz, cpus }
    struct (HostId) { 0 }
    struct (Image) { key, kind, paths }
    struct (ImageId) { 0 }
    struct (Loss) { event, cause, samples }
    struct (Sample) { event, context, stack, leaf, caller, count, period }
    struct (Slice) { start, end, host, events, images, contexts, calls, samples, accounts, losses }
    struct (Total) { host, image, event, context, count, period }
    struct (Retention) { max_age, max_bytes }
    struct (SliceInfo) { start, end, host, samples, accounts, losses }
    enum (Error) { NoStore, NewerFormat, OriginalOprofile, Damaged, Changed, Forbidden, Locked,
        BadSessionName, SessionExists, OverCap, DanglingReference, Io, Catalog }
    enum (Cause) { RingOverflow, NoMapping, MappingsLost, DiskFull, WriteFailed, WriterBehind,
        Damaged, Filtered, Guest }
    enum (ImageKey) { BuildId, Hash, Circumstances }
    enum (ImageKind) { Binary, Kernel, Module, Bpf, Vdso, Jit, Anonymous, HiddenKernel }
    enum (Sampling) { Period, Rate, ReadWith }
    enum (Stack) { NotRecorded, Complete, TooDeep, CopyEnded, Failed, Shed }
    impl (CallId) { index }
    impl (CallTree) { call, calls, into_calls }
    impl (Error) { is_disk_full }
    impl (ImageKey) { of_circumstances }
    impl (SessionDir) { DEFAULT, path, samples, current, lock }
    impl (SessionLock) { is_in_place, save, reset, retire }
    impl (Shelf) { of, rank, load }
    impl (Snapshot) { open, extent, slices, image, event, context, host, shelf, epoch_totals }
    impl (Writer) { set_retention, maintain, open, is_in_place, disk_usage, append, save_symbols,
        sync }
}
