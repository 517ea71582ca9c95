//! What holds for a file in any format.

use berth_domain::spec::Template;
use berth_formats::{parse_env, parse_job};
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

use crate::{job, templates::rendered_with};

pub const SAMPLES: [(&str, &str); 4] = [
    ("web.nomad", include_str!("../samples/web.nomad")),
    ("web.json", include_str!("../samples/web.json")),
    ("db@main.service", include_str!("../samples/db@main.service")),
    ("Procfile", include_str!("../samples/Procfile")),
];
const TEMPLATE: &str = include_str!("../samples/upstreams.tpl");

#[test]
fn how_a_file_was_saved_changes_nothing() {
    for (name, text) in SAMPLES {
        let resaved = [
            text.replace('\n', "\r\n"),
            format!("\u{feff}{text}"),
            text.trim_end().to_owned(),
            text.replace("  ", "\t"),
        ];
        for other in resaved {
            assert_eq!(job(name, &other), job(name, text), "{other:?}");
        }
    }
}

/// Puts a piece of the text, or some marks, in the place of a few of its letters.
fn edited(text: &str, edits: &[(Index, usize, Index, String)]) -> String {
    let mut letters: Vec<char> = text.chars().collect();
    for (place, length, origin, marks) in edits {
        let start = place.index(letters.len());
        let piece: Vec<_> = match marks.is_empty() {
            true => letters.iter().skip(origin.index(letters.len())).take(9).copied().collect(),
            false => marks.chars().collect(),
        };
        letters.splice(start..letters.len().min(start + length), piece);
    }
    letters.into_iter().collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_gives_a_sound_spec_or_one_line_of_error(
        edits in prop::collection::vec((any::<Index>(), 0..6_usize, any::<Index>(), r#"[\[\]{}()$%"'\\=@.|é0\n-]{0,2}"#), 1..4),
    ) {
        for (name, text) in SAMPLES {
            match parse_job(&edited(text, &edits), name) {
                Ok(document) => prop_assert_eq!(document.jobs[0].check(), Ok(())),
                Err(error) => prop_assert!(!error.to_string().contains('\n') && error.file == name),
            }
        }
        let template = edited(TEMPLATE, &edits);
        for error in [rendered_with(&template, &Template::default()).err(), parse_env(&template).err()].into_iter().flatten() {
            prop_assert!(error.starts_with("line "));
        }
    }
}
