//! How tasks are restarted, and allocations replaced, updated and moved. The defaults are a service's.

use super::{settings, words};
use crate::Span;

settings! {
    /// Carried out in place by the agent.
    pub struct RestartPolicy {
        pub attempts: u32 = 2,
        pub interval: Span = Span::minutes(30),
        pub delay: Span = Span::seconds(15),
        pub mode: RestartMode = RestartMode::Fail,
    }
}

words! {
    /// What follows when the attempts of an interval are used up.
    pub enum RestartMode {
        Fail = "fail",
        Delay = "delay",
    }
}

settings! {
    pub struct ReschedulePolicy {
        pub unlimited: bool = true,
        /// Within `interval`, unless unlimited.
        pub attempts: u32,
        pub interval: Span,
        pub delay: Span = Span::seconds(30),
        pub delay_function: DelayFunction = DelayFunction::Exponential,
        pub max_delay: Span = Span::hours(1),
    }
}

words! {
    pub enum DelayFunction {
        Exponential = "exponential",
        Constant = "constant",
        Fibonacci = "fibonacci",
    }
}

settings! {
    pub struct UpdatePolicy {
        /// At least 1.
        pub max_parallel: u32 = 1,
        pub health_check: HealthCheck,
        pub min_healthy_time: Span = Span::seconds(10),
        pub healthy_deadline: Span = Span::minutes(5),
        /// Zero: the first unhealthy allocation fails the deployment.
        pub progress_deadline: Span = Span::minutes(10),
        pub canary: u32,
        pub auto_revert: bool,
        pub auto_promote: bool,
    }
}

settings! {
    pub struct MigratePolicy {
        pub max_parallel: u32 = 1,
        pub health_check: HealthCheck,
        pub min_healthy_time: Span = Span::seconds(10),
        pub healthy_deadline: Span = Span::minutes(5),
    }
}

words! {
    pub enum HealthCheck {
        Checks = "checks",
        TaskStates = "task_states",
    }
}
