//! When rounds are made: once, or every minute until a signal comes.

use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use libstore::{Follower, SECOND, Time, time_of_day};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::config::Config;
use crate::shipper::{Reach, Shipper, say};
use crate::{Error, backoff, cursor};

/// `--once` gives up after so many failures without an upload between them.
const MOST_FAILURES: u32 = 3;
/// The seconds of a minute from which each host draws its own. The daemon has written the minute
/// before by then.
const TURNS: std::ops::Range<Time> = 8 * SECOND..55 * SECOND;

pub(crate) fn run_once(
    config: &Config,
    out: &mut dyn Write,
    messages: &mut dyn Write,
) -> Result<(), Error> {
    if let Err(libstore::Error::NoStore(store)) =
        Follower::new(&config.session.current()).next(None)
    {
        return Err(Error::Usage(format!(
            "{} holds no samples; record some with `opcontrol --start`, or name another place with \
             --session-dir, such as operf's oprofile_data",
            store.display()
        )));
    }
    let mut service = Service::new(config, config.metrics_file.clone(), messages)?;
    while let Err(error) = service.attempt(Reach::Everything, messages) {
        let failures = service.shipper.metrics.failures_in_a_row;
        if !error.is_passing() || failures >= MOST_FAILURES {
            return Err(error);
        }
        thread::sleep(backoff::after(failures));
    }
    let Shipper { metrics, url, .. } = service.shipper;
    match metrics.uploads {
        0 if metrics.left_out > 0 => {}
        0 => writeln!(out, "Nothing was left to ship to {url}.")?,
        _ => {
            writeln!(out, "Shipped {} samples in {} rows to {url}.", metrics.samples, metrics.rows)?
        }
    }
    match metrics.left_out {
        0 => Ok(()),
        batches => Err(Error::LeftOut { batches }),
    }
}

pub(crate) fn run(config: &Config, messages: &mut dyn Write) -> Result<(), Error> {
    let (is_stopping, signals) = listen_for_signals()?;
    let usual_file = config.state_dir()?.join("opship.prom");
    let mut service =
        Service::new(config, config.metrics_file.clone().or(Some(usual_file)), messages)?;
    let (turn, mut last_said) = (fastrand::i64(TURNS), String::new());
    while !is_stopping.load(Ordering::Relaxed) {
        service.note_labels(config, messages);
        let (news, pause) = match service.attempt(Reach::FullMinutes(&is_stopping), messages) {
            Ok(()) => (format!("Shipping to {}.", service.shipper.url), until(turn)),
            Err(error) => {
                let pause = backoff::after(service.shipper.metrics.failures_in_a_row);
                (format!("Shipping will be tried again: {error}"), pause)
            }
        };
        if news != last_said {
            // A log that is gone must not stop the shipping.
            let _ = say(messages, &news);
            last_said = news;
        }
        let _ = signals.recv_timeout(pause);
    }
    service.note_labels(config, messages);
    // The machine may be about to go for good. A backlog would only hold its shutdown up.
    let metrics = &service.shipper.metrics;
    let has_backlog =
        metrics.waiting_since.is_some_and(|since| time_of_day() - since > 180 * SECOND);
    if metrics.failures_in_a_row == 0
        && !has_backlog
        && let Err(error) = service.attempt(Reach::Everything, messages)
    {
        say(messages, &format!("The last samples wait for the next start: {error}"))?;
    }
    Ok(())
}

/// The time to the next of these nanoseconds into a minute.
fn until(turn: Time) -> Duration {
    Duration::from_nanos((turn - time_of_day()).rem_euclid(60 * SECOND).cast_unsigned())
}

/// The first signal sets the flag and wakes the receiver. A second one ends the process.
fn listen_for_signals() -> Result<(Arc<AtomicBool>, mpsc::Receiver<()>), Error> {
    let (is_stopping, (sender, receiver)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, is_stopping.clone())?;
        signal_hook::flag::register(signal, is_stopping.clone())?;
    }
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    thread::spawn(move || signals.forever().try_for_each(|_| sender.send(())));
    Ok((is_stopping, receiver))
}

struct Service<'a> {
    shipper: Shipper<'a>,
    metrics_file: Option<PathBuf>,
    /// Whether it has said that one of its files cannot be written.
    has_complained: bool,
}

impl<'a> Service<'a> {
    fn new(
        config: &'a Config,
        metrics_file: Option<PathBuf>,
        messages: &mut dyn Write,
    ) -> Result<Self, Error> {
        Ok(Self { shipper: Shipper::new(config, messages)?, metrics_file, has_complained: false })
    }

    /// Makes a round, and counts it.
    fn attempt(&mut self, reach: Reach, messages: &mut dyn Write) -> Result<(), Error> {
        let uploads = self.shipper.metrics.uploads;
        let outcome = self.shipper.round(reach, messages);
        let metrics = &mut self.shipper.metrics;
        if outcome.is_ok() || metrics.uploads > uploads {
            metrics.failures_in_a_row = 0;
        }
        if outcome.is_ok() {
            metrics.last_success = Some(time_of_day());
        } else {
            metrics.errors += 1;
            metrics.failures_in_a_row = metrics.failures_in_a_row.saturating_add(1);
        }
        if let Some(path) = &self.metrics_file
            && let Err(cause) = cursor::replace(path, metrics.text(time_of_day()).as_bytes())
        {
            self.complain(
                &format!("Cannot write the metrics to {}: {cause}", path.display()),
                messages,
            );
        }
        outcome
    }

    fn note_labels(&mut self, config: &Config, messages: &mut dyn Write) {
        self.shipper.cursor.state.note_labels(&config.labels, time_of_day());
        if let Err(error) = self.shipper.cursor.save() {
            self.complain(&error.to_string(), messages);
        }
    }

    fn complain(&mut self, complaint: &str, messages: &mut dyn Write) {
        if !std::mem::replace(&mut self.has_complained, true) {
            let _ = say(messages, complaint);
        }
    }
}
