//! The builds of each runtime that are tested, and the programs that they run.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use harness::{Missing, program, run};

use crate::session::{Session, source};

pub(super) struct Build {
    pub(super) path: PathBuf,
    /// Python's minor version, and the others' major one.
    pub(super) version: u32,
}

fn builds(
    variable: &str,
    usual: &str,
    version_of: fn(&Path) -> Option<u32>,
    is_supported: fn(u32) -> bool,
) -> Result<Vec<Build>, Missing> {
    harness::root()?;
    let paths = match env::var_os(variable) {
        Some(list) => env::split_paths(&list).collect(),
        None => vec![program(usual)?],
    };
    let build = |path: PathBuf| match version_of(&path).filter(|&version| is_supported(version)) {
        Some(version) => Ok(Build { path, version }),
        None => Err(Missing::Prerequisite(format!("a supported version at {}", path.display()))),
    };
    paths.into_iter().map(build).collect()
}

fn printed_number(program: &Path, arguments: [&str; 2]) -> Option<u32> {
    run(Command::new(program).args(arguments)).stdout.trim().parse().ok()
}

fn on_x86() -> Result<(), Missing> {
    cfg!(target_arch = "x86_64").then_some(()).ok_or(Missing::Prerequisite("x86_64".into()))
}

fn with_bpf() -> Result<(), Missing> {
    let loaded = libperf::sampling::try_capturing();
    loaded.map(drop).map_err(|error| Missing::Prerequisite(error.to_string()))
}

pub(super) fn pythons() -> Result<Vec<Build>, Missing> {
    with_bpf()?;
    let minor =
        |path: &Path| printed_number(path, ["-c", "import sys; print(sys.version_info[1])"]);
    builds("OPROFILE_PYTHONS", "python3", minor, |minor| (8..=14).contains(&minor))
}

pub(super) fn nodes() -> Result<Vec<Build>, Missing> {
    on_x86().and_then(|()| with_bpf())?;
    let major = |path: &Path| printed_number(path, ["-p", "parseInt(process.versions.node)"]);
    builds("OPROFILE_NODES", "node", major, |major| (20..=26).contains(&major))
}

pub(super) fn javas() -> Result<Vec<Build>, Missing> {
    on_x86()?;
    let major = |path: &Path| {
        java_property(path, "specification.version")?.rsplit('.').next()?.parse().ok()
    };
    builds("OPROFILE_JAVAS", "java", major, |major| [8, 11, 17, 21, 25].contains(&major))
}

fn java_property(java: &Path, name: &str) -> Option<String> {
    let all = run(Command::new(java).args(["-XshowSettings:properties", "-version"])).stderr;
    let prefix = format!("java.{name} = ");
    all.lines().find_map(|line| line.trim().strip_prefix(&prefix)).map(Into::into)
}

impl Build {
    /// A session that has a copy of one of `programs/`, compiled if it is Java. The build's name is
    /// printed, to be shown if the test fails.
    pub(super) fn session_with(&self, program: &str) -> Session {
        println!("with {}", self.path.display());
        let (session, name) = (Session::new(), Path::new(program).file_name().unwrap());
        fs::copy(source(program), session.path(name)).unwrap();
        if program.ends_with(".java") {
            let mut javac = session.command(self.jdk().join("bin/javac"));
            run(javac.args(["-encoding", "UTF-8", "-d", "."]).arg(name)).success();
        }
        session
    }

    pub(super) fn jdk(&self) -> PathBuf {
        let home = java_property(&self.path, "home").unwrap();
        home.strip_suffix("/jre").unwrap_or(&home).into()
    }

    pub(super) fn program(&self) -> &str {
        self.path.to_str().unwrap()
    }
}

/// The frames of a folded stack, after its command.
pub(super) fn frames(stack: &str) -> impl Iterator<Item = &str> {
    stack.split_terminator(';').skip(1)
}

/// Its thread's name.
pub(super) fn command(stack: &str) -> &str {
    stack.split(';').next().unwrap()
}

/// Whether it has frames that begin with each of `parts`, in this order.
pub(super) fn passes(stack: &str, parts: &[&str]) -> bool {
    let mut frames = frames(stack);
    parts.iter().all(|part| frames.any(|frame| frame.starts_with(part)))
}

/// The line of a program's only one that holds `text`.
pub(super) fn line_of(program: &str, text: &str) -> usize {
    let all = fs::read_to_string(source(program)).unwrap();
    let found = Vec::from_iter((1..).zip(all.lines()).filter(|(_, line)| line.contains(text)));
    assert_eq!(found.len(), 1, "{text}: {found:?}");
    found[0].0
}
