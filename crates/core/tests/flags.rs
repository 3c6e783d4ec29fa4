//! Tests of the conversions that derive from each option's declaration.

use evofa_core::{
    flags::FormField,
    session::ReadOptions,
    settings::{FigureSettings, LabellingSettings, Protocol, Settings, StudySettings, TrainConfig},
};

/// A non-default value for every reading flag.
const READING_QUERY: &str = "scale=seed&window-seconds=0.5&columns=band-major&person=folder,word-1&drop-classes=-1,rest&merge-classes=ab=a+b\
     &drop-channels=T7,T8&drop-bands=beta,gamma&drop-missing=true&feature=de_LDS&rating=arousal&threshold=-2.5\
     &variable=data&axes=windows,channels&label-column=state&trial-column=none&channels=Fp1,Fp2&sample-rate=250\
     &labels=a,b&events=left,right&trial-seconds=4&step-seconds=0.25&bands=mu:8-12,beta:14-31&representation=spectrum&notch=50&reject=100\
     &smooth-features=3&epoch-start=-0.5&epoch-end=2&pick-channels=C3,C4&interpolate=bads,Cz&reference=M1,M2\
     &band-pass=8-30&resample=128";

/// Generates the tests of an option struct, given a non-default value for every flag as a URL query.
macro_rules! test_flags {
    ($module:ident, $type:ty, $query:expr) => {
        mod $module {
            use super::*;

            #[test]
            fn every_flag_round_trips_through_text() {
                let (mut options, expected) = (<$type>::default(), split_query($query));
                for ((name, text), (_, default)) in expected.iter().zip(options.list_flags()) {
                    assert_ne!(*text, default, "{name}");
                    assert_eq!(options.set_flag(name, text), Ok(true), "{name}");
                }
                assert_eq!(options.list_flags(), expected);
                assert_eq!(options.set_flag("unknown", "1"), Ok(false));
            }

            #[test]
            fn form_positions_are_consecutive() {
                check_positions(<$type>::FORM_FIELDS);
            }

            #[test]
            #[cfg(feature = "cli")]
            fn command_line_has_the_url_names_values_and_defaults() {
                use clap::{Args, FromArgMatches};
                let command = <$type>::augment_args(clap::Command::new("evofa").no_binary_name(true));
                let parse = |arguments: Vec<String>| {
                    <$type>::from_arg_matches(&command.clone().try_get_matches_from(arguments).unwrap()).unwrap()
                };
                let expected = split_query($query);
                let names = command.get_arguments().filter_map(|argument| argument.get_long());
                assert_eq!(Vec::from_iter(names), Vec::from_iter(expected.iter().map(|(name, _)| *name)));
                let arguments = expected.iter().map(|(name, text)| format!("--{name}={text}").replace("=true", ""));
                assert_eq!(parse(arguments.collect()).list_flags(), expected);
                assert_eq!(parse(Vec::new()), <$type>::default());
            }
        }
    };
}

test_flags!(
    evaluation,
    Settings,
    "methods=lda,protonet+evofa&shots=0,7&unit=trial&episodes=3&split=time&iterations=4&snapshots=5&permutations=6&target=70\
     &calibration-seconds=30&seed=4294967295"
);
test_flags!(figure, FigureSettings, "axis-range=40,90.5&title=Rest, then task");
test_flags!(
    labelling,
    LabellingSettings,
    "method=lda&shots=2&first-trials=3&smooth=4&calibration-session=1&recording-session=2&seed=5"
);
test_flags!(training, TrainConfig, "train-episodes=7&width=8&task=workload&credit=A, B and C");
test_flags!(reading, ReadOptions, READING_QUERY);

fn split_query(query: &'static str) -> Vec<(&'static str, String)> {
    query.split('&').map(|pair| pair.split_once('=').unwrap()).map(|(name, text)| (name, text.into())).collect()
}

fn check_positions(fields: &[FormField]) {
    let mut positions = Vec::from_iter(fields.iter().map(|field| field.position));
    positions.sort();
    assert_eq!(positions, Vec::from_iter(1..=fields.len()));
}

fn parse_query(query: &'static str) -> evofa_core::Result<(Settings, ReadOptions)> {
    Settings::from_flag_values(split_query(query).into_iter().map(|(name, text)| (name.into(), text)))
}

#[test]
fn alternative_spellings_parse_to_the_same_values() {
    assert_eq!(
        parse_query("methods=lda, protonet evofa&target=70%&calibration-seconds=all&notch=50,5&drop-missing=&scale= "),
        Ok(parse_query("methods=protonet+evofa,lda&target=70&notch=50.5&drop-missing=true").unwrap())
    );
}

#[test]
fn errors_name_the_flag_and_the_value() {
    for (query, expected) in [
        ("shots=1,1001", "shots must be from 0 to 1000, not 1001"),
        ("calibration-seconds=0", "calibration-seconds must be from 1 to 1000000, not 0"),
        ("window-seconds=0", "window-seconds must be from 0.001 to 1000000000, not 0"),
        ("notch=inf", "notch takes a number, not \"inf\""),
        ("smooth-features=all", "smooth-features takes whole numbers, not \"all\""),
        ("columns=x", "columns cannot be \"x\"; the choices are channel-major and band-major"),
        ("colour=red", "there is no setting named \"colour\""),
    ] {
        let error = parse_query(query).and_then(|(_, options)| options.validate()).unwrap_err();
        assert_eq!(error.to_string(), expected);
    }
}

#[test]
fn reports_list_only_the_flags_that_affect_results() {
    let recipe = TrainConfig { task: Some("workload".into()), ..TrainConfig::default() };
    let study = StudySettings { protocol: Protocol::Inter, settings: Settings::default(), recipe };
    let expected = "methods=calibrated,nearest-mean,protonet,protonet+evofa&shots=1,2,3,5,10,20&episodes=200&split=auto\
                    &iterations=3&snapshots=12&calibration-seconds=all&seed=0&train-episodes=1500&width=64";
    assert_eq!(study.to_flag_values(), split_query(expected));
    let (_, options) = parse_query("scale=seed&notch=50&drop-missing=no").unwrap();
    assert_eq!(options.to_flag_values(), [("notch".into(), "50".into()), ("scale".into(), "seed".into())]);
}

#[test]
fn exactly_the_file_flags_are_copied() {
    let (_, all_set) = parse_query(READING_QUERY).unwrap();
    let list_set_flags =
        |options: ReadOptions| Vec::from_iter(options.to_flag_values().into_iter().map(|(name, _)| name));
    let (file_flags, other_flags): (Vec<_>, Vec<_>) =
        list_set_flags(all_set.clone()).into_iter().partition(|name| ReadOptions::FILE_FLAGS.contains(&name.as_str()));
    assert_eq!(file_flags.len(), ReadOptions::FILE_FLAGS.len());
    assert_eq!(list_set_flags(ReadOptions::default().with_file_flags_from(&all_set)), file_flags);
    assert_eq!(list_set_flags(all_set.with_file_flags_from(&ReadOptions::default())), other_flags);
}

#[test]
fn boolean_flag_is_a_drop_down_list() {
    let field = ReadOptions::FORM_FIELDS.iter().find(|field| field.name == "drop-missing").unwrap();
    assert_eq!((field.list_choices)(), ["false", "true"]);
}
