//! Records one request and its reply, and draws the run as an SVG with a lane for each phase.
//!
//! `cargo run --release --example timeline -- timeline.svg [trace.json]`
//!
//! The second file, if it is named, gets the same run as Chrome trace JSON, which Perfetto opens.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use phaseloop::inspect::{Activity, Event, Trace};
use phaseloop::net::{TcpListener, TcpStream};
use phaseloop::{Loop, Phase, RunMode, prelude::*, spawn_named, time};

fn main() -> ExitCode {
    let paths: Vec<_> = std::env::args_os().skip(1).collect();
    let ([svg] | [svg, _]) = paths.as_slice() else {
        eprintln!("usage: timeline PICTURE.svg [TRACE.json]");
        return ExitCode::from(2);
    };
    let written = record().and_then(|(trace, notes)| {
        save(svg, |file| draw(&lay_out(&trace.events(), &notes), file))?;
        paths.get(1).map_or(Ok(()), |json| save(json, |file| trace.write_chrome_json(file)))
    });
    if let Err(error) = written {
        eprintln!("timeline: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn save(
    path: &OsStr,
    write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> io::Result<()> {
    let written = File::create(path).and_then(|file| write(&mut BufWriter::new(file)));
    written.map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
}

// ---- The run ----

/// What a task says that it is doing, and when. It becomes the caption of that poll.
type Note = (Instant, &'static str);

thread_local! {
    static NOTES: RefCell<Vec<Note>> = const { RefCell::new(Vec::new()) };
}

fn note(caption: &'static str) {
    NOTES.with_borrow_mut(|notes| notes.push((Instant::now(), caption)));
}

fn record() -> io::Result<(Trace, Vec<Note>)> {
    let event_loop = Loop::new()?;
    let (near, far) = event_loop.block_on(connect())?;
    event_loop.run(RunMode::Default);

    let trace = Trace::start(1000);
    let tasks = [spawn_named("server", server(far)), spawn_named("client", client(near))];
    event_loop.run(RunMode::Default);
    trace.stop();

    for task in tasks {
        event_loop.block_on(task)??;
    }
    Ok((trace, NOTES.take()))
}

async fn connect() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    Ok((TcpStream::connect(listener.local_addr()?).await?, listener.accept().await?.0))
}

async fn client(mut stream: TcpStream) -> io::Result<()> {
    time::sleep(Duration::from_millis(2)).await;
    note("wakes up");
    Phase::Idle.next().await;
    note("writes ping");
    stream.write_all(b"ping\n").await?;
    Phase::Prepare.next().await;
    note("awaits reply");
    stream.read_line(&mut String::new()).await?;
    note("reads, closes");
    close(stream).await
}

async fn server(mut stream: TcpStream) -> io::Result<()> {
    stream.read_line(&mut String::new()).await?;
    note("reads ping");
    Phase::Check.next().await;
    note("writes pong");
    stream.write_all(b"pong\n").await?;
    phaseloop::yield_now().await;
    note("calls close");
    close(stream).await
}

async fn close(stream: TcpStream) -> io::Result<()> {
    stream.close().await.inspect(|()| note("gets Ok(())"))
}

// ---- The picture ----

const LEFT: usize = 108;
const TOP: usize = 100;
const MARGIN: usize = 20;
const LANE: usize = 60;
const BOX_HEIGHT: usize = 50;
const GAP: usize = 12;
const BOTTOM: usize = TOP + LANE * Phase::ALL.len();

const COLOURS: [&str; Phase::ALL.len()] =
    ["#f2cc60", "#a5b4c8", "#c4a5ff", "#6cb6ff", "#6fdd8b", "#ff8e8a", "#ffab5e"];
const BACKGROUND: &str = "#10151d";
const MUTED: &str = "#93a1b3";

/// A box in a lane. A wait can be a thousand times as long as a poll, so boxes are as wide as their
/// words, and say how long they took.
struct Step {
    turn: u64,
    phase: Phase,
    is_task: bool,
    name: String,
    caption: &'static str,
    took: Duration,
    x: usize,
    width: usize,
}

fn lay_out(events: &[Event], notes: &[Note]) -> Vec<Step> {
    let mut next_x = LEFT + GAP;
    let step = |event: &Event| {
        let (turn, phase, took) = (event.turn, event.phase?, event.duration);
        let (is_task, name, caption) = match &event.activity {
            Activity::Poll(_) => {
                let during = event.start..=event.start + took;
                let note = notes.iter().find(|(time, _)| during.contains(time));
                (true, event.label(), note.map_or("", |(_, caption)| caption))
            }
            Activity::Wait => (false, event.label(), "for events"),
            Activity::Close(handle) => (false, "closed".to_owned(), handle.kind),
            _ => return None,
        };
        let (x, width) = (next_x, 18 + usize::max(name.len() * 8, caption.len() * 6));
        next_x += width + GAP;
        Some(Step { turn, phase, is_task, name, caption, took, x, width })
    };
    events.iter().filter_map(step).collect()
}

fn middle_of(lane: Phase) -> usize {
    TOP + LANE * lane as usize + LANE / 2
}

fn draw(steps: &[Step], svg: &mut impl Write) -> io::Result<()> {
    let right = steps.last().map_or(LEFT, |last| last.x + last.width + GAP);
    let (width, height) = (right + MARGIN, BOTTOM + MARGIN);
    writeln!(
        svg,
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="system-ui, 'Segoe UI', Helvetica, 'DejaVu Sans', sans-serif" font-size="13">
<rect width="{width}" height="{height}" rx="12" fill="{BACKGROUND}"/>
<text x="{MARGIN}" y="34" font-size="18" font-weight="bold" fill="#eef2f7">One request, phase by phase</text>
<text x="{MARGIN}" y="56" fill="{MUTED}">A recorded run, in order and not to scale. Each filled box is one poll of a task, with the time that it took.</text>"##
    )?;
    draw_lanes(right, svg)?;
    draw_turns(steps, svg)?;
    draw_path(steps, svg)?;
    steps.iter().try_for_each(|step| draw_step(step, svg))?;
    writeln!(svg, "</svg>")?;
    svg.flush()
}

fn draw_lanes(right: usize, svg: &mut impl Write) -> io::Result<()> {
    for (phase, colour) in Phase::ALL.into_iter().zip(COLOURS) {
        let (top, baseline) = (middle_of(phase) - LANE / 2 + 2, middle_of(phase) + 5);
        let (width, height, indent) = (right - MARGIN, LANE - 4, MARGIN + 12);
        writeln!(
            svg,
            r#"<rect x="{MARGIN}" y="{top}" width="{width}" height="{height}" rx="6" fill="{colour}" opacity="0.08"/>
<text x="{indent}" y="{baseline}" font-size="14" font-weight="bold" fill="{colour}">{phase}</text>"#
        )?;
    }
    Ok(())
}

fn draw_turns(steps: &[Step], svg: &mut impl Write) -> io::Result<()> {
    for turn in steps.chunk_by(|a, b| a.turn == b.turn) {
        let (number, edge, top) = (turn[0].turn, turn[0].x - GAP / 2, TOP - 24);
        let (x, y) = (edge + 8, TOP - 9);
        writeln!(
            svg,
            r#"<path d="M{edge} {top}V{BOTTOM}" stroke="{MUTED}" stroke-dasharray="2 4" opacity="0.5"/>
<text x="{x}" y="{y}" fill="{MUTED}">turn {number}</text>"#
        )?;
    }
    Ok(())
}

/// The line that joins each step to the next.
fn draw_path(steps: &[Step], svg: &mut impl Write) -> io::Result<()> {
    let link = |(from, to): (&Step, &Step)| {
        let (start, from_y, to_y) =
            (from.x + from.width, middle_of(from.phase), middle_of(to.phase));
        format!("M{start} {from_y}H{}V{to_y}H{}", to.x - GAP / 2, to.x)
    };
    let path: String = steps.iter().zip(steps.iter().skip(1)).map(link).collect();
    writeln!(
        svg,
        r##"<path d="{path}" fill="none" stroke="#d5dde8" stroke-width="1.5" stroke-linejoin="round"/>"##
    )
}

fn draw_step(step: &Step, svg: &mut impl Write) -> io::Result<()> {
    let Step { x, width, name, caption, took, .. } = step;
    let colour = COLOURS[step.phase as usize];
    let (fill, ink) = if step.is_task { (colour, BACKGROUND) } else { (BACKGROUND, colour) };
    let (centre, top) = (x + width / 2, middle_of(step.phase) - BOX_HEIGHT / 2);
    let (took, lowered) =
        if took.is_zero() { (String::new(), 6) } else { (format!("{took:.0?}"), 0) };
    let [first, second, third] = [16, 30, 43].map(|offset| top + lowered + offset);
    writeln!(
        svg,
        r#"<rect x="{x}" y="{top}" width="{width}" height="{BOX_HEIGHT}" rx="6" fill="{fill}" stroke="{colour}"/>
<text x="{centre}" y="{first}" text-anchor="middle" font-weight="bold" fill="{ink}">{name}</text>
<text x="{centre}" y="{second}" text-anchor="middle" font-size="11" fill="{ink}">{caption}</text>
<text x="{centre}" y="{third}" text-anchor="middle" font-size="10" fill="{ink}" opacity="0.75">{took}</text>"#
    )
}
