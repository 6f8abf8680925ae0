//! A busy host, with a compiler on one CPU and python3 and xz on the other; and a C++ build.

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
