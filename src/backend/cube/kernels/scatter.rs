//! Adds floats into a table by index, with one thread for each value and without drift.
//!
//! An atomic addition of floats rounds each time, so a long sum drifts. An atomic addition of ints is
//! exact in any order. So each element that gets a value has a fixed-point total of 96 bits, scaled to
//! its largest value. That leaves 64 bits below that value, and room for 2^31 terms above it.

use std::prelude::rust_2024::*;

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::super::launch::{COUNT, LaunchTable};
use super::lookup::{index_types, position};
use super::*;
use crate::plan::{Lookup, PerAxis, product};
use crate::strided::{Axis, dense_strides, merge};

/// A total is the bits of its largest magnitude, and then three words, the lowest first.
pub(in super::super) const TOTAL_WORDS: usize = 4;

// The bits of an f32.
const MAGNITUDE: u32 = 0x7fff_ffff;
const INFINITY: u32 = 0x7f80_0000;
const NAN: u32 = 0x7fc0_0000;
const SIGN: u32 = 0x8000_0000;
/// An exclusive or with this flips every bit of a word.
const ALL_BITS: u32 = u32::MAX;
/// Stands in for the largest magnitude once a thread has taken a total. No magnitude has these bits.
const TAKEN: u32 = u32::MAX;

/// Each stage is a launch over all the values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum ScatterStage {
    Clear,
    FindLargest,
    Add,
    /// One thread for each total rounds it, and adds it to the table.
    Store,
}

/// The length and the stride of the indexed axis.
#[derive(CubeLaunch, CubeType)]
struct IndexedAxis {
    len: u32,
    stride: u32,
}

/// The element of the table that a value goes to, and whether its index is in range. An index out
/// of range goes to position 0 of the axis.
#[cube]
fn destination<E: Float, X: Int, W: Int>(
    table: &Tensor<E>,
    indices: &[X],
    axis: &IndexedAxis,
    value: u32,
) -> (u32, bool) {
    let (line, index, _fastest) = locate(table, 0usize, value);
    let picked = position::<X, W>(indices[index as usize], axis.len);
    (line + select(picked < axis.len, picked, 0u32) * axis.stride, picked < axis.len)
}

/// Adds or subtracts one word of a total, and gives the carry or the borrow.
#[cube]
fn add_word(totals: &mut [Atomic<u32>], at: usize, amount: u32, is_negative: bool) -> u32 {
    let mut carries = false;
    if amount > 0 && is_negative {
        carries = totals[at].fetch_sub(amount) < amount;
    } else if amount > 0 {
        carries = totals[at].fetch_add(amount) > u32::MAX - amount;
    }
    u32::cast_from(carries)
}

/// The exponent of an f32's magnitude. A subnormal one has that of the least normal number.
#[cube]
fn exponent(magnitude: u32) -> u32 {
    max(magnitude >> 23, 1u32)
}

/// Adds an f32, given by its bits, to the total that starts at `at`.
#[cube]
fn add_to_total(totals: &mut [Atomic<u32>], at: usize, bits: u32) {
    let (largest, magnitude) = (totals[at].load(), bits & MAGNITUDE);
    if magnitude == INFINITY {
        // The finite values no longer matter, so the lowest word notes the signs of the infinities.
        totals[at + 1].fetch_or((bits >> 31) + 1);
    } else if largest < INFINITY {
        // The largest value's mantissa fills the top of the two lower words.
        let mantissa = (magnitude << 8) & MAGNITUDE | select(magnitude >> 23 > 0, SIGN, 0u32);
        let shift = exponent(largest) - exponent(magnitude);
        let mut low = 0u32;
        let mut high = 0u32;
        if shift < 32 {
            high = mantissa >> shift;
            low = (mantissa << 1) << (31 - shift);
        } else if shift < 64 {
            low = mantissa >> (shift - 32);
        }
        // `high` ends in zeros or is small, so the carry cannot overflow it.
        let carry = add_word(totals, at + 1, low, bits >= SIGN);
        let carry = add_word(totals, at + 2, high + carry, bits >= SIGN);
        add_word(totals, at + 3, carry, bits >= SIGN);
    }
}

/// The total that starts at `at`, as an f32.
#[cube]
fn rounded_total(totals: &mut [Atomic<u32>], at: usize, largest: u32) -> f32 {
    let mut low = totals[at + 1].load();
    let mut middle = totals[at + 2].load();
    let mut high = totals[at + 3].load();
    let mut bits = NAN.runtime();
    if largest < INFINITY {
        let sign = high & SIGN;
        // Converted as it is, a small negative total would be the difference of two large numbers.
        if sign > 0 {
            high = (high ^ ALL_BITS) + u32::cast_from(low == 0 && middle == 0);
            middle = (middle ^ ALL_BITS) + u32::cast_from(low == 0);
            low = (low ^ ALL_BITS) + 1;
        }
        let word = comptime![0.5f32.powi(32)];
        let scaled =
            (f32::cast_from(low) * word + f32::cast_from(middle)) * word + f32::cast_from(high);
        bits = u32::reinterpret(scaled * 2.0f32 * f32::reinterpret(exponent(largest) << 23)) | sign;
    } else if largest == INFINITY && low < 3 {
        bits = INFINITY | (low - 1) << 31;
    }
    f32::reinterpret(bits)
}

