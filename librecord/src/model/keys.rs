//! The keys of code that no file has identified. Stores hold them, so their bytes must not change:
//! a store would then show one image twice. They are spelt as version 0.1 spelt them.

use std::path::Path;

use libperf::procfs::Module;
use libperf::sampling::Backing;
use libstore::{ImageKey, SourceFrame, ThreadState, time_of_day};

use super::Origin;

/// The hash of the quoted label, a space, and what tells it from others of that label.
pub(super) fn of(label: &Path, origin: &Origin, serial: u64) -> ImageKey {
    let circumstances = match origin {
        Origin::Kernel(key) => return key.clone(),
        Origin::SourceFrames => return SourceFrame::image().key,
        Origin::ThreadStates => return ThreadState::image().key,
        Origin::File { backing: Backing::BuildId(id), .. } => return ImageKey::BuildId(id.clone()),
        Origin::File { backing: Backing::Inode { device: (major, minor), number }, .. } => {
            format!("Inode {{ device: ({major}, {minor}), number: {number} }}")
        }
        Origin::Member { archive, range } => format!("{} {}", archive.key, range.start),
        // No other process, on this boot or another, has the same code.
        Origin::Anonymous { .. } | Origin::JitDump(_) => format!("{} {serial}", time_of_day()),
        Origin::Module(module, kernel) => module_of_kernel(module, kernel),
        Origin::Copy { .. }
        | Origin::Sealed
        | Origin::Vdso
        | Origin::Generated(_)
        | Origin::Nameless(_) => "()".into(),
    };
    let label = quoted(label.as_os_str().as_encoded_bytes());
    ImageKey::of_circumstances(format!("{label} {circumstances}").as_bytes())
}

fn module_of_kernel(module: &Module, kernel: &ImageKey) -> String {
    let (kind, bytes) = match kernel {
        ImageKey::BuildId(id) => ("BuildId", &id[..]),
        ImageKey::Hash(hash) => ("Hash", &hash[..]),
        ImageKey::Circumstances(hash) => ("Circumstances", &hash[..]),
    };
    let bytes = Vec::from_iter(bytes.iter().map(u8::to_string)).join(", ");
    let name = quoted(module.name.as_bytes());
    let range = format!("Address({})..Address({})", module.range.start.0, module.range.end.0);
    format!("({kind}([{bytes}]), Module {{ name: {name}, range: {range} }})")
}

/// Version 0.1 also escaped the characters that its Unicode tables called unprintable. Those tables
/// change with Rust, and a path with such a character matters only for a file that was never read.
fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\\' => text.extend(['\\', character]),
                '\t' | '\n' | '\r' => text.extend(character.escape_default()),
                _ if character.is_control() => text.extend(character.escape_unicode()),
                _ => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02X}")));
    }
    text + "\""
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use libperf::sampling::Address;
    use libstore::ImageKind;

    use super::*;

    #[track_caller]
    fn assert_hashes(label: &[u8], origin: Origin, text: &str) {
        let key = of(OsStr::from_bytes(label).as_ref(), &origin, 5);
        assert_eq!(key, ImageKey::of_circumstances(text.as_bytes()));
    }

    #[test]
    fn lasting_code_has_the_keys_that_version_0_1_gave_it() {
        let bucket = || Origin::Nameless(ImageKind::HiddenKernel);
        assert_hashes(b"kernel (skid)", bucket(), r#""kernel (skid)" ()"#);
        assert_hashes(b"[vdso]", Origin::Vdso, r#""[vdso]" ()"#);
        assert_hashes(b"bpf_prog_6d_f", Origin::Generated(9), r#""bpf_prog_6d_f" ()"#);
        assert_hashes(
            b"/'\"\\\n\x1b\xc3\xa9\xff",
            Origin::File {
                backing: Backing::Inode { device: (8, 1), number: 42 },
                mapped_at: 7,
                offset: 0,
            },
            r#""/'\"\\\n\u{1b}é\xFF" Inode { device: (8, 1), number: 42 }"#,
        );
        let module = Module { name: "xfs".into(), range: Address(16)..Address(32) };
        assert_hashes(
            b"xfs",
            Origin::Module(module, ImageKey::BuildId(vec![1, 255])),
            r#""xfs" (BuildId([1, 255]), Module { name: "xfs", range: Address(16)..Address(32) })"#,
        );
    }
}
