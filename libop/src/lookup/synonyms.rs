//! Names that mean the same on every CPU, for matching a formula to a recorded profile.

use super::kernel::{first_name, same_name};

const SYNONYMS: [&[&str]; 6] = [
    &["cycles", "CPU_CLK_UNHALTED", "CPU_CYCLES", "PAPI_TOT_CYC"],
    &["instructions", "INST_RETIRED", "INST_RETIRED_ANY_P", "PAPI_TOT_INS"],
    &["LLC_REFS", "PAPI_L3_TCA"],
    &["LLC_MISSES", "PAPI_L3_TCM"],
    &["BR_INST_RETIRED", "PAPI_BR_INS"],
    &["BR_MISS_PRED_RETIRED", "PAPI_BR_MSP"],
];

/// Whether two names stand for one event, as far as that can be said without the machine.
pub fn same_event(a: &str, b: &str) -> bool {
    same_name(canonical(a), canonical(b))
}

fn canonical(name: &str) -> &str {
    let name = name.strip_prefix("perf::").unwrap_or(name).trim_start_matches('+');
    let name = first_name(name).unwrap_or(name);
    let group = SYNONYMS.iter().find(|group| group.iter().any(|known| same_name(known, name)));
    group.map_or(name, |group| group[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_true_synonyms_match() {
        assert!(same_event("perf::CPU-CYCLES", "CPU_CLK_UNHALTED"));
        assert!(same_event("faults", "page-faults"));
        assert!(!same_event("cache-misses", "LLC_MISSES"));
        assert!(!same_event("cycles", "CPU_CLOCK"));
    }
}
