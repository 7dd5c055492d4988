"""Headless Chromium, for the scenarios beside this file. tests/product/console.rs runs those."""

import json
import os
import shutil
import sys

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

settings = json.loads(sys.argv[1])

options = webdriver.ChromeOptions()
options.binary_location = shutil.which("chromium")
for flag in ["headless=new", "no-proxy-server", "disable-background-networking"]:
    options.add_argument(f"--{flag}")
if os.geteuid() == 0:
    options.add_argument("--no-sandbox")  # Chromium will not start as root without it
options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
browser = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
wait = WebDriverWait(browser, 60, 0.05, [StaleElementReferenceException])


def find(selector):
    return wait.until(lambda _: browser.find_element("css selector", selector), selector)


def sees(selector, text):
    wait.until(lambda _: text in find(selector).text, f"{selector} never shows {text!r}")


def press(text):
    """By keyboard."""
    path = (
        f"//*[self::a or self::button or self::summary][starts-with(normalize-space(), '{text}')]"
    )
    wait.until(lambda _: browser.find_element("xpath", path), text).send_keys(Keys.ENTER)


def fits_a_phone():
    screen = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def play(steps, expected_errors=()):
    with browser:
        browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
        for step in steps:
            step()
            logged = [entry["message"] for entry in browser.get_log("browser")]
            errors = [one for one in logged if not any(part in one for part in expected_errors)]
            assert errors == [], (step.__name__, errors)
