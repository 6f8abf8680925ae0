//! Samples go to the right program, however its process came and went.

use harness::{need, program};

use crate::profile::is_about;
use crate::session::Session;

#[test]
fn thousands_of_short_runs_add_up_to_their_cpu_time() {
    let session = need!(Session::as_root());
    session.build("family.c", "runner", &["-pthread"]);
    session.build("burn.c", "brief", &[]);
    session.start(&["--event=CPU_CLOCK:250751"]);
    let millis: u64 = session.shell("./runner short ./brief 2000").stdout.trim().parse().unwrap();
    let profile = session.profile(&["comm:brief,runner"]);
    let (all, own) = (profile.in_image(""), session.stored(&["comm:brief"]).in_image(""));
    // What a child uses before its exec is the runner's by name, and the child's by rusage.
    assert!(
        own * 100 <= 4 * millis * 110 && all * 100 >= 4 * millis * 95,
        "{own} to {all} for {millis} ms"
    );
    assert!(profile.lost("") * 100 <= all, "{all}: {}", profile.0["losses"]);
    // Each run spends 3 ms there, whatever its exec costs on this machine.
    let hot = profile.in_function("/brief", "hot");
    assert!(hot * 100 >= 4 * 2000 * 3 * 90, "{hot} of {all}");
}

#[test]
fn a_parallel_build_has_a_binary_for_nearly_every_sample() {
    let session = need!(Session::as_root());
    need!(program("make"));
    let rule = format!(
        ".PHONY: all\nall: $(shell seq -f %g.o 24)\n%.o:\n\tcc -O2 -c {} -o $@\n",
        crate::session::source("family.c").display()
    );
    std::fs::write(session.path("Makefile"), rule).unwrap();
    session.start(&["--event=CPU_CLOCK:250751"]);
    session.shell("make -j8");
    let profile = session.profile(&["comm:make,cc,cc1,as,sh"]);
    let placed = profile.in_image("") - profile.in_image("anon") - profile.in_image("kernel (");
    assert!(profile.in_image("/cc1") > 1000);
    assert!(
        placed * 1000 >= (profile.in_image("") + profile.lost("")) * 995,
        "{placed}: {}",
        profile.0["losses"]
    );
}

#[test]
fn forks_and_execs_of_every_kind_go_to_the_right_application() {
    let session = need!(Session::as_root());
    session.build("family.c", "family", &["-pthread"]);
    let programs = ["vforked", "from-thread", "from-old-shell"];
    programs.iter().for_each(|name| {
        _ = session.build("burn.c", name, &[&format!("-DHOT={}", name.replace('-', "_"))])
    });
    let shell = session.hold("echo; cat; ./from-old-shell 300; true");
    session.start(&["--separate=kernel"]);
    session.shell("./family orphan | cat; ./family vfork ./vforked & ./family thread-exec ./from-thread; wait");
    shell.release();

    let profile = session.profile(&[]);
    profile.assert_burnt(session.path("family").to_str().unwrap(), "worker", 300);
    for name in programs {
        let path = session.path(name).display().to_string();
        profile.assert_burnt(&path, &name.replace('-', "_"), 300);
        assert!(is_about(profile.under(&path), 300), "{name}");
    }
}

#[test]
fn starting_and_restarting_in_a_fork_storm_loses_no_name_and_doubles_no_sample() {
    let session = need!(Session::as_root());
    session.build("family.c", "storm", &["-pthread"]);
    session.build("burn.c", "drop", &["-DHOT=in_storm"]);
    session.build("burn.c", "elder", &["-DHOT=older_than_daemon"]);
    let storm = session.hold("echo; exec ./storm short ./drop");
    let elders = [(); 3].map(|()| session.hold("exec ./elder 300 held"));
    std::fs::remove_file(session.path("elder")).unwrap();
    for elder in elders {
        session.start(&[]);
        elder.release();
        session.opcontrol(&["--shutdown"]).success();
    }
    let millis: u64 = storm.release().trim().parse().unwrap();
    let profile = session.stored(&[]);
    profile.assert_burnt("/elder", "older_than_daemon", 900);
    let named = profile.in_function("/drop", "in_storm");
    assert!(named > 100 && named < millis && profile.unnamed("/drop") * 100 <= named);
    assert!(profile.lost("") * 100 <= profile.in_image(""), "{}", profile.0["losses"]);
}

