//! Expressions, as they occur in template arguments, in `decltype` and in constraints.

use super::{Id, Node, Parser};

/// Each one's code, symbol and number of operands; 0 where it has a grammar of its own.
#[rustfmt::skip]
const OPERATORS: [(&str, &str, u8); 49] = [
    ("nw", "new", 0), ("na", "new[]", 0), ("dl", "delete", 1), ("da", "delete[]", 1),
    ("aw", "co_await", 1), ("ps", "+", 1), ("ng", "-", 1), ("ad", "&", 1), ("de", "*", 1),
    ("co", "~", 1), ("pl", "+", 2), ("mi", "-", 2), ("ml", "*", 2), ("dv", "/", 2), ("rm", "%", 2),
    ("an", "&", 2), ("or", "|", 2), ("eo", "^", 2), ("aS", "=", 2), ("pL", "+=", 2),
    ("mI", "-=", 2), ("mL", "*=", 2), ("dV", "/=", 2), ("rM", "%=", 2), ("aN", "&=", 2),
    ("oR", "|=", 2), ("eO", "^=", 2), ("ls", "<<", 2), ("rs", ">>", 2), ("lS", "<<=", 2),
    ("rS", ">>=", 2), ("eq", "==", 2), ("ne", "!=", 2), ("lt", "<", 2), ("gt", ">", 2),
    ("le", "<=", 2), ("ge", ">=", 2), ("ss", "<=>", 2), ("nt", "!", 1), ("aa", "&&", 2),
    ("oo", "||", 2), ("pp", "++", 1), ("mm", "--", 1), ("cm", ",", 2), ("pm", "->*", 2),
    ("pt", "->", 0), ("cl", "()", 0), ("ix", "[]", 0), ("ds", ".*", 2),
];

/// Each one's code, how it is shown, and its operands: `e` is an expression, `t` a type, `n` a
/// name, and `l` and `a` are lists of expressions and of template arguments.
#[rustfmt::skip]
const FORMS: [(&str, (&str, &str)); 28] = [
    ("cl", ("%(%)", "el")), ("cp", ("(%)(%)", "el")), ("ix", ("(%)[%]", "ee")),
    ("qu", ("(%)?(%):(%)", "eee")), ("dt", ("%.%", "ee")), ("pt", ("%->%", "ee")),
    ("tl", ("%{%}", "tl")), ("il", ("{%}", "l")), ("di", (".%=%", "ee")), ("dx", ("[%]=%", "ee")),
    ("dX", ("[% ... %]=%", "eee")), ("dc", ("dynamic_cast<%>(%)", "te")),
    ("sc", ("static_cast<%>(%)", "te")), ("cc", ("const_cast<%>(%)", "te")),
    ("rc", ("reinterpret_cast<%>(%)", "te")), ("ti", ("typeid (%)", "t")),
    ("te", ("typeid (%)", "e")), ("st", ("sizeof (%)", "t")), ("sz", ("sizeof (%)", "e")),
    ("at", ("alignof (%)", "t")), ("az", ("alignof (%)", "e")), ("nx", ("noexcept (%)", "e")),
    ("sZ", ("sizeof...(%)", "e")), ("sP", ("sizeof...(%)", "a")), ("tw", ("throw %", "e")),
    ("tr", ("throw", "")), ("gs", ("::%", "e")), ("u", ("%(%)", "na")),
];

const INTEGERS: [(&str, &str); 6] =
    [("i", "%"), ("j", "%u"), ("l", "%l"), ("m", "%ul"), ("x", "%ll"), ("y", "%ull")];

