//! A program that has `opreport` built in.

use ::opreport::{Error, opreport};
use clap::Parser;

fn report(archive: &str) -> Result<String, Error> {
    let (mut output, archive) = (Vec::new(), format!("archive:{archive}"));
    let args =
        opreport::Args::parse_from(["opreport", "-n", "--threshold=50", "-m", "lib", &archive]);
    opreport::run(args, &mut output, &mut Vec::new())?;
    Ok(String::from_utf8_lossy(&output).into())
}

#[test]
fn it_reports_on_an_archive_and_refuses_what_is_none() {
    let root = env!("CARGO_MANIFEST_DIR");
    let rows = report(&format!("{root}/tests/reports/format-1.tar.gz")).unwrap();
    assert_eq!(rows.split_whitespace().collect::<Vec<_>>(), ["710", "71.0000", "demo"]);
    let refusal = report(&format!("{root}/Cargo.toml"));
    assert!(matches!(refusal, Err(Error::Archive { path: _, fault: _ })));
}

released! {
    opreport
    items { opannotate::Args, opannotate::run, oparchive::Args, oparchive::run, opgprof::Args,
        opgprof::run, opimport::Args, opimport::run, opreport::Args, opreport::run }
    enum (Error) { Usage, Specification, Time, NoSession, NoSamples, Archive, Metric, Store, File,
        Output }
}
