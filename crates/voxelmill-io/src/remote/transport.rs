//! The HTTP client under `object_store`. It bounds each answer's size and time, and notes what
//! happened, since the library's own messages may quote a signed address.

use std::cell::RefCell;
use std::fs;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::StreamExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use reqwest::header::{CONTENT_LENGTH, RANGE};
use reqwest::{Certificate, Client, StatusCode};
use tokio::time::{Instant, timeout, timeout_at};
use voxelmill_core::{Error, Result};

/// Bytes per second. A transfer that is slower counts as stalled.
const SLOWEST_RATE: f64 = 20e3;
/// Enough for an error, a token or a page of a listing.
const MIN_LIMIT: usize = 4 << 20;
/// A cloud's service for credentials is next door, or absent.
const NEARBY_TIMEOUT: Duration = Duration::from_secs(1);

/// What is known of the latest attempt of the request that this thread waits for.
#[derive(Clone, Default)]
pub struct Attempt {
    /// The most bytes that an answer may have.
    pub limit: usize,
    pub count: usize,
    pub status: Option<StatusCode>,
    pub region: Option<String>,
    /// Why there was no whole answer.
    pub fault: Option<String>,
}

thread_local! {
    pub static ATTEMPT: RefCell<Attempt> = RefCell::default();
}

#[derive(Clone, Debug)]
pub struct Transport {
    client: Client,
    /// For addresses that a proxy cannot reach.
    direct: Client,
    timeout: Duration,
    /// A server that has never answered is most likely mistyped, and is not tried again.
    has_answered: Arc<AtomicBool>,
}

impl Transport {
    pub fn new(timeout: Duration, certificates: Option<&str>) -> Result<Self> {
        let read = |path: &str| {
            let found = Certificate::from_pem_bundle(&fs::read(path).unwrap_or_default());
            found.ok().filter(|found| !found.is_empty()).ok_or_else(|| {
                Error::input(format!(
                    "AWS_CA_BUNDLE or SSL_CERT_FILE names {path}, which is no readable file of certificates. Correct or unset it."
                ))
            })
        };
        let trusted = certificates.map(read).transpose()?;
        let build = |is_direct: bool| {
            let builder = || {
                let builder = Client::builder().http1_only();
                let builder = builder.user_agent(concat!("voxelmill/", env!("CARGO_PKG_VERSION")));
                if is_direct { builder.no_proxy() } else { builder }
            };
            // A system without certificates can still use plain HTTP.
            let of_system = trusted.is_none().then(|| builder().build().ok()).flatten();
            let own = || builder().tls_certs_only(trusted.clone().unwrap_or_default()).build();
            of_system.map_or_else(own, Ok).map_err(|cause| {
                Error::input(format!(
                    "No HTTP client could be made ({cause}). Check the certificates."
                ))
            })
        };
        Ok(Self {
            client: build(false)?,
            direct: build(true)?,
            timeout,
            has_answered: Arc::default(),
        })
    }

    async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let stalled = |_| failure(HttpErrorKind::Timeout, "the server stalled");
        let transfer = |bytes: usize| Duration::from_secs_f64(bytes as f64 / SLOWEST_RATE);
        let host = request.uri().host().unwrap_or_default().trim_matches(['[', ']']);
        let address = host.parse::<IpAddr>().ok();
        let is_nearby = host == "metadata.google.internal"
            || matches!(address, Some(IpAddr::V4(address)) if address.is_link_local());
        let is_local =
            is_nearby || host == "localhost" || address.is_some_and(|at| at.is_loopback());
        let wait = if is_nearby { NEARBY_TIMEOUT } else { self.timeout };
        let wait = wait + transfer(request.body().content_length());
        let is_ranged = request.headers().contains_key(RANGE);
        let client = if is_local { &self.direct } else { &self.client };
        let (mut head, body) =
            timeout(wait, client.call(request)).await.map_err(stalled)??.into_parts();
        self.has_answered.store(true, Relaxed);
        let region = head.headers.get("x-amz-bucket-region").and_then(|name| name.to_str().ok());
        let limit = ATTEMPT.with_borrow_mut(|attempt| {
            (attempt.status, attempt.region) = (Some(head.status), region.map(String::from));
            attempt.limit.max(MIN_LIMIT)
        });
        let stated = head.headers.get(CONTENT_LENGTH).and_then(|n| n.to_str().ok()?.parse().ok());
        let mut bytes = Vec::new();
        let mut pieces = body.bytes_stream();
        let began = Instant::now();
        // A server without ranges would send the whole file.
        let is_unwanted = is_ranged && head.status == StatusCode::OK;
        loop {
            if is_unwanted {
                break;
            }
            if bytes.len().max(stated.unwrap_or(0)) > limit {
                return Err(failure(
                    HttpErrorKind::Decode,
                    "it has more than the bytes that it should",
                ));
            }
            bytes.reserve_exact(stated.unwrap_or(0).saturating_sub(bytes.len()));
            let end = (began + 3 * self.timeout + transfer(bytes.len()))
                .min(Instant::now() + self.timeout);
            match timeout_at(end, pieces.next()).await.map_err(stalled)? {
                Some(Ok(piece)) => bytes.extend_from_slice(&piece),
                Some(Err(cause)) => return Err(HttpError::new(HttpErrorKind::Interrupted, cause)),
                None => break,
            }
        }
        head.headers.insert(CONTENT_LENGTH, bytes.len().into());
        Ok(HttpResponse::from_parts(head, bytes.into()))
    }
}

fn failure(kind: HttpErrorKind, why: &'static str) -> HttpError {
    HttpError::new(kind, io::Error::other(why))
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        ATTEMPT.with_borrow_mut(|last| {
            *last = Attempt { limit: last.limit, count: last.count + 1, ..Attempt::default() };
        });
        self.exchange(request).await.map_err(|error| {
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |&e| e.source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            let is_own = matches!(error.kind(), HttpErrorKind::Timeout | HttpErrorKind::Decode);
            let fault = if is_own { cause } else { format!("the connection failed ({cause})") };
            ATTEMPT.with_borrow_mut(|attempt| attempt.fault = Some(fault));
            let is_final =
                !self.has_answered.load(Relaxed) || error.kind() == HttpErrorKind::Decode;
            // Every request here can be repeated without harm.
            HttpError::new(
                if is_final { HttpErrorKind::Unknown } else { HttpErrorKind::Request },
                error,
            )
        })
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Self { has_answered: Arc::default(), ..self.clone() }))
    }
}
