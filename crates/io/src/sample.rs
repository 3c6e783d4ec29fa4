//! A simulated session for trying the product: cortical sources and artefacts, mixed by volume conduction.
//!
//! The constants match descriptive statistics of real recordings (docs/page.md). Never tune them on a method's score.

use std::{
    array,
    f32::consts::{E, PI},
};

use evofa_core::{
    diagnostic::Diagnostics,
    random::{self, Purpose, Rng, sample_normal},
    session::{
        BANDS, Band, Scale, UnvalidatedFeatures,
        montage::{self, Position},
        paths::SAMPLE_NAME,
    },
};
use itertools::{Itertools, izip};

const CHANNELS: &str = "Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2";
const CHANNEL_COUNT: usize = 19;
const CLASSES: [&str; 3] = ["negative", "neutral", "positive"];
const TRIAL_CLASSES: [usize; 15] = [2, 1, 0, 0, 2, 1, 1, 0, 2, 0, 1, 2, 1, 2, 0];
const TRIAL_WINDOWS: usize = 40;

/// One value for each of the standard bands.
type Spectrum = [f32; BANDS.len()];

/// The scalp sites above the cortical sources.
const CORTICAL_SITES: &str =
    "AFp3 AFp4 AFFz FFC5h FFC6h FFT7 FFT8 FCC1 FCC2 C5 C6 TTP7 TTP8 CPz CPP3 CPP4 PPO7 PPO8 PPO1 PPO2 POO3 POO4";
/// A dipole's distance from the centre of the unit head. It is deeper than the cortex, to blur as the skull does.
const DIPOLE_RADIUS: f32 = 0.52;
/// Background power falls as 1 / f to this exponent.
const SPECTRAL_EXPONENT: f32 = 1.5;
/// Amplitude spectral densities at 1 Hz, in µV/√Hz.
const CORTICAL_DENSITY: f32 = 3.0;
const REFERENCE_DENSITY: f32 = 6.2;
const SENSOR_DENSITY: f32 = 0.18;
/// Root-mean-square amplitudes in µV. That of alpha applies at the back of the head.
const ALPHA_AMPLITUDE: f32 = 2.0;
const BLINK_SPECTRUM: Spectrum = [50.0, 20.0, 5.0, 0.0, 0.0];
const MUSCLE_SPECTRUM: Spectrum = [0.0, 0.0, 0.5, 2.5, 2.5];
/// The fraction of `ALPHA_AMPLITUDE` that the reference picks up.
const REFERENCE_ALPHA_WEIGHT: f32 = 0.5;
/// The standard normal quantile above which an artefact occurs: in 16% of windows.
const ARTEFACT_THRESHOLD: f32 = 1.0;
/// The standard deviations of a source's log amplitude: slow, by trial, and by trial for all sources together.
const SLOW_SD: f32 = 0.23;
const TRIAL_SD: f32 = 0.24;
const SHARED_TRIAL_SD: f32 = 0.09;
/// The lag-1 autocorrelation of the slow fluctuation.
const AUTOCORRELATION: f32 = 0.6;
/// A class, the site around which it modulates the cortical sources, and the relative change in their log amplitudes.
const CLASS_EFFECTS: [(usize, &str, Spectrum); 6] = [
    (0, "Fz", [1.0, 1.0, 0.0, 0.0, 0.0]),
    (0, "F4", [0.0, 0.0, -1.0, 0.5, 0.5]),
    (1, "POz", [0.0, 0.5, 0.5, 0.5, 0.0]),
    (2, "F3", [0.0, 0.0, -1.0, 0.0, 0.0]),
    (2, "T7", [0.0, 0.0, 0.0, 0.3, 0.6]),
    (2, "T8", [0.0, 0.0, 0.0, 0.3, 0.6]),
];
const CLASS_EFFECT_SCALE: f32 = 0.9;
/// A class effect falls by a factor of e as the cosine of the angle from its site falls by this much.
const CLASS_EFFECT_WIDTH: f32 = 0.4;
/// The independent real and imaginary Fourier coefficients in each band of a 1 s Hann window. They set the chi-square
/// estimation noise.
const COEFFICIENT_COUNTS: [usize; BANDS.len()] = [4, 4, 6, 14, 16];

