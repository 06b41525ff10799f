//! Sharing one piece of work with whichever of rayon's threads get to it in time.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

/// How long the caller spins for helpers to finish before it sleeps, which is about what waking up would take.
const SPIN: Duration = Duration::from_micros(100);

type Work<'a> = &'a (dyn Fn() + Sync);

struct Site {
    /// Helpers hold the read lock while they work. There is none once the caller has finished.
    work: RwLock<Option<Work<'static>>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// Waits for the helpers that have started and turns the rest away, even when the caller panics.
struct Closing<'a>(&'a Site);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        let start = Instant::now();
        while self.0.work.try_write().is_err() && start.elapsed() < SPIN {
            std::hint::spin_loop();
        }
        *self.0.work.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// Calls `work` on this thread, and on up to `helpers` others that are free before that call ends.
///
/// A rayon scope would wait for every helper to be woken and scheduled, which can take longer than a small batch does.
pub fn together(helpers: usize, work: Work) {
    if helpers == 0 {
        return work();
    }
    // SAFETY: helpers use the reference only under the lock, and `Closing` takes it away before this function ends.
    let lent = unsafe { std::mem::transmute::<Work, Work<'static>>(work) };
    let site = Arc::new(Site { work: RwLock::new(Some(lent)), panic: Default::default() });
    let closing = Closing(&site);
    for site in std::iter::repeat_n(site.clone(), helpers) {
        rayon::spawn(move || {
            if let Ok(Some(work)) = site.work.try_read().as_deref()
                && let Err(panic) = catch_unwind(AssertUnwindSafe(work))
            {
                *site.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
            }
        });
    }
    work();
    drop(closing);
    let panic = site.panic.lock().unwrap_or_else(PoisonError::into_inner).take();
    if let Some(panic) = panic {
        resume_unwind(panic);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn a_panic_of_a_helper_reaches_the_caller() {
        let (caller, both) = (std::thread::current().id(), Barrier::new(2));
        let work = || {
            both.wait();
            assert_eq!(std::thread::current().id(), caller);
        };
        assert!(catch_unwind(|| together(1, &work)).is_err());
    }

    #[test]
    fn the_caller_does_not_wait_for_helpers_that_are_busy() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let calls = Mutex::new(0);
        pool.install(|| together(3, &|| *calls.lock().unwrap() += 1));
        assert_eq!(*calls.lock().unwrap(), 1);
    }
}
