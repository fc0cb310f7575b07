//! Arithmetic on elements and rows as a plain value, which every backend runs and a graph saves.

mod branches;
mod derivative;
#[cfg(feature = "flex")]
mod lowering;
mod op;
#[cfg(feature = "flex")]
mod program;
mod recording;
mod steps;
mod term;

use alloc::{sync::Arc, vec::Vec};

use crate::number::Number;
#[cfg(feature = "flex")]
pub(crate) use op::Arithmetic;
pub(crate) use op::Op;
#[cfg(feature = "flex")]
pub(crate) use program::{Instruction, Program};
pub(crate) use recording::record;
use spin::mutex::SpinMutex;
pub(crate) use steps::{Step, Steps};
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
    training: Option<Arc<Self>>,
    for_burns_tape: spin::Once<Steps>,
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
            program: Program::new(&steps),
            training: with_dropout_masks(&steps).map(Self::new),
            for_burns_tape: spin::Once::new(),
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

    /// What runs in training, if the formula has dropouts. It has one more input for each, whose
    /// elements are 1 where they are kept and 0 where they are dropped.
    pub fn training(&self) -> Option<&Arc<Self>> {
        self.training.as_ref()
    }

    /// The steps for a backend on which Burn's tape differentiates each of them.
    pub fn for_burns_tape(&self) -> &Steps {
        self.for_burns_tape.call_once(|| branches::with_masked_gradients(&self.steps, Subset::MAX))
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

/// The steps of [`Formula::training`].
fn with_dropout_masks(steps: &Steps) -> Option<Steps> {
    let (count, mut mask): (usize, usize) = (steps.dropouts().count(), steps.inputs);
    let rewrite = |steps: &mut Steps, op: Op, of: &[usize]| {
        let Op::Dropout(Number(probability)) = op else { return steps.push(op, of) };
        let kept: usize = steps.push(Op::Mul, &[of[0], mask]);
        let scale: usize = steps.push(Op::constant(1.0 / (1.0 - probability)), &[]);
        mask += 1;
        steps.push(Op::Mul, &[kept, scale])
    };
    (count > 0).then(|| steps.rewritten(count, rewrite))
}