#[derive(Clone, Copy, PartialEq)]
enum SourceKind {
    Cortical(Position),
    Reference,
    Blink,
    Muscle,
}

/// A signal that reaches every electrode.
struct Source {
    kind: SourceKind,
    gains: [f32; CHANNEL_COUNT],
    spectrum: Spectrum,
    /// The change in log amplitude in the current trial.
    trial_offsets: Spectrum,
    /// A standard normal AR(1) process.
    slow_state: f32,
}

impl Source {
    /// Draws the offsets of a trial of `class`, in addition to the `shared_offsets` of all sources.
    fn start_trial(&mut self, class: usize, shared_offsets: Spectrum, rng: &mut Rng) {
        (self.trial_offsets, self.slow_state) = (shared_offsets, sample_normal(rng));
        // The reference sums many distant sources, whose own variations average out.
        if self.kind != SourceKind::Reference {
            self.trial_offsets.iter_mut().for_each(|offset| *offset += TRIAL_SD * sample_normal(rng));
        }
        let SourceKind::Cortical(position) = self.kind else { return };
        for (_, site, changes) in CLASS_EFFECTS.iter().filter(|effect| effect.0 == class) {
            let weight = CLASS_EFFECT_SCALE * ((compute_cosine(position, site) - 1.0) / CLASS_EFFECT_WIDTH).exp();
            izip!(&mut self.trial_offsets, changes).for_each(|(offset, change)| *offset += weight * change);
        }
    }

    /// Advances by one window, and returns each band's amplitude in it.
    fn sample_amplitudes(&mut self, rng: &mut Rng) -> Spectrum {
        self.slow_state =
            AUTOCORRELATION * self.slow_state + (1.0 - AUTOCORRELATION.powi(2)).sqrt() * sample_normal(rng);
        let is_active = match self.kind {
            SourceKind::Cortical(_) | SourceKind::Reference => true,
            SourceKind::Blink => sample_normal(rng) > ARTEFACT_THRESHOLD,
            // A muscle burst can last several windows.
            SourceKind::Muscle => self.slow_state > ARTEFACT_THRESHOLD,
        };
        let gain = if is_active { (SLOW_SD * self.slow_state).exp() } else { 0.0 };
        array::from_fn(|band| gain * self.spectrum[band] * self.trial_offsets[band].exp())
    }
}

/// Generates the sample, which is the same on every call.
pub fn generate_sample() -> UnvalidatedFeatures {
    let (mut sources, rng) = (create_sources(), &mut random::create_rng(0, Purpose::Sample, [0, 0]));
    let (mut values, mut labels, mut trials) = (Vec::new(), Vec::new(), Vec::new());
    for (trial_index, class) in TRIAL_CLASSES.into_iter().enumerate() {
        let shared_offsets = BANDS.map(|_| SHARED_TRIAL_SD * sample_normal(rng));
        sources.iter_mut().for_each(|source| source.start_trial(class, shared_offsets, rng));
        for _ in 0..TRIAL_WINDOWS {
            values.extend(simulate_window(&mut sources, rng).as_flattened());
            labels.push(CLASSES[class].to_owned());
            trials.push(trial_index.to_string());
        }
    }
    let note = "These values are simulated. They say nothing about accuracy on people.";
    UnvalidatedFeatures {
        name: SAMPLE_NAME.into(),
        layout: "simulated data".into(),
        values,
        channels: CHANNELS.split(' ').map(String::from).collect(),
        bands: Band::list_standard_names(),
        labels: Some(labels),
        classes: CLASSES.map(String::from).into(),
        trials: Some(trials),
        scale: Some(Scale::Textbook),
        window_seconds: Some(1.0),
        diagnostics: Diagnostics::from_notes([note]),
        ..UnvalidatedFeatures::default()
    }
}

