//! Writing converted events as the two files of a table.

use std::collections::BTreeMap;

use super::convert::VendorEvent;
use crate::lookup::HARDWARE_MINIMUM;
use crate::table::ENTRY_LIMIT;

/// Each file's name and text.
pub(super) type Files = [(&'static str, String); 2];

const HEADER: &str = "# Written by `ophelp --import`.\n";

pub(super) fn files(events: &[VendorEvent]) -> Files {
    // A line has one code and one list of counters, so a vendor's event may take several lines.
    // The line without a mask's name sorts first, which makes it the one that the bare name finds.
    let mut lines: BTreeMap<_, Vec<&VendorEvent>> = BTreeMap::new();
    for event in events {
        let key = (&event.stem, event.mask_name.is_some(), event.code, &event.counters);
        lines.entry(key).or_default().push(event);
    }
    let (mut event_text, mut mask_text) = (HEADER.to_owned(), HEADER.to_owned());
    let mut has_zero = false;
    for (index, members) in lines.values().flat_map(|all| all.chunks(ENTRY_LIMIT)).enumerate() {
        let VendorEvent { stem, mask_name, code, mask, flags, counters, description } = members[0];
        let set = if mask_name.is_none() && *mask == 0 && flags.is_empty() {
            has_zero = true;
            "zero".into()
        } else {
            let set = format!("set{index}");
            mask_text += &mask_set(&set, members);
            set
        };
        let counters =
            counters.as_ref().map(|list| format!(" counters:{list}")).unwrap_or_default();
        let description = if mask_name.is_none() { description } else { "" };
        event_text += &format!(
            "event:{code:#x}{counters} um:{set} minimum:{HARDWARE_MINIMUM} name:{stem} : {description}\n"
        );
    }
    if has_zero {
        mask_text += "name:zero type:mandatory default:0x0\n\t0x0 No unit mask\n";
    }
    [("events", event_text), ("unit_masks", mask_text)]
}

fn mask_set(name: &str, members: &[&VendorEvent]) -> String {
    let entry_name = |event: &VendorEvent| event.mask_name.clone().unwrap_or("default".into());
    let mut text = format!("name:{name} type:exclusive default:{}\n", entry_name(members[0]));
    for event in members {
        let (flags, name) = (event.flags.join(","), entry_name(event));
        text += &format!("\t{:#04x} extra:{flags} {name} {}\n", event.mask, event.description);
    }
    text
}
