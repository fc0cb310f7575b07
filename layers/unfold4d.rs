use crate::layer::prelude::*;
use burn::tensor::ops::UnfoldOptions;

/// im2col in one kernel: each block that a kernel covers becomes a column.
///
/// # Shapes
///
/// - input: `[batch, channels, height, width]`
/// - output: `[batch, channels * kernel height * kernel width, the kernel's positions]`
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let image = Tensor::<4, Int>::from([[[[1, 2, 3], [4, 5, 6]]]]);
/// let columns = Unfold4dLayerConfig::new([2, 2]).init().forward(image);
/// columns.into_data().assert_eq(&[[[1, 2], [2, 3], [4, 5], [5, 6]]].into(), false);
/// ```
#[doc(alias("im2col"))]
#[derive(Clone, Debug)]
pub struct Unfold4dLayer {
    config: Unfold4dLayerConfig,
}

/// The settings of an [`Unfold4dLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unfold4dLayerConfig {
    pub(super) kernel: [usize; 2],
    #[serde(default)]
    pub(super) options: Sliding,
}

/// How a kernel slides over an image, by height and width. Burn's `UnfoldOptions` has no defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Sliding {
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    pub dilation: [usize; 2],
}

impl Default for Sliding {
    fn default() -> Self {
        Self { stride: [1; 2], padding: [0; 2], dilation: [1; 2] }
    }
}

impl Unfold4dLayerConfig {
    /// `kernel` is a block's height and width.
    pub fn new(kernel: [usize; 2]) -> Self {
        Self { kernel, options: Sliding::default() }
    }

    /// The stride, padding and dilation; 1, 0 and 1 by default.
    pub fn with_options(self, UnfoldOptions { stride, padding, dilation }: UnfoldOptions) -> Self {
        Self { options: Sliding { stride, padding, dilation }, ..self }
    }

    /// The kernel's positions down and across.
    pub(super) fn grid<L: Len>(&self, size: &[L]) -> Result<[L; 2], Cause> {
        let Sliding { stride, padding, dilation } = self.options;
        let positions = |at: usize| {
            let reach = (self.kernel[at] - 1).times(&dilation[at]).plus(&1);
            let room = size[at].plus(&(2 * padding[at]).into()).checked_minus(&reach.into());
            room.map(|room| room.over(stride[at]).plus(&1.into())).ok_or_else(|| {
                let problem = format!("which with its padding is less than the kernel's {reach}");
                Cause::AxisLength { axis: 2 + at, len: size[at].example(), problem }
            })
        };
        Ok([positions(0)?, positions(1)?])
    }

    pub(super) fn window(&self, image: &[usize], columns: Dims) -> Result<Window, Cause> {
        let Sliding { stride, padding, dilation } = self.options;
        let grid = self.grid(&image[2..])?;
        let sub_axis = |len, axis, step: usize| SubAxis { len, axis, step: step as isize };
        let sub_axes = [
            sub_axis(image[0], 0, 1),
            sub_axis(image[1], 1, 1),
            sub_axis(self.kernel[0], 2, dilation[0]),
            sub_axis(self.kernel[1], 3, dilation[1]),
            sub_axis(grid[0], 2, stride[0]),
            sub_axis(grid[1], 3, stride[1]),
        ];
        let starts = PerAxis::from_slice(&[0, 0, -(padding[0] as isize), -(padding[1] as isize)]);
        Ok(Window::new(image, columns, starts, sub_axes, Some(Border::Pad(Padding::Constant(0.0)))))
    }
}

impl Unfold4dLayer {
    twins!(
        /// The blocks of a float, int or bool image, with zeros for its padding.
        #[twin(try_forward)]
        pub fn forward<K: Basic>(&self, input: Tensor<4, K>) -> Tensor<3, K> {
            run::transform(&self.config, input)
        }

        /// The input's gradient, without a tape: the blocks' gradients, added where they overlap.
        #[twin(try_backward)]
        pub fn backward(
            &self,
            grad_output: Tensor<3>,
            input_shape: impl AsRef<[usize]>,
        ) -> Tensor<4> {
            run::gradient(&self.config, grad_output, input_shape.as_ref())
        }
    );
}

impl Rule for Unfold4dLayerConfig {
    fn settings(&self) -> String {
        let Sliding { stride, padding, dilation } = self.options;
        let kernel = self.kernel;
        format!("kernel {kernel:?}, stride {stride:?}, padding {padding:?}, dilation {dilation:?}")
    }

    fn check(&self) -> Result<(), Cause> {
        check_positive("kernel's size", &self.kernel)?;
        check_positive("stride", &self.options.stride)?;
        check_positive("dilation", &self.options.dilation)?;
        checked_size(&self.options.padding).map(drop)
    }
}

impl OneToOne for Unfold4dLayerConfig {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        check_count("the input's axes", input.len(), 4)?;
        let values = input[1].times(&product(&self.kernel).into());
        Ok(L::list(&[input[0].clone(), values, product(&self.grid(&input[2..])?)]))
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<ShapeOp, Cause> {
        self.window(input, output).map(ShapeOp::read)
    }
}

twins!(
    /// im2col, with the arguments and the result of Burn's function of this name.
    #[doc(alias("im2col"))]
    #[twin(try_unfold4d)]
    pub fn unfold4d<K: Basic>(
        input: Tensor<4, K>,
        kernel: [usize; 2],
        options: UnfoldOptions,
    ) -> Tensor<3, K> {
        run::transform(&Unfold4dLayerConfig::new(kernel).with_options(options).checked()?, input)
    }
);

layer!(Unfold4dLayerConfig => Unfold4dLayer, OneToOne);
