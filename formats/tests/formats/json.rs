use berth_formats::job_from_json;

use crate::{assert_refused, job, samples::SAMPLES, task_file};

#[test]
fn both_json_forms_of_nomad_give_the_same_job_as_hcl() {
    let expected = job("a.nomad", &task_file("env { A = \"1\" }\nresources { memory = 64 }\nkill_timeout = \"9s\""));
    let of_api = r#"{"Job": {"ID": "j", "Name": "j", "Region": null, "Stop": false, "Version": 3, "TaskGroups": [
        {"Name": "g", "Count": null, "Tasks": [{"Name": "t", "Driver": "exec", "Config": {"command": "true"},
         "Env": {"A": "1"}, "Resources": {"CPU": null, "MemoryMB": 64}, "KillTimeout": 9000000000}]}]}}"#;
    let of_hcl = r#"{"variable": {"a": {"default": 1}}, "job": {"j": {"group": {"g": {"task": {"t": {
        "driver": "exec", "config": {"command": "true"}, "env": {"A": "${var.a}"}, "resources": [{"memory": 64}],
        "kill_timeout": "9s"}}}}}}}"#;
    assert_eq!([job("a.json", of_api), job("a.json", of_hcl)], [expected.clone(), expected]);
}

#[test]
fn a_printed_spec_reads_back_the_same() {
    for (name, text) in SAMPLES {
        let spec = job(name, text);
        let printed = serde_json::to_string(&spec).unwrap();
        assert_eq!([job_from_json(&printed).unwrap(), job("a.json", &printed)], [spec.clone(), spec]);
    }
}

#[test]
fn a_wrong_spec_names_the_field() {
    let error = job_from_json(r#"{"name": "a", "groups": [{"name": "g", "count": "many"}]}"#).unwrap_err();
    assert!(error.message.starts_with("groups[0].count: "), "{error}");
    assert!(job_from_json(r#"{"name": "a", "grups": []}"#).unwrap_err().message.contains("unknown field `grups`"));
    assert!(job_from_json(r#"{"name": "a"}"#).unwrap_err().message.contains("needs a group"));
    assert_refused(
        "a.json",
        "{\"Job\": {\"ID\": \"a\",\n\"Vault\": {\"Role\": \"r\"}}}",
        2,
        "vault in job is not supported",
    );
    assert_refused("a.json", "{\n\"job\": }", 2, "expected value");
}
