use std::os::unix::fs::symlink;

use berth_domain::spec::DependencyKind;
use berth_formats::{Document, LoadOptions, load};

use crate::Folder;

const SERVICE: &str = "[Service]\nExecStart=/bin/app %i\n";

fn names(documents: &[Document]) -> Vec<(&str, bool)> {
    documents.iter().map(|document| (document.jobs[0].name.as_str(), document.implied)).collect()
}

#[test]
fn drop_ins_apply_by_name_and_the_more_specific_hides_its_namesake() {
    let adds = |word: &str| format!("[Service]\nExecStop={word}");
    let folder = Folder::with(&[
        ("web-app@.service", SERVICE),
        ("web-app@a.service.d/1.conf", &adds("instance")),
        ("web-app@.service.d/1.conf", &adds("hidden")),
        ("web-app@.service.d/4.conf", &adds("template")),
        ("web-.service.d/3.conf", &adds("family")),
        ("service.d/2.conf", &adds("all")),
        ("service.d/5.conf.bak", &adds("backup")),
        ("web-app@b.service.d/6.conf", &adds("other")),
    ]);
    let task = folder.job("web-app@a.service").groups.remove(0).tasks.remove(0);
    let programs: Vec<_> = task.daemon.unwrap().stop.into_iter().map(|command| command.program).collect();
    assert_eq!(task.command, ["/bin/app", "a"]);
    assert_eq!(programs, ["instance", "all", "family", "template"]);
}

#[test]
fn a_fault_in_a_drop_in_names_that_file() {
    let folder = Folder::with(&[("a.service", SERVICE), ("a.service.d/x.conf", "[Service]\nExecStart=/bin/other")]);
    assert!(folder.load("a.service").unwrap_err().to_string().contains("a.service.d/x.conf:2:1: only a oneshot"));
}

#[test]
fn instances_that_a_unit_pulls_in_are_loaded_with_it() {
    let folder = Folder::with(&[
        ("all.target", "[Unit]\nWants=worker@1.service\nAfter=worker@3.service"),
        ("all.target.requires/worker@2.service", ""),
        ("worker@.service", SERVICE),
    ]);
    let expected = [("all.target", false), ("worker@2", true), ("worker@1", true)];
    assert_eq!(names(&folder.load("").unwrap()), expected);
    let named = load(&["all.target", "worker@.service"].map(|name| folder.path(name)), &LoadOptions::default());
    assert_eq!(names(&named.unwrap()), expected);
}

#[test]
fn a_handler_for_all_services_is_not_its_own_handler_without_end() {
    let folder = Folder::with(&[
        ("a.service", SERVICE),
        ("mail@.service", SERVICE),
        ("service.d/mail.conf", "[Unit]\nOnFailure=mail@%n.service"),
    ]);
    let documents = folder.load("a.service").unwrap();
    assert_eq!(names(&documents), [("a", false), ("mail@a", true)]);
    assert_eq!(documents[1].jobs[0].groups[0].tasks[0].command, ["/bin/app", "a.service"]);
}

#[test]
fn a_target_is_not_ordered_after_a_member_that_comes_after_it() {
    let folder = Folder::with(&[
        ("all.target", "[Unit]\nWants=early.service late.service"),
        ("early.service", SERVICE),
        ("late.service", &format!("{SERVICE}[Unit]\nAfter=all.target")),
    ]);
    let dependencies = folder.job("all.target").supervision.dependencies;
    let after = dependencies.iter().filter(|each| each.kind == DependencyKind::After).map(|each| each.job.as_str());
    assert_eq!(after.collect::<Vec<_>>(), ["early"]);
}

#[test]
fn a_folder_gives_no_aliases_and_no_masked_units() {
    let folder = Folder::with(&[("a.service", SERVICE), ("b@.service", SERVICE)]);
    for (original, link) in
        [("a.service", "alias.service"), ("/dev/null", "off.service"), ("b@.service", "b@1.service")]
    {
        symlink(original, folder.path(link)).unwrap();
    }
    assert_eq!(names(&folder.load("").unwrap()), [("a", false), ("b@1", false)]);
    assert!(folder.load("off.service").unwrap_err().message.contains("masks"));
}
