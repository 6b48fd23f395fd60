use maud::{Markup, html};

use crate::few_shot::Evaluation;

/// The `shown` rows and columns, shaded by each count's share of its row.
pub(super) fn draw(Evaluation { classes, confusion, .. }: &Evaluation, shown: &[usize]) -> Markup {
    let percent = |share: Option<f64>| share.map_or("–".into(), |share| format!("{share:.1}"));
    let shade = |row: usize, column: usize| {
        let share = confusion[row][column] as f64 / confusion[row].iter().sum::<usize>().max(1) as f64;
        format!("background: rgb({} / {:.2})", if row == column { "0 114 178" } else { "213 94 0" }, 0.6 * share.sqrt())
    };
    html! {
        p { "A row has one class's pictures, and a column the class that they got. Counts are summed over the draws." }
        table {
            thead { tr {
                th {}
                @for &column in shown { th { span.upright { (classes[column].name) } } }
                th { "Precision" } th { "Recall" }
            } }
            @for &row in shown {
                tr {
                    th { (classes[row].name) }
                    @for &column in shown { td style=(shade(row, column)) { (confusion[row][column]) } }
                    td { (percent(classes[row].precision)) } td { (percent(classes[row].recall)) }
                }
            }
        }
    }
}
