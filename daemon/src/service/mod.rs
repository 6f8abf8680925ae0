//! Starting the daemon, and its loop over connections, signals and systemd's watchdog.

mod daemon;
mod socket;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use libcontrol::control::Request;
use libcontrol::settings::{Config, Settings, SettingsFile};
use libcontrol::wire::{self, FullRequest};
use libstore::SessionDir;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{self, Gid, Group};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;
use tokio::time::MissedTickBehavior;

use daemon::Daemon;
use librecord::{Log, Profiler};
use socket::Socket;

/// Freed memory is given back at the first check after this long.
const TRIM_INTERVAL: Duration = Duration::from_secs(9);

/// Sample all processes into a session directory. `opcontrol` or systemd starts this.
#[derive(Debug, clap::Parser)]
#[command(name = "oprofiled", version = libop::VERSION)]
pub struct Args {
    /// The settings file, read at the start and on SIGHUP [default: $OPROFILE_CONFIG, else
    /// /etc/oprofile/daemonrc.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where samples are kept, in place of the settings' directory
    #[arg(long, value_name = "DIR")]
    session_dir: Option<PathBuf>,
    /// Leave the terminal, close stderr once ready, and sample only when told to
    #[arg(long)]
    detach: bool,
    /// Also log each binary that has no symbols or unwind table
    #[arg(long)]
    verbose: bool,
    #[arg(long, hide = true)]
    serve_parser: bool,
}

