//! For stores that were shipped whole, the fleet gives what their archives give.

use std::process::Command;

use harness::{Layout, Outcome, Terminal, compile_c, need, program, run};
use libstore::{Cause, Caveat, EventId, Loss, SECOND};
use serde_json::Value;

use super::{servers, slice};
use crate::consumers::pprof;
use crate::exports::{firefox, items, otlp};
use crate::program::{profiled, shell};
use crate::replay::{
    Recording, Session, at_a_rate, by_cpu, by_library, by_thread, running, workload,
};
use crate::waits::with_waits;
use crate::{hostile, processes, runtimes, thinned};

/// Those whose bytes do not depend on the order in which samples are read.
pub(super) const VIEWS: [&str; 44] = [
    "",
    "-f -x",
    "-l",
    "-l -d -g -w",
    "-l -m all --unnamed=functions",
    "-l --frames=runtime",
    "-l --frames=mixed",
    "-l --total",
    "-l --values=events",
    "-c",
    "--tree",
    "--tree=bottom-up --frames=runtime",
    "--by=app",
    "--by=comm -l",
    "--by=cgroup",
    "--by=unit",
    "--by=pod",
    "--by=host -l",
    "--by=process",
    "--timeline",
    "--timeline --by=process --format=json",
    "--step=1s --since=start+1.5s --until=end-2.5s",
    "--format=json -l --since=start+1.5s --until=start+13s",
    "--spikes",
    "--waits",
    "--waits --idle --by=process --format=json",
    "--wall",
    "--wall --format=folded --since=start+1s",
    "event:OFF_CPU",
    "--format=folded",
    "--format=folded -g --by=process",
    "--format=flamegraph",
    "--format=csv -l",
    "--format=json",
    "-l --focus=heavy|main --ignore=stir",
    "-l app:demo,python3",
    "-l comm:demo,work",
    "-l image-exclude:*libmix*",
    "/opt/demo",
    "-l unit:shop pod:0f3c",
    "-l pid:101,40 user:root",
    "--by=process cmdline:--tenant",
    "-l cpu:1 -m cpu",
    "-l tgid:40",
];

/// Some hosts, each shipped whole and archived.
pub(super) struct Twins {
    pub(super) reader: Session,
    pub(super) fleet: String,
    archives: String,
}

impl Twins {
    /// `hosts` must be in the order of their times, or of their names if those are equal.
    pub(super) fn of(hosts: &[Session], urls: &[String]) -> Self {
        let reader = Session::new();
        for (number, (host, url)) in hosts.iter().zip(urls.iter().cycle()).enumerate() {
            host.ship_whole(url, "");
            run(host.command("oparchive").arg("-o").arg(reader.path().join(number.to_string())))
                .success();
        }
        let archives = Vec::from_iter((0..hosts.len()).map(|number| number.to_string())).join(",");
        Self {
            reader,
            fleet: format!("fleet:{}", urls[0]),
            archives: format!("archive:{archives}"),
        }
    }

    /// Gives how many of these command lines had something to show.
    pub(super) fn assert_equal(&self, lines: impl IntoIterator<Item = String>) -> usize {
        let shown = |line: &String| {
            let [expected, found] =
                [&self.archives, &self.fleet].map(|it| self.reader.run(&format!("{line} {it}")));
            let has_shown = expected.status == Some(0);
            assert_same_lines(&without_hosts(found), &without_hosts(expected), line);
            has_shown
        };
        lines.into_iter().filter(shown).count()
    }

    pub(super) fn assert_views_equal(&self) -> usize {
        self.assert_equal(VIEWS.map(|view| format!("opreport {view}")))
    }

    /// What `read` makes of each side, given its word.
    fn assert_read_alike<T: PartialEq + std::fmt::Debug>(&self, read: impl Fn(&str) -> T) -> T {
        let expected = read(&self.archives);
        assert_eq!(read(&self.fleet), expected);
        expected
    }

