//! A kernel file specialised by compile-time constants.

use std::fmt::{Display, Write};

use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed, xxh3_128_with_seed};

const PRELUDE: &str = include_str!("prelude.cl");

/// One entry point of some `.cl` files, with the constants that specialise them.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub(crate) entry: &'static str,
    pub(crate) group_size: usize,
    files: &'static [&'static str],
    defines: String,
}

impl Kernel {
    /// `files` are source texts, joined in order. They see `group_size` as `GROUP`.
    pub fn new(entry: &'static str, files: &'static [&'static str], group_size: usize) -> Self {
        Self { entry, group_size, files, defines: String::with_capacity(256) }
            .define("GROUP", group_size)
    }

    pub fn define(mut self, name: &str, value: impl Display) -> Self {
        let _ = writeln!(self.defines, "#define {name} {value}");
        self
    }

    /// Defines `name` as a comma-separated list, for use as an array's initialiser.
    pub fn table<T: Display>(self, name: &str, values: impl IntoIterator<Item = T>) -> Self {
        let values: Vec<String> = values.into_iter().map(|value| value.to_string()).collect();
        self.define(name, values.join(","))
    }

    /// The number of groups that gives each of `items` a thread.
    pub fn groups_for(&self, items: usize) -> usize {
        items.div_ceil(self.group_size)
    }

    fn parts(&self) -> impl Iterator<Item = &str> {
        [self.defines.as_str(), PRELUDE].into_iter().chain(self.files.iter().copied())
    }

    pub(crate) fn source(&self) -> String {
        self.parts().collect()
    }

    /// Tells sources apart within this process, without reading the files.
    pub(crate) fn id(&self) -> u128 {
        let place = |file: &&str| [file.as_ptr().addr(), file.len()];
        let hash_of = |seed, file| xxh3_64_with_seed(bytemuck::bytes_of(&place(file)), seed);
        xxh3_128_with_seed(self.defines.as_bytes(), self.files.iter().fold(0, hash_of))
    }

    pub(crate) fn source_hash(&self) -> u128 {
        let mut hasher = Xxh3::new();
        self.parts().for_each(|part| hasher.update(part.as_bytes()));
        hasher.digest128()
    }
}
