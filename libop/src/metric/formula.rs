//! Arithmetic over named inputs, compiled to postfix steps.

const LENGTH_LIMIT: usize = 4096;
const DEPTH_LIMIT: usize = 64;

/// A name that a formula reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Symbol {
    pub(super) name: String,
    /// The byte offset of its first use.
    pub(super) place: usize,
}

/// A byte offset in a formula, and what is wrong there.
pub(super) type Mistake = (usize, String);

#[derive(Clone, Copy, Debug)]
enum Step {
    Number(f64),
    Symbol(usize),
    Unary(fn(f64) -> f64),
    Binary(fn(f64, f64) -> f64),
}
use Step::{Binary, Unary};

const FUNCTIONS: [(&str, Step); 22] = [
    ("abs", Unary(f64::abs)),
    ("sqrt", Unary(f64::sqrt)),
    ("exp", Unary(f64::exp)),
    ("ln", Unary(f64::ln)),
    ("log", Unary(f64::ln)),
    ("log2", Unary(f64::log2)),
    ("log10", Unary(f64::log10)),
    ("floor", Unary(f64::floor)),
    ("ceil", Unary(f64::ceil)),
    ("round", Unary(f64::round)),
    ("sin", Unary(f64::sin)),
    ("cos", Unary(f64::cos)),
    ("tan", Unary(f64::tan)),
    ("asin", Unary(f64::asin)),
    ("acos", Unary(f64::acos)),
    ("atan", Unary(f64::atan)),
    ("sinh", Unary(f64::sinh)),
    ("cosh", Unary(f64::cosh)),
    ("tanh", Unary(f64::tanh)),
    ("min", Binary(f64::min)),
    ("max", Binary(f64::max)),
    ("pow", Binary(f64::powf)),
];

#[derive(Clone, Debug, Default)]
pub(super) struct Formula {
    pub(super) symbols: Vec<Symbol>,
    steps: Vec<Step>,
}

impl Formula {
    pub(super) fn parse(text: &str) -> Result<Self, Mistake> {
        if text.len() > LENGTH_LIMIT {
            return Err((0, format!("the formula is longer than {LENGTH_LIMIT} bytes")));
        }
        let mut parser =
            Parser { text, rest: text.trim_start(), depth: 0, formula: Self::default() };
        parser.sum()?;
        match parser.rest {
            "" => Ok(parser.formula),
            rest if rest.starts_with(')') => Err(parser.mistake("this `)` closes nothing")),
            _ => Err(parser.mistake("an operator is missing")),
        }
    }

    /// `None` if a symbol has no value, or if any step is not a finite number.
    pub(super) fn evaluate(&self, symbol: impl Fn(usize) -> Option<f64>) -> Option<f64> {
        let mut stack = Vec::new();
        for step in &self.steps {
            let value = match *step {
                Step::Number(number) => number,
                Step::Symbol(index) => symbol(index)?,
                Unary(function) => function(stack.pop()?),
                Binary(function) => {
                    let right = stack.pop()?;
                    function(stack.pop()?, right)
                }
            };
            stack.push(value.is_finite().then_some(value)?);
        }
        // Adding zero turns -0 into 0.
        stack.pop().map(|value| value + 0.0)
    }
}

struct Parser<'a> {
    text: &'a str,
    /// What is left to read, without leading white space.
    rest: &'a str,
    depth: usize,
    formula: Formula,
}

