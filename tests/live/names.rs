//! Names that are right, whatever becomes of the binary.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use harness::{need, program, run};

use crate::profile::is_about;
use crate::session::{Session, source};

const SHARED: [&str; 2] = ["-shared", "-fPIC"];

/// The path of a file in the session, as reports give it.
fn at(session: &Session, name: &str) -> String {
    session.path(name).display().to_string()
}

#[test]
fn every_linker_and_layout_names_the_hot_function_and_never_a_neighbour() {
    let session = need!(Session::as_root());
    need!(program("ld.lld").and(program("mold")));
    session.build("loader.c", "loader", &[]);
    session.start(&[]);
    for linker in ["bfd", "lld", "mold"] {
        let with = format!("-fuse-ld={linker}");
        for layout in ["-pie", "-no-pie", "-static"] {
            session.build("burn.c", format!("{linker}{layout}"), &[&with, layout]);
        }
        session.build("library.c", format!("{linker}-shared"), &[&with, SHARED[0], SHARED[1]]);
        session.shell(&format!(
            "for layout in pie no-pie static; do ./{linker}-$layout 300 & done; ./loader libraries ./{linker}-shared; wait; rm {linker}-*"
        ));
    }
    let profile = session.profile(&[]);
    for linker in ["bfd", "lld", "mold"] {
        for layout in ["pie", "no-pie", "static", "shared"] {
            let image = at(&session, &format!("{linker}-{layout}"));
            profile.assert_burnt(&image, "hot", 300);
            assert_eq!(
                ["before", "after", "hidden"].map(|name| profile.in_function(&image, name)),
                [0; 3]
            );
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_program_is_named() {
    let session = need!(Session::as_root());
    session.build("bare32.c", "bare32", &["-m32", "-nostdlib", "-static"]);
    session.start(&["--callgraph=8"]);
    session.shell("./bare32");
    let (profile, image) = (session.profile(&[]), at(&session, "bare32"));
    assert!(profile.in_function(&image, "hot") > 30);
    assert_eq!(profile.in_function(&image, "hot"), profile.in_image(&image));
}

#[test]
fn code_outside_every_symbol_is_unnamed_and_stubs_are_named() {
    let session = need!(Session::as_root());
    session.build("loader.c", "loader", &[]);
    session.build("library.c", "libstripped.so", &[&SHARED[..], &["-DHIDDEN", "-s"]].concat());
    let hardened = if cfg!(target_arch = "x86_64") { "-Wl,-z,ibtplt" } else { "-Wl,-z,now" };
    let kinds = [
        ("lazy", "-Wl,-z,lazy"),
        ("now", "-Wl,-z,now"),
        ("hardened", hardened),
        ("global", "-Wl,-x"),
    ];
    for (name, flag) in kinds {
        session.build("stubs.c", name, &["-L.", "-lstripped", "-Wl,-rpath,$ORIGIN", flag]);
    }
    session.start(&["--event=CPU_CLOCK:250751"]);
    session.shell(
        "./lazy & ./now & ./hardened & ./global & ./loader libraries ./libstripped.so; wait",
    );

    let (profile, library) = (session.profile(&[]), at(&session, "libstripped.so"));
    assert!(is_about(profile.unnamed(&library), 1200));
    assert_eq!(profile.in_function(&library, "hot"), 0);
    for (name, _) in kinds {
        assert!(profile.in_function(&at(&session, name), "nothing@plt") > 0, "{name}");
        // Only local symbols can vouch for the end of a function without a size.
        let path = at(&session, name);
        let (named, unnamed) = (profile.in_function(&path, "unsized"), profile.unnamed(&path));
        assert!(is_about(named + unnamed, 800), "{name}");
        assert!(if name == "global" { named == 0 } else { is_about(named, 800) }, "{name}");
    }
    assert!(profile.matching("[vdso]", "clock_getres") > 400);
    assert!(session.opreport(&["-l", &library]).stderr.contains("unnamed"));
}

#[test]
fn aliases_get_their_public_name() {
    let session = need!(Session::as_root());
    session.build("loader.c", "loader", &[]);
    fs::write(session.path("versions"), "V1 { global: *; };").unwrap();
    session.build(
        "library.c",
        "aliased.so",
        &[&SHARED[..], &["-DALIASES", "-DHOT=public_name", "-Wl,--version-script=versions"]]
            .concat(),
    );
    session.start(&[]);
    session.shell("./loader libraries ./aliased.so");
    session.profile(&[]).assert_burnt(&at(&session, "aliased.so"), "public_name", 300);
}

#[test]
fn debug_data_counts_whenever_it_comes_unless_it_is_another_builds() {
    let session = need!(Session::as_root());
    session.build("burn.c", "with-id", &["-g", "-DHOT=by_id"]);
    session.build("burn.c", "without-id", &["-g", "-DHOT=by_checksum", "-Wl,--build-id=none"]);
    session.build("burn.c", "impostor", &["-g", "-DHOT=wrong"]);
    session.shell("mkdir later; for name in with-id without-id; do objcopy --only-keep-debug $name later/$name.debug; objcopy -S --add-gnu-debuglink=later/$name.debug $name; done");
    session.start(&[]);
    session.shell("./with-id 300 & ./without-id 300; wait; cp impostor with-id.debug");
    let (with, without) = (at(&session, "with-id"), at(&session, "without-id"));

    let refused = session.profile(&[&with]);
    assert!(is_about(refused.unnamed(&with), 300) && refused.in_function(&with, "wrong") == 0);
    assert!(session.opreport(&["-l", &with]).stderr.contains("with-id.debug"));
    session.shell("mv later/* .");
    let profile = session.stored(&[]);
    profile.assert_burnt(&with, "by_id", 300);
    profile.assert_burnt(&without, "by_checksum", 300);
}

#[test]
fn packed_symbols_and_stripped_go_are_named_after_their_files_are_gone() {
    let session = need!(Session::as_root());
    need!(program("xz").and(program("go")));
    session.build("burn.c", "mini", &[]);
    session.shell("objcopy --only-keep-debug mini symbols; xz symbols; objcopy -S --add-section .gnu_debugdata=symbols.xz mini");
    let mut go = session.command("go");
    run(go
        .args(["build", "-ldflags=-s -w", "-o", "gopher"])
        .arg(source("spin.go"))
        .env("GOCACHE", session.path("cache")))
    .success();
    session.start(&[]);
    session.shell("./mini 300 & ./gopher; wait; rm mini gopher symbols.xz");
    let (profile, gopher) = (session.profile(&[]), at(&session, "gopher"));
    profile.assert_burnt(&at(&session, "mini"), "hot", 300);
    assert!(profile.in_function(&gopher, "main.spin") * 10 > profile.in_image(&gopher) * 9);
}

#[test]
fn an_upgraded_binary_is_two_images_with_their_own_names() {
    let session = need!(Session::as_root());
    session.start(&[]);
    for id in ["uuid", "none"] {
        for upgrade in ["mv", "cp"] {
            let (app, flag) = (format!("app-{id}-{upgrade}"), format!("-Wl,--build-id={id}"));
            session.build("burn.c", &app, &[&format!("-DHOT=old_{upgrade}"), &flag]);
            session.build("burn.c", "next", &[&format!("-DHOT=new_{upgrade}"), &flag]);
            session.shell(&format!(
                "./{app} 250; {upgrade} next {app}; ./{app} 250; rm -f {app} next"
            ));
            let (profile, image) = (session.profile(&[]), at(&session, &app));
            profile.assert_burnt(&image, &format!("old_{upgrade}"), 250);
            profile.assert_burnt(&image, &format!("new_{upgrade}"), 250);
            assert_eq!(profile.identities(&image), 2);
        }
    }
}

#[test]
fn builds_that_differ_only_in_their_names_are_told_apart_and_a_stripped_copy_is_not() {
    let session = need!(Session::as_root());
    let id = format!("-Wl,--build-id=0x{:016x}", u64::from(std::process::id()) + 1);
    session.build("burn.c", "one", &["-DHOT=first_name", &id]);
    session.build("burn.c", "two", &["-DHOT=other_name", &id]);
    session.start(&[]);
    session.shell("strip one -o bare; ./one 300; ./bare 300");
    session.opcontrol(&["--shutdown"]).success();
    session.start(&[]);
    session.shell("./two 300; rm one two bare");
    let (profile, directory) = (session.profile(&[]), at(&session, ""));
    profile.assert_burnt(&at(&session, "one"), "first_name", 600);
    profile.assert_burnt(&at(&session, "two"), "other_name", 300);
    assert_eq!(profile.identities(&directory), 2);
    let notes = session.opreport(&[&at(&session, "one")]).stderr;
    assert!(notes.contains("copies of one binary") && notes.contains("/bare"), "{notes}");
}

#[test]
fn containers_with_different_builds_at_one_path_keep_their_own_names() {
    let session = need!(Session::as_root());
    session.shell("mkdir bin first second twin lower upper work");
    session.build("burn.c", "bin/app", &["-DHOT=on_host"]);
    session.build("burn.c", "first/app", &["-DHOT=in_first"]);
    session.build("burn.c", "second/app", &["-DHOT=in_second", "-Wl,--build-id=none", "-static"]);
    session.build("burn.c", "lower/app", &["-DHOT=in_overlay", "-Wl,--build-id=none"]);
    session.start(&[]);
    session.shell(
        "cp first/app twin/; bin/app 300 &
         for box in first twin; do unshare -m sh -ec \"mount --bind $box bin; bin/app 300\"; done
         unshare -m sh -ec 'mount -t tmpfs none bin; cp second/app bin/; chroot bin /app 300' &
         unshare -m sh -ec 'mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work bin; bin/app 300'
         wait; rm -r first second twin lower",
    );
    let profile = session.profile(&["comm:app"]);
    for (function, millis) in
        [("on_host", 300), ("in_first", 600), ("in_second", 300), ("in_overlay", 300)]
    {
        profile.assert_burnt("/app", function, millis);
    }
    assert_eq!(profile.identities(&at(&session, "bin/app")), 3);
}

#[test]
fn programs_that_never_had_a_path_are_named() {
    let session = need!(Session::as_root());
    session.build("loader.c", "loader", &[]);
    session.build("burn.c", "pathless", &["-DHOT=executed"]);
    session.build(
        "library.c",
        "pathless.so",
        &[&SHARED[..], &["-DHOT=loaded", "-Wl,--build-id=none"]].concat(),
    );
    session.start(&[]);
    session.shell("./loader memfd-exec pathless & ./loader memfd-dlopen pathless.so; wait");
    let profile = session.profile(&[]);
    profile.assert_burnt("memfd:pathless", "executed", 300);
    profile.assert_burnt("memfd:pathless.so", "loaded", 300);
}

#[test]
fn text_copied_into_anonymous_memory_stays_its_binarys() {
    let session = need!(Session::as_root());
    session.build("loader.c", "remapper", &[]);
    let older = session.hold("./remapper copy");
    session.start(&[]);
    session.hold("./remapper copy").release();
    older.release();
    session.profile(&[]).assert_burnt(&at(&session, "remapper"), "copied", 800);
}

#[test]
fn odd_paths_are_stored_and_shown_safely() {
    let session = need!(Session::as_root());
    let directory = session.path(["d".repeat(250), "e".repeat(250), "{f}".repeat(80)].join("/"));
    fs::create_dir_all(&directory).unwrap();
    let path = directory
        .join(OsStr::from_bytes(&[b"odd name\n{root}\xff\x1b[31m", &[b'x'; 220][..]].concat()));
    session.build("burn.c", &path, &["-DHOT=oddly_placed", "-Wl,--build-id=none"]);
    fs::hard_link(&path, session.path("link")).unwrap();
    let mut older = session.command(&path);
    let mut older = older
        .args(["300", "held"])
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    session.start(&[]);
    run(session.command(&path).arg("300")).success();
    assert!(older.wait().unwrap().success());
    fs::remove_file(path).unwrap();
    session.profile(&[]).assert_burnt("odd name", "oddly_placed", 600);
    let text = session.opreport(&["-lf"]).success().stdout;
    assert!(
        text.lines().any(|line| line.contains("odd name") && line.ends_with("oddly_placed")),
        "{text}"
    );
    assert!(!text.contains('\x1b'));
}

#[test]
fn a_copied_session_reports_the_same_without_the_binaries() {
    let session = need!(Session::as_root());
    session.build("burn.c", "travelling", &[]);
    session.start(&["--separate=kernel", "--image=travelling"]);
    session.shell("./travelling 300");
    session.opcontrol(&["--shutdown"]).success();
    let here = session.opreport(&["-l"]).success().stdout;
    assert!(here.contains(" hot\n"), "{here}");

    session.shell("cp -r session copy; rm -r session travelling");
    let hidden = "mount --bind /dev/null /proc/kallsyms; exec \"$0\" --session-dir=copy -l";
    let mut elsewhere = session.command("unshare");
    let elsewhere =
        run(elsewhere.args(["-m", "sh", "-ec", hidden, env!("CARGO_BIN_EXE_opreport")]));
    assert_eq!(elsewhere.success().stdout, here);
}

#[test]
fn symbols_are_saved_again_after_a_reset() {
    let session = need!(Session::as_root());
    session.build("burn.c", "twice", &[]);
    session.start(&[]);
    session.shell("./twice 600");
    session.opcontrol(&["--reset"]).success();
    session.shell("./twice 300; rm twice");
    let profile = session.profile(&[]);
    profile.assert_burnt(&at(&session, "twice"), "hot", 300);
    assert!(profile.matching("kallsyms", "") > 0);
}
