//! Renders an SVG scalp map per band and class, showing the class mean's deviation from the mean over classes.

use evofa_core::{
    report::Inspection,
    session::{Scale, montage},
    text::parse_decimal,
};
use itertools::{Itertools, iproduct};
use svg::node::element::{Circle, ClipPath, Definitions, Group, Path};

use crate::{
    canvas::{Canvas, PADDING, TextStyle},
    drawing::{MUTED_COLOUR, TEXT_COLOUR, draw_label, draw_rect},
};

/// ColorBrewer's colour-blind-safe RdBu palette.
const COLOURS: [&str; 9] =
    ["#2166ac", "#4393c3", "#92c5de", "#d1e5f0", "#f7f7f7", "#fddbc7", "#f4a582", "#d6604d", "#b2182b"];
const RADIUS: f64 = 44.0;
const MAP_SPACING: f64 = 2.0 * RADIUS + 20.0;
/// The least and greatest widths of the column of class names.
const NAME_WIDTHS: (f64, f64) = (118.0, 200.0);
/// The number of cells along each axis of a map.
const GRID_SIZE: usize = 36;
/// A cell farther than this from every electrode, in head radii, stays blank.
const MAX_DISTANCE: f64 = 0.55;
const MAX_BANDS: usize = 8;
const MAX_CLASSES: usize = 12;

/// An electrode's channel index and its position on the unit disc, with the nose up.
type Electrode = (usize, [f64; 2]);

/// Renders the maps, or returns `None` if no channel has a known position.
pub fn render_svg(inspection: &Inspection) -> Option<String> {
    let channels = inspection.channels.iter().enumerate();
    let electrodes = channels.filter_map(|(channel, name)| Some((channel, project_electrode(name)?))).collect_vec();
    if electrodes.is_empty() || inspection.class_means.is_empty() {
        return None;
    }
    let (band_count, class_count) = (inspection.bands.len().min(MAX_BANDS), inspection.classes.len().min(MAX_CLASSES));
    let classes = &inspection.classes[..class_count.min(inspection.class_means.len())];
    let name_widths = classes.iter().map(|name| TextStyle::Body.estimate_width(name).ceil() + 1.0);
    let name_width = name_widths.fold(NAME_WIDTHS.0, f64::max).min(NAME_WIDTHS.1);
    let left = PADDING + name_width + 4.0;
    let mut canvas = Canvas::new(left + MAP_SPACING * band_count.max(3) as f64);
    canvas.append_node(Definitions::new().add(ClipPath::new().set("id", "head").add(Circle::new().set("r", RADIUS))));
    let (weights, map_x) = (compute_weights(&electrodes), |band: usize| left + MAP_SPACING * (band as f64 + 0.5));
    let markers = electrodes.iter().map(|(_, [x, y])| format!("M{:.1} {:.1}h0", RADIUS * x, RADIUS * y)).join("");
    let markers = Path::new().set("d", markers).set("stroke", TEXT_COLOUR);
    let markers = markers.set("stroke-width", 2.4).set("stroke-linecap", "round");
    let compute_deviation = |class: usize, channel: usize, band: usize| {
        let get_mean = |means: &Vec<f64>| means.get(channel * inspection.bands.len() + band).copied().unwrap_or(0.0);
        get_mean(&inspection.class_means[class])
            - inspection.class_means.iter().map(get_mean).sum::<f64>() / inspection.class_means.len() as f64
    };
    let compute_range = |band: usize| {
        // Entropy bands share one colour range; otherwise a band of pure noise would look as strong as any other.
        let range_bands = if inspection.scale == Scale::Other { band..band + 1 } else { 0..band_count };
        let magnitudes = iproduct!(0..classes.len(), &electrodes, range_bands)
            .map(|(class, (channel, _), band)| compute_deviation(class, *channel, band).abs());
        magnitudes.fold(1e-9, f64::max)
    };
    let ranges = (0..band_count).map(compute_range).collect_vec();
    // Writes one text in each band's column, and advances to below the tallest.
    let write_row = |canvas: &mut Canvas, texts: &[String], style: TextStyle| {
        let (top, mut bottom) = (canvas.y, canvas.y);
        for (band, text) in texts.iter().enumerate() {
            canvas.y = top;
            canvas.write_anchored(text, style, map_x(band), MAP_SPACING - 6.0, "middle");
            bottom = bottom.max(canvas.y);
        }
        canvas.y = bottom;
    };
    write_row(&mut canvas, &inspection.bands[..band_count], TextStyle::Body);
    for (class, name) in classes.iter().enumerate() {
        let text_height = TextStyle::Body.get_line_height() * TextStyle::Body.wrap_text(name, name_width).len() as f64;
        let half_height = MAP_SPACING.max(text_height + 12.0) / 2.0;
        let centre = canvas.y + half_height;
        canvas.y = centre - text_height / 2.0;
        canvas.write_anchored(name, TextStyle::Body, left - 4.0, name_width, "end");
        for (band, max_abs) in ranges.iter().enumerate() {
            let values = electrodes.iter().map(|(channel, _)| compute_deviation(class, *channel, band) / max_abs);
            let transform = format!("translate({} {centre})", map_x(band));
            canvas.append_node(
                draw_map(&weights, &values.collect_vec()).add(markers.clone()).set("transform", transform),
            );
        }
        canvas.y = centre + half_height;
    }
    let format_range = |max_abs: &f64| format!("±{}", parse_decimal(&format!("{max_abs:.1e}")).unwrap_or(*max_abs));
    canvas.append_node(draw_label("Range", left - 4.0, canvas.y + 12.0, "end"));
    write_row(&mut canvas, &ranges.iter().map(format_range).collect_vec(), TextStyle::Note);
    canvas.y += 26.0;
    canvas.append_node(draw_label("Below the mean", left - 4.0, canvas.y - 4.0, "end"));
    for (index, colour) in (0..).zip(COLOURS) {
        canvas.append_node(draw_rect(left + 4.0 + 18.0 * f64::from(index), canvas.y - 14.0, 18.0, 12.0, colour));
    }
    canvas.append_node(draw_label("above it", left + 174.0, canvas.y - 4.0, "start"));
    for (count, total, noun) in
        [(class_count, inspection.classes.len(), "classes"), (band_count, inspection.bands.len(), "bands")]
    {
        if count < total {
            canvas.write_text(&format!("The first {count} of {total} {noun} are shown."), TextStyle::Note, left + 4.0);
        }
    }
    Some(canvas.into_svg("Scalp maps for each band and class"))
}

