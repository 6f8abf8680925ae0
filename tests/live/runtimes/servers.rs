//! Real servers with one slow function, under the daemon at the service's settings.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{Child, Stdio};

use harness::{need, program, wait_until};
use nix::sys::signal::Signal;

use super::builds::{javas, nodes, pythons};
use crate::session::{Session, signal};

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        signal(self.0.id(), Signal::SIGTERM);
        self.0.wait().unwrap();
    }
}

/// Starts one that prints its port.
fn serve(session: &Session, program: &str, arguments: &[&str]) -> (Server, u16) {
    let mut command = session.command(program);
    let mut server = Server(command.args(arguments).stdout(Stdio::piped()).spawn().unwrap());
    let line = BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next();
    (server, line.unwrap().unwrap().parse().unwrap())
}

fn request(port: u16) {
    let (mut stream, mut answer) =
        (TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap(), String::new());
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer.contains(" 200 "), "{answer}");
}

#[track_caller]
fn assert_top_row(session: &Session, port: u16, function: &str) {
    request(port);
    session.start(&["--event=CPU_CLOCK:97hz", "--callgraph=128"]);
    let selection = format!("cmdline:*{}*", session.path("").display());
    let mut rows = Vec::new();
    wait_until("the server has 100 samples", || {
        (0..100).for_each(|_| request(port));
        session.opcontrol(&["--dump"]).success();
        let table = session.opreport(&["-l", "--frames=runtime", &selection]).stdout;
        let row = |line: &str| {
            let words = Vec::from_iter(line.split_whitespace());
            Some((words.first()?.parse::<u64>().ok()?, words.last()?.to_string()))
        };
        rows = table.lines().filter_map(row).collect();
        rows.iter().map(|(samples, _)| samples).sum::<u64>() >= 100
    });
    assert_eq!(rows[0].1, function, "{rows:?}");
}

#[test]
fn the_slow_function_of_flask_under_gunicorn_is_on_top() {
    let (gunicorn, build) = (need!(program("gunicorn")), need!(pythons()).remove(0));
    let session = build.session_with("python/web.py");
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    let mut command = session.command("sh");
    let line = "exec \"$0\" --workers=2 --bind=fd://3 --chdir \"$PWD/\" web:app 3<&0 2>log";
    command.args(["-c", line]).arg(gunicorn).stdin(std::os::fd::OwnedFd::from(listener));
    let _server = Server(command.spawn().unwrap());
    assert_top_row(&session, port, "planted");
}

#[test]
fn the_slow_method_of_a_java_server_is_on_top() {
    for build in need!(javas()) {
        let session = build.session_with("java/Web.java");
        let (_server, port) = serve(&session, build.program(), &["-cp", &session.image(""), "Web"]);
        assert_top_row(&session, port, "Web.planted");
    }
}

#[test]
fn the_slow_function_of_a_node_server_is_on_top() {
    for build in need!(nodes()) {
        let session = build.session_with("javascript/web.js");
        let (_server, port) = serve(&session, build.program(), &[&session.image("web.js")]);
        assert_top_row(&session, port, "planted");
    }
}
