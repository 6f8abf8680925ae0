//! The debug package of a binary, as far as this machine's package manager tells.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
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
    let format = "--showformat=${Package} ${source:Package} ${Version}";
    let owner = dpkg_owner(path)?;
    let answer = output(Command::new("dpkg-query").args(["--show", format, "--", &owner]))?;
    let &[package, source, version] = &answer.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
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

/// `dpkg-query --search` would load every list in full, which takes longer than most reports.
fn dpkg_owner(path: &Path) -> Option<String> {
    let database = std::env::var_os("DPKG_ADMINDIR").unwrap_or_else(|| "/var/lib/dpkg".into());
    let path = path.as_os_str().as_bytes();
    // A package may list under `/lib` what a link leads to under `/usr/lib`.
    let spellings = [path, path.strip_prefix(b"/usr").unwrap_or(path)];
    let lines = spellings.map(|path| [b"\n", path, b"\n"].concat());
    fs::read_dir(Path::new(&database).join("info")).ok()?.flatten().find_map(|entry| {
        let package = entry.file_name().to_str()?.strip_suffix(".list")?.to_owned();
        let list = fs::read(entry.path()).ok()?;
        lines.iter().any(|line| memchr::memmem::find(&list, line).is_some()).then_some(package)
    })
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
