//! The names of users, from `/etc/passwd` alone. NSS would load code into a root process, and could
//! wait for a network.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::model::User;

/// Past either, all names are forgotten and read again as they are needed.
const MOST_USERS: usize = 1024;
const KEPT_FOR: Duration = Duration::from_secs(60);
/// Users further into the file have no name.
const FILE_LIMIT: u64 = 16 << 20;

pub(super) struct Users {
    names: FxHashMap<u32, Arc<str>>,
    since: Instant,
}

impl Default for Users {
    fn default() -> Self {
        Self { names: FxHashMap::default(), since: Instant::now() }
    }
}

impl Users {
    pub(super) fn get(&mut self, id: u32) -> User {
        if self.names.len() >= MOST_USERS || self.since.elapsed() > KEPT_FOR {
            *self = Self::default();
        }
        let read = || name_in(BufReader::new(File::open("/etc/passwd").ok()?.take(FILE_LIMIT)), id);
        let name = self.names.entry(id).or_insert_with(|| read().unwrap_or_default().into());
        User { id, name: name.clone() }
    }
}

fn name_in(passwd: impl BufRead, id: u32) -> Option<String> {
    passwd.split(b'\n').map_while(Result::ok).find_map(|line| {
        let line = String::from_utf8_lossy(&line);
        let mut fields = line.split(':');
        let name = fields.next().filter(|name| !name.starts_with(['#', '+', '-']))?;
        (fields.nth(1)?.parse() == Ok(id)).then(|| name.to_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_entry_with_an_id_names_it() {
        let passwd = b"#old:x:0:0\n+::0:0\n\nroot:x:0:7:\xff\ntoor:x:0:0\nbroken\nweb:x:33:33";
        let names = [0, 33, 7].map(|id| name_in(&passwd[..], id));
        assert_eq!(names, [Some("root".into()), Some("web".into()), None]);
    }
}
