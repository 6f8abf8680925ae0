//! From nodes to text. A type is written in two halves, since C++ puts what it declares in between.

use super::{Id, Node, template_arguments};
use crate::demangle::MAX_LENGTH;
use crate::demangle::reader::Budget;

pub(super) fn print(nodes: &[Node], root: Id) -> Option<String> {
    let mut printer = Printer { nodes, text: String::new(), budget: Budget::default() };
    printer.whole(root, Context { scope: None, member: None })?;
    Some(printer.text)
}

/// What template parameters stand for.
#[derive(Clone, Copy)]
struct Context<'s> {
    scope: Option<&'s Scope<'s>>,
    /// Which member of each pack an expansion is at.
    member: Option<usize>,
}

enum Scope<'s> {
    /// A function's arguments, and what the parameters in those stand for.
    Function(&'s [Id], Context<'s>),
    /// How many parameters a lambda declares. The others are its `auto`.
    Lambda(usize),
}

struct Printer<'n> {
    nodes: &'n [Node<'n>],
    text: String,
    budget: Budget,
}

impl Printer<'_> {
    fn put(&mut self, text: &str) -> Option<()> {
        self.text.push_str(text);
        (self.text.len() <= MAX_LENGTH).then_some(())
    }

    /// Follows template parameters to their arguments.
    fn resolve<'s>(&self, mut id: Id, mut context: Context<'s>) -> Option<(Id, Context<'s>)> {
        while let (Node::Parameter(index), Some(Scope::Function(arguments, outer))) =
            (&self.nodes[id], context.scope)
        {
            id = *arguments.get(*index)?;
            if let (Node::Pack(members), Some(member)) = (&self.nodes[id], context.member) {
                id = *members.get(member)?;
            }
            context = *outer;
        }
        Some((id, context))
    }

    /// The same, and a reference to a reference is one reference.
    fn target<'s>(
        &mut self,
        id: Id,
        sign: &'s str,
        context: Context<'s>,
    ) -> Option<(Id, &'s str, Context<'s>)> {
        let (id, context) = self.resolve(id, context)?;
        match self.nodes[id] {
            Node::Pointer(inner, own) if own != "*" && sign != "*" => {
                self.budget.enter()?;
                let target = self.target(inner, if own == "&" { "&" } else { sign }, context);
                self.budget.leave(target)
            }
            _ => Some((id, sign, context)),
        }
    }

    /// Whether a pointer to it needs parentheses.
    fn has_right_half(&self, id: Id, context: Context) -> Option<bool> {
        let (id, context) = self.resolve(id, context)?;
        let id = match self.nodes[id] {
            Node::Qualified(inner, _) => self.resolve(inner, context)?.0,
            _ => id,
        };
        Some(matches!(self.nodes[id], Node::Array { .. } | Node::FunctionType { .. }))
    }

    fn whole(&mut self, id: Id, context: Context) -> Option<()> {
        self.left(id, context)?;
        self.right(id, context)
    }

    fn around(&mut self, before: &str, id: Id, after: &str, context: Context) -> Option<()> {
        self.put(before)?;
        self.whole(id, context)?;
        self.put(after)
    }

    /// An empty pack gets no comma.
    fn list<'s>(&mut self, items: impl Iterator<Item = (Id, Context<'s>)>) -> Option<()> {
        let start = self.text.len();
        for (id, context) in items {
            let end = self.text.len();
            let comma = if end > start { ", " } else { "" };
            self.around(comma, id, "", context)?;
            if self.text.len() == end + comma.len() {
                self.text.truncate(end);
            }
        }
        Some(())
    }

    fn left(&mut self, id: Id, context: Context) -> Option<()> {
        self.budget.enter()?;
        let (id, context) = self.resolve(id, context)?;
        let nodes = self.nodes;
        let done = match &nodes[id] {
            Node::Text(text) => self.put(text),
            Node::Number(number) => self.put(&number.to_string()),
            Node::Sequence(parts) => parts.iter().try_for_each(|&part| self.whole(part, context)),
            Node::List(items) | Node::Pack(items) => {
                self.list(items.iter().map(|&item| (item, context)))
            }
            Node::Module(name) => self.whole(*name, context),
            Node::Scoped(scope, name) => {
                match nodes[*scope] {
                    Node::Function { .. } => self.function(*scope, false, context)?,
                    _ => self.whole(*scope, context)?,
                }
                self.around("::", *name, "", context)
            }
            Node::Tagged(name, tag) => {
                [name, tag].into_iter().try_for_each(|&part| self.whole(part, context))
            }
            Node::Template(name, arguments) => {
                self.whole(*name, context)?;
                self.put(if self.text.ends_with('<') { " <" } else { "<" })?;
                self.list(arguments.iter().map(|&argument| (argument, context)))?;
                self.put(if self.text.ends_with('>') { " >" } else { ">" })
            }
            Node::Parameter(index) => match context.scope? {
                Scope::Lambda(declared) if index >= declared => {
                    self.put(&format!("auto:{}", index - declared + 1))
                }
                _ => self.put(&format!("$T{index}")),
            },
            Node::Expansion(pattern) => match self.pack_length(*pattern, context) {
                Some(length) => self.list(
                    (0..length).map(|at| (*pattern, Context { member: Some(at), ..context })),
                ),
                None => self.around("", *pattern, "...", context),
            },
            Node::Function { .. } => self.function(id, true, context),
            Node::Lambda { declared, parameters, number } => {
                self.lambda(declared, *parameters, *number)
            }
            _ => self.left_of_declarator(id, context),
        };
        self.budget.leave(done)
    }

    fn left_of_declarator(&mut self, id: Id, context: Context) -> Option<()> {
        match self.nodes[id] {
            Node::Qualified(inner, qualifiers) => {
                self.left(inner, context)?;
                self.whole(qualifiers, context)
            }
            Node::Pointer(target, sign) => {
                let (target, sign, context) = self.target(target, sign, context)?;
                self.open(target, "", context)?;
                self.put(sign)
            }
            Node::MemberPointer { class, member } => {
                self.open(member, " ", context)?;
                self.around("", class, "::*", context)
            }
            Node::Array { element: inner, .. } | Node::FunctionType { result: inner, .. } => {
                self.left(inner, context)
            }
            _ => None,
        }
    }

    /// The left half of what is pointed at.
    fn open(&mut self, target: Id, otherwise: &str, context: Context) -> Option<()> {
        self.left(target, context)?;
        self.put(if self.has_right_half(target, context)? { " (" } else { otherwise })
    }

    fn close(&mut self, target: Id, context: Context) -> Option<()> {
        self.put(if self.has_right_half(target, context)? { ")" } else { "" })?;
        self.right(target, context)
    }

    fn right(&mut self, id: Id, context: Context) -> Option<()> {
        self.budget.enter()?;
        let (id, context) = self.resolve(id, context)?;
        let done = match self.nodes[id] {
            Node::Qualified(inner, _) => self.right(inner, context),
            Node::Pointer(target, sign) => {
                let (target, _, context) = self.target(target, sign, context)?;
                self.close(target, context)
            }
            Node::MemberPointer { member, .. } => self.close(member, context),
            Node::Array { element, length } => {
                self.around(
                    if self.text.ends_with(']') { "[" } else { " [" },
                    length,
                    "]",
                    context,
                )?;
                self.right(element, context)
            }
            Node::FunctionType { result, parameters, qualifiers } => {
                self.around(
                    if self.text.ends_with(')') { "(" } else { " (" },
                    parameters,
                    ")",
                    context,
                )?;
                self.whole(qualifiers, context)?;
                self.right(result, context)
            }
            _ => Some(()),
        };
        self.budget.leave(done)
    }

    fn function(&mut self, id: Id, shows_result: bool, outer: Context) -> Option<()> {
        let Node::Function { name, result, parameters, qualifiers } = self.nodes[id] else {
            return None;
        };
        let scope = template_arguments(self.nodes, name).map(|own| Scope::Function(own, outer));
        let context =
            scope.as_ref().map_or(outer, |scope| Context { scope: Some(scope), member: None });
        let result = result.filter(|_| shows_result);
        if let Some(result) = result {
            self.left(result, context)?;
            self.put(if self.text.ends_with("(*") || self.text.ends_with("(&") {
                ""
            } else {
                " "
            })?;
        }
        self.whole(name, context)?;
        self.around("(", parameters, ")", context)?;
        self.whole(qualifiers, context)?;
        result.map_or(Some(()), |result| self.right(result, context))
    }

    fn lambda(&mut self, declared: &[Id], parameters: Id, number: usize) -> Option<()> {
        let context = Context { scope: Some(&Scope::Lambda(declared.len())), member: None };
        self.put("{lambda")?;
        for (index, &declaration) in declared.iter().enumerate() {
            let end = if index + 1 == declared.len() { ">" } else { "" };
            let start = if index == 0 { "<" } else { ", " };
            self.around(start, declaration, &format!(" $T{index}{end}"), context)?;
        }
        self.around("(", parameters, &format!(")#{number}}}"), context)
    }

    /// That of the first pack which `id` mentions.
    fn pack_length(&mut self, id: Id, context: Context) -> Option<usize> {
        let nodes = self.nodes;
        let parts = match &nodes[id] {
            Node::Parameter(_) => {
                let (argument, _) = self.resolve(id, Context { member: None, ..context })?;
                let Node::Pack(members) = &nodes[argument] else { return None };
                return Some(members.len());
            }
            Node::Sequence(parts) | Node::List(parts) | Node::Pack(parts) => parts.clone(),
            Node::Template(name, arguments) => [&[*name], &arguments[..]].concat(),
            Node::Qualified(inner, _) | Node::Pointer(inner, _) => vec![*inner],
            Node::Scoped(first, second)
            | Node::MemberPointer { class: first, member: second }
            | Node::Array { element: first, length: second }
            | Node::FunctionType { result: first, parameters: second, .. } => vec![*first, *second],
            _ => Vec::new(),
        };
        self.budget.enter()?;
        let length = parts.into_iter().find_map(|part| self.pack_length(part, context));
        self.budget.leave(length)
    }
}
