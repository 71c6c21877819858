//! Queries on whole images that take one or more passes. Each pass may depend on the results of
//! earlier ones.

use std::sync::{Arc, Mutex};

use voxelmill_core::host::lock;
use voxelmill_core::{Axes, Cancel, DType, Error, ErrorKind, ImageInfo, Result};
use voxelmill_engine::contract::Value;
use voxelmill_engine::{Evaluator, Image, Staged, Summary};

use crate::common::sparse::Sparse;

type Next<T> = Arc<dyn Fn(&[Value]) -> Result<Query<T>> + Send + Sync>;
type Then<T, U> = Arc<dyn Fn(T) -> Result<Query<U>> + Send + Sync>;

#[derive(Clone)]
pub enum Query<T> {
    Answered(T),
    /// The summaries of the next pass, and the function that continues from their values.
    NeedsPass(Vec<Summary>, Next<T>),
}

impl<T: Clone + Send + Sync + 'static> Query<T> {
    /// `next` gets the bytes that each of `summaries` gives.
    pub fn ask(
        summaries: Vec<Summary>,
        next: impl Fn(&[&[u8]]) -> Result<Self> + Send + Sync + 'static,
    ) -> Self {
        let next =
            move |values: &[Value]| next(&values.iter().map(bytes_of).collect::<Result<Vec<_>>>()?);
        Self::NeedsPass(summaries, Arc::new(next))
    }

    pub fn then<U: Clone + Send + Sync + 'static>(
        self,
        next: impl Fn(T) -> Result<Query<U>> + Send + Sync + 'static,
    ) -> Result<Query<U>> {
        self.chain(Arc::new(next))
    }

    pub fn map<U: Clone + Send + Sync + 'static>(
        self,
        change: impl Fn(T) -> Result<U> + Send + Sync + 'static,
    ) -> Result<Query<U>> {
        self.then(move |answer| change(answer).map(Query::Answered))
    }

    fn chain<U: Clone + Send + Sync + 'static>(self, then: Then<T, U>) -> Result<Query<U>> {
        match self {
            Self::Answered(answer) => then(answer),
            Self::NeedsPass(summaries, next) => Ok(Query::NeedsPass(
                summaries,
                Arc::new(move |values| next(values)?.chain(Arc::clone(&then))),
            )),
        }
    }

    /// Gives `fallback` if the pixels turn out not to allow an answer.
    pub fn or(self, fallback: T) -> Self {
        let Self::NeedsPass(summaries, next) = self else { return self };
        let next = move |values: &[Value]| match next(values) {
            Err(error) if error.kind() == ErrorKind::Input => Ok(Self::Answered(fallback.clone())),
            found => Ok(found?.or(fallback.clone())),
        };
        Self::NeedsPass(summaries, Arc::new(next))
    }

    fn summaries(&self) -> &[Summary] {
        match self {
            Self::Answered(_) => &[],
            Self::NeedsPass(summaries, _) => summaries,
        }
    }

    /// Combines several queries, so that they share their passes.
    pub fn all(inquiries: Vec<Self>) -> Query<Vec<T>> {
        let answer = |query: &Self| match query {
            Self::Answered(answer) => Some(answer.clone()),
            Self::NeedsPass(..) => None,
        };
        if let Some(answers) = inquiries.iter().map(answer).collect() {
            return Query::Answered(answers);
        }
        let summaries = inquiries.iter().flat_map(Self::summaries).cloned().collect();
        let next = move |mut values: &[Value]| {
            let advance = |query: &Self| {
                let own;
                (own, values) = values.split_at(query.summaries().len());
                match query {
                    Self::Answered(_) => Ok(query.clone()),
                    Self::NeedsPass(_, next) => next(own),
                }
            };
            inquiries.iter().map(advance).collect::<Result<_>>().map(Self::all)
        };
        Query::NeedsPass(summaries, Arc::new(next))
    }

    /// Evaluates the query now. All passes belong to one run, so that the image's own stages are
    /// computed only once.
    pub fn answer(self, evaluator: &mut dyn Evaluator) -> Result<T> {
        let token = Sparse::zeros(ImageInfo::new(Axes::default(), [1; 5], DType::U8));
        let found = Arc::new(Mutex::new(None));
        let inputs: Vec<_> = self.summaries().iter().flat_map(|s| s.inputs.clone()).collect();
        let place = Arc::clone(&found);
        let done = token.clone();
        let noted = self.map(move |answer| {
            *lock(&place) = Some(answer);
            Ok(done.clone())
        })?;
        evaluator.pixels(&noted.into_image(&inputs, token)?)?;
        lock(&found).take().ok_or_else(|| Error::internal("an inquiry was not answered"))
    }
}

impl Query<Image> {
    /// The answer as a lazy image made from `inputs`. `placeholder` is used instead during
    /// planning.
    pub fn into_image(self, inputs: &[Image], placeholder: Image) -> Result<Image> {
        match self {
            Self::Answered(image) => Ok(image),
            Self::NeedsPass(summaries, next) => {
                let info = placeholder.info().clone();
                let asked_of = summaries.iter().flat_map(|summary| &summary.inputs);
                let corrections: Vec<_> = asked_of.flat_map(Image::corrections).collect();
                let staged = Image::staged(Pending { summaries, next, placeholder }, inputs, info)?;
                Ok(corrections.into_iter().fold(staged, Image::corrected))
            }
        }
    }
}

struct Pending {
    summaries: Vec<Summary>,
    next: Next<Image>,
    placeholder: Image,
}

impl Staged for Pending {
    fn prepasses(&self, _: &[Image]) -> Result<Vec<Summary>> {
        Ok(self.summaries.clone())
    }

    fn build(&self, inputs: &[Image], values: Option<Vec<Value>>, _: &Cancel) -> Result<Image> {
        let next = match values.as_deref() {
            Some(values) => (self.next)(values)?,
            // During planning, continue with empty values, so that the plan includes the passes
            // that would follow even if nothing were found.
            None => (self.next)(&vec![Value::Bytes(Vec::new()); self.summaries.len()])
                .ok()
                .filter(|next| matches!(next, Query::NeedsPass(..)))
                .unwrap_or_else(|| Query::Answered(self.placeholder.clone())),
        };
        next.into_image(inputs, self.placeholder.clone())
    }
}

pub fn bytes_of(value: &Value) -> Result<&[u8]> {
    match value {
        Value::Bytes(bytes) => Ok(bytes),
        _ => Err(Error::internal("a summary gave no records")),
    }
}
