//! The rules of sliding windows, and their adjoints.

use alloc::{format, string::String};

use burn::tensor::{DType, ops::UnfoldOptions};

use super::axes::{check_positive, check_rank, widen};
use super::{Border, Dims, Len, Move, OneToOne, Padding, PerAxis, ReduceOp, Rule, Walk, Window};
use super::{checked_size, product, resolve_axis};
use crate::error::Cause;

fn check_addable(dtype: DType) -> Result<(), Cause> {
    if dtype.is_bool() { Err(Cause::unsupported(dtype, "bools cannot be added")) } else { Ok(()) }
}

/// The windows of `piece`, whose last axis is the window, along an axis of `whole`.
fn frames(whole: &[usize], piece: Dims, along: usize, step: usize) -> Window {
    let walk = |(at, &len): (usize, &usize)| match at {
        _ if at == along => Walk { len, axis: along, step: step.min(whole[along].max(1)) as isize },
        _ if at == whole.len() => Walk { len, axis: along, step: 1 },
        axis => Walk { len, axis, step: 1 },
    };
    let starts = PerAxis::from_elem(0, whole.len());
    Window::new(whole, piece.clone(), starts, piece.iter().enumerate().map(walk), None)
}

#[derive(Clone, Debug)]
pub(crate) struct Unfold {
    pub axis: isize,
    pub size: usize,
    pub step: usize,
}

impl Rule for Unfold {
    fn name(&self) -> &'static str {
        "UnfoldLayer"
    }

    fn settings(&self) -> String {
        format!("axis {}, size {}, step {}", self.axis, self.size, self.step)
    }

    fn check(&self) -> Result<(), Cause> {
        if self.step == 0 { Err(Cause::ZeroStep { axis: widen(self.axis) }) } else { Ok(()) }
    }
}

impl OneToOne for Unfold {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        let axis = resolve_axis(widen(self.axis), input.len())?;
        let room = input[axis].checked_minus(&self.size.into()).ok_or_else(|| {
            let problem = format!("which is less than the window's size of {}", self.size);
            Cause::AxisLength { axis, len: input[axis].example(), problem }
        })?;
        let mut output = L::list(input);
        output[axis] = room.over(self.step).plus(&1.into());
        output.push(self.size.into());
        Ok(output)
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<Move, Cause> {
        let axis = resolve_axis(widen(self.axis), input.len())?;
        Ok(Move::read(frames(input, output, axis, self.step)))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Fold {
    pub axis: isize,
    pub step: usize,
}

impl Rule for Fold {
    fn name(&self) -> &'static str {
        "FoldLayer"
    }

    fn settings(&self) -> String {
        format!("axis {}, step {}", self.axis, self.step)
    }

    fn check(&self) -> Result<(), Cause> {
        if self.step == 0 { Err(Cause::ZeroStep { axis: widen(self.axis) }) } else { Ok(()) }
    }

    fn check_dtype(&self, dtype: DType) -> Result<(), Cause> {
        check_addable(dtype)
    }
}

impl OneToOne for Fold {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        check_rank(input.len() - 1)?;
        let (size, mut output) = (&input[input.len() - 1], L::list(&input[..input.len() - 1]));
        let axis = resolve_axis(widen(self.axis), output.len())?;
        let steps = output[axis].checked_minus(&1.into()).ok_or_else(|| Cause::AxisLength {
            axis,
            len: 0,
            problem: "but there must be a window to fold".into(),
        })?;
        output[axis] = steps.times(&self.step.into()).plus(size);
        Ok(output)
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<Move, Cause> {
        let axis = resolve_axis(widen(self.axis), output.len())?;
        Ok(Move::write(frames(&output, input.into(), axis, self.step), ReduceOp::Sum))
    }
}

/// The blocks that a kernel covers as it slides over an image, by height and width.
#[derive(Clone, Debug)]
pub(crate) struct Blocks {
    pub kernel: [usize; 2],
    pub options: UnfoldOptions,
}

impl Blocks {
    fn settings(&self) -> String {
        let UnfoldOptions { stride, padding, dilation } = self.options;
        let kernel = self.kernel;
        format!("kernel {kernel:?}, stride {stride:?}, padding {padding:?}, dilation {dilation:?}")
    }

