//! Electrode names and their positions on a spherical head in the 10-5 system.

/// A unit vector: x to the right, y to the nose, z up.
pub type Position = [f64; 3];

/// The rows of electrodes from the nasion to the inion, 9° apart. A row's lateral name follows its medial one.
const ROWS: [&[&str]; 21] = [
    &["N"],
    &["NFP"],
    &["FP"],
    &["AFP"],
    &["AF"],
    &["AFF"],
    &["F"],
    &["FFC", "FFT"],
    &["FC", "FT"],
    &["FCC", "FTT"],
    &["C", "T"],
    &["CCP", "TTP"],
    &["CP", "TP"],
    &["CPP", "TPP"],
    &["P"],
    &["PPO"],
    &["PO"],
    &["POO"],
    &["O"],
    &["OI"],
    &["I", "CB"],
];
/// The polar angle of the earlobes and mastoids, which lie about 2 cm below T9 and TP9.
const EAR_POLAR_DEGREES: f64 = 100.0;
const REFERENCES: &str = "REF LE RE AR AVG AV A1 A2 A12 A1A2 M1 M2 M1M2";

/// Returns the canonical spelling by which channel names are compared.
pub fn canonicalize_name(name: &str) -> String {
    parse_electrode(name).unwrap_or_else(|| normalize_label(name))
}

/// Returns whether `channels` contains `name` in any spelling.
pub fn contains_channel(channels: &[String], name: &str) -> bool {
    channels.iter().any(|channel| canonicalize_name(channel) == canonicalize_name(name))
}

/// Returns the standard name, such as "Fp1" for "EEG FP1-REF", or `None` unless `name` is a single scalp electrode.
pub fn to_standard_name(name: &str) -> Option<String> {
    parse_electrode(name).map(|name| name.replace("FP", "Fp").replace('Z', "z").replace('H', "h"))
}

/// Returns whether `name` is a scalp electrode or a bipolar pair such as T8-P8.
pub fn is_on_scalp(name: &str) -> bool {
    parse_electrode(name).is_some()
        || (name.contains('-') && name.split('-').take(2).all(|part| parse_electrode(part).is_some()))
}

fn parse_electrode(name: &str) -> Option<String> {
    parse_label(name).filter(|label| parse_coordinates(label).is_some())
}

/// Returns the normalised label without prefix, unit and reference, or `None` if its suffix is not a reference.
fn parse_label(name: &str) -> Option<String> {
    let upper = name.to_uppercase().replace(' ', "");
    let stripped = upper.split(['(', '[']).next()?.trim_end_matches("_UV");
    let stripped =
        stripped.trim_start_matches("EEG").trim_start_matches("RAW").trim_start_matches(['.', '_', '-', ':']);
    let (electrode, reference) = stripped.split_once(['-', ':']).unwrap_or((stripped, "REF"));
    let is_reference = reference.ends_with("REF") || REFERENCES.split(' ').any(|known| known == reference);
    is_reference.then(|| normalize_label(electrode))
}

/// An electrode's row and column in steps of 10% of the nasion-inion arc, which is 18°.
#[derive(Clone, Copy)]
struct GridCoordinates {
    /// From 5 at the nasion to -5 at the inion.
    row: f64,
    /// From 0 on the midline to 5 on the ring of T9 and T10.
    column: f64,
    /// -1 on the left and 1 on the right.
    side: f64,
}

/// Parses a normalised label such as "FCC3H".
fn parse_coordinates(label: &str) -> Option<GridCoordinates> {
    let (row_name, column) = label.split_at(label.find(|c: char| c.is_ascii_digit() || c == 'Z')?);
    let number: u8 = match column {
        "Z" => 0,
        _ => column.trim_end_matches('H').parse().ok().filter(|number| (1..=10).contains(number))?,
    };
    let row_index = ROWS.iter().position(|names| names.contains(&row_name))?;
    Some(GridCoordinates {
        row: 5.0 - row_index as f64 / 2.0,
        column: f64::from(number.div_ceil(2)) - if column.ends_with('H') { 0.5 } else { 0.0 },
        side: if number % 2 == 1 { -1.0 } else { 1.0 },
    })
}

