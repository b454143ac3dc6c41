//! Timing stretches of the turn, for whoever has asked.

use std::cell::Cell;
use std::ops::Range;
use std::time::Instant;

/// A stretch of the loop's time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Span {
    Turn,
    Pass,
    Wait,
    Guest,
}

/// Is given a span that has just ended.
pub(crate) type SpanHook = fn(Span, Range<Instant>);

loop_local! {
    pub(crate) static TURN_HOOK: Cell<Option<fn()>> = Cell::new(None);
    pub(crate) static SPAN_HOOK: Cell<Option<SpanHook>> = Cell::new(None);
    pub(super) static GUEST_SLEPT_AT: Cell<Option<Instant>> = Cell::new(None);
}

#[inline]
pub(super) fn timed<R>(span: Span, work: impl FnOnce() -> R) -> R {
    let observed = SPAN_HOOK.get().map(|hook| (hook, Instant::now()));
    let result = work();
    observed.inspect(|(hook, began)| hook(span, *began..Instant::now()));
    result
}

/// The span ends where the guest goes to sleep. One that has no tasks has next to nothing to do, and is
/// left out.
pub(super) fn timed_guest(has_tasks: bool, work: impl FnOnce()) {
    let observed = SPAN_HOOK.get().filter(|_| has_tasks).map(|hook| (hook, Instant::now()));
    work();
    if let Some((hook, began)) = observed {
        let slept_at = GUEST_SLEPT_AT.get().filter(|at| *at >= began);
        hook(Span::Guest, began..slept_at.unwrap_or_else(Instant::now));
    }
}
