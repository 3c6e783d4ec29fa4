//! Test helpers: simulated sessions, evaluation shortcuts and CLI invocation.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use evofa_core::{
    Head, Result,
    method::{Method, Split},
    random::{self, Purpose},
    report::{Findings, Report, Score},
    session::{BANDS, ReadOptions, Session, Windows},
    settings::Settings,
};
use evofa_engine::{
    fewshot::Calibration,
    job::{self, Engine, Task, WorkerPool, device},
    model::{Model, ModelSet},
};
use evofa_eval::episode::Episode;
use itertools::{Itertools, iproduct};

pub const CHANNELS_10_20: &str = "Fp1 Fp2 F3 F4 F7 F8 T7 T8 C3 C4 P7 P8 P3 P4 O1 O2 Fz Cz Pz";

/// A simulated session. Each value is 2.5 plus independent Gaussian class, trial and window effects.
#[derive(Clone, Copy)]
pub struct Simulation {
    /// The class of each trial, one letter per trial.
    pub trial_classes: &'static str,
    /// The number of windows per trial.
    pub trial_length: usize,
    pub channels: &'static str,
    pub class_sd: f32,
    pub trial_sd: f32,
    pub noise_sd: f32,
    /// The lag-1 autocorrelation of the window noise.
    pub autocorrelation: f32,
    pub seed: u64,
}

pub const DEFAULT_SIMULATION: Simulation = Simulation {
    trial_classes: "abcbcacabacbbac",
    trial_length: 24,
    channels: CHANNELS_10_20,
    class_sd: 0.08,
    trial_sd: 0.05,
    noise_sd: 0.3,
    autocorrelation: 0.0,
    seed: 0,
};

impl Simulation {
    pub fn to_csv(self) -> String {
        let names = iproduct!(self.channels.split(' '), BANDS).map(|(channel, (band, _))| format!("{channel}_{band}"));
        let (names, rng) = (names.collect_vec(), &mut random::create_rng(self.seed, Purpose::Sample, [1, 0]));
        let mut sample_vector = |sd: f32| names.iter().map(|_| sd * random::sample_normal(rng)).collect_vec();
        let class_effects = [(); 5].map(|()| sample_vector(self.class_sd));
        let mut lines = vec![format!("label,trial,{}", names.join(","))];
        for (trial, label) in self.trial_classes.chars().enumerate() {
            let (class_effect, trial_effect) =
                (&class_effects[label as usize - 'a' as usize], sample_vector(self.trial_sd));
            let mut noise = sample_vector(self.noise_sd);
            for _ in 0..self.trial_length {
                let innovation = sample_vector(self.noise_sd * (1.0 - self.autocorrelation.powi(2)).sqrt());
                noise = noise.iter().zip(innovation).map(|(old, new)| self.autocorrelation * old + new).collect();
                let values = (0..names.len())
                    .map(|i| format!("{:.4}", 2.5 + class_effect[i] + trial_effect[i] + noise[i]))
                    .join(",");
                lines.push(format!("{label},{trial},{values}"));
            }
        }
        lines.join("\n") + "\n"
    }

    pub fn to_session(self) -> Session {
        parse_session(self.to_csv()).unwrap()
    }
}

pub fn parse_session(bytes: impl AsRef<[u8]>) -> Result<Session> {
    Ok(evofa_io::read_sessions("file", bytes.as_ref(), &ReadOptions::default())?.remove(0))
}

#[track_caller]
pub fn assert_error_contains<T>(result: Result<T>, expected: &str) {
    let message = result.err().expect("expected an error").to_string();
    assert!(message.contains(expected), "\"{message}\" does not contain \"{expected}\"");
}

pub fn read_fixture(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)).unwrap()
}

pub fn shared_path(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("EVOFA_DATA").expect("EVOFA_DATA is set")).join(path)
}

pub fn create_settings(methods: &[Method], shots: &[usize], episode_count: usize) -> Settings {
    Settings {
        methods: methods.into(),
        shots: shots.into(),
        episodes: episode_count,
        permutations: 0,
        ..Settings::default()
    }
}

/// Loads the G2G network for `head` from models/.
pub fn load_eegmat_model(head: Head) -> Model {
    Model::from_bytes(&read_fixture(&format!("../../models/{head}-eegmat.safetensors"))).unwrap()
}

fn evaluate_on_threads(sessions: &[Session], model: Option<Model>, settings: &Settings) -> Result<Report> {
    let (models, pool) = (&ModelSet::new(model)?, &mut WorkerPool::on_threads(2));
    pollster::block_on(job::evaluate(sessions, models, settings, pool, &mut drop))
}

pub fn evaluate_all(sessions: &[Session], settings: &Settings) -> Result<Report> {
    evaluate_on_threads(sessions, None, settings)
}

pub fn evaluate(session: Session, settings: &Settings) -> Result<Findings> {
    evaluate_with_model(session, None, settings)
}

pub fn evaluate_with_model(session: Session, model: Option<Model>, settings: &Settings) -> Result<Findings> {
    Ok(evaluate_on_threads(&[session], model, settings)?.sessions.remove(0))
}

/// Returns one episode's `[query_count, class_count]` probabilities, for a method without a network.
pub fn estimate_probabilities(
    windows: &Windows,
    method: Method,
    calibration: Calibration,
    episode: Episode,
) -> Vec<f32> {
    let mut engine = Engine::new(device::open_cpu());
    pollster::block_on(engine.execute_task(Task::UseSession(windows.clone()))).unwrap();
    let task = Task::EstimateProbabilities { method, calibration, episode, queries: Box::new(windows.clone()) };
    pollster::block_on(engine.execute_task(task)).unwrap().try_as_values().unwrap().to_vec()
}

pub fn get_score(findings: &Findings, split: Split, method: Method, shots: usize) -> &Score {
    findings.find_score(split, method, shots).unwrap()
}

pub fn has_warning(findings: &Findings, text: &str) -> bool {
    findings.iter_cautions().any(|caution| caution.contains(text))
}

pub fn mean_accuracy(report: &Report, split: Split, method: Method, shots: usize) -> f64 {
    let accuracies = report.sessions.iter().map(|session| get_score(session, split, method, shots).accuracy);
    accuracies.sum::<f64>() / report.sessions.len() as f64
}

/// Runs the CLI in `directory`. `arguments` is split at spaces.
pub fn run_cli(directory: impl AsRef<Path>, arguments: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_evofa")).current_dir(directory).args(arguments.split(' ')).output().unwrap()
}

pub fn run_cli_json<T: serde::de::DeserializeOwned>(directory: impl AsRef<Path>, arguments: &str) -> T {
    let output = run_cli(directory, &format!("{arguments} --json"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}