/// The totals are those of the table's elements from `first` on.
#[cube(launch_unchecked)]
fn add_values<E: Float, X: Int, W: Int>(
    values: &[E],
    indices: &[X],
    totals: &mut [Atomic<u32>],
    table: &mut Tensor<E>,
    axis: &IndexedAxis,
    first: u32,
    count: u32,
    #[comptime] stage: ScatterStage,
    #[define(E, X, W)] _types: [ElemType; 3],
) {
    let value = ABSOLUTE_POS as u32;
    if value >= word(&*table, COUNT) {
        terminate!();
    }
    let (element, is_inside) = destination::<E, X, W>(&*table, indices, axis, value);
    if element < first || element - first >= count {
        terminate!();
    }
    let at = (element - first) as usize * TOTAL_WORDS;
    if comptime![stage == ScatterStage::Clear] {
        #[unroll]
        for offset in 0..TOTAL_WORDS {
            totals[at + offset].store(0u32);
        }
    } else if comptime![stage == ScatterStage::Store] {
        let largest = totals[at].exchange(TAKEN);
        if largest != TAKEN {
            let sum = f32::cast_from(table[element as usize]) + rounded_total(totals, at, largest);
            table[element as usize] = E::cast_from(sum);
        }
    } else {
        let bits = select(is_inside, u32::reinterpret(f32::cast_from(values[value as usize])), NAN);
        if comptime![stage == ScatterStage::FindLargest] {
            totals[at].fetch_max(bits & MAGNITUDE);
        } else {
            add_to_total(totals, at, bits);
        }
    }
}

#[cube(launch_unchecked)]
fn write_nans<E: Float, X: Int, W: Int>(
    indices: &[X],
    table: &mut Tensor<E>,
    axis: &IndexedAxis,
    nan: InputScalar,
    #[define(E, X, W)] _types: [ElemType; 3],
) {
    let value = ABSOLUTE_POS as u32;
    if value < word(&*table, COUNT) {
        let (element, is_inside) = destination::<E, X, W>(&*table, indices, axis, value);
        if !is_inside {
            table[element as usize] = nan.get::<E>();
        }
    }
}

/// What both kernels need to find each value's element.
struct Destinations {
    /// Its one row steps through the values, with their offsets in the table and in the indices.
    offsets: LaunchTable,
    axis: [u32; 2],
    types: [ElemType; 3],
}

impl Destinations {
    /// # Panics
    /// Unless the buffers hold the lookup's dense table and indices.
    fn new(lookup: &Lookup, table: &CubeTensor, indices: &CubeTensor) -> Self {
        let index_count = product(lookup.along.as_deref().expect("the lookup is along an axis"));
        assert!(has(table, product(&lookup.table)) && has(indices, index_count));
        assert!(!lookup.table.contains(&0));
        let table_strides = dense_strides(&lookup.table);
        let strides = lookup.rows.iter().zip(lookup.strides(&table_strides));
        let mut axes: PerAxis<Axis> =
            strides.map(|(&len, [src, dst])| Axis { len, src, dst }).collect();
        merge(&mut axes);
        axes.reverse();
        let [index, wide] = index_types(indices);
        Self {
            offsets: LaunchTable::single([0, 0], &axes),
            axis: [lookup.table[lookup.axis] as u32, table_strides[lookup.axis] as u32],
            types: [element_type(table.dtype), index, wide],
        }
    }

    fn grid(&self, client: &Client) -> CubeCount {
        grid(client, self.offsets.steps().div_ceil(CUBE))
    }

    fn axis(&self) -> IndexedAxisLaunch {
        IndexedAxisLaunch::new(self.axis[0], self.axis[1])
    }
}

/// Adds values of f32 or a narrower float into their table. All the tensors are dense, and `totals`
/// is scratch. If it has fewer totals than the table has elements, they serve one range after another.
pub(in super::super) fn add_exactly(
    lookup: &Lookup,
    table: &CubeTensor,
    indices: &CubeTensor,
    values: &CubeTensor,
    totals: &CubeTensor,
) {
    let (client, count) = (&table.client, totals.meta.num_elements() / TOTAL_WORDS);
    let destinations = Destinations::new(lookup, table, indices);
    assert!(has(values, product(&lookup.rows)) && values.dtype == table.dtype);
    assert!(has(totals, count * TOTAL_WORDS) && totals.dtype == DType::U32);
    for first in (0..product(&lookup.table)).step_by(count) {
        for stage in
            [ScatterStage::Clear, ScatterStage::FindLargest, ScatterStage::Add, ScatterStage::Store]
        {
            // SAFETY: the buffers hold these sizes, and every destination is in the table.
            unsafe {
                add_values::launch_unchecked(
                    client,
                    destinations.grid(client),
                    cube_dim(),
                    buffer(values, values.dtype),
                    buffer(indices, indices.dtype),
                    buffer(totals, totals.dtype),
                    with_table_as_shape(table, &destinations.offsets),
                    destinations.axis(),
                    first as u32,
                    count as u32,
                    stage,
                    destinations.types,
                );
            }
        }
    }
}

/// For each index out of range, writes NaN at position 0 of the axis. The tensors are dense.
pub(in super::super) fn mark_bad_indices(
    lookup: &Lookup,
    table: &CubeTensor,
    indices: &CubeTensor,
) {
    let (client, destinations) = (&table.client, Destinations::new(lookup, table, indices));
    // SAFETY: the buffers hold these sizes, and every destination is in the table.
    unsafe {
        write_nans::launch_unchecked(
            client,
            destinations.grid(client),
            cube_dim(),
            buffer(indices, indices.dtype),
            with_table_as_shape(table, &destinations.offsets),
            destinations.axis(),
            InputScalar::new(f64::NAN, destinations.types[0]),
            destinations.types,
        );
    }
}
