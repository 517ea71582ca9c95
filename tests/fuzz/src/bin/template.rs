#![no_main]

use berth_domain::{Timestamp, protocol::Found, spec::Template};
use berth_formats::template::{Inputs, Questions, Rendering, render};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let env = [("user".to_owned(), "app".to_owned())].into();
    let found = Found { variables: [("jobs/app".into(), Clone::clone(&env))].into(), ..Found::default() };
    let inputs = Inputs { env: &env, found: &found, now: Timestamp(1), read_file: &|path| Ok(path.to_owned()) };
    let mut questions = Questions::default();
    let mut again = || render(text, &Template::default(), &inputs, &mut questions);
    if again() == Ok(Rendering::LookUp) {
        assert_ne!(again(), Ok(Rendering::LookUp), "the same answers raise no new question");
    }
});
