//! Slice's two strict forms for one axis. They are functions only.

use crate::layer::prelude::*;

twins!(
    /// A view of `len` indices of one axis, which must all exist. `start` is an integer of any type,
    /// and a negative one counts from the end.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::prelude::*;
    /// let x = Tensor::<2, Int>::from([[1, 2, 3], [4, 5, 6]]);
    /// ops::narrow(x, 1, -2, 2).into_data().assert_eq(&[[2, 3], [5, 6]].into(), false);
    /// ```
    #[twin(try_narrow)]
    pub fn narrow<const D: usize, K: Basic>(
        input: Tensor<D, K>,
        axis: isize,
        start: impl PrimInt,
        len: usize,
    ) -> Tensor<D, K> {
        run::transform(&Narrow { axis, start: signed(start), len }, input)
    }

    /// A view of one index of an axis, without that axis. The index is an integer of any type, and a
    /// negative one counts from the end.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::prelude::*;
    /// let x = Tensor::<2, Int>::from([[1, 2, 3], [4, 5, 6]]);
    /// let last: Tensor<1, Int> = ops::index(x, 1, -1);
    /// last.into_data().assert_eq(&[3, 6].into(), false);
    /// ```
    #[doc(alias("select"))]
    #[twin(try_index)]
    pub fn index<const D: usize, const D2: usize, K: Basic>(
        input: Tensor<D, K>,
        axis: isize,
        index: impl PrimInt,
    ) -> Tensor<D2, K> {
        run::transform(&Index(Narrow { axis, start: signed(index), len: 1 }), input)
    }
);

/// `len` indices from `start`, all of which must exist.
struct Narrow {
    axis: isize,
    start: isize,
    len: usize,
}

impl Narrow {
    /// The axis and the first index.
    fn locate<L: Len>(&self, input: &[L]) -> Result<(usize, L), Cause> {
        let axis = resolve_axis(self.axis, input.len())?;
        let (len, distance) = (&input[axis], self.start.unsigned_abs().into());
        let start = if self.start < 0 { len.checked_minus(&distance) } else { Some(distance) };
        match start.filter(|start| len.checked_minus(&start.plus(&self.len.into())).is_some()) {
            Some(start) => Ok((axis, start)),
            None if self.len == 1 => {
                Err(Cause::IndexOutOfRange { index: self.start as i128, axis, len: len.example() })
            }
            None => Err(Cause::AxisLength {
                axis,
                len: len.example(),
                problem: format!("which has no {} indices from {} on", self.len, self.start),
            }),
        }
    }

    fn window(&self, input: &[usize], output: Dims) -> Result<ShapeOp, Cause> {
        let (axis, start) = self.locate(input)?;
        let mut spans = Span::wholes(input);
        spans[axis] = Span::new(start, self.len, 1);
        Ok(ShapeOp::Read(Window::of_spans(input, output, &spans)))
    }
}

impl LayerName for Narrow {
    fn name(&self) -> &'static str {
        "narrow"
    }
}

impl Rule for Narrow {
    fn settings(&self) -> String {
        format!("axis {}, start {}, length {}", self.axis, self.start, self.len)
    }
}

impl OneToOne for Narrow {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        let mut output = L::list(input);
        output[self.locate(input)?.0] = self.len.into();
        Ok(output)
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<ShapeOp, Cause> {
        self.window(input, output)
    }
}

/// A range of one index, without its axis.
struct Index(Narrow);

impl LayerName for Index {
    fn name(&self) -> &'static str {
        "index"
    }
}

impl Rule for Index {
    fn settings(&self) -> String {
        format!("axis {}", self.0.axis)
    }
}

impl OneToOne for Index {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        let mut output = L::list(input);
        output.remove(self.0.locate(input)?.0);
        Ok(output)
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<ShapeOp, Cause> {
        self.0.window(input, output)
    }
}
