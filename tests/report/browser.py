"""Headless Chromium on local pages. It is driven over a pipe, which can emulate print and dark screens."""

import base64
import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

VIEWS = {
    "desk": (1280, "screen", "light"),
    "phone": (390, "screen", "light"),
    "dark": (1280, "screen", "dark"),
    "print": (703, "print", "dark"),  # A4 less its margins
}

_MEASURE = """(() => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  all("details").forEach(each => each.open = true);
  const outside = (inner, outer) => inner.left < outer.left - 2 || inner.right > outer.right + 2
    || inner.top < outer.top - 2 || inner.bottom > outer.bottom + 2;
  const box = element => element.getBoundingClientRect();
  const brightness = color => color.match(/[\\d.]+/g).slice(0, 3).reduce((sum, part) => sum + part / 765, 0);
  const view = {
    sideways: document.documentElement.scrollWidth - document.documentElement.clientWidth,
    active: all("script, img, link, iframe, object").length,
    fetched: performance.getEntriesByType("resource").length,
    brokenLinks: all("a").filter(link => !document.querySelector(link.getAttribute("href"))).length,
    clipped: [
      ...all("svg text").filter(text => outside(box(text), box(text.closest("svg")))),
      ...all("section, td, p, table").filter(each => each.scrollWidth > each.clientWidth + 1),
      ...all("section :is(td, li)").filter(
        each => box(each).width && outside(box(each), box(each.closest("section")))),
    ].map(each => each.textContent.slice(0, 60)),
    narrowest: Math.min(1000, ...all("svg").map(chart => box(chart).width)),
    paper: brightness(getComputedStyle(document.querySelector("section")).backgroundColor),
    inks: [...new Set([
      ...all("svg text").map(text => getComputedStyle(text).fill),
      ...all("p, td").map(text => getComputedStyle(text).color),
    ])].map(brightness),
    sections: Object.fromEntries(all("section:has(h2)").map(section => [
      section.querySelector("h2").textContent,
      {charts: all("figure:has(path) h4", section).map(title => title.textContent), text: section.innerText},
    ])),
  };
  all("details").forEach(each => each.open = false);
  return view;
})()"""


class Browser:
    def __init__(self, process):
        self._process, self._read, self._session = process, b"", {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        self.call("Page.enable")

    def call(self, method, until=None, **params):
        """The result. With `until`, it also waits for that event."""
        message = {"id": 1, "method": method, "params": params, **self._session}
        os.write(self._process.stdin.fileno(), json.dumps(message).encode() + b"\0")
        result = None
        while result is None or until:
            while b"\0" not in self._read:
                more = os.read(self._process.stdout.fileno(), 1 << 20)
                assert more, "Chromium has ended"
                self._read += more
            line, _, self._read = self._read.partition(b"\0")
            answer = json.loads(line)
            assert "error" not in answer, answer
            result = answer.get("result", result)
            until = None if answer.get("method") == until else until
        return result

    def look(self, page, view):
        width, media, scheme = VIEWS[view]
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False
        )
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", media=media, features=features)
        self.call("Page.navigate", until="Page.loadEventFired", url=page.as_uri())
        return self.call("Runtime.evaluate", expression=_MEASURE, returnByValue=True)["result"]["value"]

    def printed_pages(self, page):
        self.look(page, "print")
        pdf = base64.b64decode(self.call("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)["data"])
        return len(re.findall(rb"/Type /Page\b", pdf))


@contextmanager
def chromium(profile):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium: apt-get install chromium")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--hide-scrollbars"]
    flags += [
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={profile}",
        "--remote-debugging-pipe",
    ]
    # Chromium listens on descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()
