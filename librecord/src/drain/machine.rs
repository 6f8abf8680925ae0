//! The IDs of this machine and of this boot.

use std::fs;

use siphasher::sip128::SipHasher;

/// Changing it would make every machine a new one.
const PURPOSE: &[u8] = b"oprofile-rs machine ID";

/// Zeros if it is unknown.
pub(super) fn boot_id() -> [u8; 16] {
    let text = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    parse_id(&text.replace('-', "")).unwrap_or_default()
}

pub(super) fn machine_id() -> Option<[u8; 16]> {
    derive_id(&fs::read_to_string("/etc/machine-id").ok()?)
}

/// `machine-id(5)` wants the ID itself kept confidential, and stores get copied. So it is only the
/// key of a hash.
fn derive_id(machine_id: &str) -> Option<[u8; 16]> {
    Some(SipHasher::new_with_key(&parse_id(machine_id)?).hash(PURPOSE).as_bytes())
}

fn parse_id(text: &str) -> Option<[u8; 16]> {
    let digits = Some(text.trim()).filter(|digits| digits.len() == 32)?;
    u128::from_str_radix(digits, 16).ok().filter(|&id| id != 0).map(u128::to_be_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machines_id_is_derived_from_its_own_and_stays_the_same() {
        let derived = |text| derive_id(text).map(u128::from_be_bytes);
        // As `openssl mac SIPHASH` gives it.
        let expected = Some(0x0b1f_85c2_e258_873b_8b87_711a_8ef0_7288);
        assert_eq!(derived("000102030405060708090a0b0c0d0e0f\n"), expected);
        assert_ne!(derived("100102030405060708090a0b0c0d0e0f"), expected);
        for unset in ["", "uninitialized\n", "00000000000000000000000000000000"] {
            assert_eq!(derived(unset), None);
        }
    }
}
