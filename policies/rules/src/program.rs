//! One jq program, and what podferry adds to the language.

use std::cell::OnceCell;

use jaq_core::data::HasLut;
use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::native::{self, bome, v};
use jaq_core::{Compiler, Ctx, Cv, DataT, Filter, Lut, RunPtr, ValXs, Vars};
use jaq_json::{Error, Val};
use podferry_sdk::{Outcome, Quantity, Reference, Request, Side, Stop, Value, kind, pod};

use crate::{Rule, Settings};

const VARIABLES: [&str; 5] = ["$params", "$tenant", "$facts", "$original", "$namespace"];

pub struct Program(Filter<Jq>);

struct Jq;

impl DataT for Jq {
    type V<'a> = Val;
    type Data<'a> = Scope<'a>;
}

/// What the added functions work with.
#[derive(Clone, Copy)]
struct Scope<'a> {
    lut: &'a Lut<Jq>,
    rule: &'a Rule,
    request: &'a Request<'a, Settings>,
    /// Kept outside the program, so that `try` cannot swallow a refusal.
    stop: &'a OnceCell<Stop>,
}

impl<'a> HasLut<'a, Jq> for Scope<'a> {
    fn lut(&self) -> &'a Lut<Jq> {
        self.lut
    }
}

impl Program {
    pub fn compile(code: &str) -> Result<Self, String> {
        let arena = Arena::default();
        let loader = Loader::new(jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs()));
        let modules = loader.load(&arena, File { code, path: () }).map_err(|errors| {
            errors.iter().find_map(|(_, error)| syntax_error(error)).unwrap_or_else(|| "cannot be read".to_owned())
        })?;
        let standard = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
        let compiler = Compiler::default().with_funs(standard.chain(functions().map(native::run::<Jq>)));
        compiler.with_global_vars(VARIABLES).compile(modules).map(Self).map_err(|errors| {
            let undefined = errors.iter().flat_map(|(_, undefined)| undefined);
            undefined.map(|(name, what)| format!("there is no {} {name}", what.as_str())).collect::<Vec<_>>().join("; ")
        })
    }

    /// The new draft. A program that gives nothing, as `select` may, leaves the draft as it is.
    pub fn run(&self, rule: &Rule, request: &Request<Settings>, draft: &Value) -> Outcome<Value> {
        // An object is translated again when something that it read changes, so nothing is read without need.
        let values =
            VARIABLES.map(|name| if rule.jq.contains(name) { variable(name, rule, request) } else { Val::Null });
        let stop = OnceCell::new();
        let context = Ctx::<Jq>::new(Scope { lut: &self.0.lut, rule, request, stop: &stop }, Vars::new(values));
        let outputs: Result<Vec<Val>, _> = self.0.id.run((context, to_jq(draft))).take(2).collect();
        if let Some(stop) = stop.get() {
            return Err(stop.clone());
        }
        let broken = |why: &str| Stop::deny(format!("rule {} failed: {why}", rule.name));
        let outputs = outputs.map_err(|raised| match raised.get_err() {
            // jq quotes the values at fault, which must not show a Secret's.
            Ok(error) if request.kind() != kind::SECRET => broken(&error.to_string()),
            _ => broken("it raised an error"),
        })?;
        match &outputs[..] {
            [] => Ok(draft.clone()),
            [output] => Some(from_jq(output)).filter(Value::is_object).ok_or_else(|| broken("it gave no object")),
            _ => Err(broken("it gave several results; join changes with | and not with a comma")),
        }
    }
}

fn syntax_error(error: &load::Error<&str>) -> Option<String> {
    let (expected, rest) = match error {
        load::Error::Io(_) => return Some("modules cannot be imported".to_owned()),
        load::Error::Lex(errors) => errors.first().map(|(expected, rest)| (expected.as_str(), *rest))?,
        load::Error::Parse(errors) => errors.first().map(|(expected, rest)| (expected.as_str(), *rest))?,
    };
    Some(match rest.lines().next() {
        Some(line) => format!("expected {expected} at {line:?}"),
        None => format!("expected {expected} at the end"),
    })
}

fn variable(name: &str, rule: &Rule, request: &Request<Settings>) -> Val {
    match name {
        "$params" => to_jq(&rule.params),
        "$tenant" => to_jq(&request.facts().as_json()["tenant"]),
        "$facts" => to_jq(request.facts().as_json()),
        "$original" => to_jq(request.original()),
        _ => {
            let namespace = Reference::new(kind::NAMESPACE, request.namespace());
            to_jq(&request.get(Side::Tenant, namespace).unwrap_or_default())
        }
    }
}

fn functions() -> [native::Filter<RunPtr<Jq>>; 6] {
    [
        ("deny", v(1), |call| stop(call, Stop::Deny)),
        ("skip", v(1), |call| stop(call, Stop::Skip)),
        ("warn", v(1), |(mut context, input)| {
            let message = text(&context.pop_var());
            context.data().request.warn(&message);
            bome(Ok(input))
        }),
        ("host_name", v(1), |(mut context, name)| {
            let kind = text(&context.pop_var());
            let request = context.data().request;
            bome(Ok(match from_jq(&name).as_str() {
                Some(name) if !name.is_empty() => request.host_name(request.sibling(&kind, name)).into(),
                _ => name,
            }))
        }),
        ("quantity", v(0), |(_, input)| {
            let quantity = Quantity::from_json(&from_jq(&input));
            bome(quantity.map(number).ok_or_else(|| Error::typ(input, "quantity")))
        }),
        ("effective_request", v(1), |(mut context, input)| {
            bome(Ok(number(pod::effective_request(&from_jq(&input), &text(&context.pop_var())))))
        }),
    ]
}

fn stop<'a>((mut context, _): Cv<'a, Jq>, verdict: fn(String) -> Stop) -> ValXs<'a, Val> {
    let why = text(&context.pop_var());
    let scope = context.data();
    scope.stop.get_or_init(|| verdict(format!("rule {}: {why}", scope.rule.name)));
    bome(Err(Error::str(why)))
}

fn number(quantity: Quantity) -> Val {
    match (quantity.millis() % 1000, i64::try_from(quantity.units())) {
        (0, Ok(whole)) => to_jq(&whole.into()),
        _ => Val::from(quantity.millis() as f64 / 1000.0),
    }
}

fn text(value: &Val) -> String {
    from_jq(value).as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn to_jq(value: &Value) -> Val {
    jaq_json::read::parse_single(value.to_string().as_bytes()).unwrap_or_default()
}

/// Null for what JSON cannot hold, such as `nan`.
fn from_jq(value: &Val) -> Value {
    serde_json::from_str(&value.to_string()).unwrap_or_default()
}
