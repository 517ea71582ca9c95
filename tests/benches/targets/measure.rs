//! Clocks, memory, and the lines of the report.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    time::Instant,
};

use rustix::time::{ClockId, clock_gettime};

static MISSED: AtomicBool = AtomicBool::new(false);

pub fn at_most(what: &str, figure: f64, target: f64, detail: String) {
    report(what, figure, format!("<= {target}"), figure <= target, &detail);
}

pub fn at_least(what: &str, figure: f64, target: f64, detail: String) {
    report(what, figure, format!(">= {target}"), figure >= target, &detail);
}

/// Reports how many times the first figure is the second.
pub fn ratio(what: &str, [first, second]: [f64; 2], unit: &str, target: f64) {
    at_most(what, first / second, target, format!("{first:.2} / {second:.2} {unit}"));
}

fn report(what: &str, figure: f64, target: String, is_met: bool, detail: &str) {
    MISSED.fetch_or(!is_met, Ordering::Relaxed);
    println!("{what:62}{figure:>8.2} {target:9}{:8}{detail}", if is_met { "met" } else { "MISSED" });
}

pub fn all_met() -> bool {
    !MISSED.load(Ordering::Relaxed)
}

pub fn seconds<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let began = Instant::now();
    let result = work();
    (began.elapsed().as_secs_f64(), result)
}

/// This thread's time on a CPU, which leaves out the waits for the disk and for other programs.
pub fn cpu_microseconds<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let now = || {
        let time = clock_gettime(ClockId::ThreadCPUTime);
        time.tv_sec as f64 * 1e6 + time.tv_nsec as f64 / 1e3
    };
    let began = now();
    let result = work();
    (now() - began, result)
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The median of each subject's samples. They take turns, so that the machine's moods reach both alike.
pub fn in_turns<T>(subjects: &mut [T; 2], rounds: usize, mut sample: impl FnMut(&mut T) -> f64) -> [f64; 2] {
    let samples: Vec<_> = (0..rounds).map(|_| subjects.each_mut().map(&mut sample)).collect();
    [0, 1].map(|subject| median(samples.iter().map(|pair| pair[subject])))
}

/// A field of the process's status, such as `VmRSS` or its peak `VmHWM`.
pub fn mebibytes(pid: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// Of all of the process's threads, those that have ended too.
pub fn cpu_seconds_of(pid: u32) -> f64 {
    let (mut clock, mut time) = (0, libc::timespec::default());
    // SAFETY: both calls only write to the variables, which outlive them.
    assert!(unsafe {
        libc::clock_getcpuclockid(pid as _, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    });
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
