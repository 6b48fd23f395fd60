use maud::{Markup, html};

const SIZE: [f64; 2] = [660.0, 300.0];
const COLOURS: [&str; 12] = [
    "#8c8c8c", "#e69f00", "#56b4e9", "#0072b2", "#cc79a7", "#a6761d", "#009e73", "#d55e00", "#7b3294", "#b2b200",
    "#66c2a5", "#e7298a",
];

/// Each method's accuracy at each number of `shots`, as a chart and as a table that is also its legend.
pub(super) fn draw(shots: &[usize], curves: &[(String, Vec<f64>)], featured: &str) -> Markup {
    let lowest = curves.iter().flat_map(|(_, curve)| curve).fold(90.0, |lowest, &accuracy| accuracy.min(lowest));
    let floor = lowest as usize / 10 * 10;
    let x = |count: usize| (count as f64).log2() / (shots[shots.len() - 1] as f64).log2().max(1.0) * SIZE[0];
    let y = |accuracy: f64| (100.0 - accuracy) / (100 - floor) as f64 * SIZE[1];
    let styled = curves.iter().zip(COLOURS.iter().cycle());
    let styled = styled.map(|((name, curve), colour)| (name, curve, if name == featured { "#000" } else { colour }));
    html! {
        svg role="img" aria-label="Accuracy against shots" viewBox={ "-45 -10 " (SIZE[0] + 60.0) " " (SIZE[1] + 55.0) } {
            @for level in (floor..=100).step_by(10) {
                line.grid x2=(SIZE[0]) y1=(y(level as f64)) y2=(y(level as f64)) {}
                text x="-8" y=(y(level as f64) + 4.0) text-anchor="end" { (level) "%" }
            }
            @for &count in shots { text x=(x(count)) y=(SIZE[1] + 18.0) text-anchor="middle" { (count) } }
            text x=(SIZE[0] / 2.0) y=(SIZE[1] + 38.0) text-anchor="middle" { "the most pictures of a class that are learned from" }
            @for (name, curve, colour) in styled.clone() {
                @let points: Vec<_> = shots.iter().zip(curve).map(|(&count, &accuracy)| (x(count), y(accuracy))).collect();
                polyline fill="none" stroke=(colour) stroke-width=(if name == featured { 3.0 } else { 1.5 })
                    points={ @for (x, y) in &points { (format!("{x:.1},{y:.1} ")) } } { title { (name) } }
                @for (x, y) in points { circle cx=(x) cy=(y) r="3" fill=(colour) {} }
            }
        }
        table {
            thead { tr { th { "Shots" } @for count in shots { th { (count) } } } }
            @for (name, curve, colour) in styled {
                tr {
                    th { span style={ "color: " (colour) } { "● " } (name) }
                    @for accuracy in curve { td { (format!("{accuracy:.1}")) } }
                }
            }
        }
    }
}
