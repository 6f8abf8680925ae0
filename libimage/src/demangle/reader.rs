//! A position in a mangled name, and the bounds on a parser that recurses over it.

/// Real names nest a few dozen levels.
const MAX_DEPTH: u32 = 192;
/// Back references let a short name take any time.
const MAX_STEPS: u32 = 100_000;

/// Counts the levels and the steps of a recursion.
#[derive(Default)]
pub(super) struct Budget {
    depth: u32,
    steps: u32,
}

impl Budget {
    pub(super) fn enter(&mut self) -> Option<()> {
        (self.depth < MAX_DEPTH && self.steps < MAX_STEPS).then(|| {
            self.depth += 1;
            self.steps += 1;
        })
    }

    pub(super) fn leave<T>(&mut self, result: T) -> T {
        self.depth -= 1;
        result
    }
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub(super) rest: &'a str,
}

impl<'a> Reader<'a> {
    /// 0 at the end.
    pub(super) fn peek(&self) -> u8 {
        self.rest.bytes().next().unwrap_or(0)
    }

    pub(super) fn is_at(&self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.rest.starts_with(start))
    }

    pub(super) fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    pub(super) fn expect(&mut self, start: &str) -> Option<()> {
        self.eat(start).then_some(())
    }

    /// The meaning of the first of these codes that comes next.
    pub(super) fn choose<T: Copy>(&mut self, codes: &[(&str, T)]) -> Option<T> {
        codes.iter().find(|(code, _)| self.eat(code)).map(|&(_, meaning)| meaning)
    }

    pub(super) fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }

    /// `is_wanted` may only pass ASCII.
    pub(super) fn take_while(&mut self, is_wanted: impl Fn(&u8) -> bool) -> &'a str {
        self.take(self.rest.bytes().take_while(is_wanted).count()).unwrap_or_default()
    }

    pub(super) fn digits(&mut self) -> &'a str {
        self.take_while(u8::is_ascii_digit)
    }

    pub(super) fn number(&mut self) -> Option<usize> {
        self.digits().parse::<u32>().ok().map(|number| number as usize)
    }

    /// A length, and so many bytes.
    pub(super) fn identifier(&mut self) -> Option<&'a str> {
        let length = self.number().filter(|&length| length > 0)?;
        self.take(length)
    }
}