impl<'a> Parser<'a> {
    fn place(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    fn mistake(&self, cause: impl ToString) -> Mistake {
        (self.place(), cause.to_string())
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest.trim_start();
        taken
    }

    fn accept(&mut self, token: &str) -> bool {
        self.rest.starts_with(token) && !self.take(token.len()).is_empty()
    }

    fn expect(&mut self, token: &str) -> Result<(), Mistake> {
        if self.accept(token) { Ok(()) } else { Err(self.mistake(format!("`{token}` is missing"))) }
    }

    fn chain(
        &mut self,
        operators: &[(&str, Step)],
        operand: fn(&mut Self) -> Result<(), Mistake>,
    ) -> Result<(), Mistake> {
        operand(self)?;
        while let Some((_, step)) = operators.iter().find(|(token, _)| self.accept(token)) {
            operand(self)?;
            self.formula.steps.push(*step);
        }
        Ok(())
    }

    fn sum(&mut self) -> Result<(), Mistake> {
        self.chain(&[("+", Binary(|a, b| a + b)), ("-", Binary(|a, b| a - b))], Self::product)
    }

    fn product(&mut self) -> Result<(), Mistake> {
        let operators =
            [("*", Binary(|a, b| a * b)), ("/", Binary(|a, b| a / b)), ("%", Binary(|a, b| a % b))];
        self.chain(&operators, Self::power)
    }

    /// Powers bind tighter than a sign, and to the right. All nesting passes through here.
    fn power(&mut self) -> Result<(), Mistake> {
        if self.depth > DEPTH_LIMIT {
            return Err(self.mistake(format!("the formula nests deeper than {DEPTH_LIMIT} levels")));
        }
        self.depth += 1;
        if self.accept("-") {
            self.power()?;
            self.formula.steps.push(Unary(|value| -value));
        } else if self.accept("+") {
            self.power()?;
        } else {
            self.operand()?;
            if self.accept("^") || self.accept("**") {
                self.power()?;
                self.formula.steps.push(Binary(f64::powf));
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn operand(&mut self) -> Result<(), Mistake> {
        let place = self.place();
        if self.accept("(") {
            return self.sum().and_then(|()| self.expect(")"));
        }
        let step = match self.rest.chars().next() {
            Some('0'..='9' | '.') => self.number()?,
            Some('{') => {
                let end =
                    self.rest.find('}').ok_or_else(|| self.mistake("this `{` is not closed"))?;
                let name = self.take(end + 1)[1..end].trim();
                self.symbol(name, place)
            }
            Some(first) if first.is_alphabetic() || first == '_' => {
                let end = self.rest.find(|c: char| !c.is_alphanumeric() && !"_.:".contains(c));
                let name = self.take(end.unwrap_or(self.rest.len()));
                if self.accept("(") { self.call(name, place)? } else { self.symbol(name, place) }
            }
            _ => return Err(self.mistake("a number, a name or `(` is missing")),
        };
        self.formula.steps.push(step);
        Ok(())
    }

    fn number(&mut self) -> Result<Step, Mistake> {
        let (place, rest) = (self.place(), self.rest);
        let continues = |&(at, character): &(usize, char)| match character {
            '+' | '-' => rest[..at].ends_with(['e', 'E']),
            other => other.is_ascii_alphanumeric() || other == '.',
        };
        let word = self.take(rest.char_indices().take_while(continues).count());
        let number = word.parse().ok().filter(|number: &f64| number.is_finite());
        number.map(Step::Number).ok_or_else(|| (place, format!("`{word}` is not a number")))
    }

    fn call(&mut self, name: &str, place: usize) -> Result<Step, Mistake> {
        let (_, step) = FUNCTIONS.iter().find(|(known, _)| *known == name).ok_or_else(|| {
            let known = FUNCTIONS.map(|(known, _)| known).join(", ");
            (place, format!("there is no function `{name}`; there are {known}"))
        })?;
        self.sum()?;
        if matches!(step, Binary(_)) {
            self.expect(",")?;
            self.sum()?;
        }
        self.expect(")").map(|()| *step)
    }

    fn symbol(&mut self, name: &str, place: usize) -> Step {
        let symbols = &mut self.formula.symbols;
        Step::Symbol(symbols.iter().position(|symbol| symbol.name == name).unwrap_or_else(|| {
            symbols.push(Symbol { name: name.into(), place });
            symbols.len() - 1
        }))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn value(text: &str) -> Option<f64> {
        Formula::parse(text).unwrap().evaluate(|index| Some([3.0, 4.0][index]))
    }

    #[test]
    fn precedence_is_that_of_mathematics() {
        for (text, expected) in [
            ("1 + 2 * 3", 7.0),
            ("8 / 4 / 2 - 1 - 1", -1.0),
            ("-2^2", -4.0),
            ("2^3**2", 512.0),
            ("2^-1*4", 2.0),
            ("sqrt(a^2 + {page-faults}^2) * a", 15.0),
            ("max(perf::CYCLES, 2.5e+1) % 7", 4.0),
            ("2e3-1", 1999.0),
        ] {
            assert_eq!(value(text), Some(expected), "{text}");
        }
    }

    #[test]
    fn an_undefined_step_is_not_hidden_by_later_ones() {
        for text in ["1/0", "0/0", "min(1/0, 1)", "1/(1/0)", "sqrt(-1)^0", "ln(0)", "9^9^9"] {
            assert_eq!(value(text), None, "{text}");
        }
    }

    #[test]
    fn mistakes_have_a_place() {
        let texts = ["a + * b", "(a", "a)", "a b", "1 + nope(2)", "min(1)", "1.2.3", "{a", ""];
        let places = texts.map(|text| Formula::parse(text).unwrap_err().0);
        assert_eq!(places, [4, 2, 1, 2, 4, 5, 0, 0, 0]);
    }

    #[test]
    fn limits_hold() {
        let nested =
            |depth| Formula::parse(&format!("{}1{}", "(".repeat(depth), ")".repeat(depth)));
        assert!(nested(64).is_ok());
        assert!(nested(65).unwrap_err().1.contains("deeper than 64"));
        assert!(Formula::parse(&"-".repeat(4000)).unwrap_err().1.contains("deeper than 64"));
        assert_eq!(value(&["1"; 2048].join("+")), Some(2048.0));
        assert!(Formula::parse(&["1"; 2049].join("+")).unwrap_err().1.contains("longer"));
    }

    proptest! {
        #![proptest_config(harness::seeded(2000))]
        #[test]
        fn any_text_gives_a_finite_value_or_a_place_in_it(text in "[-+*/^(){}, 0-9.eé]{0,12}") {
            match Formula::parse(&text) {
                Ok(formula) => prop_assert!(formula.evaluate(|_| Some(2.0)).is_none_or(f64::is_finite)),
                Err((place, _)) => prop_assert!(text.is_char_boundary(place)),
            }
        }
    }
}
