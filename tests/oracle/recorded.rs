use std::fs;
use std::path::Path;

use crate::interpret;

#[test]
fn every_case_gives_libuvs_trace() {
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/oracle/cases");
    let paths = fs::read_dir(cases).unwrap().map(|entry| entry.unwrap().path());
    let scenarios: Vec<_> = paths.filter(|path| path.extension() == Some("scn".as_ref())).collect();
    assert!(scenarios.len() >= 30);

    let mut differences = String::new();
    for path in scenarios {
        let libuvs = fs::read(path.with_extension("trace")).unwrap();
        let (ours, result) = interpret(fs::read(&path).unwrap());
        if ours != libuvs || result.is_err() {
            let [libuvs, ours] = [&libuvs, &ours].map(|trace| String::from_utf8_lossy(trace));
            differences += &format!("{path:?}: {result:?}\nlibuv:\n{libuvs}phaseloop:\n{ours}\n");
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn what_is_left_at_the_end_is_neither_traced_nor_waited_for() {
    let (trace, result) = interpret(
        "timer far\nidle i\nwriter w\nasync a\n\
         on i *: walk\non a close: walk\n\
         do start far never; start i; send w; close a; alive\n",
    );
    assert_eq!((&trace[..], result), (&b"0 main alive 1\n"[..], Ok(())));
}
