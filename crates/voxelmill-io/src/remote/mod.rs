//! Files and folders on a web server, or in a bucket of S3, Google Cloud Storage or Azure.

mod connection;
mod file;
mod request;
mod server;
mod transport;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use object_store::path::Path as Key;
use percent_encoding::percent_decode_str;
use voxelmill_core::{Error, Result};

pub use file::RemoteFile;
pub use request::{Reply, Span};
use server::{Server, Service};

/// Whether `path` is an `http://`, `https://`, `s3://`, `gs://` or `az://` address.
pub fn is_url(path: &Path) -> bool {
    split_scheme(path).is_some()
}

fn split_scheme(path: &Path) -> Option<(&'static str, Service, &str)> {
    const SCHEMES: [(&str, Service); 5] = [
        ("http", Service::Web),
        ("https", Service::Web),
        ("s3", Service::S3),
        ("gs", Service::Google),
        ("az", Service::Azure),
    ];
    let (scheme, rest) = path.to_str()?.split_once("://")?;
    let known = SCHEMES.into_iter().find(|(known, _)| scheme.eq_ignore_ascii_case(known))?;
    Some((known.0, known.1, rest))
}

#[derive(Clone)]
pub struct Address {
    server: Arc<Server>,
    /// Without escapes, and without a slash at either end.
    key: String,
    /// As the user would write it.
    shown: String,
}

impl Address {
    pub fn parse(url: &Path) -> Result<Self> {
        let refused = |why: &str| Error::input(format!("{} {why}", url.display()));
        let (scheme, service, rest) =
            split_scheme(url).ok_or_else(|| refused("is not an address."))?;
        let rest = rest.trim_end_matches('/');
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        // Messages and pickles hold the address, so it must hold no secret.
        if host.contains('@') || (service == Service::Web && rest.contains(['?', '#'])) {
            return Err(Error::input(
                "An address with a password, a query or a fragment cannot be used. Give the plain address, or for a private bucket s3://, gs:// or az:// with its keys in the environment.",
            ));
        }
        let key = match service {
            Service::Web => percent_decode_str(path).decode_utf8_lossy().into(),
            _ => path.to_owned(),
        };
        let server = Arc::new(Server::new(service, scheme, host)?);
        let address = Self { server, key, shown: format!("{scheme}://{rest}") };
        address.object().map(|_| address)
    }

    /// For messages.
    pub fn as_path(&self) -> &Path {
        Path::new(&self.shown)
    }

    pub fn is_bucket(&self) -> bool {
        self.server.service != Service::Web
    }

    /// `key` may hold slashes.
    pub fn join(&self, key: &str) -> Self {
        let joined = format!("{}/{key}", self.key).trim_start_matches('/').into();
        Self { key: joined, shown: format!("{}/{key}", self.shown), server: self.server.clone() }
    }

    /// The folder that holds this, and its name there.
    pub fn split(&self) -> Option<(Self, PathBuf)> {
        let (key, name) = self.key.rsplit_once('/').unwrap_or(("", &self.key));
        let (shown, _) = self.shown.rsplit_once('/').filter(|_| !name.is_empty())?;
        Some((Self { key: key.into(), shown: shown.into(), ..self.clone() }, name.into()))
    }

    /// Whether `other` may be this, or lie in it. A bucket may also be reached as a web server.
    pub fn may_contain(&self, other: &Self) -> bool {
        let is_named = format!("{}/{}/", other.server.host, other.key).contains(&self.server.host);
        is_named && format!("/{}/", other.key).contains(&format!("/{}/", self.key))
    }

    fn object(&self) -> Result<Key> {
        Key::parse(&self.key).map_err(|_| {
            Error::input(format!("{} has an empty or invalid part. Check the address.", self.shown))
        })
    }
}
