//! Commands about applications.

use super::{Engine, Refusal, rises};
use crate::model::{ApplicationId, BookingId, ContainerId};
use crate::scheduler::{Application, Outcome, Request, Submission, Waiting};

impl Engine {
    pub fn submit(&mut self, submission: Submission) -> Result<ApplicationId, Refusal> {
        submission.check().map_err(Refusal::Invalid)?;
        Request::check_all(&submission.requests, &[]).map_err(Refusal::Invalid)?;
        let booking = self.booking_for(&submission)?;
        let Submission { name, mut queue, user, mut pipeline, priority, requests, .. } = submission;
        if let Some(id) = booking {
            let booked = &self.reservations[&id.reservation].definition;
            queue = Some(booked.queue.clone());
            pipeline.get_or_insert_with(|| booked.pipeline.clone());
        }
        let queue = queue.unwrap_or_else(|| self.scheduler.default_queue().into());
        self.check_fit(&queue, booking, &requests)?;

        self.last_application.0 += 1;
        let id = self.last_application;
        let application = Application {
            id,
            name,
            queue,
            user,
            pipeline,
            booking,
            priority,
            submit_ms: self.now,
            start_ms: None,
            finish: None,
            failure: None,
            throttled: false,
            asks: Vec::new(),
        };
        self.scheduler.submit(application, requests);
        booking.into_iter().for_each(|booking| self.claim(booking));
        Ok(id)
    }

    /// Asks for more containers.
    pub fn ask(&mut self, id: ApplicationId, requests: Vec<Request>) -> Result<(), Refusal> {
        let Application { queue, booking, asks, .. } = self.live(id)?;
        Request::check_all(&requests, asks).map_err(Refusal::Invalid)?;
        self.check_fit(queue, *booking, &requests)?;
        self.scheduler.ask(id, requests);
        Ok(())
    }

    pub fn release(&mut self, id: ApplicationId, container: ContainerId) -> Result<(), Refusal> {
        self.live(id)?;
        if self.scheduler.container(container).is_none_or(|held| held.application != id) {
            return Err(Refusal::UnknownContainer(id, container));
        }
        self.scheduler.release(container, self.now);
        Ok(())
    }

    pub fn finish(&mut self, id: ApplicationId, outcome: Outcome) -> Result<(), Refusal> {
        self.live(id)?;
        self.scheduler.finish(id, self.now, outcome, None);
        Ok(())
    }

    /// Why each of an application's requests waits. Ask only when the engine is settled.
    pub fn explain(&self, id: ApplicationId) -> Result<Vec<Waiting>, Refusal> {
        self.live(id)?;
        Ok(self.scheduler.explain(id, &|label, window| rises(&self.plans, label, window)))
    }

    /// How many of a request's containers an empty cluster could give a queue's reservations, or
    /// any work if the queue has no plan.
    pub fn width(&self, queue: &str, request: &Request) -> u64 {
        let on_nodes = self.scheduler.width(request);
        let plan = self.plans.get(queue).filter(|_| request.label.is_none());
        plan.map_or(on_nodes, |plan| on_nodes.min(request.resources.count_in(plan.capacity())))
    }

    pub fn live(&self, id: ApplicationId) -> Result<&Application, Refusal> {
        let issued = (1..=self.last_application.0).contains(&id.0);
        let missing = if issued { Refusal::ApplicationOver } else { Refusal::UnknownApplication };
        self.scheduler.application(id).ok_or(missing(id))
    }

    fn check_fit(
        &self,
        queue: &str,
        booking: Option<BookingId>,
        requests: &[Request],
    ) -> Result<(), Refusal> {
        self.scheduler.check_queue(queue, None)?;
        if booking.is_some() && requests.iter().any(|request| request.label.is_some()) {
            return Err(Refusal::Invalid("its reservation is for nodes without a label".into()));
        }
        Ok(requests.iter().try_for_each(|request| self.scheduler.check(queue, request))?)
    }
}
