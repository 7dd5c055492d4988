//! Commands about applications.

use super::{Engine, EngineError};
use crate::model::{ApplicationId, BookingId, ContainerId};
use crate::plan::Booking;
use crate::scheduler::{Application, Outcome, Request, Submission, Waiting};

impl Engine {
    pub fn submit(&mut self, submission: Submission) -> Result<ApplicationId, EngineError> {
        submission.check()?;
        Request::check_all(&submission.requests, &[])?;
        let booking = self.booking_for(&submission)?;
        let Submission {
            name,
            mut queue,
            user,
            mut pipeline,
            priority,
            mut requests,
            together,
            deadline,
            profile,
            ..
        } = submission;
        let mut deadline_ms = deadline.map(|at| at.0);
        if let Some((booked, Booking { window, .. })) =
            booking.and_then(|id| self.calendar.booking(id))
        {
            deadline_ms = Some(deadline_ms.map_or(window.end, |own| own.min(window.end)));
            queue = Some(booked.queue.clone());
            pipeline = pipeline.or(booked.pipeline.clone());
        }
        let queue = queue.unwrap_or_else(|| self.scheduler.default_queue().into());
        self.fit(&queue, booking, &mut requests)?;
        if together {
            self.scheduler.check_together(&queue, &requests)?;
        }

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
            together: if together { requests.len() } else { 0 },
            deadline_ms,
            profile,
            submit_ms: self.now,
            start_ms: None,
            finish: None,
            failure: None,
            throttled: false,
            asks: Vec::new(),
        };
        self.scheduler.submit(application, requests);
        booking.into_iter().for_each(|booking| self.join(booking));
        Ok(id)
    }

    /// Asks for more containers.
    pub fn ask(
        &mut self,
        id: ApplicationId,
        mut requests: Vec<Request>,
    ) -> Result<(), EngineError> {
        let Application { queue, booking, asks, .. } = self.live(id)?;
        Request::check_all(&requests, asks)?;
        self.fit(queue, *booking, &mut requests)?;
        self.reviews.extend(booking.map(|id| (id, self.now)));
        self.scheduler.ask(id, requests);
        Ok(())
    }

    pub fn release(
        &mut self,
        id: ApplicationId,
        container: ContainerId,
    ) -> Result<(), EngineError> {
        self.live(id)?;
        if self.scheduler.container(container).is_none_or(|held| held.application != id) {
            return Err(EngineError::UnknownContainer(id, container));
        }
        self.scheduler.release(container, self.now);
        Ok(())
    }

    pub fn finish(&mut self, id: ApplicationId, outcome: Outcome) -> Result<(), EngineError> {
        self.live(id)?;
        self.scheduler.finish(id, self.now, outcome, None);
        Ok(())
    }

    /// Why each of an application's requests waits. Ask only when the engine is settled.
    pub fn explain(&self, id: ApplicationId) -> Result<Vec<Waiting>, EngineError> {
        self.live(id)?;
        Ok(self.scheduler.explain(id, &|label, window| self.calendar.rises(label, window)))
    }

    /// How many of a request's containers an empty cluster could give a queue's reservations, or
    /// any work if the queue has no plan.
    pub fn max_concurrent(&self, queue: &str, request: &Request) -> u64 {
        let on_nodes = self.scheduler.max_concurrent(request);
        let plan = self.calendar.capacity(queue, &request.label);
        plan.map_or(on_nodes, |capacity| on_nodes.min(request.resources.count_in(capacity)))
    }

    pub fn live(&self, id: ApplicationId) -> Result<&Application, EngineError> {
        let issued = (1..=self.last_application.0).contains(&id.0);
        let missing =
            if issued { EngineError::ApplicationOver } else { EngineError::UnknownApplication };
        self.scheduler.application(id).ok_or(missing(id))
    }

    /// Puts requests in their booking's partition, and checks that they could ever start.
    fn fit(
        &self,
        queue: &str,
        booking: Option<BookingId>,
        requests: &mut [Request],
    ) -> Result<(), EngineError> {
        self.scheduler.check_queue(queue, None)?;
        let booked = booking.and_then(|id| self.calendar.booking(id));
        for request in requests {
            if let Some((booked, _)) = booked {
                if request.label.is_some() && request.label != booked.label {
                    return Err(EngineError::Invalid(
                        "a request's label is not its reservation's".into(),
                    ));
                }
                request.label.clone_from(&booked.label);
            }
            self.scheduler.check(queue, request)?;
        }
        Ok(())
    }
}
