use std::collections::BTreeMap;
use std::f32::consts::TAU;

use burn::tensor::Tensor;
use maud::{Markup, html};
use vlm_core::indices;
use vlm_core::ops::cosines;

const RADIUS: f32 = 120.0;
const NEIGHBOURS: usize = 2;

/// The `shown` classes on a circle, each joined to those whose `nodes` are nearest.
pub(super) fn draw(names: &[&str], nodes: Tensor<2>, shown: &[usize]) -> Markup {
    let nodes = nodes.clone().select(0, indices(shown.iter().copied(), &nodes.device()));
    let likeness: Vec<f32> = cosines(nodes.clone(), nodes).into_data().iter().collect();
    let mut edges = BTreeMap::new();
    for (node, row) in likeness.chunks(shown.len()).enumerate() {
        let mut others: Vec<usize> = (0..row.len()).filter(|&other| other != node).collect();
        others.sort_by(|&a, &b| row[b].total_cmp(&row[a]));
        edges.extend(others.into_iter().take(NEIGHBOURS).map(|other| ((node.min(other), node.max(other)), row[other])));
    }
    let (least, most) = edges.values().fold((1f32, -1f32), |(least, most), &it| (least.min(it), most.max(it)));
    let place = |node: usize, radius: f32| {
        let (sine, cosine) = (TAU * (node as f32 + 0.5) / shown.len() as f32).sin_cos();
        ((radius * sine).round(), (-radius * cosine).round())
    };
    html! {
        svg role="img" aria-label="Class graph" viewBox="-330 -150 660 300" {
            @for (&(from, to), cosine) in &edges {
                @let ((x1, y1), (x2, y2)) = (place(from, RADIUS), place(to, RADIUS));
                line x1=(x1) y1=(y1) x2=(x2) y2=(y2) stroke="#0072b2" stroke-opacity="0.6"
                    stroke-width=(1.0 + 4.0 * (cosine - least) / (most - least).max(1e-6)) {
                    title { (names[shown[from]]) " and " (names[shown[to]]) ": " (format!("{cosine:.3}")) }
                }
            }
            @for (node, &class) in shown.iter().enumerate() {
                @let ((x, y), (label_x, label_y)) = (place(node, RADIUS), place(node, RADIUS + 12.0));
                circle cx=(x) cy=(y) r="5" {}
                text x=(label_x) y=(label_y + 4.0) text-anchor=(if x < 0.0 { "end" } else { "start" }) { (names[class]) }
            }
        }
    }
}
