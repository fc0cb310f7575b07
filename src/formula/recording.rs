//! Records the steps that a closure takes with its terms.

use alloc::{collections::BTreeMap, format, vec::Vec};

use spin::mutex::SpinMutex;

use super::{Op, Steps, Term};
use crate::error::Cause;
use crate::limits::MAX_FORMULA_STEPS;

/// The formulas whose closures are running. A term is `Copy`, so it cannot own its formula.
struct Recordings {
    begun: u64,
    open: BTreeMap<u64, Steps>,
}

static RECORDINGS: SpinMutex<Recordings> =
    SpinMutex::new(Recordings { begun: 0, open: BTreeMap::new() });

/// Ends a recording, also if its closure panics.
struct Recording(u64);

impl Drop for Recording {
    fn drop(&mut self) {
        RECORDINGS.lock().open.remove(&self.0);
    }
}

/// Runs the closure once, and gives its checked steps.
pub(crate) fn record<const N: usize, const M: usize>(
    formula: impl FnOnce([Term; N]) -> [Term; M],
) -> Result<Steps, Cause> {
    let recording = {
        let recordings = &mut *RECORDINGS.lock();
        recordings.begun += 1;
        recordings.open.insert(recordings.begun, Steps { inputs: N, ..Steps::default() });
        Recording(recordings.begun)
    };
    let outputs = formula(core::array::from_fn(|value| Term { formula: recording.0, value }));
    let mut steps = RECORDINGS.lock().open.remove(&recording.0).expect("the recording is open");
    if steps.list.len() > MAX_FORMULA_STEPS {
        let problem = format!("it has more steps than the limit of {MAX_FORMULA_STEPS}");
        return Err(Cause::Formula { problem });
    }
    if let Some(output) = outputs.iter().position(|term| term.formula != recording.0) {
        return Err(Cause::ForeignTerm { output });
    }
    steps.outputs = outputs.map(|term| term.value).into();
    steps.check().map(|()| steps)
}

impl Term {
    /// The result of combining terms of different formulas, or of a finished one. Real formulas
    /// count from 1.
    const FOREIGN: Self = Self { formula: 0, value: 0 };

    /// A step in this term's formula. One step past the limit is enough to refuse it.
    pub(super) fn step(self, op: Op, of: &[usize]) -> Self {
        match RECORDINGS.lock().open.get_mut(&self.formula) {
            Some(steps) if steps.list.len() > MAX_FORMULA_STEPS => self,
            Some(steps) => Self { value: steps.push(op, of), ..self },
            None => Self::FOREIGN,
        }
    }

    /// A step that reads this term and then the `others`.
    pub(super) fn with(self, op: Op, others: &[Self]) -> Self {
        let of: Vec<usize> = [self].iter().chain(others).map(|term| term.value).collect();
        match others.iter().all(|other| other.formula == self.formula) {
            true => self.step(op, &of),
            false => Self::FOREIGN,
        }
    }
}
