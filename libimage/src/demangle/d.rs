//! D, by the grammar of its ABI (dlang.org/spec/abi.html). As with C++ functions that are no
//! templates, parameters are shown and the return type is not.

use super::MAX_LENGTH;
use super::reader::{Budget, Reader};

#[rustfmt::skip]
const BASIC_TYPES: [(&str, &str); 27] = [
    ("v", "void"), ("g", "byte"), ("h", "ubyte"), ("s", "short"), ("t", "ushort"), ("i", "int"),
    ("k", "uint"), ("l", "long"), ("m", "ulong"), ("zi", "cent"), ("zk", "ucent"), ("f", "float"),
    ("d", "double"), ("e", "real"), ("o", "ifloat"), ("p", "idouble"), ("j", "ireal"),
    ("q", "cfloat"), ("r", "cdouble"), ("c", "creal"), ("b", "bool"), ("a", "char"), ("u", "wchar"),
    ("w", "dchar"), ("n", "typeof(null)"), ("Nn", "noreturn"), ("Z", ""),
];
const MODIFIERS: [(&str, &str); 4] =
    [("x", "const"), ("y", "immutable"), ("O", "shared"), ("Ng", "inout")];
const STORAGE: [(&str, &str); 6] = [
    ("M", "scope "),
    ("Nk", "return "),
    ("I", "in "),
    ("J", "out "),
    ("K", "ref "),
    ("L", "lazy "),
];
const CONVENTIONS: [&str; 5] = ["F", "U", "W", "R", "Y"];
const ATTRIBUTES: [&str; 10] = ["Na", "Nb", "Nc", "Nd", "Ne", "Nf", "Ni", "Nj", "Nl", "Nm"];

pub(super) fn demangle(symbol: &str) -> Option<String> {
    let mut parser = Parser { symbol, input: Reader { rest: symbol }, budget: Budget::default() };
    let is_thunk = parser.input.eat("_DTi") && !parser.input.digits().is_empty();
    let name = parser.mangled_name()?;
    let suffix = Some(parser.input.rest).filter(|rest| rest.is_empty() || rest.starts_with('.'))?;
    Some(format!("{}{name}{suffix}", if is_thunk { "thunk to " } else { "" }))
}

struct Parser<'a> {
    symbol: &'a str,
    input: Reader<'a>,
    budget: Budget,
}

impl<'a> Parser<'a> {
    fn bounded(&mut self, parse: impl FnOnce(&mut Self) -> Option<String>) -> Option<String> {
        self.budget.enter()?;
        let text = parse(self).filter(|text| text.len() <= MAX_LENGTH);
        self.budget.leave(text)
    }

    /// What `item` gives until it gives `Some(None)`.
    fn list(
        &mut self,
        separator: &str,
        mut item: impl FnMut(&mut Self) -> Option<Option<String>>,
    ) -> Option<String> {
        let mut text = String::new();
        while let Some(next) = item(self).filter(|_| text.len() <= MAX_LENGTH)? {
            text.extend([if text.is_empty() { "" } else { separator }, &next]);
        }
        Some(text)
    }

    fn counted(&mut self, mut item: impl FnMut(&mut Self) -> Option<String>) -> Option<String> {
        let mut left = 0..self.input.number()?;
        self.list(", ", |parser| left.next().map_or(Some(None), |_| item(parser).map(Some)))
    }

    fn mangled_name(&mut self) -> Option<String> {
        if self.input.eat("_Dmain") {
            return Some("D main".into());
        }
        self.input.expect("_D")?;
        let name = self.qualified_name()?;
        self.kind().map(|_| name)
    }

