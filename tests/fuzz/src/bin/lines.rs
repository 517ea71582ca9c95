#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    berth_fuzz::check_job(text, "Procfile");
    if let Ok(variables) = berth_formats::parse_env(text) {
        assert!(variables.iter().all(|(name, value)| !name.contains('=') && !value.contains('\0')));
    }
});
