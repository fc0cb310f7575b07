//! The catalogue: one file a layer, with its settings, its meaning and its functions.

mod assign;
mod cast;
mod concat;
mod contiguous;
mod elementwise;
mod expand_dims;
mod flatten;
mod flip;
mod fold;
mod fold4d;
mod gate;
mod narrow;
mod normalize;
mod pack;
mod pad;
mod permute;
mod put_along;
mod rearrange;
mod reduce;
mod repeat;
mod reshape;
mod roll;
mod rotary;
mod slice;
mod softmax;
mod split;
mod squeeze;
mod stack;
mod take;
mod take_along;
#[cfg(test)]
mod tests;
mod unfold;
mod unfold4d;
mod unpack;
mod unstack;

/// Calls `$then!` with each layer's file, its name in a graph, its types and its functions.
macro_rules! each_layer {
    ($then:ident) => {
        $then! {
            concat: Concat(ConcatLayerConfig, ConcatLayer), concat try_concat
                concat_as try_concat_as;
            stack: Stack(StackLayerConfig, StackLayer), stack try_stack;
            split: Split(SplitLayerConfig, SplitLayer), split try_split split_array try_split_array
                chunk try_chunk chunk_array try_chunk_array split_balanced try_split_balanced;
            unstack: Unstack(UnstackLayerConfig, UnstackLayer), unstack try_unstack
                unstack_array try_unstack_array;
            slice: Slice(SliceLayerConfig, SliceLayer), slice try_slice slice_onnx try_slice_onnx;
            reshape: Reshape(ReshapeLayerConfig, ReshapeLayer), reshape try_reshape
                reshape_to try_reshape_to;
            flatten: Flatten(FlattenLayerConfig, FlattenLayer), flatten try_flatten;
            expand_dims: ExpandDims(ExpandDimsLayerConfig, ExpandDimsLayer),
                expand_dims try_expand_dims;
            squeeze: Squeeze(SqueezeLayerConfig, SqueezeLayer), squeeze try_squeeze;
            permute: Permute(PermuteLayerConfig, PermuteLayer), permute try_permute;
            rearrange: Rearrange(RearrangeLayerConfig, RearrangeLayer), rearrange try_rearrange;
            repeat: Repeat(RepeatLayerConfig, RepeatLayer), repeat try_repeat;
            reduce: Reduce(ReduceLayerConfig, ReduceLayer), reduce try_reduce
                reduce_as try_reduce_as;
            pad: Pad(PadLayerConfig, PadLayer), pad try_pad pad_to_multiple try_pad_to_multiple;
            roll: Roll(RollLayerConfig, RollLayer), roll try_roll;
            flip: Flip(FlipLayerConfig, FlipLayer), flip try_flip;
            unfold: Unfold(UnfoldLayerConfig, UnfoldLayer), unfold try_unfold;
            fold: Fold(FoldLayerConfig, FoldLayer), fold try_fold;
            unfold4d: Unfold4d(Unfold4dLayerConfig, Unfold4dLayer), unfold4d try_unfold4d;
            fold4d: Fold4d(Fold4dLayerConfig, Fold4dLayer), fold4d try_fold4d;
            take: Take(TakeLayerConfig, TakeLayer), take try_take;
            take_along: TakeAlong(TakeAlongLayerConfig, TakeAlongLayer), take_along try_take_along;
            put_along: PutAlong(PutAlongLayerConfig, PutAlongLayer), put_along try_put_along;
            assign: Assign(AssignLayerConfig, AssignLayer), assign try_assign;
            pack: Pack(PackLayerConfig, PackLayer), pack try_pack;
            unpack: Unpack(UnpackLayerConfig, UnpackLayer), unpack try_unpack;
            gate: Gate(GateLayerConfig, GateLayer), gate try_gate;
            rotary: Rotary(RotaryLayerConfig, RotaryLayer), rotary try_rotary;
            normalize: Normalize(NormalizeLayerConfig, NormalizeLayer), normalize try_normalize;
            cast: Cast(CastLayerConfig, CastLayer), cast try_cast;
        }
    };
}
#[cfg(feature = "std")]
pub(crate) use {each_layer, elementwise::Computation, softmax::Softmax};

macro_rules! export {
    ($($file:ident: $name:ident($config:ident, $layer:ident), $($function:ident)*;)*) => {
        /// What the crate's root exports.
        pub(crate) mod types {
            pub use super::{elementwise::Elementwise, gate::Gate, rotary::Pairs};
            $(pub use super::$file::{$config, $layer};)*
        }

        /// What `ops` exports.
        pub(crate) mod functions {
            pub use super::{contiguous::*, narrow::*, softmax::*};
            $(pub use super::$file::{$($function),*};)*
        }
    };
}

each_layer!(export);