#[test]
fn a_worker_is_named_though_its_leader_has_exited() {
    let session = need!(Session::as_root());
    let path = session.build("family.c", "headless", &["-pthread", "-Wl,--build-id=none"]);
    let older = session.hold("exec ./headless leader-exits");
    let state = || std::fs::read_to_string(format!("/proc/{}/stat", older.0.id())).unwrap();
    harness::wait_until("the leader has exited", || state().contains(") Z"));
    session.start(&[]);
    let younger = session.hold("exec ./headless leader-exits");
    std::fs::remove_file(&path).unwrap();
    older.release();
    younger.release();
    session.profile(&[]).assert_burnt(path.to_str().unwrap(), "worker", 600);
}

#[test]
fn a_reused_pid_or_address_brings_no_crossover() {
    let session = need!(Session::as_root());
    session.build("family.c", "family", &["-pthread"]);
    session.build("loader.c", "loader", &[]);
    for name in ["first", "again"] {
        session.build("burn.c", name, &["-no-pie", &format!("-DHOT={name}_program")]);
        session.build(
            "library.c",
            format!("lib{name}.so"),
            &["-shared", "-fPIC", &format!("-DHOT={name}_library")],
        );
    }
    session.start(&[]);
    let script = "./family same-pid ./first ./again & ./loader libraries ./libfirst.so ./libagain.so; wait $!";
    let addresses = session.shell(script).stdout;
    assert_eq!(
        addresses.lines().next(),
        addresses.lines().nth(1),
        "both libraries had one address"
    );
    let profile = session.profile(&[]);
    for name in ["first", "again"] {
        profile.assert_burnt(&format!("/{name}"), &format!("{name}_program"), 300);
        profile.assert_burnt(&format!("/lib{name}.so"), &format!("{name}_library"), 300);
    }
}

#[test]
fn a_program_answers_to_the_link_that_it_was_started_through() {
    let session = need!(Session::as_root());
    session.build("disguise.c", "multi", &[]);
    session.build("disguise.c", "other", &[]);
    session.build("burn.c", "interpreter", &[]);
    session.shell(
        "for name in elder server a-name-of-many-bytes-1 a-name-of-many-bytes-2; do ln -s multi $name; done
         printf '#!%s 100\\n' $(pwd)/interpreter >script; chmod +x script",
    );
    let elder = session.hold("exec ./elder 200 title held");
    session.start(&[]);
    elder.release();
    session.shell(
        "./server 400 title; ./a-name-of-many-bytes-1 300 title; ./a-name-of-many-bytes-2 500 title
         ./multi 200 server; ./other 200 server; ./script </dev/null; rm elder server a-name*",
    );
    let multi = format!("app:{}", session.path("multi").display());
    session.profile(&[&multi]).assert_burnt("/multi", "hot", 1600);
    for (name, millis) in
        [("elder", 200), ("server", 400), ("a-name-of-many-bytes-1", 300), ("elder,server", 600)]
    {
        let profile = session.stored(&[&format!("app:{name}")]);
        profile.assert_burnt("/multi", "hot", millis);
        assert_eq!(profile.in_image("/other"), 0, "{name}");
    }
    for word in ["app:title", "app:script"] {
        session.opreport(&[word]).refused("no samples");
    }
}

#[test]
fn a_daemon_answers_to_its_link_though_its_parent_ended_unread() {
    let session = need!(Session::as_root());
    session.build("disguise.c", "multi", &[]);
    session.start(&[]);
    session.shell(
        "for name in a-daemon-of-many-bytes-1 a-daemon-of-many-bytes-2 a-daemon-of-many-bytes-3; do
             ln -s multi $name; ./$name 300 title detached | cat; rm $name
         done",
    );
    let multi = format!("app:{}", session.path("multi").display());
    session.profile(&[&multi]).assert_burnt("/multi", "hot", 900);
    for number in 1..=3 {
        let profile = session.stored(&[&format!("app:a-daemon-of-many-bytes-{number}")]);
        profile.assert_burnt("/multi", "hot", 300);
    }
}

#[test]
fn a_program_that_the_dynamic_linker_starts_is_its_own_application() {
    let session = need!(Session::as_root());
    need!(program("musl-gcc"));
    session.build("burn.c", "movable", &[]);
    session.build("burn.c", "fixed", &["-no-pie"]);
    session.shell(&format!("musl-gcc -O1 -o small {}", crate::session::source("burn.c").display()));
    let names = ["movable", "fixed", "small"];
    let command = |name| {
        format!(r"$(readelf -l {name} | sed -n 's/.*interpreter: \(.*\)]/\1/p') ./{name} 200")
    };
    let elders = names.map(|name| session.hold(&format!("exec {} held", command(name))));
    session.start(&[]);
    for (name, elder) in names.into_iter().zip(elders) {
        elder.release();
        session.shell(&command(name));
    }
    for name in names {
        let profile = session.profile(&[&format!("app:{}", session.path(name).display())]);
        profile.assert_burnt(&format!("/{name}"), "hot", 400);
    }
}
