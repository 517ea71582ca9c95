//! The variables that a task is given, and `${…}` in its settings.

use berth_domain::{
    protocol::Assignment,
    spec::{Driver, TaskSpec, Variables},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::port::{BoundPort, host_and_port, ports};
use crate::{
    allocation::{AllocationFolder, group_of},
    node::Node,
};

pub(crate) struct Scope<'a> {
    pub env: Variables,
    /// `attr.*`, `meta.*` and `node.*`.
    node: &'a Variables,
}

impl<'a> Scope<'a> {
    /// What berth says of the task, or else of its group, on top of `env`. The task's own variables come last.
    pub fn new(node: &'a Node, assignment: &Assignment, task: Option<&TaskSpec>, env: Variables) -> Self {
        let mut scope = Self { env, node: node.variables() };
        scope.describe_allocation(node, assignment);
        if let Some(task) = task {
            scope.describe_task(task, &AllocationFolder::new(&node.folder, assignment.id));
        }
        ports(node, assignment).for_each(|port| scope.describe_port(&port, task));
        let metas = [&assignment.spec.meta, &group_of(assignment).meta].into_iter().chain(task.map(|task| &task.meta));
        for (key, value) in metas.flatten() {
            // What a dispatch brings along is data.
            let value = if assignment.spec.name.contains("/dispatch-") { value.clone() } else { scope.fill(value) };
            scope.set(&format!("META_{}", key.to_uppercase()), &value);
            scope.set(&format!("META_{key}"), value);
        }
        scope.env.extend(assignment.env.clone());
        if let Some(task) = task {
            // A daemon's variables are expanded by its own rules.
            let fill = |text: &String| if task.daemon.is_some() { text.clone() } else { scope.fill(text) };
            let own: Vec<_> = task.env.iter().map(|(name, value)| (fill(name), fill(value))).collect();
            scope.env.extend(own);
        }
        scope
    }

    fn describe_allocation(&mut self, node: &Node, assignment: &Assignment) {
        let Assignment { id, spec, group, index, .. } = assignment;
        self.set("ALLOC_ID", id);
        self.set("SHORT_ALLOC_ID", id.short());
        self.set("ALLOC_INDEX", index);
        self.set("ALLOC_NAME", format!("{}.{group}[{index}]", spec.name));
        self.set("JOB_ID", &spec.name);
        self.set("JOB_NAME", &spec.name);
        self.set("GROUP_NAME", group);
        self.set("DC", &node.info.datacenter);
        self.set("REGION", "global");
        self.set("NAMESPACE", "default");
        if let Some((parent, _)) = spec.name.rsplit_once("/dispatch-").or(spec.name.rsplit_once("/periodic-")) {
            self.set("JOB_PARENT_ID", parent);
        }
    }

    fn describe_task(&mut self, task: &TaskSpec, folder: &AllocationFolder) {
        self.set("TASK_NAME", &task.name);
        self.set("CPU_LIMIT", task.cpu);
        self.set("MEMORY_LIMIT", task.memory);
        if let Some(most) = task.memory_max {
            self.set("MEMORY_MAX_LIMIT", most);
        }
        let (shared, own) = match task.driver {
            Driver::RawExec => (folder.shared(), folder.task(&task.name).path()),
            _ => ("/alloc".into(), "/".into()),
        };
        self.set("ALLOC_DIR", shared.display());
        self.set("TASK_DIR", own.join("local").display());
        self.set("SECRETS_DIR", own.join("secrets").display());
    }

    fn describe_port(&mut self, bound: &BoundPort, task: Option<&TaskSpec>) {
        let (label, inner) = match &bound.port.task {
            Some(owner) if !bound.is_seen_by(task.map(|task| &task.name)) => {
                (format!("{owner}_{}", bound.label()), bound.outer)
            }
            _ => (bound.label().to_owned(), bound.inner(task)),
        };
        for prefix in ["", "HOST_"] {
            self.set(&format!("{prefix}IP_{label}"), bound.address);
            self.set(&format!("{prefix}ADDR_{label}"), host_and_port(bound.address, bound.outer));
        }
        self.set(&format!("PORT_{label}"), inner);
        self.set(&format!("ALLOC_PORT_{label}"), inner);
        self.set(&format!("HOST_PORT_{label}"), bound.outer);
    }

    fn set(&mut self, name: &str, value: impl ToString) {
        self.env.insert(format!("NOMAD_{}", as_env_name(name)), value.to_string());
    }

    /// What a template's `env` reads.
    pub fn everything(&self) -> Variables {
        self.node.clone().into_iter().chain(self.env.clone()).collect()
    }

