//! The methods that every handle has, written once.

/// Gives a type `close`, `closed`, `handle_id`, `unref`, `set_ref` and `is_active`, and implements
/// `Close` and `Debug` for it. Name the field that is its [`Handle`](crate::raw::Handle), and say in
/// a doc comment what its close finishes.
///
/// ```text
/// handle_methods! {
///     /// Stops counting.
///     impl Counter => handle
/// }
/// ```
///
/// Type parameters go in brackets, as in `impl [T: 'static] Wrapper<T> => inner.handle`. A type that
/// has something to do first ends with `, close: |this| expression`, which gives the `Closing`. One
/// that writes its own `close` has `but_close []` in place of `impl`.
#[doc(hidden)]
#[macro_export]
macro_rules! handle_methods {
    ($(#[$doc:meta])* impl [$($generics:tt)*] $type:ty => $($field:ident).+) => {
        $crate::handle_methods! {
            $(#[$doc])* impl [$($generics)*] $type => $($field).+, close: |this| this.$($field).+.close()
        }
    };
    ($(#[$doc:meta])* impl [$($generics:tt)*] $type:ty => $($field:ident).+, close: |$this:pat_param| $close:expr) => {
        impl<$($generics)*> $type {
            $(#[$doc])*
            ///
            /// The future is ready only in the closing phase. Unless this type says otherwise, dropping
            /// the handle starts the same close.
            ///
            /// # Cancelling
            ///
            /// The close starts with the call. Dropping the future only gives up the result.
            pub fn close(self) -> $crate::Closing {
                let $this = self;
                $close
            }
        }

        $crate::handle_methods!(but_close [$($generics)*] $type => $($field).+);
    };
    (but_close [$($generics:tt)*] $type:ty => $($field:ident).+) => {
        impl<$($generics)*> $type {
            /// A future for the end of this handle's close, whoever starts it.
            pub fn closed(&self) -> $crate::Closed {
                self.$($field).+.closed()
            }

            /// The id that listings and traces show.
            pub fn handle_id(&self) -> $crate::HandleId {
                self.$($field).+.id()
            }

            /// Makes this background work, which does not keep the loop alive.
            #[track_caller]
            pub fn unref(&self) {
                self.set_ref(false);
            }

            /// Sets whether this keeps the loop alive while it is active. It is a flag, not a count.
            #[track_caller]
            pub fn set_ref(&self, referenced: bool) {
                self.$($field).+.link().set_ref(referenced);
            }

            /// Whether this is waiting for something to happen.
            #[track_caller]
            pub fn is_active(&self) -> bool {
                self.$($field).+.link().is_active()
            }
        }

        impl<$($generics)*> $crate::Close for $type {
            fn close(self) -> $crate::Closing {
                Self::close(self)
            }
        }

        impl<$($generics)*> ::std::fmt::Debug for $type {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.debug_tuple(stringify!($type)).field(&self.$($field).+).finish()
            }
        }
    };
    ($(#[$doc:meta])* impl $type:ident => $($rest:tt)+) => {
        $crate::handle_methods! { $(#[$doc])* impl [] $type => $($rest)+ }
    };
}
