//! The example, as a user runs it.

use std::process::Command;

#[test]
fn it_learns_and_a_new_process_loads_the_same_model() {
    let output = Command::new(env!("CARGO_BIN_EXE_compose")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let output = String::from_utf8(output.stdout).unwrap();
    let reports: Vec<Vec<&str>> = output.lines().map(|line| line.split_whitespace().skip(1).collect()).collect();
    let [untrained, trained, loaded] = &reports[..] else { panic!("{output}") };
    assert_eq!(trained, loaded);

    let figure = |report: &[&str], name| {
        report[report.iter().position(|&word| word == name).unwrap() + 1].parse::<f32>().unwrap()
    };
    // Always guessing the middle is 3.5 pixels off.
    assert!(figure(trained, "locate.pixels") < 2.0, "{output}");
    assert!(figure(trained, "masked-language") < figure(untrained, "masked-language") / 3.0, "{output}");
}
