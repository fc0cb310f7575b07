//! Runs contenders under criterion, and sets their medians side by side.

use std::cell::LazyCell;
use std::hint::black_box;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use burn::prelude::*;
use burn_shape_layers::{BackendPath, backend_path};
use criterion::{Criterion, SamplingMode};

/// Does the work this many times, and returns how long that took.
pub type Contender = Box<dyn FnMut(u64) -> Duration>;

/// On a GPU, it waits for each result, and keeps it until then so that fusion cannot skip it.
pub fn contender<T>(mut work: impl FnMut() -> T + 'static) -> Contender {
    let device = Device::default();
    let queued = backend_path(&device) != BackendPath::Cpu;
    Box::new(move |iterations| {
        let start = Instant::now();
        for _ in 0..iterations {
            let _result = black_box(work());
            if queued {
                device.sync().expect("the device works");
            }
        }
        start.elapsed()
    })
}

/// The fastest of several ways to do the same work, by a short trial.
pub fn fastest(mut ways: Vec<Contender>) -> Contender {
    if ways.len() > 1 {
        let mut best = vec![Duration::MAX; ways.len()];
        for _ in 0..5 {
            for (way, best) in ways.iter_mut().zip(&mut best) {
                let once = way(1).as_nanos().max(1) as u64;
                let iterations = (10_000_000 / once).max(1);
                *best = (*best).min(way(iterations) / iterations as u32);
            }
        }
        let winner = (0..ways.len()).min_by_key(|&at| best[at]);
        ways.swap(0, winner.unwrap_or(0));
    }
    ways.swap_remove(0)
}

/// In microseconds.
pub fn median(mut samples: Vec<Duration>) -> f64 {
    samples.sort();
    1e6 * samples[samples.len() / 2].as_secs_f64()
}

/// Where `compare.py` wants each copy's description, result and times.
pub fn export_folder() -> Option<PathBuf> {
    std::env::var_os("SHAPE_LAYERS_EXPORT").map(PathBuf::from)
}

pub struct Bench {
    criterion: Criterion,
    /// Each case, with its contenders' medians in microseconds.
    medians: Vec<(String, Vec<(&'static str, f64)>)>,
}

const SAMPLES: usize = 20;

impl Bench {
    pub fn from_args() -> Self {
        let device = Device::default();
        println!("{device:?}, on the {:?} path", backend_path(&device));
        let criterion = Criterion::default()
            .sample_size(SAMPLES)
            .nresamples(2000)
            .warm_up_time(Duration::from_millis(200))
            .measurement_time(Duration::from_millis(600));
        Self { criterion: criterion.configure_from_args(), medians: Vec::new() }
    }

    /// `prepare` runs only if the filter selects the case.
    pub fn case<const N: usize>(
        &mut self,
        name: &str,
        labels: [&'static str; N],
        prepare: impl FnOnce() -> [Contender; N],
    ) {
        let mut contenders = LazyCell::new(prepare);
        let mut group = self.criterion.benchmark_group(name);
        group.sampling_mode(SamplingMode::Flat);
        let mut medians = Vec::new();
        for (at, label) in labels.into_iter().enumerate() {
            let mut samples = Vec::new();
            group.bench_function(label, |bencher| {
                let contender = &mut contenders[at];
                bencher.iter_custom(|iterations| {
                    let time = contender(iterations);
                    samples.push(1e6 * time.as_secs_f64() / iterations as f64);
                    time
                });
            });
            // The earlier ones are the warm-up.
            let mut samples = samples.split_off(samples.len().saturating_sub(SAMPLES));
            samples.sort_by(f64::total_cmp);
            medians.extend(samples.get(samples.len() / 2).map(|&median| (label, median)));
            #[cfg(feature = "_cube")]
            if !samples.is_empty() {
                println!(
                    "{name}/{label}: {} launches",
                    crate::fusion_cases::launches(|| contenders[at](1))
                );
            }
        }
        if !medians.is_empty() {
            self.medians.push((name.into(), medians));
        }
    }

    /// Like [`Self::case`], but the contenders take turns, so that a machine whose speed drifts
    /// slows all alike. Criterion sees only the first one's time.
    pub fn in_turns<const N: usize>(
        &mut self,
        name: &str,
        labels: [&'static str; N],
        prepare: impl FnOnce() -> [Contender; N],
    ) {
        let mut contenders = LazyCell::new(prepare);
        let mut samples = [(); N].map(|()| Vec::new());
        let mut group = self.criterion.benchmark_group(name);
        group.sampling_mode(SamplingMode::Flat).sample_size(SAMPLES / 2).bench_function(
            labels[0],
            |bencher| {
                let contenders = &mut *contenders;
                bencher.iter_custom(|iterations| {
                    let mut first = Duration::ZERO;
                    for _ in 0..iterations {
                        // Each leaves the caches and the allocator to another one every time.
                        let mut order: [usize; N] = std::array::from_fn(|at| at);
                        fastrand::shuffle(&mut order);
                        order.into_iter().for_each(|at| samples[at].push(contenders[at](1)));
                        first += samples[0][samples[0].len() - 1];
                    }
                    first
                });
            },
        );
        if !samples[0].is_empty() {
            self.medians.push((name.into(), labels.into_iter().zip(samples.map(median)).collect()));
        }
    }

    /// Runs `work` once, if the filter selects it. It prints its own report.
    pub fn once(&mut self, name: &str, work: impl FnOnce()) {
        let mut work = Some(work);
        self.criterion.bench_function(name, |bencher| {
            work.take().into_iter().for_each(|work| work());
            bencher.iter(|| black_box(0));
        });
    }

    pub fn report(self) {
        println!("\nMedians in µs, and each as a multiple of the first:");
        for (name, medians) in &self.medians {
            let cell = |(label, median): &(_, f64)| {
                format!("{label:>9} {median:10.2} {:8.2}×", median / medians[0].1)
            };
            println!("{name:34}{}", medians.iter().map(cell).collect::<String>());
        }
        if let Some(folder) = export_folder() {
            std::fs::write(
                folder.join("medians.json"),
                serde_json::json!(self.medians).to_string(),
            )
            .unwrap();
        }
    }
}

/// A contender that gets a fresh handle on its input at each call.
pub fn on<T: Clone + 'static, O>(input: &T, work: impl Fn(T) -> O + 'static) -> Contender {
    let input = input.clone();
    contender(move || work(input.clone()))
}