    /// Where the back reference that comes next leads. It counts backwards, in base 26.
    fn referent(&mut self) -> Option<Reader<'a>> {
        let here = self.symbol.len() - self.input.rest.len();
        self.input.expect("Q")?;
        let high = self.input.take_while(u8::is_ascii_uppercase).bytes().map(|byte| byte - b'A');
        let low = self.input.take(1)?.bytes().find(u8::is_ascii_lowercase)? - b'a';
        let distance = high
            .chain([low])
            .try_fold(0_usize, |sum, digit| sum.checked_mul(26)?.checked_add(digit.into()))?;
        Some(Reader { rest: self.symbol.get(here.checked_sub(distance)?..)? })
    }

    fn referred(&mut self, parse: impl FnOnce(&mut Self) -> Option<String>) -> Option<String> {
        let referent = self.referent()?;
        let after = std::mem::replace(&mut self.input, referent);
        let text = self.bounded(parse);
        self.input = after;
        text
    }

    /// What comes next, or what that refers to.
    fn upcoming(&mut self) -> Reader<'a> {
        let before = self.input;
        let referent = self.referent();
        self.input = before;
        referent.unwrap_or(before)
    }

    fn is_at_name(&mut self) -> bool {
        self.upcoming().peek().is_ascii_digit() || self.input.is_at(&["__T", "__U"])
    }

    fn qualified_name(&mut self) -> Option<String> {
        self.is_at_name().then_some(())?;
        self.list(".", |parser| {
            if !parser.is_at_name() {
                return Some(None);
            }
            let name = parser.bounded(Self::symbol_name)?;
            // The letters that begin a function's signature may also begin what follows a name.
            let before = parser.input;
            let signature = parser.bounded(Self::signature).filter(|_| parser.input.peek() != 0);
            if signature.is_none() {
                parser.input = before;
            }
            Some(Some(name + &signature.unwrap_or_default()))
        })
    }

    fn signature(&mut self) -> Option<String> {
        let modifiers = if self.input.eat("M") { self.modifiers() } else { String::new() };
        Some(format!("({}){modifiers}", self.parameters()?))
    }

    fn modifiers(&mut self) -> String {
        std::iter::from_fn(|| self.input.choose(&MODIFIERS)).flat_map(|word| [" ", word]).collect()
    }

    fn symbol_name(&mut self) -> Option<String> {
        if self.input.peek() == b'Q' {
            return self.referred(Self::symbol_name);
        }
        if self.input.eat("0") {
            return Some("__anonymous".into());
        }
        let mut after_length = self.input;
        after_length.digits();
        // Before back references, a template's instance had a length too.
        if after_length.eat("__T") || after_length.eat("__U") {
            self.input = after_length;
            let name = self.bounded(Self::symbol_name)?;
            return Some(format!("{name}!({})", self.list(", ", Self::template_argument)?));
        }
        Some(match self.input.identifier()? {
            "__ctor" => "this".into(),
            "__dtor" => "~this".into(),
            name => name.into(),
        })
    }

    fn template_argument(&mut self) -> Option<Option<String>> {
        self.input.eat("H");
        let argument = match self.input.take(1)? {
            "Z" => return Some(None),
            "T" => self.kind()?,
            "V" => {
                let kind = self.kind()?;
                self.value(&kind)?
            }
            "S" if self.input.is_at(&["_D"]) => self.bounded(Self::mangled_name)?,
            "S" => self.qualified_name()?,
            "X" => self.input.identifier()?.into(),
            _ => return None,
        };
        Some(Some(argument))
    }

    fn value(&mut self, kind: &str) -> Option<String> {
        self.bounded(|parser| {
            Some(match parser.input.take(1)? {
                "n" => "null".into(),
                "i" if kind == "bool" => (parser.input.digits() != "0").to_string(),
                "i" => parser.input.digits().into(),
                "N" => format!("-{}", parser.input.digits()),
                "e" => parser.float()?,
                "c" => {
                    let real = parser.float()?;
                    parser.input.expect("c")?;
                    format!("{real}+{}i", parser.float()?)
                }
                "a" | "w" | "d" => parser.string()?,
                "A" if is_associative(kind) => {
                    let pair = |it: &mut Self| Some(format!("{}:{}", it.value("")?, it.value("")?));
                    format!("[{}]", parser.counted(pair)?)
                }
                "A" => format!("[{}]", parser.counted(|it| it.value(""))?),
                "S" => format!("{kind}({})", parser.counted(|it| it.value(""))?),
                "f" => parser.mangled_name()?,
                _ => return None,
            })
        })
    }

    fn float(&mut self) -> Option<String> {
        if let Some(word) = self.input.choose(&[("NAN", "NaN"), ("INF", "Inf"), ("NINF", "-Inf")]) {
            return Some(word.into());
        }
        let sign = |parser: &mut Self| if parser.input.eat("N") { "-" } else { "" };
        let (own_sign, whole) = (sign(self), self.input.take(1)?);
        let fraction = self.input.take_while(u8::is_ascii_hexdigit);
        self.input.expect("P")?;
        Some(format!("{own_sign}0x{whole}.{fraction}p{}{}", sign(self), self.input.digits()))
    }

    fn string(&mut self) -> Option<String> {
        let length = self.input.number()?;
        self.input.expect("_")?;
        let mut digits = Reader { rest: self.input.take(length.checked_mul(2)?)? };
        let bytes = (0..length).map(|_| u8::from_str_radix(digits.take(2)?, 16).ok());
        Some(format!("{:?}", String::from_utf8_lossy(&bytes.collect::<Option<Vec<_>>>()?)))
    }

    /// Those of a function, after its convention and attributes.
    fn parameters(&mut self) -> Option<String> {
        CONVENTIONS.iter().find(|code| self.input.eat(code))?;
        while ATTRIBUTES.iter().any(|code| self.input.eat(code)) {}
        let parameters = self.list(", ", |parser| {
            if parser.input.is_at(&["X", "Y", "Z"]) {
                return Some(None);
            }
            let storage: String = std::iter::from_fn(|| parser.input.choose(&STORAGE)).collect();
            Some(Some(storage + &parser.kind()?))
        })?;
        let more = if parameters.is_empty() { "..." } else { ", ..." };
        Some(parameters + self.input.choose(&[("X", "..."), ("Y", more), ("Z", "")])?)
    }

    fn function(&mut self, word: &str) -> Option<String> {
        if self.input.peek() == b'Q' {
            return self.referred(|parser| parser.function(word));
        }
        let parameters = self.parameters()?;
        Some(format!("{} {word}({parameters})", self.kind()?))
    }

    /// A type.
    fn kind(&mut self) -> Option<String> {
        self.bounded(|parser| {
            if let Some(name) = parser.input.choose(&BASIC_TYPES) {
                return Some(name.into());
            }
            let wrappers = [("Nh", "__vector")];
            if let Some(word) =
                parser.input.choose(&MODIFIERS).or_else(|| parser.input.choose(&wrappers))
            {
                return Some(format!("{word}({})", parser.kind()?));
            }
            if parser.input.peek() == b'Q' {
                return parser.referred(Self::kind);
            }
            if parser.input.is_at(&CONVENTIONS) {
                return parser.function("function");
            }
            match parser.input.take(1)? {
                "A" => Some(parser.kind()? + "[]"),
                "G" => {
                    let length = parser.input.digits();
                    Some(format!("{}[{length}]", parser.kind()?))
                }
                "H" => {
                    let key = parser.kind()?;
                    Some(format!("{}[{key}]", parser.kind()?))
                }
                "P" if parser.upcoming().is_at(&CONVENTIONS) => parser.function("function"),
                "P" => Some(parser.kind()? + "*"),
                "D" => {
                    let modifiers = parser.modifiers();
                    Some(parser.function("delegate")? + &modifiers)
                }
                // A method whose type has come before.
                "M" => {
                    parser.modifiers();
                    parser.function("function")
                }
                "C" | "S" | "E" | "T" | "I" => parser.qualified_name(),
                "B" => Some(format!("({})", parser.counted(Self::kind)?)),
                _ => None,
            }
        })
    }
}

fn is_associative(kind: &str) -> bool {
    let index = kind.strip_suffix(']').and_then(|kind| kind.rsplit('[').next());
    index.is_some_and(|index| !index.bytes().all(|byte| byte.is_ascii_digit()))
}
