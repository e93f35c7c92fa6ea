//! Go's text templates, as far as ClusterClass patches commonly use them. Anything else is an error,
//! never a guess. Maps are walked in the order of their keys, as in Go, so equal input gives equal text.

mod functions;
mod syntax;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use self::functions::{call, is_true, printed};
use self::syntax::{Block, Node, Pipeline, Term};

/// Loops and functions can make much of a short template. Each term and each byte costs one.
const MOST_WORK: usize = 1 << 20;

struct Run {
    text: String,
    /// The innermost last.
    variables: Vec<(String, Value)>,
    work: usize,
}

pub fn render(template: &str, data: &Value) -> Result<String> {
    let mut run = Run { text: String::new(), variables: vec![("$".to_owned(), data.clone())], work: 0 };
    run.nodes(&syntax::parse(template)?, data)?;
    Ok(run.text)
}

impl Run {
    fn nodes(&mut self, nodes: &[Node], dot: &Value) -> Result<()> {
        for node in nodes {
            match node {
                Node::Text(text) => self.write(text)?,
                Node::Action(pipeline) => {
                    let value = self.pipeline(pipeline, dot)?;
                    match pipeline.declares.first() {
                        Some(name) => self.variables.push((name.clone(), value)),
                        None => self.write(&printed(&value))?,
                    }
                }
                Node::Block { block, head, body, otherwise } => {
                    let rounds = rounds(*block, self.pipeline(head, dot)?)?;
                    let outer = self.variables.len();
                    for (key, value) in &rounds {
                        self.spend(1)?;
                        // One name takes the value, and the first of two the key.
                        self.variables.extend(head.declares.iter().rev().cloned().zip([value.clone(), key.clone()]));
                        self.nodes(body, if *block == Block::If { dot } else { value })?;
                        self.variables.truncate(outer);
                    }
                    if rounds.is_empty() {
                        self.nodes(otherwise, dot)?;
                        self.variables.truncate(outer);
                    }
                }
            }
        }
        Ok(())
    }

    /// Each command's value is the last argument of the next.
    fn pipeline(&mut self, pipeline: &Pipeline, dot: &Value) -> Result<Value> {
        let mut piped = None;
        for command in &pipeline.commands {
            piped = Some(match command.as_slice() {
                [Term::Function(name), terms @ ..] => {
                    let arguments = terms.iter().map(|term| self.term(term, dot));
                    call(name, &arguments.chain(piped.map(Ok)).collect::<Result<Vec<_>>>()?)?
                }
                [term] if piped.is_none() => self.term(term, dot)?,
                _ => bail!("it gives arguments to what is no function"),
            });
            self.spend(piped.as_ref().map_or(0, |value| value.to_string().len()))?;
        }
        piped.context("it has an empty action")
    }

    fn term(&mut self, term: &Term, dot: &Value) -> Result<Value> {
        let within = |root: &Value, fields: &[String]| fields.iter().fold(root, |value, field| &value[field]).clone();
        Ok(match term {
            Term::Literal(value) => value.clone(),
            Term::Function(name) => call(name, &[])?,
            Term::Dot(fields) => within(dot, fields),
            Term::Nested(pipeline, fields) => within(&self.pipeline(pipeline, dot)?, fields),
            Term::Variable(name, fields) => {
                let found = self.variables.iter().rfind(|(known, _)| known == name);
                within(&found.with_context(|| format!("{name} is not declared"))?.1, fields)
            }
        })
    }

    fn write(&mut self, text: &str) -> Result<()> {
        self.text.push_str(text);
        self.spend(text.len())
    }

    fn spend(&mut self, work: usize) -> Result<()> {
        self.work += work;
        ensure!(self.work <= MOST_WORK, "it renders too much");
        Ok(())
    }
}

/// The key and the value with which a block's body is run, for each time that it is.
fn rounds(block: Block, value: Value) -> Result<Vec<(Value, Value)>> {
    Ok(match (block, value) {
        (_, value) if !is_true(&value) => Vec::new(),
        (Block::If | Block::With, value) => vec![(Value::Null, value)],
        (Block::Range, Value::Array(list)) => (0..).map(Value::from).zip(list).collect(),
        (Block::Range, Value::Object(mut map)) => {
            map.sort_keys();
            map.into_iter().map(|(key, value)| (key.into(), value)).collect()
        }
        (Block::Range, _) => bail!("it ranges over what is no list or map"),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn data() -> Value {
        json!({"version": "v1.33.1+k0s.0", "on": true, "off": false, "count": 3, "list": ["a", "b"], "map": {"y": 2, "x": 1}})
    }

    #[test]
    fn it_renders_as_go_does() {
        for (template, text) in [
            ("a {{- /* why */ -}} b {{ .count }}{{ .none.at.all }}", "ab 3<no value>"),
            ("{{ if .off }}a{{ else if and .on (not .none) }}b{{ else }}c{{ end }}", "b"),
            ("{{ range $key, $value := .map }}{{ $key }}={{ $value }}{{ $.count }} {{ end }}", "x=13 y=23 "),
            ("{{ range .list }}{{ . | quote }}{{ end }}{{ range .none }}a{{ else }}b{{ end }}", "\"a\"\"b\"b"),
            ("{{ with .map }}{{ .x }}{{ end }}{{ (index . \"map\").y }}{{ index .list 1 }}", "12b"),
            ("{{ $v := .version | trimPrefix \"v\" | replace \"+\" `_` }}{{ $v }}", "1.33.1_k0s.0"),
            ("{{ .none | default \"}}\" }} {{ eq .version \"a\" .version }} {{ or .off .count }}", "}} true 3"),
            (
                "{{ printf \"%s-%v\" (join \",\" .list) .on }} {{ .list }} {{ toJson .map }}",
                "a,b-true [a b] {\"x\":1,\"y\":2}",
            ),
            ("a:{{ \"b\\nc\" | nindent 2 }}", "a:\n  b\n  c"),
        ] {
            assert_eq!(render(template, &data()).unwrap(), text, "{template}");
        }
    }

    #[test]
    fn what_it_does_not_know_or_cannot_afford_is_an_error() {
        let deep = format!("{{{{ {}1{} }}}}", "(".repeat(10_000), ")".repeat(10_000));
        let endless = format!("{}{}", "{{ range $.list }}".repeat(30), "{{ end }}".repeat(30));
        let wrong = ["{{ sha256sum .version }}", "{{ if .on }}", "{{ end }}", "{{ .on", "{{ $v = 1 }}", "{{ \"a }}"];
        for template in wrong.into_iter().chain([&*deep, &*endless, "{{ indent 9999999999 `a` }}"]) {
            assert!(render(template, &data()).is_err(), "{template}");
        }
    }
}