/// Its symbol and its number of operands.
pub(super) fn operator(code: &str) -> Option<(&'static str, u8)> {
    OPERATORS.iter().find(|(own, ..)| *own == code).map(|&(_, symbol, count)| (symbol, count))
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Option<Id> {
        self.bounded(|parser| {
            let is_outer_parameter = parser
                .input
                .rest
                .strip_prefix("fL")
                .is_some_and(|rest| rest.starts_with(char::is_numeric));
            if parser.input.is_at(&["fp"]) || is_outer_parameter {
                parser.function_parameter()
            } else if let Some((pattern, operands)) = parser.input.choose(&FORMS) {
                let operands = operands.bytes().map(|kind| parser.operand(kind));
                let operands = operands.collect::<Option<Vec<_>>>()?;
                Some(parser.format(pattern, &operands))
            } else if parser.input.eat("L") {
                let literal = parser.literal()?;
                parser.input.expect("E").map(|()| literal)
            } else if parser.input.peek() == b'T' {
                let parameter = parser.template_parameter()?;
                parser.with_arguments(parameter)
            } else if parser.input.peek().is_ascii_digit() || parser.input.is_at(&["on", "dn"]) {
                parser.unresolved_name()
            } else {
                parser.operation()
            }
        })
    }

    fn operand(&mut self, kind: u8) -> Option<Id> {
        match kind {
            b'e' => self.expression(),
            b't' => self.kind(),
            b'n' => self.source_name(),
            b'l' => self.list_until("E", Self::expression),
            _ => self.list_until("E", Self::template_argument),
        }
    }

    fn operation(&mut self) -> Option<Id> {
        let (pattern, parts) = match self.input.take(2)? {
            "sr" => return self.scoped_name(),
            code @ ("fl" | "fr" | "fL" | "fR") => {
                let (symbol, _) = operator(self.input.take(2)?)?;
                let (symbol, first) = (self.text(symbol), self.expression()?);
                match code {
                    "fl" => ("(...%%)", vec![symbol, first]),
                    "fr" => ("(%%...)", vec![first, symbol]),
                    _ => ("(%%...%%)", vec![first, symbol, symbol, self.expression()?]),
                }
            }
            "sp" => {
                let pattern = self.expression()?;
                return Some(self.add(Node::Expansion(pattern)));
            }
            "cv" => {
                let target = self.kind()?;
                let operands = if self.input.eat("_") { b'l' } else { b'e' };
                ("(%)(%)", vec![target, self.operand(operands)?])
            }
            "nw" | "na" => {
                self.until("_", Self::expression)?;
                let kind = self.kind()?;
                ["pi", "il"].iter().any(|code| self.input.eat(code));
                ("new %(%)", vec![kind, self.operand(b'l')?])
            }
            // A part of an object, by its offset.
            "so" => {
                let (_, object) = (self.kind()?, self.expression()?);
                self.input.take_while(|byte| matches!(byte, b'0'..=b'9' | b'n' | b'_' | b'p'));
                self.input.expect("E")?;
                ("%", vec![object])
            }
            code @ ("rq" | "rQ") => {
                if code == "rQ" {
                    self.until("_", Self::kind)?;
                }
                ("requires {%}", vec![self.list_until("E", Self::requirement)?])
            }
            code => {
                let (symbol, count) = operator(code)?;
                let is_postfix = matches!(code, "pp" | "mm") && !self.input.eat("_");
                let (symbol, first) = (self.text(symbol), self.expression()?);
                match count {
                    1 if is_postfix => ("(%)%", vec![first, symbol]),
                    1 => ("%(%)", vec![symbol, first]),
                    _ => ("(%)%(%)", vec![first, symbol, self.expression()?]),
                }
            }
        };
        Some(self.format(pattern, &parts))
    }

    fn requirement(&mut self) -> Option<Id> {
        match self.input.take(1)? {
            "T" => self.kind(),
            "Q" => self.expression(),
            "X" => {
                let expression = self.expression()?;
                self.input.eat("N");
                if self.input.eat("R") {
                    self.name(&mut Default::default())?;
                }
                Some(expression)
            }
            _ => None,
        }
    }

    fn function_parameter(&mut self) -> Option<Id> {
        if self.input.eat("fpT") {
            return Some(self.text("this"));
        }
        if self.input.take(2)? == "fL" {
            self.input.digits();
            self.input.expect("p")?;
        }
        self.qualifiers();
        let number = self.index()? + 1;
        let number = self.add(Node::Number(number));
        Some(self.format("{parm#%}", &[number]))
    }

    fn literal(&mut self) -> Option<Id> {
        if self.input.eat("_Z") || self.input.eat("Z") {
            return self.encoding();
        }
        let words = [("b0", "false"), ("b1", "true"), ("Dn0", "nullptr"), ("Dn", "nullptr")];
        if let Some(word) = self.input.choose(&words) {
            return Some(self.text(word));
        }
        let integer = self.input.choose(&INTEGERS);
        let kind = if integer.is_some() { None } else { Some(self.kind()?) };
        let sign = if self.input.eat("n") { "-%" } else { "%" };
        let digits = self.input.take_while(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'_'));
        let digits = self.text(digits);
        let value = self.format(sign, &[digits]);
        Some(
            self.format(
                integer.unwrap_or("(%)%"),
                &Vec::from_iter(kind.into_iter().chain([value])),
            ),
        )
    }

    /// A name that depends on a template's arguments, after its `sr`.
    fn scoped_name(&mut self) -> Option<Id> {
        let is_nested = !self.scopes_are_types && self.input.eat("N");
        let is_list = is_nested || !self.scopes_are_types && self.input.peek().is_ascii_digit();
        let mut scope = if is_list && !is_nested { self.unresolved_name()? } else { self.kind()? };
        if is_list {
            for name in self.until("E", Self::unresolved_name)? {
                scope = self.add(Node::Scoped(scope, name));
            }
        }
        let name = self.unresolved_name()?;
        Some(self.add(Node::Scoped(scope, name)))
    }

    fn unresolved_name(&mut self) -> Option<Id> {
        let is_destructor = self.input.eat("dn");
        let name = if self.input.peek().is_ascii_digit() {
            self.source_name()?
        } else if is_destructor {
            self.kind()?
        } else {
            self.input.eat("on");
            self.operator_name()?
        };
        let name = self.with_arguments(name)?;
        Some(if is_destructor { self.format("~%", &[name]) } else { name })
    }
}
