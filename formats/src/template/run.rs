//! Walks the tree and writes the text.

use super::{
    Fault, data,
    library::{self, Function},
    lookups::Lookups,
    parse::{Branch, Node, Operand, Pipeline, Term, Tree},
};
use crate::{
    functions::Call,
    value::{Budget, Value},
};

/// Blocks, parentheses and included templates inside each other. It keeps a template that includes itself off the stack's end.
const DEEPEST: usize = 100;

pub(super) fn run(tree: &Tree, lookups: &mut Lookups, error_on_missing_key: bool) -> Result<String, Fault> {
    let (variables, budget, output) = (vec![("$", Value::Null)], Budget::default(), String::new());
    let mut run = Run { tree, lookups, error_on_missing_key, variables, budget, output, offset: 0, depth: 0 };
    match run.nodes(&tree.body, &Value::Null) {
        Ok(_) => Ok(run.output),
        Err(message) => Err((run.offset, message)),
    }
}

struct Run<'t, 'a, 'i> {
    tree: &'t Tree<'t>,
    lookups: &'a mut Lookups<'i>,
    error_on_missing_key: bool,
    /// The innermost is last.
    variables: Vec<(&'t str, Value)>,
    budget: Budget,
    output: String,
    offset: usize,
    depth: usize,
}

#[derive(PartialEq)]
enum Flow {
    Onward,
    Break,
    Continue,
}

