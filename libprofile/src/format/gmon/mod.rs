//! The samples of one binary and one event, for gprof.

mod records;

use std::io::Write;

use super::one_binary::only_image;
use crate::Error;
use crate::model::{Frames, Grain, Merge, Naming, Profile, Query};
use crate::select::Selection;
use crate::view::{Order, Table};

/// Makes a `gmon.out`.
#[derive(Clone, Debug)]
pub struct GprofExport {
    threshold: f64,
}

impl GprofExport {
    /// One that leaves out the symbols below `threshold` percent.
    pub fn new(threshold: f64) -> Self {
        Self { threshold }
    }

    /// What must be loaded for it. gprof has no columns for CPUs or threads.
    pub fn query(&self, selection: &Selection) -> Result<Query, Error> {
        let selection = &mut selection.clone();
        selection.wants_one_binary = true;
        let naming = Naming { merge: vec![Merge::Cpu, Merge::Tgid], ..Naming::default() };
        Ok(Query {
            stacks: true,
            frames: Some(Frames::Native),
            addresses: true,
            naming,
            ..Query::new(selection, Grain::Address)?
        })
    }

    /// The file's bytes. Notes go to `messages`.
    pub fn encode(&self, mut profile: Profile, messages: &mut dyn Write) -> Result<Vec<u8>, Error> {
        profile
            .describe_missing_hosts()
            .iter()
            .try_for_each(|line| writeln!(messages, "{line}"))?;
        let image = only_image(&profile, "gprof shows", messages)?;
        let events: Vec<_> = profile
            .sampled_events()
            .map(|event| format!("event:{}", profile[event].name))
            .collect();
        if events.len() > 1 {
            return Err(Error::Usage(format!(
                "gprof shows one event; add {}",
                events.join(" or ")
            )));
        }
        profile.retain_functions(|function| function.image == image);
        let mut table = Table::of_code(&profile)?;
        table.arrange(&Order::default(), self.threshold);

        let binary = profile.files.local_binary(&profile[image].stored);
        let pointer_size =
            binary.and_then(|binary| libimage::pointer_size(&binary.file).ok()).unwrap_or(8);
        let too_many =
            || Error::Usage("there are more samples than gmon.out can hold; add --since".into());
        records::encode(&profile, image, &table.rows, pointer_size).ok_or_else(too_many)
    }
}
