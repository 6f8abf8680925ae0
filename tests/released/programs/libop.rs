//! A program that checks an event specification, and works out a metric.

use libop::{Events, Fault, Input, Metrics, Sampling};

#[test]
fn it_resolves_an_event_and_refuses_another() {
    let events = Events::host().unwrap();
    let resolved = events.resolve(&["PAGE_FAULTS:5000".into()], false).unwrap();
    assert_eq!((&*resolved[0].name, resolved[0].sampling), ("PAGE_FAULTS", Sampling::Period(5000)));
    assert!(resolved[0].encodings[0].is_software());
    assert!(matches!(events.lookup("NO_SUCH_EVENT"), Err(Fault::Unknown { advice: _ })));
}

#[test]
fn it_evaluates_a_metric() {
    let metrics = Metrics::gather(None, &["rate = PAGE_FAULTS / T".into()]).unwrap();
    let value = |input: &Input| Some(if matches!(input, Input::Time) { 2.0 } else { 10.0 });
    assert_eq!(metrics.metrics[0].evaluate(value), Some(5.0));
}

released! {
    libop
    items { bits, Cpuid, Events, import, TEXT_LIMIT, content_lines, excerpt, read_text,
        NativeEncoder, kernel_event_names, same_event, software_events, parse_cpu_list, split_specs,
        Mask, Tables }
    struct (Perfmon) { version, general_counters, fixed_counters, available }
    struct (Faults) { 0 }
    struct (Imported) { pmu, directory, names, left_out }
    struct (Counted) { terms }
    struct (Native) { encoding, description, kernel, user }
    struct (Host) { sys, cpuid_dump, cpu_type, tables }
    struct (Metrics) { metrics, counters, hide_counters, sort_by }
    struct (Checked) { event, sampling }
    struct (Purpose) { callgraph, without_count, allocate }
    struct (Encoding) { pmu, pmu_type, config, config1, config2, cpus, precise, counter }
    struct (ResolvedEvent) { name, spec, description, code, unit_mask, mask_description, sampling,
        kernel, user, encodings }
    struct (Cache) { level, kind, size }
    struct (Flags) { config, config1, pebs }
    struct (MaskEntry) { value, name, flags, description }
    struct (MaskSet) { name, kind, default, entries }
    struct (Table) { events }
    struct (TableEvent) { name, code, counters, masks, minimum, filter, description }
    fields (Event) { name, description, source, code, mask, minimum, kernel, user, encodings, scale,
        unit, per_package, some_cores_only, extension }
    fields (Preset) { name, code, description }
    fields (Core) { pmu, cpu_type, name, cpus, counters, table, imported, cpuid, model }
    fields (Metric) { name, unit }
    fields (Pmu) { name, pmu_type }
    enum (Fault) { Malformed, Unknown, AmbiguousName, NoPmu, Masked, NotAdvertised, NoEquivalent,
        MissingPart, InvalidMask, MaskNeeded, AmbiguousMask, BelowMinimum, Rate, Derived,
        PapiNativeCode, Extension, NoCounter, Duplicate, TooMany, TooFewCounters, Conflict }
    enum (InputError) { Unreadable, Syntax, Invalid }
    enum (Source) { Table, Kernel, Libpfm, Imported, Raw }
    enum (Input) { Time, Calls, Event }
    enum (MetricError) { File, Formula, Malformed, NameTaken, UnknownSet }
    enum (Sampling) { Period, Rate }
    enum (Counters) { Unneeded, All, Listed, Extension }
    enum (MaskKind) { Mandatory, Exclusive, Bitmask }
    impl (Cpuid) { read_dump, vendor, signature, perfmon }
    impl (Events) { host, from_cpuid_dump, of, cpu_type, cpu_name, cores, pmus, caches,
        temperatures, is_acting, missing_pmu, default_event, default_spec, resolve,
        resolve_multiplexed, lookup, fit_together, check }
    impl (Counted) { single, formula, into_single }
    impl (Preset) { all }
    impl (Source) { name }
    impl (Core) { is_fallback, lacks, counters_for }
    impl (Host) { this, dumped }
    impl (Metric) { inputs }
    impl (Metrics) { gather, set }
    impl (Encoding) { is_clock, is_kernel_only, is_in_scheduler, is_software }
    impl (Pmu) { aliases }
    impl (MaskKind) { word }
    impl (MaskSet) { select, numeric_default }
    impl (Table) { find_by_code }
    impl (Tables) { directory, under, load }
}
