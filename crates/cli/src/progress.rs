//! Progress on stderr: a bar on a terminal, plain lines when piped.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

const PLAIN_LINE_INTERVAL: Duration = Duration::from_secs(10);

/// A count of work done, which threads may share. The bar disappears when this is dropped.
pub(crate) struct Progress {
    bar: ProgressBar,
    unit: &'static str,
    last_plain_line: Mutex<Instant>,
}

impl Progress {
    /// `unit` is a plural, such as `positions`; `total` is `None` if it is not known.
    pub(crate) fn new(label: &str, unit: &'static str, total: Option<u64>) -> Self {
        let template = match total {
            Some(_) => {
                format!("{{prefix}} [{{bar:24}}] {{human_pos}}/{{human_len}} {unit}, {{eta}} left {{wide_msg}}")
            }
            None => format!("{{prefix}} {{human_pos}} {unit}, {{elapsed}} {{wide_msg}}"),
        };
        let style = ProgressStyle::with_template(&template).expect("the template is valid");
        let bar = total
            .map_or_else(ProgressBar::no_length, ProgressBar::new)
            .with_style(style.progress_chars("=> "))
            .with_prefix(label.to_owned())
            .with_finish(ProgressFinish::AndClear);
        Self { bar, unit, last_plain_line: Mutex::new(Instant::now()) }
    }

    /// Counts work that an earlier process did, without letting it shorten the estimated time.
    pub(crate) fn start_at(&self, amount: u64) {
        self.bar.set_position(amount);
        self.bar.reset_eta();
    }

    /// Counts `amount` more units as done.
    pub(crate) fn advance(&self, amount: u64) {
        self.bar.inc(amount);
        if self.bar.is_hidden()
            && let Ok(mut last) = self.last_plain_line.try_lock()
            && last.elapsed() >= PLAIN_LINE_INTERVAL
        {
            *last = Instant::now();
            self.print_line(self.format_plain_status().trim_end());
        }
    }

    /// Sets the text after the count, such as the current loss.
    pub(crate) fn set_message(&self, message: String) {
        self.bar.set_message(message);
    }

    /// Prints a permanent line above the bar.
    pub(crate) fn print_line(&self, text: impl Display) {
        self.bar.suspend(|| print_diagnostic(text));
    }

    fn format_plain_status(&self) -> String {
        let Self { bar, unit, .. } = self;
        let (label, done, message) = (bar.prefix(), HumanCount(bar.position()), bar.message());
        match bar.length().map(HumanCount) {
            Some(total) => {
                format!("{label} {done}/{total} {unit}, {:#} left {message}", HumanDuration(bar.eta()))
            }
            None => format!("{label} {done} {unit} {message}"),
        }
    }
}

thread_local! {
    static MUTED: Cell<bool> = const { Cell::new(false) };
}

/// Silences [`print_diagnostic`] for a rank that would only repeat the output of rank 0.
pub(crate) fn mute_this_thread() {
    MUTED.set(true);
}

/// Prints a line on stderr. Unlike `eprintln!`, it does not panic if stderr is closed.
pub(crate) fn print_diagnostic(text: impl Display) {
    if !MUTED.get() {
        let _ = writeln!(io::stderr(), "{text}");
    }
}
