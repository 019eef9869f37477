//! Kills a real worker at random moments, and accounts for everything that it had acknowledged.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::support::File;

const VICTIM: &str = env!("CARGO_BIN_EXE_victim");

fn lines_of(command: &mut Command) -> Vec<String> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout.lines().map(Result::unwrap).collect()
}

/// Ends every instance, and checks all that the runs printed. Returns how many steps were repeated.
fn finish_and_check(file: &File, mut lines: Vec<String>) -> usize {
    lines.extend(lines_of(Command::new(VICTIM).arg(&file.path).arg("finish")));
    let lines: Vec<Vec<_>> = lines.iter().map(|line| line.split(' ').collect()).collect();
    let of_kind = |kind| lines.iter().filter(move |line| line[0] == kind);
    let results: HashMap<_, (Vec<u32>, Vec<u32>)> =
        of_kind("result").map(|line| (line[1], serde_json::from_str(line[2]).unwrap())).collect();

    assert!(of_kind("sent").count() > 10, "the victim did too little to show anything");
    for line in of_kind("started") {
        assert!(results.contains_key(line[1]), "lost: {line:?}");
    }
    for line in of_kind("sent") {
        assert!(results[line[1]].1.contains(&line[2].parse().unwrap()), "lost: {line:?}");
    }
    for (id, (attempts, numbers)) in &results {
        assert!([0, 1].starts_with(numbers) && attempts.len() == 5 + numbers.len(), "{id} took {numbers:?}");
    }
    let (mut seen, mut calls, mut keys, mut latest) = (HashSet::new(), HashMap::new(), HashSet::new(), HashMap::new());
    for line in of_kind("step") {
        let (id, index, attempt, key): (_, usize, u32, _) =
            (line[1], line[2].parse().unwrap(), line[3].parse().unwrap(), line[4]);
        assert!(seen.insert((id, index, attempt)), "one attempt ran twice: {line:?}");
        assert!(attempt <= results[id].0[index], "a step ran after its result was recorded: {line:?}");
        assert!(latest.insert(id, index) <= Some(index), "an instance went back: {line:?}");
        assert_eq!(*calls.entry((id, index)).or_insert(key), key, "the key of a call changed");
        keys.insert(key);
    }
    assert_eq!(keys.len(), calls.len(), "two calls shared a key");
    assert_eq!(calls.len(), results.values().map(|(attempts, _)| attempts.len()).sum::<usize>());
    results.values().flat_map(|(attempts, _)| attempts).filter(|&&attempt| attempt > 1).count()
}

#[test]
fn kill_at_random_moments() {
    let (file, mut rng, mut lines) = (File::new(), fastrand::Rng::with_seed(7), Vec::new());
    for round in 0..25 {
        let mut victim =
            Command::new(VICTIM).arg(&file.path).arg(round.to_string()).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(victim.stdout.take().unwrap()).lines().map(Result::unwrap);
        // Some die while they open or create the database.
        lines.extend(output.by_ref().take(if round % 5 == 0 { 0 } else { rng.usize(1..300) }));
        victim.kill().unwrap();
        victim.wait().unwrap();
        lines.extend(output);
    }
    assert!(finish_and_check(&file, lines) > 0, "no kill hit a running step");
}

/// A limit on file sizes fails writes as a full disk does, and needs no privileges.
#[cfg(unix)]
#[test]
fn running_out_of_space_refuses_callers_and_loses_nothing() {
    let file = File::new();
    let limited = r#"trap '' XFSZ; ulimit -f 4000; exec "$0" "$1" full"#;
    let lines = lines_of(Command::new("sh").args(["-c", limited, VICTIM]).arg(&file.path));
    assert!(lines.iter().any(|line| line.starts_with("refused the d")), "{:?}", lines.last());
    finish_and_check(&file, lines);
}
