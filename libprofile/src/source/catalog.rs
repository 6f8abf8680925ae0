//! What the IDs in stored rows stand for, wherever those came from.

use libstore::{Context, ContextId, Event, EventId, Host, HostId, Image, ImageId, Snapshot, Unit};

use crate::select::SampleAttributes;

/// The host, image and context of some samples.
pub(crate) type Origin = (HostId, ImageId, ContextId);

pub(crate) trait Catalog {
    fn host(&self, id: HostId) -> &Host;
    fn image(&self, id: ImageId) -> &Image;
    fn context(&self, id: ContextId) -> &Context;
    fn event(&self, id: EventId) -> &Event;
    fn unit(&self, id: EventId) -> Unit;

    /// What a selection can ask about the samples that have these IDs.
    fn attributes(&self, (host, image, context): Origin) -> SampleAttributes<'_> {
        SampleAttributes::new(self.host(host), self.image(image), self.context(context))
    }
}

impl Catalog for Snapshot {
    fn host(&self, id: HostId) -> &Host {
        self.host(id)
    }

    fn image(&self, id: ImageId) -> &Image {
        self.image(id)
    }

    fn context(&self, id: ContextId) -> &Context {
        self.context(id)
    }

    fn event(&self, id: EventId) -> &Event {
        self.event(id)
    }

    fn unit(&self, id: EventId) -> Unit {
        self.unit(id)
    }
}
