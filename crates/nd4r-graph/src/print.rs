//! Shows a graph as text, and as DOT for Graphviz.

use std::{
    collections::HashMap,
    fmt::{self, Display, Formatter},
};

use crate::{Facts, Graph, Kind, Node, Region, ValueId};

/// One node on each line, with what is known of its outputs. Constants stand where they are used.
impl Display for Graph {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let printer = Printer { graph: self, facts: Facts::of(self) };
        self.inputs.iter().try_for_each(|port| writeln!(formatter, "input {} = {port}", port.value))?;
        printer.text(formatter, &self.nodes, 0)?;
        self.outputs
            .iter()
            .try_for_each(|port| writeln!(formatter, "output {port} = {}", printer.value(port.value)))
    }
}

impl Graph {
    /// The graph in Graphviz's DOT language, with a cluster for each region.
    pub fn dot(&self) -> impl Display + '_ {
        fmt::from_fn(|formatter| {
            let mut dot = Dot {
                printer: Printer { graph: self, facts: Facts::of(self) },
                sources: HashMap::new(),
                edges: Vec::new(),
                count: 0,
            };
            writeln!(formatter, "digraph {{\nnode [shape=box];")?;
            for port in &self.inputs {
                dot.vertex(formatter, &port.to_string(), "oval", [], [port.value])?;
            }
            dot.nodes(formatter, &self.nodes)?;
            for port in &self.outputs {
                dot.vertex(formatter, &port.to_string(), "oval", [port.value], [])?;
            }
            for (value, to) in &dot.edges {
                writeln!(
                    formatter,
                    "n{} -> n{to} [label={}];",
                    dot.sources[value],
                    quoted(&dot.printer.outline(*value))
                )?;
            }
            writeln!(formatter, "}}")
        })
    }
}

struct Printer<'a> {
    graph: &'a Graph,
    facts: Facts,
}

impl Printer<'_> {
    fn text(&self, formatter: &mut Formatter<'_>, nodes: &[Node], depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for node in nodes {
            let outputs: Vec<_> =
                node.outputs.iter().map(|&output| format!("{output}: {}", self.outline(output))).collect();
            let name = if node.name.is_empty() { String::new() } else { format!("  # {:?}", node.name) };
            writeln!(
                formatter,
                "{indent}{} = {}({}){name}",
                outputs.join(", "),
                node.label(),
                self.values(&node.inputs)
            )?;
            for (heading, region) in self.regions(node) {
                writeln!(formatter, "{indent}{heading}:")?;
                self.text(formatter, &region.nodes, depth + 1)?;
                if !region.results.is_empty() {
                    writeln!(formatter, "{indent}  yield {}", self.values(&region.results))?;
                }
            }
        }
        Ok(())
    }

    fn regions<'a>(&self, node: &'a Node) -> Vec<(String, &'a Region)> {
        match &node.kind {
            Kind::If(branches) => vec![("then".to_owned(), &branches[0]), ("else".to_owned(), &branches[1])],
            Kind::Loop(it) => {
                let controls = [("up to", it.count), ("entered if", it.enter), ("again if", it.again)];
                let controls = controls.map(|(word, value)| {
                    value.map_or(String::new(), |value| format!(", {word} {}", self.value(value)))
                });
                let cycle =
                    format!("cycle {} of ({}){}", it.counter, self.values(&it.carried), controls.concat());
                let prologue = (!it.prologue.nodes.is_empty()).then(|| ("once".to_owned(), &it.prologue));
                prologue.into_iter().chain([(cycle, &it.body)]).collect()
            }
            Kind::Op(_) | Kind::List(_) => Vec::new(),
        }
    }

    fn values(&self, values: &[ValueId]) -> String {
        values.iter().map(|&value| self.value(value)).collect::<Vec<_>>().join(", ")
    }

    fn value(&self, value: ValueId) -> String {
        match self.graph.constant(value) {
            Some(array) if array.rank() <= 1 && array.len() <= 4 => array.to_string(),
            Some(_) => self.outline(value),
            None => value.to_string(),
        }
    }

    fn outline(&self, value: ValueId) -> String {
        let ty = self.graph.type_of(value);
        match (self.facts.shape(self.graph, value), self.facts.rank(self.graph, value)) {
            (Some(shape), _) => format!("{ty}{shape:?}"),
            (None, Some(rank)) => format!("{ty}[{}]", vec!["?"; rank].join(", ")),
            (None, None) => ty.to_string(),
        }
    }
}

struct Dot<'a> {
    printer: Printer<'a>,
    /// The vertex that defines each value.
    sources: HashMap<ValueId, usize>,
    /// Written last, since an edge inside a cluster would pull both of its ends in.
    edges: Vec<(ValueId, usize)>,
    count: usize,
}

impl Dot<'_> {
    fn nodes(&mut self, formatter: &mut Formatter<'_>, nodes: &[Node]) -> fmt::Result {
        for node in nodes {
            let mut uses: Vec<_> = node.own_uses().collect();
            for (heading, region) in self.printer.regions(node) {
                self.count += 1;
                writeln!(
                    formatter,
                    "subgraph cluster_{} {{\nlabel={};",
                    self.count,
                    quoted(&format!("{}\n{heading}", node.describe()))
                )?;
                if let Kind::Loop(it) = &node.kind
                    && std::ptr::eq(region, &it.body)
                {
                    let firsts = uses.drain(..node.inputs.len());
                    self.vertex(
                        formatter,
                        "cycle",
                        "invhouse",
                        firsts,
                        it.carried.iter().copied().chain([it.counter]),
                    )?;
                }
                self.nodes(formatter, &region.nodes)?;
                writeln!(formatter, "}}")?;
            }
            self.vertex(
                formatter,
                format!("{}\n{}", node.label(), node.name).trim_end(),
                "box",
                uses,
                node.outputs.iter().copied(),
            )?;
        }
        Ok(())
    }

    fn vertex(
        &mut self,
        formatter: &mut Formatter<'_>,
        label: &str,
        shape: &str,
        uses: impl IntoIterator<Item = ValueId>,
        defines: impl IntoIterator<Item = ValueId>,
    ) -> fmt::Result {
        self.count += 1;
        let (constants, computed): (Vec<_>, Vec<_>) =
            uses.into_iter().partition(|&value| self.printer.graph.constant(value).is_some());
        self.edges.extend(computed.into_iter().map(|value| (value, self.count)));
        self.sources.extend(defines.into_iter().map(|value| (value, self.count)));
        let label = format!("{label}\n{}", self.printer.values(&constants));
        writeln!(formatter, "n{} [shape={shape}, label={}];", self.count, quoted(label.trim_end()))
    }
}

/// Graphviz reads backslash escapes and HTML entities in labels.
fn quoted(text: &str) -> String {
    let escaped = text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\n");
    format!("\"{}\"", escaped.replace(char::is_control, " "))
}
