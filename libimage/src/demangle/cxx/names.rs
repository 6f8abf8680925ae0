//! Encodings, and the names in them.

use super::expressions::operator;
use super::{Id, Node, Parser, template_arguments};

const STANDARD: [(&str, &str); 6] = [
    ("Sa", "allocator"),
    ("Sb", "basic_string"),
    ("Ss", "string"),
    ("Si", "istream"),
    ("So", "ostream"),
    ("Sd", "iostream"),
];

/// What a name says of the function that has it.
#[derive(Default)]
pub(super) struct Traits {
    qualifiers: Option<Id>,
    /// A constructor, a destructor or a conversion.
    lacks_result: bool,
    has_explicit_object: bool,
}

impl Parser<'_> {
    pub(super) fn encoding(&mut self) -> Option<Id> {
        self.bounded(|parser| {
            if parser.input.is_at(&["T", "G"]) {
                return parser.special_name();
            }
            let mut traits = Traits::default();
            let name = parser.name(&mut traits)?;
            if matches!(parser.input.peek(), 0 | b'E' | b'.') {
                return Some(name);
            }
            if parser.input.eat("Ua9enable_ifI") {
                parser.until("E", Self::template_argument)?;
            }
            let has_result =
                template_arguments(&parser.nodes, name).is_some() && !traits.lacks_result;
            let result = if has_result { Some(parser.kind()?) } else { None };
            let mut parameters = parser.parameters()?;
            if traits.has_explicit_object {
                parameters = parser.format("this %", &[parameters]);
            }
            parser.constraint()?;
            let qualifiers = traits.qualifiers.unwrap_or_else(|| parser.text(""));
            Some(parser.add(Node::Function { name, result, parameters, qualifiers }))
        })
    }

    /// Passes over a requires clause, if there is one.
    pub(super) fn constraint(&mut self) -> Option<()> {
        if self.input.eat("Q") { self.expression().map(drop) } else { Some(()) }
    }

    /// Those that are code.
    fn special_name(&mut self) -> Option<Id> {
        if self.input.eat("GI") {
            let module = self.module(None)??;
            return Some(self.format("initializer for module %", &[module]));
        }
        let for_variables =
            [("TH", "TLS init function for %"), ("TW", "TLS wrapper function for %")];
        if let Some(pattern) = self.input.choose(&for_variables) {
            let name = self.name(&mut Traits::default())?;
            return Some(self.format(pattern, &[name]));
        }
        if self.input.eat("TA") {
            return self.template_argument();
        }
        let (pattern, offsets) = match self.input.rest.get(..2)? {
            "Th" => ("non-virtual thunk to %", 1),
            "Tv" => ("virtual thunk to %", 1),
            "Tc" => ("covariant return thunk to %", 2),
            _ => return None,
        };
        self.input.take(offsets)?;
        for _ in 0..offsets {
            for _ in 0..self.input.choose(&[("h", 1), ("v", 2)])? {
                self.input.eat("n");
                self.index()?;
            }
        }
        let target = self.encoding()?;
        Some(self.format(pattern, &[target]))
    }

    pub(super) fn name(&mut self, traits: &mut Traits) -> Option<Id> {
        self.bounded(|parser| {
            if parser.input.eat("N") {
                return parser.nested_name(traits);
            }
            if parser.input.eat("Z") {
                return parser.local_name(traits);
            }
            let scope = parser.input.eat("St").then(|| parser.text("std"));
            let earlier =
                if parser.input.peek() == b'S' { Some(parser.substitution()?) } else { None };
            let name = match earlier {
                Some(template) if !parser.is_module(template) => template,
                module => {
                    let name = parser.unqualified_name(scope, module, traits)?;
                    if parser.input.peek() == b'I' { parser.substitutable(name) } else { name }
                }
            };
            parser.with_arguments(name)
        })
    }

    pub(super) fn is_module(&self, id: Id) -> bool {
        matches!(self.nodes[id], Node::Module(_))
    }

    fn nested_name(&mut self, traits: &mut Traits) -> Option<Id> {
        traits.has_explicit_object = self.input.eat("H");
        let qualifiers = self.qualifiers();
        let reference = self.input.choose(&[("R", "% &"), ("O", "% &&")]).unwrap_or("%");
        traits.qualifiers = Some(self.format(reference, &[qualifiers]));
        let mut prefix = None;
        loop {
            let next = match self.input.peek() {
                b'I' => self.with_arguments(prefix?)?,
                b'T' => self.template_parameter()?,
                b'D' if self.input.is_at(&["Dt", "DT"]) => self.decltype()?,
                b'S' if self.input.eat("St") => {
                    prefix = Some(self.text("std"));
                    continue;
                }
                b'S' => match self.substitution()? {
                    module if self.is_module(module) => {
                        self.unqualified_name(prefix, Some(module), traits)?
                    }
                    scope => {
                        prefix.replace(scope).is_none().then_some(())?;
                        continue;
                    }
                },
                _ => self.unqualified_name(prefix, None, traits)?,
            };
            if self.input.eat("E") {
                return Some(next);
            }
            prefix = Some(self.substitutable(next));
            // The mark of a variable whose initializer holds a lambda.
            self.input.eat("M");
        }
    }

    fn local_name(&mut self, traits: &mut Traits) -> Option<Id> {
        let function = self.encoding()?;
        self.input.expect("E")?;
        if self.input.eat("d") {
            self.index()?;
        }
        let entity =
            if self.input.eat("s") { self.text("string literal") } else { self.name(traits)? };
        // What tells entities of one name apart.
        let mut after = self.input;
        let is_numbered = match after.choose(&[("__", true), ("_", false)]) {
            Some(true) => after.number().is_some() && after.eat("_"),
            Some(false) => after.peek().is_ascii_digit() && after.take(1).is_some(),
            None => false,
        };
        if is_numbered {
            self.input = after;
        }
        Some(self.add(Node::Scoped(function, entity)))
    }

    pub(super) fn substitution(&mut self) -> Option<Id> {
        if let Some(name) = self.input.choose(&STANDARD) {
            let (scope, name) = (self.text("std"), self.text(name));
            return Some(self.add(Node::Scoped(scope, name)));
        }
        self.input.expect("S")?;
        let index = match self.input.take_while(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'Z')) {
            "" => 0,
            digits => usize::from_str_radix(digits, 36).ok()?.checked_add(1)?,
        };
        self.input.expect("_")?;
        self.substitutions.get(index).copied()
    }

    /// The module that `known` and the parts which come next make up, if any.
    fn module(&mut self, mut known: Option<Id>) -> Option<Option<Id>> {
        while self.input.eat("W") {
            let pattern = if self.input.eat("P") { "%:%" } else { "%.%" };
            let part = self.source_name()?;
            let name = known.map_or(part, |outer| self.format(pattern, &[outer, part]));
            let module = self.add(Node::Module(name));
            known = Some(self.substitutable(module));
        }
        Some(known)
    }

    pub(super) fn source_name(&mut self) -> Option<Id> {
        let name = self.input.identifier()?;
        Some(self.text(if name.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { name }))
    }

    fn unqualified_name(
        &mut self,
        scope: Option<Id>,
        module: Option<Id>,
        traits: &mut Traits,
    ) -> Option<Id> {
        let module = self.module(module)?;
        // A constrained friend, and internal linkage.
        let is_friend = self.input.eat("F");
        self.input.eat("L");
        traits.lacks_result = self.input.is_at(&["C", "D", "cv"]);
        let mut name = match self.input.peek() {
            b'0'..=b'9' => self.source_name()?,
            b'U' => self.unnamed_type()?,
            b'C' | b'D' => self.constructor(scope?)?,
            _ => self.operator_name()?,
        };
        if let Some(module) = module {
            let tag = self.format("@%", &[module]);
            name = self.add(Node::Tagged(name, tag));
        }
        while self.input.eat("B") {
            let tag = self.source_name()?;
            let tag = self.format("[abi:%]", &[tag]);
            name = self.add(Node::Tagged(name, tag));
        }
        if is_friend {
            name = self.format("friend %", &[name]);
        }
        Some(scope.map_or(name, |scope| self.add(Node::Scoped(scope, name))))
    }

    /// Or a destructor.
    fn constructor(&mut self, mut class: Id) -> Option<Id> {
        let (pattern, is_inherited) =
            self.input.choose(&[("CI", ("%", true)), ("C", ("%", false)), ("D", ("~%", false))])?;
        self.input.take(1)?.parse::<u8>().ok()?;
        if is_inherited {
            self.kind()?;
        }
        while let Node::Scoped(_, inner) | Node::Tagged(inner, _) | Node::Template(inner, _) =
            self.nodes[class]
        {
            class = inner;
        }
        Some(self.format(pattern, &[class]))
    }

    pub(super) fn operator_name(&mut self) -> Option<Id> {
        let (pattern, part) = match self.input.take(2)? {
            "cv" => {
                let before = std::mem::replace(&mut self.is_in_conversion, true);
                let target = self.kind();
                self.is_in_conversion = before;
                ("operator %", target?)
            }
            "li" => ("operator\"\" %", self.source_name()?),
            code => {
                let (symbol, _) = operator(code)?;
                let is_word = symbol.starts_with(char::is_alphabetic);
                (if is_word { "operator %" } else { "operator%" }, self.text(symbol))
            }
        };
        Some(self.format(pattern, &[part]))
    }

    fn unnamed_type(&mut self) -> Option<Id> {
        if self.input.eat("Ut") {
            let number = self.index()? + 1;
            let number = self.add(Node::Number(number));
            return Some(self.format("{unnamed type#%}", &[number]));
        }
        self.input.expect("Ul")?;
        let mut declared = Vec::new();
        while self.is_at_declaration() {
            declared.push(self.declaration()?);
        }
        self.constraint()?;
        let parameters = self.parameters()?;
        self.constraint()?;
        self.input.expect("E")?;
        let number = self.index()? + 1;
        Some(self.add(Node::Lambda { declared, parameters, number }))
    }
}
