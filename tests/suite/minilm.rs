//! The optimiser and the CSV reader of the `minilm` example.

#[path = "../../examples/minilm/src/adamw.rs"]
mod adamw;
#[path = "../../examples/minilm/src/data.rs"]
mod data;

use burn::nn::LinearConfig;
use burn::optim::{AdamWConfig, GradientsParams, ModuleOptimizer};
use burn::prelude::*;

use crate::support::*;

#[test]
fn adamw_as_a_formula_follows_burns() {
    let device = Device::default().autodiff();
    let (start, x) = (LinearConfig::new(4, 3).init(&device), r_on([5, 4], &device).sin());
    let before = values(start.forward(x.clone()));
    let burns = AdamWConfig::new().with_epsilon(1e-3).with_weight_decay(0.2).init();
    let [ours, burns] =
        [ModuleOptimizer::from(adamw::FusedAdamW::new(1e-3, 0.2)), burns].map(|mut optimizer| {
            let trained = (1..=8).fold(start.clone(), |model, step| {
                let grads = ramp_loss(model.forward(x.clone()).square()).backward();
                let grads = GradientsParams::from_grads(grads, &model);
                optimizer.step(0.05 / f64::from(step), model, grads)
            });
            values(trained.forward(x.clone()))
        });
    approx::assert_abs_diff_ne!(ours[..], before[..], epsilon = 0.01);
    approx::assert_abs_diff_eq!(ours[..], burns[..], epsilon = 1e-4);
}

fn read(bytes: &[u8]) -> data::Fallible<data::Labelled> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, bytes)?;
    data::read_training(file.path())
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let spellings: [&[u8]; 2] = [
        b"text,label\n\"Yes, please\",yes\nnever,no\n",
        b"\xef\xbb\xbf\"text\",\"label\"\r\n\"Yes, please\", yes \r\n\r\nnever,no\r\n,\r\n",
    ];
    for bytes in spellings {
        let data::Labelled { labels, rows } = read(bytes).unwrap();
        assert_eq!(labels, ["no", "yes"]);
        assert_eq!(
            rows.iter().map(|row| (&*row.text, row.label)).collect::<Vec<_>>(),
            [("Yes, please", 1), ("never", 0)]
        );
    }
}

#[test]
fn a_fault_is_named_with_its_line() {
    let swapped: String = (0..300).map(|at| format!("{},text {at}\n", at % 2)).collect();
    let cases: [(&[u8], &[&str]); 10] = [
        (b"text,label\r\na,x\r\n\r\nb,c,x\r\n", &["line 4", "3 columns"]),
        (b"text,label\n\"a\nb\",x\nc,\n", &["line 4", "label is empty"]),
        (b"text;label\na;x\n", &["line 1", "1 column"]),
        (b"text,label\ncaf\xe9,x\n", &["line 2", "not UTF-8"]),
        (b"\xff\xfet\0,\0l\0\n\0", &["line 1", "not UTF-8"]),
        (b"text,label\na,\"x\nb,y\n", &["line 2", "quote is not closed"]),
        (b"a,x\nb,x\n", &["line 1", "must be a header"]),
        (b"text,label\n", &["at least one row"]),
        (b"", &["at least one row"]),
        (swapped.as_bytes(), &["line 1", "text must come first"]),
    ];
    cases.into_iter().for_each(|(bytes, words)| assert_error(read(bytes), words));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "text,label\r\na,x\r\nb,z\r\n").unwrap();
    assert_error(data::read_test(file.path(), &["x".into()]), &["line 3", "unknown label `z`"]);
    assert_error(data::read_training("missing.csv".as_ref()), &["missing.csv"]);
}
