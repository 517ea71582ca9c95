//! A command inside a running task, for `berth exec` and script checks.

use berth_domain::protocol::{ExecInput, ExecOutput, ExecRequest};
use futures_util::{StreamExt, stream::BoxStream};

use super::Task;
use crate::{allocation::TaskProgress, driver};

impl Task {
    /// The command is killed when the result is dropped, or when the task's present run ends.
    pub async fn exec(
        &self,
        request: ExecRequest,
        input: BoxStream<'static, ExecInput>,
    ) -> Result<BoxStream<'static, ExecOutput>, String> {
        let (run, task) = (self.run(), self.clone());
        let number = run.number;
        let ended = async move {
            let has_ended = |own: &TaskProgress| own.dead || own.restarts != number;
            task.allocation.until(|state| has_ended(&state.progress.tasks[&task.name])).await;
        };
        let killed = futures_util::stream::iter([ExecOutput::Exit(128 + libc::SIGKILL)]);
        let frames = driver::exec(&run, request, input).await?.take_until(Box::pin(ended)).chain(killed);
        let until_exit = frames.scan(false, |has_exited, frame| {
            let is_late = std::mem::replace(has_exited, matches!(frame, ExecOutput::Exit(_)));
            std::future::ready((!is_late).then_some(frame))
        });
        Ok(until_exit.boxed())
    }
}
