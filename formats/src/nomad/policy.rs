//! The blocks `update`, `reschedule`, `migrate` and `restart`, which inner blocks override key by key.

use berth_domain::{
    Span,
    spec::{
        DelayFunction, GroupSpec, HealthCheck, JobKind, MigratePolicy, ReschedulePolicy, RestartPolicy, UpdatePolicy,
    },
};

use crate::{
    hcl::{Block, Fate},
    source::{At, Fault, Notes},
};

/// A policy that the job's type lacks is `None`.
#[derive(Clone)]
pub(super) struct Policies {
    pub kind: JobKind,
    pub restart: RestartPolicy,
    update: Option<UpdatePolicy>,
    update_at: At,
    reschedule: Option<ReschedulePolicy>,
    migrate: Option<MigratePolicy>,
}

impl Policies {
    pub fn of(kind: JobKind) -> Self {
        let (mut restart, mut reschedule) = (RestartPolicy::default(), ReschedulePolicy::default());
        if kind.runs_to_completion() {
            (restart.attempts, restart.interval) = (3, Span::hours(24));
            reschedule = ReschedulePolicy {
                unlimited: false,
                attempts: 1,
                interval: Span::hours(24),
                delay: Span::seconds(5),
                delay_function: DelayFunction::Constant,
                ..reschedule
            };
        }
        Self {
            kind,
            restart,
            update: (!kind.runs_to_completion()).then(UpdatePolicy::default),
            update_at: At::default(),
            reschedule: (!kind.runs_on_every_node()).then_some(reschedule),
            migrate: (kind == JobKind::Service).then(MigratePolicy::default),
        }
    }

    pub fn override_from(&mut self, owner: &mut Block, notes: &mut Notes) -> Result<(), Fault> {
        for name in ["update", "reschedule", "migrate"] {
            let Some(mut block) = owner.one(name)? else { continue };
            match (name, &mut self.update, &mut self.reschedule, &mut self.migrate) {
                ("update", Some(policy), _, _) => {
                    self.update_at = block.at;
                    update(&mut block, policy, self.kind, notes)?;
                }
                ("reschedule", _, Some(policy), _) => reschedule(&mut block, policy)?,
                ("migrate", _, _, Some(policy)) => migrate(&mut block, policy, notes)?,
                _ => notes.notice(block.at, format!("{name} has no effect in a {} job", self.kind)),
            }
        }
        Ok(())
    }

    pub fn give_to(&self, group: &mut GroupSpec, notes: &mut Notes) {
        if self.update.as_ref().is_some_and(|it| it.max_parallel == 0 && (it.canary > 0 || it.auto_revert)) {
            let effect = "with max_parallel = 0 there is no deployment, so canary and auto_revert have no effect";
            notes.notice(self.update_at, format!("group {}: {effect}", group.name));
        }
        group.update = self.update.clone().filter(|policy| policy.max_parallel > 0);
        group.reschedule = self.reschedule.clone().filter(|policy| policy.unlimited || policy.attempts > 0);
        group.migrate = self.migrate.clone().filter(|policy| policy.max_parallel > 0);
    }
}

pub(super) fn restart(owner: &mut Block, policy: &mut RestartPolicy, notes: &mut Notes) -> Result<(), Fault> {
    let Some(mut block) = owner.one("restart")? else { return Ok(()) };
    block.update("attempts", &mut policy.attempts)?;
    block.update("interval", &mut policy.interval)?;
    block.update("delay", &mut policy.delay)?;
    block.update("mode", &mut policy.mode)?;
    block.finish_with(&[("render_templates", Fate::Ignored("templates follow what they look up at all times"))], notes)
}

fn update(block: &mut Block, policy: &mut UpdatePolicy, kind: JobKind, notes: &mut Notes) -> Result<(), Fault> {
    block.update("max_parallel", &mut policy.max_parallel)?;
    health_check(block, &mut policy.health_check, notes)?;
    block.update("min_healthy_time", &mut policy.min_healthy_time)?;
    block.update("healthy_deadline", &mut policy.healthy_deadline)?;
    block.update("progress_deadline", &mut policy.progress_deadline)?;
    block.update("auto_revert", &mut policy.auto_revert)?;
    block.update("auto_promote", &mut policy.auto_promote)?;
    if kind.runs_on_every_node() {
        block.dispose(&[("canary", Fate::Obstacle("a system job is updated max_parallel nodes at a time"))], notes)?;
    }
    block.update("canary", &mut policy.canary)?;
    block.finish_with(&[("stagger", Fate::Ignored("min_healthy_time paces an update"))], notes)
}

fn reschedule(block: &mut Block, policy: &mut ReschedulePolicy) -> Result<(), Fault> {
    if let Some(attempts) = block.optional("attempts")? {
        policy.attempts = attempts;
        policy.unlimited &= attempts == 0;
    }
    block.update("unlimited", &mut policy.unlimited)?;
    block.update("interval", &mut policy.interval)?;
    block.update("delay", &mut policy.delay)?;
    block.update("delay_function", &mut policy.delay_function)?;
    if let Some(max_delay) = block.optional("max_delay")?.filter(|delay: &Span| !delay.is_zero()) {
        policy.max_delay = max_delay;
    }
    policy.max_delay = policy.max_delay.max(policy.delay);
    block.finish()
}

fn migrate(block: &mut Block, policy: &mut MigratePolicy, notes: &mut Notes) -> Result<(), Fault> {
    block.update("max_parallel", &mut policy.max_parallel)?;
    health_check(block, &mut policy.health_check, notes)?;
    block.update("min_healthy_time", &mut policy.min_healthy_time)?;
    block.update("healthy_deadline", &mut policy.healthy_deadline)?;
    block.finish()
}

fn health_check(block: &mut Block, check: &mut HealthCheck, notes: &mut Notes) -> Result<(), Fault> {
    let at = block.place_of("health_check");
    match block.text("health_check")?.as_deref() {
        None => {}
        Some("manual") => {
            notes.obstacle(at, "health_check = \"manual\" is not supported: use canary, and promote by hand")
        }
        Some(word) => *check = word.parse().map_err(|message| at.fault(format!("health_check: {message}")))?,
    }
    Ok(())
}
