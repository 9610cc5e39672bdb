//! Supervises the background tasks. If one ends or panics the process exits, so that Kubernetes restarts it.

use anyhow::anyhow;
use tokio::task::JoinSet;

/// Tasks that must run for as long as the process does.
#[derive(Default)]
pub struct BackgroundTasks(JoinSet<anyhow::Error>);

impl BackgroundTasks {
    /// `purpose` completes "the task that …", as in "writes Events".
    pub fn spawn<T>(&mut self, purpose: impl Into<String>, task: impl Future<Output = T> + Send + 'static) {
        let purpose = purpose.into();
        self.0.spawn(async move {
            task.await;
            anyhow!("the task that {purpose} ended")
        });
    }

    /// Waits until a task ends or panics, and says which.
    pub async fn first_failure(&mut self) -> anyhow::Error {
        match self.0.join_next().await {
            Some(Ok(ended)) => ended,
            Some(Err(panicked)) => panicked.into(),
            None => anyhow!("no task is running"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_ends_or_panics_is_noticed() {
        let mut tasks = BackgroundTasks::default();
        tasks.spawn("lives", std::future::pending::<()>());
        tasks.spawn("writes", async {});
        assert_eq!(tasks.first_failure().await.to_string(), "the task that writes ended");
        tasks.spawn("fails", async { panic!("on purpose") });
        assert!(tasks.first_failure().await.to_string().contains("on purpose"));
    }
}