fn create_sources() -> Vec<Source> {
    let create_source =
        |kind, gains, spectrum| Source { kind, gains, spectrum, trial_offsets: Spectrum::default(), slow_state: 0.0 };
    let mut sources = vec![
        create_source(
            SourceKind::Reference,
            [1.0; _],
            compute_brain_spectrum(REFERENCE_DENSITY, REFERENCE_ALPHA_WEIGHT),
        ),
        create_source(SourceKind::Blink, compute_gains("NFpz"), BLINK_SPECTRUM),
        create_source(SourceKind::Muscle, compute_gains("FTT9h"), MUSCLE_SPECTRUM),
        create_source(SourceKind::Muscle, compute_gains("FTT10h"), MUSCLE_SPECTRUM),
    ];
    for site in CORTICAL_SITES.split(' ') {
        let position = locate_site(site);
        let posterior_weight = ((1.0 - position[1] as f32) / 2.0).powi(2);
        let spectrum = compute_brain_spectrum(CORTICAL_DENSITY, posterior_weight);
        sources.push(create_source(SourceKind::Cortical(position), compute_gains(site), spectrum));
    }
    sources
}

/// Returns the differential entropy of the next window in each channel and band.
fn simulate_window(sources: &mut [Source], rng: &mut Rng) -> [Spectrum; CHANNEL_COUNT] {
    let amplitudes = sources.iter_mut().map(|source| source.sample_amplitudes(rng)).collect_vec();
    let mut entropies = [Spectrum::default(); CHANNEL_COUNT];
    for (band, count, sensor_amplitude) in izip!(0.., COEFFICIENT_COUNTS, integrate_power_law(SENSOR_DENSITY, 0.0)) {
        let mut energies = [0.0; CHANNEL_COUNT];
        for _ in 0..count {
            let mut coefficients = [0.0; CHANNEL_COUNT];
            for (source, amplitude) in izip!(&*sources, &amplitudes).filter(|(_, amplitude)| amplitude[band] > 0.0) {
                let coefficient = amplitude[band] * sample_normal(rng);
                izip!(&mut coefficients, &source.gains).for_each(|(sum, gain)| *sum += gain * coefficient);
            }
            izip!(&mut energies, coefficients).for_each(|(energy, value)| *energy += value * value);
        }
        for (entropy, energy) in izip!(&mut entropies, energies) {
            // Only the sensor noise along the signal's coefficient vector is drawn; the rest adds its expected energy.
            let parallel = f32::sqrt(energy) + sensor_amplitude * sample_normal(rng);
            let power = (parallel.powi(2) + (count - 1) as f32 * sensor_amplitude.powi(2)) / count as f32;
            entropy[band] = 0.5 * (2.0 * PI * E * power).ln();
        }
    }
    entropies
}

/// Returns each band's amplitude for a 1/f background and an alpha peak.
fn compute_brain_spectrum(density: f32, alpha_weight: f32) -> Spectrum {
    let mut spectrum = integrate_power_law(density, SPECTRAL_EXPONENT);
    spectrum[2] += ALPHA_AMPLITUDE * alpha_weight;
    spectrum
}

/// Returns each band's amplitude for a power spectral density of `density`² / f^`exponent`. `exponent` must not be 1.
fn integrate_power_law(density: f32, exponent: f32) -> Spectrum {
    let integrate = |hertz: f64| (hertz as f32).powf(1.0 - exponent) / (1.0 - exponent);
    BANDS.map(|(_, [low, high])| density * (integrate(high) - integrate(low)).sqrt())
}

/// Returns each channel's potential against linked earlobes, from a radial dipole that gives 1 at `site` above it.
fn compute_gains(site: &str) -> [f32; CHANNEL_COUNT] {
    let compute_potential = |electrode: &str| {
        let cosine = compute_cosine(locate_site(site), electrode);
        let squared_distance = 1.0 + DIPOLE_RADIUS * (DIPOLE_RADIUS - 2.0 * cosine);
        (cosine - DIPOLE_RADIUS) * (1.0 - DIPOLE_RADIUS).powi(2) / squared_distance.powf(1.5)
    };
    let reference = (compute_potential("A1") + compute_potential("A2")) / 2.0;
    let gains = CHANNELS.split(' ').map(|channel| compute_potential(channel) - reference);
    gains.collect_array().expect("CHANNELS has CHANNEL_COUNT names")
}

fn compute_cosine(position: Position, site: &str) -> f32 {
    izip!(position, locate_site(site)).map(|(a, b)| a * b).sum::<f64>() as f32
}

fn locate_site(name: &str) -> Position {
    montage::locate_electrode(name).expect("every site is a 10-5 name")
}
