//! Decoded samples, wherever they come from.

use libperf::sampling::{Attachments, Batch, Sample};

/// What all samples of a [`SampleStream`] have in common.
#[derive(Clone, Copy)]
pub(crate) struct StreamInfo {
    /// The position of their event among those that are recorded, or [`Batch::WAITS`].
    pub(crate) channel: usize,
    pub(crate) cpu: u32,
    /// False also while stacks are given up under overload.
    pub(crate) has_stacks: bool,
    /// Whether those have their part in user mode. Only waits can lack it.
    pub(crate) has_copies: bool,
}

/// The samples of one event on one CPU, in the order of time.
pub(crate) trait SampleStream<'ring> {
    fn info(&self) -> StreamInfo;

    /// The bytes that its samples mostly lie in, and which outlast their reading.
    fn unread(&self) -> [&'ring [u8]; 2];

    /// Passes on samples until one from `limit` or later is next, and gives that one's time.
    fn read_before(&mut self, limit: u64, each: impl FnMut(&Sample, Attachments)) -> Option<u64>;
}

impl<'ring> SampleStream<'ring> for Batch<'ring> {
    fn info(&self) -> StreamInfo {
        let (has_stacks, has_copies) = (self.layout().chain, self.layout().user_stack);
        StreamInfo { channel: self.channel, cpu: self.cpu, has_stacks, has_copies }
    }

    fn unread(&self) -> [&'ring [u8]; 2] {
        self.unread_records()
    }

    #[inline]
    fn read_before(&mut self, limit: u64, each: impl FnMut(&Sample, Attachments)) -> Option<u64> {
        self.read_with_attachments_before(limit, each)
    }
}
