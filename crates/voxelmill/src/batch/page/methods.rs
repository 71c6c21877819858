//! What a batch did, in words for a paper.

use serde_json::{Map, Value};
use voxelmill_engine::Image;
use voxelmill_ops::recipe::Recorded;

/// An operation, a word in its options that must be there too, and where its method is from.
const SOURCES: &[(&str, &str, &str)] = &[
    ("deconvolve", "", "Richardson, Journal of the Optical Society of America 62, 55 (1972)"),
    ("deconvolve", "", "Lucy, Astronomical Journal 79, 745 (1974)"),
    ("deconvolve", "biggs", "Biggs and Andrews, Applied Optics 36, 1766 (1997)"),
    ("deconvolve", "wiener_butterworth", "Guo et al., Nature Biotechnology 38, 1337 (2020)"),
    ("deconvolve", "omw", "Ruan et al., Nature Methods 21, 2342 (2024)"),
    ("esrrf", "", "Laine et al., Nature Methods 20, 1949 (2023)"),
    ("error_map", "", "Culley et al., Nature Methods 15, 263 (2018)"),
    ("frc", "", "Nieuwenhuizen et al., Nature Methods 10, 557 (2013)"),
    ("decorrelation", "", "Descloux, Grußmayer and Radenovic, Nature Methods 16, 918 (2019)"),
    ("estimate_drift", "", "Wang et al., Optics Express 22, 15982 (2014)"),
    ("correct_drift", "", "Wang et al., Optics Express 22, 15982 (2014)"),
    ("threshold", "otsu", OTSU),
    ("threshold_otsu", "", OTSU),
    ("voronoi_otsu", "", OTSU),
    ("voronoi_otsu", "", "Haase et al., Nature Methods 17, 5 (2020)"),
    ("flows_to_labels", "", "Stringer et al., Nature Methods 18, 100 (2021)"),
    ("rays_to_labels", "", "Schmidt et al., MICCAI, 265 (2018)"),
    ("rays_to_labels", "", "Weigert et al., WACV (2020)"),
];
const OTSU: &str = "Otsu, IEEE Transactions on Systems, Man, and Cybernetics 9, 62 (1979)";
/// A longer value, such as a table, is cut.
const MAX_VALUE: usize = 80;

/// The calls made for one input: the first that made any.
#[derive(Default)]
pub struct Methods {
    input: Option<String>,
    /// Each operation, and its options in words.
    calls: Vec<(String, String)>,
}

impl Methods {
    /// Notes the calls behind `images`, and then the analysis of them, if there is one.
    pub fn note(
        &mut self,
        input: &str,
        images: &[Image],
        analysis: Option<(&str, &Map<String, Value>)>,
    ) {
        if self.input.get_or_insert_with(|| input.into()) != input {
            return;
        }
        for outline in images.iter().filter_map(|image| image.outline().ok()) {
            let document: Value = serde_json::from_str(&outline).unwrap_or_default();
            for step in document["steps"].as_array().into_iter().flatten() {
                if let Some((name, args)) = step["operation"].as_str().zip(step["args"].as_object())
                {
                    self.add(name, args);
                }
            }
        }
        if let Some((name, args)) = analysis {
            self.add(name, args);
        }
    }

    fn add(&mut self, name: &str, args: &Map<String, Value>) {
        let option = |(key, value): (&String, &Value)| {
            let mut text =
                value.as_str().map_or_else(|| value.to_string().replace('"', ""), String::from);
            if text.len() > MAX_VALUE {
                text.replace_range(text.floor_char_boundary(MAX_VALUE).., "…");
            }
            format!("{key} = {text}")
        };
        let options: Vec<_> = args.iter().filter(|each| !each.1.is_null()).map(option).collect();
        let call = (name.into(), options.join(", "));
        if name != "open" && !self.calls.contains(&call) {
            self.calls.push(call);
        }
    }

    /// The paragraph, and what it should cite.
    pub fn described(&self) -> (String, Vec<&'static str>) {
        let mut references = Vec::new();
        let mut steps = Vec::new();
        for (name, options) in &self.calls {
            for &(operation, word, source) in SOURCES {
                if name.starts_with(operation)
                    && options.contains(word)
                    && !references.contains(&source)
                {
                    references.push(source);
                }
            }
            steps.push(if options.is_empty() {
                name.clone()
            } else {
                format!("{name} ({options})")
            });
        }
        let mut paragraph =
            format!("Images were processed with voxelmill {}", env!("CARGO_PKG_VERSION"));
        if let Some(input) = self.input.as_ref().filter(|_| !steps.is_empty()) {
            let steps = steps.join("; ");
            paragraph =
                format!("{paragraph}, in these steps: {steps}. The values are those for {input}");
        }
        (paragraph + ".", references)
    }
}
