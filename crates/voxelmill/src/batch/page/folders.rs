//! Keeping folders out of the page, which gets passed on. Their names may be those of people.

use std::collections::BTreeSet;
use std::path::{Path, is_separator};

use crate::batch::Summary;

/// Each with its last separator.
pub struct Folders(BTreeSet<String>);

impl Folders {
    pub fn of(summary: &Summary, out: &Path) -> Self {
        // A scene's name may follow the path, and have separators of its own.
        let of_inputs = (summary.inputs.iter())
            .filter_map(|input| Path::new(&input.name).ancestors().skip(1).find(|up| up.is_dir()));
        let typed: BTreeSet<_> =
            of_inputs.chain([out]).filter(|path| path.file_name().is_some()).collect();
        let both =
            typed.into_iter().flat_map(|path| [Some(path.to_owned()), path.canonicalize().ok()]);
        Self(both.flatten().map(|path| path.join("").display().to_string()).collect())
    }

    /// Also shortens any other absolute path to its last part.
    pub fn cut_from(&self, text: &str) -> String {
        let mut longest_first: Vec<_> =
            self.0.iter().filter(|folder| text.contains(*folder)).collect();
        longest_first.sort_by_key(|folder| std::cmp::Reverse(folder.len()));
        let text = longest_first
            .into_iter()
            .fold(text.to_owned(), |text, folder| text.replace(folder, ""));
        let words = text.split(' ').map(|word| {
            let is_path = word.len() > 1 && Path::new(word).has_root() || word.contains("://");
            word.rsplit(is_separator).next().filter(|_| is_path).unwrap_or(word)
        });
        words.collect::<Vec<_>>().join(" ")
    }
}
