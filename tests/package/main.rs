//! Installing the tools, in a mount namespace where every change to the system is thrown away.

#![cfg(test)]

use std::path::Path;
use std::process::Command;

use harness::{Missing, Outcome, compile_c, need, program, run};

const WORK: &str = "#include <time.h>\n\
    __attribute__((noinline)) void installed_work(void) { for (volatile int i = 0; i < 1000000; i++) {} }\n\
    int main(void) { while (clock() < CLOCKS_PER_SEC) installed_work(); }";

fn build_directory() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_opcontrol")).parent().unwrap()
}

/// Runs `script` in `scratch`, on a system without systemd whose files only it sees change.
fn on_throwaway_system(scratch: &Path, script: &str) -> Outcome {
    std::fs::set_permissions(scratch, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    compile_c(scratch, "work", WORK, &["-O1"]);
    let setup = "mkdir layers; mount -t tmpfs none layers; mount -t tmpfs none /run
        for top in etc usr var; do
            mkdir layers/$top layers/$top.work
            mount -t overlay none -o lowerdir=/$top,upperdir=layers/$top,workdir=layers/$top.work /$top
        done
        rm -rf /var/lib/oprofile /etc/oprofile";
    let mut command = Command::new("unshare");
    command
        .args(["--mount", "--net", "sh", "-exc", &format!("{setup}\n{script}")])
        .current_dir(scratch);
    command
        .env_clear()
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
        .env("TOOLS", build_directory());
    run(&mut command).success()
}

#[test]
fn the_package_profiles_the_machine_and_its_removal_leaves_the_samples() {
    need!(harness::root().and(program("dpkg-deb")));
    let has_manuals = build_directory().join("examples/manuals").exists();
    need!(has_manuals.then_some(()).ok_or(Missing::Prerequisite("the example `manuals`".into())));
    let scratch = tempfile::tempdir().unwrap();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/deb");
    // Packing a debug build tightly would take most of the test's time.
    let mut build = Command::new(script);
    build.env("DPKG_DEB_COMPRESSOR_LEVEL", "1");
    run(build.arg(build_directory()).arg(scratch.path())).success();

    let outcome = on_throwaway_system(
        scratch.path(),
        r#"dpkg --path-include='/usr/share/man/*' --install oprofile-rs_*.deb
        trap '"$TOOLS/opcontrol" --shutdown' EXIT
        zgrep -F 'max\-age' /usr/share/man/man1/opcontrol.1.gz
        bash -c '. /usr/share/bash-completion/completions/opreport; complete -p opreport'
        zgrep -F 'perf events' /usr/share/man/man1/op-check-perfevents.1.gz
        op-check-perfevents
        if opcontrol --install-service; then exit 1; fi
        opcontrol --start; ./work; opcontrol --dump; opcontrol --status
        setpriv --reuid=nobody --regid=nogroup --groups=oprofile sh -ec 'opcontrol --dump; opcontrol --status'
        if opship --has-url; then exit 1; fi
        test "$(id -gn opship)" = oprofile -a -L /etc/systemd/system/multi-user.target.wants/opship.service
        zgrep -F 'all\-samples' /usr/share/man/man1/opship.1.gz
        cp /usr/bin/opreport .
        dpkg --purge oprofile-rs
        test ! -e /usr/bin/oprofiled
        "$TOOLS/opcontrol" --status
        setpriv --reuid=nobody --regid=nogroup --groups=oprofile ./opreport -l comm:work
        if setpriv --reuid=nobody --regid=nogroup --clear-groups ./opreport -l comm:work; then exit 1; fi"#,
    );
    for expected in
        ["Daemon running", ":97hz", "depth: 128", "Daemon not running", " installed_work\n"]
    {
        assert!(outcome.stdout.contains(expected), "no {expected:?} in {}", outcome.stdout);
    }
    for expected in ["use `opcontrol --start`", "no permission"] {
        assert!(outcome.stderr.contains(expected), "no {expected:?} in {}", outcome.stderr);
    }
}

#[test]
fn the_service_installs_and_uninstalls_without_a_package() {
    need!(harness::root());
    let scratch = tempfile::tempdir().unwrap();
    let outcome = on_throwaway_system(
        scratch.path(),
        r#"mkdir /etc/oprofile; echo CALLGRAPH=7 >/etc/oprofile/daemonrc
        "$TOOLS/opcontrol" --install-service
        $(sed -n 's/^ExecStart=\([^ ]*\).*/\1/p' /etc/systemd/system/oprofiled.service) --version
        "$TOOLS/opcontrol" --uninstall-service
        test ! -e /etc/systemd/system/oprofiled.service -a ! -e /usr/local/libexec/oprofiled
        "$TOOLS/opcontrol" --status"#,
    );
    for expected in ["\noprofiled 0.", "Event 0: default:97hz", "Call-graph depth: 7"] {
        assert!(outcome.stdout.contains(expected), "no {expected:?} in {}", outcome.stdout);
    }
}

#[test]
fn a_first_installation_without_a_package_records_stacks() {
    need!(harness::root());
    let scratch = tempfile::tempdir().unwrap();
    let script = r#""$TOOLS/opcontrol" --install-service; "$TOOLS/opcontrol" --status"#;
    let outcome = on_throwaway_system(scratch.path(), script);
    for expected in ["Event 0: default:97hz", "Call-graph depth: 128"] {
        assert!(outcome.stdout.contains(expected), "no {expected:?} in {}", outcome.stdout);
    }
}
