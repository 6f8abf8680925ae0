//! The setting that says which runtimes have their functions named.

use std::fmt;
use std::str::FromStr;

/// The runtimes whose own frames are recorded among the native ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Runtimes {
    /// CPython.
    pub python: bool,
    /// HotSpot.
    pub jvm: bool,
    /// V8, as in Node.
    pub v8: bool,
}

impl Runtimes {
    /// Every one.
    pub const ALL: Self = Self { python: true, jvm: true, v8: true };
    /// Native frames only.
    pub const NONE: Self = Self { python: false, jvm: false, v8: false };
}

impl FromStr for Runtimes {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        const CHOICES: &str = "give all, none, or any of python, jvm and v8 with commas between";
        let list = list.to_ascii_lowercase();
        let words: Vec<_> = list.split([',', ' ']).filter(|word| !word.is_empty()).collect();
        match words[..] {
            [] => return Err(CHOICES.into()),
            ["all"] => return Ok(Self::ALL),
            ["none"] => return Ok(Self::NONE),
            _ => {}
        }
        let mut runtimes = Self::NONE;
        for word in words {
            match word {
                "python" => runtimes.python = true,
                "jvm" => runtimes.jvm = true,
                "v8" => runtimes.v8 = true,
                "all" | "none" => return Err(format!("{word} cannot be in a list; {CHOICES}")),
                _ => return Err(format!("{:?} is no runtime; {CHOICES}", libop::excerpt(word))),
            }
        }
        Ok(runtimes)
    }
}

impl fmt::Display for Runtimes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = [("python", self.python), ("jvm", self.jvm), ("v8", self.v8)];
        let names = named.into_iter().filter_map(|(name, is_on)| is_on.then_some(name));
        match *self {
            Self::ALL => f.write_str("all"),
            Self::NONE => f.write_str("none"),
            _ => f.write_str(&Vec::from_iter(names).join(",")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_in_any_order_and_written_in_one() {
        let read = |text: &str| text.parse::<Runtimes>();
        assert_eq!(read("jvm"), Ok(Runtimes { jvm: true, ..Runtimes::NONE }));
        let lists = ["V8, Python", "v8,jvm,python", "all", "None"];
        let written = lists.map(|list| read(list).unwrap().to_string());
        assert_eq!(written, ["python,v8", "all", "all", "none"]);
        for wrong in ["", ",", "java", "none,python", "jvm,all", "true"] {
            assert!(read(wrong).unwrap_err().contains("any of python, jvm and v8"), "{wrong}");
        }
    }
}
