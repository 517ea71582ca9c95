//! From expressions to values.

use std::{collections::BTreeMap, path::Path};

use berth_domain::limits;

use super::syntax::{Comprehension, Expression, Form, Loop, Operator, Part, Step};
use crate::{
    functions,
    source::{At, Fault, suggestion, too_deep},
    value::{Budget, Value},
};

/// An expression's own nesting, and that of the locals that it reaches.
const DEEPEST: usize = 3 * limits::NESTING;

#[derive(Default)]
pub(super) struct Evaluator<'a> {
    pub variables: BTreeMap<String, Value>,
    pub locals: BTreeMap<&'a str, Local<'a>>,
    /// The names that loops have bound, innermost last.
    pub bindings: Vec<(&'a str, Value)>,
    pub budget: Budget,
    /// The file's folder, if files may be read.
    pub folder: Option<&'a Path>,
    pub depth: usize,
}

pub(super) enum Local<'a> {
    Pending(&'a Expression<'a>),
    Evaluating,
    Known(Value),
}

impl<'a> Evaluator<'a> {
    pub fn evaluate(&mut self, expression: &'a Expression<'a>) -> Result<Value, Fault> {
        self.spend(Budget::STEP, expression.at)?;
        self.deeper(expression.at, |evaluator| evaluator.form(&expression.form, expression.at))
    }

    /// Evaluates, and converts the value.
    pub fn convert<T>(&mut self, expression: &'a Expression, to: fn(&Value) -> Result<T, String>) -> Result<T, Fault> {
        to(&self.evaluate(expression)?).map_err(|message| expression.at.fault(message))
    }

    pub fn spend(&mut self, bytes: usize, at: At) -> Result<(), Fault> {
        self.budget.spend(bytes).map_err(|message| at.fault(message))
    }

    fn paid_for(&mut self, value: Value, at: At) -> Result<Value, Fault> {
        self.budget.spend_on(&value).map(|()| value).map_err(|message| at.fault(message))
    }

