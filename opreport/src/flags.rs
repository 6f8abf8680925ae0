//! The flags that every report tool takes.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::ArgAction;
use libcontrol::settings::SettingsFile;
use libimage::label;
use libop::printable;
use libprofile::select::{Selection, Specification};
use libprofile::source::{Fleet, Stores};
use libprofile::{Demangle, Error, Merge, Naming, Unnamed};
use libstore::SessionDir;

use crate::choices;
use crate::samples::{self, Samples};
use crate::wait_flags::WaitArgs;

const OPERF_SESSION: &str = "oprofile_data";

/// Where the samples and binaries are, and which samples are wanted.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Selection")]
pub(crate) struct SelectionArgs {
    /// Paths or globs of binaries, and TAG:LIST words: archive, session, session-exclude, image,
    /// lib-image, image-exclude, event, count, unit-mask, cpu, tgid, tid, app, comm, cgroup, unit,
    /// container, pod, host, pid, cmdline, user, wait, since, until; and fleet:URL, with
    /// label:KEY=VALUE and sample-hosts:N
    #[arg(value_name = "SPECIFICATION")]
    words: Vec<OsString>,
    /// The session directory [default: ./oprofile_data if it exists, else the daemon's]
    #[arg(long, value_name = "DIR")]
    session_dir: Option<PathBuf>,
    /// Leave out earlier samples: 15m, 03:10:05, "yesterday 22:00", "2026-12-25 03:10", RFC 3339,
    /// or from the session's ends, start+1.5s and end-200ms
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    since: Option<String>,
    /// Leave out later samples
    // The alias is an abbreviation that `--unnamed` would make ambiguous.
    #[arg(long, alias = "un", value_name = "TIME", allow_hyphen_values = true)]
    until: Option<String>,
    /// Leave out the library and kernel samples that were separated under an application
    #[arg(short = 'x', long)]
    pub(crate) exclude_dependent: bool,
    /// Also look for binaries and debug files among these files, and anywhere below these directories
    #[arg(short = 'p', long, value_name = "DIRS", value_delimiter = ',')]
    pub(crate) image_path: Vec<PathBuf>,
    /// Also look for them under this file system root
    #[arg(short = 'R', long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Leave out the notes, unless they explain a failure
    #[arg(short, long, help_heading = "Options")]
    pub(crate) quiet: bool,
    /// Say which stores are read; OProfile's topics are accepted
    #[arg(short = 'V', long, value_name = "TOPICS", num_args = 0..=1, default_missing_value = "all")]
    verbose: Option<String>,
    /// Print the version
    #[arg(short = 'v', long, action = ArgAction::Version, help_heading = "Options")]
    version: (),
    /// Print this help
    #[arg(short = '?', long, short_alias = 'h', alias = "usage", action = ArgAction::Help, help_heading = "Options")]
    help: (),
}

impl SelectionArgs {
    /// The specification, with the flags that narrow it.
    pub(crate) fn specification(&self, waits: WaitArgs) -> Result<Specification, Error> {
        let mut base = Selection::default();
        waits.apply(&mut base);
        base.since.clone_from(&self.since);
        base.until.clone_from(&self.until);
        base.exclude_dependent = self.exclude_dependent;
        Specification::parse(&self.words(), base)
    }

    pub(crate) fn words(&self) -> Vec<String> {
        self.words.iter().map(label).collect()
    }

    /// The flags that lead to the same samples and binaries.
    pub(crate) fn places(&self, selection: &Selection) -> Vec<OsString> {
        let session = || self.session_dir.clone().unwrap_or_else(usual_session_dir);
        let session = (selection.archives.is_empty() && selection.fleet().is_none()).then(session);
        let places = (session.iter().map(|path| ("--session-dir=", path)))
            .chain(self.image_path.iter().map(|path| ("--image-path=", path)))
            .chain(self.root.iter().map(|path| ("--root=", path)));
        places.map(|(flag, path)| OsString::from_iter([flag.as_ref(), path.as_os_str()])).collect()
    }

