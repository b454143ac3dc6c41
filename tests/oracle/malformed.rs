use crate::interpret;

#[test]
fn an_error_names_its_line() {
    for (statement, problem) in [
        ("launch t", "unknown statement: launch"),
        ("check t", "declared twice: t"),
        ("run", "unknown run mode: (nothing)"),
        ("run twice", "unknown run mode: twice"),
        ("on nobody 1: walk", "unknown handle: nobody"),
        ("on t 1 walk", "bad rule for: t"),
        ("on t: walk", "bad rule for: t"),
        ("on t 0: walk", "bad rule for: t"),
        ("on t 99999999999999999999: walk", "bad rule for: t"),
        ("do close", "unknown handle: (nothing)"),
        ("do start t", "not a duration: (nothing)"),
        ("do start t -1", "not a duration: -1"),
        ("do start t 1 soon", "not a duration: soon"),
        ("do busy 1.5", "not a duration: 1.5"),
        ("do send t", "bad action: send t"),
        ("do stop a", "bad action: stop a"),
        ("do again a", "bad action: again a"),
    ] {
        let (trace, result) =
            interpret(format!("timer t\n\n# so far\nasync a\n{statement}\ndo walk"));
        assert_eq!((trace, result), (vec![], Err(format!("line 5: {problem}"))));
    }
}

#[test]
fn an_error_in_a_rule_names_the_rule_and_ends_the_trace_there() {
    let (trace, result) = interpret(
        "timer far\nprepare p\ncheck c\n\
         on p 1: alive; stop nobody; walk\non p 1: walk\n\
         do start far never; start p; start c\nrun default\n",
    );
    assert_eq!(str::from_utf8(&trace), Ok("1 prepare tick p 1\n1 prepare alive 1\n"));
    assert_eq!(result, Err("line 4: unknown handle: nobody".to_owned()));
}

#[test]
fn the_limits_are_those_of_the_c_interpreter() {
    let handles: String = (1..=65).map(|number| format!("idle i{number}\n")).collect();
    assert_eq!(interpret(handles).1, Err("line 65: too many handles: i65".to_owned()));
    let rules = "idle i\n".to_owned() + &"on i *:\n".repeat(1025);
    assert_eq!(interpret(rules).1, Err("line 1026: too many rules for: i".to_owned()));
}
