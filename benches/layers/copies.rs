//! Copies, beside stock Burn and the floor: a plain copy of as many bytes.

use std::hint::black_box;

use burn::prelude::*;
use burn::tensor::DType;
use burn_shape_layers::prelude::*;

use crate::spellings::{self, Spelling, Spellings, input};
use crate::timing::{Bench, Contender, contender, export_folder, fastest};
use crate::workloads::{self, Workload};

/// The faster of one `memcpy` and one for each thread, between buffers that are already
/// mapped. On a GPU it is Burn's simplest kernel from one buffer to another.
pub fn floor(bytes: usize) -> Contender {
    if backend_path(&Device::default()) == BackendPath::Gpu {
        let source: Tensor<1> = input(&[bytes / 4], 0, DType::F32);
        return contender(move || source.clone().neg());
    }
    let with_threads = |threads: usize| {
        let (source, mut target) = (vec![1u8; bytes], vec![2u8; bytes]);
        let share = bytes.div_ceil(threads);
        contender(move || {
            let mut parts = black_box(&mut target).chunks_mut(share).zip(source.chunks(share));
            let (to, from) = parts.next().expect("there are bytes");
            rayon::in_place_scope(|scope| {
                parts.for_each(|(to, from)| scope.spawn(|_| to.copy_from_slice(from)));
                to.copy_from_slice(from);
            });
        })
    };
    fastest(vec![with_threads(1), with_threads(rayon::current_num_threads())])
}

fn bytes_of(spelling: &Spelling) -> Vec<u8> {
    use burn::backend::{Dispatch, TensorMetadata, ops::FloatTensorOps, ops::IntTensorOps};
    let data = |tensor: burn::backend::DispatchTensor| match tensor.dtype().is_float() {
        true => burn_std::future::block_on(Dispatch::float_into_data(tensor)),
        false => burn_std::future::block_on(Dispatch::int_into_data(tensor)),
    };
    spelling()
        .into_iter()
        .map(|tensor| data(tensor).unwrap().as_bytes().to_vec())
        .collect::<Vec<_>>()
        .concat()
}

/// Checks that the spellings agree, and returns their result too.
fn contenders(Spellings { ours, stock }: Spellings) -> ([Contender; 3], Vec<u8>) {
    let result = bytes_of(&ours);
    assert!(stock.iter().all(|stock| bytes_of(stock) == result), "stock Burn has another result");
    (
        [contender(ours), fastest(stock.into_iter().map(contender).collect()), floor(result.len())],
        result,
    )
}

fn export(workload: &Workload, result: &[u8]) {
    if let Some(folder) = export_folder() {
        let file = folder.join(workload.name.replace('/', "-"));
        std::fs::write(file.with_extension("json"), serde_json::json!(workload).to_string())
            .unwrap();
        std::fs::write(file.with_extension("bin"), result).unwrap();
    }
}

pub fn run(bench: &mut Bench) {
    const LABELS: [&str; 3] = ["ours", "stock", "floor"];
    let device = Device::default();
    let supported = |workload: &Workload| device.supports_dtype(workload.dtype);
    for workload in [workloads::headline(), workloads::variants(), workloads::scaled()]
        .concat()
        .into_iter()
        .filter(supported)
    {
        bench.case(&workload.name, LABELS, || {
            let (contenders, result) = contenders(match workload.dtype.is_float() {
                true => spellings::forward::<Float>(&workload),
                false => spellings::forward::<Int>(&workload),
            });
            export(&workload, &result);
            contenders
        });
    }
    for workload in workloads::headline().into_iter().filter(supported) {
        let name = format!("backward/{}", workload.name.rsplit('/').next().unwrap_or_default());
        bench.case(&name, LABELS, || contenders(spellings::backward(&workload)).0);
    }
    bench.case("convert/concat_f32_to_f16", ["ours", "stock"], || {
        let inputs = || [0, 1].map(|seed| input::<4, Float>(&[8, 32, 64, 64], seed, DType::F32));
        let (ours, stock) = (inputs(), inputs());
        let layer =
            ConcatLayerConfig::new(1).with_dtype(Some(burn::tensor::FloatDType::F16)).init();
        [
            contender(move || layer.forward(ours.clone())),
            contender(move || Tensor::cat(stock.clone().map(|x| x.cast(DType::F16)).into(), 1)),
        ]
    });
}
