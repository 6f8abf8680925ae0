//! Other people's names stay text in every output.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use harness::{need, program, run};

use crate::program::shell;
use crate::replay::{Binary, Recording, Session};

pub(crate) const SCRIPT: &str =
    "</script><script>document.title='owned'</script><img src=x onerror=alert(1)>";
const NAMES: [&str; 5] =
    [SCRIPT, "=cmd|'/c calc'!A1", "a;b 5\nc", "\x1b]0;owned\x07\u{9b}31m\u{202e}", "\"q\",&]]>"];

const PATH: &[u8] = b"/odd \xff\n{dir}/\x1b[2J@<b>";

fn session() -> Session {
    let path = OsStr::from_bytes(PATH);
    let (binary, mut recording) = (Binary::invented(path, &NAMES), Recording::at(0));
    recording.slice.host.name = SCRIPT.into();
    recording.slice.host.cpu_name = NAMES[3].into();
    recording.event.name = NAMES.concat();
    for name in NAMES {
        (recording.context.command, recording.context.cgroup) = (name.into(), name.into());
        recording.add(&[binary.at(SCRIPT), binary.at(name)], 10).add(&[(&binary, 1)], 1);
    }
    Session::of([recording])
}

#[test]
fn nothing_reaches_a_terminal_as_a_control() {
    let session = session();
    let formats = ["xml", "json", "csv", "folded", "callgrind", "flamegraph", "html"]
        .map(|name| format!("-l --format={name}"));
    let layouts =
        ["-f", "-l --by=cgroup", "-df", "-c", "--tree", "--timeline --by=comm", "comm:none"];
    let commands = layouts
        .map(String::from)
        .into_iter()
        .chain(formats)
        .map(|flags| format!("opreport {flags}"));
    for command in commands.chain(["opannotate -a", "opgprof", "oparchive -l"].map(String::from)) {
        let outcome = session.run(&command);
        let shown = outcome.stdout + &outcome.stderr;
        assert!(matches!(outcome.status, Some(0 | 1)), "{command}: {shown}");
        assert!(!shown.contains(['\x1b', '\x07', '\u{9b}', '\u{fffd}']), "{command}: {shown:?}");
    }
    assert_eq!(
        session.output("opreport -nf"),
        "       55 100.000 /odd \\xff\\n{dir}/\\u{1b}[2J@<b>\n"
    );
}

#[test]
fn a_path_that_is_not_utf8_can_be_selected() {
    let report = run(session().command("opreport").arg("-n").arg(OsStr::from_bytes(PATH)));
    assert!(report.success().stdout.starts_with("       55 100.000"));
}

#[test]
fn lines_and_cells_keep_their_shape() {
    let session = session();
    let folded = session.output("opreport --format=folded");
    let mut depths: Vec<_> = folded.lines().map(|line| line.split(';').count()).collect();
    depths.sort_unstable();
    assert_eq!(depths, [2, 2, 2, 2, 2, 3, 3, 3, 3, 3], "{folded}");

    let csv = session.output("opreport --format=csv --by=comm");
    assert_eq!(csv.lines().count(), 6, "{csv}");
    assert!(
        csv.contains("\n'=cmd|'/c calc'!A1,11\n") && csv.contains("\n\"\"\"q\"\",&]]>\",11\n"),
        "{csv}"
    );

    let report = session.json("-l");
    let symbols: Vec<_> =
        report["rows"].as_array().unwrap().iter().map(|row| &row["symbol"]).collect();
    assert!(NAMES.iter().all(|name| symbols.contains(&&(*name).into())), "{report}");
}

#[test]
fn markup_gains_no_elements() {
    need!(program("xmllint"));
    let session = session();
    for format in ["xml", "flamegraph"] {
        session.output(&format!("opreport -c --format={format} -o document"));
        let query = "count(//*[local-name()='script' or local-name()='img' or local-name()='b'])";
        assert_eq!(
            shell(session.path(), &format!("xmllint --xpath \"{query}\" document")).trim(),
            "0"
        );
    }
}
