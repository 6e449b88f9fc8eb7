//! The status page, as headless Chromium draws it.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::json;

use super::{diagnosed, first_report};
use crate::orders::Orders;
use crate::support::{Process, http_get};

const MARKUP: &str = "<img src=x onerror=document.body.remove()>";
const QUIET_BROWSER: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-dev-shm-usage";

/// The document after the page has had the time to ask twice.
fn draw(address: SocketAddr) -> String {
    let profile = tempfile::tempdir().unwrap();
    // Chromium's sandbox refuses to run as root.
    let is_root = profile.path().metadata().unwrap().uid() == 0;
    let mut chromium = Command::new("chromium");
    chromium.args(QUIET_BROWSER.split(' ')).args(is_root.then_some("--no-sandbox"));
    chromium.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    chromium.arg(format!("--user-data-dir={}", profile.path().display()));
    chromium.args(["--virtual-time-budget=3500", "--dump-dom", &format!("http://{address}/")]);
    Process::spawn(&mut chromium).expect_exit(0).stdout()
}

/// Serves the service's page, answers `/status` once with `status`, and then hangs up on it.
fn answer_once(service: SocketAddr, status: String) -> SocketAddr {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    let status = Arc::new(Mutex::new(Some(format!("HTTP/1.0 200 OK\r\n\r\n{status}"))));
    let answer = move |mut browser: TcpStream| {
        let lines = BufReader::new(&browser).lines().map_while(Result::ok);
        let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let response = match request.first()?.split(' ').nth(1)? {
            "/status" => status.lock().unwrap().take()?,
            path => http_get(service, path).ok()?,
        };
        browser.write_all(response.as_bytes()).ok()
    };
    thread::spawn(move || {
        for browser in listener.incoming().flatten() {
            let answer = answer.clone();
            thread::spawn(move || answer(browser));
        }
    });
    address
}

#[track_caller]
fn assert_shows(page: &str, texts: &[&str]) {
    for text in texts {
        assert!(page.contains(text), "no {text:?} in:\n{page}");
    }
}

/// A halted sink, whose error holds markup, is shown with its lag and plots. When answers stop, the page says so.
#[test]
fn the_page_shows_the_status_as_text_and_says_when_it_is_stale_on_apache_kafka() {
    let orders = Orders::new();
    let file = format!("topic = '{}'\n[[table]]\nname = '\"{MARKUP}\"'\nversion = 'version'", orders.topic);
    std::fs::write(&orders.sink.file, file).unwrap();
    orders.place(0..12);
    let service = orders.world.serve();
    diagnosed(&service, "halted");
    assert_shows(&http_get(service.address(), "/").unwrap(), &["content-security-policy: default-src 'none'"]);

    let page = draw(service.address());

    let escaped = MARKUP.replace('<', "&lt;").replace('>', "&gt;");
    let row = format!("<td>{}[3]</td><td>–</td><td>0</td><td>3</td><td>3</td>", orders.topic);
    assert_shows(&page, &[&orders.sink.name, &escaped, &row, "12 records", "never at this rate", "Next step"]);
    assert_shows(&page, &["1 of 1 needs a look", "h0L100.00 10.00"]);
    assert!(!page.contains("<img") && !page.contains("not answering"), "{page}");

    let mut report = first_report(&service.get("/status").1);
    (report["state"], report["progress"], report["catch_up_seconds"]) = (json!("building"), json!(0.25), json!(200));
    let page = draw(answer_once(service.address(), json!({ "sinks": [report] }).to_string()));

    assert_shows(&page, &[">building<", r#"<progress value="0.25""#, "25%, 3m 20s left"]);
    assert_shows(&page, &["The service is not answering. What you see is from", &row]);
}
