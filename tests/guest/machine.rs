//! Booting the guest, and collecting what a scenario left.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use harness::{Missing, Outcome, run};
use serde_json::Value;
use tempfile::TempDir;

const MACHINE: &str = "-M virt -accel tcg -cpu cortex-a57 -m 1024 -nic none -display none \
                       -monitor none -serial stdio -no-reboot";
const SECONDS_ALLOWED: &str = "400";

pub(crate) enum Init {
    /// The scenario is the first process, and time is counted in instructions. There is one CPU,
    /// since QEMU would count the instructions of each CPU on both.
    Bare,
    /// The scenario is a service, there are two CPUs, and time is real.
    Systemd,
}

pub(crate) struct Results(TempDir);

/// Runs `scenarios/NAME.sh` in a fresh machine.
pub(crate) fn boot(scenario: &str, init: Init) -> Result<Results, Missing> {
    let guest = std::env::var_os("OPROFILE_GUEST").map(PathBuf::from);
    let guest =
        guest.ok_or(Missing::Prerequisite("the machine that scripts/guest builds".into()))?;
    let (system, processors, first_process) = match init {
        Init::Bare => (None, "-smp 1 -icount shift=3,sleep=off", "/scenarios/init"),
        Init::Systemd => {
            (Some("systemd.cpio"), "-smp 2", "/lib/systemd/systemd systemd.unit=scenario.service")
        }
    };
    let results = Results(TempDir::new().unwrap());
    let mut initrd = File::create(results.path("initrd")).unwrap();
    for layer in system.into_iter().chain(["base.cpio", "tools.cpio"]) {
        io::copy(&mut File::open(guest.join(layer)).unwrap(), &mut initrd).unwrap();
    }
    let mut qemu = Command::new("timeout");
    qemu.args([SECONDS_ALLOWED, "qemu-system-aarch64"]).stdin(Stdio::null());
    qemu.args(MACHINE.split_whitespace().chain(processors.split_whitespace()));
    qemu.arg("-kernel").arg(guest.join("vmlinuz")).arg("-initrd").arg(results.path("initrd"));
    qemu.arg("-append")
        .arg(format!("console=ttyAMA0 quiet panic=-1 scenario={scenario} rdinit={first_process}"));

    // QEMU exits 0 whatever happened inside.
    let Outcome { stdout, stderr, .. } = run(&mut qemu);
    let console = stdout.replace('\r', "");
    let parts =
        console.split_once("BEGIN RESULTS").and_then(|(_, rest)| rest.split_once("END RESULTS"));
    let (encoded, _) =
        parts.unwrap_or_else(|| panic!("the scenario did not finish:\n{console}{stderr}"));
    fs::write(results.path("results.base64"), encoded).unwrap();
    run(Command::new("sh")
        .args(["-c", "base64 -d results.base64 | tar -xmz"])
        .current_dir(results.path("")))
    .success();
    Ok(results)
}

impl Results {
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn step(&self, name: &str) -> Outcome {
        let read = |part| fs::read_to_string(self.path(&format!("{name}.{part}"))).unwrap();
        Outcome {
            status: read("status").trim().parse().ok(),
            stdout: read("stdout"),
            stderr: read("stderr"),
        }
    }

    #[track_caller]
    pub(crate) fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.step(name).success().stdout).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_says(&self, name: &str, text: &str) {
        let Outcome { stdout, stderr, .. } = self.step(name).success();
        assert!(
            stdout.contains(text) || stderr.contains(text),
            "no {text:?} in {name}:\n{stderr}{stdout}"
        );
    }
}