    fn json(&self, format: &str, word: &str) -> Value {
        serde_json::from_str(&self.reader.output(&format!("opreport --format={format} {word}")))
            .unwrap()
    }
}

/// Only a fleet says which hosts reported, and only its command line has a URL. It also knows
/// the heaviest wait, where a store mostly reads the mean of those in a slice.
fn without_hosts(outcome: Outcome) -> Vec<String> {
    let stdout = match serde_json::from_str::<Value>(&outcome.stdout) {
        Ok(Value::Object(mut report)) => {
            report.remove("fleet");
            format!("{:#}", Value::Object(report))
        }
        _ => outcome.stdout,
    };
    let own = ["Hosts", "Command line:", "waits were chosen by chance"];
    let is_shared = |line: &&str| !own.iter().any(|words| line.contains(words));
    let lines = stdout.lines().chain(outcome.stderr.lines()).filter(is_shared);
    lines.map(Into::into).chain([format!("{:?}", outcome.status)]).collect()
}

#[track_caller]
fn assert_same_lines(found: &[String], expected: &[String], what: &str) {
    let first_difference = found.iter().zip(expected).find(|(found, expected)| found != expected);
    assert_eq!((first_difference, found.len()), (None, expected.len()), "{what}");
}

/// Two programs in a unit and a pod, with a rate, waits, losses, caveats and a pause.
fn busy_host(name: &str, salt: u32) -> Session {
    let recording = |second: i64| {
        let mut recording = workload(second, |recording, group| {
            let program = if group < 6 { "demo" } else { "other" };
            let mut process = running(101 + group % 3, &[program, "--tenant", name]);
            (process.boot, process.executable) =
                ([salt as u8; 16], format!("/opt/{program}").into());
            recording.tick = SECOND;
            recording.during(i64::from((group + salt) % 10), &process);
            let pod = "kubepods-pod0f3c9a52_7d41_4b6e_9c1a_5e2d8b7f6a10.slice";
            recording.context.cgroup =
                format!("/kubepods.slice/{pod}/{}.service", ["shop", "db"][group as usize % 2])
                    .into();
            if group % 3 == salt {
                recording.event = at_a_rate("PAGE_FAULTS");
            }
        });
        let at_a_rate =
            recording.slice.events.iter().position(|it| it.name == "PAGE_FAULTS").unwrap();
        for row in recording.slice.samples.iter_mut().filter(|it| it.event.0 as usize == at_a_rate)
        {
            row.period = row.count * (997 + 131 * second as u64 + row.leaf.offset % 77);
        }
        recording.slice.host.name = name.into();
        recording.slice.losses.push(Loss {
            event: Some(EventId(0)),
            cause: Cause::RingOverflow,
            samples: 30,
        });
        recording.slice.losses.push(Loss { event: None, cause: Cause::DiskFull, samples: 7 });
        recording.caveats.add(Caveat::ChainsCut { limit: 127, stacks: 5 });
        if second < 60 { with_waits(recording, 3) } else { recording }
    };
    Session::of([0, 10, 20, 50, 60, 70].map(recording))
}

fn with_runtimes() -> Session {
    let mut recording = runtimes::host(true);
    recording.slice.host.name = "web3".into();
    (recording.slice.start, recording.slice.end) =
        (recording.slice.start, recording.slice.end + 70 * SECOND);
    Session::of([recording])
}

pub(super) fn mixed_hosts() -> [Session; 3] {
    [busy_host("web1", 1), busy_host("web2", 2), with_runtimes()]
}

#[test]
fn views_and_comparisons_of_two_shards() {
    let servers = need!(servers(Layout::shards(2)));
    let twins = Twins::of(&mixed_hosts(), &[servers.url(0), servers.url(1)]);
    // No CPU and no thread was separated.
    assert_eq!(twins.assert_views_equal(), VIEWS.len() - 2);
    let sides = ["{ host:web1 } { host:web2 }", "{ until:start+15s } { since:start+15s }"];
    let views = ["-l", "-l --absolute", "--tree", "--format=folded", "--waits -l"];
    let comparisons = sides.iter().flat_map(|sides| views.map(|view| (view, sides)));
    for (view, sides) in comparisons {
        let [expected, found] = [&twins.archives, &twins.fleet].map(|word| {
            without_hosts(twins.reader.run(&format!("opreport {view} {word} {sides}")).success())
        });
        assert_same_lines(&found, &expected, &format!("{view} {sides}"));
    }
    for shard in 0..2 {
        assert_ne!(servers.sql(shard, "SELECT count() FROM oprofile.samples"), "0");
    }
}

