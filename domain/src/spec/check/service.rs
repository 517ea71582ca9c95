//! The rules of services and their checks.

use super::{Checked, check_name, each, ensure};
use crate::spec::{Check, CheckKind, GroupSpec, ServiceSpec, TaskSpec};

const MOST_SERVICES: usize = 100;
const MOST_CHECKS: usize = 32;

pub(super) fn check_all(services: &[ServiceSpec], group: &GroupSpec, task: Option<&TaskSpec>) -> Checked {
    each("service", services, MOST_SERVICES, |service| {
        check_name(&service.name, "service")?;
        service.port.iter().try_for_each(|label| port(label, group, task))?;
        each("check", &service.checks, MOST_CHECKS, |check| health_check(check, service, group, task))
    })
}

fn port(label: &str, group: &GroupSpec, task: Option<&TaskSpec>) -> Checked {
    let is_known = group.network.resolves(label, task.map(|task| &task.name));
    ensure!(is_known, "no network block declares the port {label:.60}");
    Ok(())
}

fn health_check(check: &Check, service: &ServiceSpec, group: &GroupSpec, task: Option<&TaskSpec>) -> Checked {
    ensure!(!check.interval.is_zero() && !check.timeout.is_zero(), "interval and timeout must be above 0");
    ensure!(check.restart.as_ref().is_none_or(|restart| restart.limit > 0), "a restart's limit must be at least 1");
    if let Some(name) = &check.task {
        ensure!(group.tasks.iter().any(|task| task.name == *name), "the group has no task {name:.60}");
    }
    if check.kind == CheckKind::Script {
        ensure!(!check.command.is_empty(), "a script check needs a command");
        ensure!(
            check.task.is_some() || task.is_some() || group.tasks.len() == 1,
            "a script check needs the task to run in"
        );
        return Ok(());
    }
    ensure!(check.port.is_some() || service.port.is_some(), "a {} check needs a port, or its service does", check.kind);
    let is_word = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':');
    ensure!(check.method.as_deref().is_none_or(is_word), "the method is not one word");
    ensure!(!check.path.contains(char::is_control), "the path holds a control character");
    for (name, values) in &check.headers {
        ensure!(is_word(name) && !values.iter().any(|value| value.contains(['\r', '\n'])), "a header is malformed");
    }
    check.port.iter().try_for_each(|label| port(label, group, task))
}
