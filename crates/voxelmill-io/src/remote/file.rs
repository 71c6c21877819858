//! One file on a server, read by ranges.

use std::path::Path;
use std::sync::Arc;

use voxelmill_core::{Cancel, Error, Result};

use super::{Address, Reply, Span};
use crate::recent::OpenCache;

/// Smaller reads go through a cache of blocks, since a header is read in many small pieces.
const BLOCK: usize = 32 << 10;

pub struct RemoteFile {
    address: Address,
    pub length: usize,
    pub revision: String,
    blocks: Box<OpenCache<Vec<u8>, 64>>,
}

impl RemoteFile {
    pub fn open(url: &Path) -> Result<Self> {
        let address = Address::parse(url)?;
        let (bytes, revision, length) = fetch(&address, Span::First { length: BLOCK })?;
        let file = Self { address, length, revision, blocks: Box::new(OpenCache::new()) };
        if bytes.len() == BLOCK.min(length) {
            file.blocks.get_or(0, || Ok::<_, Error>(Arc::new(bytes)))?;
        }
        Ok(file)
    }

    /// The bytes must lie within the file.
    pub fn read_at(&self, mut position: usize, mut into: &mut [u8]) -> Result<()> {
        if into.len() >= BLOCK {
            into.copy_from_slice(&self.range(position, into.len())?);
            return Ok(());
        }
        while !into.is_empty() {
            let start = position - position % BLOCK;
            let load = || self.range(start, BLOCK.min(self.length - start)).map(Arc::new);
            let block = self.blocks.get_or(position / BLOCK, load)?;
            let (part, rest) = into.split_at_mut(into.len().min(start + BLOCK - position));
            part.copy_from_slice(&block[position - start..][..part.len()]);
            (position, into) = (position + part.len(), rest);
        }
        Ok(())
    }

    fn range(&self, position: usize, length: usize) -> Result<Vec<u8>> {
        let (bytes, revision, total) = fetch(&self.address, Span::Range { position, length })?;
        if (&revision, total) != (&self.revision, self.length) {
            let reason = "it has changed since this image was opened. Open it again.";
            return Err(Error::read(self.address.as_path(), reason));
        }
        Ok(bytes)
    }
}

fn fetch(address: &Address, span: Span) -> Result<(Vec<u8>, String, usize)> {
    let run = Cancel::of_this_thread();
    match address.get(span, &|| run.check())? {
        Reply::Found { bytes, revision, file_length } => Ok((bytes, revision, file_length)),
        Reply::Denied(error) => Err(error),
        Reply::Absent => {
            Err(Error::read(address.as_path(), "the server has no such file. Check the address."))
        }
    }
}
