//! A resource's block as nested lists of items, each with its place in the text. Blocks, objects and
//! lists all look alike here, so that one piece of code finds and edits any of them.

use std::ops::Range;

use hcl_edit::Span;
use hcl_edit::expr::{Expression, ObjectKey};
use hcl_edit::structure::{Block, Structure};
use serde_json::Value;

use crate::plan::origins::references_in;

pub(super) struct Node {
    /// With its brackets.
    pub span: Range<usize>,
    pub shape: Shape,
}

pub(super) enum Shape {
    Literal(Value),
    Items(Container, Vec<Item>),
    /// With what it refers to, such as `var.name`.
    Expression(Vec<String>),
    /// With what its `for_each` refers to.
    Dynamic(Vec<String>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Container {
    Block,
    Object,
    List,
}

/// An attribute, a nested block, an object's entry or a list's member.
pub(super) struct Item {
    pub span: Range<usize>,
    /// Empty for a member, and for a key that is computed.
    pub key: String,
    pub key_span: Range<usize>,
    pub value: Node,
}

/// `text` is one block. With `is_encoded`, a call of `jsonencode` stands for its argument.
pub(super) fn parse(text: &str, is_encoded: bool) -> Option<Node> {
    let body = hcl_edit::parser::parse_body(text).ok()?;
    Parser { text, is_encoded }.block(body.blocks().next()?)
}

struct Parser<'a> {
    text: &'a str,
    is_encoded: bool,
}

impl Parser<'_> {
    fn block(&self, block: &Block) -> Option<Node> {
        let head = block.labels.last().map_or(block.ident.span(), Span::span)?.end;
        let span = head + self.text[head..].find('{')?..block.span()?.end;
        let items = block.body.iter().map(|it| self.structure(it)).collect::<Option<_>>()?;
        Some(Node { span, shape: Shape::Items(Container::Block, items) })
    }

    fn structure(&self, structure: &Structure) -> Option<Item> {
        let (key, key_span, value) = match structure {
            Structure::Attribute(it) => (it.key.as_str(), it.key.span()?, self.value(&it.value)?),
            Structure::Block(it) if it.has_ident("dynamic") => {
                let references = references_in(&it.body.get_attribute("for_each")?.value);
                let value = Node { span: it.span()?, shape: Shape::Dynamic(references) };
                (it.labels.first()?.as_str(), it.ident.span()?, value)
            }
            Structure::Block(it) => (it.ident.as_str(), it.ident.span()?, self.block(it)?),
        };
        Some(Item { span: key_span.start..value.span.end, key: key.to_owned(), key_span, value })
    }

    fn value(&self, expression: &Expression) -> Option<Node> {
        let shape = match expression {
            Expression::Null(_) => Shape::Literal(Value::Null),
            Expression::Bool(it) => Shape::Literal((*it.value()).into()),
            Expression::Number(it) => Shape::Literal(it.value().to_string().parse().ok()?),
            Expression::String(it) => Shape::Literal(it.as_str().into()),
            Expression::Array(members) => {
                let member = |it| {
                    let value = self.value(it)?;
                    Some(Item {
                        span: value.span.clone(),
                        key: String::new(),
                        key_span: 0..0,
                        value,
                    })
                };
                Shape::Items(Container::List, members.iter().map(member).collect::<Option<_>>()?)
            }
            Expression::Object(entries) => {
                let entries = entries.iter().map(|(key, value)| self.entry(key, value.expr()));
                Shape::Items(Container::Object, entries.collect::<Option<_>>()?)
            }
            Expression::FuncCall(it)
                if self.is_encoded && it.name.name.as_str() == "jsonencode" =>
            {
                return self.value(it.args.get(0)?);
            }
            other => Shape::Expression(references_in(other)),
        };
        Some(Node { span: expression.span()?, shape })
    }

    fn entry(&self, key: &ObjectKey, value: &Expression) -> Option<Item> {
        let name = match key {
            ObjectKey::Ident(name) => name.as_str(),
            ObjectKey::Expression(name) => name.as_str().unwrap_or_default(),
        };
        let key_span = key.span()?;
        let span = key.span()?.start..value.span()?.end;
        Some(Item { span, key: name.to_owned(), key_span, value: self.value(value)? })
    }
}

impl Node {
    pub fn container(&self) -> Option<Container> {
        if let Shape::Items(container, _) = self.shape { Some(container) } else { None }
    }

    pub fn items(&self) -> &[Item] {
        if let Shape::Items(_, items) = &self.shape { items } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.items().iter().find(|item| item.key == key).map(|item| &item.value)
    }

    /// Its value, or else the first part of it that is no literal.
    pub fn literal(&self) -> Result<Value, &Node> {
        match &self.shape {
            Shape::Literal(value) => Ok(value.clone()),
            Shape::Items(Container::List, items) => {
                items.iter().map(|item| item.value.literal()).collect()
            }
            Shape::Items(_, items) => {
                items.iter().map(|item| Ok((item.key.clone(), item.value.literal()?))).collect()
            }
            Shape::Expression(_) | Shape::Dynamic(_) => Err(self),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Literal(Value::Null))
    }
}

impl Item {
    pub fn is_block(&self) -> bool {
        self.value.container() == Some(Container::Block)
            || matches!(self.value.shape, Shape::Dynamic(_))
    }
}
