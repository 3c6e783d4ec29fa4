//! Describes how the calibration and the recording were read, and checks the flags that they share.

use evofa_core::{
    Error, Result, require,
    session::{Origin, ReadOptions, UnvalidatedFeatures, montage::contains_channel},
    text::format_list,
};
use itertools::Itertools;

/// Returns a sentence with the format, sample rate and window length of `features`, and no file name.
pub fn describe_reading(role: &str, features: &UnvalidatedFeatures, options: &ReadOptions) -> Result<String> {
    let origin = match features.provenance.sample_rate {
        Some(Origin::User) => "as given",
        Some(Origin::Inferred) => "from its timestamps",
        Some(Origin::Format) | None => "from its format",
    };
    let rate = match &features.sample_rates[..] {
        [] => String::new(),
        rates => format!(" at {} Hz ({origin})", format_list(rates)),
    };
    let user_seconds = features.get_file_options(options)?.window_seconds.filter(|_| !features.is_computed);
    let length =
        user_seconds.or(features.window_seconds).map_or("unstated length".into(), |seconds| format!("{seconds} s"));
    Ok(format!("The {role} was read as {}{rate}, in windows of {length}.", features.layout))
}

/// Fails if `--reference average` would average the two `inputs` over different channels.
pub fn check_average_reference(inputs: [&UnvalidatedFeatures; 2], options: &ReadOptions) -> Result<()> {
    let is_averaged = options.reference.iter().any(|name| name.eq_ignore_ascii_case("average"));
    let is_unshared = |name: &&String| inputs.iter().any(|features| !contains_channel(&features.channels, name));
    let unshared = inputs.iter().flat_map(|features| &features.channels).filter(is_unshared).join(",");
    require!(
        !is_averaged || unshared.is_empty() || inputs.iter().any(|features| !features.is_computed),
        "the calibration and the recording would have different average references; add {unshared} to --drop-channels"
    );
    Ok(())
}

/// Fails if `--scale` or `--window-seconds` contradicts only one of the two `inputs`. It was then meant for the other,
/// and would disguise features that cannot be compared.
pub fn check_overrides(inputs: [&UnvalidatedFeatures; 2], options: &ReadOptions) -> Result<()> {
    let scales = inputs.map(|features| features.scale.map(|scale| scale.to_string()));
    let lengths = inputs.map(|features| features.window_seconds.map(|seconds| seconds.to_string()));
    let flags = [
        ("scale", options.scale.map(|scale| scale.to_string()), scales),
        ("window-seconds", options.window_seconds.map(|seconds| seconds.to_string()), lengths),
    ];
    for (flag, given, stated) in flags.iter().filter(|(_, _, stated)| stated[0] != stated[1]) {
        for (features, stated) in inputs.iter().zip(stated) {
            let is_applied = !features.is_computed && !features.is_set_by_manifest(flag);
            if let (Some(given), Some(stated)) = (given, stated)
                && is_applied
                && given != stated
            {
                let text = format!(
                    "its {flag} is {stated}, but --{flag} {given} applies to both the calibration and the recording; \
                     if the file is wrong, give it a `{flag}` in a manifest"
                );
                return Err(Error::Invalid(text).with_context(&features.name));
            }
        }
    }
    Ok(())
}
