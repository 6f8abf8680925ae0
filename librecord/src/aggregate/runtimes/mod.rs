//! Python, Java and JavaScript frames: finding the processes that have them, holding their samples
//! while a worker reads, and putting the frames among the native ones.

mod discovery;
mod kept;
mod pending;
mod user_frames;

pub(super) use discovery::{Discovery, Hosted, HostedSlot};
pub(super) use kept::{KeptSample, UnreadSample, UnwoundSample};
pub(super) use pending::PendingReadings;
pub(super) use user_frames::UserFrames;
