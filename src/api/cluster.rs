//! Shows and changes the nodes, the queues and the maintenance windows.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::page::{Page, PageQuery};
use super::request::{Json, Path, Query};
use super::use_case::Method::{Delete, Get, Patch, Post};
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::engine::{Command, EngineError, Reply};
use crate::model::{MaintenanceId, invalid};
use crate::plan::{BookingCounts, Maintenance};
use crate::scheduler::{NodeView, QueueMetrics, Unfit};
use crate::service::{Config, Error, Result, Rights, Service};

pub(super) const USE_CASES: &[&dyn Endpoint] = &[
    &LIST_NODES,
    &GET_NODE,
    &CHANGE_NODE,
    &REMOVE_NODE,
    &LIST_QUEUES,
    &GET_QUEUE,
    &RELOAD,
    &ADD_MAINTENANCE,
    &LIST_MAINTENANCE,
    &REMOVE_MAINTENANCE,
];

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NodeChange {
    /// A draining node gets no new containers, and its own run to their end.
    pub draining: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Reloaded {
    pub queues: usize,
    pub nodes: usize,
    /// Keys of the config that have changed, and take effect only after a restart.
    pub needs_restart: Vec<String>,
}

/// The queues and the nodes at one moment.
pub(crate) struct Overview {
    /// `root` comes first.
    pub queues: Vec<QueueMetrics>,
    pub nodes: Vec<NodeView>,
    pub reservations: BookingCounts,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = MaintenanceWindow)]
pub(crate) struct MaintenanceView {
    pub id: MaintenanceId,
    #[serde(flatten)]
    pub window: Maintenance,
}

pub(crate) const LIST_NODES: UseCase<Query<PageQuery>, Page<NodeView>> = UseCase {
    name: "list_nodes",
    route: Route(Get, "/nodes"),
    rights: Rights::READ,
    about: "List nodes",
    reply: Success::Ok("In order of name"),
    run: |service, _, Query(page)| {
        let fetch = |from: String, limit| {
            service.engine.read(|engine| engine.scheduler().nodes(&from).take(limit).collect())
        };
        page.fetch(|node: &NodeView| node.spec.name.clone(), fetch)
    },
};

pub(crate) const GET_NODE: UseCase<Path<String>, NodeView> = UseCase {
    name: "get_node",
    route: Route(Get, "/nodes/{name}"),
    rights: Rights::READ,
    about: "Get a node",
    reply: Success::Ok("Its state and its room"),
    run: |service, _, Path(name)| {
        let node = service.engine.read(|engine| engine.scheduler().node(&name))?;
        Ok(node.ok_or(EngineError::UnknownNode(name))?)
    },
};

pub(crate) const CHANGE_NODE: UseCase<(Path<String>, Json<NodeChange>), NodeView> = UseCase {
    name: "change_node",
    route: Route(Patch, "/nodes/{name}"),
    rights: Rights::ADMIN,
    about: "Drain a node, or put it back in service",
    reply: Success::Ok("The node afterwards"),
    run: |service, by, (Path(name), Json(NodeChange { draining }))| {
        service.engine.execute(by, Command::Drain { node: name.clone(), draining })?;
        GET_NODE.call(service, by, Path(name))
    },
};

pub(crate) const REMOVE_NODE: UseCase<Path<String>, ()> = UseCase {
    name: "remove_node",
    route: Route(Delete, "/nodes/{name}"),
    rights: Rights::ADMIN,
    about: "Forget an agent's node\n\n\
            Its containers are asked for again. Stop the agent first, or it joins again.",
    reply: Success::NoContent("It is gone"),
    run: |service, by, Path(name)| service.engine.execute(by, Command::RemoveNode(name)).map(drop),
};

pub(crate) const LIST_QUEUES: UseCase<Query<PageQuery>, Page<QueueMetrics>> = UseCase {
    name: "list_queues",
    route: Route(Get, "/queues"),
    rights: Rights::READ,
    about: "List queues with their metrics",
    reply: Success::Ok("`root` first, and each queue before those below it"),
    run: |service, _, Query(page)| {
        let fetch = |from: usize, limit| {
            let all = service.engine.read(|engine| engine.scheduler().metrics())?;
            Ok(all.into_iter().enumerate().skip(from).take(limit).collect())
        };
        page.fetch(|(at, _): &(usize, QueueMetrics)| *at, fetch)?.try_map(|(_, queue)| Ok(queue))
    },
};

