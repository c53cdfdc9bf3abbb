"""Drives headless Chromium through its DevTools pipe, with no network and no other package."""

import base64
import fcntl
import json
import os
import subprocess
import tempfile


class Browser:
    def __init__(self, program):
        self.folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        theirs_in, self.requests = os.pipe()
        self.replies, theirs_out = os.pipe()

        def place_pipes():
            ends = [fcntl.fcntl(end, fcntl.F_DUPFD, 10) for end in (theirs_in, theirs_out)]
            os.dup2(ends[0], 3)
            os.dup2(ends[1], 4)

        flags = (
            "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --remote-debugging-pipe "
            "--no-first-run --disable-background-networking --disable-component-update "
            "--no-proxy-server"
        )
        self.process = subprocess.Popen(
            [
                program,
                *flags.split(),
                "--host-resolver-rules=MAP * ~NOTFOUND",
                f"--user-data-dir={self.folder.name}",
                "about:blank",
            ],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            close_fds=False,
            preexec_fn=place_pipes,
        )
        os.close(theirs_in)
        os.close(theirs_out)
        self.unread, self.events, self.number, self.session = b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log", "Performance"):
            self.call(f"{domain}.enable")
        size = {"width": 1600, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def close(self):
        os.close(self.requests)
        self.process.wait(30)
        self.folder.cleanup()

    def receive(self):
        while b"\0" not in self.unread:
            block = os.read(self.replies, 1 << 20)
            assert block, "Chromium has ended"
            self.unread += block
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self.number += 1
        request = {"id": self.number, "method": method, "params": params, **self.session}
        os.write(self.requests, json.dumps(request).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.number:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, path, scheme="light"):
        wanted = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=wanted)
        self.events.clear()
        self.call("Page.navigate", url=path.resolve().as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()
        self.settle()

    def value(self, script):
        result = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in result, (script, result)
        return result["result"].get("value")

    def settle(self):
        self.value("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        problems = self.seen("Runtime.exceptionThrown") + self.seen("Log.entryAdded")
        assert not problems, problems

    def texts(self, selector):
        """The text of each element that matches and is displayed."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{found}.filter(e => e.checkVisibility()).map(e => e.textContent)")

    def click(self, selector, text=""):
        """Presses the mouse near the left of the first match that holds `text`."""
        x, y = self.value(f"""{{
          const e = [...document.querySelectorAll({json.dumps(selector)})]
            .find(e => e.checkVisibility() && e.textContent.includes({json.dumps(text)}));
          e.scrollIntoView({{block: "nearest"}});
          const box = e.getBoundingClientRect();
          [box.left + Math.min(box.width / 2, 20), box.top + box.height / 2];
        }}""")
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)
        self.settle()

    def press(self, key):
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key)
        self.settle()

    def type(self, text):
        self.call("Input.insertText", text=text)
        self.settle()

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
