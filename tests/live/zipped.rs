//! Libraries that are mapped straight from an uncompressed member of a zip archive.

use harness::{Missing, need, program, run};

use crate::profile::is_about;
use crate::session::Session;

/// Stores two libraries at page boundaries, and prints where each has its entry.
const PACK: &str = r#"
import subprocess, sys, zipfile
with zipfile.ZipFile("app.apk", "w") as archive:
    archive.writestr("notes.txt", "text" * 999, zipfile.ZIP_DEFLATED)
    for name in ["one.so", "two.so"]:
        member = zipfile.ZipInfo("lib/" + name)
        data = archive.fp.tell() + 30 + len(member.filename) + 4
        padding = -data % 16384
        member.extra = b"\x35\xd9" + padding.to_bytes(2, "little") + bytes(padding)
        archive.writestr(member, open(name, "rb").read())
        symbols = subprocess.check_output(["nm", name], text=True).split()
        print(data + padding + int(symbols[symbols.index("enter") - 2], 16), end=" ")
"#;

/// Has both libraries of `app.apk` run for 300 ms.
fn recorded(mapping: &str) -> Result<Session, Missing> {
    let (session, python) = (Session::as_root()?, program("python3")?);
    let library = ["-g", "-shared", "-fPIC", "-fno-stack-protector"];
    session.build("member.c", "one.so", &[&library[..], &["-DHOT=in_one", "-DROOM=40"]].concat());
    let flags = ["-DHOT=in_two", "-DROOM=400", "-Wl,--build-id=none"];
    session.build("member.c", "two.so", &[&library[..], &flags].concat());
    session.build("zip_loader.c", "loader", &[]);
    let entries = run(session.command(python).args(["-c", PACK])).success().stdout;
    session.start(&["--callgraph=16"]);
    session.shell(&format!("rm *.so; ./loader app.apk {mapping} {entries}"));
    session.opcontrol(&["--shutdown"]).success();
    Ok(session)
}

#[test]
fn each_member_is_an_image_with_names_and_stacks() {
    for mapping in ["each", "whole"] {
        let session = need!(recorded(mapping));
        session.shell("rm app.apk");
        let (profile, loader) = (session.stored(&[]), format!("app:{}", session.image("loader")));
        for name in ["one", "two"] {
            let function = format!("in_{name}");
            profile.assert_burnt(
                &session.image(&format!("app.apk!/lib/{name}.so")),
                &function,
                300,
            );
            if mapping == "each" {
                assert!(is_about(session.through(&loader, &format!("main;enter;{function}")), 300));
            }
        }
    }
}

#[test]
fn a_member_has_lines_and_instructions_in_place_and_in_an_archive() {
    let session = need!(recorded("each"));
    let image = session.image("app.apk!/lib/one.so");
    let tool = |path: &str, arguments: &[&str]| {
        run(session.command(path).args(arguments)).success().stdout
    };
    let check = |samples: &str| {
        let listing = tool(env!("CARGO_BIN_EXE_opannotate"), &["-a", "-s", samples, &image]);
        assert!(listing.contains("in_one") && listing.contains("i < 100000"), "{listing}");
    };
    let samples = format!("--session-dir={}", session.directory().display());
    check(&samples);
    tool(env!("CARGO_BIN_EXE_oparchive"), &[&samples, "-o", "kept", &image]);
    session.shell("rm app.apk");
    check("archive:kept");
}
