//! The systemd service: installing it without a package, and going through it once it is there.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use libcontrol::settings::{Settings, SettingsFile};

use super::Error;
use super::daemon::{Daemon, program};

pub(super) const UNIT: &str = "oprofiled.service";
const UNIT_FILE: &str = "/etc/systemd/system/oprofiled.service";
const USERS_FILE: &str = "/etc/sysusers.d/oprofile.conf";
const DIRECTORIES_FILE: &str = "/etc/tmpfiles.d/oprofile.conf";
/// The service runs a copy, so that whoever can write to the original does not become root.
const PROGRAM: &str = "/usr/local/libexec/oprofiled";
const PACKAGED_UNITS: [&str; 2] =
    ["/lib/systemd/system/oprofiled.service", "/usr/lib/systemd/system/oprofiled.service"];

fn has_systemd() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

/// Whether the unit is installed, and systemd there to run it.
pub(super) fn is_available() -> bool {
    has_systemd() && PACKAGED_UNITS.iter().chain(&[UNIT_FILE]).any(|unit| Path::new(unit).is_file())
}

pub(super) fn systemctl(arguments: &[&str]) -> Result<(), Error> {
    run("systemctl", arguments)
}

fn run(program: &str, arguments: &[&str]) -> Result<(), Error> {
    let output = Command::new(program).args(arguments).output();
    let output = output.map_err(|cause| Error::CannotRun { program: program.into(), cause })?;
    let complaint = String::from_utf8_lossy(&output.stderr).trim().into();
    let command = format!("{program} {}", arguments.join(" "));
    if output.status.success() { Ok(()) } else { Err(Error::Command { command, complaint }) }
}

/// Starts the unit. If that fails, the daemon's own last words give the cause.
pub(super) fn start(daemon: &Daemon<'_>) -> Result<(), Error> {
    let log =
        || fs::read_to_string(daemon.session.samples().join("oprofiled.log")).unwrap_or_default();
    let before = log();
    systemctl(&["start", UNIT]).map_err(|failure| {
        let after = log();
        let cause = after.strip_prefix(&before).and_then(|news| news.rsplit_once(" ERROR "));
        cause.map_or(failure, |(_, cause)| {
            Error::NotStarted(cause.lines().next().unwrap_or_default().into())
        })
    })
}

/// `daemon` is that of the default session directory.
pub(super) fn install(daemon: &Daemon<'_>, out: &mut dyn Write) -> Result<(), Error> {
    if PACKAGED_UNITS.iter().any(|unit| Path::new(unit).is_file()) {
        return Err(Error::Usage(
            "a package has installed the service already; use `opcontrol --start`",
        ));
    }
    let original = program();
    let executable =
        fs::read(&original).map_err(|cause| Error::CannotRun { program: original, cause })?;
    let unit =
        include_str!("../../../systemd/oprofiled.service").replace("/usr/bin/oprofiled", PROGRAM);
    put(PROGRAM, &executable, 0o755, out)?;
    put(UNIT_FILE, unit.as_bytes(), 0o644, out)?;
    put(USERS_FILE, include_bytes!("../../../systemd/sysusers.conf"), 0o644, out)?;
    put(DIRECTORIES_FILE, include_bytes!("../../../systemd/tmpfiles.conf"), 0o644, out)?;
    let _turn = daemon.file.lock();
    if !daemon.file.path().exists() {
        // An old `daemonrc` would be hidden by the new file, so its settings are carried over.
        let mut settings = daemon.file.load()?;
        put(SettingsFile::DEFAULT, include_bytes!("../../../systemd/daemonrc.toml"), 0o644, out)?;
        let shipped = daemon.file.load()?;
        if settings == Settings::default() {
            settings = shipped;
        } else if settings.events.is_empty() {
            settings.events = shipped.events;
        }
        daemon.file.draft(&settings)?.commit()?;
    }
    if !has_systemd() {
        return Ok(writeln!(
            out,
            "systemd is not running; once it is, `opcontrol --install-service` adds the group and \
             starts the service."
        )?);
    }
    run("systemd-sysusers", &[USERS_FILE])?;
    run("systemd-tmpfiles", &["--create", DIRECTORIES_FILE])?;
    systemctl(&["daemon-reload"])?;
    daemon.pid()?.map(|pid| daemon.end(pid)).transpose()?;
    systemctl(&["enable", UNIT])?;
    start(daemon)?;
    Ok(writeln!(out, "Profiler running. Members of the group oprofile can use opreport.")?)
}

pub(super) fn uninstall(out: &mut dyn Write) -> Result<(), Error> {
    if !Path::new(UNIT_FILE).exists() {
        return Ok(writeln!(out, "No service was installed by opcontrol.")?);
    }
    if has_systemd() {
        systemctl(&["disable", "--now", UNIT])?;
    }
    for path in [UNIT_FILE, USERS_FILE, DIRECTORIES_FILE, PROGRAM] {
        match fs::remove_file(path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                return Err(Error::Install { path, cause });
            }
            _ => writeln!(out, "Removed {path}")?,
        }
    }
    if has_systemd() {
        systemctl(&["daemon-reload"])?;
    }
    Ok(writeln!(out, "The samples, the settings and the group oprofile remain.")?)
}

/// Replaces the file in one step, which also works for a program that is running.
fn put(path: &'static str, content: &[u8], mode: u32, out: &mut dyn Write) -> Result<(), Error> {
    let write = || -> io::Result<()> {
        let draft = format!("{path}.new");
        Path::new(path).parent().map(fs::create_dir_all).transpose()?;
        fs::write(&draft, content)?;
        fs::set_permissions(&draft, Permissions::from_mode(mode))?;
        fs::rename(draft, path)
    };
    write().map_err(|cause| Error::Install { path, cause })?;
    Ok(writeln!(out, "Wrote {path}")?)
}
