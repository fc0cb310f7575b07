//! Element-wise arithmetic as a plain value, which every backend runs and a graph saves.

mod derivative;
#[cfg(feature = "flex")]
mod program;
mod steps;
mod term;

use alloc::{sync::Arc, vec::Vec};

#[cfg(feature = "flex")]
pub(crate) use program::{Instruction, Program};
use spin::mutex::SpinMutex;
pub(crate) use steps::{Op, Step, Steps};
pub(crate) use term::record;
pub use term::{IntoTerm, Term};

/// Some of a formula's inputs or outputs, one bit for each.
pub(crate) type Subset = u64;

/// A formula has a gradient for each choice of inputs and outputs. A model uses one or two.
const MAX_KEPT_GRADIENTS: usize = 16;

/// Checked steps, with what is worked out from them once.
pub(crate) struct Formula {
    steps: Steps,
    reads: Vec<usize>,
    #[cfg(feature = "flex")]
    program: Program,
    gradients: SpinMutex<Vec<([Subset; 2], Arc<Self>)>>,
}

impl PartialEq for Formula {
    fn eq(&self, other: &Self) -> bool {
        self.steps == other.steps
    }
}

impl Eq for Formula {}

impl core::fmt::Debug for Formula {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.steps.fmt(f)
    }
}

impl Formula {
    /// The steps have passed [`Steps::check`], or are derived from such.
    pub fn new(steps: Steps) -> Arc<Self> {
        let steps = steps.without_unused();
        let reads = steps.read_counts();
        Arc::new(Self {
            #[cfg(feature = "flex")]
            program: Program::new(&steps, reads.clone()),
            steps,
            reads,
            gradients: SpinMutex::default(),
        })
    }

    /// A formula of this crate's own.
    pub fn of<const N: usize, const M: usize>(
        formula: impl FnOnce([Term; N]) -> [Term; M],
    ) -> Arc<Self> {
        Self::new(record(formula).expect("the formula is within the limits"))
    }

    pub fn steps(&self) -> &Steps {
        &self.steps
    }

    /// For each value, how many steps and outputs read it.
    pub fn reads(&self) -> &[usize] {
        &self.reads
    }

    #[cfg(feature = "flex")]
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The formula from the inputs and the outputs' gradients to the `wanted` inputs' gradients.
    /// It reads only the `given` gradients: a zero in place of another would turn an infinity
    /// into a NaN.
    pub fn gradient(&self, wanted: Subset, given: Subset) -> Arc<Self> {
        let key = [wanted, given];
        if let Some((_, known)) =
            self.gradients.lock().iter().find(|(known_key, _)| *known_key == key)
        {
            return known.clone();
        }
        let gradient = Self::new(derivative::reverse(&self.steps, wanted, given));
        let mut kept = self.gradients.lock();
        kept.truncate(MAX_KEPT_GRADIENTS - 1);
        kept.insert(0, (key, gradient.clone()));
        gradient
    }
}
