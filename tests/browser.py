"""Uses the console in headless Chromium. tests/product/console.rs runs this.

Usage: browser.py URL HISTORY.csv ODD.csv ODD_NAME REPORT.html...

The server is empty, and has the nodes of fixtures/cluster.toml. ODD.csv has one bad line, and a
pipeline whose name is markup.
"""

import os
import shutil
import sys
from pathlib import Path

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

url, history, odd_file, odd_name, *reports = sys.argv[1:]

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


def uploads():
    browser.get(url)
    sees("footer", "Asia/Tokyo")
    sees("h1", "Start with your job logs")
    find("[type=file]").send_keys(f"{history}\n{odd_file}")
    sees("#result", "Where the jobs went")
    assert "odd.csv" in find("#result [aria-label=Skipped]").text
    fits_a_phone()


def reads_the_estimate():
    press("All pipelines")
    sees("#list", "vcore-h")
    fits_a_phone()
    find("[type=search]").send_keys("NIGHTLY", Keys.ENTER)
    sees("#list", "1 pipeline.")
    press("nightly-etl")
    sees(".figures", "peaking at")
    find(".chart > svg").send_keys(Keys.ARROW_RIGHT)
    sees(".chart output", "Estimate: ")
    ActionChains(browser).move_to_element(find(".chart + .chart .columns")).perform()
    sees(".chart + .chart output", "vcore")
    press("90%")
    sees(".choices [aria-current]", "90%")
    press("Exclude")
    sees("#runs", "excluded")
    press("Slurm")
    sees("details[open]", "sbatch --job-name=nightly-etl")
    fits_a_phone()


def books():
    press("Preview")
    sees("#reserve", "Nothing is booked yet")
    find("[value=cron]").click()
    find("[name=cron]").send_keys("0 11 * * *")
    find("[name=due]").send_keys("1m", Keys.ENTER)
    sees("#reserve", "has only 1m")
    find("[name=due]").clear()
    press("Reserve")
    sees(".notice", "Booked")
    assert "nightly-etl #1" in find(".legend").text
    assert "nightly-etl" in find("[aria-label=Reservations]").text
    fits_a_phone()


def cancels():
    press("nightly-etl")
    sees(".lead", "0 11 * * *")
    fits_a_phone()
    press("Cancel reservation")
    browser.switch_to.alert.accept()
    sees(".lead", "cancelled")


def follows_the_cluster():
    press("Cluster")
    sees("#cluster", "None is running")
    slot = {"containers": 1000, "resources": {"memory_mb": 1024, "vcores": 1}}
    script = "fetch('/api/v1/applications', {method: 'POST', body: JSON.stringify(arguments[0])})"
    browser.execute_script(script, {"name": odd_name, "queue": "batch", "requests": [slot]})
    sees("[aria-label=Applications]", odd_name)
    fits_a_phone()


def keeps_names_as_text():
    browser.get(f"{url}/?search=script")
    find("#list a.name").click()
    sees("h1", odd_name)
    press("Reserve")
    sees(".legend", odd_name)
    assert browser.execute_script("return document.scripts.length") == 1


def opens_reports():
    for report in reports:
        browser.get(Path(report).as_uri())
        find(".chart > svg").send_keys(Keys.ARROW_LEFT)
        assert find(".chart output").text
        fits_a_phone()


with browser:
    browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    for step in [
        uploads,
        reads_the_estimate,
        books,
        cancels,
        follows_the_cluster,
        keeps_names_as_text,
        opens_reports,
    ]:
        step()
        logged = browser.get_log("browser")
        assert logged == [], (step.__name__, logged)
