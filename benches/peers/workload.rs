//! A busy host, with a compiler on one CPU and python3 and xz on the other; a C++ build; and
//! a storm of large and of brief programs.

use std::fmt::Write;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use crate::Outcome;

const SCRIPT: &str = "
    taskset -c 0 sh -c 'while gcc -O2 -c unit.c; do :; done' &
    taskset -c 1 sh -c 'while /usr/bin/python3 work.py && xz -T1 <text >/dev/null; do :; done'";
/// Each unit is another program, since its templates get other arguments.
const CPP_BUILD: &str = "
    for first in 1 2; do
        (n=$first; while g++ -std=c++20 -O2 -g -Wall -Wextra -DNDEBUG -DUNIT=$n -Iinclude \\
            -MD -MF unit$first.d -c unit.cpp -o unit$first.o; do n=$((n + 2)); done) &
    done
    wait";
/// Chromium runs as root only without its sandbox, and gets no network but a page of its own.
const STORM: &str = "
    while rustc -O --edition=2024 --crate-type=lib unit.rs; do :; done &
    while chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run \
        --disable-background-networking --disable-component-update --disable-sync \
        --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=chromium \
        --screenshot=page.png page.html >/dev/null 2>&1; do :; done &
    while /bin/true; do :; done &
    while (:); do :; done";
const RUST: &str = "pub fn count(text: &str) -> String {
    let mut words = std::collections::BTreeMap::<String, Vec<usize>>::new();
    text.split(' ').enumerate().for_each(|(at, word)| words.entry(word.into()).or_default().push(at));
    format!(\"{:?}\", std::collections::HashMap::<_, _>::from_iter(words))
}";
const PAGE: &str = "<body><script>for (let n = 0; n < 20000; n++)
    document.body.appendChild(document.createElement('p')).textContent = n ** 0.5</script>";
const PYTHON: &str = "import json, re
for n in range(60):
    rows = [{'id': i, 'name': 'row %d' % (i * 7919 % 5003)} for i in range(5000)]
    rows = json.loads(json.dumps(sorted(rows, key=lambda row: row['name'])))
    sum(len(re.findall(r'\\d+', row['name'])) for row in rows)
";

/// Ends when dropped.
pub(crate) struct Busy(Pid);

impl Busy {
    pub(crate) fn prepare(directory: &Path) -> Outcome {
        let mut unit = String::from("#include <stdio.h>\n#include <string.h>\n");
        for n in 1..150 {
            writeln!(
                unit,
                "int f{n}(int *a, int n, char *s) {{ int t = 0; for (int i = 0; i < n; i++) {{ \
                 for (int j = 0; j < {n} % 7 + 2; j++) t += a[i * j] * {n} ^ t >> 3; \
                 if (t % {n} == 3) t += sprintf(s, \"%d\", t) + strlen(s); }} return t; }}"
            )?;
        }
        fs::write(directory.join("unit.c"), unit)?;
        fs::write(directory.join("unit.cpp"), include_str!("unit.cpp"))?;
        fs::write(directory.join("unit.rs"), RUST)?;
        fs::write(directory.join("page.html"), PAGE)?;
        fs::write(directory.join("work.py"), PYTHON)?;
        let text: String = (0..150_000u64).map(|n| format!("{} ", n * n % 1_000_003)).collect();
        Ok(fs::write(directory.join("text"), text)?)
    }

    pub(crate) fn start(directory: &Path) -> Outcome<Self> {
        Self::running(SCRIPT, directory)
    }

    pub(crate) fn build_cpp(directory: &Path) -> Outcome<Self> {
        Self::running(CPP_BUILD, directory)
    }

    pub(crate) fn storm(directory: &Path) -> Outcome<Self> {
        Self::running(STORM, directory)
    }

    fn running(script: &str, directory: &Path) -> Outcome<Self> {
        let mut shell = Command::new("sh");
        let child = shell
            .args(["-c", script])
            .env("TMPDIR", directory)
            .current_dir(directory)
            .process_group(0)
            .spawn()?;
        Ok(Self(Pid::from_raw(child.id() as i32)))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let _ = killpg(self.0, Signal::SIGKILL);
        while waitpid(Pid::from_raw(-self.0.as_raw()), None).is_ok() {}
    }
}
