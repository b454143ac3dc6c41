//! `#[phaseloop::main]`, `#[phaseloop::test]`, and the `Test` behind it.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::process::ExitCode;

use phaseloop::time::{Instant, Timer, sleep};
use phaseloop::{Loop, Test, inspect, on_close, spawn, yield_now};

use crate::HOUR;
use crate::common::{Log, ms};

fn failing_close(kind: ErrorKind) -> phaseloop::OnClose<()> {
    on_close((), async move |()| Err(io::Error::new(kind, "the disk is on fire")))
}

#[test]
fn main_takes_arguments_and_generics_and_converts_errors() {
    #[phaseloop::main]
    async fn parse<T: AsRef<str>>(text: T, mut sum: u32) -> Result<u32, Box<dyn Error>> {
        if text.as_ref().is_empty() {
            return Err("empty".into());
        }
        sum += spawn(async { 1 }).await? + text.as_ref().parse::<u32>()?;
        Ok(sum)
    }
    assert_eq!(parse("4", 2).unwrap(), 7);
    assert!(parse("", 0).is_err() && parse("four", 0).is_err());
}

#[test]
fn main_can_return_a_borrow_or_an_opaque_type_and_have_inner_attributes() {
    #[phaseloop::main]
    async fn trim(text: &str) -> &str {
        #![allow(unused_variables)]
        let unused = 0;
        text.trim()
    }
    #[phaseloop::main]
    async fn opaque() -> Option<(impl ToString,)> {
        Some((7,))
    }
    assert_eq!(trim(" 7 "), opaque().unwrap().0.to_string());
}

#[test]
fn main_tears_its_loop_down_before_it_returns() {
    #[phaseloop::main(start_paused)]
    async fn main(log: Log) -> ExitCode {
        let _held = on_close(log, async |log| {
            sleep(HOUR).await;
            log.push("cleaned up");
            Ok(())
        });
        ExitCode::FAILURE
    }
    let log = Log::default();
    assert_eq!(main(log.clone()), ExitCode::FAILURE);
    assert_eq!(log.take(), ["cleaned up"]);
}

#[test]
#[should_panic = "the end"]
fn main_can_be_declared_never_to_return() {
    #[phaseloop::main]
    async fn main() -> ! {
        panic!("the end")
    }
    main()
}

#[phaseloop::test]
async fn the_function_is_listed_as_a_task_spawned_at_its_name() {
    let (site, line) = (inspect::tasks()[0].site, line!());
    assert_eq!((site.file(), site.line()), (file!(), line - 1));
}

#[phaseloop::test]
async fn a_test_can_return_a_result() -> Result<(), Box<dyn Error>> {
    assert_eq!(spawn(async { "7".parse::<u8>() }).await??, 7);
    Ok(())
}

#[phaseloop::test(start_paused = true, leak_check = false)]
async fn options_can_be_given_values() {
    let start = Instant::now();
    std::mem::forget(Timer::new());
    sleep(HOUR).await;
    assert_eq!(start.elapsed(), HOUR);
}

#[phaseloop::test]
#[should_panic = "its own panic"]
async fn a_tests_own_panic_comes_before_other_faults() {
    drop(failing_close(ErrorKind::Other));
    panic!("its own panic");
}

#[phaseloop::test]
#[should_panic = "panicked: in the background"]
async fn a_detached_panic_fails_the_test() {
    spawn(async { panic!("in the background") });
    yield_now().await;
}

#[phaseloop::test]
#[should_panic = "panicked: on the pool"]
async fn a_detached_panic_on_the_pool_fails_the_test() {
    phaseloop::spawn_blocking(|| panic!("on the pool"));
}

#[phaseloop::test]
#[should_panic = "failed: the disk is on fire"]
async fn a_close_error_that_nobody_saw_fails_the_test() {
    let _held = failing_close(ErrorKind::Other);
}

#[phaseloop::test]
async fn errors_that_were_seen_and_peers_that_left_do_not() {
    spawn(async { panic!("joined") }).await.unwrap_err();
    failing_close(ErrorKind::Other).close().await.unwrap_err();
    let _held = failing_close(ErrorKind::ConnectionReset);
}

#[phaseloop::test(leak_check)]
#[should_panic = "leaked handles"]
async fn the_leak_check_fails_on_a_handle_that_a_detached_task_holds() {
    let timer = Timer::new();
    spawn(async move { timer.tick().await });
}

#[test]
fn the_leak_check_lists_just_the_open_handles_with_their_lines() {
    let (leak, line) = (|| std::mem::forget(Timer::new()), line!());
    let test = async move { (leak(), drop(Timer::new())) };
    let failure = std::panic::catch_unwind(|| Test::new().leak_check(true).run(test)).unwrap_err();
    let text = failure.downcast::<String>().unwrap();
    let [_, _, row] = text.lines().collect::<Vec<_>>().try_into().unwrap();
    assert!(row.contains("Timer") && row.ends_with(&format!("{}:{line}", file!())), "{text}");
}

#[test]
fn the_leak_check_passes_handles_that_are_on_their_way_out() {
    Test::new().leak_check(true).run(async {
        let (_local, in_task, elsewhere) = (Timer::new(), Timer::new(), Timer::new());
        let _slow = on_close(Timer::new(), async |_timer| {
            sleep(ms(5)).await;
            Ok(())
        });
        std::thread::spawn(|| drop(elsewhere)).join().unwrap();
        spawn(async move { in_task.tick().await }).abort();
    });
}

#[test]
#[should_panic = "cancelled after 10ms"]
fn a_test_can_have_a_builders_settings() {
    Test::from(Loop::builder().cleanup_limit(ms(10))).run(async {
        let _held = on_close((), async |()| std::future::pending().await);
    });
}
