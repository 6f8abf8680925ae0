//! Where distributions keep their code.

use std::path::Path;

/// Not all of `/usr`: containers often have their own programs in `/usr/src` or `/usr/share`.
const DIRECTORIES: [&str; 6] = ["bin", "sbin", "lib", "lib32", "lib64", "libexec"];

/// Whether a binary lies where, as a rule, only a package manager would put it.
pub fn is_in_system_directory(path: &Path) -> bool {
    let Ok(below) = path.strip_prefix("/usr").or(path.strip_prefix("/")) else { return false };
    DIRECTORIES.iter().any(|directory| below.starts_with(directory))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_directories_of_packaged_code_count() {
        for path in ["/usr/bin/xz", "/sbin/init", "/lib64/ld.so", "/usr/lib/git-core/git"] {
            assert!(is_in_system_directory(path.as_ref()), "{path}");
        }
        for path in ["/usr/local/bin/xz", "/usr/src/app/server", "/binaries/xz", "bin/xz"] {
            assert!(!is_in_system_directory(path.as_ref()), "{path}");
        }
    }
}
