//! Types, and the parameters and arguments of templates.

use super::names::Traits;
use super::{Id, Node, Parser};

#[rustfmt::skip]
const BUILT_IN: [(&str, &str); 36] = [
    ("v", "void"), ("w", "wchar_t"), ("b", "bool"), ("c", "char"), ("a", "signed char"),
    ("h", "unsigned char"), ("s", "short"), ("t", "unsigned short"), ("i", "int"),
    ("j", "unsigned int"), ("l", "long"), ("m", "unsigned long"), ("x", "long long"),
    ("y", "unsigned long long"), ("n", "__int128"), ("o", "unsigned __int128"), ("f", "float"),
    ("d", "double"), ("e", "long double"), ("g", "__float128"), ("z", "..."), ("Dd", "decimal64"),
    ("De", "decimal128"), ("Df", "decimal32"), ("Dh", "half"), ("Di", "char32_t"),
    ("Ds", "char16_t"), ("Du", "char8_t"), ("Da", "auto"), ("Dc", "decltype(auto)"),
    ("Dn", "std::nullptr_t"), ("DF16b", "std::bfloat16_t"), ("DF16_", "_Float16"),
    ("DF32_", "_Float32"), ("DF64_", "_Float64"), ("DF128_", "_Float128"),
];
const FUNCTION_STARTS: [&str; 5] = ["F", "Do", "DO", "Dw", "Dx"];

