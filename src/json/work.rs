//! Counts steps, so that a test of cost does not depend on how busy the machine is.

use std::cell::Cell;

thread_local! {
    static STEPS: Cell<u64> = const { Cell::new(0) };
}

/// One value visited, or one comparison of paths or ids.
pub fn step() {
    STEPS.set(STEPS.get() + 1);
}

pub fn steps_of(work: impl FnOnce()) -> u64 {
    let before = STEPS.get();
    work();
    STEPS.get() - before
}
