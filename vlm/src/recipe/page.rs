//! A run's curves, as one self-contained page.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};

use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::{Map, Value};

const SIZE: [f64; 2] = [400.0, 200.0];
/// Steps are averaged into at most this many points.
const POINTS: usize = 200;
const COLOURS: [&str; 2] = ["#0072b2", "#d55e00"];

/// For each stretch of steps, the sums of the steps and of the values, and their count.
type Curve = BTreeMap<usize, [f64; 3]>;

/// From the lines of `metrics.jsonl`.
pub(super) fn draw(metrics: impl Read, steps: usize) -> io::Result<String> {
    let mut charts = BTreeMap::<String, [Curve; 2]>::new();
    for line in BufReader::new(metrics).split(b'\n') {
        let mut line: Map<String, Value> = serde_json::from_slice(&line?).unwrap_or_default();
        let step = line.remove("step").and_then(|step| step.as_u64()).unwrap_or(0) as usize;
        let held_out = line.get("validation").and_then(Value::as_object);
        for (name, value) in held_out.unwrap_or(&line).iter().filter_map(|(name, value)| Some((name, value.as_f64()?)))
        {
            let curve = &mut charts.entry(name.clone()).or_default()[usize::from(held_out.is_some())];
            let [steps, values, count] = curve.entry(step.div_ceil(steps.div_ceil(POINTS))).or_default();
            (*steps, *values, *count) = (*steps + step as f64, *values + value, *count + 1.0);
        }
    }
    let mut charts: Vec<_> = charts.into_iter().collect();
    charts.sort_by_key(|(name, _)| {
        (name != "loss", ["gradient_norm", "learning_rate", "seconds"].contains(&name.as_str()))
    });
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width";
            title { "Training" }
            style { (PreEscaped(include_str!("../chart.css"))) }
            h1 { "Training" }
            p { @for (colour, name) in COLOURS.iter().zip(["training ", "held out"]) { span style={ "color: " (colour) } { "● " } (name) } }
            @for (name, curves) in &charts { (chart(name, curves, steps)) }
        }
    };
    Ok(page.into_string())
}

fn chart(name: &str, curves: &[Curve; 2], steps: usize) -> Markup {
    let curves = curves
        .each_ref()
        .map(|it| it.values().map(|[step, sum, count]| (step / count, sum / count)).collect::<Vec<_>>());
    let [low, high] = curves.iter().flatten().fold([0.0, 1e-12], |[low, high], &(_, it)| [it.min(low), it.max(high)]);
    let place = |&(step, value): &(f64, f64)| (step / steps as f64 * SIZE[0], (high - value) / (high - low) * SIZE[1]);
    html! {
        figure {
            figcaption { (name) }
            svg role="img" aria-label=(name) viewBox={ "-65 -10 " (SIZE[0] + 90.0) " " (SIZE[1] + 40.0) } {
                @for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
                    @let level = high - share * (high - low);
                    line.grid x2=(SIZE[0]) y1=(share * SIZE[1]) y2=(share * SIZE[1]) {}
                    text x="-8" y=(share * SIZE[1] + 4.0) text-anchor="end" {
                        @if high < 0.1 { (format!("{level:.1e}")) } @else { (format!("{level:.2}")) }
                    }
                    text x=(share * SIZE[0]) y=(SIZE[1] + 22.0) text-anchor="middle" { ((share * steps as f64).round()) }
                }
                @for (curve, colour) in curves.iter().zip(COLOURS) {
                    polyline fill="none" stroke=(colour) stroke-width="1.5"
                        points={ @for (x, y) in curve.iter().map(place) { (format!("{x:.1},{y:.1} ")) } } {}
                }
                @for point in &curves[1] {
                    circle cx=(place(point).0) cy=(place(point).1) r="3" fill=(COLOURS[1]) { title { (format!("{:.4} at step {:.0}", point.1, point.0)) } }
                }
            }
        }
    }
}
