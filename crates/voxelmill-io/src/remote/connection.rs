//! Waiting for a request. A forked child gets a runtime and connections of its own.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use object_store::ObjectStore;
use tokio::runtime::{Builder, Runtime};
use voxelmill_core::host::{self, PerProcess, lock};
use voxelmill_core::{Error, Result, catch_panic};

use super::server::{Approach, Server, is_region};
use super::transport::{ATTEMPT, Attempt};

const POLL: Duration = Duration::from_millis(50);
const MAX_CONNECTIONS: usize = 32;

pub type Check<'a> = &'a dyn Fn() -> Result<()>;
pub type Store = Arc<dyn ObjectStore>;

static RUNTIME: PerProcess<std::io::Result<Runtime>> = PerProcess::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder
        .worker_threads(host::cores().min(4))
        .thread_name("voxelmill-network")
        .enable_all()
        .build()
});
static CONNECTIONS: PerProcess<Mutex<HashMap<Server, Arc<Connection>>>> =
    PerProcess::new(Mutex::default);

pub struct Connection {
    server: Server,
    state: Mutex<State>,
    /// Whether the server has refused to give the last bytes of a file.
    pub lacks_suffix_ranges: AtomicBool,
}

#[derive(Clone)]
struct State {
    store: Store,
    approach: Approach,
    may_have_a_role: bool,
}

pub struct Failure {
    pub error: object_store::Error,
    pub attempt: Attempt,
}

impl Failure {
    pub fn status(&self) -> Option<u16> {
        self.attempt.status.filter(|_| self.attempt.fault.is_none()).map(|status| status.as_u16())
    }

    pub fn is_denial(&self) -> bool {
        matches!(self.status(), Some(401 | 403))
    }
}

impl Connection {
    pub fn to(server: &Server) -> Result<Arc<Self>> {
        let mut all = lock(CONNECTIONS.get());
        if let Some(known) = all.get(server) {
            return Ok(known.clone());
        } else if all.len() >= MAX_CONNECTIONS {
            all.clear();
        }
        let approach = server.first_approach();
        let may_have_a_role = !approach.is_signed && server.may_have_a_role();
        let state =
            Mutex::new(State { store: server.connect(&approach)?, approach, may_have_a_role });
        let connection = Self { server: server.clone(), state, lacks_suffix_ranges: false.into() };
        Ok(all.entry(server.clone()).or_insert(Arc::new(connection)).clone())
    }

    /// Makes a request whose answer has at most `limit` bytes. `check` is called while waiting, and
    /// ends the wait by failing.
    pub fn run<T>(
        &self,
        limit: usize,
        check: Check<'_>,
        request: impl AsyncFn(Store) -> object_store::Result<T>,
    ) -> Result<Result<T, Failure>> {
        let send = |store: &Store| -> Result<Result<T, Failure>> {
            ATTEMPT.set(Attempt { limit, ..Attempt::default() });
            let outcome = wait_for(request(store.clone()), check)?;
            Ok(outcome.map_err(|error| Failure { error, attempt: ATTEMPT.take() }))
        };
        let mut state = lock(&self.state).clone();
        let mut outcome = send(&state.store)?;
        if let Err(failure) = &outcome
            && matches!(failure.status(), Some(301 | 307 | 400))
            && let Some(region) = failure.attempt.region.clone().filter(|name| is_region(name))
        {
            state.approach.region = Some(region);
            state.store = self.server.connect(&state.approach)?;
            *lock(&self.state) = state.clone();
            outcome = send(&state.store)?;
        }
        // A bucket is first taken to be public, since looking for a role takes a second elsewhere.
        if state.may_have_a_role && outcome.as_ref().is_err_and(Failure::is_denial) {
            let approach = Approach { is_signed: true, ..state.approach };
            let store = self.server.connect(&approach)?;
            let signed = send(&store)?;
            let is_absent =
                |failed: &Failure| matches!(failed.error, object_store::Error::NotFound { .. });
            if signed.as_ref().err().is_none_or(is_absent) {
                *lock(&self.state) = State { store, approach, may_have_a_role: false };
                return Ok(signed);
            }
            lock(&self.state).may_have_a_role = false;
        }
        Ok(outcome)
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Unlike the runtime's own `block_on`, this can be interrupted, and works inside another runtime.
fn wait_for<T>(future: impl Future<Output = T>, check: Check<'_>) -> Result<T> {
    let _entered = RUNTIME.get().as_ref().map_err(host::thread_spawn_error)?.enter();
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = pin!(future);
    loop {
        check()?;
        let poll = catch_panic(|| Ok(future.as_mut().poll(&mut Context::from_waker(&waker))));
        match poll
            .map_err(|_| Error::input("The HTTP client failed. Check the address and the keys."))?
        {
            Poll::Ready(value) => return Ok(value),
            Poll::Pending => thread::park_timeout(POLL),
        }
    }
}
