//! A row lock in a real database, which waits for it in `epoll_wait` as it does for its clients.

use std::io::Write;
use std::process::Stdio;

use harness::{Postgres, need, run, wait_until};

use super::session;

#[test]
fn backends_that_wait_for_a_row_lock_come_first() {
    let session = need!(session());
    let server = need!(Postgres::start(&session.path("postgres")));
    let psql = || {
        let mut psql = server.client("psql");
        psql.args(["-X", "-A", "-t", "-q"]);
        psql
    };
    let ask = |query: &str| run(psql().args(["-c", query])).success().stdout;
    ask("create table account as select 1 as balance");
    session.start(&["--waits", "--event=CPU_CLOCK:97hz", "--callgraph=128"]);

    let mut holder = psql().stdin(Stdio::piped()).spawn().unwrap();
    let mut commands = holder.stdin.take().unwrap();
    writeln!(commands, "begin; update account set balance = 2;").unwrap();
    let backends =
        |condition: &str| ask(&format!("select pid from pg_stat_activity where {condition}"));
    wait_until("the row is locked", || {
        !backends("state = 'idle in transaction' and backend_xid is not null").is_empty()
    });
    let update = |_| psql().args(["-c", "update account set balance = 3"]).spawn().unwrap();
    let clients = Vec::from_iter((0..4).map(update));
    let waiting = || backends("wait_event_type = 'Lock'");
    wait_until("four backends wait", || waiting().lines().count() == 4);
    let mut expected = Vec::from_iter(waiting().lines().map(String::from));
    session.opcontrol(&["--reset"]).success();
    std::thread::sleep(std::time::Duration::from_secs(2));
    drop(commands);
    clients.into_iter().chain([holder]).for_each(|mut it| assert!(it.wait().unwrap().success()));
    session.opcontrol(&["--dump"]).success();

    // The selector leaves out only the other tests. The clients have waited for just as long.
    let report =
        session.opreport(&["--waits", "--by=process", "-n", "app:postgres,psql"]).success();
    let top = report.stdout.lines().take(4).map(|line| {
        let [_, _, _, kind, function, pid, ..] = Vec::from_iter(line.split_whitespace())[..] else {
            panic!("{report:?}")
        };
        assert_eq!((kind, function), ("lock", "ProcSleep"), "{}", report.stdout);
        pid.to_owned()
    });
    let mut top = Vec::from_iter(top);
    top.sort();
    expected.sort();
    assert_eq!(top, expected, "{}", report.stdout);
    assert!(report.stdout.contains("psql"), "{}", report.stdout);
}