impl Parser<'_> {
    /// A type.
    pub(super) fn kind(&mut self) -> Option<Id> {
        self.bounded(|parser| {
            if let Some(name) = parser.input.choose(&BUILT_IN) {
                return Some(parser.text(name));
            }
            let before = parser.input;
            if parser.input.peek() == b'S' && !parser.input.is_at(&["St"]) {
                let earlier = parser.substitution()?;
                if !parser.is_module(earlier)
                    && (parser.input.peek() != b'I' || parser.is_in_conversion)
                {
                    return Some(earlier);
                }
                parser.input = before;
            }
            let kind = parser.compound_type()?;
            Some(parser.substitutable(kind))
        })
    }

    fn compound_type(&mut self) -> Option<Id> {
        if let Some(sign) = self.input.choose(&[("P", "*"), ("R", "&"), ("O", "&&")]) {
            let target = self.kind()?;
            return Some(self.add(Node::Pointer(target, sign)));
        }
        if let Some(pattern) = self.input.choose(&[("C", "% _Complex"), ("G", "% _Imaginary")]) {
            let part = self.kind()?;
            return Some(self.format(pattern, &[part]));
        }
        let node = if self.input.is_at(&["r", "V", "K"]) || self.input.is_at(&FUNCTION_STARTS) {
            let qualifiers = self.qualifiers();
            if self.input.is_at(&FUNCTION_STARTS) {
                return self.function_type(qualifiers);
            }
            Node::Qualified(self.kind()?, qualifiers)
        } else if self.input.eat("A") {
            let length = self.length()?;
            Node::Array { length, element: self.kind()? }
        } else if self.input.eat("M") {
            Node::MemberPointer { class: self.kind()?, member: self.kind()? }
        } else if self.input.eat("Dp") {
            Node::Expansion(self.kind()?)
        } else {
            return self.named_type();
        };
        Some(self.add(node))
    }

    fn named_type(&mut self) -> Option<Id> {
        if self.input.eat("Dv") {
            self.input.eat("_");
            let (length, element) = (self.length()?, self.kind()?);
            Some(self.format("% __vector(%)", &[element, length]))
        } else if let Some(pattern) =
            self.input.choose(&[("Dk", "% auto"), ("DK", "% decltype(auto)")])
        {
            let concept = self.name(&mut Traits::default())?;
            Some(self.format(pattern, &[concept]))
        } else if self.input.is_at(&["Dt", "DT"]) {
            self.decltype()
        } else if self.input.eat("u") {
            let name = self.source_name()?;
            self.with_arguments(name)
        } else if self.input.is_at(&["U"]) && !self.input.is_at(&["Ut", "Ul"]) {
            self.input.take(1)?;
            let qualifier = self.source_name()?;
            let (qualifier, kind) = (self.with_arguments(qualifier)?, self.kind()?);
            Some(self.format("% %", &[kind, qualifier]))
        } else if ["Ts", "Tu", "Te"].iter().any(|code| self.input.eat(code))
            || self.input.peek() != b'T'
        {
            self.name(&mut Traits::default())
        } else {
            let parameter = self.template_parameter()?;
            if self.input.peek() != b'I' || self.is_in_conversion {
                return Some(parameter);
            }
            self.substitutable(parameter);
            self.with_arguments(parameter)
        }
    }

    /// That of an array or a vector.
    fn length(&mut self) -> Option<Id> {
        let digits = self.input.digits();
        let is_plain = !digits.is_empty() || self.input.peek() == b'_';
        let length = if is_plain { self.text(digits) } else { self.expression()? };
        self.input.expect("_").map(|()| length)
    }

    pub(super) fn qualifiers(&mut self) -> Id {
        let codes = [("r", " restrict"), ("V", " volatile"), ("K", " const")];
        let words = codes.map(|(code, word)| if self.input.eat(code) { word } else { "" });
        let words = words.into_iter().rev().map(|word| self.text(word)).collect();
        self.add(Node::Sequence(words))
    }

    fn function_type(&mut self, qualifiers: Id) -> Option<Id> {
        let exceptions = if self.input.eat("DO") {
            let condition = self.list_until("E", Self::expression)?;
            self.format(" noexcept(%)", &[condition])
        } else if self.input.eat("Dw") {
            let thrown = self.list_until("E", Self::kind)?;
            self.format(" throw(%)", &[thrown])
        } else {
            let word = self.input.choose(&[("Do", " noexcept")]).unwrap_or("");
            self.text(word)
        };
        self.input.eat("Dx");
        self.input.expect("F")?;
        self.input.eat("Y");
        let (result, parameters) = (self.kind()?, self.parameters()?);
        let pattern = self.input.choose(&[("E", "%%"), ("RE", "% &%"), ("OE", "% &&%")])?;
        let qualifiers = self.format(pattern, &[qualifiers, exceptions]);
        Some(self.add(Node::FunctionType { result, parameters, qualifiers }))
    }

    /// Those of a function.
    pub(super) fn parameters(&mut self) -> Option<Id> {
        let (mut kinds, is_void) = (Vec::new(), self.input.eat("v"));
        while !is_void && self.input.peek() != 0 && !self.input.is_at(&["E", "Q", ".", "RE", "OE"])
        {
            kinds.push(self.kind()?);
        }
        (is_void || !kinds.is_empty()).then(|| self.add(Node::List(kinds)))
    }

    pub(super) fn decltype(&mut self) -> Option<Id> {
        self.input.take(2)?;
        let operand = self.list_until("E", Self::expression)?;
        Some(self.format("decltype (%)", &[operand]))
    }

    pub(super) fn template_parameter(&mut self) -> Option<Id> {
        self.input.expect("T")?;
        // Only constraints and lambdas speak of the parameters of other levels.
        let has_level = self.input.eat("L") && self.index().is_some();
        let index = self.index()?;
        Some(if has_level { self.text("auto") } else { self.add(Node::Parameter(index)) })
    }

    /// `name`, with the template arguments that may follow it.
    pub(super) fn with_arguments(&mut self, name: Id) -> Option<Id> {
        if !self.input.eat("I") {
            return Some(name);
        }
        let (mut arguments, before) = (Vec::new(), std::mem::take(&mut self.is_in_conversion));
        while !self.input.is_at(&["E", "Q"]) {
            arguments.push(self.template_argument()?);
        }
        self.constraint()?;
        self.input.expect("E")?;
        self.is_in_conversion = before;
        Some(self.add(Node::Template(name, arguments)))
    }

    pub(super) fn template_argument(&mut self) -> Option<Id> {
        self.bounded(|parser| {
            if parser.is_at_declaration() {
                parser.declaration()?;
                parser.template_argument()
            } else if parser.input.eat("X") {
                let expression = parser.expression()?;
                parser.input.expect("E").map(|()| expression)
            } else if parser.input.eat("J") {
                let members = parser.until("E", Self::template_argument)?;
                Some(parser.add(Node::Pack(members)))
            } else if parser.input.peek() == b'L' {
                parser.expression()
            } else {
                parser.kind()
            }
        })
    }

    pub(super) fn is_at_declaration(&self) -> bool {
        self.input.is_at(&["Ty", "Tk", "Tn", "Tt", "Tp"])
    }

    /// That of a template's parameter, without a name.
    pub(super) fn declaration(&mut self) -> Option<Id> {
        self.bounded(|parser| match parser.input.take(2)? {
            "Ty" => Some(parser.text("typename")),
            "Tk" => parser.name(&mut Traits::default()),
            "Tn" => parser.kind(),
            "Tt" => {
                let mut own = Vec::new();
                while parser.is_at_declaration() {
                    own.push(parser.declaration()?);
                }
                parser.constraint()?;
                parser.input.expect("E")?;
                let own = parser.add(Node::List(own));
                Some(parser.format("template<%> class", &[own]))
            }
            "Tp" => {
                let member = parser.declaration()?;
                Some(parser.format("%...", &[member]))
            }
            _ => None,
        })
    }
}
