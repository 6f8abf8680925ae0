//! Reports on 1,000 simulated hosts in two shards: `cargo bench --bench fleet [-- HOSTS]`, on a quiet
//! machine with Debian's `clickhouse-server` and GNU time. `docs/fleet.md` has the results.

#![allow(clippy::print_stdout, reason = "a benchmark's product is what it prints")]

mod earlier_hours;
mod hosts;

use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use harness::{ClickHouse, Layout, run};
use hosts::{SAMPLES_PER_MINUTE, Service};
use libstore::{SECOND, Time};
use tempfile::TempDir;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const SERVICES: u64 = 40;
const HOUR: Time = 3600 * SECOND;
const RUNS: usize = 5;

struct Bench {
    servers: ClickHouse,
    directory: TempDir,
    hosts: u64,
    /// That of the hour which the hosts ship.
    start: Time,
}

fn main() -> Outcome {
    let hosts = std::env::args().skip(1).find_map(|word| word.parse().ok()).unwrap_or(1000);
    let servers = ClickHouse::start(Layout::shards(2)).map_err(|lack| format!("{lack:?}"))?;
    println!("ClickHouse {} at {}", servers.sql(0, "SELECT version()"), servers.urls());
    let start = (jiff::Timestamp::now().as_second() / 3600 - 2) * HOUR;
    let bench = Bench { servers, directory: tempfile::tempdir()?, hosts, start };
    run(bench.opship().args(["--init", "--cluster=fleet"])).success();

    println!("\n## an hour of {hosts} hosts");
    bench.load()?;
    bench.describe_tables();
    bench.report("without roll-ups")?;
    bench.maintain()?;
    bench.report("with roll-ups")?;

    println!("\n## ten hours");
    earlier_hours::add(&bench.servers, 9);
    bench.maintain()?;
    bench.describe_tables();
    bench.report("the last hour")?;
    let (seconds, megabytes, _) = bench.measure("-l --since=end-65m --until=end-5m")?;
    println!("  top functions, an hour that cuts two roll-ups: {seconds:.2} s, {megabytes:.0} MB");
    bench.time("top functions, all ten hours", "-l", 10 * hosts * 60 * SAMPLES_PER_MINUTE)
}

impl Bench {
    fn tool(&self, mut command: Command) -> Command {
        command.env("OPROFILE_CONFIG", self.directory.path().join("daemonrc.toml"));
        command.current_dir(self.directory.path());
        command
    }

    fn opship(&self) -> Command {
        let mut command = self.tool(Command::new(env!("CARGO_BIN_EXE_opship")));
        command.args(["--to", &self.servers.urls()]);
        command
    }

    /// Each host writes its store, and `opship` sends it a minute at a time.
    fn load(&self) -> Outcome {
        let (services, next) = (Vec::from_iter((0..SERVICES).map(Service::new)), AtomicU64::new(0));
        let ship = || -> Outcome {
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for number in numbers.take_while(|&number| number < self.hosts) {
                let (service, session) =
                    (&services[(number % SERVICES) as usize], tempfile::tempdir_in("/dev/shm")?);
                service.record(session.path(), number, self.start, 60)?;
                let mut opship = self.opship();
                opship.args([
                    "--once",
                    &format!("--host=host{number}"),
                    &format!("--label=service={}", service.name),
                ]);
                run(opship
                    .arg("--session-dir")
                    .arg(session.path())
                    .arg("--state-dir")
                    .arg(session.path()))
                .success();
            }
            Ok(())
        };
        let (began, before) = (Instant::now(), self.server_seconds()?);
        thread::scope(|scope| {
            let shippers = [(); 2].map(|()| scope.spawn(ship));
            shippers.into_iter().try_for_each(|it| it.join().map_err(|_| "a shipper failed")?)
        })?;
        self.await_merges();
        let (took, cpu) = (began.elapsed().as_secs(), self.server_seconds()? - before);
        println!("loading took {took} s, and the servers {cpu:.0} s of CPU with their merges");
        Ok(())
    }

