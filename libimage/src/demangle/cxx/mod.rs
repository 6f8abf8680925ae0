//! The names of the Itanium C++ ABI that `cpp_demangle` refuses: those with the constraints, modules,
//! template lambdas and explicit object parameters of C++20 and later. They are shown in GNU's
//! style. Constraints are read, since later parts refer back into them, but are not shown.

mod expressions;
mod names;
mod print;
mod types;

use super::reader::{Budget, Reader};

/// A position among a name's nodes. A node only refers to earlier ones.
type Id = usize;

enum Node<'a> {
    Text(&'a str),
    Number(usize),
    /// Parts that follow each other.
    Sequence(Vec<Id>),
    /// Parts with commas between them.
    List(Vec<Id>),
    Module(Id),
    Scoped(Id, Id),
    /// A name, and the ABI tag or the module that follows it.
    Tagged(Id, Id),
    Template(Id, Vec<Id>),
    /// It stands for an argument of the function that it is shown in. One node may serve several.
    Parameter(usize),
    Pack(Vec<Id>),
    Expansion(Id),
    Qualified(Id, Id),
    /// `*`, `&` or `&&`.
    Pointer(Id, &'a str),
    MemberPointer {
        class: Id,
        member: Id,
    },
    Array {
        element: Id,
        length: Id,
    },
    FunctionType {
        result: Id,
        parameters: Id,
        qualifiers: Id,
    },
    Function {
        name: Id,
        result: Option<Id>,
        parameters: Id,
        qualifiers: Id,
    },
    Lambda {
        declared: Vec<Id>,
        parameters: Id,
        number: usize,
    },
}

struct Parser<'a> {
    input: Reader<'a>,
    budget: Budget,
    nodes: Vec<Node<'a>>,
    substitutions: Vec<Id>,
    /// GCC spells the scope of a dependent name as a type, and clang as a list of names.
    scopes_are_types: bool,
    /// Template arguments after the type of a conversion operator are the operator's own.
    is_in_conversion: bool,
}

/// `is_whole` asks for the return type and the parameters too.
pub(super) fn demangle(symbol: &str, is_whole: bool) -> Option<String> {
    let (name, mut clones) = [false, true].into_iter().find_map(|scopes_are_types| {
        let (input, budget) = (Reader { rest: symbol.strip_prefix("_Z")? }, Budget::default());
        let (nodes, substitutions) = Default::default();
        let mut parser = Parser {
            input,
            budget,
            nodes,
            substitutions,
            scopes_are_types,
            is_in_conversion: false,
        };
        let root = parser.encoding().filter(|_| matches!(parser.input.peek(), 0 | b'.'))?;
        let root = match parser.nodes[root] {
            Node::Function { name, .. } if !is_whole => name,
            _ => root,
        };
        Some((print::print(&parser.nodes, root)?, parser.input))
    })?;
    let mut text = name;
    while clones.eat(".") {
        text.extend([" [clone .", clones.take_while(|&byte| byte.is_ascii() && byte != b'.')]);
        while clones.rest.strip_prefix('.').is_some_and(|rest| rest.starts_with(char::is_numeric)) {
            text.extend([clones.take(1)?, clones.digits()]);
        }
        text.push(']');
    }
    clones.rest.is_empty().then_some(text)
}

impl<'a> Parser<'a> {
    fn add(&mut self, node: Node<'a>) -> Id {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn text(&mut self, text: &'a str) -> Id {
        self.add(Node::Text(text))
    }

    /// Puts the `parts` in place of each `%` of the `pattern`.
    fn format(&mut self, pattern: &'a str, parts: &[Id]) -> Id {
        let mut sequence = Vec::new();
        for (index, text) in pattern.split('%').enumerate() {
            sequence.push(self.text(text));
            sequence.extend(parts.get(index));
        }
        self.add(Node::Sequence(sequence))
    }

    fn substitutable(&mut self, id: Id) -> Id {
        self.substitutions.push(id);
        id
    }

    fn bounded(&mut self, parse: impl FnOnce(&mut Self) -> Option<Id>) -> Option<Id> {
        self.budget.enter()?;
        let id = parse(self);
        self.budget.leave(id)
    }

    /// Items up to `end`, which is consumed. Each item must consume something, or fail.
    fn until(&mut self, end: &str, item: fn(&mut Self) -> Option<Id>) -> Option<Vec<Id>> {
        let mut items = Vec::new();
        while !self.input.eat(end) {
            items.push(item(self)?);
        }
        Some(items)
    }

    fn list_until(&mut self, end: &str, item: fn(&mut Self) -> Option<Id>) -> Option<Id> {
        let items = self.until(end, item)?;
        Some(self.add(Node::List(items)))
    }

    /// `_` is 0, `0_` is 1, and so on.
    fn index(&mut self) -> Option<usize> {
        let index = self.input.number().map_or(0, |number| number + 1);
        self.input.expect("_").map(|()| index)
    }
}

/// The arguments of the template that a function's name ends in.
fn template_arguments<'n>(nodes: &'n [Node], mut name: Id) -> Option<&'n [Id]> {
    loop {
        match &nodes[name] {
            Node::Scoped(_, inner) => name = *inner,
            Node::Template(_, arguments) => return Some(arguments),
            _ => return None,
        }
    }
}
