//! The user's hooks around a wait.

use std::cell::RefCell;
use std::rc::Rc;

use super::alive::timeout;
use crate::driver::Wait;
use crate::flush;

/// What to call before a wait, and after it.
type Hooks = [Option<Rc<dyn Fn()>>; 2];

loop_local! {
    static HOOKS: RefCell<Hooks> = RefCell::new([None, None]);
}

pub(crate) fn set_hooks(hooks: Hooks) {
    drop(HOOKS.replace(hooks));
}

pub(super) fn any_hook() -> bool {
    HOOKS.with_borrow(|hooks| hooks.iter().any(Option::is_some))
}

/// If there is a hook, calls it and gives how long the loop may wait now.
pub(super) fn before() -> Option<Wait> {
    HOOKS.with_borrow(|[before, _]| before.clone())?();
    flush::flush_now();
    Some(timeout())
}

pub(super) fn after() {
    if let Some(hook) = HOOKS.with_borrow(|[_, after]| after.clone()) {
        hook();
    }
}
