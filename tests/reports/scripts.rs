//! The command lines of programs that were written for OProfile, against a live daemon.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use harness::{Outcome, compile_c, need, root, run};
use tempfile::TempDir;

/// A third of a second of CPU time, in `spin` and in the kernel.
const WORK: &str = "#include <time.h>
volatile long sink;
void spin(void) { for (int i = 0; i < 2000; i++) sink += i; }
int main(void) { while (clock() < CLOCKS_PER_SEC / 3) spin(); }
";

/// A directory with settings of its own, in which the tools are on the path.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        let machine = Self(tempfile::tempdir().expect("a temporary directory"));
        let settings = format!("session-dir = {:?}\n", machine.0.path().join("session"));
        fs::write(machine.0.path().join("daemonrc.toml"), settings).expect("it can be written");
        compile_c(machine.0.path(), "work", WORK, &["-g"]);
        machine
    }

    fn run(&self, script: &str) -> Outcome {
        let tools = Path::new(env!("CARGO_BIN_EXE_opreport")).with_file_name("");
        let path = format!("{}:{}", tools.display(), env::var("PATH").unwrap_or_default());
        let mut shell = Command::new("sh");
        shell.current_dir(&self.0).env("OPROFILE_CONFIG", self.0.path().join("daemonrc.toml"));
        run(shell.env("PATH", path).env_remove("DEBUGINFOD_URLS").args(["-exc", script]))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.run("opcontrol --shutdown");
    }
}

#[test]
fn eclipse() {
    need!(root());
    let machine = Machine::new();
    let script = "opcontrol --init
        opcontrol --setup --no-vmlinux --separate=library,kernel, --image=$PWD/work --callgraph=4
        opcontrol --setup --event=CPU_CLOCK:1000000:0:1:1
        opcontrol --reset
        opcontrol --start-daemon
        opcontrol --start
        ./work
        opcontrol --dump
        opcontrol --stop
        opcontrol --shutdown
        opreport -X -d > info.xml
        opreport -Xdg event:CPU_CLOCK > model.xml
        opcontrol --reset
        opcontrol --deinit";
    machine.run(script).success();
    let read = |name| fs::read_to_string(machine.0.path().join(name)).unwrap();
    assert!(
        read("info.xml").contains(r#"eventname="CPU_CLOCK" unitmask="0" setupcount="1000000""#)
    );
    let model = read("model.xml");
    assert_eq!(model.matches("<binary ").count(), 1, "{model}");
    assert!(
        model.contains(r#"name="spin" file=""#) && model.contains(r#"work.c" line="3""#),
        "{model}"
    );
}

#[test]
fn autotest() {
    need!(root());
    let machine = Machine::new();
    // As on most test machines, the file is not the running kernel's; kallsyms gives the names.
    let script = "cp work vmlinux; echo >> vmlinux; mkdir modules
        opcontrol --shutdown
        opcontrol --setup --vmlinux=$PWD/vmlinux --event=default
        opcontrol --reset
        opcontrol --start
        ./work
        opcontrol --stop
        opcontrol --dump
        opreport -l $PWD/vmlinux -p modules > kernel
        opreport --long-filenames > user";
    machine.run(script).success();
    let read = |name| fs::read_to_string(machine.0.path().join(name)).unwrap();
    assert!(
        read("kernel").lines().count() > 4 && !read("kernel").contains(" spin\n"),
        "{}",
        read("kernel")
    );
    assert!(read("user").lines().any(|row| row.ends_with("/work")), "{}", read("user"));
}
