//! Applications, nodes and queues.

use anyhow::Result;

use super::Backend::{self, Local, Remote};
use crate::cli::client::Route;
use crate::model::ApplicationId;
use crate::scheduler::{NodeView, QueueMetrics, Submission};
use crate::service::{
    ApplicationView, Caller, ContainerRecord, Explanation, Finish, NodeChange, Page, PageQuery,
    Reloaded, WhichApplications,
};

impl Backend {
    pub fn submit(&self, submission: Submission) -> Result<ApplicationView> {
        match self {
            Local { service, .. } => Ok(service.submit(&Caller::local(), submission)?),
            Remote(client) => client.send("POST", Route::new(["applications"]), &submission),
        }
    }

    pub fn application(&self, id: ApplicationId) -> Result<ApplicationView> {
        match self {
            Local { service, .. } => Ok(service.application(id)?),
            Remote(client) => client.get(Route::new(["applications", &id.to_string()])),
        }
    }

    pub fn applications(
        &self,
        which: &WhichApplications,
        page: &PageQuery,
    ) -> Result<Page<ApplicationView>> {
        match self {
            Local { service, .. } => Ok(service.applications(which.clone(), page)?),
            Remote(client) => client.get(Route::new(["applications"]).query(which).query(page)),
        }
    }

    pub fn finish(&self, id: ApplicationId, finish: Finish) -> Result<ApplicationView> {
        match self {
            Local { service, .. } => Ok(service.finish(&Caller::local(), id, finish)?),
            Remote(client) => client.send(
                "POST",
                Route::new(["applications", &id.to_string(), "finish"]),
                &finish,
            ),
        }
    }

    pub fn containers(&self, id: ApplicationId, page: &PageQuery) -> Result<Page<ContainerRecord>> {
        match self {
            Local { service, .. } => Ok(service.containers(id, page)?),
            Remote(client) => {
                client.get(Route::new(["applications", &id.to_string(), "containers"]).query(page))
            }
        }
    }

    pub fn explain(&self, id: ApplicationId) -> Result<Explanation> {
        match self {
            Local { service, .. } => Ok(service.explain(id)?),
            Remote(client) => client.get(Route::new(["applications", &id.to_string(), "explain"])),
        }
    }

    pub fn nodes(&self, page: &PageQuery) -> Result<Page<NodeView>> {
        match self {
            Local { service, .. } => Ok(service.nodes(page)?),
            Remote(client) => client.get(Route::new(["nodes"]).query(page)),
        }
    }

    pub fn change_node(&self, name: String, change: NodeChange) -> Result<NodeView> {
        match self {
            Local { service, .. } => Ok(service.change_node(&Caller::local(), name, change)?),
            Remote(client) => client.send("PATCH", Route::new(["nodes", &name]), &change),
        }
    }

    pub fn remove_node(&self, name: &str) -> Result<()> {
        match self {
            Local { service, .. } => Ok(service.remove_node(&Caller::local(), name.into())?),
            Remote(client) => client.delete(Route::new(["nodes", name])),
        }
    }

    pub fn queues(&self, page: &PageQuery) -> Result<Page<QueueMetrics>> {
        match self {
            Local { service, .. } => Ok(service.queues(page)?),
            Remote(client) => client.get(Route::new(["queues"]).query(page)),
        }
    }

    pub fn queue(&self, name: String) -> Result<QueueMetrics> {
        match self {
            Local { service, .. } => Ok(service.queue(name)?),
            Remote(client) => client.get(Route::new(["queues", &name])),
        }
    }

    pub fn reload(&self) -> Result<Reloaded> {
        match self {
            Local { service, .. } => Ok(service.reload(&Caller::local())?),
            Remote(client) => client.send("POST", Route::new(["reload"]), &()),
        }
    }
}
