//! Reading `opreport --format=folded`.

use harness::run;

use crate::session::{CLOCK, Session};

/// The stacks of one command.
#[derive(Debug)]
pub(crate) struct Stacks {
    /// Outermost frame first and each ended by `;`, with its samples.
    rows: Vec<(String, u64)>,
    /// They say why stacks were cut short.
    notes: String,
}

pub(crate) fn is_whole(stack: &str) -> bool {
    !stack.contains("[truncated]")
}

impl Stacks {
    /// Those that the daemon has of a command so far.
    pub(crate) fn of(session: &Session, command: &str) -> Self {
        session.opcontrol(&["--dump"]).success();
        Self::stored(session, &[&format!("comm:{command}")])
    }

    /// Those of a command line in user mode. `operf` goes before all other work, and the command
    /// does not.
    pub(crate) fn by_operf(session: &Session, flags: &[&str], command: &[&str]) -> Self {
        let mut operf = session.command("nice");
        operf.args(["-n", "-15", env!("CARGO_BIN_EXE_operf"), "-g", "--cpu-buffer-size=1000"]);
        if !flags.iter().any(|flag| flag.starts_with("--event")) {
            operf.arg(format!("{CLOCK}:0:0:1"));
        }
        operf.args(flags).arg("--session-dir").arg(session.directory());
        run(operf.args(["nice", "-n", "15"]).args(command)).success();
        Self::stored(session, &[])
    }

    pub(crate) fn stored(session: &Session, arguments: &[&str]) -> Self {
        let report = session.opreport(&[&["--format=folded"], arguments].concat()).success();
        let rows = report.stdout.lines().map(|line| line.rsplit_once(' ').unwrap());
        let rows = rows.map(|(stack, count)| (format!("{stack};"), count.parse().unwrap()));
        Self { rows: rows.collect(), notes: report.stderr }
    }

    pub(crate) fn count(&self, holds: impl Fn(&str) -> bool) -> u64 {
        self.rows.iter().filter(|(stack, _)| holds(stack)).map(|(_, count)| count).sum()
    }

    /// Those that pass through `function`.
    pub(crate) fn through(&self, function: &str) -> Self {
        self.such_that(|stack| stack.contains(&format!(";{function};")))
    }

    pub(crate) fn such_that(&self, holds: impl Fn(&str) -> bool) -> Self {
        let rows = self.rows.iter().filter(|(stack, _)| holds(stack));
        Self { rows: rows.cloned().collect(), notes: self.notes.clone() }
    }

    /// With only the frames of Python and JavaScript, and the mark of a cut.
    pub(crate) fn of_runtime(&self) -> Self {
        let is_kept = |frame: &&str| {
            [".py);", ".js);", "[truncated];"].iter().any(|end| frame.ends_with(end))
        };
        let narrowed = |stack: &str| {
            format!(";{}", String::from_iter(stack.split_inclusive(';').filter(is_kept)))
        };
        let rows = self.rows.iter().map(|(stack, count)| (narrowed(stack), *count));
        Self { rows: rows.collect(), notes: self.notes.clone() }
    }

    /// Asserts that 99% of the stacks are as `holds` wants them.
    #[track_caller]
    pub(crate) fn assert_nearly_all(&self, holds: impl Fn(&str) -> bool) {
        self.assert_share(99, 200, holds);
    }

    /// Asserts that there are more than `least` stacks, and that `percent` of them hold.
    #[track_caller]
    pub(crate) fn assert_share(&self, percent: u64, least: u64, holds: impl Fn(&str) -> bool) {
        let (right, all) = (self.count(&holds), self.count(|_| true));
        let wrong = Vec::from_iter(self.rows.iter().filter(|(stack, _)| !holds(stack)).take(10));
        assert!(
            all > least && right * 100 >= all * percent,
            "{right} of {all}; others: {wrong:#?}\n{}",
            self.notes
        );
    }

    /// Asserts that the last function of `path` is reached by that path from its thread's entry,
    /// and that the few stacks which are cut hold an end of it and nothing else.
    #[track_caller]
    pub(crate) fn assert_path(&self, path: &str) {
        let stacks = self.through(path.rsplit(';').next().unwrap());
        stacks
            .assert_share(99, 50, |stack| is_whole(stack) && stack.contains(&format!(";{path};")));
        stacks.assert_no_other_path(path);
    }

    #[track_caller]
    pub(crate) fn assert_no_other_path(&self, path: &str) {
        let path = format!(";{path};");
        let mut ends = path.match_indices(';').map(|(at, _)| format!("[truncated]{}", &path[at..]));
        ends.next_back();
        self.assert_share(100, 50, |stack| {
            stack.contains(&path) || ends.clone().any(|end| stack.contains(&end))
        });
    }
}
