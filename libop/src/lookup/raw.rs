//! Raw codes: `r412e` and `#0x412e`.

use super::{Answer, Event, Source};
use crate::events::Events;
use crate::fault::Fault;
use crate::number::{hex, without_hex_prefix};

/// PAPI numbers native events from here. On x86, the same bits would be a counter mask of 64 or more.
const PAPI_NATIVE: std::ops::Range<u64> = 0x4000_0000..0x8000_0000;

impl Events {
    pub(super) fn raw_event(&self, name: &str) -> Answer {
        let numbered = without_hex_prefix(name.strip_prefix('#').unwrap_or(name));
        let config = hex(numbered.or_else(|| name.strip_prefix('r'))?)?;
        if numbered.is_some() && PAPI_NATIVE.contains(&config) {
            return Some(Err(Fault::PapiNativeCode));
        }
        Some(self.require_cores().map(|()| self.raw(config)))
    }

    fn raw(&self, config: u64) -> Event {
        let encodings = self.cores.iter().map(|core| core.raw(config)).collect();
        let description = format!("Raw event {config:#x}");
        let mut event = Event::new(&format!("r{config:x}"), &description, Source::Raw, encodings);
        let known = self.cores.first().and_then(|core| {
            let (code, mask) = core.decode(config)?;
            let line = [&core.table, &core.imported]
                .into_iter()
                .find_map(|t| t.find_by_code(code, mask))?;
            // The name would promise a meaning that this CPU does not give the code.
            Some((line, mask)).filter(|_| core.lacks(line).is_none())
        });
        if let Some((line, mask)) = known {
            (event.name, event.description) = (line.name.clone(), line.description.clone());
            (event.code, event.minimum) = (line.code.into(), line.minimum);
            event.mask = line.masks.select(&mask.to_string()).unwrap_or(event.mask);
        }
        self.on_general_counters(event)
    }
}
