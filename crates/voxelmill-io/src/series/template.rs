//! A path such as `plate/{well}_s{field}_w{c}.tif`, which says what the names of files count.

use std::path::Path;

use regex_lite::{Regex, escape};
use voxelmill_core::{Error, Result};

use super::coordinates::{Coordinates, Index, Role};
use crate::expand_pattern;

const NUMBER: &str = r"(-?\d+(?:\.\d+)?)";
const NAME: &str = r"([^/]+?)";
const PLACEHOLDERS: [(&str, Role, &str); 8] = [
    ("{t}", Role::Time, NUMBER),
    ("{c}", Role::Channel, NAME),
    ("{z}", Role::Depth, NUMBER),
    ("{well}", Role::Well, r"([A-Za-z]{1,2}\d{1,2})"),
    ("{field}", Role::Field, NAME),
    ("{tile}", Role::Field, NAME),
    ("{position}", Role::Field, NAME),
    ("{scene}", Role::Label, NAME),
];

pub fn is_template(path: &Path) -> bool {
    let has_placeholder = |text: &str| PLACEHOLDERS.iter().any(|(name, ..)| text.contains(name));
    path.to_str().is_some_and(has_placeholder) && path.symlink_metadata().is_err()
}

/// The files that match `template`, which is absolute. At least one.
pub fn list(template: &Path) -> Result<Vec<Coordinates>> {
    let slashed = |path: &Path| path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    let text = slashed(template);
    let (mut expression, mut pattern) = (String::from("(?i)^"), String::new());
    let mut roles = Vec::new();
    let mut rest = &*text;
    while let Some(letter) = rest.chars().next() {
        let found = PLACEHOLDERS.iter().find(|(name, ..)| rest.starts_with(name));
        let (taken, after) =
            rest.split_at(found.map_or(letter.len_utf8(), |(name, ..)| name.len()));
        roles.extend(found.map(|&(_, role, _)| role));
        expression += &match (found, letter) {
            (Some((.., form)), _) => (*form).into(),
            (_, '*') => "[^/]*?".into(),
            (_, '?') => "[^/]".into(),
            _ => escape(taken),
        };
        match found {
            None if letter != '*' => pattern += taken,
            _ if !pattern.ends_with('*') => pattern.push('*'),
            _ => {}
        }
        rest = after;
    }
    let expression =
        Regex::new(&(expression + "$")).map_err(|_| Error::input("The template is too long."))?;
    let paths = expand_pattern(Path::new(&pattern)).unwrap_or_default();
    let names: Vec<_> = paths.iter().map(|path| slashed(path)).collect();
    let (mut files, matches): (Vec<_>, Vec<_>) = (paths.into_iter().zip(&names))
        .filter_map(|(path, name)| {
            Some((Coordinates::new(path), (name, expression.captures(name)?)))
        })
        .unzip();
    for (group, &role) in (1..).zip(&roles) {
        let parts = matches.iter().filter_map(|(name, found)| Some((name, found.get(group)?)));
        // A dash that every name has is a separator, unless it follows one.
        let is_separated = parts.clone().all(|(name, part)| {
            part.as_str().starts_with('-') && !name[..part.start()].ends_with(['_', '=', '/'])
        });
        for (file, (_, part)) in files.iter_mut().zip(parts) {
            file.add(role, Index::of(&part.as_str()[is_separated.into()..]));
        }
    }
    if files.is_empty() {
        return Err(Error::read(
            template,
            "no file matches this template. {t} and {z} stand for numbers, and {well} for one such as B07.",
        ));
    }
    Ok(files)
}
