//! One line for each epoch. Burn's plain renderer prints a struct for each batch, without metrics.

use std::collections::{BTreeMap, HashMap};

use burn::train::logger::{EvaluationProgressLogger, TrainingProgressLogger};
use burn::train::metric::{MetricDefinition, MetricId};
use burn::train::renderer::{
    EvaluationName, MetricState, MetricsRenderer, MetricsRendererEvaluation,
    MetricsRendererTraining,
};

#[derive(Default)]
pub struct EpochLines {
    names: HashMap<MetricId, String>,
    /// Each metric's mean so far, by split and name.
    means: BTreeMap<(&'static str, String), f64>,
}

impl EpochLines {
    fn record(&mut self, split: &'static str, state: MetricState) {
        if let MetricState::Numeric(entry, Some(mean)) = state {
            self.means.insert((split, self.names[&entry.metric_id].to_lowercase()), mean.current());
        }
    }
}

impl MetricsRendererTraining for EpochLines {
    fn update_train(&mut self, state: MetricState) {
        self.record("train", state);
    }

    fn update_valid(&mut self, state: MetricState) {
        self.record("held-out", state);
    }
}

impl TrainingProgressLogger for EpochLines {
    fn update_epoch(&mut self, epoch: usize) {
        let means = self
            .means
            .iter()
            .rev()
            .map(|((split, name), mean)| format!("{split} {name} {mean:7.3}"));
        println!("epoch {epoch:2}   {}", means.collect::<Vec<_>>().join("   "));
    }

    fn start(&mut self, _: usize, _: usize, _: Option<usize>, _: Option<&str>) {}
    fn start_split(&mut self, _: &str, _: usize) {}
    fn update_split(&mut self, _: usize) {}
    fn end_split(&mut self) {}
    fn end(&mut self) {}
    fn log_event_training(&mut self, _: String) {}
}

impl MetricsRenderer for EpochLines {
    fn register_metric(&mut self, definition: MetricDefinition) {
        self.names.insert(definition.metric_id, definition.name.to_string());
    }

    fn manual_close(&mut self) {}
}

impl MetricsRendererEvaluation for EpochLines {
    fn update_test(&mut self, _: EvaluationName, _: MetricState) {}
}

impl EvaluationProgressLogger for EpochLines {
    fn start_global_progress(&mut self, _: usize) {}
    fn start_test(&mut self, _: &str, _: usize) {}
    fn update_test_progress(&mut self, _: usize) {}
    fn end_test(&mut self) {}
    fn end_global_progress(&mut self) {}
    fn log_event_evaluation(&mut self, _: String) {}
}