    /// Finds the stores or the fleet that `selection` names.
    pub(crate) fn source(
        &self,
        selection: &Selection,
        messages: &mut dyn Write,
    ) -> Result<Samples, Error> {
        let Some(named) = selection.fleet() else {
            return self.stores(selection, messages).map(Samples::Stores);
        };
        refuse_if(
            !(selection.archives.is_empty() && selection.sessions.is_empty()),
            "fleet: takes the place of archive: and session:; to compare, give each its own braces",
        )?;
        self.warn_of_missing_directories(messages)?;
        let tables = samples::connect(named)?;
        if self.verbose.is_some() {
            writeln!(messages, "Reading {}.", tables.url())?;
        }
        Ok(Samples::Fleet(Box::new(Fleet::new(tables, self.root.clone(), self.image_path.clone()))))
    }

    fn warn_of_missing_directories(&self, messages: &mut dyn Write) -> Result<(), Error> {
        let directories = self.image_path.iter().filter(|path| !path.is_file()).chain(&self.root);
        for directory in directories.filter(|path| !path.is_dir()) {
            writeln!(messages, "Warning: {} is not a directory.", shown(directory))?;
        }
        Ok(())
    }

    /// Finds the stores that `selection` names.
    pub(crate) fn stores(
        &self,
        selection: &Selection,
        messages: &mut dyn Write,
    ) -> Result<Stores, Error> {
        let session = SessionDir::new(self.session_dir.clone().unwrap_or_else(usual_session_dir));
        if self.session_dir.is_none() && selection.archives.is_empty() {
            writeln!(messages, "Using {}/ for samples directory.", shown(&session.samples()))?;
        }
        if let Some(directory) = self.session_dir.as_ref().filter(|_| selection.archives.is_empty())
            && selection.sessions.is_empty()
            && let Some(word) = Stores::word_for(directory)
        {
            let directory = shown(directory);
            return Err(Error::Usage(format!("{directory} is no session directory; give {word}")));
        }
        self.warn_of_missing_directories(messages)?;
        let mut stores = Stores::find(&session, selection)?;
        stores.search(self.root.clone(), self.image_path.clone());
        for store in stores.paths().iter().filter(|_| self.verbose.is_some()) {
            writeln!(messages, "Reading {}.", shown(store))?;
        }
        Ok(stores)
    }
}

fn shown(path: &Path) -> String {
    printable(&label(path)).into()
}

/// operf's directory if there is one here, else the daemon's.
fn usual_session_dir() -> PathBuf {
    let local = std::path::absolute(OPERF_SESSION).ok().filter(|path| path.is_dir());
    let configured = || SettingsFile::chosen().session_dir();
    local.or_else(configured).unwrap_or_else(|| SessionDir::DEFAULT.into())
}

/// How functions are named, chosen and summed, for the tools that list them.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Symbols")]
pub(crate) struct NamingArgs {
    /// Only these symbols, by exact name
    // The alias is an abbreviation that `--interactive` would make ambiguous.
    #[arg(short, long, alias = "in", value_name = "NAMES")]
    include_symbols: Vec<String>,
    /// All but these symbols
    #[arg(short, long, value_name = "NAMES")]
    exclude_symbols: Vec<String>,
    /// How to show mangled names
    #[arg(short = 'D', long, value_parser = choices::demangle(), default_value = "normal", value_name = "STYLE")]
    demangle: Demangle,
    /// How to show code without symbols [default: images; in HTML, functions]
    #[arg(long, value_parser = choices::unnamed(), value_name = "UNIT")]
    unnamed: Option<Unnamed>,
    /// Sum what was separated
    #[arg(short, long, value_parser = choices::merge(), value_name = "LIST", value_delimiter = ',')]
    merge: Vec<Merge>,
}

impl NamingArgs {
    pub(crate) fn naming(&self) -> Naming {
        let mut naming = Naming::default();
        naming.include_symbols.clone_from(&self.include_symbols);
        naming.exclude_symbols.clone_from(&self.exclude_symbols);
        naming.demangle = self.demangle;
        naming.merge.clone_from(&self.merge);
        if let Some(unnamed) = self.unnamed {
            naming.set_unnamed(unnamed);
        }
        naming
    }
}

/// Refuses flags that do not go together.
pub(crate) fn refuse_if(conflict: bool, why: &str) -> Result<(), Error> {
    if conflict { Err(Error::Usage(why.into())) } else { Ok(()) }
}

/// Writes the file that a flag names.
pub(crate) fn write_file(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    std::fs::write(path, bytes).map_err(|source| Error::File { path: path.into(), source })
}

/// Reads a threshold, for clap.
pub(crate) fn percentage(text: &str) -> Result<f64, String> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|share| (0.0..=100.0).contains(share)).ok_or("it must be from 0 to 100".into())
}