/// Converts to upper case and replaces the four legacy names T3 to T6.
fn normalize_label(name: &str) -> String {
    let upper = name.trim().trim_end_matches('.').to_uppercase();
    match upper.as_str() {
        "T3" => "T7".into(),
        "T4" => "T8".into(),
        "T5" => "P7".into(),
        "T6" => "P8".into(),
        _ => upper,
    }
}

/// Returns the position of a 10-10 name. Stored networks depend on which channels have one, so this must not change.
pub fn find_position(name: &str) -> Option<Position> {
    let label = normalize_label(name);
    let coordinates @ GridCoordinates { row, column, side } = parse_coordinates(&label)?;
    if label.starts_with("CB") {
        return (column == 1.0).then(|| from_spherical(90.0, side * 153.0));
    }
    (row.abs() <= 4.0 && row.fract() == 0.0 && column.fract() == 0.0).then(|| compute_position(coordinates))
}

/// Returns the position of a 10-5 electrode, earlobe or mastoid in any spelling. It extends [`find_position`].
pub fn locate_electrode(name: &str) -> Option<Position> {
    let label = parse_label(name)?;
    let azimuth = match label.as_str() {
        "A1" => -90.0,
        "A2" => 90.0,
        "M1" => -108.0,
        "M2" => 108.0,
        _ => return find_position(&label).or_else(|| parse_coordinates(&label).map(compute_position)),
    };
    Some(from_spherical(EAR_POLAR_DEGREES, azimuth))
}

fn compute_position(GridCoordinates { row, column, side }: GridCoordinates) -> Position {
    let (midline, azimuth) = (from_spherical(18.0 * row, 0.0), side * (90.0 - 18.0 * row));
    if column == 0.0 {
        midline
    } else if row.abs() > 4.0 || (row.abs() == 4.0 && column <= 1.0) {
        // The outermost rows follow the horizontal ring through their midline electrode.
        from_spherical(18.0 * row.abs(), side * (90.0 - row.signum() * (90.0 - 18.0 * column)))
    } else if column > 4.0 {
        from_spherical(18.0 * column, azimuth)
    } else {
        interpolate_arc(midline, from_spherical(72.0, azimuth), column / 4.0)
    }
}

/// Returns the angle between two positions in degrees.
pub fn compute_angle(a: Position, b: Position) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>().clamp(-1.0, 1.0).acos().to_degrees()
}

fn from_spherical(polar_degrees: f64, azimuth_degrees: f64) -> Position {
    let (polar, azimuth) = (polar_degrees.to_radians(), azimuth_degrees.to_radians());
    [polar.sin() * azimuth.sin(), polar.sin() * azimuth.cos(), polar.cos()]
}

