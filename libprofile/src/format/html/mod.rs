//! One self-contained page. Names travel as JSON and reach the page only as text nodes or on a
//! canvas, and its content security policy forbids every request.
//!
//! The samples are gathered (`samples`), ranked (`importance`), cut down to what fits (`lines`,
//! `fold`, `sums`), and packed (`pack`) beside what is said about them (`about`). `page/data.js`
//! describes the result.

mod about;
mod fold;
mod importance;
mod lines;
mod pack;
mod rows;
mod samples;
mod sums;
mod text;
mod tracks;
mod tree;

use std::io::{self, Write};

use xxhash_rust::xxh3::xxh3_64;

use self::fold::Folding;
use self::samples::Samples;
use crate::model::Profile;

const MOST_BYTES: usize = 5_000_000;

const PAGE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
const SCRIPTS: [&str; 12] = [
    include_str!("page/data.js"),
    include_str!("page/sums.js"),
    include_str!("page/boxes.js"),
    include_str!("page/figures.js"),
    include_str!("page/address.js"),
    include_str!("page/scene.js"),
    include_str!("page/drawing.js"),
    include_str!("page/timeline.js"),
    include_str!("page/flame.js"),
    include_str!("page/table.js"),
    include_str!("page/panels.js"),
    include_str!("page/page.js"),
];

/// What one page shows.
pub(crate) struct Page<'p> {
    pub(crate) profile: &'p Profile,
    /// The waits of the same selection, if there are any and `profile` is not about them.
    pub(crate) waits: Option<&'p Profile>,
    /// The old side of a comparison.
    pub(crate) old: Option<&'p Profile>,
    /// Whether that begins with the change of values, and not of shares.
    pub(crate) is_absolute: bool,
    /// What may make that comparison mislead.
    pub(crate) cautions: Vec<String>,
}

pub(crate) fn write(out: &mut dyn Write, page: &Page) -> io::Result<()> {
    let tracks = tracks::of(page);
    let mut samples = Samples::gather(page, &tracks);
    let lines = lines::keep_hottest(&mut samples);
    let about = about::describe(page, &tracks);
    let empty = PAGE.replace("/* style */", STYLE).replace("/* script */", &SCRIPTS.join("\n"));
    let fixed = empty.len() + about.to_string().len() + lines::MOST_BYTES;
    // Folding goes by estimates, so the page itself has the last word. Without a budget it holds
    // only totals and what has a limit of its own, which is far less than the most.
    let mut budget = MOST_BYTES.saturating_sub(fixed);
    let folding = Folding::new(&samples);
    loop {
        let mut data = pack::pack(&samples, &lines, &folding.within(budget));
        data["about"] = about.clone();
        let data = text::script_safe(&data.to_string());
        let data = format!("\"id\":\"{:08x}\",{}", xxh3_64(data.as_bytes()) as u32, &data[1..]);
        // The data goes in last, so that nothing in it is taken for a placeholder.
        let html = empty.replace("\"data\":0}", &data);
        if html.len() < MOST_BYTES || budget == 0 {
            return out.write_all(html.as_bytes());
        }
        budget = budget / 10 * 9;
    }
}
