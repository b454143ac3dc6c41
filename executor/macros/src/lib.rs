//! The `main` and `test` attributes of phaseloop, which the `phaseloop` crate re-exports.

use proc_macro::{TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::parse::Parser;
use syn::{
    AttrStyle, Error, Expr, ExprLit, Ident, ItemFn, Lit, LitBool, LitStr, ReturnType, Token,
    parse_quote,
};

/// Runs an `async fn` with `phaseloop::block_on`.
///
/// The option `start_paused` pauses the clock first. tokio's `flavor = "current_thread"`, `flavor = "local"`
/// and `name` are accepted.
#[proc_macro_attribute]
pub fn main(options: TokenStream, function: TokenStream) -> TokenStream {
    expand(Attribute::Main, options, function)
        .unwrap_or_else(|error| error.into_compile_error().into())
}

/// Makes an `async fn` a test, with a loop of its own.
///
/// The test also fails if a detached task panics or a close error goes unseen. It takes these options:
///
/// | Option | Does |
/// |---|---|
/// | `start_paused` | Pauses the clock first |
/// | `leak_check` | Fails the test if it leaves a handle open or a task running |
/// | `timeout = "5s"` | Fails it after that much real time, with a listing. It takes `ms` and `s`, or a `Duration` |
/// | `seeds = 200` | Runs it in a simulation for each of that many seeds, with the feature `sim` |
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
    let mut options = parse_options(attribute, options)?;
    let seeds = options.extract_if(.., |(name, _)| name == "seeds").last();
    let (names, values): (Vec<_>, Vec<_>) = options.into_iter().unzip();
    let ItemFn { attrs, vis, mut sig, block } = syn::parse(function)?;
    if sig.asyncness.take().is_none() {
        return Err(Error::new_spanned(sig.fn_token, "this attribute needs an `async fn`"));
    }
    if attribute == Attribute::Test && !sig.inputs.is_empty() {
        return Err(Error::new_spanned(&sig.inputs, "a test takes no arguments"));
    }

    // Naming the output lets `?` and `Box<dyn Error>` work in the body as they do in any function.
    let output = Some(&sig.output).filter(|output| suits_a_closure(output));
    let closure = quote!(async move || #output #block);
    // Only a closure that is known to be called once may return a borrow of an argument.
    let body = quote!({
        fn __call_once<T>(body: impl ::core::ops::AsyncFnOnce() -> T) -> impl ::core::future::Future<Output = T> {
            body()
        }
        __call_once(#closure)
    });
    // With the function's span, listings show it as the place that spawned the task.
    let span = sig.ident.span();
    let (marker, run) = match attribute {
        Attribute::Main => (
            quote!(),
            quote_spanned!(span=> ::phaseloop::Loop::builder() #(.#names(#values))* .block_on(#body)),
        ),
        Attribute::Test => {
            let run = match &seeds {
                Some((_, count)) => quote_spanned!(span=> run_seeds(#count, #closure)),
                None => quote_spanned!(span=> run(#body)),
            };
            let test = quote_spanned!(span=> ::phaseloop::Test::new() #(.#names(#values))* .#run);
            (quote!(#[::core::prelude::v1::test]), test)
        }
    };
    if seeds.is_some() {
        sig.output = ReturnType::Default;
    }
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

/// Each option is `name` or `name = value`, and becomes a call of the builder's method of that name.
fn parse_options(attribute: Attribute, options: TokenStream) -> syn::Result<Vec<(Ident, Expr)>> {
    let known: &[&str] = match attribute {
        Attribute::Main => &["start_paused", "name"],
        Attribute::Test => &["start_paused", "leak_check", "timeout", "seeds", "name"],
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
                    parsed.push((Ident::new("local_flavor", name.span()), parse_quote!(true)));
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
        let value = match name.to_string().as_str() {
            "seeds" if !cfg!(feature = "sim") => {
                return Err(option.error("`seeds` needs phaseloop's feature `sim`"));
            }
            "seeds" | "name" => option.value()?.parse()?,
            "timeout" => duration(option.value()?.parse()?)?,
            _ => {
                let on = !option.input.peek(Token![=]) || option.value()?.parse::<LitBool>()?.value;
                parse_quote!(#on)
            }
        };
        parsed.push((name.clone(), value));
        Ok(())
    });
    parser.parse(options)?;
    Ok(parsed)
}

fn duration(value: Expr) -> syn::Result<Expr> {
    let Expr::Lit(ExprLit { lit, .. }) = &value else { return Ok(value) };
    let text = if let Lit::Str(text) = lit { text.value() } else { String::new() };
    let millis = |(unit, factor)| {
        text.strip_suffix::<&str>(unit)?.trim().parse::<u64>().ok()?.checked_mul(factor)
    };
    let millis = [("ms", 1), ("s", 1000)].into_iter().find_map(millis);
    let millis = millis
        .ok_or_else(|| Error::new_spanned(lit, r#"expected a time such as "5s" or "500ms""#))?;
    Ok(parse_quote!(::core::time::Duration::from_millis(#millis)))
}
