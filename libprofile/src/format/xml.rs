//! OProfile's XML, schema 3.1.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use indexmap::IndexMap;

use crate::escape::markup;
use crate::model::{Function, FunctionId, Grain, Line, Profile, Values, Weight};
use crate::view::{CallEdge, Columns, Graph, TableRow};

/// Larger "functions" come from damaged tables.
const MAX_CODE_BYTES: u64 = 16 << 20;

type Attributes = Vec<(&'static str, String)>;

/// What the document is made from.
pub(crate) struct Document<'a, 'p> {
    pub(crate) profile: &'p Profile,
    /// Those without threads, which are elements here.
    pub(crate) columns: &'a Columns,
    /// Each symbol, with its node in `graph` if there is one.
    pub(crate) symbols: Vec<(&'a TableRow<'p>, Option<usize>)>,
    pub(crate) graph: Option<&'a Graph<'p>>,
    /// The attributes of `options`.
    pub(crate) options: Attributes,
}

type Symbols<'a, 'p> = [(&'a TableRow<'p>, Option<usize>)];

struct Writer<'a, 'p> {
    out: &'a mut dyn Write,
    document: &'a Document<'a, 'p>,
    /// The functions referred to, with their instructions in the order of those references.
    functions: IndexMap<FunctionId, Vec<&'a TableRow<'p>>>,
}

pub(crate) fn write(out: &mut dyn Write, document: &Document) -> io::Result<()> {
    writeln!(out, r#"<?xml version="1.0" ?>"#)?;
    let mut writer = Writer { out, document, functions: IndexMap::new() };
    writer.element("profile", &profile_attributes(document), |writer| {
        writer.empty("options", &document.options)?;
        writer.setup()?;
        if document.symbols.iter().any(|(row, _)| row.key.tgid.is_some()) {
            writer.processes()?;
        } else {
            writer.binaries()?;
        }
        writer.symbol_table()?;
        if document.profile.grain == Grain::Address {
            writer.detail_table()?;
            writer.bytes_table()?;
        }
        Ok(())
    })
}

fn profile_attributes(document: &Document) -> Attributes {
    let host = document.profile.hosts.first().cloned().unwrap_or_default();
    let (family, model) = host.cpu_type.split_once('/').unwrap_or((&host.cpu_type, &host.cpu_type));
    let mut attributes = vec![
        ("schemaversion", "3.1".into()),
        ("cputype", xml_name(family)),
        ("processor", xml_name(model)),
        ("mhz", (host.cpu_khz as f64 / 1000.0).to_string()),
        ("title", "opreport".into()),
    ];
    let cpus: BTreeSet<u32> =
        document.columns.list.iter().filter_map(|column| column.cpu).collect();
    attributes.extend((!cpus.is_empty()).then(|| ("separatedcpus", cpus.len().to_string())));
    attributes
}

/// The schema wants some attributes to be XML names.
fn xml_name(text: &str) -> String {
    let name = text.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c), "_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        name
    } else {
        format!("_{name}")
    }
}

fn attribute(name: &'static str, value: impl Display) -> (&'static str, String) {
    (name, value.to_string())
}

fn source(line: Option<&Line>) -> impl Iterator<Item = (&'static str, String)> {
    line.into_iter()
        .flat_map(|line| [attribute("file", &line.file), attribute("line", line.number)])
}

/// An even number of digits, as `hexBinary` needs.
fn hex(number: u64) -> String {
    if number >> 32 == 0 { format!("{number:08x}") } else { format!("{number:016x}") }
}

/// Groups in the order of their first member.
fn grouped<T: Copy, K: std::hash::Hash + Eq>(
    items: &[T],
    key: impl Fn(&T) -> K,
) -> IndexMap<K, Vec<T>> {
    let mut groups: IndexMap<K, Vec<T>> = IndexMap::new();
    items.iter().for_each(|item| groups.entry(key(item)).or_default().push(*item));
    groups
}

