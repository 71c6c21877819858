//! Where the tables of an analysis go: files, and standard output for the main one.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Arg, ArgMatches};
use serde_json::{Map, Value};
use voxelmill::internal::{
    SmallFile, TableFormat, TableWriter, add_unit, check_apart, without_folders, write_csv,
};
use voxelmill_core::{Error, Result, Tables};
use voxelmill_engine::Report;
use voxelmill_ops::declare::AnalysisDeclaration;

use super::console::Console;
use super::flags;

/// The flag of each table, with its help. The main one is `--table`, unless it is a transform.
fn names(analysis: &AnalysisDeclaration) -> impl Iterator<Item = (&'static str, &'static str)> {
    let tables = analysis.tables.iter().enumerate();
    tables.map(|(place, &(name, help))| {
        (if place == 0 && name != "transform" { "table" } else { name }, help)
    })
}

pub fn output_flag(name: &'static str, kind: &'static str, help: &str) -> Arg {
    let path = Arg::new(name).long(name.replace('_', "-")).value_parser(flags::path_parser());
    path.value_name(kind).help(help.to_owned()).help_heading("Output")
}

pub fn flags(analysis: &AnalysisDeclaration) -> impl Iterator<Item = Arg> {
    names(analysis).map(|(name, help)| {
        let shown = if name == "table" { " [default: standard output]" } else { "" };
        let is_transform = name == "transform";
        output_flag(
            name,
            if is_transform { "TFM" } else { "CSV|PARQUET" },
            &format!("{help}{shown}"),
        )
        .required(is_transform)
    })
}

pub struct TableFiles {
    files: Vec<Option<TableWriter>>,
    unit: Option<&'static str>,
    is_json: bool,
    is_first: bool,
}

impl TableFiles {
    /// Fails if a table would replace one of `inputs`, another table or one of the `other_outputs`.
    pub fn create(
        analysis: &AnalysisDeclaration,
        args: &Map<String, Value>,
        matches: &ArgMatches,
        inputs: &[PathBuf],
        other_outputs: &[&PathBuf],
    ) -> Result<Self> {
        let paths: Vec<_> =
            names(analysis).map(|(name, _)| matches.get_one::<PathBuf>(name)).collect();
        // A table may lie in the folder that is being read.
        check_apart(paths.iter().flatten().chain(other_outputs).copied(), &[])?;
        let create = |path: &PathBuf, name| {
            let format = TableFormat::of(path, name)?;
            let file = SmallFile::create(path, flags::is_set(matches, "overwrite"), inputs)?;
            Ok(TableWriter::new(file, format))
        };
        let files = paths
            .iter()
            .zip(analysis.tables)
            .map(|(path, (name, _))| path.map(|path| create(path, name)).transpose());
        let files = files.collect::<Result<_>>()?;
        Ok(Self {
            files,
            unit: analysis.length_unit(args),
            is_json: flags::is_set(matches, "json"),
            is_first: true,
        })
    }

    /// Adds the rows of one scene, with its name if there are several.
    pub fn append(
        &mut self,
        mut tables: Tables,
        scene: Option<&String>,
        report: &Report,
        console: &Console<'_>,
    ) -> Result<()> {
        let is_first = std::mem::take(&mut self.is_first);
        for ((_, table), file) in tables.iter_mut().zip(&mut self.files) {
            add_unit(table, self.unit);
            if let Some(scene) = scene {
                table.insert(0, "scene", vec![without_folders(scene).to_owned(); table.rows()]);
            }
            file.iter_mut().try_for_each(|file| file.append(table))?;
        }
        let main = &tables[0].1;
        if self.files[0].is_some() {
            console.result(report, "")
        } else if self.is_json {
            console.result(&main.columns().collect::<BTreeMap<_, _>>(), "")
        } else {
            let mut text = Vec::new();
            write_csv(main, is_first, &mut text).map_err(Error::internal)?;
            console.result(&(), &String::from_utf8_lossy(&text))
        }
    }

    pub fn finish(self) -> Result<()> {
        Error::gather(self.files.into_iter().flatten().map(TableWriter::finish))
    }
}
