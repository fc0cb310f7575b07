//! Trains a classifier of digits with Burn's own loop.

use burn::lr_scheduler::cosine::CosineAnnealingLrSchedulerConfig;
use burn::module::ModuleDisplay;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::optim::AdamConfig;
use burn::prelude::*;
use burn::train::metric::{AccuracyMetric, LossMetric};
use burn::train::{
    ClassificationOutput, InferenceStep, Learner, SupervisedTraining, TrainOutput, TrainStep,
};

use super::data::{BATCH_SIZE, Batch, Row, loader};
use super::progress::EpochLines;

/// A model that scores each digit for each image.
pub trait Classifier: Module + ModuleDisplay + 'static {
    fn scores(&self, images: Tensor<3>) -> Tensor<2>;
}

#[derive(Module, Debug)]
struct Steps<M> {
    model: M,
}

impl<M: Classifier> InferenceStep for Steps<M> {
    type Input = Batch;
    type Output = ClassificationOutput;

    fn step(&self, Batch { images, digits }: Batch) -> ClassificationOutput {
        let scores = self.model.scores(images);
        let loss = CrossEntropyLossConfig::new().with_smoothing(Some(0.1)).init(&scores.device());
        ClassificationOutput::new(loss.forward(scores.clone(), digits.clone()), scores, digits)
    }
}

impl<M: Classifier> TrainStep for Steps<M> {
    type Input = Batch;
    type Output = ClassificationOutput;

    fn step(&self, batch: Batch) -> TrainOutput<ClassificationOutput> {
        let output = InferenceStep::step(self, batch);
        TrainOutput::new(self, output.loss.backward(), output)
    }
}

/// Returns the model after its last epoch, ready for inference. The test rows are only
/// reported on; nothing is chosen by them.
pub fn train<M: Classifier>(
    model: M,
    (train, test): (Vec<Row>, Vec<Row>),
    epochs: usize,
    device: &Device,
) -> Result<M, Box<dyn std::error::Error>> {
    let schedule =
        CosineAnnealingLrSchedulerConfig::new(0.01, epochs * train.len().div_ceil(BATCH_SIZE))
            .init()?;
    let logs = tempfile::tempdir()?;
    let result = SupervisedTraining::new(
        logs.path(),
        loader(train, device),
        loader(test, &device.clone().without_autodiff()),
    )
    .metrics((LossMetric::new(), AccuracyMetric::new()))
    .renderer(Box::new(EpochLines::default()))
    .with_application_logger(None)
    .num_epochs(epochs)
    .launch(Learner::new(Steps { model }, AdamConfig::new().init(), schedule));
    match result.error {
        Some(error) => Err(error.into()),
        None => Ok(result.model.model.valid()),
    }
}
