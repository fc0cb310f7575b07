//! A graph as a table and as a diagram.

use std::string::{String, ToString};
use std::{fmt, format, vec, vec::Vec};

use burn::module::Module;

use super::Graph;

impl Graph {
    /// A table of the inputs and nodes, which is also what a graph prints as. A length is a
    /// number or a formula in the named axes, in which `/` rounds down. `?` is any other length,
    /// or a shape that is known only when the graph runs. The total counts a tied parameter once.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let graph = Graph::chain([-1, 2, 3]).then(FlattenLayerConfig::new()).build().unwrap();
    /// assert!(graph.summary().contains("[?, 6]"));
    /// ```
    pub fn summary(&self) -> String {
        let config = self.config();
        let mut rows = vec![["node", "layer", "output shape", "parameters"].map(String::from)];
        for (value, input) in config.inputs.iter().enumerate() {
            rows.push([input.name.clone(), "input".into(), self.shape_text(value), "0".into()]);
        }
        for (node, step) in config.nodes.iter().zip(&self.program.steps) {
            let shapes: Vec<_> = step.outputs.clone().map(|value| self.shape_text(value)).collect();
            let run = |same: &[String]| match same {
                [one] => one.clone(),
                _ => format!("{} x {}", same.len(), same[0]),
            };
            let shapes = shapes.chunk_by(String::eq).map(run).collect::<Vec<_>>().join(", ");
            let parameters: usize = self.modules.count(|named| *named.names[0] == *node.name);
            rows.push([node.name.clone(), step.label.clone(), shapes, parameters.to_string()]);
        }
        rows.push(["total".into(), String::new(), String::new(), self.num_params().to_string()]);

        // One long cell should not widen every row.
        const WIDEST: usize = 100;
        let width = |column: usize| {
            rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max).min(WIDEST)
        };
        let [a, b, c, d] = [0, 1, 2, 3].map(width);
        let line = |[node, layer, shape, parameters]: &[String; 4]| {
            format!("{node:a$}  {layer:b$}  {shape:c$}  {parameters:>d$}")
        };
        rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }

    /// The graph as a Mermaid flowchart, with shapes on its edges.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let graph = Graph::chain([-1, 2, 3]).then(FlattenLayerConfig::new()).build().unwrap();
    /// assert!(graph.to_mermaid().starts_with("flowchart TD"));
    /// ```
    pub fn to_mermaid(&self) -> String {
        let config = self.config();
        let mut lines = vec!["flowchart TD".into()];
        // For each value, the box that makes it and the label of its edges.
        let mut makers = Vec::new();
        for (index, input) in config.inputs.iter().enumerate() {
            lines.push(format!("in{index}([\"{}\"])", escaped(&input.name)));
            makers.push((format!("in{index}"), escaped(&self.shape_text(index))));
        }
        let edge =
            |(from, label): &(String, String), to: &str| format!("{from} -->|\"{label}\"| {to}");
        for (index, (node, step)) in config.nodes.iter().zip(&self.program.steps).enumerate() {
            let id = format!("n{index}");
            lines.push(format!("{id}[\"{}<br>{}\"]", escaped(&node.name), escaped(&step.label)));
            lines.extend(step.inputs.iter().map(|&value| edge(&makers[value], &id)));
            for (name, value) in node.outputs().iter().zip(step.outputs.clone()) {
                let name = if *name == node.name { String::new() } else { escaped(name) + " " };
                makers.push((id.clone(), name + &escaped(&self.shape_text(value))));
            }
        }
        for (index, (name, &value)) in config.outputs.iter().zip(&self.program.outputs).enumerate()
        {
            lines.push(format!("out{index}([\"{}\"])", escaped(name)));
            lines.push(edge(&makers[value], &format!("out{index}")));
        }
        lines.join("\n    ")
    }

    fn shape_text(&self, value: usize) -> String {
        match &self.program.shapes[value] {
            Some(lens) => {
                format!("[{}]", lens.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
            }
            None => "?".into(),
        }
    }
}

/// Mermaid writes any character as `#code;`. Most marks mean something to it, also inside quotes,
/// and a label may not be empty.
fn escaped(text: &str) -> String {
    let plain = |at: usize, mark: char| match mark {
        '_' => text[..at].ends_with(char::is_alphanumeric),
        ' ' => at > 0,
        _ => mark.is_alphanumeric() || "-.,()[]?+/=".contains(mark),
    };
    let escape = |(at, mark)| {
        if plain(at, mark) { String::from(mark) } else { format!("#{};", mark as u32) }
    };
    if text.is_empty() { "#32;".into() } else { text.char_indices().map(escape).collect() }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary())
    }
}
