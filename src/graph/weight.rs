//! A float parameter of any rank.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::vec::Vec;

use burn::module::{Module, Param, ParamId};
use burn::tensor::{DType, Device, Tensor};

use super::value::Value;
use crate::backend::same_memory;

/// Burn's optimisers stop there too.
pub(super) const MAX_PARAM_RANK: usize = 8;

macro_rules! ranks {
    ($($variant:ident $rank:tt)*) => {
        #[derive(Clone, Debug)]
        pub(super) enum Weight {
            $($variant(Param<Tensor<$rank>>),)*
        }

        $(impl From<Param<Tensor<$rank>>> for Weight {
            fn from(param: Param<Tensor<$rank>>) -> Self {
                Self::$variant(param)
            }
        })*

        impl Weight {
            /// Empties `slot` if it is an `Option` of a float parameter.
            pub fn take_from(slot: &mut dyn Any) -> Option<Self> {
                $(if let Some(slot) = slot.downcast_mut::<Option<_>>() {
                    return slot.take().map(Self::$variant);
                })*
                None
            }

            /// Fills `slot`, which is an `Option` of a float parameter of this rank.
            pub fn put_into(self, slot: &mut dyn Any) {
                match self {
                    $(Self::$variant(param) => {
                        if let Some(slot) = slot.downcast_mut() {
                            *slot = Some(param);
                        }
                    })*
                }
            }
        }
    };
}

ranks!(R1 1 R2 2 R3 3 R4 4 R5 5 R6 6 R7 7 R8 MAX_PARAM_RANK);

/// Evaluates `$body` with the weight's parameter at its own rank.
macro_rules! at_rank {
    ($weight:expr, $param:ident => $body:expr) => {
        $crate::graph::weight::at_rank!($weight, $param => $body; R1 R2 R3 R4 R5 R6 R7 R8)
    };
    ($weight:expr, $param:ident => $body:expr; $($variant:ident)*) => {
        match $weight {
            $($crate::graph::weight::Weight::$variant($param) => $body,)*
        }
    };
}
pub(super) use at_rank;

impl Weight {
    pub fn id(&self) -> ParamId {
        at_rank!(self, param => param.id)
    }

    pub fn with_id(mut self, id: ParamId) -> Self {
        at_rank!(&mut self, param => param.id = id);
        self
    }

    pub fn is_initialized(&self) -> bool {
        at_rank!(self, param => param.is_initialized())
    }

    pub fn device(&self) -> Device {
        at_rank!(self, param => param.lazy_device())
    }

    /// Until it is initialised, this is the shape that a record has for it.
    pub fn lazy_shape(&self) -> Vec<usize> {
        at_rank!(self, param => param.lazy_shape().to_vec())
    }

    /// The values, without those of an adapter.
    pub fn base(&self) -> Value {
        at_rank!(self, param => param.base().into())
    }

    /// Whether a backward pass gives it a gradient as it stands.
    pub fn is_leaf(&self) -> bool {
        at_rank!(self, param => param.is_require_grad())
    }

    /// Whether it was computed from another parameter on the tape, so that it could not train.
    pub fn is_derived(&self) -> bool {
        self.is_initialized() && !self.is_leaf() && at_rank!(self, param => param.is_tracked())
    }

    /// Whether it is not frozen. Burn shows that only by what `train` does to the values.
    ///
    /// A new leaf would stay on Burn's tape until some backward pass, which a server never runs. So
    /// `train` is given one leaf that the whole process shares, and either keeps it or detaches it.
    pub fn trains(&self) -> bool {
        static LEAF: OnceLock<Value> = OnceLock::new();
        let leaf = || Tensor::<1>::zeros([1], &self.device().autodiff()).require_grad().into();
        self.is_leaf()
            || at_rank!(self, param => {
                let leaf = Tensor::from_dispatch(LEAF.get_or_init(leaf).0.clone());
                param.clone().map(|_| leaf).train().is_require_grad()
            })
    }

    /// The same values on no tape. It still says whether it trains.
    pub fn untracked(self) -> Self {
        at_rank!(self, param => param.map(|value| value.set_require_grad(false)).into())
    }

    /// The same values, with an entry on the tape that nothing else has.
    pub fn detached(self, trains: bool) -> Self {
        at_rank!(self.untracked(), param => param.set_require_grad(trains).into())
    }

