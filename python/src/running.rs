//! Running a job without the GIL, while Ctrl-C and progress reports still work.
//!
//! Only Python's own thread can see a signal, so a job gets a thread of its own. That costs more than a small job does,
//! so one that is like the last, which was quick, is first tried in place with a deadline.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use manygrad::{Error, Options, Progress};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::raised;

const QUICK: Duration = Duration::from_millis(2);
const DEADLINE: Duration = Duration::from_millis(10);
const POLL: Duration = Duration::from_millis(50);

/// The process that imported the module. A fork of it has none of the threads of rayon's global pool.
pub static FIRST_PROCESS: LazyLock<u32> = LazyLock::new(std::process::id);

fn pool_of_a_fork() -> PyResult<Option<&'static ThreadPool>> {
    static LATEST: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let process = std::process::id();
    if process == *FIRST_PROCESS {
        return Ok(None);
    }
    let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    if latest.is_none_or(|it| it.0 != process) {
        let pool = ThreadPoolBuilder::new().build().map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
        *latest = Some((process, Box::leak(Box::new(pool))));
    }
    Ok(latest.map(|it| it.1))
}

/// The elements in the inputs of a kernel's last job, plus one, if that was quick. Otherwise 0.
#[derive(Default)]
pub struct Pace(AtomicUsize);

impl Pace {
    /// `size` is the elements in the job's inputs. `watch` is called now and then with the counts of its progress.
    pub fn run<T: Send>(
        &self,
        py: Python,
        size: usize,
        mut options: Options,
        watch: Option<&Bound<PyAny>>,
        job: impl Fn(&Options) -> manygrad::Result<T> + Sync,
    ) -> PyResult<T> {
        let pool = pool_of_a_fork()?;
        let timed = |options: &Options| {
            let start = Instant::now();
            let result = pool.map_or_else(|| job(options), |pool| pool.install(|| job(options)));
            self.0.store(if start.elapsed() < QUICK { size.saturating_add(1) } else { 0 }, Relaxed);
            result
        };
        let mut result = Err(Error::Cancelled);
        if size / 2 < self.0.load(Relaxed) {
            options.progress = Arc::new(Progress::until(Instant::now() + DEADLINE));
            result = py.detach(|| timed(&options));
        }
        if matches!(result, Err(Error::Cancelled)) {
            options.progress = Arc::default();
            result = watched(py, &options.progress, watch.map(Bound::as_unbound), || timed(&options))?;
        }
        let result = result.map_err(raised)?;
        watch.map(|watch| watch.call1(options.progress.counts())).transpose()?;
        Ok(result)
    }
}

fn watched<T: Send>(
    py: Python,
    progress: &Progress,
    watch: Option<&Py<PyAny>>,
    work: impl FnOnce() -> T + Send,
) -> PyResult<T> {
    let look = |py: Python| {
        py.check_signals()?;
        watch.map(|watch| watch.call1(py, progress.counts())).transpose().map(drop)
    };
    py.detach(|| {
        std::thread::scope(|scope| {
            let (running, ended) = channel::<()>();
            let worker = std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, move || {
                let _running = running;
                work()
            })?;
            while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                Python::attach(look).inspect_err(|_| progress.cancel())?;
            }
            Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    })
}
