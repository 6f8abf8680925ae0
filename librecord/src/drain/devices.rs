//! Noticing cheaply that CPUs or modules may have come or gone.

use std::fs::File;
use std::os::unix::fs::FileExt;

/// The kernel's count of its events about devices, among them CPUs and modules.
pub(super) struct DeviceEvents {
    counter: Option<File>,
    last: [u8; 24],
}

impl DeviceEvents {
    pub(super) fn open() -> Self {
        let mut events =
            Self { counter: File::open("/sys/kernel/uevent_seqnum").ok(), last: [0; 24] };
        events.have_changed();
        events
    }

    pub(super) fn have_changed(&mut self) -> bool {
        let mut count = [0; 24];
        let is_read = self.counter.as_ref().is_some_and(|file| file.read_at(&mut count, 0).is_ok());
        is_read && std::mem::replace(&mut self.last, count) != count
    }
}
