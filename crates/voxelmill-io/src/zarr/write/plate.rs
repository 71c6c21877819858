//! The plate that an output is a field of, where its path is `PLATE.zarr/ROW/COLUMN/FIELD`.

use std::collections::BTreeSet;
use std::path::{self, Path, PathBuf};

use serde_json::{Value, json};
use voxelmill_core::{Error, Result};

use super::parent::put_document;
use crate::zarr::node::{Node, is_node};
use crate::{Publisher, remote};

pub fn is_field_of_plate(path: &Path) -> bool {
    split(path).is_some()
}

/// The plate, and the row, column and field.
fn split(path: &Path) -> Option<(PathBuf, [String; 3])> {
    let path = path::absolute(path).ok().filter(|_| !remote::is_url(path))?;
    let mut above = path.ancestors();
    let mut name = |is_allowed: fn(&u8) -> bool| {
        let name = above.next()?.file_name()?.to_str()?;
        name.bytes().all(|byte| is_allowed(&byte)).then(|| name.to_owned())
    };
    let (field, column) = (name(u8::is_ascii_digit)?, name(u8::is_ascii_digit)?);
    let row = name(u8::is_ascii_alphabetic)?;
    let plate = above
        .next()
        .filter(|plate| plate.extension().is_some_and(|end| end.eq_ignore_ascii_case("zarr")))?;
    Some((plate.into(), [row, column, field]))
}

pub struct Field {
    plate: PathBuf,
    names: [String; 3],
    /// That of the plate, if it has a field already.
    pub version: Option<&'static str>,
    publisher: Publisher,
}

impl Field {
    pub fn of(path: &Path, publisher: &Publisher) -> Result<Option<Self>> {
        let Some((plate, names)) = split(path) else { return Ok(None) };
        if is_node(&plate) && !Node::local(&plate)?.ome()["plate"].is_object() {
            return Err(Error::input(format!(
                "Cannot save {} as a field: {} is a store, and no plate. Choose another name.",
                path.display(),
                plate.display()
            )));
        }
        let version =
            is_node(&plate).then(|| if plate.join("zarr.json").exists() { "0.5" } else { "0.4" });
        Ok(Some(Self { plate, names, version, publisher: publisher.clone() }))
    }

    /// Adds the finished field to its well, and the well to the plate.
    pub fn register(&self, is_zarr3: bool) -> Result<()> {
        let [row, column, field] = &self.names;
        let well = format!("{row}/{column}");
        // Other runs may be adding theirs.
        let _turn = self.publisher.lock_folder(&self.plate);
        self.update(&well, Some("well"), is_zarr3, |well| add(&mut well["images"], field))?;
        self.update(row, None, is_zarr3, |_| !is_node(&self.plate.join(row)))?;
        self.update("", Some("plate"), is_zarr3, |plate| {
            let is_new = add(&mut plate["wells"], &well);
            index_wells(plate);
            is_new
        })
    }

    /// Lets `change` edit a group's entry `key`, and stores the group if it says so.
    fn update(
        &self,
        group: &str,
        key: Option<&str>,
        is_zarr3: bool,
        change: impl FnOnce(&mut Value) -> bool,
    ) -> Result<()> {
        let folder = self.plate.join(group);
        let stored = is_node(&folder).then(|| Node::local(&folder)).transpose()?;
        let mut attributes = stored.map(|node| node.attributes).unwrap_or_default();
        let mut unused = Value::Null;
        let mut entry = &mut unused;
        as_object(&mut attributes);
        if let Some(key) = key {
            let ome = if is_zarr3 { as_object(&mut attributes["ome"]) } else { &mut attributes };
            let versioned = if is_zarr3 { &mut *ome } else { as_object(&mut ome[key]) };
            versioned["version"] = if is_zarr3 { "0.5" } else { "0.4" }.into();
            entry = as_object(&mut ome[key]);
        }
        if !change(entry) {
            return Ok(());
        }
        let put =
            |name, document: &Value| put_document(&self.publisher, &folder.join(name), document);
        if is_zarr3 {
            put(
                "zarr.json",
                &json!({ "zarr_format": 3, "node_type": "group", "attributes": attributes }),
            )
        } else {
            put(".zattrs", &attributes).and_then(|()| put(".zgroup", &json!({ "zarr_format": 2 })))
        }
    }
}

fn as_object(value: &mut Value) -> &mut Value {
    if !value.is_object() {
        *value = json!({});
    }
    value
}

/// Shorter names first, so that 2 comes before 10 and Z before AA.
fn order(path: &str) -> Vec<(usize, String)> {
    path.split('/').map(|name| (name.len(), name.into())).collect()
}

fn path_of(entry: &Value) -> &str {
    entry["path"].as_str().unwrap_or_default()
}

/// Says whether `path` is new to the list.
fn add(list: &mut Value, path: &str) -> bool {
    let mut entries = list.as_array().cloned().unwrap_or_default();
    let is_new = entries.iter().all(|entry| path_of(entry) != path);
    entries.retain(Value::is_object);
    entries.extend(is_new.then(|| json!({ "path": path })));
    entries.sort_by_cached_key(|entry| order(path_of(entry)));
    *list = entries.into();
    is_new
}

/// Lists the rows and columns of the wells, beside any that the plate has, and points to them.
fn index_wells(plate: &mut Value) {
    for (part, list, index) in [(0, "rows", "rowIndex"), (1, "columns", "columnIndex")] {
        let name_of = |well: &Value| order(path_of(well)).get(part).cloned().unwrap_or_default();
        let listed = plate[list].as_array().into_iter().flatten();
        let listed = listed.filter_map(|entry| order(entry["name"].as_str()?).pop());
        let wells = plate["wells"].as_array().into_iter().flatten();
        let names: BTreeSet<_> = wells.map(name_of).chain(listed).collect();
        for well in plate["wells"].as_array_mut().into_iter().flatten() {
            well[index] = names.range(..name_of(well)).count().into();
        }
        plate[list] = names.into_iter().map(|(_, name)| json!({ "name": name })).collect();
    }
}
