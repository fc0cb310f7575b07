//! A shape operation: all that a layer does to its data, as one value. Its gradient is a shape
//! operation too.

use alloc::boxed::Box;

use serde::{Deserialize, Serialize};

use super::{Dims, Len, Lookup, Partition, Window};

/// How a reduction combines its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReduceOp {
    /// The sum. A sum of 8- or 16-bit ints has the device's default int dtype, or i64 where so many
    /// terms could overflow the default. Wider ints wrap around.
    Sum,
    /// The mean of floats. The mean of no elements is NaN.
    Mean,
    /// The largest, or NaN if there is one. For bools it is `any`.
    Max,
    /// The smallest, or NaN if there is one. For bools it is `all`.
    Min,
}

/// How a scattered value changes the element that it goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// The value replaces the element. If several go to one element, the last in row-major order
    /// wins, and alone gets the gradient.
    Replace,
    /// The value is added, in f32 or wider. Ints wrap around, and bools are combined by `or`.
    Add,
}

/// [`ShapeOp::adjoint`] gives each variant's backward pass.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ShapeOp {
    /// The same elements in the same order: a view if the strides allow one.
    Reshape {
        from: Dims,
        to: Dims,
    },
    /// The same tensor, row-major, in a buffer of its own size.
    Dense(Dims),
    /// Each element divided by a count, in f32 or wider.
    Divide(Dims, usize),
    /// Reads a window of the input. That is a view, if the window stays inside and the strides
    /// allow it.
    Read(Window),
    /// Writes the input through a window into zeros. Elements that land on one position are
    /// combined.
    Write(Window, ReduceOp),
    Split(Partition),
    /// A missing input stands for zeros.
    Join(Partition),
    /// The inputs are the table and the indices.
    Take(Lookup),
    /// Replaces a window of ranges. The inputs are the whole, and values that broadcast to the piece
    /// from this shape.
    Assign(Box<Window>, Dims),
    /// The inputs are the table, the indices, and values that broadcast to the rows from this shape.
    /// A missing table stands for zeros, to which the values are added.
    Scatter(Lookup, Dims, Update),
}

impl ShapeOp {
    /// The cheapest operation that reads this window.
    #[inline(always)]
    pub fn read(window: Window) -> Self {
        match window.keeps_order() {
            true => {
                Self::Reshape { from: Len::list(window.whole()), to: Len::list(window.piece()) }
            }
            false => Self::Read(window),
        }
    }

    /// The cheapest operation that writes this window.
    #[inline(always)]
    pub fn write(window: Window, op: ReduceOp) -> Self {
        match window.inverse() {
            Some(inverse) => Self::read(inverse),
            None => Self::Write(window, op),
        }
    }

    /// The operation from the outputs' gradients to the inputs' gradients. Every reduction gives
    /// the adjoint of a sum, and `gradient` then scales or masks it. An assignment or a scatter
    /// gives the operation that reads the written positions.
    pub fn adjoint(&self) -> Self {
        match self.clone() {
            Self::Reshape { from, to } => Self::Reshape { from: to, to: from },
            Self::Dense(shape) => Self::Reshape { from: shape.clone(), to: shape },
            divide @ Self::Divide(..) => divide,
            Self::Read(window) => Self::write(window.with_zeros_outside(), ReduceOp::Sum),
            Self::Write(window, _) => Self::Read(window),
            Self::Split(partition) => Self::Join(partition),
            Self::Join(partition) => Self::Split(partition),
            Self::Take(lookup) => Self::Scatter(lookup.clone(), lookup.rows, Update::Add),
            Self::Scatter(lookup, ..) => Self::Take(lookup),
            Self::Assign(window, _) => Self::Read(*window),
        }
    }

    /// The part of the adjoint that gives one input's gradient.
    pub fn adjoint_for(&self, input: usize) -> Self {
        match self {
            Self::Join(partition) => Self::Read(partition.window(input)),
            _ => self.adjoint(),
        }
    }

    /// The inputs that have a gradient.
    pub fn differentiable(&self) -> impl ExactSizeIterator<Item = usize> {
        match self {
            Self::Join(partition) => (0..partition.count()).step_by(1),
            Self::Assign(..) => (0..2).step_by(1),
            Self::Scatter(..) => (0..3).step_by(2),
            _ => (0..1).step_by(1),
        }
    }

    /// The lookup of a shape operation whose input 1 is indices.
    #[inline]
    pub fn lookup(&self) -> Option<&Lookup> {
        match self {
            Self::Take(lookup) | Self::Scatter(lookup, ..) => Some(lookup),
            _ => None,
        }
    }

    /// The input whose values the gradient needs.
    pub fn kept_input(&self) -> Option<usize> {
        match self {
            Self::Write(_, ReduceOp::Max | ReduceOp::Min) => Some(0),
            _ => self.lookup().map(|_| 1),
        }
    }

    /// The window and the operation of a mean, a maximum or a minimum.
    pub fn reduction(&self) -> Option<(&Window, ReduceOp)> {
        match self {
            Self::Write(window, op) if *op != ReduceOp::Sum => Some((window, *op)),
            _ => None,
        }
    }

    /// An upper bound on the terms that a sum or a fold adds into one element. It is 1 for other
    /// operations.
    pub fn max_terms(&self) -> usize {
        match self {
            Self::Write(window, ReduceOp::Sum) => window.max_overlaps(),
            _ => 1,
        }
    }

    /// Whether each output is a part of the input, as after a slice or a split.
    #[cfg(any(feature = "flex", feature = "_cube"))]
    pub fn slices(&self) -> bool {
        match self {
            Self::Read(window) => window.is_part(),
            other => matches!(other, Self::Split(_)),
        }
    }

    /// The window of the input that an output of a read or a split shows.
    #[cfg(any(feature = "flex", feature = "_cube"))]
    pub fn window(&self, output: usize) -> Option<Window> {
        match self {
            Self::Read(window) => Some(window.clone()),
            Self::Split(partition) => Some(partition.window(output)),
            _ => None,
        }
    }

    /// The constant for the output elements that come from no input, such as padding.
    pub fn fill(&self) -> f64 {
        match self {
            Self::Read(window) => window.fill(),
            Self::Write(window, ReduceOp::Mean) if window.repeats() == 0 => f64::NAN,
            _ => 0.0,
        }
    }

    /// Whether the outputs are cheaper to make again than to keep.
    #[cfg(any(feature = "flex", feature = "_cube"))]
    pub fn is_replayable(&self) -> bool {
        matches!(self, Self::Reshape { .. } | Self::Read(_) | Self::Split(_))
    }

    #[inline]
    pub fn output_count(&self) -> usize {
        match self {
            Self::Split(partition) => partition.count(),
            _ => 1,
        }
    }

    /// The output's shape, unless the operation is a split.
    #[inline]
    pub fn only_shape(&self) -> Option<&[usize]> {
        Some(match self {
            Self::Reshape { to: shape, .. } | Self::Dense(shape) | Self::Divide(shape, _) => shape,
            Self::Read(window) => window.piece(),
            Self::Write(window, _) => window.whole(),
            Self::Split(_) => return None,
            Self::Join(partition) => partition.shape(),
            Self::Take(lookup) => &lookup.rows,
            Self::Scatter(lookup, ..) => &lookup.table,
            Self::Assign(window, _) => window.whole(),
        })
    }

    #[inline]
    pub fn output_shape(&self, output: usize) -> Dims {
        match self {
            Self::Split(partition) => partition.piece_shape(output),
            _ => Len::list(self.only_shape().unwrap_or_default()),
        }
    }
}