    fn check(&self) -> Result<(), Cause> {
        check_positive("kernel's size", &self.kernel)?;
        check_positive("stride", &self.options.stride)?;
        check_positive("dilation", &self.options.dilation)?;
        checked_size(&self.options.padding).map(drop)
    }

    /// The kernel's positions down and across.
    fn grid<L: Len>(&self, size: &[L]) -> Result<[L; 2], Cause> {
        let UnfoldOptions { stride, padding, dilation } = self.options;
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

    fn window(&self, image: &[usize], columns: Dims) -> Result<Window, Cause> {
        let UnfoldOptions { stride, padding, dilation } = self.options;
        let grid = self.grid(&image[2..])?;
        let walk = |len, axis, step: usize| Walk { len, axis, step: step as isize };
        let walks = [
            walk(image[0], 0, 1),
            walk(image[1], 1, 1),
            walk(self.kernel[0], 2, dilation[0]),
            walk(self.kernel[1], 3, dilation[1]),
            walk(grid[0], 2, stride[0]),
            walk(grid[1], 3, stride[1]),
        ];
        let starts = PerAxis::from_slice(&[0, 0, -(padding[0] as isize), -(padding[1] as isize)]);
        Ok(Window::new(image, columns, starts, walks, Some(Border::Pad(Padding::Constant(0.0)))))
    }
}

fn require_rank<L>(input: &[L], expected: usize) -> Result<(), Cause> {
    match input.len() {
        found if found == expected => Ok(()),
        found => Err(Cause::Count { what: "the input's axes", found, expected }),
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Unfold4d(pub Blocks);

impl Rule for Unfold4d {
    fn name(&self) -> &'static str {
        "Unfold4dLayer"
    }

    fn settings(&self) -> String {
        self.0.settings()
    }

    fn check(&self) -> Result<(), Cause> {
        self.0.check()
    }
}

impl OneToOne for Unfold4d {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        require_rank(input, 4)?;
        let values = input[1].times(&product(&self.0.kernel).into());
        Ok(L::list(&[input[0].clone(), values, product(&self.0.grid(&input[2..])?)]))
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<Move, Cause> {
        self.0.window(input, output).map(Move::read)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Fold4d {
    pub size: [usize; 2],
    pub blocks: Blocks,
}

impl Rule for Fold4d {
    fn name(&self) -> &'static str {
        "Fold4dLayer"
    }

    fn settings(&self) -> String {
        format!("size {:?}, {}", self.size, self.blocks.settings())
    }

    fn check(&self) -> Result<(), Cause> {
        self.blocks.check()?;
        checked_size(&self.size)?;
        self.blocks.grid(&self.size).map(drop)
    }

    fn check_dtype(&self, dtype: DType) -> Result<(), Cause> {
        check_addable(dtype)
    }
}

impl OneToOne for Fold4d {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        require_rank(input, 3)?;
        let fault =
            |axis: usize, problem| Cause::AxisLength { axis, len: input[axis].example(), problem };
        let (area, blocks) =
            (product(&self.blocks.kernel), product(&self.blocks.grid(&self.size)?));
        let channels = input[1]
            .exactly_over(&area.into())
            .ok_or_else(|| fault(1, format!("which the kernel's {area} elements do not divide")))?;
        input[2].agreed(&blocks.into()).ok_or_else(|| {
            fault(2, format!("but the kernel has {blocks} positions in the output"))
        })?;
        Ok(L::list(&[input[0].clone(), channels, self.size[0].into(), self.size[1].into()]))
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<Move, Cause> {
        Ok(Move::write(self.blocks.window(&output, input.into())?, ReduceOp::Sum))
    }
}
