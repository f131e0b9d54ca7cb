//! Follows an attribute's references to what keeps its value from being known when planning.
//!
//! A plan has the references of resources, modules and outputs. Locals, `dynamic` blocks and the
//! calls of functions show only in the source.

use foldhash::{HashMap, HashSet};
use hcl_edit::expr::{Expression, FuncCall, Traversal, TraversalOperator};
use hcl_edit::structure::{Block, Body};
use hcl_edit::visit::{self, Visit};
use serde_json::Value;

use super::sources::{Sources, without_keys};
use crate::record::{Action, Origin};

/// Each of these gives another result in every run.
const IMPURE: [&str; 4] = ["bcrypt", "plantimestamp", "timestamp", "uuid"];
/// Of references that are followed for one attribute.
const MOST_STEPS: usize = 500;

/// What the plan does to each resource that it changes, by its address without keys. A data source
/// is here, with no action, if it will be read only during the apply.
pub(super) type Pending = HashMap<String, Option<Action>>;

pub(super) struct Tracer<'a> {
    sources: &'a mut Sources,
    pending: &'a Pending,
    seen: HashSet<(Vec<String>, String)>,
}

impl<'a> Tracer<'a> {
    pub fn new(sources: &'a mut Sources, pending: &'a Pending) -> Self {
        Self { sources, pending, seen: HashSet::default() }
    }

    /// `module` has the names of the calls that lead to the resource, and `keys` the attribute's.
    pub fn origins(mut self, module: &[String], resource: &str, keys: &[&str]) -> Vec<Origin> {
        let mentions = self.mentions(module, resource, keys);
        self.first_of(module, mentions).unwrap_or_default()
    }

    /// What the block with this name refers to under `keys`, or with no keys anywhere.
    fn mentions(&mut self, module: &[String], name: &str, keys: &[&str]) -> Vec<String> {
        let mut found = Mentions::default();
        if let Some(block) = self.sources.source_of(module, name) {
            found.in_body(&block.body, keys);
        }
        let declared = self.sources.declaration(module, name).unwrap_or_default();
        for expression in expressions_at(&declared["expressions"], keys) {
            found.in_json(expression);
        }
        found.in_json(&declared["expression"]);
        if found.0.iter().any(|it| it.starts_with("each.")) {
            found.in_json(&declared["for_each_expression"]);
        }
        if keys.is_empty() {
            found.0.extend(texts(&declared["depends_on"]));
        }
        found.0
    }

    fn first_of(&mut self, module: &[String], mut mentions: Vec<String>) -> Option<Vec<Origin>> {
        // Whatever else is pending will settle, and a call never does.
        mentions.sort_by_key(|it| !it.ends_with("()"));
        mentions.into_iter().find_map(|mention| self.follow(module, mention))
    }

    fn follow(&mut self, module: &[String], mention: String) -> Option<Vec<Origin>> {
        if self.seen.len() > MOST_STEPS || !self.seen.insert((module.to_vec(), mention.clone())) {
            return None;
        }
        match mention.split('.').collect::<Vec<_>>()[..] {
            [call] if call.ends_with("()") => {
                Some(vec![Origin { name: mention, place: None, action: None }])
            }
            ["local", name, ..] => {
                let mentions = references_in(&self.sources.local(module, name)?.0);
                self.first_of(module, mentions)
            }
            ["var", name, ..] => {
                let (call, outer) = module.split_last()?;
                let mentions = self.mentions(outer, &format!("module.{call}"), &[name]);
                self.first_of(outer, mentions)
            }
            ["module", call, output, ..] => {
                let inner = [module, &[call.to_owned()]].concat();
                let mentions = self.mentions(&inner, &format!("output.{output}"), &["value"]);
                self.first_of(&inner, mentions)
            }
            ["data", kind, name, ..] => self.data_source(module, &format!("data.{kind}.{name}")),
            [kind, name, ..] => Some(vec![self.pending(module, &format!("{kind}.{name}"))?]),
            _ => None,
        }
    }

