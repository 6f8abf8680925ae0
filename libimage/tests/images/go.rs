//! Stripped Go has its names, lines and inlined calls, however it was linked.

use std::path::Path;
use std::{env, fs};

use harness::{need, program};
use libimage::LinkAddress;

use crate::fixtures::{directory, extent, name_at, shell, table, without_section_headers};
use crate::lines::{find_lines, system_finder};

const SOURCE: &str = "package main

var sink int

func inner(n int) {
	sink += n * n
}

func outer(n int) {
	inner(n + 1)
}

//go:noinline
func work(n int) {
	outer(n)
}

func main() { work(sink) }
";

/// Runs `script`, which makes `demo` with the Go that `GO` names, or the one on the path.
fn build(directory: &Path, script: &str) {
    fs::write(directory.join("main.go"), SOURCE).expect("the source can be written");
    fs::write(
        directory.join("c.go"),
        "package main\n// int one(void) { return 1; }\nimport \"C\"\n",
    )
    .expect("the source can be written");
    let (go, cache) = (env::var("GO").unwrap_or("go".into()), env!("CARGO_TARGET_TMPDIR"));
    let settings = format!("GOCACHE={cache}/go GOTOOLCHAIN=local CGO_ENABLED=1 CC=cc");
    shell(directory, &format!("export {settings}; unset GOROOT; go={go}\n{script}"));
}

#[track_caller]
fn assert_known(whole: &Path, stripped: &Path) {
    let (mut work, finder) = (extent(whole, "main.work"), system_finder());
    let table = table(stripped);
    assert_eq!(name_at(&table, work.start), Some("main.work"), "{stripped:?}");
    assert_eq!(name_at(&table, work.end - 1), Some("main.work"), "{stripped:?}");
    let lines = find_lines(stripped, &finder).expect("it has lines");
    let is_innermost = |address| {
        let frames = lines.frames(LinkAddress(address), &finder);
        let places = frames.iter().map(|frame| (frame.function.as_deref(), frame.line));
        places.eq([(Some("main.inner"), Some(6)), (Some("main.outer"), Some(10)), (None, Some(15))])
    };
    assert!(work.any(is_innermost), "{stripped:?}");
}

#[track_caller]
fn assert_known_when_stripped(script: &str) {
    let directory = directory();
    let path = |name| directory.path().join(name);
    build(directory.path(), &format!("{script}\nllvm-objcopy --strip-all demo small"));
    assert_known(&path("demo"), &path("small"));
    assert_known(&path("demo"), &without_section_headers(&path("small")));
}

#[test]
fn with_gos_own_linker() {
    need!(program("go").and(program("llvm-objcopy")));
    for target in ["amd64", "arm64"] {
        for mode in ["exe", "pie"] {
            let settings = format!("CGO_ENABLED=0 GOARCH={target}");
            assert_known_when_stripped(&format!(
                "{settings} $go build -buildmode={mode} -o demo main.go"
            ));
        }
    }
}

#[test]
fn with_c_code_and_other_linkers() {
    need!(program("go").and(program("llvm-objcopy")).and(program("ld.lld")));
    for linker in ["bfd", "lld"] {
        for mode in ["exe", "pie", "c-shared"] {
            let flags = format!("-buildmode={mode} -ldflags=-extldflags=-fuse-ld={linker}");
            assert_known_when_stripped(&format!("$go build {flags} -o demo main.go c.go"));
        }
    }
}

#[test]
fn inside_a_c_program_that_keeps_its_own_symbols_and_dwarf() {
    need!(program("go"));
    let directory = directory();
    let script = "$go build -buildmode=c-archive -ldflags=-w -o go.a main.go c.go
                  echo 'int main(void) { return 0; }' >host.c
                  cc -g -o demo host.c -Wl,--whole-archive go.a -Wl,--no-whole-archive -pthread
                  objcopy -w -N 'main.*' -N 'runtime.*' demo small";
    build(directory.path(), script);
    assert_known(&directory.path().join("demo"), &directory.path().join("small"));
}

#[test]
fn an_embedded_program_lends_no_names() {
    need!(program("go").and(program("llvm-objcopy")));
    assert_known_when_stripped(
        r#"echo 'package main; func main() {}' >other.go; $go build -o other other.go
           printf 'package main\nimport _ "embed"\n//go:embed other\nvar other string\n' >embed.go
           echo 'func init() { println(other) }' >>embed.go
           $go build -o demo main.go embed.go"#,
    );
}
