//! Renders a task's templates, and renders them again when a service or a variable that they read changes.

use std::{convert::Infallible, time::Duration};

use berth_domain::{
    Name,
    protocol::{Found, Lookup},
    spec::{ChangeMode, Template},
};
use berth_formats::template::{Inputs, Questions, Rendering, render};
use tokio::sync::Mutex;

use super::{Task, pause};
use crate::{
    allocation::{Restart, RunProgress, State, Tenant},
    driver::{self, Run},
    files::Ownership,
    linux::{Explain, clock::wall_time, signal},
    node::session::persist,
};

/// After the server has refused a question, as it does while it counts the node as down.
const RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Templates {
    questions: Questions,
    found: Found,
}

/// What one pass over the templates gave.
enum Pass {
    Texts(Vec<String>),
    LookUp,
    Missing(Name),
}

/// It takes over once the task is prepared.
pub(super) async fn keep_current(task: &Task, templates: &Mutex<Templates>) -> Infallible {
    if !task.run().spec().templates.is_empty() {
        task.allocation.until(|state| state.progress.tasks[&task.name].prepared).await;
        Box::pin(templates.lock().await.follow(task)).await;
    }
    std::future::pending().await
}

impl Templates {
    /// Returns the digest of the answer that they were rendered from.
    pub async fn render_first(&mut self, task: &Task) -> Result<String, String> {
        if !task.run().spec().templates.is_empty() {
            let texts = self.texts(task).await?;
            write(&task.run(), &texts)?;
        }
        Ok(self.found.digest.clone())
    }

    async fn follow(&mut self, task: &Task) {
        let mut last_fault = None;
        loop {
            let updated = self.update(task).await.err();
            // The task goes on with the files that it has.
            if let Some(fault) = updated.clone().filter(|_| updated != last_fault) {
                task.tell("Template failed", fault);
            }
            last_fault = updated;
            if self.questions == Questions::default() {
                return;
            }
            self.await_change(task).await;
        }
    }

    async fn update(&mut self, task: &Task) -> Result<(), String> {
        let texts = self.texts(task).await?;
        let run = task.run();
        if task.look(|state| state.progress.tasks[&task.name].rendered != self.found.digest) {
            let changed = write(&run, &texts)?;
            task.allocation.change(|state| {
                let own = state.progress.task(&task.name);
                own.rendered = self.found.digest.clone();
                own.run.unheeded.extend(changed.iter().map(|template| template.destination.clone()));
            });
        }
        let acting = task.look(|state| unheeded(&run, task.progress(state)));
        let splays = acting.iter().filter(|template| template.change_mode != ChangeMode::Noop).map(|it| it.splay);
        pause(splays.max().unwrap_or_default().duration().mul_f64(fastrand::f64())).await;
        task.allocation.change(|state| act_on_changes(&run, state));
        Ok(())
    }

    /// Waits until all that they read exists.
    async fn texts(&mut self, task: &Task) -> Result<Vec<String>, String> {
        let mut awaited = None;
        loop {
            match self.pass(&task.run())? {
                Pass::Texts(texts) => return Ok(texts),
                Pass::LookUp => self.look_up(task, None).await,
                // A poststop task would hold up the stop, and with it the allocation's room and ports.
                Pass::Missing(variable) if task.look(|state| state.progress.closing.is_some()) => {
                    return Err(format!("its template reads the variable {variable}, which does not exist"));
                }
                Pass::Missing(variable) => {
                    if awaited.replace(variable.clone()).is_none_or(|earlier| earlier != variable) {
                        task.tell(
                            "Template waiting",
                            format!("for the variable {variable}; set it with `berth var put`"),
                        );
                    }
                    self.await_change(task).await;
                }
            }
        }
    }

