//! Runs the recipes of `docs/recipes.md`. The other tests are in `tests/libraries/`.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/recipes.md")]
struct Recipes;
