//! Values that belong to a future, as thread-locals do to a thread.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, mem, thread};

use pin_project_lite::pin_project;

/// Declares [`LocalKey`](crate::LocalKey)s, as tokio's macro of this name does.
#[macro_export]
macro_rules! task_local {
    ($($(#[$attribute:meta])* $vis:vis static $name:ident: $type:ty);* $(;)?) => {$(
        $(#[$attribute])*
        $vis static $name: $crate::LocalKey<$type> = {
            ::std::thread_local! {
                static CURRENT: ::std::cell::RefCell<::std::option::Option<$type>> =
                    const { ::std::cell::RefCell::new(::std::option::Option::None) };
            }
            $crate::LocalKey::over(&CURRENT)
        };
    )*};
}

/// The key to a value that is set for as long as some future is being polled.
pub struct LocalKey<T: 'static>(&'static thread::LocalKey<RefCell<Option<T>>>);

/// A [`LocalKey`] was used outside any of its scopes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccessError(());

impl<T> LocalKey<T> {
    #[doc(hidden)]
    pub const fn over(current: &'static thread::LocalKey<RefCell<Option<T>>>) -> Self {
        Self(current)
    }

    /// Has the key give `value` inside `future`, and inside its destructor.
    pub fn scope<F: Future>(&'static self, value: T, future: F) -> TaskLocalFuture<T, F> {
        TaskLocalFuture { key: self, value: Some(value), future: Some(future) }
    }

    /// Has the key give `value` inside `code`.
    ///
    /// # Panics
    ///
    /// Inside this key's [`with`](Self::with).
    #[track_caller]
    pub fn sync_scope<R>(&'static self, value: T, code: impl FnOnce() -> R) -> R {
        self.lending(&mut Some(value), code).expect(IN_USE)
    }

    /// Calls `use_it` with the value.
    ///
    /// # Panics
    ///
    /// Outside any scope of this key.
    #[track_caller]
    pub fn with<R>(&'static self, use_it: impl FnOnce(&T) -> R) -> R {
        self.try_with(use_it).expect("a task-local value must be set")
    }

    /// [`with`](Self::with), with an error in place of the panic.
    pub fn try_with<R>(&'static self, use_it: impl FnOnce(&T) -> R) -> Result<R, AccessError> {
        let used = self.0.try_with(|current| current.borrow().as_ref().map(use_it));
        used.ok().flatten().ok_or(AccessError(()))
    }

    /// `None` if the value that it would hide is borrowed.
    fn lending<R>(&self, value: &mut Option<T>, code: impl FnOnce() -> R) -> Option<R> {
        struct TakeBack<'a, T: 'static>(&'a LocalKey<T>, &'a mut Option<T>);
        impl<T> Drop for TakeBack<'_, T> {
            fn drop(&mut self) {
                self.0.swap(self.1);
            }
        }
        self.swap(value)?;
        let _take_back = TakeBack(self, value);
        Some(code())
    }

    fn swap(&self, value: &mut Option<T>) -> Option<()> {
        let swap =
            |it: &RefCell<_>| it.try_borrow_mut().map(|mut it| mem::swap(&mut *it, value)).ok();
        self.0.try_with(swap).ok()?
    }
}

impl<T: Clone> LocalKey<T> {
    /// A clone of the value. It panics as [`with`](Self::with) does.
    #[track_caller]
    pub fn get(&'static self) -> T {
        self.with(T::clone)
    }

    /// [`get`](Self::get), with an error in place of the panic.
    pub fn try_get(&'static self) -> Result<T, AccessError> {
        self.try_with(T::clone)
    }
}

const IN_USE: &str = "a task-local scope cannot begin while the key's value is borrowed";

pin_project! {
    /// The future of [`LocalKey::scope`].
    ///
    /// # Cancelling
    ///
    /// Drops the future inside, and then the value.
    #[derive(Debug)]
    pub struct TaskLocalFuture<T: 'static, F> {
        key: &'static LocalKey<T>,
        value: Option<T>,
        #[pin]
        future: Option<F>,
    }

    impl<T: 'static, F> PinnedDrop for TaskLocalFuture<T, F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            this.key.lending(this.value, || this.future.set(None));
        }
    }
}

impl<T, F> TaskLocalFuture<T, F> {
    /// Takes the value out, after which the future sees none.
    pub fn take_value(self: Pin<&mut Self>) -> Option<T> {
        self.project().value.take()
    }
}

impl<T, F: Future> Future for TaskLocalFuture<T, F> {
    type Output = F::Output;

    #[track_caller]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let mut this = self.project();
        let poll = || {
            let polled = this.future.as_mut().as_pin_mut().expect("it has finished").poll(cx);
            polled.is_ready().then(|| this.future.set(None));
            polled
        };
        this.key.lending(this.value, poll).expect(IN_USE)
    }
}

impl<T> fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalKey").finish_non_exhaustive()
    }
}

impl fmt::Display for AccessError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("this task-local value is not set here")
    }
}

impl std::error::Error for AccessError {}
