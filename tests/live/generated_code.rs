//! Names for code that was made at run time.

use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use harness::{need, program, run};

use crate::profile::{Profile, is_about};
use crate::session::{Session, source};

/// Runs the JIT, and gives the samples of its command by symbol.
fn jit(session: &Session, script: &str) -> Profile {
    let name = format!("jit{}", session.daemon());
    session.build("jit.c", &name, &[]);
    let made = session.shell(&script.replace("JIT", &format!("./{name}"))).stdout;
    let profile = session.profile(&[&format!("comm:{name}")]);
    if !script.contains("unshare") {
        fs::remove_file(made.trim()).unwrap();
    }
    profile
}

#[test]
fn a_perf_map_names_code_after_its_process_has_gone() {
    let session = need!(Session::as_root());
    session.start(&[]);
    jit(&session, "JIT map").assert_burnt("anon", "jitted loop (a b)", 300);
    session.opcontrol(&["--shutdown"]).success();
    assert!(
        session.log().lines().any(|line| line.contains("rejected lines") && line.ends_with(": 2"))
    );
    assert!(session.stored(&[]).in_function("anon", "jitted loop (a b)") > 200);
}

#[test]
fn a_jit_in_its_own_namespaces_is_named() {
    let session = need!(Session::as_root());
    session.start(&[]);
    let script = "unshare -mpf sh -ec 'mount -t tmpfs none /tmp; JIT map'";
    jit(&session, script).assert_burnt("anon", "jitted loop (a b)", 300);
}

#[test]
fn a_jitdump_tells_the_tenants_of_one_address_apart() {
    let session = need!(Session::as_root());
    session.start(&[]);
    let profile = jit(&session, "JIT dump $PWD");
    profile.assert_burnt(".dump", "first_tenant", 300);
    profile.assert_burnt(".dump", "second_tenant", 300);
}

/// A JIT that compiles and runs one more function on demand.
struct Growing<'a> {
    session: &'a Session,
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
    selector: String,
}

impl<'a> Growing<'a> {
    fn start(session: &'a Session, arguments: &[&str]) -> Self {
        let name = format!("jit{}", session.daemon());
        let mut command = session.command(session.build("jit.c", &name, &[]));
        let command = command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
        answers.next();
        Self { session, child, answers, selector: format!("comm:{name}") }
    }

    fn run(&mut self, function: &str) -> Profile {
        writeln!(self.child.stdin.as_mut().unwrap(), "{function}").unwrap();
        assert_eq!(self.answers.next().unwrap().unwrap(), "done");
        self.session.profile(&[&self.selector])
    }

    /// The saved table that names `function`.
    fn saved_table(&self, profile: &Profile, function: &str) -> Vec<u8> {
        let rows = profile.0["rows"].as_array().unwrap();
        let key = &rows.iter().find(|row| row["symbol"] == function).unwrap()["image_id"];
        let symbols = self.session.directory().join("samples/current/symbols");
        fs::read(symbols.join(key.as_str().unwrap())).unwrap()
    }
}

impl Drop for Growing<'_> {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

#[test]
fn a_growing_file_is_saved_by_parts_and_whole_again_after_a_reset() {
    for (image, arguments) in [("anon", &["serve"][..]), (".dump", &["dump", ".", "serve"])] {
        let session = need!(Session::as_root());
        session.start(&[]);
        let mut jit = Growing::start(&session, arguments);
        let profile = jit.run("first");
        let before = jit.saved_table(&profile, "first");
        let profile = jit.run("second");
        profile.assert_burnt(image, "first", 300);
        profile.assert_burnt(image, "second", 300);
        assert!(jit.saved_table(&profile, "second").starts_with(&before));

        session.opcontrol(&["--reset"]).success();
        jit.run("third").assert_burnt(image, "third", 300);
    }
}

