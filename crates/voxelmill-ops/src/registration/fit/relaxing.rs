//! Choosing a deformation's stiffness. One that is too stiff for the specimen settles in a wrong
//! place, so the fit is repeated with softer ones where it shows signs of that.

/// The stiffnesses that are tried.
const STIFFNESSES: [f64; 3] = [1.0, 1.0 / 16.0, 1.0 / 256.0];
/// With more than this share of the structure unmatched, a softer deformation is tried.
const SUSPECT: f64 = 0.02;
/// The same for a stiffness that is given, which may be meant to smooth over some bends.
const TOO_STIFF: f64 = 0.1;
/// A softer one helps if it leaves less than this share of the misfit. Fitting noise gains less.
const HELPS: f64 = 0.8;
/// It also gains by bending to where the specimen has changed. So while it is suspect, it must
/// leave less than this share.
const MENDS: f64 = 0.5;
/// The share of the structure that may have changed. A softened deformation must match it all,
/// since there a change cannot be told from a bend that it has missed.
const CHANGED: f64 = 1.0 / 3.0;

/// How badly the cells with structure match.
#[derive(Clone, Copy)]
pub struct Mismatch {
    /// The share of their variance that the other image does not explain.
    pub misfit: f64,
    /// The share of them that show something else in the other image, if that can be told.
    pub unmatched: Option<f64>,
}

/// The search for a stiffness. `T` is where an attempt ended.
#[derive(Clone)]
pub struct Relaxing<T> {
    /// Of the attempt that is running, or that was chosen.
    pub stiffness: f64,
    pub is_chosen: bool,
    given: Option<f64>,
    best: Option<Attempt<T>>,
    is_softened: bool,
}

#[derive(Clone)]
struct Attempt<T> {
    stiffness: f64,
    misfit: f64,
    result: T,
}

impl<T> Relaxing<T> {
    pub fn new(given: Option<f64>) -> Self {
        Self {
            stiffness: given.unwrap_or(STIFFNESSES[0]),
            is_chosen: false,
            given,
            best: None,
            is_softened: false,
        }
    }

    /// Ends an attempt. Gives the best result, or none if another attempt is due.
    /// An attempt `is_strained` if it bends more than its stiffness expects.
    pub fn judge(&mut self, result: T, mismatch: Mismatch, is_strained: bool) -> Option<T> {
        let Mismatch { misfit, unmatched } = mismatch;
        let is_suspect = unmatched.is_some_and(|share| share > SUSPECT);
        let is_first = self.best.is_none();
        let left = self.best.as_ref().map_or(0.0, |best| misfit / best.misfit);
        let is_better = left < if is_suspect { MENDS } else { HELPS };
        if is_better {
            self.best = Some(Attempt { stiffness: self.stiffness, misfit, result });
        }
        self.is_softened |= !is_first && is_better;
        let goes_on = if is_first && self.given.is_some() {
            unmatched.is_some_and(|share| share > TOO_STIFF)
        } else {
            is_suspect || is_strained || unmatched.is_none() && is_better
        };
        let softer = STIFFNESSES.into_iter().find(|&softer| softer < self.stiffness);
        if let Some(softer) = softer.filter(|_| goes_on) {
            self.stiffness = softer;
            return None;
        }
        let best = self.best.take()?;
        self.stiffness = best.stiffness;
        self.is_chosen = true;
        Some(best.result)
    }

    /// Why the chosen deformation is wrong, and what to do. It leaves these shares of the structure
    /// unmatched at the last two levels. Noise alone can leave much at the finest, but not at both.
    pub fn complaint(&self, [coarser, finest]: [f64; 2]) -> Option<String> {
        let most = if self.is_softened { SUSPECT } else { CHANGED };
        if finest > most && (self.is_softened || coarser > SUSPECT) {
            return Some(format!(
                "the deformation leaves {:.0}% of their structure unmatched. The specimen bends too sharply for it, or has changed. Crop both to a part that is alike, or use the affine model",
                100.0 * finest
            ));
        }
        let given = self.given.filter(|_| self.is_softened)?;
        Some(format!(
            "the specimen bends too sharply for a stiffness of {given}. Leave the stiffness out, or give {}",
            self.stiffness
        ))
    }
}
