//! Progress on stderr, and Ctrl-C.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use manygrad::Progress;

use crate::tell;

/// Work that is shorter than this shows nothing.
const PATIENCE: Duration = Duration::from_millis(500);
/// When the first line goes to a log. Each later one comes after twice as long, up to a minute.
const FIRST_LINE: Duration = Duration::from_secs(2);

pub static PROGRESS: LazyLock<Arc<Progress>> = LazyLock::new(Arc::default);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);
static WRITING: AtomicBool = AtomicBool::new(false);

/// Ctrl-C ends the process at once, unless there are unfinished files for the main thread to remove.
pub fn catch_interrupts() {
    // Without a handler the signal still ends the process.
    let _ = ctrlc::set_handler(|| {
        let again = INTERRUPTED.swap(true, SeqCst);
        if again || !WRITING.load(SeqCst) {
            exit_interrupted();
        }
        PROGRESS.cancel();
    });
}

pub fn interrupted() -> bool {
    INTERRUPTED.load(SeqCst)
}

pub fn exit_interrupted() -> ! {
    tell("\ninterrupted; no file was written");
    std::process::exit(130)
}

/// Makes Ctrl-C wait for the caller, who must look at [`interrupted`] before naming its files.
pub fn set_writing(writing: bool) {
    WRITING.store(writing, SeqCst);
}

/// Does some work, showing a bar on a terminal and occasional lines elsewhere.
pub fn watch<T>(label: &str, work: impl FnOnce() -> T) -> T {
    let (finished, waiting) = channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let wait = |time| waiting.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            if std::io::stderr().is_terminal() { draw_bar(label, wait) } else { log_lines(label, wait) }
        });
        // Dropping it ends the watcher, even in a panic.
        let _finished = finished;
        work()
    })
}

fn draw_bar(label: &str, wait: impl Fn(Duration) -> bool) {
    if !wait(PATIENCE) {
        return;
    }
    let bar = ProgressBar::no_length().with_message(label.to_owned());
    while wait(Duration::from_millis(100)) {
        let (done, total) = PROGRESS.counts();
        let template = match done {
            0 => "{msg} {spinner} {elapsed}",
            _ => "{msg} {wide_bar} {human_pos} of {human_len}, {eta} left",
        };
        bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
        bar.set_length(total);
        bar.set_position(done);
        bar.tick();
    }
    bar.finish_and_clear();
}

fn log_lines(label: &str, wait: impl Fn(Duration) -> bool) {
    let start = Instant::now();
    while wait(start.elapsed().clamp(FIRST_LINE, Duration::from_secs(60))) {
        let (done, total) = PROGRESS.counts();
        let counts = if total > 0 { format!(": {} of {}", HumanCount(done), HumanCount(total)) } else { String::new() };
        tell(format_args!("{label}{counts} after {} s", start.elapsed().as_secs()));
    }
}
