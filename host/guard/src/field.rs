//! A cursor over JSON that knows its path.
//!
//! Every rule reads through it, which is how a value of the wrong type is refused rather than taken for absent. As in
//! the API server, `null` is an absent field, and in a list it is an item with no fields.

use std::cell::RefCell;

use serde_json::{Map, Value};

use super::violation::{Remedy, Violation};

#[derive(Default)]
pub(super) struct Report(RefCell<Vec<Violation>>);

impl Report {
    /// Enough for any honest mistake. It bounds the work spent on an object made of nothing but violations.
    const LIMIT: usize = 256;

    fn add(&self, violation: Violation) {
        let mut violations = self.0.borrow_mut();
        if violations.len() <= Self::LIMIT && !violations.contains(&violation) {
            violations.push(violation);
        }
    }

    pub fn into_violations(self) -> Vec<Violation> {
        let mut violations = self.0.into_inner();
        // The last place stands for all that were left out.
        if let Some(last) = violations.get_mut(Self::LIMIT) {
            let problem = format!("has more than {} violations", Self::LIMIT);
            *last = Violation { path: String::new(), problem, remedy: Remedy::None, value: Value::Null };
        }
        violations
    }

    /// Whether a list was cut short, so that counting in it proves nothing.
    pub fn is_cut(violations: &[Violation]) -> bool {
        violations.len() > Self::LIMIT
    }
}

#[derive(Clone)]
pub(super) struct Field<'a> {
    pub path: String,
    value: &'a Value,
    report: &'a Report,
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value, report: &'a Report) -> Self {
        Self { path: String::new(), value, report }
    }

    /// The field at a dotted path, which may be absent.
    pub fn get(&self, path: &str) -> Self {
        match path.split_once('.') {
            Some((first, rest)) => self.key(first).get(rest),
            None => self.key(path),
        }
    }

    /// The field under one key, which may contain dots.
    pub fn key(&self, key: &str) -> Self {
        let path = if !key.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            format!("{}[{key:?}]", self.path)
        } else if self.path.is_empty() {
            key.to_owned()
        } else {
            [&self.path, ".", key].concat()
        };
        let value = self.map().and_then(|map| map.get(key)).unwrap_or(&Value::Null);
        Self { path, value, report: self.report }
    }

    /// The fields at a dotted path in which `name[]` stands for each item of a list. Absent keys yield nothing.
    pub fn select(&self, pattern: &str) -> Vec<Self> {
        let mut found = Vec::new();
        self.collect(pattern, &mut found);
        found
    }

    fn collect(&self, pattern: &str, found: &mut Vec<Self>) {
        let (step, rest) = pattern.split_once('.').unwrap_or((pattern, ""));
        let key = step.strip_suffix("[]").unwrap_or(step);
        if self.map().and_then(|map| map.get(key)).is_none_or(Value::is_null) {
            return;
        }
        let mut visit = |field: Self| if rest.is_empty() { found.push(field) } else { field.collect(rest, found) };
        if key == step { visit(self.key(key)) } else { self.key(key).items().into_iter().for_each(visit) }
    }

    pub fn items(&self) -> Vec<Self> {
        let items = self.expect("a list", Value::as_array).into_iter().flatten().enumerate();
        items.map(|(index, value)| Self { path: format!("{}[{index}]", self.path), value, ..*self }).collect()
    }

    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        self.map().into_iter().flat_map(Map::keys).map(|key| (key.as_str(), self.key(key))).collect()
    }

    pub fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    /// The text, unless it is empty: to Kubernetes that is nearly always the same as absent.
    pub fn text(&self) -> Option<&'a str> {
        self.expect("text", Value::as_str).filter(|text| !text.is_empty())
    }

    pub fn texts(&self) -> Vec<&'a str> {
        self.items().iter().map(|item| item.text().unwrap_or_default()).collect()
    }

    pub fn flag(&self) -> Option<bool> {
        self.expect("true or false", Value::as_bool)
    }

    pub fn number(&self) -> Option<i64> {
        self.expect("a whole number", Value::as_i64)
    }

    pub fn refuse(&self, problem: impl Into<String>, remedy: Remedy) {
        let value = if self.value.is_object() || self.value.is_array() { Value::Null } else { self.value.clone() };
        self.report.add(Violation { path: self.path.clone(), problem: problem.into(), remedy, value });
    }

    fn map(&self) -> Option<&'a Map<String, Value>> {
        self.expect("an object", Value::as_object)
    }

    fn expect<T>(&self, what: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> Option<T> {
        let typed = read(self.value);
        if typed.is_none() && self.is_set() {
            self.refuse(format!("must be {what}"), Remedy::None);
        }
        typed
    }
}
