//! The entries of the dictionary, and their bytes. An entry's ID is a hash of those, so every host
//! gives it the same one. The ID 0 stands for none.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libstore::{
    Event, Host, Image, ImageKey, ImageKind, Process, Sampling, SourceFrame, Stack, Unit,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::server::{Decoder, Encoder};

/// What a host's operator says of it, by key.
pub type Labels = BTreeMap<String, String>;

/// Something that the dictionary holds.
#[allow(private_bounds, reason = "only this crate knows the bytes")]
pub trait Entry: Coded {}

impl<T: Coded> Entry for T {}

pub(crate) trait Coded: Sized {
    const KIND: u8;
    const NOUN: &str;

    fn encode(&self, out: &mut Encoder);
    fn decode(body: &mut Decoder) -> Option<Self>;

    fn id(&self, body: &[u8]) -> u64 {
        id_of(body)
    }
}

pub(crate) fn id_of(bytes: &[u8]) -> u64 {
    xxh3_64(bytes).max(1)
}

/// What the tables of symbols know an image by, whatever its paths.
pub(crate) fn id_of_key(key: &ImageKey) -> u64 {
    id_of(key.to_string().as_bytes())
}

fn name(body: &mut Decoder) -> Option<OsString> {
    Some(OsStr::from_bytes(body.bytes()?).into())
}

fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// An event, as the slices that had it saw it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ShippedEvent {
    /// The event.
    pub event: Event,
    /// What its periods measure.
    pub unit: Unit,
    /// Whether it is [`Event::clock_beside_waits`].
    pub is_clock_beside_waits: bool,
}

const UNITS: [Unit; 3] = [Unit::Count, Unit::Nanoseconds, Unit::Bytes];

impl Coded for ShippedEvent {
    const KIND: u8 = 1;
    const NOUN: &str = "event";

    fn encode(&self, out: &mut Encoder) {
        let event = &self.event;
        match &event.sampling {
            Sampling::Period(period) => out.u8(0).short(*period),
            Sampling::Rate(rate) => out.u8(1).short(*rate),
            Sampling::ReadWith(leader) => out.u8(2).bytes(leader),
        };
        out.bytes(&event.name).bytes(&event.description).short(event.code).short(event.unit_mask);
        out.bytes(&event.mask_description).u8(event.kernel).u8(event.user).bytes(&event.pmu);
        let unit = UNITS.iter().position(|&unit| unit == self.unit).unwrap_or(0);
        out.short(event.config).u8(event.clock).u8(unit as u8).u8(self.is_clock_beside_waits);
    }

    fn decode(body: &mut Decoder) -> Option<Self> {
        let event = Event {
            sampling: match body.u8()? {
                0 => Sampling::Period(body.short()?),
                1 => Sampling::Rate(body.short()?),
                _ => Sampling::ReadWith(body.text()?),
            },
            name: body.text()?,
            description: body.text()?,
            code: body.short()?,
            unit_mask: body.short()?,
            mask_description: body.text()?,
            kernel: body.flag()?,
            user: body.flag()?,
            pmu: body.text()?,
            config: body.short()?,
            clock: body.flag()?,
        };
        let unit = *UNITS.get(usize::from(body.u8()?))?;
        Some(Self { event, unit, is_clock_beside_waits: body.flag()? })
    }
}

impl Coded for Image {
    const KIND: u8 = 2;
    const NOUN: &str = "binary";

    fn encode(&self, out: &mut Encoder) {
        out.bytes(self.key.to_string()).u8(self.kind as u8);
        self.paths.iter().for_each(|path| _ = out.bytes(bytes_of(path)));
    }

    fn decode(body: &mut Decoder) -> Option<Self> {
        let (key, kind) =
            (ImageKey::parse(&body.text()?)?, ImageKind::from_code(body.u8()?.into())?);
        let paths = body.rest(|body| name(body).map(PathBuf::from))?;
        (!paths.is_empty()).then_some(Self { key, kind, paths })
    }
}

/// The part of a [`Context`](libstore::Context) that says what samples are filed under.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Application {
    /// The executable.
    pub path: PathBuf,
    /// Whether reports file libraries under it.
    pub separate_libraries: bool,
    /// Whether they file the kernel under it.
    pub separate_kernel: bool,
}

impl Coded for Application {
    const KIND: u8 = 3;
    const NOUN: &str = "application";

    fn encode(&self, out: &mut Encoder) {
        out.bytes(bytes_of(&self.path)).u8(self.separate_libraries).u8(self.separate_kernel);
    }

    fn decode(body: &mut Decoder) -> Option<Self> {
        let path = name(body)?.into();
        Some(Self { path, separate_libraries: body.flag()?, separate_kernel: body.flag()? })
    }
}

/// A command's name, or a cgroup's path.
impl Coded for OsString {
    const KIND: u8 = 4;
    const NOUN: &str = "command or cgroup";

    fn encode(&self, out: &mut Encoder) {
        out.bytes(self.as_bytes());
    }

    fn decode(body: &mut Decoder) -> Option<Self> {
        name(body)
    }
}

impl Coded for Process {
    const KIND: u8 = 5;
    const NOUN: &str = "process";

