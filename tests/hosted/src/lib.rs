//! Runs the programs of `docs/from-tokio.md`. The other tests are in `tests/libraries/`.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/from-tokio.md")]
struct FromTokio;
