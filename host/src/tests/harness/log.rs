//! podferry's log, apart for each test, since each runs on a thread of its own.

use std::cell::RefCell;
use std::io;
use std::sync::Once;

thread_local! {
    static LOG: RefCell<String> = RefCell::default();
}

struct Writer;

impl io::Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(bytes);
        // The test runner shows it if the test fails.
        print!("{line}");
        LOG.with_borrow_mut(|log| log.push_str(&line));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn start() {
    static SUBSCRIBER: Once = Once::new();
    SUBSCRIBER.call_once(|| {
        let log = tracing_subscriber::fmt().with_env_filter("podferry=debug").with_ansi(false).with_target(false);
        let _ = log.without_time().with_writer(|| Writer).try_init();
    });
    LOG.take();
}

pub fn text() -> String {
    LOG.with_borrow(String::clone)
}
