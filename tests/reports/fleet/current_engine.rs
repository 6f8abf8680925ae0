//! The same SQL on the current engine, which PyPI has as `chdb-core`.

use std::net::{Ipv4Addr, TcpStream};
use std::process::{Child, Command};

use harness::{free_port, need, run, wait_until};

use super::equality::{Twins, VIEWS, mixed_hosts};
use super::{host, this_hour};
use crate::exports::reader;
use crate::replay::Session;

struct Engine(Child);

impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn it_ships_reports_rolls_up_and_expires() {
    let python = need!(reader("bin/python3"));
    let (folder, port) = (Session::new(), free_port());
    let front = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reports/fleet/current_engine.py");
    let mut command = Command::new(python);
    let _engine =
        Engine(command.arg(front).arg(folder.path()).arg(port.to_string()).spawn().unwrap());
    wait_until("the engine answers", || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok());
    let url = format!("http://127.0.0.1:{port}");
    let upkeep = |flags| run(&mut folder.opship(&url, flags)).success().stdout;

    upkeep("--init --retention=none");
    let hosts = mixed_hosts();
    let twins = Twins::of(&hosts, std::slice::from_ref(&url));
    hosts[0].ship_whole(&url, "--again");
    assert!(upkeep("--maintain").starts_with("Roll-ups made: 2."));
    assert_eq!(twins.assert_views_equal(), VIEWS.len() - 2);

    host("new", this_hour()..this_hour() + 20).ship(&url, "");
    upkeep("--init --retention=2d");
    assert!(upkeep("--maintain").contains("Days removed: 1."));
    assert_eq!(folder.by_host(&url, ""), "new=2000");
}