fn interpolate_arc(from: Position, to: Position, fraction: f64) -> Position {
    let arc = compute_angle(from, to).to_radians();
    std::array::from_fn(|i| (((1.0 - fraction) * arc).sin() * from[i] + (fraction * arc).sin() * to[i]) / arc.sin())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn electrode_angles_match_10_10_system() {
        let measure_angle = |a, b| compute_angle(find_position(a).unwrap(), find_position(b).unwrap());
        for (a, b, degrees) in [("Cz", "C3", 36.0), ("Cz", "T8", 72.0), ("Fz", "Pz", 72.0), ("Cz", "Fp1", 72.0)] {
            assert!((measure_angle(a, b) - degrees).abs() < 1e-6, "{a} to {b}");
        }
        assert!(find_position("F3").unwrap()[0] < 0.0 && find_position("F3").unwrap()[1] > 0.0);
    }

    #[test]
    fn common_spellings_map_to_standard_name() {
        let spellings = "Fc5.=FC5,Cz..=Cz,EEG Fp1-REF=Fp1,EEG.AF3=AF3,RAW_TP9=TP9,EEG T3=T7,eeg f4-M1Ref=F4,C3:A2=C3,\
            FPZ=Fpz,O1 (µV)=O1,AFF1h=AFF1h,T8-P8=,EEG A2-A1=,M1=,ECG ECG=,Fp1_alpha=";
        for (name, expected) in spellings.split(',').filter_map(|pair| pair.split_once('=')) {
            assert_eq!(to_standard_name(name).unwrap_or_default(), expected, "{name}");
        }
        assert!(is_on_scalp("EEG T8-P8") && !is_on_scalp("EEG A2-A1"));
    }

    #[test]
    fn aliases_share_position_and_other_names_have_none() {
        assert_eq!(find_position("t3"), find_position("T7"));
        assert_eq!(find_position("Fc5."), find_position("FC5"));
        for name in ["ECG", "T8-P8", "A1", "C0", "12", ""] {
            assert_eq!(find_position(name), None, "{name}");
        }
    }

    /// Returns the 345 names of the 10-5 system.
    fn list_10_5_names() -> Vec<String> {
        let mut names = Vec::new();
        for row in ROWS {
            let (medial, lateral) = (row[0], row[row.len() - 1]);
            let column_count = if ["N", "NFP", "FP", "O", "OI", "I"].contains(&medial) { 2 } else { 10 };
            names.push(format!("{medial}z"));
            for number in 1..=column_count {
                let row = if number < 7 { medial } else { lateral };
                names.extend([format!("{row}{number}"), format!("{row}{number}h")]);
            }
        }
        names
    }

    #[test]
    fn every_10_5_name_has_a_distinct_unit_vector() {
        let mut names = list_10_5_names();
        assert_eq!(names.len(), 345);
        names.extend(["A1", "A2", "M1", "M2"].map(String::from));
        for (index, name) in names.iter().enumerate() {
            let position = locate_electrode(name).unwrap();
            assert!((position.iter().map(|x| x * x).sum::<f64>() - 1.0).abs() < 1e-12, "{name}");
            assert!(find_position(name).is_none_or(|known| known == position), "{name}");
            for other in &names[..index] {
                assert!(compute_angle(position, locate_electrode(other).unwrap()) > 3.0, "{name} and {other}");
            }
        }
    }

    /// MNE divides a row along the small circle through both of its ends, so inner columns differ by a few degrees.
    #[test]
    fn positions_match_mne_spherical_1005() {
        for (name, expected, max_degrees) in [
            ("N1", [-0.309, 0.951, 0.0], 0.1),
            ("NFp2h", [0.155, 0.976, 0.156], 0.1),
            ("Fp1h", [-0.149, 0.939, 0.309], 0.1),
            ("FFT9h", [-0.88, 0.448, 0.156], 0.1),
            ("TTP7", [-0.939, -0.149, 0.309], 0.1),
            ("POO10h", [0.448, -0.88, 0.156], 0.1),
            ("OI1h", [-0.155, -0.976, 0.156], 0.1),
            ("Iz", [0.0, -1.0, 0.0], 0.1),
            ("AFp3", [-0.229, 0.88, 0.417], 2.0),
            ("FCC3h", [-0.447, 0.155, 0.881], 2.0),
            ("AFF5h", [-0.476, 0.693, 0.542], 4.5),
            ("CPP4h", [0.396, -0.45, 0.8], 4.5),
        ] {
            let squares = locate_electrode(name).unwrap().into_iter().zip(expected).map(|(a, b)| (a - b).powi(2));
            assert!(squares.sum::<f64>().sqrt().to_degrees() < max_degrees, "{name}");
        }
    }

    #[test]
    fn earlobes_and_mastoids_lie_below_the_outer_ring() {
        for (name, neighbour) in [("A1", "T9"), ("EEG A2-REF", "T10"), ("m1.", "TP9"), ("M2", "TP10")] {
            let position = locate_electrode(name).unwrap();
            assert!(position[2] < -0.1 && compute_angle(position, find_position(neighbour).unwrap()) < 11.0, "{name}");
        }
    }

    #[test]
    fn locate_electrode_accepts_every_spelling_and_rejects_other_signals() {
        for (name, standard) in [("EEG Fp1-REF", "Fp1"), ("T3", "T7"), ("Fc5.", "FC5"), ("CB1:A2", "CB1")] {
            assert_eq!(locate_electrode(name).unwrap(), find_position(standard).unwrap(), "{name}");
        }
        for name in ["ECG", "T8-P8", "A3", "M1-P8", "C0", "C11", "Fp1_alpha", ""] {
            assert_eq!(locate_electrode(name), None, "{name}");
        }
    }

    #[test]
    fn find_position_excludes_10_5_names() {
        for name in ["AFF1", "FCCz", "C3h", "CB1h", "CBz", "Iz", "N1", "OI1", "M1", "EEG Fp1-REF"] {
            assert!(find_position(name).is_none() && locate_electrode(name).is_some(), "{name}");
        }
    }
}
