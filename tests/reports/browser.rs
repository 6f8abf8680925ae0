//! Headless Chromium, driven over its debugging pipe with real mouse and key events.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use harness::wait_until;
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    calls: u64,
    tab: Value,
    /// Exceptions, dialogs and console entries, which is also where a blocked request shows.
    pub(crate) complaints: Vec<String>,
    _profile: TempDir,
}

impl Browser {
    pub(crate) fn open(page: &Path) -> Self {
        let profile = tempfile::tempdir().expect("a temporary directory");
        let launch = r#"exec chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage \
            --disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND' --window-size=1280,1400 \
            --user-data-dir="$0" --remote-debugging-pipe 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;
        let mut shell = Command::new("sh");
        shell.args(["-c", launch]).arg(profile.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = shell.spawn().expect("chromium starts");
        let replies = BufReader::new(child.stdout.take().expect("a pipe"));
        let mut browser = Self {
            child,
            replies,
            calls: 0,
            tab: Value::Null,
            complaints: Vec::new(),
            _profile: profile,
        };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": target["targetId"], "flatten": true });
        browser.tab = browser.call("Target.attachToTarget", attach)["sessionId"].take();
        for domain in ["Runtime", "Log", "Page"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Page.navigate", json!({ "url": format!("file://{}", page.display()) }));
        let loaded = "location.protocol == 'file:' && document.readyState == 'complete'";
        wait_until("the page has loaded", || browser.evaluate(loaded) == true);
        browser
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut request = json!({ "id": self.calls, "method": method, "params": parameters });
        if !self.tab.is_null() {
            request["sessionId"] = self.tab.clone();
        }
        write!(self.child.stdin.as_ref().expect("a pipe"), "{request}\0")
            .expect("chromium listens");
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).expect("chromium replies");
            let mut message: Value =
                serde_json::from_slice(bytes.strip_suffix(&[0]).expect("chromium runs"))
                    .expect("JSON");
            assert_ne!(message["method"], "Page.javascriptDialogOpening");
            if ["Runtime.exceptionThrown", "Log.entryAdded"]
                .iter()
                .any(|&event| message["method"] == event)
            {
                self.complaints.push(message.to_string());
            }
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
        }
    }

    pub(crate) fn evaluate(&mut self, expression: &str) -> Value {
        let mut reply = self
            .call("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }));
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].take()
    }

    pub(crate) fn text(&mut self, selector: &str) -> String {
        let text = self.evaluate(&format!("document.querySelector({selector:?}).textContent"));
        text.as_str().expect("text").into()
    }

    /// Presses and releases the mouse at two shares of an element's width, `y` pixels down it.
    pub(crate) fn drag(&mut self, selector: &str, [from, to]: [f64; 2], y: f64) {
        let element = format!("document.querySelector({selector:?})");
        let place = self.evaluate(&format!(
            "{element}.scrollIntoView(), {element}.getBoundingClientRect().toJSON()"
        ));
        let [left, top, width] =
            ["x", "y", "width"].map(|key| place[key].as_f64().expect("a number"));
        for (kind, share) in [("mousePressed", from), ("mouseMoved", to), ("mouseReleased", to)] {
            let event = json!({ "type": kind, "x": left + width * share, "y": top + y, "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub(crate) fn click(&mut self, selector: &str) {
        self.drag(selector, [0.5, 0.5], 6.0);
    }

    pub(crate) fn press(&mut self, key: &str) {
        for kind in ["rawKeyDown", "keyUp"] {
            self.call("Input.dispatchKeyEvent", json!({ "type": kind, "key": key }));
        }
    }

    pub(crate) fn write(&mut self, text: &str) {
        self.call("Input.insertText", json!({ "text": text }));
    }
}

impl Drop for Browser {
    /// Chromium leaves, with all its helpers, when the pipe closes.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