impl<'a, 'p> Writer<'a, 'p> {
    fn tag(&mut self, name: &str, attributes: &[(&str, String)], end: &str) -> io::Result<()> {
        write!(self.out, "<{name}")?;
        attributes
            .iter()
            .try_for_each(|(key, value)| write!(self.out, r#" {key}="{}""#, markup(value)))?;
        write!(self.out, "{end}")
    }

    fn empty(&mut self, name: &str, attributes: &[(&str, String)]) -> io::Result<()> {
        self.tag(name, attributes, "/>\n")
    }

    fn element(
        &mut self,
        name: &str,
        attributes: &[(&str, String)],
        content: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        self.tag(name, attributes, ">\n")?;
        content(self)?;
        writeln!(self.out, "</{name}>")
    }

    fn setup(&mut self) -> io::Result<()> {
        let Document { profile, columns, .. } = *self.document;
        let events: Vec<_> = profile.sampled_events().collect();
        self.element("setup", &[], |writer| {
            events.iter().map(|&event| &profile[event]).enumerate().try_for_each(|(id, event)| {
                // Readers multiply the counts by it.
                let period = if profile.values == Values::Samples { event.period() } else { 1 };
                let attributes = [
                    attribute("id", id),
                    attribute("eventname", xml_name(&event.name)),
                    attribute("unitmask", event.stored.unit_mask),
                    attribute("setupcount", period),
                ];
                writer.empty("eventsetup", &attributes)
            })
        })?;
        if columns.len() == 1 {
            return Ok(());
        }
        self.element("classes", &[], |writer| {
            columns.list.iter().enumerate().try_for_each(|(index, column)| {
                let (event, mask) = (
                    events.partition_point(|&event| event < column.event),
                    profile[column.event].stored.unit_mask,
                );
                let mut attributes = vec![attribute("name", format!("c{index}"))];
                attributes.extend(column.cpu.map(|cpu| attribute("cpu", cpu)));
                attributes.extend((events.len() > 1).then(|| attribute("event", event)));
                attributes.extend((mask != 0).then(|| attribute("mask", mask)));
                writer.empty("class", &attributes)
            })
        })
    }

    /// The counts that are not zero, or one zero.
    fn counts(&mut self, weights: &[Weight]) -> io::Result<()> {
        let values = self.document.profile.values;
        let counts = weights.iter().map(|&weight| values.of(weight));
        let is_empty = counts.clone().all(|count| count == 0);
        for (index, count) in counts.enumerate() {
            if count > 0 || is_empty && index == 0 {
                let class = (weights.len() > 1).then(|| attribute("class", format!("c{index}")));
                self.tag("count", class.as_slice(), &format!(">\n{count}</count>\n"))?;
            }
        }
        Ok(())
    }

    fn sum(&mut self, symbols: &Symbols) -> io::Result<()> {
        let sum = |column: usize| symbols.iter().map(|(row, _)| row.weights[column]).sum();
        self.counts(&(0..self.document.columns.len()).map(sum).collect::<Vec<_>>())
    }

    fn binaries(&mut self) -> io::Result<()> {
        for (owner, symbols) in grouped(&self.document.symbols, |(row, _)| row.owner) {
            let (dependent, own): (Vec<_>, Vec<_>) =
                symbols.iter().partition(|(row, _)| row.is_dependent());
            self.element("binary", &[attribute("name", owner)], |writer| {
                writer.sum(&own)?;
                own.iter().try_for_each(|&symbol| writer.symbol(symbol))?;
                writer.modules(&dependent)
            })?;
        }
        Ok(())
    }

    fn processes(&mut self) -> io::Result<()> {
        for (process, symbols) in grouped(&self.document.symbols, |(row, _)| row.key.tgid) {
            let application =
                symbols.iter().find(|(row, _)| row.key.owner.is_some()).unwrap_or(&symbols[0]);
            let attributes =
                [attribute("pid", process.unwrap_or(0)), attribute("name", application.0.owner)];
            self.element("process", &attributes, |writer| {
                writer.sum(&symbols)?;
                for (thread, symbols) in grouped(&symbols, |(row, _)| row.key.tid) {
                    writer.element(
                        "thread",
                        &[attribute("tid", thread.or(process).unwrap_or(0))],
                        |writer| {
                            writer.sum(&symbols)?;
                            writer.modules(&symbols)
                        },
                    )?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn modules(&mut self, symbols: &Symbols<'a, 'p>) -> io::Result<()> {
        for (path, symbols) in grouped(symbols, |(row, _)| row.image_path()) {
            self.element("module", &[attribute("name", path)], |writer| {
                writer.sum(&symbols)?;
                symbols.iter().try_for_each(|&symbol| writer.symbol(symbol))
            })?;
        }
        Ok(())
    }

    /// Refers to a row's function, and to the instructions in `details`.
    fn reference(&mut self, row: &TableRow, details: &'a [TableRow<'p>]) -> Attributes {
        let entry = self.functions.entry(row.key.function.unwrap_or(FunctionId::at(0)));
        let mut attributes = vec![attribute("idref", entry.index())];
        let known = entry.or_default();
        if !details.is_empty() {
            attributes.push(attribute("detaillo", known.len()));
            known.extend(details);
            attributes.push(attribute("detailhi", known.len() - 1));
        }
        attributes
    }

    fn symbol(&mut self, (row, node): (&'a TableRow<'p>, Option<usize>)) -> io::Result<()> {
        let attributes = self.reference(row, &row.parts);
        self.element("symbol", &attributes, |writer| {
            if let Some((graph, node)) = writer.document.graph.zip(node) {
                let (callers, callees) = (&graph.nodes[node].callers, &graph.nodes[node].callees);
                let other =
                    |&arc: &CallEdge| (&graph.nodes[arc.node()].row, graph.weights(arc), false);
                let callees =
                    [(row, &row.weights[..], true)].into_iter().chain(callees.iter().map(other));
                writer.arcs("callers", row, &callers.iter().map(other).collect::<Vec<_>>())?;
                writer.arcs("callees", row, &callees.collect::<Vec<_>>())?;
            }
            writer.counts(&row.weights)
        })
    }

    /// The schema allows modules or bare symbols, but no mixture.
    fn arcs(
        &mut self,
        name: &str,
        home: &TableRow,
        arcs: &[(&TableRow, &[Weight], bool)],
    ) -> io::Result<()> {
        let write = |writer: &mut Self, arcs: &[(&TableRow, &[Weight], bool)]| {
            arcs.iter().try_for_each(|&(row, weights, is_self)| {
                let mut attributes = writer.reference(row, &[]);
                attributes.extend(is_self.then(|| attribute("self", true)));
                writer.element("symbol", &attributes, |writer| writer.counts(weights))
            })
        };
        self.element(name, &[], |writer| {
            if arcs.iter().all(|(row, ..)| row.key.image == home.key.image) {
                return write(writer, arcs);
            }
            grouped(arcs, |(row, ..)| row.image_path()).iter().try_for_each(|(path, arcs)| {
                writer.element("module", &[attribute("name", path)], |writer| write(writer, arcs))
            })
        })
    }

    fn numbered_functions(&self) -> Vec<(usize, &'p Function)> {
        self.functions.keys().map(|&id| &self.document.profile[id]).enumerate().collect()
    }

    fn symbol_table(&mut self) -> io::Result<()> {
        self.element("symboltable", &[], |writer| {
            writer.numbered_functions().into_iter().try_for_each(|(id, function)| {
                let mut attributes = vec![attribute("id", id), attribute("name", &function.name)];
                attributes.extend(source(function.line.as_ref()));
                attributes.push(("startingaddr", hex(function.address.0)));
                writer.empty("symboldata", &attributes)
            })
        })
    }

    fn detail_table(&mut self) -> io::Result<()> {
        self.element("detailtable", &[], |writer| {
            for (id, function) in writer.numbered_functions() {
                let details = std::mem::take(&mut writer.functions[id]);
                writer.element("symboldetails", &[attribute("id", id)], |writer| {
                    details.iter().enumerate().try_for_each(|(id, row)| {
                        let offset = row.address().wrapping_sub(function.address.0);
                        let mut attributes = vec![attribute("id", id), ("vmaoffset", hex(offset))];
                        attributes.extend(source(row.line()));
                        writer.element("detaildata", &attributes, |writer| {
                            writer.counts(&row.weights)
                        })
                    })
                })?;
            }
            Ok(())
        })
    }

    fn bytes_table(&mut self) -> io::Result<()> {
        let profile = self.document.profile;
        let files = &profile.files;
        let mut code = BTreeMap::new();
        for (image, functions) in
            grouped(&self.numbered_functions(), |(_, function)| function.image)
        {
            let image = &profile[image];
            // The kernel's offsets are not positions in its file.
            let binary = (!image.is_kernel()).then(|| files.local_binary(&image.stored)).flatten();
            let Some(binary) = binary else { continue };
            for (id, function) in
                functions.iter().filter(|(_, f)| (1..=MAX_CODE_BYTES).contains(&f.size))
            {
                let mut bytes = vec![0; function.size as usize];
                if binary.file.read_exact_at(&mut bytes, function.offset.0).is_ok() {
                    code.insert(*id, bytes);
                }
            }
        }
        if code.is_empty() {
            return Ok(());
        }
        self.element("bytestable", &[], |writer| {
            code.iter().try_for_each(|(id, bytes)| {
                writer.tag("bytes", &[attribute("id", id)], ">")?;
                bytes.iter().try_for_each(|byte| write!(writer.out, "{byte:02X}"))?;
                writeln!(writer.out, "</bytes>")
            })
        })
    }
}
