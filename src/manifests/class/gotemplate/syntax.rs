//! From a template's text to its tree.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

const MOST_DEPTH: usize = 32;

pub enum Node {
    Text(String),
    Action(Pipeline),
    Block { block: Block, head: Pipeline, body: Vec<Node>, otherwise: Vec<Node> },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Block {
    If,
    With,
    Range,
}

pub struct Pipeline {
    pub declares: Vec<String>,
    pub commands: Vec<Vec<Term>>,
}

/// The lists are the fields that follow it, as in `$pool.image.url`.
pub enum Term {
    Literal(Value),
    Function(String),
    Dot(Vec<String>),
    Variable(String, Vec<String>),
    Nested(Pipeline, Vec<String>),
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

pub fn parse(template: &str) -> Result<Vec<Node>> {
    let (nodes, ending) = Parser { rest: template, depth: 0 }.nodes()?;
    ensure!(ending.is_none(), "it ends a block that it has not begun");
    Ok(nodes)
}

impl<'a> Parser<'a> {
    /// Reads to the end of the text, or up to and including the word `end` or `else`, which it returns.
    fn nodes(&mut self) -> Result<(Vec<Node>, Option<&'static str>)> {
        let mut nodes = Vec::new();
        while let Some((text, rest)) = self.rest.split_once("{{") {
            let trimmed = rest.strip_prefix('-').filter(|rest| rest.starts_with(char::is_whitespace));
            nodes.push(Node::Text(if trimmed.is_some() { text.trim_end() } else { text }.to_owned()));
            self.rest = trimmed.unwrap_or(rest);
            if self.skip("/*") {
                self.rest = self.rest.split_once("*/").context("a comment has no end")?.1;
                self.close()?;
            } else if let Some(ending) = ["end", "else"].into_iter().find(|word| self.keyword(word)) {
                return Ok((nodes, Some(ending)));
            } else if let Some(block) = self.block()? {
                nodes.push(block);
            } else {
                nodes.push(Node::Action(self.pipeline()?));
                self.close()?;
            }
        }
        nodes.push(Node::Text(std::mem::take(&mut self.rest).to_owned()));
        Ok((nodes, None))
    }

    fn block(&mut self) -> Result<Option<Node>> {
        let blocks = [("if", Block::If), ("with", Block::With), ("range", Block::Range)];
        let Some((_, block)) = blocks.into_iter().find(|(word, _)| self.keyword(word)) else { return Ok(None) };
        self.deeper(|parser| {
            let head = parser.pipeline()?;
            parser.close()?;
            let (body, mut ending) = parser.nodes()?;
            let mut otherwise = Vec::new();
            if ending == Some("else") {
                // `else if` shares its `end` with the block that it continues.
                if let Some(next) = parser.block()? {
                    return Ok(Some(Node::Block { block, head, body, otherwise: vec![next] }));
                }
                parser.close()?;
                (otherwise, ending) = parser.nodes()?;
            }
            ensure!(ending == Some("end"), "a block has no end");
            parser.close()?;
            Ok(Some(Node::Block { block, head, body, otherwise }))
        })
    }

    fn pipeline(&mut self) -> Result<Pipeline> {
        let (start, mut declares) = (self.rest, Vec::new());
        while self.rest.trim_start().starts_with('$') {
            declares.push(self.word().to_owned());
            if !self.skip(",") {
                break;
            }
        }
        if !self.skip(":=") {
            (self.rest, declares) = (start, Vec::new());
        }
        let mut commands = Vec::new();
        while commands.is_empty() || self.skip("|") {
            commands.push(std::iter::from_fn(|| self.term().transpose()).collect::<Result<_>>()?);
        }
        Ok(Pipeline { declares, commands })
    }

    fn term(&mut self) -> Result<Option<Term>> {
        let fields = |path: &str| path.split('.').skip(1).filter(|key| !key.is_empty()).map(str::to_owned).collect();
        if self.skip("(") {
            let nested = self.deeper(Self::pipeline)?;
            ensure!(self.skip(")"), "a parenthesis has no end");
            let path = if self.rest.starts_with('.') { self.word() } else { "" };
            return Ok(Some(Term::Nested(nested, fields(path))));
        }
        if self.skip("`") {
            let (text, rest) = self.rest.split_once('`').context("a string has no end")?;
            self.rest = rest;
            return Ok(Some(Term::Literal(text.into())));
        }
        if self.rest.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
            let text = strings.next().and_then(Result::ok).context("a string cannot be read")?;
            self.rest = &self.rest[strings.byte_offset()..];
            return Ok(Some(Term::Literal(text.into())));
        }
        let word = self.word();
        Ok(Some(match word.chars().next() {
            None => return Ok(None),
            Some('.') => Term::Dot(fields(word)),
            Some('$') => Term::Variable(word.split('.').next().unwrap_or(word).to_owned(), fields(word)),
            _ if word == "nil" => Term::Literal(Value::Null),
            _ => serde_json::from_str(word).map_or_else(|_| Term::Function(word.to_owned()), Term::Literal),
        }))
    }

    fn close(&mut self) -> Result<()> {
        if self.skip("-}}") {
            self.rest = self.rest.trim_start();
        } else if !self.skip("}}") {
            bail!("an action has syntax that is not supported");
        }
        Ok(())
    }

    fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        ensure!(self.depth <= MOST_DEPTH, "it nests too deep");
        read(self).inspect(|_| self.depth -= 1)
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let end = rest.find(|c: char| !c.is_alphanumeric() && !"$._".contains(c)).unwrap_or(rest.len());
        self.rest = &rest[end..];
        &rest[..end]
    }

    /// Takes this word if it comes next, and says whether it did.
    fn keyword(&mut self, keyword: &str) -> bool {
        let start = self.rest;
        let is_next = self.word() == keyword;
        self.rest = if is_next { self.rest } else { start };
        is_next
    }

    /// The same for punctuation. Spaces before it are taken either way.
    fn skip(&mut self, mark: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(mark).inspect(|rest| self.rest = rest).is_some()
    }
}