    fn pass(&mut self, run: &Run) -> Result<Pass, String> {
        let (scope, folder) = (run.bare_scope()?, run.folder());
        let read_file = |path: &str| folder.locate(path).read().cannot(format_args!("read {path}"));
        let (mut env, mut texts) = (scope.everything(), Vec::new());
        for template in &run.spec().templates {
            let failure = format!("render the template {}", template.destination);
            let source =
                template.source.as_ref().map(|path| read_file(&scope.fill(path))).transpose().cannot(&failure)?;
            let inputs = Inputs { env: &env, found: &self.found, now: wall_time(), read_file: &read_file };
            let text = match render(source.as_ref().unwrap_or(&template.data), template, &inputs, &mut self.questions)
                .cannot(&failure)?
            {
                Rendering::Text(text) => text,
                Rendering::LookUp => return Ok(Pass::LookUp),
                Rendering::Missing(variable) => return Ok(Pass::Missing(variable)),
            };
            if template.env {
                env.extend(berth_formats::parse_env(&text).cannot(&failure)?);
            }
            texts.push(text);
        }
        Ok(Pass::Texts(texts))
    }

    async fn await_change(&mut self, task: &Task) {
        let known = self.found.digest.clone();
        while self.found.digest == known {
            self.look_up(task, Some(known.clone())).await;
        }
    }

    async fn look_up(&mut self, task: &Task, unless: Option<String>) {
        let (node, Questions { services, all_services, variables }) = (&task.allocation.node, self.questions.clone());
        let (services, variables) = (services.into_iter().collect(), variables.into_iter().collect());
        let lookup = Lookup { allocation: task.allocation.id, services, all_services, variables, unless };
        let mut last_refusal = String::new();
        self.found = loop {
            match persist(|| node.link().look_up(&node.caller, &lookup)).await.map_err(|refusal| refusal.to_string()) {
                Ok(found) => break found,
                Err(refusal) if refusal == last_refusal => {}
                Err(refusal) => {
                    task.tell("Template waiting", format!("for the server, which says: {refusal}"));
                    last_refusal = refusal;
                }
            }
            tokio::time::sleep(RETRY).await;
        };
    }
}

fn unheeded<'a>(run: &'a Run, progress: &RunProgress) -> Vec<&'a Template> {
    run.spec().templates.iter().filter(|template| progress.unheeded.contains(&template.destination)).collect()
}

/// A run that has begun since the change has read the new files, and has nothing unheeded.
fn act_on_changes(run: &Run, state: &mut State) {
    let progress = &mut state.progress.task(&run.task.name).run;
    let changed = unheeded(run, progress);
    progress.unheeded.clear();
    for template in &changed {
        match (template.change_mode, template.change_signal.as_deref().map(signal::number)) {
            (ChangeMode::Restart, _) => {
                let reason = format!("its template {} has changed", template.destination);
                progress.restart.get_or_insert(Restart { reason, is_failure: false });
            }
            (ChangeMode::Signal, Some(Ok(signal))) if !progress.signals.contains(&signal) => {
                progress.signals.push(signal)
            }
            _ => {}
        }
    }
    for template in changed {
        run.task.note(state, "Template changed", template.destination.clone());
    }
}

/// Returns the templates whose files have changed.
fn write<'a>(run: &'a Run, texts: &[String]) -> Result<Vec<&'a Template>, String> {
    let (scope, mut changed) = (run.bare_scope()?, Vec::new());
    let (uid, gid) = match driver::tenant(run)? {
        Tenant::User { uid, gid } => (Some(uid), Some(gid)),
        _ => (None, None),
    };
    for (template, text) in run.spec().templates.iter().zip(texts) {
        let file = run.folder().locate(&scope.fill(&template.destination));
        if !file.read().is_ok_and(|present| present == *text) {
            let ownership =
                Ownership { mode: template.permissions, uid: template.uid.or(uid), gid: template.gid.or(gid) };
            file.replace(text.as_bytes(), &ownership).cannot(format_args!("write {}", template.destination))?;
            changed.push(template);
        }
    }
    Ok(changed)
}