#[test]
fn views_of_separated_thinned_old_and_hostile_stores() {
    let servers = need!(servers(Layout::shards(1)));
    let thinned = Session::new();
    thinned::record(&thinned, "current", 1, &at_a_rate("PAGE_FAULTS"));
    let separated =
        |vary: fn(&mut Recording, u32)| Session::of([0, 10].map(|second| workload(second, vary)));
    let few =
        ["", "-l", "--by=process", "--format=folded", "--format=json --timeline", "-l --by=cgroup"];
    let cases = [
        (separated(by_thread), &["-l tgid:40", "--by=process pid:40", "-l tid:41"][..]),
        (separated(by_cpu), &["-l cpu:1 -m cpu"]),
        (separated(by_library), &["-x", "lib-image:*libmix*", "-m lib", "-c image:demo"]),
        (Session::of_format_1(), &["-c", "--since=start+3s"]),
        (processes::three_runs(), &["--by=process --step=1s", "--by=process user:root"]),
        (hostile::session(), &["--by=host", "--by=comm --format=csv", "--format=flamegraph"]),
        (thinned, &["--format=json -l --until=start+65s", "-l pid:1"]),
    ];
    for (number, (host, own)) in cases.into_iter().enumerate() {
        let url = format!("{}/?database=case{number}", servers.url(0));
        run(&mut host.opship(&url, "--init")).success();
        let lines = few.iter().chain(own).map(|view| format!("opreport {view}"));
        assert_eq!(
            Twins::of(&[host], &[url]).assert_equal(lines),
            few.len() + own.len(),
            "{number}"
        );
    }
}

#[test]
fn exports_as_their_readers_see_them() {
    let servers = need!(servers(Layout::shards(1)));
    let python = need!(otlp::decoder());
    need!(program("go").and(program("callgrind_annotate")));
    let twins = Twins::of(&mixed_hosts(), &[servers.url(0)]);
    let reader = &twins.reader;
    let sorted = |text: String, separator: &str| {
        let mut parts = Vec::from_iter(text.split(separator).map(|part| part.trim().to_owned()));
        parts.sort();
        assert!(parts.len() > 10 && text.contains("heavy"), "{text}");
        parts
    };
    twins.assert_read_alike(|word| {
        reader.output(&format!("opreport --format=pprof -o profile.pb.gz {word}"));
        sorted(pprof(reader, "-traces"), "-----------+-")
    });
    twins.assert_read_alike(|word| {
        reader.output(&format!("opreport --format=callgrind -o callgrind.out {word}"));
        // Functions of one name are one to it, in whichever object it met last.
        let annotate = "callgrind_annotate --threshold=100 --tree=both callgrind.out";
        sorted(shell(reader.path(), &format!("{annotate} | sed '/:main/s/ \\[.*//'")), "\n")
    });
    twins.assert_read_alike(|word| {
        let without_ids =
            |line: &str| line.split(" id").next().unwrap_or_default().to_owned() + "\n";
        let xml = reader.output(&format!("opreport --xml -c event:CPU_CLK_UNHALTED {word}"));
        let named = xml.lines().filter(|line| !line.contains("title=")).map(|line| {
            match line.split_once(" name=") {
                Some((_, name)) => without_ids(name),
                None => without_ids(line),
            }
        });
        sorted(named.collect(), "\n")
    });
    let by_event =
        twins.assert_read_alike(|word| otlp::stacks_by_event(&otlp::decode(&python, reader, word)));
    assert_eq!(by_event.len(), 2);
    let by_event =
        twins.assert_read_alike(|word| firefox::stacks_by_event(&twins.json("firefox", word)));
    assert_eq!(by_event.len(), 2);
    let stacks = twins.assert_read_alike(|word| {
        let file = twins.json("speedscope", word);
        let name = |frame: &Value| {
            items(&file["shared"]["frames"])[frame.as_u64().unwrap() as usize]["name"].as_str()
        };
        let mut all = Vec::new();
        for profile in items(&file["profiles"]) {
            let stacks = items(&profile["samples"])
                .iter()
                .map(|stack| Vec::from_iter(items(stack).iter().filter_map(name)).join(";"));
            all.extend(stacks.zip(items(&profile["weights"]).iter().map(Value::to_string)));
        }
        all.sort();
        all
    });
    assert!(stacks.iter().any(|(frames, _)| frames.ends_with("main;heavy")), "{stacks:?}");
}