    fn encode(&self, out: &mut Encoder) {
        out.bytes(self.boot).u32(self.pid).i64(self.start).u32(self.parent);
        out.u8(self.uid.is_some()).u32(self.uid.unwrap_or(0)).bytes(&self.user);
        out.bytes(bytes_of(&self.executable)).bytes(self.command.as_bytes());
        out.bytes(self.command_line.as_bytes()).bytes(self.link().map_or(&[][..], bytes_of));
    }

    fn decode(body: &mut Decoder) -> Option<Self> {
        let mut process = Self::default();
        (process.boot, process.pid) = (body.bytes()?.try_into().ok()?, body.u32()?);
        (process.start, process.parent) = (body.i64()?, body.u32()?);
        (process.uid, process.user) = (body.flag()?.then_some(body.u32()?), body.text()?);
        (process.executable, process.command) = (name(body)?.into(), name(body)?);
        process.command_line = name(body)?;
        process.set_link(Some(name(body)?.as_ref()));
        Some(process)
    }
}

/// The callers of a sample. Far fewer differ than whole stacks do, so the leaf stays outside.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Callers {
    /// How much of the stack they are.
    pub stack: Stack,
    /// The ID of each one's image, and its offset there, from the outermost inwards.
    pub frames: Vec<(u64, u64)>,
}

impl Coded for Callers {
    const KIND: u8 = 6;
    const NOUN: &str = "stack";

    /// A frame names its image by its number in the stack. The first frame in each also has the ID.
    fn encode(&self, out: &mut Encoder) {
        out.u8(self.stack as u8);
        let mut images = Vec::new();
        for &(image, offset) in &self.frames {
            if let Some(number) = images.iter().position(|&known| known == image) {
                out.short(number as u64);
            } else {
                out.short(images.len() as u64).u64(image);
                images.push(image);
            }
            out.short(offset);
        }
    }

    fn decode(body: &mut Decoder) -> Option<Self> {
        let (stack, mut images) = (Stack::from_code(body.u8()?.into())?, Vec::new());
        let frames = body.rest(|body| {
            let number = usize::try_from(body.short()?).ok()?;
            if number == images.len() {
                images.push(body.u64()?);
            }
            Some((*images.get(number)?, body.short()?))
        })?;
        Some(Self { stack, frames })
    }
}

impl Coded for SourceFrame {
    const KIND: u8 = 7;
    const NOUN: &str = "runtime's frame";

    fn encode(&self, out: &mut Encoder) {
        out.bytes(&self.runtime).bytes(&self.function).bytes(&self.file);
        out.u32(self.line).u32(self.start_line);
    }

    fn decode(body: &mut Decoder) -> Option<Self> {
        let mut frame = Self::default();
        (frame.runtime, frame.function, frame.file) = (body.text()?, body.text()?, body.text()?);
        (frame.line, frame.start_line) = (body.u32()?, body.u32()?);
        Some(frame)
    }

    /// Stacks know it by its offset, which is a hash already.
    fn id(&self, _: &[u8]) -> u64 {
        self.offset()
    }
}

impl Coded for Host {
    const KIND: u8 = 8;
    const NOUN: &str = "host";

    fn encode(&self, out: &mut Encoder) {
        out.bytes(&self.name).bytes(&self.kernel).bytes(&self.architecture).bytes(&self.cpu_type);
        out.bytes(&self.cpu_name).short(self.cpu_khz).u32(self.cpus);
    }

    fn decode(body: &mut Decoder) -> Option<Self> {
        Some(Self {
            name: body.text()?,
            kernel: body.text()?,
            architecture: body.text()?,
            cpu_type: body.text()?,
            cpu_name: body.text()?,
            cpu_khz: body.short()?,
            cpus: body.u32()?,
        })
    }
}

impl Coded for Labels {
    const KIND: u8 = 9;
    const NOUN: &str = "labels";

    fn encode(&self, out: &mut Encoder) {
        self.iter().for_each(|(key, value)| _ = out.bytes(key).bytes(value));
    }

    fn decode(body: &mut Decoder) -> Option<Self> {
        body.rest(|body| Some((body.text()?, body.text()?))).map(Self::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(harness::seeded(300))]

        #[test]
        fn a_stack_reads_back(frames in prop::collection::vec((0..4u64, any::<u64>()), 0..40)) {
            let (callers, mut body) = (Callers { stack: Stack::TooDeep, frames }, Encoder::default());
            callers.encode(&mut body);
            prop_assert_eq!(Callers::decode(&mut Decoder(&body.0)), Some(callers));
        }

        #[test]
        fn what_reads_as_an_entry_is_written_the_same_way_again(
            bytes in prop::collection::vec(prop_oneof![0..4u8, any::<u8>()], 0..80),
        ) {
            fn check<T: Coded + PartialEq + std::fmt::Debug>(bytes: &[u8]) {
                if let Some(entry) = T::decode(&mut Decoder(bytes)) {
                    let mut body = Encoder::default();
                    entry.encode(&mut body);
                    assert_eq!(T::decode(&mut Decoder(&body.0)), Some(entry));
                }
            }
            check::<ShippedEvent>(&bytes);
            check::<Image>(&bytes);
            check::<Application>(&bytes);
            check::<Process>(&bytes);
            check::<Callers>(&bytes);
            check::<SourceFrame>(&bytes);
            check::<Host>(&bytes);
            check::<Labels>(&bytes);
        }
    }
}