#[test]
fn a_jitdump_that_is_written_late_names_stored_samples_unless_their_address_had_two_tenants() {
    let session = need!(Session::as_root());
    session.start(&[]);
    let mut jit = Growing::start(&session, &["dump", ".", "buffer"]);
    for function in ["alone", "replaced", "again"] {
        assert_eq!(jit.run(function).in_function("", function), 0);
    }
    let selector = jit.selector.clone();
    drop(jit);
    let profile = session.profile(&[&selector]);
    profile.assert_burnt("anon", "alone", 300);
    assert!(is_about(profile.unnamed("anon"), 600));
}

#[test]
fn a_function_that_was_given_its_successors_samples_says_so() {
    let session = need!(Session::as_root());
    session.start(&[]);
    let mut jit = Growing::start(&session, &["dump", ".", "buffer"]);
    jit.run("flushed").assert_burnt(".dump", "flushed", 300);
    jit.run("again");
    let selector = jit.selector.clone();
    drop(jit);
    let profile = session.profile(&[&selector]);
    profile.assert_burnt(".dump", "flushed [or code that replaced it]", 600);
}

#[test]
fn a_perf_map_that_is_written_anew_is_read_anew() {
    let session = need!(Session::as_root());
    session.start(&[]);
    let mut jit = Growing::start(&session, &["serve"]);
    // The new map is as long as the old one.
    jit.run("old!").assert_burnt("anon", "old!", 300);
    jit.run("anew");
    let profile = jit.run("later");
    profile.assert_burnt("anon", "anew", 300);
    profile.assert_burnt("anon", "later", 300);
}

#[test]
fn a_perf_map_that_is_a_fifo_or_a_link_is_not_read() {
    let session = need!(Session::as_root());
    session.start(&[]);
    assert!(is_about(jit(&session, "JIT fifo").unnamed("anon"), 300));
    assert!(is_about(jit(&session, "JIT link $PWD/secret").unnamed("anon"), 600));
}

#[test]
fn node_is_named() {
    let session = need!(Session::as_root());
    let node = need!(program("node"));
    let script = "function spinInScript() { let sum = 0; for (let i = 0; i < 1e6; i++) sum = (sum * 31 + i) | 0; return sum }
                  while (process.cpuUsage().user < 1e6) spinInScript(); console.log(process.pid)";
    session.start(&[]);
    let pid =
        run(session.command(node).args(["--perf-basic-prof", "--no-turbo-inlining", "-e", script]))
            .success()
            .stdout;
    let (profile, image) = (session.profile(&[]), format!("anon (tgid:{})", pid.trim()));
    fs::remove_file(format!("/tmp/perf-{}.map", pid.trim())).unwrap();
    assert!(profile.matching(&image, "spinInScript") > 500);
}

#[test]
fn java_is_named_with_the_flags_that_a_report_offers() {
    let session = need!(Session::as_root());
    need!(program("javac"));
    run(session.command("javac").args(["-d", "."]).arg(source("Spin.java"))).success();
    session.start(&[]);
    // With -Xbatch the loop waits for the compiler, however busy the machine is.
    let spin =
        |java: &str| session.shell(&format!("echo $$; exec {java} -XX:-Inline -Xbatch Spin"));
    let unnamed = format!("anon (tgid:{})", spin("java").stdout.lines().next().unwrap());
    let notes = session.profile(&[&unnamed]).0["notes"].to_string();
    let remedy = notes[notes.find("java -").expect(&notes)..].split(')').next().unwrap();
    let output = spin(remedy);
    let pid = output.stdout.lines().next().unwrap();
    let (profile, image) = (session.profile(&[]), format!("anon (tgid:{pid})"));
    fs::remove_file(format!("/tmp/perf-{pid}.map")).unwrap();
    assert!(profile.matching(&image, "Spin.spin") * 10 > profile.in_image(&image) * 8);
}

#[test]
fn a_bpf_program_loaded_later_is_named_after_it_is_unloaded() {
    let session = need!(Session::as_root());
    session.build("bpf.c", "bpf-loader", &[]);
    session.start(&[]);
    session.shell("./bpf-loader");
    assert!(session.profile(&["comm:bpf-loader"]).matching("bpf_prog_", "live_test") > 200);
}