pub(crate) const GET_QUEUE: UseCase<Path<String>, QueueMetrics> = UseCase {
    name: "get_queue",
    route: Route(Get, "/queues/{name}"),
    rights: Rights::READ,
    about: "Get a queue with its metrics",
    reply: Success::Ok("`root` is the whole cluster"),
    run: |service, _, Path(name)| {
        let mut all = service.engine.read(|engine| engine.scheduler().metrics())?;
        match all.iter().position(|queue| queue.queue == name) {
            Some(at) => Ok(all.swap_remove(at)),
            None => {
                let known = all.into_iter().map(|queue| queue.queue).collect();
                Err(EngineError::from(Unfit::UnknownQueue { queue: name, known }).into())
            }
        }
    },
};

pub(crate) const RELOAD: UseCase<(), Reloaded> = UseCase {
    name: "reload",
    route: Route(Post, "/reload"),
    rights: Rights::ADMIN,
    about: "Read the config files again\n\n\
            It takes their queues, nodes and scheduler settings. If they are wrong, or lack a \
            queue that is in use, nothing changes.",
    reply: Success::Ok("How many there are now"),
    run: |Service { config: running, engine, .. }, by, ()| {
        if running.paths.is_empty() {
            return Err(Error::invalid("there is no --config file to read"));
        }
        let config =
            Config::load(&running.paths).map_err(|error| Error::Invalid(invalid!("{error:#}")))?;
        let needs_restart = config.needs_restart(running);
        if !needs_restart.is_empty() {
            tracing::warn!("restart the server for the new {}", needs_restart.join(", "));
        }
        engine.execute(by, Command::Reconfigure(config.cluster()))?;
        engine.read(|engine| Reloaded {
            queues: engine.scheduler().cluster().queues.len(),
            nodes: engine.scheduler().nodes("").count(),
            needs_restart,
        })
    },
};

pub(crate) const ADD_MAINTENANCE: UseCase<Json<Maintenance>, MaintenanceView> = UseCase {
    name: "add_maintenance",
    route: Route(Post, "/maintenance"),
    rights: Rights::ADMIN,
    about: "Add a maintenance window\n\n\
            Bookings that it leaves no room for are moved, or else dropped.",
    reply: Success::Created { about: "Added", otherwise: None, id: |added| Some(added.id.0) },
    run: |service, by, Json(window)| {
        let reply = service.engine.execute(by, Command::AddMaintenance(window.clone()))?;
        let Reply::Maintenance(id) = reply else { unreachable!("it answers with the window's id") };
        Ok(MaintenanceView { id, window })
    },
};

pub(crate) const LIST_MAINTENANCE: UseCase<Query<PageQuery>, Page<MaintenanceView>> = UseCase {
    name: "list_maintenance",
    route: Route(Get, "/maintenance"),
    rights: Rights::READ,
    about: "List the maintenance windows that have not ended",
    reply: Success::Ok("In order of id"),
    run: |service, _, Query(page)| {
        let fetch = |from: MaintenanceId, limit| {
            service.engine.read(|engine| {
                let windows = engine.maintenance().range(from..).take(limit);
                windows
                    .map(|(id, window)| MaintenanceView { id: *id, window: window.clone() })
                    .collect()
            })
        };
        page.fetch(|view: &MaintenanceView| view.id, fetch)
    },
};

pub(crate) const REMOVE_MAINTENANCE: UseCase<Path<MaintenanceId>, ()> = UseCase {
    name: "remove_maintenance",
    route: Route(Delete, "/maintenance/{id}"),
    rights: Rights::ADMIN,
    about: "Remove a maintenance window",
    reply: Success::NoContent("Its nodes can be booked again"),
    run: |service, by, Path(id)| {
        service.engine.execute(by, Command::RemoveMaintenance(id)).map(drop)
    },
};

pub(crate) fn overview(service: &Service) -> Result<Overview> {
    service.engine.read(|engine| Overview {
        queues: engine.scheduler().metrics(),
        nodes: engine.scheduler().nodes("").collect(),
        reservations: engine.calendar().booking_counts(),
    })
}
