//! The layers' meanings, index by index. It shares no code with the crate or with Burn.

/// The item of an element that shows no input.
pub const ZERO: u64 = u64::MAX;

/// Row-major.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub shape: Vec<usize>,
    pub items: Vec<u64>,
}

impl Array {
    pub fn from_fn(shape: &[usize], mut item: impl FnMut(Vec<usize>) -> u64) -> Self {
        let index = |mut flat: usize| {
            let mut index = shape.to_vec();
            index.iter_mut().rev().for_each(|at| (flat, *at) = (flat / *at, flat % *at));
            index
        };
        Self {
            shape: shape.into(),
            items: (0..shape.iter().product()).map(|flat| item(index(flat))).collect(),
        }
    }

    pub fn at(&self, index: &[usize]) -> u64 {
        self.items[index.iter().zip(&self.shape).fold(0, |flat, (at, len)| flat * len + at)]
    }

    pub fn map(&self, item: impl FnMut(&u64) -> u64) -> Self {
        Self { shape: self.shape.clone(), items: self.items.iter().map(item).collect() }
    }

    pub fn reshape(&self, shape: &[usize]) -> Self {
        assert_eq!(self.items.len(), shape.iter().product::<usize>());
        Self { shape: shape.into(), items: self.items.clone() }
    }

    /// These indices of one axis.
    pub fn take(&self, axis: usize, picks: &[usize]) -> Self {
        let mut shape = self.shape.clone();
        shape[axis] = picks.len();
        Self::from_fn(&shape, |mut index| {
            index[axis] = picks[index[axis]];
            self.at(&index)
        })
    }

    pub fn permute(&self, order: &[usize]) -> Self {
        let shape: Vec<_> = order.iter().map(|&axis| self.shape[axis]).collect();
        Self::from_fn(&shape, |index| {
            let mut source = index.clone();
            order.iter().zip(index).for_each(|(&axis, at)| source[axis] = at);
            self.at(&source)
        })
    }

    pub fn concat(parts: &[Self], axis: usize) -> Self {
        let owners: Vec<_> =
            parts.iter().flat_map(|part| (0..part.shape[axis]).map(move |at| (part, at))).collect();
        let mut shape = parts[0].shape.clone();
        shape[axis] = owners.len();
        Self::from_fn(&shape, |mut index| {
            let part;
            (part, index[axis]) = owners[index[axis]];
            part.at(&index)
        })
    }

    pub fn with_unit_axis(&self, axis: usize) -> Self {
        self.reshape(&[&self.shape[..axis], &[1], &self.shape[axis..]].concat())
    }

    pub fn without_unit_axis(&self, axis: usize) -> Self {
        self.reshape(&[&self.shape[..axis], &self.shape[axis + 1..]].concat())
    }

    /// A pattern as groups of numbered axes, whose lengths are `lens`.
    pub fn regroup(&self, left: &[Vec<usize>], right: &[Vec<usize>], lens: &[usize]) -> Self {
        Self::from_fn(&grouped_shape(right, lens), |index| {
            let mut named = vec![0; lens.len()];
            for (group, mut at) in right.iter().zip(index) {
                group
                    .iter()
                    .rev()
                    .for_each(|&axis| (at, named[axis]) = (at / lens[axis], at % lens[axis]));
            }
            let position = |group: &Vec<usize>| {
                group.iter().fold(0, |at, &axis| at * lens[axis] + named[axis])
            };
            self.at(&left.iter().map(position).collect::<Vec<_>>())
        })
    }
}

pub fn grouped_shape(groups: &[Vec<usize>], lens: &[usize]) -> Vec<usize> {
    groups.iter().map(|group| group.iter().map(|&axis| lens[axis]).product()).collect()
}

/// Arrays of these shapes whose items are numbered through, so that an output made from them
/// says where each of its elements comes from.
pub fn numbered(shapes: &[Vec<usize>]) -> Vec<Array> {
    let mut numbers = 0..;
    shapes.iter().map(|shape| Array::from_fn(shape, |_| numbers.next().unwrap())).collect()
}
