//! Small Nomad files, and what to read from a job's status.

use serde_json::{Value, json};

/// A service with one task, which runs the script with `sh -c`.
pub fn service(name: &str, script: &str) -> String {
    job_file(name, script, ["", "", ""])
}

pub fn batch(name: &str, script: &str) -> String {
    job_file(name, script, [r#"type = "batch""#, "", ""])
}

/// A job with the group `main` and the task `task`, and more lines for the job, the group and the task.
///
/// The script is kept from HCL's templates. As in Nomad, the agent still fills in `${NAME}`, so write `$NAME`.
pub fn job_file(name: &str, script: &str, [job, group, task]: [&str; 3]) -> String {
    let quote = |text: &str| json!(text).to_string().replace("${", "$${").replace("%{", "%%{");
    let (name, script) = (quote(name), quote(script));
    format!(
        r#"job {name} {{
  {job}
  group "main" {{
    {group}
    task "task" {{
      driver = "raw_exec"
      config {{
        command = "/bin/sh"
        args    = ["-c", {script}]
      }}
      {task}
    }}
  }}
}}
"#
    )
}

/// The allocations of a job's status that have this status.
pub fn allocations<'a>(job: &'a Value, status: &str) -> Vec<&'a Value> {
    job["allocations"].as_array().into_iter().flatten().filter(|allocation| allocation["status"] == status).collect()
}

/// The pids of the tasks of its running allocations, in ascending order.
pub fn pids(job: &Value) -> Vec<u32> {
    let tasks = allocations(job, "running").into_iter().filter_map(|allocation| allocation["tasks"].as_array());
    let mut pids: Vec<u32> = tasks.flatten().filter_map(|task| task["pid"].as_u64()?.try_into().ok()).collect();
    pids.sort_unstable();
    pids
}
