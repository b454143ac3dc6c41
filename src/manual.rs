//! Makes a doctest of every snippet in the manual. Two pages need other people's crates:
//! `tests/ecosystem` has the recipes, and `tests/hosted` the way in from tokio.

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
    sockets = "docs/sockets.md",
    testing = "docs/testing.md",
    misuse = "tests/model/misuse.md",
}

#[cfg(feature = "sim")]
pages! {
    simulation = "docs/simulation.md",
}