    fn maintain(&self) -> Outcome {
        let before = self.server_seconds()?;
        let said = run(self.opship().arg("--maintain")).success().stdout;
        println!(
            "{} The servers took {:.1} s of CPU.",
            said.trim(),
            self.server_seconds()? - before
        );
        self.await_merges();
        Ok(())
    }

    fn await_merges(&self) {
        let is_merging =
            |server| self.servers.sql(server, "SELECT count() FROM system.merges") != "0";
        let mut quiet_seconds = 0;
        while quiet_seconds < 12 {
            thread::sleep(Duration::from_secs(1));
            quiet_seconds = if is_merging(0) || is_merging(1) { 0 } else { quiet_seconds + 1 };
        }
    }

    fn server_seconds(&self) -> Outcome<f64> {
        let mut ticks = 0.0;
        for pid in self.servers.pids() {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
            let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ');
            ticks +=
                fields.skip(11).take(2).filter_map(|field| field.parse::<f64>().ok()).sum::<f64>();
        }
        Ok(ticks / 100.0)
    }

    fn describe_tables(&self) {
        let sql = "SELECT table, sum(rows), round(sum(bytes_on_disk) / 1e6, 1)
            FROM cluster(fleet, system, parts) WHERE active GROUP BY table ORDER BY table";
        println!("table, rows, MB:\n{}", self.servers.sql(0, sql));
        let stacks = "SELECT uniq(stack) FROM oprofile.samples_all";
        println!("distinct stacks: about {}", self.servers.sql(0, stacks));
    }

    fn report(&self, heading: &str) -> Outcome {
        println!("\n{heading}:");
        let since = format!("--since=@{}", self.start / SECOND);
        let of_a_host = 60 * SAMPLES_PER_MINUTE;
        let of_a_service = self.hosts.div_ceil(SERVICES) * of_a_host;
        for (what, words, samples) in [
            ("top functions", "-l", self.hosts * of_a_host),
            ("one service's top functions", "-l label:service=service0", of_a_service),
            (
                "one service's flame graph",
                "--format=flamegraph label:service=service0",
                of_a_service,
            ),
            ("one host's flame graph", "--format=flamegraph host:host0", of_a_host),
            ("by host", "--by=host", self.hosts * of_a_host),
            ("one program's top functions", "-l app:service0", of_a_service),
        ] {
            self.time(what, &format!("{words} {since}"), samples)?;
        }
        let (seconds, megabytes, _) = self.measure(&format!("--format=flamegraph {since}"))?;
        println!(
            "  the fleet's flame graph, from a sample of hosts: {seconds:.2} s, {megabytes:.0} MB"
        );
        Ok(())
    }

    /// Also checks that the report has so many `samples`.
    fn time(&self, what: &str, words: &str, samples: u64) -> Outcome {
        let (seconds, megabytes, report) = self.measure(words)?;
        let counts =
            report.lines().filter_map(|line| line.split_whitespace().next()?.parse::<u64>().ok());
        let is_whole = match words.contains("flamegraph") {
            true => report.contains(&format!("CPU_CLOCK: {samples} samples")),
            false => counts.sum::<u64>() == samples,
        };
        if !is_whole {
            return Err(format!("`opreport {words}` does not have {samples} samples").into());
        }
        println!("  {what}: {seconds:.2} s, {megabytes:.0} MB");
        Ok(())
    }

    /// The median seconds of a report, its greatest memory, and its output.
    fn measure(&self, words: &str) -> Outcome<(f64, f64, String)> {
        let (mut times, mut most_kib, mut report) = (Vec::new(), 0, String::new());
        for _ in 0..RUNS {
            let mut command = self.tool(Command::new("/usr/bin/time"));
            command.args([
                "--format=%M",
                env!("CARGO_BIN_EXE_opreport"),
                &format!("fleet:{}", self.servers.url(0)),
            ]);
            let began = Instant::now();
            let outcome = run(command.args(words.split(' '))).success();
            times.push(began.elapsed().as_secs_f64());
            most_kib =
                outcome.stderr.lines().last().unwrap_or_default().parse::<u64>()?.max(most_kib);
            report = outcome.stdout;
        }
        times.sort_by(f64::total_cmp);
        Ok((times[RUNS / 2], (most_kib << 10) as f64 / 1e6, report))
    }
}