impl<'t> Run<'t, '_, '_> {
    fn nodes(&mut self, nodes: &'t [Node<'t>], dot: &Value) -> Result<Flow, String> {
        let outer = self.variables.len();
        let flow = self.deeper(|run| {
            let turn = nodes.iter().map(|node| run.node(node, dot)).find(|flow| *flow != Ok(Flow::Onward));
            turn.unwrap_or(Ok(Flow::Onward))
        });
        self.variables.truncate(outer);
        flow
    }

    fn node(&mut self, node: &'t Node<'t>, dot: &Value) -> Result<Flow, String> {
        match node {
            Node::Text(text) => self.write(text)?,
            Node::Print(pipeline) => {
                let value = self.assigned(pipeline, dot)?;
                if pipeline.variables.is_empty() {
                    self.write(&data::display(&value))?;
                }
            }
            Node::Control { branches, otherwise } => {
                let outer = self.variables.len();
                let taken = branches.iter().find_map(|branch| self.branch(branch, dot).transpose());
                let flow = taken.unwrap_or_else(|| self.nodes(otherwise, dot));
                self.variables.truncate(outer);
                return flow;
            }
            Node::Include { name, argument } => {
                let dot = self.assigned(argument, dot)?;
                self.include(name, &dot)?;
            }
            Node::Break => return Ok(Flow::Break),
            Node::Continue => return Ok(Flow::Continue),
        }
        Ok(Flow::Onward)
    }

    fn include(&mut self, name: &str, dot: &Value) -> Result<(), String> {
        self.budget.spend(name.len())?;
        let body = self.tree.defined.get(name).ok_or_else(|| format!("no template {name:.60} is defined"))?;
        let outer = std::mem::replace(&mut self.variables, vec![("$", dot.clone())]);
        self.nodes(body, dot).map(|_| self.variables = outer)
    }

    /// Gives a template's text as a value.
    fn execute(&mut self, arguments: &[Value]) -> Result<Value, String> {
        let ([name] | [name, _]) = arguments else { return Err("executeTemplate takes a name and a value".to_owned()) };
        let start = self.output.len();
        self.include(&name.text()?, arguments.get(1).unwrap_or(&Value::Null))?;
        Ok(self.output.split_off(start).into())
    }

    fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, String>) -> Result<T, String> {
        if self.depth == DEEPEST {
            return Err(format!("blocks and templates are nested deeper than the limit of {DEEPEST} levels"));
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// None if its body does not run.
    fn branch(&mut self, branch: &'t Branch<'t>, dot: &Value) -> Result<Option<Flow>, String> {
        let Branch { keyword, subject, body } = branch;
        if *keyword != "range" {
            let value = self.assigned(subject, dot)?;
            let inner = if *keyword == "with" { &value } else { dot };
            return data::is_true(&value).then(|| self.nodes(body, inner)).transpose();
        }
        let entries = match self.pipeline(subject, dot)? {
            Value::Null => Vec::new(),
            count @ Value::Number(_) => library::count(0, count.integer()?, &mut self.budget)?.entries()?,
            collection => collection.entries()?,
        };
        let outer = self.variables.len();
        for (key, item) in &entries {
            let values = [key, item].into_iter().skip(2 - subject.variables.len());
            subject
                .variables
                .iter()
                .zip(values)
                .try_for_each(|(name, value)| self.set(name, value, subject.declares))?;
            let flow = self.nodes(body, item)?;
            self.variables.truncate(outer);
            if flow == Flow::Break {
                break;
            }
        }
        Ok((!entries.is_empty()).then_some(Flow::Onward))
    }

    fn write(&mut self, text: &str) -> Result<(), String> {
        self.budget.spend(Budget::STEP + text.len()).map(|()| self.output += text)
    }

    fn assigned(&mut self, pipeline: &'t Pipeline<'t>, dot: &Value) -> Result<Value, String> {
        let value = self.pipeline(pipeline, dot)?;
        pipeline.variables.iter().try_for_each(|name| self.set(name, &value, pipeline.declares)).map(|()| value)
    }

    fn set(&mut self, name: &'t str, value: &Value, declares: bool) -> Result<(), String> {
        if declares {
            self.variables.push((name, value.clone()));
        } else {
            *self.variable(name)? = value.clone();
        }
        Ok(())
    }

    fn variable(&mut self, name: &str) -> Result<&mut Value, String> {
        self.budget.spend_each(self.variables.len(), name.len())?;
        let found = self.variables.iter_mut().rfind(|(each, _)| *each == name);
        found.map(|(_, value)| value).ok_or_else(|| format!("the variable {name:.60} is not declared"))
    }

    fn pipeline(&mut self, pipeline: &'t Pipeline<'t>, dot: &Value) -> Result<Value, String> {
        self.offset = pipeline.offset;
        let mut piped = None;
        for command in &pipeline.commands {
            piped = Some(self.command(&command[0], &command[1..], piped, dot)?);
        }
        Ok(piped.unwrap_or_default())
    }

    fn command(
        &mut self,
        first: &'t Operand<'t>,
        rest: &'t [Operand<'t>],
        piped: Option<Value>,
        dot: &Value,
    ) -> Result<Value, String> {
        let deciding = match first.term {
            Term::Function(name @ ("and" | "or")) => Some(name == "or"),
            _ => None,
        };
        let mut arguments = Vec::new();
        for operand in rest {
            let value = self.command(operand, &[], None, dot)?;
            if deciding == Some(data::is_true(&value)) {
                return Ok(value);
            }
            arguments.push(value);
        }
        arguments.extend(piped);
        // The arguments go to the last field, which is then a method, or else to the function.
        let mut own = if first.fields.is_empty() { std::mem::take(&mut arguments) } else { Vec::new() };
        let mut value = match &first.term {
            Term::Function(name) => self.call(name, &std::mem::take(&mut own))?,
            Term::Dot => dot.clone(),
            Term::Literal(value) => value.clone(),
            Term::Variable(name) => self.variable(name)?.clone(),
            Term::Nested(pipeline) => self.deeper(|run| run.assigned(pipeline, dot))?,
        };
        for name in &first.fields {
            self.budget.spend(Budget::STEP + name.len())?;
            value = data::field(&value, name, &mut arguments, self.error_on_missing_key, &mut self.budget)?;
        }
        if !own.is_empty() || !arguments.is_empty() {
            return Err("only a function takes arguments".to_owned());
        }
        self.budget.spend_on(&value).map(|()| value)
    }

    fn call(&mut self, name: &str, arguments: &[Value]) -> Result<Value, String> {
        let mut call = Call::new(arguments, &mut self.budget);
        let result = match library::find(name)? {
            Function::Execute => return self.execute(arguments),
            Function::Pure(function) => function(&mut call),
            Function::Reading(function) => function(self.lookups, &mut call),
            Function::Borrowed(original, order) => library::borrow(original, order, &mut call),
        };
        result.and_then(|value| call.finish().map(|()| value)).map_err(|message| format!("{name}: {message}"))
    }
}