    /// It waits for what it depends on, and for what the modules around it do.
    fn data_source(&mut self, module: &[String], name: &str) -> Option<Vec<Origin>> {
        let origin = self.pending(module, name)?;
        let mentions = self.mentions(module, name, &[]);
        let mut awaited = self.first_of(module, mentions);
        for (at, call) in module.iter().enumerate().rev() {
            if awaited.is_none() {
                let outer = &module[..at];
                let call = format!("module.{call}");
                let declared = self.sources.declaration(outer, &call).unwrap_or_default();
                awaited = self.first_of(outer, texts(&declared["depends_on"]).collect());
            }
        }
        Some([vec![origin], awaited.unwrap_or_default()].concat())
    }

    fn pending(&mut self, module: &[String], name: &str) -> Option<Origin> {
        let calls: String = module.iter().map(|call| format!("module.{call}.")).collect();
        let address = calls + name;
        let action = *self.pending.get(&address)?;
        let place = self.sources.place(module, name).map(|(file, line)| format!("{file}:{line}"));
        Some(Origin { name: address, place, action })
    }
}

/// The expressions of a plan's `configuration` that give the attribute with these keys its value.
pub(super) fn expressions_at<'a>(expressions: &'a Value, keys: &[&str]) -> Vec<&'a Value> {
    let Some((key, rest)) = keys.split_first() else { return vec![expressions] };
    match &expressions[*key] {
        Value::Null => Vec::new(),
        Value::Array(blocks) => blocks.iter().flat_map(|it| expressions_at(it, rest)).collect(),
        expression => vec![expression],
    }
}

pub(super) fn references_in(expression: &Expression) -> Vec<String> {
    let mut found = Mentions::default();
    found.visit_expr(expression);
    found.0
}

fn texts(list: &Value) -> impl Iterator<Item = String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(without_keys)
}

/// References such as `var.name`, and calls such as `timestamp()`.
#[derive(Default)]
struct Mentions(Vec<String>);

impl Mentions {
    fn in_json(&mut self, expression: &Value) {
        match expression {
            Value::Array(blocks) => {
                for block in blocks {
                    self.in_json(block);
                }
            }
            Value::Object(fields) if !fields.contains_key("constant_value") => {
                self.0.extend(texts(&expression["references"]));
                for inner in fields.values() {
                    self.in_json(inner);
                }
            }
            _ => {}
        }
    }

    fn in_body(&mut self, body: &Body, keys: &[&str]) {
        let Some((key, rest)) = keys.split_first() else { return self.visit_body(body) };
        if let Some(attribute) = body.get_attribute(key) {
            self.visit_expr(&attribute.value);
        }
        for block in body.get_blocks(key) {
            self.in_body(&block.body, rest);
        }
        let is_it = |block: &&Block| block.labels.first().is_some_and(|it| it.as_str() == *key);
        for dynamic in body.get_blocks("dynamic").filter(is_it) {
            let start = self.0.len();
            for content in dynamic.body.get_blocks("content") {
                self.in_body(&content.body, rest);
            }
            if self.0.len() > start {
                self.in_body(&dynamic.body, &["for_each"]);
            }
        }
    }
}

impl Visit for Mentions {
    fn visit_traversal(&mut self, node: &Traversal) {
        if let Expression::Variable(first) = &node.expr {
            let names = node.operators.iter().filter_map(|operator| match operator.value() {
                TraversalOperator::GetAttr(name) => Some(name.as_str()),
                _ => None,
            });
            self.0.push([first.as_str()].into_iter().chain(names).collect::<Vec<_>>().join("."));
        }
        visit::visit_traversal(self, node);
    }

    fn visit_func_call(&mut self, node: &FuncCall) {
        let name = node.name.name.as_str();
        if IMPURE.contains(&name) {
            self.0.push(format!("{name}()"));
        }
        visit::visit_func_call(self, node);
    }
}
