//! Debian's PostgreSQL, on loopback and in a folder of its own.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::{Missing, run, wait_until};

const NOBODY: u32 = 65534;

/// A server that ends when this is dropped.
pub struct Postgres {
    programs: PathBuf,
    port: u16,
    server: Child,
}

impl Postgres {
    /// Makes `directory`, and returns once the server answers. It refuses to run as root.
    pub fn start(directory: &Path) -> Result<Self, Missing> {
        crate::root()?;
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let programs =
            versions.map(|it| it.path().join("bin")).filter(|it| it.join("initdb").exists());
        let programs = programs.max().ok_or(Missing::Prerequisite("Debian's postgresql".into()))?;
        fs::create_dir(directory).expect("the folder can be made");
        std::os::unix::fs::chown(directory, Some(NOBODY), None).expect("root can give it away");
        let as_nobody = |name: &str| {
            let mut command = Command::new(programs.join(name));
            command.uid(NOBODY).gid(NOBODY).current_dir(directory).args(["-D", "."]);
            command
        };
        run(as_nobody("initdb").args(["--no-sync", "--auth=trust", "--username=test"])).success();

        let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|it| it.local_addr());
        let port = free.expect("loopback has a free port").port();
        let mut server = as_nobody("postgres");
        server.args(["-h", "127.0.0.1", "-k", "", "-p", &port.to_string()]).stderr(Stdio::null());
        let postgres = Self { server: server.spawn().expect("the server starts"), programs, port };
        wait_until("PostgreSQL answers", || {
            run(&mut postgres.client("pg_isready")).status == Some(0)
        });
        Ok(postgres)
    }

    /// One of its clients, such as `psql`, which knows where it is.
    pub fn client(&self, name: &str) -> Command {
        let mut command = Command::new(self.programs.join(name));
        command.envs([("PGHOST", "127.0.0.1"), ("PGUSER", "test"), ("PGDATABASE", "postgres")]);
        command.env("PGPORT", self.port.to_string());
        command
    }

    /// The ID of the process that starts all others.
    pub fn pid(&self) -> u32 {
        self.server.id()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = kill(Pid::from_raw(self.pid() as i32), Signal::SIGQUIT);
        let _ = self.server.wait();
    }
}
