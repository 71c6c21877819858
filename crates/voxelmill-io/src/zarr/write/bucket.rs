//! An output in a bucket. Nothing can be renamed there, so shards go straight to their place, and
//! the metadata that makes them an image comes last.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::OnceLock;

use voxelmill_core::{Error, ErrorKind, Result};

use super::contents;
use super::destination::Destination;
use super::partial::{self, Folder};
use super::state::{self, State};
use crate::remote::{self, Address};
use crate::zarr::node::MARKERS;

pub struct Bucket {
    pub address: Address,
    /// Set once the run has begun: its state as it is stored, and the objects that it keeps.
    begun: OnceLock<(Vec<u8>, HashSet<String>)>,
}

impl Bucket {
    pub fn new(address: Address) -> Result<Self> {
        if !address.is_bucket() {
            return Err(Error::input(format!(
                "Cannot write to {}: voxelmill only reads from web servers. Give the bucket as s3://, gs:// or az://, or save to a disk.",
                address.as_path().display()
            )));
        }
        Ok(Self { address, begun: OnceLock::new() })
    }

    pub fn refuse_inputs(&self, inputs: &[PathBuf]) -> Result<()> {
        for input in inputs.iter().filter(|input| remote::is_url(input)) {
            let read = Address::parse(input)?;
            if self.address.may_contain(&read) || read.may_contain(&self.address) {
                return Err(Error::input(format!(
                    "The output {} is, contains or lies in the input {}, which is still being read. Choose another name.",
                    self.address.as_path().display(),
                    input.display()
                )));
            }
        }
        Ok(())
    }

    /// Whether there is a store to replace. Fails if something else is in the way.
    pub fn has_store(&self, overwrite: bool) -> Result<bool> {
        let keys = self.address.list()?;
        let has = |name: &str| keys.iter().any(|key| key == name);
        let is_store = MARKERS.into_iter().any(has);
        let other = if is_store || has(state::FILE) {
            keys.iter().find(|key| !contents::is_part_of_image(key))
        } else {
            keys.first()
        };
        match other.filter(|_| overwrite || !is_store) {
            None => Ok(is_store),
            Some(key) => Err(Error::new(
                ErrorKind::Exists,
                format!(
                    "{} holds more than the one image that would be replaced, such as {key}. Choose another name, or delete that first.",
                    self.address.as_path().display()
                ),
            )),
        }
    }

    /// Whether an earlier run stored `key`.
    pub fn keeps(&self, key: &str) -> bool {
        self.begun.get().is_some_and(|(_, kept)| kept.contains(key))
    }

    /// A bucket has no locks, so each write first looks whether another run has taken over.
    pub fn put(&self, destination: &Destination, key: &str, bytes: Vec<u8>) -> Result<()> {
        if self.begun.get().map(|(state, _)| state) != Some(&destination.read_state()?) {
            return Err(partial::busy(destination));
        }
        self.address.join(key).put(bytes)
    }

    /// Removes what only the unfinished output needed.
    pub fn tidy(&self) -> Result<()> {
        let keys = self.address.list()?;
        self.address.delete(keys.iter().filter(|key| key.starts_with(partial::RANGES)))?;
        self.address.delete(keys.iter().filter(|key| *key == state::FILE))
    }
}

pub struct Upload {
    bucket: std::sync::Arc<Bucket>,
    is_resumed: bool,
}

impl Upload {
    pub fn open(
        bucket: &std::sync::Arc<Bucket>,
        destination: &Destination,
        state: &State,
    ) -> Result<Self> {
        let address = &bucket.address;
        let mut text = destination.read_state()?;
        let is_resumed = destination.continues(&text, state)?;
        let mut keys = address.list()?;
        if !is_resumed {
            // An empty state marks the objects as ours, and is never resumed.
            address.join(state::FILE).put(Vec::new())?;
            keys.retain(|key| key != state::FILE);
            let is_marker = |key: &&String| MARKERS.contains(&key.as_str());
            address.delete(keys.iter().filter(is_marker))?;
            address.delete(keys.iter().filter(|key| !is_marker(key)))?;
            keys.clear();
            text = serde_json::to_vec(state).map_err(Error::internal)?;
            address.join(state::FILE).put(text.clone())?;
        }
        bucket.begun.get_or_init(|| (text, keys.into_iter().collect()));
        Ok(Self { bucket: bucket.clone(), is_resumed })
    }
}

impl Folder for Upload {
    fn is_resumed(&self) -> bool {
        self.is_resumed
    }

    fn publish(&self) -> Result<()> {
        self.bucket.tidy()
    }
}
