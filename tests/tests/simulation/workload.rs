//! The jobs and pools of a run.

use berth_domain::{
    Span,
    spec::{
        DelayFunction, DependencyKind, JobKind, JobSpec, LeaseAsk, MigratePolicy, Periodic, PoolSpec, ReschedulePolicy,
        RestartWhen, UpdatePolicy,
    },
};
use fastrand::Rng;

use crate::support::{batch, service, unit};

/// Has deployments, and moves when its node drains.
pub const WEB: &str = "web";
/// Is purged and run again.
pub const PLAIN: &str = "plain";
/// Holds the one slot of [`SLOT`].
pub const LEASED: &str = "leased";
pub const SYSTEM: &str = "system";
pub const PERIODIC: &str = "periodic";
/// Two units that get operations in many modes.
pub const PAIR: [&str; 2] = ["db", "app"];
/// Three bound units that nobody helps after their first start.
pub const TRIO: [&str; 3] = ["first", "second", "third"];

pub const COPIES: &str = "copies";
const SLOT: &str = "slot";
pub const COPIES_LIMIT: u32 = 2;

pub fn pools() -> Vec<PoolSpec> {
    let hook = Some("true".to_owned());
    let copies = PoolSpec {
        name: COPIES.into(),
        limit: Some(COPIES_LIMIT),
        // An idle copy of another key goes only if it is reclaimed.
        idle_timeout: Span::hours(24),
        create: hook.clone(),
        prepare: hook.clone(),
        clean: hook.clone(),
        destroy: hook,
        ..PoolSpec::default()
    };
    vec![copies, PoolSpec { name: SLOT.into(), limit: Some(1), ..PoolSpec::default() }]
}

/// A version of the job that differs from all others.
pub fn spec(job: &str, random: &mut Rng) -> JobSpec {
    let mut spec = match job {
        PERIODIC => {
            let periodic =
                Periodic { crons: vec!["* * * * *".to_owned()], prohibit_overlap: true, ..Periodic::default() };
            JobSpec { periodic: Some(periodic), ..batch(job) }
        }
        SYSTEM => JobSpec { kind: JobKind::System, ..service(job) },
        WEB | PLAIN | LEASED => replaced_service(job, random),
        _ => bound_unit(job, random),
    };
    spec.groups[0].tasks[0].env.insert("VERSION".to_owned(), random.u32(..).to_string());
    spec
}

/// Its checks never pass.
pub fn broken(mut spec: JobSpec) -> JobSpec {
    spec.groups[0].tasks[0].env.insert("BROKEN".to_owned(), "yes".to_owned());
    spec
}

pub fn is_broken(spec: &JobSpec) -> bool {
    spec.groups[0].tasks[0].env.contains_key("BROKEN")
}

fn replaced_service(job: &str, random: &mut Rng) -> JobSpec {
    let mut spec = service(job);
    let group = &mut spec.groups[0];
    let (delay, delay_function) = (Span::seconds(1), DelayFunction::Constant);
    group.reschedule = Some(ReschedulePolicy { delay, delay_function, ..ReschedulePolicy::default() });
    if job == LEASED {
        group.leases = vec![LeaseAsk { pool: SLOT.into(), ..LeaseAsk::default() }];
    } else if job == WEB {
        let (min_healthy_time, healthy_deadline) = (Span::seconds(1), Span::seconds(8));
        let canary = random.u32(..2);
        group.count = random.u32(1..4);
        group.migrate = Some(MigratePolicy { min_healthy_time, healthy_deadline, ..MigratePolicy::default() });
        group.update = Some(UpdatePolicy {
            max_parallel: random.u32(1..3),
            min_healthy_time,
            healthy_deadline,
            progress_deadline: Span::seconds(20),
            canary,
            auto_promote: canary > 0,
            auto_revert: random.bool(),
            ..UpdatePolicy::default()
        });
    }
    spec
}

fn bound_unit(job: &str, random: &mut Rng) -> JobSpec {
    let (bound_to, after) = match TRIO.iter().position(|member| *member == job) {
        Some(place) => (&TRIO[..], &TRIO[..place]),
        None => (&PAIR[..1], &PAIR[..1]),
    };
    let bindings = bound_to.iter().map(|other| (DependencyKind::BindsTo, *other));
    let all = bindings.chain(after.iter().map(|other| (DependencyKind::After, *other)));
    let mut spec = unit(job, &all.filter(|(_, other)| *other != job).collect::<Vec<_>>());
    (spec.supervision.restart, spec.supervision.restart_delay) = (RestartWhen::Always, Span(random.u64(..3) * 200));
    spec
}
