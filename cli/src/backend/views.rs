//! The flags that name a log and its views, and how the views are opened.

use std::{env, sync::Arc};

use berth_infra::{PostgresSettings, PostgresViews, SqliteViews};
use berth_projections::store::{StoreError, ViewStore};

use super::{FolderLock, LogArgs, folder::Folder};
use crate::error::{Error, OrFail, Result};

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Storage", about = None, long_about = None)]
pub(crate) struct StorageArgs {
    #[command(flatten)]
    pub(crate) log: LogArgs,
    /// The views are in Postgres, not in SQLite. The password may be in PGPASSWORD
    #[arg(long, value_name = "URL")]
    pub(crate) postgres: Option<String>,
}

impl StorageArgs {
    /// Opens the views to rebuild them without a server. The lock keeps one from starting on the folder meanwhile.
    pub(crate) fn views(&self) -> Result<(Arc<dyn ViewStore>, Option<FolderLock>)> {
        let (folder, lock) = match (&self.log.data, &self.postgres) {
            (Some(path), None) => {
                let (folder, lock) = Folder::take(path, "without storage flags, `berth replay` asks it to rebuild")?;
                (Some(folder), Some(lock))
            }
            _ => (self.log.folder()?, None),
        };
        let (views, reachable) = self.open_views(folder.as_ref(), &self.log.home(folder.as_ref())?.cell)?;
        reachable.map_err(|error| Error::failed("unavailable", error))?;
        Ok((views, lock))
    }

    pub(crate) fn postgres_settings(&self, cell: &str) -> Result<Option<PostgresSettings>> {
        let read = |url: &String| PostgresSettings::new(url, env::var("PGPASSWORD").ok().as_deref(), cell);
        self.postgres
            .as_ref()
            .map(read)
            .transpose()
            .map_err(|cause| Error::usage(format!("--postgres cannot be used: {cause}")))
    }

    /// Also tells whether the store can be reached now.
    pub(super) fn open_views(
        &self,
        folder: Option<&Folder>,
        cell: &str,
    ) -> Result<(Arc<dyn ViewStore>, Result<(), StoreError>)> {
        match (self.postgres_settings(cell)?, folder) {
            (Some(settings), _) => {
                let views = PostgresViews::new(&settings).or_cannot("open the views")?;
                let reachable = views.try_connect().or_cannot("open the views")?;
                Ok((Arc::new(views), reachable))
            }
            (None, Some(folder)) => {
                Ok((Arc::new(SqliteViews::open(&folder.views()).or_cannot("open the views")?), Ok(())))
            }
            (None, None) => Err(Error::usage("say where the views are, with --data or --postgres")),
        }
    }
}
