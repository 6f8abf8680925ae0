//! The command line.

use std::path::PathBuf;

use clap::{ArgGroup, Parser};
use libcontrol::settings::Age;

/// Ship this host's samples to ClickHouse, where `opreport fleet:URL` reads those of all hosts
#[derive(Clone, Debug, Parser)]
#[command(name = "opship", version = libop::VERSION, after_help = AFTER_HELP)]
#[command(args_override_self = true)]
#[command(group(ArgGroup::new("upkeep").args(["init", "maintain", "has_url"]).conflicts_with_all(["once", "again", "otlp"])))]
pub struct Args {
    /// ClickHouse's HTTP port; for a cluster, a comma list of its servers
    // Not parsed here, since a refusal would repeat any password in it.
    #[arg(long, value_name = "URL")]
    pub(crate) to: Option<String>,
    /// Send OpenTelemetry profiles to this collector instead
    #[arg(long, value_name = "URL", conflicts_with = "to")]
    pub(crate) otlp: Option<String>,
    /// A file with one line, USER:PASSWORD or Bearer TOKEN
    #[arg(long, value_name = "FILE")]
    pub(crate) credentials_file: Option<PathBuf>,
    /// Trust only these certificates, in PEM form
    #[arg(long, value_name = "FILE")]
    pub(crate) ca_file: Option<PathBuf>,
    /// Give a request up when the server is silent for this long [default: 60s; 1h for --maintain]
    #[arg(long, value_name = "TIME")]
    pub(crate) timeout: Option<Age>,

    /// Ship what there is, and exit
    #[arg(long, help_heading = "Shipping")]
    pub(crate) once: bool,
    /// The same with all that was shipped before, which still counts once
    #[arg(long, help_heading = "Shipping")]
    pub(crate) again: bool,
    /// The session directory [default: the daemon's]
    #[arg(long, value_name = "DIR", help_heading = "Shipping")]
    pub(crate) session_dir: Option<PathBuf>,
    /// The name that reports give this host [default: the one that it recorded]
    #[arg(long, value_name = "NAME", help_heading = "Shipping")]
    pub(crate) host: Option<String>,
    /// Say this of the samples, as in service=shop; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", help_heading = "Shipping")]
    pub(crate) labels: Vec<String>,
    /// Thin a minute's samples to about so many rows, and likewise its waits [default: 500]
    #[arg(long, value_name = "ROWS", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Shipping")]
    pub(crate) rows_per_minute: Option<u32>,
    /// Thin nothing
    #[arg(long, conflicts_with = "rows_per_minute", help_heading = "Shipping")]
    pub(crate) all_samples: bool,
    /// Send the arguments of processes too, which can hold secrets
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = "Shipping")]
    pub(crate) command_lines: Option<bool>,
    /// Where the cursor is kept [default: the service's own, else ~/.local/state/opship]
    #[arg(long, value_name = "DIR", help_heading = "Shipping")]
    pub(crate) state_dir: Option<PathBuf>,
    /// Write lag and errors here for Prometheus [default: opship.prom in the state directory]
    #[arg(long, value_name = "FILE", help_heading = "Shipping")]
    pub(crate) metrics_file: Option<PathBuf>,
    /// Exit 1 if the settings name no server; the service starts only otherwise
    #[arg(long, help_heading = "Shipping")]
    pub(crate) has_url: bool,

    /// Make the tables on each of the servers, or change their retention
    #[arg(long, help_heading = "The server's tables")]
    pub(crate) init: bool,
    /// The cluster that the servers form, by its name in their remote_servers
    #[arg(long, value_name = "NAME", requires = "init", help_heading = "The server's tables")]
    pub(crate) cluster: Option<String>,
    /// For how long samples are kept, or none for ever [default: 30d]
    #[arg(long, value_name = "TIME", requires = "init", help_heading = "The server's tables")]
    pub(crate) retention: Option<Age>,
    /// Roll samples up, and remove those past the retention; run it every ten minutes
    #[arg(long, help_heading = "The server's tables")]
    pub(crate) maintain: bool,
}

const AFTER_HELP: &str = "Flags take the place of the keys in /etc/oprofile/fleet.toml, or in the \
fleet.toml beside $OPROFILE_CONFIG. Credentials may also be in OPROFILE_FLEET_USER and \
OPROFILE_FLEET_PASSWORD, or in OPROFILE_FLEET_TOKEN.

Examples:
  opship --init --to=http://db:8123                       make the tables
  opship --once --to=http://db:8123 --label=service=shop  ship what this host has
  opreport -l fleet:http://db:8123                        the hottest functions of all hosts";
