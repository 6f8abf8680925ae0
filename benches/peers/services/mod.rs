//! The service with runtimes and waits, beside busy Python, Java and Node services; and the three
//! tools that it stands in for, on the same work.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::Duration;

use aya::sys::{Stats, enable_stats};

use crate::Outcome;
use crate::figures::megabytes;
use crate::left_on::{start_service, watch};
use crate::processes::{Started, bpf_seconds, cpu_seconds, peak_memory};
use crate::profilers::{Ours, Perf, Profiler, Recipe};
use crate::waits::start_offcputime;

/// Each one's runtime, file and text. Python's comes first.
const SERVICES: [(&str, &str, &str); 3] = [
    ("/usr/bin/python3", "shop.py", include_str!("shop.py")),
    ("java", "Shop.java", include_str!("Shop.java")),
    ("node", "shop.js", include_str!("shop.js")),
];
const PEERS_WARM_UP: Duration = Duration::from_secs(3);
const PEERS_LENGTH: Duration = Duration::from_secs(30);

struct Service {
    process: Started,
    port: u16,
}

impl Service {
    fn start(directory: &Path, (runtime, file, text): (&str, &str, &str)) -> Outcome<Self> {
        fs::write(directory.join(file), text)?;
        let mut command = Command::new(runtime);
        let mut process =
            Started(command.arg(directory.join(file)).stdout(Stdio::piped()).spawn()?);
        let mut port = String::new();
        BufReader::new(process.0.stdout.as_mut().ok_or("no pipe")?).read_line(&mut port)?;
        Ok(Self { process, port: port.trim().parse()? })
    }

    /// Sends one request after another.
    fn keep_busy(&self, is_over: &AtomicBool) -> std::io::Result<()> {
        while !is_over.load(Ordering::Relaxed) {
            let mut connection = TcpStream::connect(("127.0.0.1", self.port))?;
            connection.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
            connection.read_to_end(&mut Vec::new())?;
        }
        Ok(())
    }
}

pub(crate) fn beside_peers(directory: &Path) -> Outcome {
    let services = SERVICES.map(|service| Service::start(directory, service));
    let services: Vec<_> = services.into_iter().collect::<Outcome<_>>()?;
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let clients = services.iter().map(|service| scope.spawn(|| service.keep_busy(&is_over)));
        let clients = Vec::from_iter(clients);
        let outcome = ours(directory, &services).and_then(|()| peers(directory, &services[0]));
        is_over.store(true, Ordering::Relaxed);
        for client in clients {
            client.join().map_err(|_| "a client panicked")??;
        }
        outcome
    })
}

fn ours(directory: &Path, services: &[Service]) -> Outcome {
    let ours = start_service(directory, true)?;
    watch(&ours)?;
    services
        .iter()
        .zip(SERVICES)
        .try_for_each(|(service, (_, file, _))| check(&ours, service, file))
}

/// Fails unless most of the service's samples are under its own function.
fn check(ours: &Ours, service: &Service, file: &str) -> Outcome {
    let folded = ours.opreport(&["--format=folded", &format!("pid:{}", service.process.0.id())])?;
    let (mut named, mut all) = (0.0, 0.0);
    for (stack, count) in folded.lines().filter_map(|line| line.rsplit_once(' ')) {
        all += count.parse::<f64>()?;
        named += if stack.contains("catalogue") { count.parse()? } else { 0.0 };
    }
    println!("{file}: {:.1}% of {all} samples are under catalogue", 100.0 * named / all);
    Ok((named > all / 2.0).then_some(()).ok_or(format!("the frames of {file} are missing"))?)
}

fn peers(directory: &Path, python: &Service) -> Outcome {
    let _counting = enable_stats(Stats::RunTime)?;
    let perf = Perf::start(directory, Recipe { period: 1_000_000_000 / 97, stacks: true })?;
    let mut py_spy = Command::new("py-spy");
    py_spy.args(["record", "--format=raw", "--rate=97", "--output"]).arg(directory.join("spy"));
    py_spy.arg(format!("--pid={}", python.process.0.id())).stdout(Stdio::null());
    let (py_spy, offcputime) = (Started(py_spy.spawn()?), start_offcputime()?);
    let tools = [
        ("perf, before any report", perf.pid()),
        ("py-spy, on Python alone", py_spy.0.id()),
        ("offcputime", offcputime.0.id()),
    ];
    let readings = || -> Outcome<Vec<_>> {
        tools.iter().map(|&(_, pid)| Ok((cpu_seconds(pid)?, bpf_seconds(pid)?))).collect()
    };
    sleep(PEERS_WARM_UP);
    let before = readings()?;
    sleep(PEERS_LENGTH);
    let percent = |seconds: f64| 100.0 * seconds / PEERS_LENGTH.as_secs_f64();
    for (((name, pid), before), after) in tools.into_iter().zip(before).zip(readings()?) {
        let [own, bpf] = [after.0 - before.0, after.1 - before.1].map(percent);
        let memory = megabytes(peak_memory(pid));
        println!("{name}: {own:.3}% of a CPU, {bpf:.3}% in BPF programs, {memory:.1} MB");
    }
    Ok(())
}
