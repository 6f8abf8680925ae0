//! The file that `-o` names.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use libprofile::Error;

/// A report that is refused has written no more than its headings, which are far less.
const HELD_BYTES: usize = 1 << 20;

/// Is made by the first write.
struct LateFile<'a> {
    path: &'a Path,
    file: Option<File>,
    has_failed: bool,
}

impl LateFile<'_> {
    fn open(&mut self) -> io::Result<&mut File> {
        let file = self.file.take().map_or_else(|| File::create(self.path), Ok)?;
        Ok(self.file.insert(file))
    }
}

impl Write for LateFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.open().and_then(|file| file.write(bytes)).inspect_err(|_| self.has_failed = true)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.open().map(drop).inspect_err(|_| self.has_failed = true)
    }
}

/// Has a `report` write to `path`. A refusal leaves an existing file as it was.
pub(super) fn write(
    path: &Path,
    report: impl FnOnce(&mut dyn Write) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut out =
        BufWriter::with_capacity(HELD_BYTES, LateFile { path, file: None, has_failed: false });
    let outcome = report(&mut out).and_then(|()| Ok(out.flush()?));
    let (file, _unwritten) = out.into_parts();
    match outcome {
        Err(Error::Output(source)) if file.has_failed => {
            Err(Error::File { path: path.into(), source })
        }
        outcome => outcome,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_is_replaced_by_a_report_of_any_size_and_not_by_a_refusal() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for lines in [HELD_BYTES, 0, 3] {
            let report = |out: &mut dyn Write| Ok((0..lines).try_for_each(|_| writeln!(out, "x"))?);
            write(file.path(), report).unwrap();
            assert_eq!(fs::read_to_string(file.path()).unwrap(), "x\n".repeat(lines));
        }
        let refused = write(file.path(), |out| {
            writeln!(out, "a heading")?;
            Err(Error::Usage("no".into()))
        });
        assert!(matches!(refused, Err(Error::Usage(_))));
        assert_eq!(fs::read_to_string(file.path()).unwrap(), "x\nx\nx\n");
    }

    #[test]
    fn a_failure_to_write_names_the_file() {
        let full = Path::new("/dev/full");
        let failed = write(full, |out| Ok(out.write_all(&vec![0; 2 * HELD_BYTES])?));
        assert!(matches!(failed, Err(Error::File { path, .. }) if path == full));
    }
}
