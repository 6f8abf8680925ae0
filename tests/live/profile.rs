//! Reading `opreport --format=json`.

use std::collections::BTreeSet;

use serde_json::Value;

pub(crate) struct Profile(pub(crate) Value);

impl Profile {
    pub(crate) fn parse(json: &str) -> Self {
        Self(serde_json::from_str(json).unwrap())
    }

    /// The rows whose image's path holds `image`.
    fn rows(&self, image: &str) -> impl Iterator<Item = &Value> {
        let rows = self.0["rows"].as_array().unwrap().iter();
        rows.filter(move |row| {
            row["image"].as_str().or(row["name"].as_str()).unwrap().contains(image)
        })
    }

    fn sum<'a>(rows: impl Iterator<Item = &'a Value>) -> u64 {
        rows.flat_map(|row| row["samples"].as_array().unwrap())
            .map(|count| count.as_u64().unwrap())
            .sum()
    }

    pub(crate) fn in_image(&self, image: &str) -> u64 {
        Self::sum(self.rows(image))
    }

    pub(crate) fn in_function(&self, image: &str, function: &str) -> u64 {
        Self::sum(self.rows(image).filter(|row| row["symbol"] == function))
    }

    /// The samples in functions whose name holds `part`.
    pub(crate) fn matching(&self, image: &str, part: &str) -> u64 {
        Self::sum(
            self.rows(image)
                .filter(|row| row["symbol"].as_str().is_some_and(|name| name.contains(part))),
        )
    }

    pub(crate) fn unnamed(&self, image: &str) -> u64 {
        Self::sum(self.rows(image).filter(|row| row["symbol"].is_null()))
    }

    /// The samples filed under this application or `--by` label.
    pub(crate) fn under(&self, name: &str) -> u64 {
        Self::sum(self.rows("").filter(|row| row["name"].as_str().unwrap().ends_with(name)))
    }

    pub(crate) fn identities(&self, image: &str) -> usize {
        self.rows(image).map(|row| row["image_id"].as_str()).collect::<BTreeSet<_>>().len()
    }

    /// The samples lost to causes whose name holds `cause`.
    pub(crate) fn lost(&self, cause: &str) -> u64 {
        let losses = self.0["losses"].as_array().unwrap().iter();
        let losses = losses.filter(|loss| loss["cause"].as_str().unwrap().contains(cause));
        losses.map(|loss| loss["samples"].as_u64().unwrap()).sum()
    }

    /// Asserts that the function has the samples of so many milliseconds.
    #[track_caller]
    pub(crate) fn assert_burnt(&self, image: &str, function: &str, millis: u64) {
        let samples = self.in_function(image, function);
        let rows = || self.rows(image).take(12).map(|row| format!("{row}\n")).collect::<String>();
        assert!(
            is_about(samples, millis),
            "{function} has {samples} in {image}, not {millis}:\n{}{}",
            rows(),
            self.0["losses"]
        );
    }
}

/// Wide enough for a noisy machine, and narrow enough to tell one share from two.
pub(crate) fn is_about(samples: u64, expected: u64) -> bool {
    (expected * 70 / 100..=expected * 135 / 100).contains(&samples)
}
