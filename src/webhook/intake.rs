//! A cap on the bytes of reviews that are still arriving.
//!
//! A limit on requests would not do: a few senders that stall would fill it, and the API server would
//! wait behind them. So nobody waits, and past the cap the *oldest* request is dropped. The API
//! server's calls arrive in milliseconds, so they are the newest.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http::StatusCode;
use tokio::sync::oneshot;

use super::MAX_REVIEW_BYTES;

/// Room for four of the largest reviews, or for over a thousand of the usual 20 kB.
const MAX_ARRIVING_BYTES: usize = 32 << 20;

#[derive(Clone, Default)]
pub struct Intake(Arc<Mutex<Arrivals>>);

#[derive(Default)]
struct Arrivals {
    /// Each request's bytes, oldest first, with the sender whose drop ends it.
    open: BTreeMap<u64, (usize, oneshot::Sender<()>)>,
    bytes: usize,
    entered: u64,
}

/// One request's place among the arrivals.
struct Ticket<'a> {
    intake: &'a Intake,
    number: u64,
}

/// Passes a request on once its body is whole.
pub async fn receive(State(intake): State<Intake>, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let (ticket, dropped) = intake.enter();
    let whole = tokio::select! {
        whole = ticket.read(body) => whole,
        _ = dropped => Err(StatusCode::SERVICE_UNAVAILABLE),
    };
    match whole {
        Ok(body) => next.run(Request::from_parts(head, body.into())).await,
        Err(refusal) => refusal.into_response(),
    }
}

impl Intake {
    fn enter(&self) -> (Ticket<'_>, oneshot::Receiver<()>) {
        let (mut arrivals, (drop_it, dropped)) = (self.lock(), oneshot::channel());
        arrivals.entered += 1;
        let number = arrivals.entered;
        arrivals.open.insert(number, (0, drop_it));
        (Ticket { intake: self, number }, dropped)
    }

    fn lock(&self) -> MutexGuard<'_, Arrivals> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ticket<'_> {
    /// Each chunk is copied, because one that is kept pins the whole buffer that it was read into.
    async fn read(&self, body: Body) -> Result<Vec<u8>, StatusCode> {
        let (mut chunks, mut whole) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| StatusCode::BAD_REQUEST)?;
            if whole.len() + chunk.len() > MAX_REVIEW_BYTES {
                return Err(StatusCode::PAYLOAD_TOO_LARGE);
            }
            self.charge(chunk.len())?;
            whole.extend_from_slice(&chunk);
        }
        Ok(whole)
    }

    fn charge(&self, bytes: usize) -> Result<(), StatusCode> {
        let arrivals = &mut *self.intake.lock();
        arrivals.open.get_mut(&self.number).ok_or(StatusCode::SERVICE_UNAVAILABLE)?.0 += bytes;
        arrivals.bytes += bytes;
        while arrivals.bytes > MAX_ARRIVING_BYTES
            && let Some((_, (freed, _))) = arrivals.open.pop_first()
        {
            arrivals.bytes -= freed;
        }
        Ok(())
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let arrivals = &mut *self.intake.lock();
        arrivals.bytes -= arrivals.open.remove(&self.number).map_or(0, |(bytes, _)| bytes);
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot::error::TryRecvError;

    use super::*;

    #[test]
    fn the_oldest_request_makes_room_for_the_newest() {
        let intake = Intake::default();
        let mut requests = [(); 3].map(|()| intake.enter());
        for ((ticket, _), bytes) in requests.iter().zip([MAX_ARRIVING_BYTES / 2, MAX_ARRIVING_BYTES / 2, 1]) {
            ticket.charge(bytes).unwrap();
        }

        let dropped = requests.each_mut().map(|(_, dropped)| dropped.try_recv() == Err(TryRecvError::Closed));
        assert_eq!(dropped, [true, false, false]);
        assert!(requests[0].0.charge(1).is_err());
        drop(requests);
        assert_eq!(intake.lock().bytes, 0);
    }
}