    fn deeper<T>(&mut self, at: At, work: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        if self.depth >= DEEPEST {
            return Err(at.fault(too_deep()));
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    fn form(&mut self, form: &'a Form<'a>, at: At) -> Result<Value, Fault> {
        match form {
            Form::Literal(value) => self.paid_for(value.clone(), at),
            Form::Template(parts) => self.template(parts, at),
            Form::List(items) => items.iter().map(|item| self.evaluate(item)).collect(),
            Form::Object(entries) => entries.iter().map(|(key, value)| self.entry(key, value)).collect(),
            Form::Reference { root, steps, written } => self.reference(root, steps, written, at),
            Form::Traversal(inner, steps) => self.evaluate(inner).and_then(|value| self.traverse(value, steps, at)),
            Form::Call { name, arguments, spread_last } => self.call(name, arguments, *spread_last, at),
            Form::Not(operand) => self.convert(operand, Value::boolean).map(|truth| Value::Bool(!truth)),
            Form::Negate(operand) => self.convert(operand, Value::number).map(|number| Value::Number(-number)),
            Form::Chain(first, others) => self.chain(first, others, at),
            Form::Conditional(parts) => {
                let [condition, then, otherwise] = &**parts;
                let holds = self.convert(condition, Value::boolean)?;
                self.evaluate(if holds { then } else { otherwise })
            }
            Form::For(comprehension) => self.comprehension(comprehension),
        }
    }

    fn entry(&mut self, key: &'a Expression, value: &'a Expression) -> Result<(String, Value), Fault> {
        Ok((self.convert(key, Value::text)?.to_string(), self.evaluate(value)?))
    }

    fn chain(&mut self, first: &'a Expression, others: &'a [(Operator, Expression)], at: At) -> Result<Value, Fault> {
        let mut left = self.evaluate(first)?;
        for (operator, right) in others {
            if !matches!((operator, &left), (Operator::And, Value::Bool(false)) | (Operator::Or, Value::Bool(true))) {
                left = operate(&left, *operator, &self.evaluate(right)?).map_err(|message| at.fault(message))?;
            }
        }
        Ok(left)
    }

    /// Any name but `var`, `local` and a loop's is left as text, for the agent to fill in.
    fn reference(&mut self, root: &str, steps: &'a [Step], written: &str, at: At) -> Result<Value, Fault> {
        let (value, steps) = if let Some((_, value)) = self.bindings.iter().rfind(|(name, _)| *name == root) {
            (value.clone(), steps)
        } else if root == "var" || root == "local" {
            let name = match steps.first() {
                Some(Step::Attribute(name)) => (*name).into(),
                Some(Step::Index(name)) => self.convert(name, Value::text)?,
                _ => return Err(at.fault(format!("write {root}.NAME"))),
            };
            (if root == "var" { self.variable(&name, at)? } else { self.local(&name, at)? }, &steps[1..])
        } else {
            (format!("${{{written}}}").into(), &[][..])
        };
        let value = self.traverse(value, steps, at)?;
        self.paid_for(value, at)
    }

    fn variable(&mut self, name: &str, at: At) -> Result<Value, Fault> {
        match self.variables.get(name) {
            Some(value) => Ok(value.clone()),
            None => {
                Err(self.undeclared("variable", name, suggestion(name, self.variables.keys().map(String::as_str)), at))
            }
        }
    }

    pub fn local(&mut self, name: &str, at: At) -> Result<Value, Fault> {
        let Some((&name, local)) = self.locals.get_key_value(name) else {
            return Err(self.undeclared("local", name, suggestion(name, self.locals.keys().copied()), at));
        };
        let expression = match local {
            Local::Known(value) => return Ok(value.clone()),
            Local::Evaluating => return Err(at.fault(format!("local.{name} depends on itself"))),
            Local::Pending(expression) => *expression,
        };
        self.locals.insert(name, Local::Evaluating);
        let bindings = std::mem::take(&mut self.bindings);
        let result = self.evaluate(expression);
        self.bindings = bindings;
        self.locals.insert(name, result.clone().map_or(Local::Pending(expression), Local::Known));
        result
    }

    /// `try` can meet this fault again and again, so the search for a near name is paid for.
    fn undeclared(&mut self, what: &str, name: &str, hint: String, at: At) -> Fault {
        let fault = at.fault(format!("no {what} {name:.60} is declared{hint}"));
        self.spend((self.variables.len() + self.locals.len()).min(500) * 1024, at).err().unwrap_or(fault)
    }

    fn traverse(&mut self, mut value: Value, mut steps: &'a [Step], at: At) -> Result<Value, Fault> {
        while let Some((step, rest)) = steps.split_first() {
            self.spend(Budget::STEP, at)?;
            steps = rest;
            let key = match step {
                Step::Attribute(name) => self.paid_for((*name).into(), at)?,
                Step::Index(key) => self.evaluate(key)?,
                Step::Splat { full } => {
                    let reach = rest.iter().position(|step| !full && !matches!(step, Step::Attribute(_)));
                    let (each, after) = rest.split_at(reach.unwrap_or(rest.len()));
                    self.spend(each.len(), at)?;
                    (value, steps) = (self.deeper(at, |evaluator| evaluator.splat(&value, each, at))?, after);
                    continue;
                }
            };
            value = element(&value, &key).map_err(|message| at.fault(message))?;
        }
        Ok(value)
    }

    fn splat(&mut self, value: &Value, steps: &'a [Step], at: At) -> Result<Value, Fault> {
        let items = if *value == Value::Null { &[] } else { value.list().unwrap_or(std::slice::from_ref(value)) };
        self.spend(items.len() * Budget::STEP, at)?;
        items.iter().map(|item| self.traverse(item.clone(), steps, at)).collect()
    }

    fn call(&mut self, name: &str, arguments: &'a [Expression], spread_last: bool, at: At) -> Result<Value, Fault> {
        let value = match (name, arguments) {
            ("can", [attempt]) => self.evaluate(attempt).is_ok().into(),
            ("try", [attempts @ .., last]) => match attempts.iter().find_map(|attempt| self.evaluate(attempt).ok()) {
                Some(value) => value,
                None => self.evaluate(last)?,
            },
            _ => {
                let mut values = arguments.iter().map(|value| self.evaluate(value)).collect::<Result<Vec<_>, _>>()?;
                if let Some(last) = values.pop_if(|_| spread_last) {
                    values.extend_from_slice(last.list().map_err(|message| at.fault(message))?);
                }
                functions::call(name, &values, &mut self.budget, self.folder).map_err(|message| at.fault(message))?
            }
        };
        self.paid_for(value, at)
    }

    fn each(&mut self, head: &'a Loop, visit: &mut dyn FnMut(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        let outer = self.bindings.len();
        self.convert(&head.collection, Value::entries)?.into_iter().try_for_each(|(key, value)| {
            self.bindings.extend(head.key.map(|name| (name, key)));
            self.bindings.push((head.value, value));
            let visited = visit(self);
            self.bindings.truncate(outer);
            visited
        })
    }

    fn comprehension(&mut self, comprehension: &'a Comprehension) -> Result<Value, Fault> {
        let Comprehension { head, key, value, grouped, condition } = comprehension;
        let (mut items, mut groups) = (Vec::new(), BTreeMap::<String, Vec<Value>>::new());
        self.each(head, &mut |evaluator| {
            if let Some(condition) = condition
                && !evaluator.convert(condition, Value::boolean)?
            {
                return Ok(());
            }
            let Some(key) = key else { return evaluator.evaluate(value).map(|item| items.push(item)) };
            let (name, item) = evaluator.entry(key, value)?;
            if !grouped && groups.contains_key(&name) {
                return Err(key
                    .at
                    .fault(format!("the key \"{name:.60}\" comes twice; to group, write ... after the value")));
            }
            groups.entry(name).or_default().push(item);
            Ok(())
        })?;
        let gather = |mut group: Vec<Value>| if *grouped { group.into_iter().collect() } else { group.swap_remove(0) };
        Ok(match key {
            Some(_) => groups.into_iter().map(|(name, group)| (name, gather(group))).collect(),
            None => items.into_iter().collect(),
        })
    }

    fn template(&mut self, parts: &'a [Part], at: At) -> Result<Value, Fault> {
        if let [Part::Insert(only)] = parts {
            return self.evaluate(only);
        }
        let mut text = String::new();
        self.write(parts, &mut text, at)?;
        Ok(text.into())
    }

    fn write(&mut self, parts: &'a [Part], text: &mut String, at: At) -> Result<(), Fault> {
        self.deeper(at, |evaluator| {
            parts.iter().try_for_each(|part| match part {
                Part::Text(literal) => evaluator.spend(literal.len() + 1, at).map(|()| *text += literal),
                Part::Insert(expression) => evaluator.convert(expression, Value::text).map(|value| *text += &value),
                Part::If(condition, then, otherwise) => {
                    let holds = evaluator.convert(condition, Value::boolean)?;
                    evaluator.write(if holds { then } else { otherwise }, text, at)
                }
                Part::For(head, body) => evaluator.each(head, &mut |evaluator| evaluator.write(body, text, at)),
            })
        })
    }
}

fn element(collection: &Value, key: &Value) -> Result<Value, String> {
    match collection {
        Value::Map(entries) => {
            let key = key.text()?;
            entries.get(&*key).cloned().ok_or_else(|| format!("the map has no key \"{key:.60}\""))
        }
        Value::List(items) => {
            let index = key.integer()?;
            let item = usize::try_from(index).ok().and_then(|index| items.get(index));
            item.cloned().ok_or_else(|| format!("a list of {} has no element {index}", items.len()))
        }
        _ => Err(format!("{} has no keys or numbered elements", collection.kind())),
    }
}

fn operate(left: &Value, operator: Operator, right: &Value) -> Result<Value, String> {
    let compare = |holds: fn(&f64, &f64) -> bool| Ok(holds(&left.number()?, &right.number()?).into());
    let compute = |result: fn(f64, f64) -> f64| Value::finite(result(left.number()?, right.number()?));
    match operator {
        Operator::Or => Ok((left.boolean()? | right.boolean()?).into()),
        Operator::And => Ok((left.boolean()? & right.boolean()?).into()),
        Operator::Equal => Ok((left == right).into()),
        Operator::NotEqual => Ok((left != right).into()),
        Operator::Less => compare(f64::lt),
        Operator::LessOrEqual => compare(f64::le),
        Operator::Greater => compare(f64::gt),
        Operator::GreaterOrEqual => compare(f64::ge),
        Operator::Add => compute(|left, right| left + right),
        Operator::Subtract => compute(|left, right| left - right),
        Operator::Multiply => compute(|left, right| left * right),
        Operator::Divide | Operator::Remainder if right.number()? == 0.0 => Err("division by zero".to_owned()),
        Operator::Divide => compute(|left, right| left / right),
        Operator::Remainder => compute(|left, right| left % right),
    }
}
