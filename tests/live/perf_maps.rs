//! Whose names generated code gets: across forks, changes of user, and in files that are not ELF.

use std::fs;

use harness::need;

use crate::profile::{Profile, is_about};
use crate::session::{NOBODY, Session};

/// `forking_jit.c`, under a command name of its own.
struct Jit {
    session: Session,
    name: String,
}

impl Jit {
    fn new(session: Session) -> Self {
        let name = session.path("").file_name().unwrap().to_str().unwrap().replace('.', "j");
        session.build("forking_jit.c", &name, &[]);
        Self { session, name }
    }

    fn started(session: Session) -> Self {
        session.start(&[]);
        Self::new(session)
    }

    /// In `steps`, a child's are in parentheses. The pipe stays open until all have ended.
    fn script(&self, steps: &str) -> String {
        let mut steps = steps.to_owned();
        while let Some(open) = steps.rfind('(') {
            let close = open + steps[open..].find(')').unwrap();
            let child = &steps[open + 1..close];
            let fork = format!("fork {} {child}", child.split_whitespace().count());
            steps.replace_range(open..=close, &fork);
        }
        format!("./{} {steps} 2>>maps | cat", self.name)
    }

    fn run(&self, steps: &str) -> Profile {
        self.session.shell(&self.script(steps));
        self.profile()
    }

    /// Has the daemon catch up where the steps say `hold`.
    fn run_with_pause(&self, steps: &str) -> Profile {
        let held = self.session.hold(&self.script(steps));
        self.session.opcontrol(&["--dump"]).success();
        held.release();
        self.profile()
    }

    fn profile(&self) -> Profile {
        self.session.profile(&[&format!("comm:{}", self.name)])
    }
}

impl Drop for Jit {
    fn drop(&mut self) {
        let maps = fs::read_to_string(self.session.path("maps")).unwrap_or_default();
        maps.lines()
            .filter(|map| map.starts_with("/tmp/perf-"))
            .for_each(|map| _ = fs::remove_file(map));
    }
}

#[test]
fn a_child_has_its_own_names_and_those_that_it_inherited() {
    let jit = Jit::started(need!(Session::as_root()));
    let profile = jit.run("name 0 old (name 1 own await run 0 run 1) name 1 later go");
    profile.assert_burnt("anon", "old", 300);
    profile.assert_burnt("anon", "own", 300);
    assert_eq!(profile.in_function("anon", "later"), 0);
}

#[test]
fn a_name_that_the_parent_gives_later_never_reaches_the_child() {
    let jit = Jit::started(need!(Session::as_root()));
    let profile = jit.run("name 0 old (write 1 await run 0 run 1) name 0 later name 1 later go");
    assert_eq!(profile.in_function("anon", "later"), 0);
    assert!(is_about(profile.in_image("anon"), 600));
    let profile = jit.run_with_pause("name 0 sure nap (await run 0) hold name 0 later go");
    profile.assert_burnt("anon", "sure", 300);
}

#[test]
fn a_child_without_a_map_keeps_a_name_from_just_before_the_fork() {
    let jit = Jit::started(need!(Session::as_root()));
    jit.run_with_pause("name 0 fresh (run 0 hold) go").assert_burnt("anon", "fresh", 300);
}

#[test]
fn a_grandchild_keeps_the_names_of_ancestors_that_have_gone() {
    let jit = Jit::started(need!(Session::as_root()));
    let profile = jit.run("name 0 first name 1 hidden nap (name 1 second nap (await run 0 run 1))");
    profile.assert_burnt("anon", "first", 300);
    profile.assert_burnt("anon", "second", 300);
}

#[test]
fn a_child_has_its_own_jitdump_and_its_parents_as_of_the_fork() {
    let jit = Jit::started(need!(Session::as_root()));
    let child = "dump . name 1 own (await run 0 run 1) name 1 later go";
    let profile = jit.run(&format!(
        "dump . name 0 old name 1 hidden (await {child}) name 0 later name 1 later run 0 go"
    ));
    for function in ["old", "own", "later"] {
        profile.assert_burnt(".dump", function, 300);
    }
}

#[test]
fn memory_that_a_child_maps_anew_has_only_its_own_names() {
    for dump in ["", "dump ."] {
        let jit = Jit::started(need!(Session::as_root()));
        let child = format!("remap write 0 run 0 {dump} name 1 own run 1 (run 0)");
        let profile = jit.run(&format!("{dump} name 0 old nap nap ({child} go) go"));
        assert_eq!(profile.in_function("", "old"), 0);
        assert!(is_about(profile.in_function("", "own"), 300));
    }
}

#[test]
fn a_child_that_only_protects_its_code_again_keeps_its_names() {
    let jit = Jit::started(need!(Session::as_root()));
    jit.run_with_pause("name 0 old nap (protect run 0 hold) go").assert_burnt("anon", "old", 300);
    let profile =
        jit.run_with_pause("name 0 brief nap (protect run 0 hold remap write 0 run 0 run 0) go");
    assert!(profile.in_function("anon", "brief") < 500);
}

#[test]
fn names_from_before_an_exec_do_not_name_the_next_program() {
    let jit = Jit::started(need!(Session::as_root()));
    let profile =
        jit.run_with_pause("name 0 old exec write 0 run 0 hold name 1 new run 1 (run 0) go");
    assert_eq!(profile.in_function("anon", "old"), 0);
    profile.assert_burnt("anon", "new", 300);
    jit.run("write 0 exec nap name 0 first run 0").assert_burnt("anon", "first", 300);
}

#[test]
fn a_process_that_changes_its_user_keeps_its_map() {
    let jit = Jit::new(need!(Session::as_root()));
    let older = jit.session.hold(&jit.script(&format!("name 0 older user {NOBODY} hold run 0")));
    jit.session.start(&[]);
    older.release();
    jit.run(&format!("name 0 before user {NOBODY} run 0"));
    let profile =
        jit.run_with_pause(&format!("write 0 run 0 hold user {NOBODY} name 1 after run 1"));
    for function in ["older", "before", "after"] {
        profile.assert_burnt("anon", function, 300);
    }
}

#[test]
fn another_users_map_is_not_trusted() {
    let jit = Jit::started(need!(Session::as_root()));
    // Code in a file has its map looked at only once it runs, by when that is another user's.
    let steps = format!("file memfd p name 0 planted give 4321 user {NOBODY} run 0");
    let profile = jit.run(&steps);
    assert_eq!(profile.in_function("", "planted"), 0);
    assert!(is_about(profile.unnamed("memfd:arena"), 300));
}

#[test]
fn a_perf_map_names_code_in_a_file_that_is_not_elf() {
    let jit = Jit::started(need!(Session::as_root()));
    for (index, file) in ["memfd p", "memfd s", "App.dll p", "arena s"].iter().enumerate() {
        let function = format!("method{index}");
        jit.run(&format!("file {file} name 0 {function} run 0"))
            .assert_burnt("anon", &function, 300);
    }
    let profile = jit.run("file App.dll p write 0 (name 1 own await run 1) name 1 later go");
    profile.assert_burnt("anon", "own", 300);
    // A file that the map says nothing of stays an image.
    let profile = jit.run("name 0 elsewhere file Other.dll p write 0 run 0");
    assert!(is_about(profile.unnamed("Other.dll"), 300));
}