    /// An unknown name stays as it is written.
    pub fn fill(&self, text: &str) -> String {
        self.substitute(text, &mut None)
    }

    /// Fills every text in a setting.
    pub fn fill_leniently<T: Serialize + DeserializeOwned + Clone>(&self, setting: &T) -> T {
        self.fill_each(setting, &mut None)
    }

    /// The same, but an unknown name is an error.
    pub fn fill_strictly<T: Serialize + DeserializeOwned + Clone>(&self, setting: &T) -> Result<T, String> {
        let mut unknown = None;
        let filled = self.fill_each(setting, &mut unknown);
        unknown.map_or(Ok(filled), |name| {
            Err(format!("its config uses ${{{name}}}, which is not set; leave out the braces if it is for a shell"))
        })
    }

    fn fill_each<T: Serialize + DeserializeOwned + Clone>(&self, setting: &T, unknown: &mut Option<String>) -> T {
        let mut document = serde_json::to_value(setting).unwrap_or_default();
        let mut values = vec![&mut document];
        while let Some(value) = values.pop() {
            match value {
                Value::String(text) => *text = self.substitute(text, unknown),
                Value::Array(items) => values.extend(items),
                Value::Object(fields) => {
                    let filled =
                        std::mem::take(fields).into_iter().map(|(key, value)| (self.substitute(&key, unknown), value));
                    *fields = filled.collect();
                    values.extend(fields.values_mut());
                }
                _ => {}
            }
        }
        serde_json::from_value(document).unwrap_or_else(|_| setting.clone())
    }

    fn substitute(&self, mut text: &str, unknown: &mut Option<String>) -> String {
        let mut filled = String::new();
        while let Some((before, after)) = text.split_once("${") {
            filled += before;
            // What is no plain name, like `${A:-b}`, is left for a shell to read.
            let reference = after.split_once('}').and_then(|(inside, rest)| Some((name_in(inside)?, rest)));
            match reference.map(|(name, rest)| (self.value(&name), name, rest)) {
                Some((Some(value), _, rest)) => {
                    filled += value;
                    text = rest;
                }
                other => {
                    *unknown = unknown.take().or(other.map(|(_, name, _)| name));
                    filled += "${";
                    text = after;
                }
            }
        }
        filled + text
    }

    fn value(&self, name: &str) -> Option<&String> {
        let of_berth = || self.env.get(&as_env_name(name)).filter(|_| name.starts_with("NOMAD_"));
        self.env.get(name).or_else(|| self.node.get(name)).or_else(of_berth)
    }
}

fn as_env_name(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '.', "_")
}

/// `meta.rack`, `meta["a b"]` or `env["A"]`.
fn name_in(reference: &str) -> Option<String> {
    let is_plain = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_.-".contains(letter))
    };
    match reference.trim().strip_suffix("\"]").and_then(|start| start.split_once("[\"")) {
        Some(("env", key)) => Some(key.to_owned()),
        Some((table, key)) => is_plain(table).then(|| format!("{table}.{key}")),
        None => is_plain(reference.trim()).then(|| reference.trim().to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_scope(test: impl FnOnce(Scope)) {
        let node = Variables::from([("meta.a b".to_owned(), "rack".to_owned())]);
        let mut scope = Scope { env: Variables::from([("LOOP".to_owned(), "${LOOP}".to_owned())]), node: &node };
        scope.set("PORT_my-port", 80);
        test(scope);
    }

    #[test]
    fn references_are_filled_once_in_every_spelling() {
        with_scope(|scope| {
            let text = r#"${NOMAD_PORT_my_port} ${NOMAD_PORT_my-port} ${meta["a b"]} ${env["LOOP"]} ${ LOOP }"#;
            assert_eq!(scope.fill_strictly(&text.to_owned()).unwrap(), "80 80 rack ${LOOP} ${LOOP}");
        });
    }

    #[test]
    fn an_unknown_name_stays_or_fails_and_a_shells_syntax_stays() {
        with_scope(|scope| {
            let for_shell = vec!["$A ${A:-b} ${1} ${#x} ${".to_owned()];

            assert_eq!(scope.fill("${NOPE}${NOMAD_PORT_my_port}"), "${NOPE}80");
            assert!(
                scope.fill_strictly(&vec!["${NOPE}".to_owned()]).unwrap_err().contains("${NOPE}, which is not set")
            );
            assert_eq!(scope.fill_strictly(&for_shell).unwrap(), for_shell);
        });
    }
}
