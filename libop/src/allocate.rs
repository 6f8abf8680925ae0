//! Assigning events to counters.

/// Gives each event one of the counters in its mask, as OProfile does: in order, each on its lowest
/// free counter, going back on a choice that leaves a later event without one.
///
/// A dead end is recognised by bipartite matching rather than by searching it, which would take
/// factorial time on a CPU with many counters.
pub(crate) fn allocate(allowed: &[u64]) -> Option<Vec<u32>> {
    let mut taken = 0;
    let mut counters = Vec::new();
    for (index, mask) in allowed.iter().enumerate() {
        let later = &allowed[index + 1..];
        let counter = bits(mask & !taken).find(|counter| all_fit(later, taken | 1 << counter))?;
        taken |= 1 << counter;
        counters.push(counter);
    }
    Some(counters)
}

/// The numbers of the set bits, ascending.
pub fn bits(mask: u64) -> impl Iterator<Item = u32> {
    (0..u64::BITS).filter(move |bit| mask >> bit & 1 == 1)
}

/// A mask of the lowest `count` bits.
pub(crate) fn low_bits(count: u32) -> u64 {
    1u64.checked_shl(count).map_or(u64::MAX, |bit| bit - 1)
}

fn all_fit(allowed: &[u64], taken: u64) -> bool {
    let mut owners = [None; u64::BITS as usize];
    (0..allowed.len()).all(|event| place(event, allowed, &mut owners, &mut { taken }))
}

/// Finds `event` a counter, moving other events aside where they have an alternative.
fn place(event: usize, allowed: &[u64], owners: &mut [Option<usize>], tried: &mut u64) -> bool {
    for counter in bits(allowed[event]) {
        if *tried >> counter & 1 == 1 {
            continue;
        }
        *tried |= 1 << counter;
        if owners[counter as usize].is_none_or(|owner| place(owner, allowed, owners, tried)) {
            owners[counter as usize] = Some(event);
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The first valid assignment when all 5^n are tried in order.
    fn brute_force(allowed: &[u64]) -> Option<Vec<u32>> {
        let events = allowed.len() as u32;
        (0..5u32.pow(events))
            .map(|n| (0..events).rev().map(|place| n / 5u32.pow(place) % 5).collect::<Vec<_>>())
            .find(|counters| {
                counters.iter().enumerate().all(|(event, counter)| {
                    allowed[event] >> counter & 1 == 1 && !counters[..event].contains(counter)
                })
            })
    }

    proptest! {
        #![proptest_config(harness::seeded(300))]
        #[test]
        fn agrees_with_brute_force(allowed in prop::collection::vec(0..32u64, 0..6)) {
            prop_assert_eq!(allocate(&allowed), brute_force(&allowed));
        }
    }

    #[test]
    fn a_restricted_event_displaces_an_earlier_one() {
        assert_eq!(allocate(&[0b11, 0b01]), Some(vec![1, 0]));
    }

    #[test]
    fn a_hopeless_case_on_many_counters_ends() {
        assert_eq!(allocate(&[low_bits(23); 24]), None);
    }
}
