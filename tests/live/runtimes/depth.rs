//! Stacks whose native frames give out before the runtime's begin. To lose those without a word
//! would hide just the functions that call the kernel or a C library.

use std::fs;

use harness::{compile_c, need};

use super::builds::{Build, frames, javas, nodes, pythons};
use crate::folded::{Stacks, is_whole};
use crate::session::{CLOCK, Session};

const PYTHON: &str = "
def reads(source):
    for _ in range(200): source.read(1 << 20)
open('/proc/thread-self/comm', 'w').write('busy')
reads(open('/dev/urandom', 'rb', buffering=0))";

const JAVASCRIPT: &str = "
    const fs = require('fs'), bytes = Buffer.alloc(1 << 20);
    function reads(source) { for (let i = 0; i < 200; i++) fs.readSync(source, bytes); }
    fs.writeFileSync('/proc/thread-self/comm', 'busy');
    reads(fs.openSync('/dev/urandom'));
    fs.writeFileSync('/proc/thread-self/comm', 'done');";

const JAVA: &str = r#"
    import java.io.*;
    class Reads {
        static native void deep();
        static void rename(String name) throws IOException {
            try (Writer comm = new FileWriter("/proc/thread-self/comm")) { comm.write(name); }
        }
        public static void main(String[] library) throws Exception {
            InputStream source = new FileInputStream("/dev/urandom");
            byte[] bytes = new byte[1 << 20];
            rename("busy");
            if (library.length == 0) {
                for (int i = 0; i < 200; i++) source.read(bytes);
            } else {
                System.load(library[0]);
                deep();
            }
            rename("done");
            Thread.sleep(500);
        }
    }"#;

fn java_session(build: &Build) -> Session {
    let session = Session::new();
    fs::write(session.path("Reads.java"), JAVA).unwrap();
    session.shell(&format!("{}/bin/javac Reads.java", build.jdk().display()));
    session
}

/// At the first depth the kernel cuts its own chain, and at the others we do, further and further out.
fn assert_frames_at_each_depth(session: &Session, line: &[&str], file_ending: &str) {
    println!("with {}", line[0]);
    for depth in [2, 6, 9] {
        Stacks::by_operf(session, &[CLOCK, &format!("--callgraph={depth}")], line);
        let in_kernel = |stack: &str| stack.contains("urandom") || stack.contains("chacha");
        let mixed = Stacks::stored(session, &["comm:busy"]).such_that(in_kernel);
        mixed.assert_share(95, 50, |stack| !is_whole(stack) && stack.contains(file_ending));
        let native = Stacks::stored(session, &["comm:busy", "--frames=native"]);
        let callers = |stack: &str| frames(stack).filter(|&it| it != "[truncated]").count() - 1;
        native.assert_share(100, 50, |stack| callers(stack) <= depth);
    }
}

#[test]
fn python_is_named_however_many_frames_the_kernel_has() {
    for build in need!(pythons()) {
        let line = [build.program(), "-c", PYTHON];
        assert_frames_at_each_depth(&Session::new(), &line, ";reads (<string>);");
    }
}

#[test]
fn javascript_is_named_however_many_frames_the_kernel_has() {
    for build in need!(nodes()) {
        let line = [build.program(), "-e", JAVASCRIPT];
        assert_frames_at_each_depth(&Session::new(), &line, ";reads ([eval]);");
    }
}

#[test]
fn java_is_named_however_many_frames_the_kernel_has() {
    for build in need!(javas()) {
        let line = [build.program(), "-cp", ".", "Reads"];
        assert_frames_at_each_depth(&java_session(&build), &line, " (FileInputStream.java);");
    }
}

#[test]
fn java_that_lies_past_the_copy_is_told_of() {
    const LARGE_FRAME: &str = "
        void Java_Reads_deep(void) {
            volatile char room[100000];
            for (long turn = 0; turn < 400000000; turn++) room[turn % sizeof room] = 1;
        }";
    for build in need!(javas()) {
        let session = java_session(&build);
        let flags = ["-shared", "-fPIC"];
        let library = compile_c(&session.path(""), "libdeep.so", LARGE_FRAME, &flags);
        let line = [build.program(), "-cp", ".", "Reads", library.to_str().unwrap()];
        Stacks::by_operf(&session, &[], &line);
        let notes = session.opreport(&["--format=folded", "comm:busy"]).success().stderr;
        let reason = notes.lines().find(|line| line.contains("cut short in native code"));
        let share = reason.and_then(|line| line.split('%').next()?.trim().parse::<f64>().ok());
        assert!(share.is_some_and(|percent| percent > 80.0), "{notes}");
    }
}