#[test]
fn tools_that_read_binaries_and_the_viewer() {
    let servers = need!(servers(Layout::shards(1)));
    let (host, _program) = profiled(&[]);
    let twins = Twins::of(std::slice::from_ref(&host), &[servers.url(0)]);
    let lines =
        ["opreport -l -g -d", "opreport --format=llvm", "opreport --format=bolt", "opannotate -a"];
    assert_eq!(twins.assert_equal(lines.map(String::from)), lines.len());
    twins.assert_read_alike(|word| {
        twins.reader.output(&format!("opgprof {word}"));
        std::fs::read(twins.reader.path().join("gmon.out")).unwrap()
    });
    twins
        .reader
        .run(&format!("oparchive -o copy {}", twins.fleet))
        .refused("run oparchive on a host");

    Session::of([with_waits(slice("web1", 3600), 3)])
        .ship_whole(&servers.url(0), "--label=tier=web");
    let mut viewer = twins.reader.command("opreport");
    viewer.args(["-I", "--by=label:tier", "label:tier=web", &twins.fleet]);
    let mut terminal = Terminal::run(&viewer, (200, 40));
    terminal.shows("1000 samples").shows("tree::walk").press("q").end();
    let command = terminal.text().trim().replace('\'', "");
    assert!(command.contains(&twins.fleet) && command.contains("--by=label:tier"), "{command}");
    assert!(twins.reader.output(&command).contains("tree::walk"));
}

#[test]
fn views_of_real_recordings() {
    const WORK: &str = "#include <stdlib.h>\n#include <string.h>\n#include <time.h>\n#include <unistd.h>\n\
        void *volatile kept;\n\
        __attribute__((noinline)) void heavy(void) { kept = memset(malloc(1 << 20), 1, 1 << 20); }\n\
        int main(void) { while (clock() < CLOCKS_PER_SEC / 4) { heavy(); usleep(500); } }";
    const SCRIPT: &str = "import time\ndef main():\n while time.process_time() < 0.5:\n  sum(range(99999)); time.sleep(0.002)\nmain()";
    let servers = need!(servers(Layout::shards(2)));
    let python = need!(harness::root().and(program("python3")));
    let hosts = [Session::new(), Session::new()];
    let work = compile_c(hosts[0].path(), "work", WORK, &["-O1", "-g"]);
    let record = |host: &Session, words: &[&str]| {
        let mut operf: Command = host.command("operf");
        run(operf.args(["-g", "--waits", "-e", "CPU_CLOCK:1000hz,PAGE_FAULTS:997hz"]).args(words))
            .success();
    };
    record(&hosts[0], &[work.to_str().unwrap()]);
    record(&hosts[1], &[python.to_str().unwrap(), "-c", SCRIPT]);
    let twins = Twins::of(&hosts, &[servers.url(0), servers.url(1)]);
    assert!(twins.assert_views_equal() >= 30);
    assert!(
        twins
            .reader
            .output(&format!("opreport -l --frames=runtime {}", twins.fleet))
            .contains("main")
    );
}