/// Projects an electrode onto the plane, with the radius proportional to its angle from the vertex.
fn project_electrode(name: &str) -> Option<[f64; 2]> {
    let [x, y, z] = montage::find_position(name)?;
    let scale = 0.94 * z.clamp(-1.0, 1.0).acos() / std::f64::consts::FRAC_PI_2 / x.hypot(y).max(1e-9);
    Some([scale * x, -scale * y])
}

/// Returns the normalised inverse-distance weights of the electrodes for each cell, in row-major order.
fn compute_weights(electrodes: &[Electrode]) -> Vec<Option<Vec<f64>>> {
    let locate_centre = |cell: usize| 2.0 * (cell as f64 + 0.5) / GRID_SIZE as f64 - 1.0;
    let compute_cell = |(row, column)| {
        let (cell_x, cell_y) = (locate_centre(column), locate_centre(row));
        let squared_distances = electrodes.iter().map(|(_, [x, y])| (x - cell_x).powi(2) + (y - cell_y).powi(2));
        let weights = squared_distances.clone().map(|squared| (squared + 0.02).powi(-3)).collect_vec();
        let sum: f64 = weights.iter().sum();
        let is_covered = squared_distances.into_iter().any(|squared| squared < MAX_DISTANCE * MAX_DISTANCE);
        is_covered.then(|| weights.iter().map(|weight| weight / sum).collect())
    };
    iproduct!(0..GRID_SIZE, 0..GRID_SIZE).map(compute_cell).collect()
}

/// Draws one map from one value in `-1..=1` per electrode.
fn draw_map(weights: &[Option<Vec<f64>>], values: &[f64]) -> Group {
    let quantise = |weights: &Option<Vec<f64>>| {
        let interpolated: f64 = weights.as_ref()?.iter().zip(values).map(|(weight, value)| weight * value).sum();
        Some((((interpolated + 1.0) / 2.0 * COLOURS.len() as f64) as usize).min(COLOURS.len() - 1))
    };
    let mut paths = vec![String::new(); COLOURS.len()];
    for (row, cells) in weights.chunks(GRID_SIZE).enumerate() {
        let mut column = 0;
        for (length, level) in cells.iter().map(quantise).dedup_with_count() {
            level.into_iter().for_each(|level| paths[level] += &format!("M{column} {row}h{length}v1.1h-{length}z"));
            column += length;
        }
    }
    let cells = Group::new()
        .set("transform", format!("translate(-{RADIUS} -{RADIUS}) scale({})", 2.0 * RADIUS / GRID_SIZE as f64));
    let filled = paths.iter().zip(COLOURS).filter(|(path, _)| !path.is_empty());
    let cells = filled.fold(cells.set("shape-rendering", "crispEdges"), |cells, (path, colour)| {
        cells.add(Path::new().set("d", path.as_str()).set("fill", colour))
    });
    let outline = Group::new().set("fill", "none").set("stroke", MUTED_COLOUR);
    let nose = Path::new().set("d", format!("M-6 {0}L0 {1}L6 {0}", 0.5 - RADIUS, -RADIUS - 6.0));
    Group::new()
        .add(Group::new().set("clip-path", "url(#head)").add(cells))
        .add(outline.add(Circle::new().set("r", RADIUS)).add(nose))
}
