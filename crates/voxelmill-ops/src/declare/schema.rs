//! A signature as JSON, for the generator of the bindings and for napari's forms.

use serde_json::{Value as Json, json};

use super::{Fallback, Param, Signature};

impl Signature {
    pub fn schema(&self) -> Json {
        json!({
            "name": self.name,
            "rust_type": self.rust_type,
            "doc": self.doc,
            "summary": self.summary,
            "input": (self.inputs > 0).then_some(self.input),
            "array_axes": self.array_axes,
            "params": self.params.iter().map(Param::schema).collect::<Vec<_>>(),
            "properties": self.properties,
            "tables": self.tables.iter().map(|(name, _)| name).collect::<Vec<_>>(),
            "menus": self.menus,
            "title": self.title,
        })
    }
}

impl Param {
    fn schema(&self) -> Json {
        let (need, default) = match self.fallback {
            Fallback::Required => ("required", Json::Null),
            Fallback::UsuallyRequired => ("usual", Json::Null),
            Fallback::Absent => ("optional", Json::Null),
            Fallback::Default(default) => ("optional", default()),
        };
        let kind = json!(self.kind);
        json!({
            "name": self.name,
            "doc": self.doc,
            "help": self.help,
            "kind": kind["kind"],
            "choices": kind["choices"],
            "rust_type": self.rust_type,
            "need": need,
            "default": default,
            "role": self.role,
            "min": self.min.or(self.above),
            "max": self.max,
            "positional": self.positional,
            "argument": self.argument,
            "finest_pixels": self.finest_pixels,
            "label": self.label,
            "start": self.start.map(|start| start()),
            "suggestions": self.suggestions,
            "advanced": self.advanced,
            "not_in_forms": self.not_in_forms,
            "may_be_auto": self.may_be_auto,
        })
    }
}
