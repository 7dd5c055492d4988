"""What an operator sees on a server that needs tokens, and has a history with trouble in it."""

import json
import os
import signal
import urllib.request

from driver import browser, find, fits_a_phone, play, press, sees, settings, wait

url, tokens = settings["url"], settings["tokens"]


def call(method, route, body=None):
    headers = {"Authorization": f"Bearer {tokens[1]}"}
    data = json.dumps(body).encode() if body else None
    request = urllib.request.Request(f"{url}/api/v1/{route}", data, headers, method=method)
    return json.loads(urllib.request.urlopen(request).read() or "null")


def submit(name):
    request = {"containers": 20, "resources": {"memory_mb": 1024, "vcores": 1}}
    return call("POST", "applications", {"name": name, "requests": [request]})["id"]


def sign_in(token):
    browser.get(url.replace("//", f"//any:{token}@"))
    browser.get(url)


def opens_on_what_needs_attention():
    sign_in(tokens[0])
    sees(".identity", "first (admin)")
    wait.until(lambda _: browser.refresh() or "missed" in find("#attention").text.split())
    sees("[aria-label='Killed for memory']", "1 of the last 10")
    sees("#largest-savings", "memory_mb=")
    fits_a_phone()


def reads_why_a_run_was_late():
    press("scoring")
    sees("#deadline", "1 late")
    find("#deadline [href*='why=2']").click()
    sees("#why", "after its deadline")
    fits_a_phone()
    browser.get(f"{url}/pipeline?name=sales")
    sees("#recommendation", "% used")
    sees("#steps", "critical")
    fits_a_phone()
    for page in ["deadlines", "savings", "grouping", "applications", "nodes", "reservations"]:
        browser.get(f"{url}/{page}")
        fits_a_phone()


def keeps_its_place_through_a_refresh():
    first, _ = submit("earlier"), submit("chosen")
    press("Cluster")
    script = "arguments[0].focus(); getSelection().selectAllChildren(arguments[1])"
    table = find("[aria-label=Applications]")
    browser.execute_script(script, table, find("#application-2 .name"))
    call("POST", f"applications/{first}/finish", {"status": "killed"})
    submit("later")
    sees("[aria-label=Applications]", "later")
    assert browser.execute_script("return getSelection().toString()") == "chosen"
    assert browser.switch_to.active_element == table


def notices_a_server_that_hangs():
    os.kill(settings["pid"], signal.SIGSTOP)
    try:
        sees("#stale", "seconds ago")
    finally:
        os.kill(settings["pid"], signal.SIGCONT)
    wait.until(lambda _: not browser.find_elements("id", "stale"))


def asks_for_a_token_once_its_own_is_revoked():
    own = next(one for one in call("GET", "tokens")["items"] if one["user"] == "first")
    call("DELETE", f"tokens/{own['id']}")
    sees("#stale", "Sign in")


def signs_out():
    sign_in(tokens[1])
    sees(".identity", "second (admin)")
    press("Sign out")
    browser.get(url)
    assert not browser.find_elements("css selector", ".identity")


play(
    [
        opens_on_what_needs_attention,
        reads_why_a_run_was_late,
        keeps_its_place_through_a_refresh,
        notices_a_server_that_hangs,
        asks_for_a_token_once_its_own_is_revoked,
        signs_out,
    ],
    expected_errors=["401"],
)
