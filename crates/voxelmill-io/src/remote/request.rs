//! Getting, putting, listing and deleting objects.

use std::sync::atomic::Ordering::Relaxed;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{GetOptions, GetRange, ObjectStoreExt, PutPayload};
use voxelmill_core::{Cancel, Error, Result};

use super::Address;
use super::connection::{Check, Connection, Failure, Store};
use super::server::TIMEOUT_VARIABLE;
use crate::file::damaged;

#[derive(Clone, Copy)]
pub enum Span {
    /// The whole file, which has at most so many bytes.
    Whole {
        most: usize,
    },
    /// As much as the file has of its first bytes.
    First {
        length: usize,
    },
    Range {
        position: usize,
        length: usize,
    },
    Last {
        length: usize,
    },
}

pub enum Reply {
    /// `revision` changes with the file, if the server says anything about that.
    Found {
        bytes: Vec<u8>,
        revision: String,
        file_length: usize,
    },
    Absent,
    /// A bucket that may not be listed also gives this for an absent file.
    Denied(Error),
}

impl Address {
    /// `check` is called while waiting, and ends the wait by failing.
    pub fn get(&self, span: Span, check: Check<'_>) -> Result<Reply> {
        let connection = Connection::to(&self.server)?;
        let bounded = |start: usize, length| {
            GetRange::Bounded(start as u64..start.saturating_add(length) as u64)
        };
        let (range, most) = match span {
            Span::Whole { most } => (None, most),
            Span::First { length } => (Some(bounded(0, length)), length),
            Span::Range { position, length } => (Some(bounded(position, length)), length),
            Span::Last { length } if connection.lacks_suffix_ranges.load(Relaxed) => {
                return self.get_by_length(length, check);
            }
            Span::Last { length } => (Some(GetRange::Suffix(length as u64)), length),
        };
        let object = self.object()?;
        let outcome = connection.run(most, check, async |store: Store| {
            let options = GetOptions { range: range.clone(), ..GetOptions::default() };
            let found = store.get_opts(&object, options).await?;
            Ok((found.meta.clone(), found.bytes().await?))
        })?;
        let failure = match outcome {
            Ok((_, bytes)) if bytes.len() > most => {
                return Err(damaged(self.as_path(), format_args!("it has more than {most} bytes")));
            }
            Ok((_, bytes))
                if bytes.len() < most && matches!(span, Span::Range { .. } | Span::Last { .. }) =>
            {
                return Err(self.truncated());
            }
            Ok((facts, bytes)) => {
                // It is part of stored fingerprints, so its form must stay.
                let time = Some(facts.last_modified).filter(|time| time.timestamp() != 0);
                let time = time.map(|time| time.format("%a, %d %b %Y %H:%M:%S GMT").to_string());
                let revision = facts.e_tag.unwrap_or_default() + &time.unwrap_or_default();
                return Ok(Reply::Found {
                    bytes: bytes.into(),
                    revision,
                    file_length: facts.size as usize,
                });
            }
            Err(failure) => failure,
        };
        let is_unsupported = matches!(failure.error, object_store::Error::NotSupported { .. });
        match (failure.status(), span) {
            (Some(404), _) => Ok(Reply::Absent),
            (Some(401 | 403), _) => {
                Ok(Reply::Denied(Error::read(self.as_path(), self.explain(&failure))))
            }
            (status, Span::Last { length })
                if is_unsupported || matches!(status, Some(200 | 400 | 416 | 501)) =>
            {
                connection.lacks_suffix_ranges.store(true, Relaxed);
                self.get_by_length(length, check)
            }
            (Some(416), _) => Err(self.truncated()),
            (Some(200), _) if range.is_some() => Err(Error::read(
                self.as_path(),
                "the server does not serve ranges of bytes, which this needs. Use another server, or copy it to a disk.",
            )),
            _ => Err(Error::read(self.as_path(), self.explain(&failure))),
        }
    }

    /// Azure cannot count from the end of a file, but gives its length with any range.
    fn get_by_length(&self, length: usize, check: Check<'_>) -> Result<Reply> {
        match self.get(Span::First { length: 1 }, check)? {
            Reply::Found { file_length, .. } => {
                let position = file_length.checked_sub(length).ok_or_else(|| self.truncated())?;
                self.get(Span::Range { position, length }, check)
            }
            reply => Ok(reply),
        }
    }

    /// The object appears whole or not at all.
    pub fn put(&self, bytes: Vec<u8>) -> Result<()> {
        let (object, payload) = (self.object()?, PutPayload::from(bytes));
        self.for_writing(async |store: Store| store.put(&object, payload.clone()).await.map(drop))
    }

    /// The keys of all objects below this folder, relative to it.
    pub fn list(&self) -> Result<Vec<String>> {
        let folder = self.object()?;
        let start = format!("{folder}/");
        self.for_writing(async |store: Store| {
            let key = |facts: object_store::ObjectMeta| {
                std::future::ready(Ok(facts
                    .location
                    .as_ref()
                    .strip_prefix(&start)
                    .map(String::from)))
            };
            store.list(Some(&folder)).try_filter_map(key).try_collect().await
        })
    }

    /// Deletes objects below this folder.
    pub fn delete<'a>(&self, keys: impl Iterator<Item = &'a String>) -> Result<()> {
        let objects: Vec<_> = keys.map(|key| self.join(key).object()).collect::<Result<_>>()?;
        self.for_writing(async |store: Store| {
            let all = stream::iter(objects.clone()).map(Ok).boxed();
            store.delete_stream(all).try_for_each(async |_| Ok(())).await
        })
    }

    fn for_writing<T>(&self, request: impl AsyncFn(Store) -> object_store::Result<T>) -> Result<T> {
        let run = Cancel::of_this_thread();
        let outcome = Connection::to(&self.server)?.run(0, &|| run.check(), request)?;
        outcome.map_err(|failure| Error::write(self.as_path(), self.explain(&failure)))
    }

    fn truncated(&self) -> Error {
        damaged(self.as_path(), "it is truncated")
    }

    fn explain(&self, failure: &Failure) -> String {
        let attempt = &failure.attempt;
        let what = match (&attempt.fault, attempt.status) {
            (Some(fault), _) => fault.clone(),
            (_, Some(status)) if !status.is_success() => format!("the server answered {status}"),
            (_, Some(_)) => "the server's answer is invalid".into(),
            _ => "no credentials could be had".into(),
        };
        if failure.is_denial() {
            format!("{what}. {}", self.server.remedy_for_denial())
        } else if what.to_lowercase().contains("certificate") {
            format!("{what}. If the server has a private certificate, name it in SSL_CERT_FILE.")
        } else if attempt.count > 1 {
            format!(
                "{what}, in the last of {} attempts. Check the network, or try later. {TIMEOUT_VARIABLE} sets how long to wait.",
                attempt.count
            )
        } else {
            format!("{what}. Check the address and the network.")
        }
    }
}
