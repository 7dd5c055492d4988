//! A connection for commands that outlast restarts of the server.

use std::time::Duration;

use anyhow::Result;

use super::client::Client;
use super::options::Global;
use super::output::{Closed, printable};
use crate::http::Problem;

const PAUSE: Duration = Duration::from_millis(250);
/// Well within the time after which a silent node is lost.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Link<'a> {
    global: &'a Global,
    client: Option<Client>,
    /// What was last said to be wrong, so that it is not said four times a second.
    trouble: Option<String>,
}

impl<'a> Link<'a> {
    pub fn new(global: &'a Global) -> Self {
        Self { global, client: None, trouble: None }
    }

    /// Gives `None`, after a pause, if the work failed for a reason that may pass. The server's
    /// address and token are then looked up again, since a restart may have changed them.
    pub fn attempt<T>(&mut self, work: impl FnOnce(&Client) -> Result<T>) -> Result<Option<T>> {
        let client = self.client.take().map_or_else(|| Client::find(self.global, TIMEOUT), Ok);
        let error = match client.and_then(|client| Ok((work(&client)?, client))) {
            Ok((done, client)) => {
                self.trouble.take().inspect(|_| say!("The server answers again."));
                self.client = Some(client);
                return Ok(Some(done));
            }
            Err(error) => error,
        };
        // A name that is taken comes free when its last agent is given up.
        let refused = |problem: &Problem| problem.status < 500 && problem.code != "node_taken";
        if error.downcast_ref().is_some_and(refused) || error.is::<Closed>() {
            return Err(error);
        }
        let trouble = printable(&format!("{error:#}"));
        if self.trouble.replace(trouble.clone()).is_none_or(|before| before != trouble) {
            say!("warning: {trouble}; trying again");
        }
        std::thread::sleep(PAUSE);
        Ok(None)
    }
}