/// Why the daemon could not start, or not do as it was asked.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each only passes on its cause")]
pub enum ServiceError {
    #[error(transparent)]
    Input(#[from] libop::InputError),
    #[error(transparent)]
    Events(#[from] libop::Faults),
    #[error(transparent)]
    Profiler(#[from] librecord::Error),
    #[error(transparent)]
    Store(#[from] libstore::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Runs the daemon until SIGTERM or SIGINT.
pub fn run(
    args: Args,
    _results: &mut dyn Write,
    _messages: &mut dyn Write,
) -> Result<(), ServiceError> {
    if args.serve_parser {
        return Ok(librecord::serve_parser()?);
    }
    libperf::heap::prefer_small();
    let file = args.config.clone().map_or_else(SettingsFile::chosen, SettingsFile::at);
    let directory = match &args.session_dir {
        Some(directory) => std::path::absolute(directory)?,
        None => file.load()?.session_dir,
    };
    let session = SessionDir::new(directory);
    if args.detach {
        libperf::descriptors::close_inherited();
        let _ = unistd::setsid();
    }
    std::env::set_current_dir("/")?;
    let group = join_group();
    let daemon = Arc::new(Daemon::new(session.clone(), open_when_free(&session)?, file.extras()));
    let echo: Box<dyn Write + Send> =
        if args.detach { Box::new(io::sink()) } else { Box::new(io::stderr()) };
    let log = Log::install(session.samples().join("oprofiled.log"), args.verbose, echo)?;
    // Users are sent to the log when the daemon fails, and a detached one has no stderr.
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    tracing::info!(
        "oprofiled {} started as process {}",
        env!("CARGO_PKG_VERSION"),
        std::process::id()
    );
    if let Some(note) = libop::Tables::missing_directory_note() {
        tracing::warn!("{note}");
    }

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(serve(&daemon, &file, group, args.detach));
    runtime.shutdown_background();
    match &outcome {
        Ok(()) => tracing::info!("stopped"),
        Err(error) => tracing::error!("{error}"),
    }
    log.settle();
    outcome
}

/// Makes every file that the daemon creates readable by the group `oprofile`, and by nobody else.
fn join_group() -> Option<Gid> {
    umask(Mode::from_bits_truncate(0o027));
    let group = Group::from_name("oprofile").ok()??.gid;
    unistd::setgid(group).ok().map(|()| group)
}

/// `opcontrol --reset` holds the lock for a moment, as does a daemon that is ending.
fn open_when_free(session: &SessionDir) -> Result<Profiler, librecord::Error> {
    let deadline = Instant::now() + Duration::from_secs(3);
    let has_daemon =
        || wire::through_directory(session.path(), |path| UnixStream::connect(path)).is_ok();
    loop {
        match Profiler::open(session.clone()) {
            Err(librecord::Error::Store(libstore::Error::Locked { .. }))
                if Instant::now() < deadline && !has_daemon() =>
            {
                thread::sleep(Duration::from_millis(20));
            }
            outcome => return outcome,
        }
    }
}

async fn serve(
    daemon: &Arc<Daemon>,
    file: &SettingsFile,
    group: Option<Gid>,
    is_detached: bool,
) -> Result<(), ServiceError> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    // With a handler, passing a limit on file size is an error from `write` and not the end.
    let _size_limit = signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?;
    let _beacon = UnixDatagram::bind_addr(&wire::beacon(&daemon.session)?);
    let mut socket = Socket::bind(daemon.session.path(), group)?;
    if is_detached {
        unistd::dup2_stderr(File::options().write(true).open("/dev/null")?)
            .map_err(io::Error::from)?;
    } else {
        apply(daemon, file, Request::Start, file.load_config()?)?;
    }
    notify(NotifyState::Ready);

    let mut checks = tokio::time::interval(Duration::from_secs(2));
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut trimmed_at = Instant::now();
    loop {
        tokio::select! {
            () = socket.accept(daemon) => {}
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hang_up.recv() => {
                let (daemon, file) = (daemon.clone(), file.clone());
                spawn_blocking(move || match reload(&daemon, &file) {
                    Ok(()) => tracing::info!("reloaded {}", file.path().display()),
                    Err(error) => tracing::error!("the settings stay as they were: {error}"),
                });
            }
            _ = checks.tick() => {
                if daemon.monitor.is_healthy() {
                    notify(NotifyState::Watchdog);
                }
                if !socket.is_in_place() {
                    restore(daemon, &mut socket, group)?;
                }
                if trimmed_at.elapsed() >= TRIM_INTERVAL {
                    libperf::heap::trim();
                    trimmed_at = Instant::now();
                }
            }
        }
    }
    notify(NotifyState::Stopping);
    drop((socket, _beacon));
    daemon.shut_down()
}

/// Goes on until the file stands still, so that what was read never undoes a later change.
fn reload(daemon: &Daemon, file: &SettingsFile) -> Result<(), ServiceError> {
    loop {
        let config = file.load_config()?;
        apply(daemon, file, Request::Configure, config.clone())?;
        file.await_change();
        if file.load_config()? == config {
            return Ok(());
        }
    }
}

fn apply(
    daemon: &Daemon,
    file: &SettingsFile,
    request: fn(Settings) -> Request,
    config: Config,
) -> Result<(), ServiceError> {
    config.note_on_runtimes().inspect(|note| tracing::warn!("{note}"));
    let request = FullRequest::new(request(config.settings), config.extras);
    daemon.handle(request).map(drop).map_err(|error| match error {
        ServiceError::Events(faults) => file.blame("events", faults).into(),
        other => other,
    })
}

/// Makes the session directory and the socket again. Fails only if another daemon took them over.
fn restore(
    daemon: &Daemon,
    socket: &mut Socket,
    group: Option<Gid>,
) -> Result<(), libstore::Error> {
    match daemon.monitor.restore_directory() {
        Err(taken @ libstore::Error::Locked { .. }) => return Err(taken),
        Err(_) => {}
        Ok(()) => {
            if let Ok(new) = Socket::bind(daemon.session.path(), group) {
                *socket = new;
                tracing::warn!("the session directory was removed, and has been made again");
            }
        }
    }
    Ok(())
}

fn notify(state: NotifyState<'_>) {
    // Without systemd there is nobody to tell.
    let _ = sd_notify::notify(false, &[state]);
}
