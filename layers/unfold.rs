use crate::layer::prelude::*;

/// Sliding windows along one axis, as `torch.Tensor.unfold` gives: a view on the CPU.
///
/// # Shapes
///
/// - input: `[..., len, ...]`, where `len` is at least `size`
/// - output: `[..., (len - size) / step + 1, ..., size]`
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let sound = Tensor::<1, Int>::from([1, 2, 3, 4, 5]);
/// let frames: Tensor<2, Int> = UnfoldLayerConfig::new(0, 3, 2).init().forward(sound);
/// frames.into_data().assert_eq(&[[1, 2, 3], [3, 4, 5]].into(), false);
/// ```
#[doc(alias("sliding_window_view"))]
#[derive(Clone, Debug)]
pub struct UnfoldLayer {
    config: UnfoldLayerConfig,
}

/// The settings of an [`UnfoldLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnfoldLayerConfig {
    axis: isize,
    size: usize,
    step: usize,
}

impl UnfoldLayerConfig {
    /// Windows of `size` along `axis`, which start every `step`.
    pub fn new(axis: isize, size: usize, step: usize) -> Self {
        Self { axis, size, step }
    }
}

impl UnfoldLayer {
    twins!(
        /// The windows of a float, int or bool tensor.
        #[twin(try_forward)]
        pub fn forward<const D: usize, const D2: usize, K: Basic>(
            &self,
            input: Tensor<D, K>,
        ) -> Tensor<D2, K> {
            run::transform(&self.config, input)
        }

        /// The input's gradient, without a tape: the windows' gradients, added where they overlap.
        #[twin(try_backward)]
        pub fn backward<const D: usize, const D2: usize>(
            &self,
            grad_output: Tensor<D2>,
            input_shape: impl AsRef<[usize]>,
        ) -> Tensor<D> {
            run::gradient(&self.config, grad_output, input_shape.as_ref())
        }
    );
}

impl Rule for UnfoldLayerConfig {
    fn settings(&self) -> String {
        format!("axis {}, size {}, step {}", self.axis, self.size, self.step)
    }

    fn check(&self) -> Result<(), Cause> {
        if self.step == 0 { Err(Cause::ZeroStep { axis: self.axis as i64 }) } else { Ok(()) }
    }
}

impl OneToOne for UnfoldLayerConfig {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        let axis = resolve_axis(self.axis, input.len())?;
        let room = input[axis].checked_minus(&self.size.into()).ok_or_else(|| {
            let problem = format!("which is less than the window's size of {}", self.size);
            Cause::AxisLength { axis, len: input[axis].example(), problem }
        })?;
        let mut output = L::list(input);
        output[axis] = room.over(self.step).plus(&1.into());
        output.push(self.size.into());
        Ok(output)
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<ShapeOp, Cause> {
        let axis = resolve_axis(self.axis, input.len())?;
        Ok(ShapeOp::read(frames(input, output, axis, self.step)))
    }
}

/// The windows of `piece`, whose last axis is the window, along an axis of `whole`.
pub(super) fn frames(whole: &[usize], piece: Dims, along: usize, step: usize) -> Window {
    let sub_axis = |(at, &len): (usize, &usize)| match at {
        _ if at == along => {
            SubAxis { len, axis: along, step: step.min(whole[along].max(1)) as isize }
        }
        _ if at == whole.len() => SubAxis { len, axis: along, step: 1 },
        axis => SubAxis { len, axis, step: 1 },
    };
    let starts = PerAxis::from_elem(0, whole.len());
    Window::new(whole, piece.clone(), starts, piece.iter().enumerate().map(sub_axis), None)
}

twins!(
    /// A view of the windows of `size` that start every `step`, as [`UnfoldLayer`] gives.
    #[doc(alias("sliding_window_view"))]
    #[twin(try_unfold)]
    pub fn unfold<const D: usize, const D2: usize, K: Basic>(
        input: Tensor<D, K>,
        axis: isize,
        size: usize,
        step: usize,
    ) -> Tensor<D2, K> {
        run::transform(&UnfoldLayerConfig { axis, size, step }.checked()?, input)
    }
);

layer!(UnfoldLayerConfig => UnfoldLayer, OneToOne);
