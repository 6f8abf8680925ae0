//! The debug package of a binary, as far as this machine's package manager tells.

use std::fs::{self, DirEntry};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use libimage::debug::Finder;

use super::ImageFiles;

/// What to install, in words that follow "install".
pub(super) fn debug_package(image: &libstore::Image) -> Option<String> {
    let identity = ImageFiles::identity(image)?;
    // After an upgrade, or with another machine's samples, the package here is of another build.
    let installed = Finder::new(Vec::new(), Vec::new(), None).binary(&identity, &image.paths)?;
    let path = &installed.path;
    from_dpkg(path).or_else(|| from_rpm(path))
}

fn from_dpkg(path: &Path) -> Option<String> {
    let database = std::env::var_os("DPKG_ADMINDIR").unwrap_or_else(|| "/var/lib/dpkg".into());
    let owner = dpkg_owner(database.as_ref(), path)?;
    let status = fs::read_to_string(Path::new(&database).join("status")).ok()?;
    let (package, architecture) = owner.split_once(':').unwrap_or((&owner, ""));
    let first_line = format!("Package: {package}\n");
    let starts = memchr::memmem::find_iter(status.as_bytes(), &first_line);
    let entry = starts.filter_map(|start| status[start..].split("\n\n").next()).find(|entry| {
        architecture.is_empty() || field(entry, "Architecture") == Some(architecture)
    })?;
    let source =
        field(entry, "Source").and_then(|source| source.split(' ').next()).unwrap_or(package);
    let version = field(entry, "Version")?;
    let has_version = |stem| {
        let rest = source.strip_prefix(stem);
        rest.is_some_and(|rest: &str| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    // A few sources make a debug package of their own, in place of the automatic ones.
    Some(match package {
        "libc6" => format!("{package}-dbg={version}"),
        _ if has_version("python3.") || has_version("openjdk-") => {
            format!("{source}-dbg={version}")
        }
        _ => {
            format!("{package}-dbgsym={version} from the distribution's archive of debug packages")
        }
    })
}

fn field<'a>(entry: &'a str, name: &str) -> Option<&'a str> {
    entry.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

/// `dpkg-query` would load the whole database, which takes longer than most reports.
fn dpkg_owner(database: &Path, path: &Path) -> Option<String> {
    let built = fs::metadata(path).ok()?.modified().ok()?;
    let info = database.join("info");
    let with_suffix = |suffix: &'static [u8]| {
        let entries = fs::read_dir(&info).into_iter().flatten().flatten();
        entries.filter(move |entry| entry.file_name().as_bytes().ends_with(suffix))
    };
    // A package's files mostly have the time of its checksums, so that list is read first.
    let is_as_old = |entry: &DirEntry| {
        entry.metadata().and_then(|it| it.modified()).is_ok_and(|time| time == built)
    };
    let likely = with_suffix(b".md5sums").filter(is_as_old);
    let mut lists =
        likely.chain(with_suffix(b".list")).map(|entry| entry.path().with_extension("list"));

    let path = path.as_os_str().as_bytes();
    // A package may list under `/lib` what a link leads to under `/usr/lib`.
    let spellings = [path, path.strip_prefix(b"/usr").unwrap_or(path)];
    let lines = spellings.map(|path| [b"\n", path, b"\n"].concat());
    let lists_it = |list: &PathBuf| {
        let holds =
            |list: Vec<u8>| lines.iter().any(|line| memchr::memmem::find(&list, line).is_some());
        fs::read(list).is_ok_and(holds)
    };
    Some(lists.find(lists_it)?.file_stem()?.to_str()?.into())
}

fn from_rpm(path: &Path) -> Option<String> {
    // A query would create the database that is missing.
    let database = output(Command::new("rpm").args(["--eval", "%{_dbpath}"]))?;
    fs::read_dir(database).ok()?.next()?.ok()?;
    let format = "%{NAME}-debuginfo-%{VERSION}-%{RELEASE}.%{ARCH}\n";
    output(Command::new("rpm").args(["--query", "--queryformat", format, "--file"]).arg(path))
}

/// The first line from a command that succeeds.
fn output(command: &mut Command) -> Option<String> {
    let output = command.stdin(Stdio::null()).output().ok().filter(|it| it.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.lines().next()?.into())
}
