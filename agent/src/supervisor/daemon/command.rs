//! A daemon's commands: their environment, and the variables in their arguments.

use berth_domain::{
    protocol::{End, EndKind},
    spec::{ExecCommand, Variables},
};

use super::{Service, State};
use crate::{
    environment_file,
    linux::process::Pid,
    supervisor::{
        Host,
        spawn::{Spawn, setup_failure},
    },
};

impl Service {
    pub(super) fn spawn(&self, host: &Host, command: &ExecCommand) -> Result<Pid, End> {
        let env = self.environment().map_err(setup_failure)?;
        let argv = if command.literal { command.argv.clone() } else { expand(&command.argv, &env) };
        Spawn {
            setting: &self.plan.setting,
            env: &env,
            program: &command.program,
            argv: &argv,
            privileged: command.privileged,
            unconfined: command.unconfined,
            files: [self.plan.daemon.stdout.as_ref(), self.plan.daemon.stderr.as_ref()],
        }
        .start(&host.capture)
    }

    /// The files are read for each command, since an earlier one may have written them.
    fn environment(&self) -> Result<Variables, String> {
        let daemon = &self.plan.daemon;
        let mut env = self.plan.setting.env.clone();
        let mut set = |name: &str, value: Option<String>| env.extend(value.map(|value| (name.to_owned(), value)));
        set("MAINPID", self.main.as_ref().map(|main| main.process.pid.to_string()));
        set("PIDFILE", daemon.pid_file.clone());
        set("NOTIFY_SOCKET", self.notify.as_ref().map(|notify| notify.address.clone()));
        set("WATCHDOG_USEC", (!daemon.watchdog.is_zero()).then(|| daemon.watchdog.duration().as_micros().to_string()));
        if self.state >= State::Stop {
            set("SERVICE_RESULT", Some(service_result(self.result.kind).to_owned()));
            if let Some(End { code, signal, .. }) = &self.main_end {
                let signal = signal.as_ref().map(|name| name.trim_start_matches("SIG").to_owned());
                set("EXIT_CODE", Some(if signal.is_some() { "killed" } else { "exited" }.to_owned()));
                set("EXIT_STATUS", signal.or(code.map(|code| code.to_string())));
            }
        }
        for file in &daemon.environment_files {
            env.extend(environment_file::read(file)?);
        }
        Ok(env)
    }
}

pub(super) fn purpose(state: State) -> &'static str {
    match state {
        State::Condition => "condition",
        State::StartPre => "pre-start",
        State::StartPost => "post-start",
        State::Reload => "reload",
        State::Stop => "stop",
        State::StopPost => "post-stop",
        _ => "start",
    }
}

fn service_result(kind: EndKind) -> &'static str {
    match kind {
        EndKind::Clean => "success",
        EndKind::Skipped => "exec-condition",
        EndKind::Setup => "exit-code",
        other => other.as_str(),
    }
}

fn expand(argv: &[String], env: &Variables) -> Vec<String> {
    let value = |name: &str| env.get(name).map_or("", String::as_str);
    let mut words = Vec::new();
    for word in argv {
        if let Some(name) = word.strip_prefix('$').filter(|name| !name.is_empty() && !name.starts_with(['{', '$'])) {
            words.extend(split(value(name)));
            continue;
        }
        let (mut expanded, mut rest) = (String::new(), word.as_str());
        while let Some((before, after)) = rest.split_once('$') {
            expanded += before;
            // What is no plain name, like `${A:-b}`, is left for a shell to read.
            let braced = after.strip_prefix('{').and_then(|inner| inner.split_once('}'));
            let (text, tail) = match braced.filter(|(name, _)| !name.contains(':')) {
                Some((name, tail)) => (value(name), tail),
                None => ("$", after.strip_prefix('$').unwrap_or(after)),
            };
            expanded += text;
            rest = tail;
        }
        words.push(expanded + rest);
    }
    words
}

/// Splits at blanks that are outside quotes.
fn split(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        match (letter, quote) {
            ('\\', _) => word.get_or_insert_default().extend(letters.next()),
            ('"' | '\'', None) => (quote, word) = (Some(letter), Some(word.unwrap_or_default())),
            (_, Some(open)) if letter == open => quote = None,
            (_, None) if letter.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(argv: &[&str]) -> Vec<String> {
        let env = Variables::from([("TWO".to_owned(), "a 'b c'".to_owned())]);
        expand(&argv.iter().map(|word| (*word).to_owned()).collect::<Vec<_>>(), &env)
    }

    #[test]
    fn a_lone_variable_splits_and_a_braced_one_does_not() {
        assert_eq!(expanded(&["$TWO", "<${TWO}>"]), ["a", "b c", "<a 'b c'>"]);
    }

    #[test]
    fn an_unset_variable_is_empty() {
        assert_eq!(expanded(&["$NONE", "${NONE}", "x"]), ["", "x"]);
    }

    #[test]
    fn other_dollars_stay() {
        assert_eq!(
            expanded(&["$$TWO", "echo $TWO $$$$", "${A:-b}", "${open", "$"]),
            ["$TWO", "echo $TWO $$", "${A:-b}", "${open", "$"]
        );
    }
}
