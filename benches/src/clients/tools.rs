//! Load from other people's tools: `wrk`, `h2load` and `redis-benchmark`.

use std::io;
use std::process::{Command, Output, Stdio};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::driver::{Driver, Unit};
use crate::sample::Sample;
use crate::{ensure, slice};

/// What a tool says it did.
struct Report {
    requests: usize,
    requests_per_second: f64,
    p99_nanos: Option<f64>,
}

pub fn wrk(connections: usize) -> Driver {
    driver("wrk", move |mut wrk, address| {
        let wrk = wrk
            .args(["--threads=1", "--duration=1s", "--latency"])
            .arg(format!("--connections={connections}"))
            .arg(format!("http://{address}/"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        // Its shortest run is a second, but when interrupted it reports at its next 0.1 s tick.
        thread::sleep(slice::MEASURED);
        kill_process(Pid::from_child(&wrk), Signal::INT)?;
        read_report(wrk.wait_with_output()?, parse_wrk)
    })
}

pub fn h2load(connections: usize, streams: usize) -> Driver {
    const REQUESTS: usize = 32_000;
    driver("h2load", move |mut tool, address| {
        for (flag, value) in [("-c", connections), ("-m", streams), ("-n", REQUESTS)] {
            tool.arg(flag).arg(value.to_string());
        }
        read_report(tool.arg(format!("http://{address}/")).output()?, |text| {
            let rate = text.split_once(" req/s")?.0.rsplit(' ').next()?.parse().ok()?;
            let report = Report { requests: REQUESTS, requests_per_second: rate, p99_nanos: None };
            text.contains(&format!("{REQUESTS} 2xx")).then_some(report)
        })
    })
}

pub fn redis_benchmark(connections: usize, pipeline: usize, requests: usize) -> Driver {
    driver("redis-benchmark", move |mut tool, address| {
        let (host, port) = address.split_once(':').ok_or(io::ErrorKind::InvalidData)?;
        tool.args(["-h", host, "-p", port, "-t", "set,get", "--csv"]);
        for (flag, value) in [("-c", connections), ("-P", pipeline), ("-n", requests)] {
            tool.arg(flag).arg(value.to_string());
        }
        read_report(tool.output()?, |csv| parse_redis(csv, requests))
    })
}

fn driver(
    program: &'static str,
    run: impl Fn(Command, &str) -> io::Result<Report> + Sync + 'static,
) -> Driver {
    let driver = Driver::client(Unit::CpuNanos, move |server| {
        let address = server.read_line()?;
        let before = server.cpu_time()?;
        let report = run(Command::new(program), &address)?;
        ensure(report.requests > 0, "no request was answered")?;
        let wall = Duration::from_secs_f64(report.requests as f64 / report.requests_per_second);
        Ok(Sample {
            p99: report.p99_nanos,
            ..Sample::of(report.requests, server.cpu_time()? - before, wall)
        })
    });
    driver.needing(program)
}

fn read_report(output: Output, parse: impl Fn(&str) -> Option<Report>) -> io::Result<Report> {
    let [text, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let report = parse(&text).filter(|_| output.status.success());
    report.ok_or_else(|| io::Error::other(format!("the load tool said {text:?} and {errors:?}")))
}

fn parse_wrk(text: &str) -> Option<Report> {
    if text.contains("Socket errors") || text.contains("Non-2xx") {
        return None;
    }
    let word = |marker: &str, position: usize| {
        let line = text.lines().find(|line| line.contains(marker))?;
        line.split_whitespace().nth(position)
    };
    Some(Report {
        requests: word(" requests in ", 0)?.parse().ok()?,
        requests_per_second: word("Requests/sec:", 1)?.parse().ok()?,
        p99_nanos: parse_nanos(word(" 99% ", 1)?),
    })
}

fn parse_nanos(time: &str) -> Option<f64> {
    [("us", 1e3), ("ms", 1e6), ("s", 1e9)]
        .into_iter()
        .find_map(|(unit, nanos)| Some(time.strip_suffix(unit)?.parse::<f64>().ok()? * nanos))
}

/// Gives the mean rate and the worse p99 of the two tests, each of which sent `requests`.
fn parse_redis(csv: &str, requests: usize) -> Option<Report> {
    let cell = |test: &str, column: &str| {
        let column = csv.lines().next()?.split(',').position(|name| name.contains(column))?;
        let row = csv.lines().find(|row| row.contains(test))?;
        row.split(',').nth(column)?.trim_matches('"').parse::<f64>().ok()
    };
    Some(Report {
        requests: 2 * requests,
        requests_per_second: cell("SET", "rps")?.midpoint(cell("GET", "rps")?),
        p99_nanos: Some(cell("SET", "p99")?.max(cell("GET", "p99")?) * 1e6),
    })
}
