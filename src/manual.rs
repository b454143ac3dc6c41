//! Makes a doctest of every snippet in the manual. `docs/from-tokio.md` needs other people's crates,
//! so `tests/ecosystem` has that one.

macro_rules! pages {
    ($($name:ident = $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme = "README.md",
    closing = "docs/closing.md",
    debugging = "docs/debugging.md",
    handles = "docs/handles.md",
    new_handles = "docs/new-handles.md",
    phases = "docs/phases.md",
    testing = "docs/testing.md",
    misuse = "tests/model/misuse.md",
}
