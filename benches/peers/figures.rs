//! Medians, and how sure they are.

/// `OPROFILE_BENCH_RUNS` replaces the usual number of runs.
pub(crate) fn runs(usual: usize) -> usize {
    setting("OPROFILE_BENCH_RUNS", usual)
}

/// The number in an environment variable, or the `usual` one.
pub(crate) fn setting(name: &str, usual: usize) -> usize {
    std::env::var(name).ok().and_then(|text| text.parse().ok()).unwrap_or(usual)
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let values = sorted(values);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// The median with its 95% interval, from the order statistics: no distribution is assumed.
pub(crate) fn with_interval(values: impl IntoIterator<Item = f64>) -> String {
    let values = sorted(values);
    let count = values.len() as f64;
    let outside = (count / 2.0 - 0.98 * count.sqrt()).max(0.0) as usize;
    let (low, high) = (values[outside], values[values.len() - 1 - outside]);
    format!("{:.2} ({low:.2} to {high:.2})", median(values))
}

pub(crate) fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}
