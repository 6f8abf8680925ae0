//! Perf maps and jitdumps that are read while they are written.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

use harness::seeded;
use libimage::jit::{
    Bookmark, Placed, read_jitdump, read_jitdump_part, read_perf_map, read_perf_map_part,
};
use libimage::{FileOffset, SymbolTable};
use proptest::prelude::*;

use crate::kernel_and_jit::{file_of, jitdump, names};

/// What a recorder would have saved of a perf map.
#[derive(Default)]
struct Follower {
    saved: Vec<u8>,
    next: Bookmark,
    parts: usize,
}

impl Follower {
    /// Reads to the end, and gives how many functions that took.
    fn catch_up(&mut self, map: &File) -> usize {
        let mut functions = 0;
        loop {
            let part = read_perf_map_part(map, self.next).expect("a map");
            if part.is_first {
                self.saved.clear();
            }
            self.saved.extend(part.lines.table.encode_as_part());
            functions += part.lines.table.len();
            (self.next, self.parts) = (part.next, self.parts + 1);
            if part.is_last {
                return functions;
            }
        }
    }

    fn table(&self) -> SymbolTable {
        SymbolTable::decode(self.saved.clone()).expect("whole parts")
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_perf_map_read_at_any_moments_names_as_one_read_whole(
        functions in prop::collection::vec((0..300_u64, 0..60_u64), 1..40),
        bytes_at_once in 1..200_usize,
    ) {
        let line = |(n, (start, size))| format!("{start:x} {size:x} function {n}\n");
        let text: String = functions.into_iter().enumerate().map(line).collect();
        let (mut map, mut follower) = (file_of(b""), Follower::default());
        for piece in text.as_bytes().chunks(bytes_at_once) {
            map.write_all(piece).unwrap();
            follower.catch_up(&map);
        }
        let (whole, joined) = (read_perf_map(&map).unwrap().table, follower.table());
        for offset in (0..400).map(FileOffset) {
            prop_assert_eq!(joined.lookup(offset), whole.lookup(offset));
        }
    }
}

#[test]
fn a_long_perf_map_comes_in_parts_and_no_line_comes_twice() {
    let line = |n: u64| format!("{:x} 10 {n:0>200}\n", n * 16);
    let mut map = file_of((0..45_000).map(line).collect::<String>().as_bytes());
    let mut follower = Follower::default();
    assert_eq!((follower.catch_up(&map), follower.parts), (45_000, 3));
    map.write_all(b"20 10 later\n").unwrap();
    assert_eq!(follower.catch_up(&map), 1);
    let table = follower.table();
    assert_eq!((table.len(), names(&table, [0x20])), (45_000, ["later"]));
}

#[test]
fn a_perf_map_that_is_written_anew_is_read_from_its_start() {
    for anew in ["10 4 b\n", "10 4 bbb\n20 4 ccc\n", "10 4 bbb\n20 4 ccc\n30 4 ddd\n"] {
        let (map, mut follower) = (file_of(b"10 4 aaa\n50 4 zzz\n"), Follower::default());
        follower.catch_up(&map);
        map.set_len(0).unwrap();
        map.write_all_at(anew.as_bytes(), 0).unwrap();
        follower.catch_up(&map);
        let table = follower.table();
        assert!(matches!(names(&table, [0x10, 0x50]), ["b" | "bbb", ""]), "{anew}");
    }
}

#[test]
fn a_jitdump_read_after_each_byte_gives_each_record_once() {
    let (mut dump, mut next) = (file_of(b""), Bookmark::default());
    let (mut saved, mut placed) = (Vec::new(), Vec::new());
    for byte in jitdump() {
        dump.write_all(&[byte]).unwrap();
        let part = read_jitdump_part(&dump, next).unwrap();
        saved.extend(part.table.encode_as_part());
        placed.extend(part.placements.iter().map(|it| (it.time, it.address, it.how)));
        next = part.next;
    }
    let whole = read_jitdump(&dump).unwrap();
    let [one, two] = [0, 1].map(|load| whole.loads[load].offset);
    let expected = [
        (10, 0x5000, Placed::Compiled { offset: one }),
        (20, 0x5000, Placed::Compiled { offset: two }),
        (30, 0x6000, Placed::Moved { from: 0x5000 }),
    ];
    assert_eq!(placed, expected);
    assert_eq!(names(&SymbolTable::decode(saved).unwrap(), [one, two]), ["one", "two"]);

    dump.write_all_at(b"ONE", one - 4).unwrap();
    let refusal = read_jitdump_part(&dump, next).unwrap_err().to_string();
    assert_eq!(refusal, "it is not the jitdump that was read before");
}