    /// Its id, its way to save and load and whether it trains, around a single zero.
    pub fn blank(self, device: &Device) -> Self {
        at_rank!(self, param => param.map(|old| Tensor::zeros(old.dims().map(|_| 1), device)).into())
    }

    /// `source` without its adapter, but saved and loaded as this one is. A transpose is on no tape.
    pub fn showing(&self, source: &Self, transposed: bool) -> Self {
        let value: Value = match source {
            Self::R2(matrix) if transposed => {
                // On an autodiff device, Burn's tape would keep an entry even for an untracked one.
                let plain: Tensor<2> = matrix.base().without_autodiff().transpose();
                match matrix.gradient_checkpointing_strategy() {
                    Some(strategy) => {
                        plain.autodiff().with_gradient_checkpointing_strategy(strategy).into()
                    }
                    None => plain.into(),
                }
            }
            _ => source.base(),
        };
        let shown: Self = at_rank!(self.clone(), param => {
            // Around plain values, `set_require_grad` only notes whether the parameter trains.
            let plain = param.map(|_| Tensor::from_dispatch(value.clone().off_tape().0));
            plain.set_require_grad(source.trains()).map(|_| Tensor::from_dispatch(value.0)).into()
        });
        shown.with_id(source.id())
    }

    /// The same parameter, which sets `loaded` when a record or a store gives it values.
    pub fn reporting_loads(self, loaded: &Arc<AtomicBool>) -> Self {
        at_rank!(self, param => reporting_loads(param, loaded.clone()).into())
    }

    /// Reports a load to whoever asked for that, and changes nothing.
    pub fn report_load(&self) {
        at_rank!(self, param => {
            let saved = param.transform_for_save().base().set_require_grad(false);
            drop(param.clone().transform_for_load(saved, param.id));
        });
    }

    /// Whether both are views of one buffer in one layout, or `None` if the backend hides that.
    pub fn shares_memory_with(&self, other: &Self) -> Option<bool> {
        let address = |weight: &Self| at_rank!(weight, param => (&raw const **param).addr());
        match address(self) == address(other) {
            true => Some(true),
            false => same_memory(&self.base().off_tape().0, &other.base().off_tape().0),
        }
    }

    /// Whether both have the same dtype, shape and values. NaN equals itself here.
    pub fn equals(&self, other: &Self) -> bool {
        self.shares_memory_with(other) == Some(true)
            || at_rank!(self, param => {
                let other = other.base().off_tape().typed();
                other.is_ok_and(|other| same_values(param.base().without_autodiff(), other))
            })
    }
}

fn reporting_loads<const D: usize>(
    param: Param<Tensor<D>>,
    loaded: Arc<AtomicBool>,
) -> Param<Tensor<D>>
where
    Weight: From<Param<Tensor<D>>>,
{
    let (id, value, mapper) = param.clone().consume();
    let saved_shape = param.transform_for_save().shape();
    // Burn loads a parameter that is saved in another shape only while it is lazy.
    let param = if saved_shape == value.shape() {
        param
    } else {
        let (device, trains, saving) =
            (value.device(), Weight::from(param).trains(), mapper.clone());
        let init = |_: &Device, require_grad: bool| value.set_require_grad(require_grad);
        Param::uninitialized(id, init, device, trains, saved_shape)
            .save_mapper(move |value| saving.on_save(value))
    };
    param.load_mapper(move |value| {
        loaded.store(true, Ordering::Relaxed);
        mapper.on_load(value)
    })
}

fn same_values<const D: usize>(one: Tensor<D>, other: Tensor<D>) -> bool {
    let is_quantized = |tensor: &Tensor<D>| matches!(tensor.dtype(), DType::QFloat(_));
    let same_dtype = one.dtype() == other.dtype() || (is_quantized(&one) && is_quantized(&other));
    if !same_dtype || (one.dims(), one.device()) != (other.dims(), other.device()) {
        return false;
    }
    one.dims().contains(&0) || {
        let (one, other) = (one.dequantize(), other.dequantize());
        let both_nan = one.clone().is_nan().bool_and(other.clone().is_nan());
        one.equal(other).bool_or(both_nan).all().into_scalar::<bool>()
    }
}
