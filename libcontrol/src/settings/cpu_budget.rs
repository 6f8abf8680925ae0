//! How much of the machine's CPU time the daemon may use.

use std::fmt;
use std::str::FromStr;

/// A part of the time of all CPUs together. The default is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuBudget {
    millionths: Option<u32>,
}

impl CpuBudget {
    /// As a fraction of the machine; `None` for no limit.
    pub fn get(self) -> Option<f64> {
        self.millionths.map(|millionths| f64::from(millionths) / 1e6)
    }

    pub(super) fn is_unlimited(&self) -> bool {
        self.millionths.is_none()
    }
}

impl FromStr for CpuBudget {
    type Err = &'static str;

    /// A bare number is refused, since 1 could be a percent, a CPU or the machine.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(Self::default());
        }
        let number = text.trim().strip_suffix('%').and_then(|it| it.trim().parse::<f64>().ok());
        match number {
            Some(percent @ 0.001..=100.0) => {
                Ok(Self { millionths: Some((percent * 1e4).round() as u32) })
            }
            _ => Err("a budget is a part of all CPUs from 0.001% to 100%, such as 1%, or none"),
        }
    }
}

impl fmt::Display for CpuBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.millionths {
            Some(millionths) => write!(f, "{}%", f64::from(millionths) / 1e4),
            None => f.write_str("none"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_a_percentage_and_reads_back_as_it_is_written() {
        let read = |text: &str| text.parse::<CpuBudget>();
        let texts = ["1%", " 0.25 % ", "100%", "0.001%", "None"];
        let written = texts.map(|text| read(text).unwrap().to_string());
        assert_eq!(written, ["1%", "0.25%", "100%", "0.001%", "none"]);
        assert_eq!(read("2.5%").unwrap().get(), Some(0.025));
        for wrong in ["", "1", "0.01", "0%", "-1%", "101%", "nan%", "1%%", "%", "1,5%"] {
            assert!(read(wrong).unwrap_err().contains("such as 1%"), "{wrong}");
        }
    }
}
