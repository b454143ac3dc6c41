//! The `main` and `test` attributes of phaseloop, which the `phaseloop` crate re-exports.

use proc_macro::{TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::parse::Parser;
use syn::{AttrStyle, Error, Ident, ItemFn, LitBool, LitStr, ReturnType, Token};

/// Runs an `async fn` with `phaseloop::block_on`.
///
/// The option `start_paused` pauses the clock first. tokio's `flavor = "current_thread"` is accepted.
#[proc_macro_attribute]
pub fn main(options: TokenStream, function: TokenStream) -> TokenStream {
    expand(Attribute::Main, options, function)
        .unwrap_or_else(|error| error.into_compile_error().into())
}

/// Makes an `async fn` a test, with a loop of its own.
///
/// The test also fails if a detached task panics or a close error goes unseen. The option
/// `start_paused` pauses the clock first, and `leak_check` fails the test if it leaves a handle open.
#[proc_macro_attribute]
pub fn test(options: TokenStream, function: TokenStream) -> TokenStream {
    expand(Attribute::Test, options, function)
        .unwrap_or_else(|error| error.into_compile_error().into())
}

const ONE_THREAD: &str = "a phaseloop loop runs on one thread, so there is no multi-threaded flavor: \
    remove this option, and use `phaseloop::Cores` to run a loop on each core";

#[derive(Clone, Copy, PartialEq)]
enum Attribute {
    Main,
    Test,
}

fn expand(
    attribute: Attribute,
    options: TokenStream,
    function: TokenStream,
) -> syn::Result<TokenStream> {
    let (names, values): (Vec<_>, Vec<_>) = parse_options(attribute, options)?.into_iter().unzip();
    let ItemFn { attrs, vis, mut sig, block } = syn::parse(function)?;
    if sig.asyncness.take().is_none() {
        return Err(Error::new_spanned(sig.fn_token, "this attribute needs an `async fn`"));
    }
    if attribute == Attribute::Test && !sig.inputs.is_empty() {
        return Err(Error::new_spanned(&sig.inputs, "a test takes no arguments"));
    }

    // Naming the output lets `?` and `Box<dyn Error>` work in the body as they do in any function.
    let output = Some(&sig.output).filter(|output| suits_a_closure(output));
    let body = quote!((async move || #output #block)());
    // With the function's span, listings show it as the place that spawned the task.
    let span = sig.ident.span();
    let (marker, run) = match attribute {
        Attribute::Main => (
            quote!(),
            quote_spanned!(span=> ::phaseloop::Loop::builder() #(.#names(#values))* .block_on(#body)),
        ),
        Attribute::Test => (
            quote!(#[::core::prelude::v1::test]),
            quote_spanned!(span=> ::phaseloop::Test::new() #(.#names(#values))* .run(#body)),
        ),
    };
    let (outer, inner): (Vec<_>, Vec<_>) =
        attrs.iter().partition(|attr| matches!(attr.style, AttrStyle::Outer));
    Ok(quote!(#marker #(#outer)* #vis #sig { #(#inner)* #run }).into())
}

/// Whether a closure can be declared to return this: it is not `!`, and has no `impl Trait` in it.
fn suits_a_closure(output: &ReturnType) -> bool {
    fn has_impl(tokens: TokenStream) -> bool {
        tokens.into_iter().any(|token| match token {
            TokenTree::Group(group) => has_impl(group.stream()),
            other => other.to_string() == "impl",
        })
    }
    let is_never = matches!(output, ReturnType::Type(_, it) if matches!(**it, syn::Type::Never(_)));
    !is_never && !has_impl(quote!(#output).into())
}

/// Each option is `name` or `name = bool`, and becomes a call of the builder's method of that name.
fn parse_options(attribute: Attribute, options: TokenStream) -> syn::Result<Vec<(Ident, bool)>> {
    let known: &[&str] = match attribute {
        Attribute::Main => &["start_paused"],
        Attribute::Test => &["start_paused", "leak_check"],
    };
    let mut parsed = Vec::new();
    let parser = syn::meta::parser(|option| {
        let name = option.path.require_ident()?;
        if name == "flavor" || name == "worker_threads" {
            let flavor =
                (name == "flavor").then(|| option.value()?.parse::<LitStr>()).transpose()?;
            return match flavor.map(|flavor| flavor.value()).as_deref() {
                Some("current_thread") => Ok(()),
                Some("local") => {
                    parsed.push((Ident::new("local_flavor", name.span()), true));
                    Ok(())
                }
                Some("multi_thread") | None => Err(option.error(ONE_THREAD)),
                Some(_) => Err(option.error("unknown flavor: expected `current_thread`")),
            };
        }
        if !known.iter().any(|known| name == known) {
            return Err(
                option.error(format!("unknown option: expected `{}`", known.join("` or `")))
            );
        }
        let on = !option.input.peek(Token![=]) || option.value()?.parse::<LitBool>()?.value;
        parsed.push((name.clone(), on));
        Ok(())
    });
    parser.parse(options)?;
    Ok(parsed)
}
