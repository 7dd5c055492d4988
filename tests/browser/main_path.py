"""From an empty server to a booking. It has the nodes of fixtures/cluster.toml.

The first of the files has one bad line, and a pipeline whose name is markup. The rest are reports.
"""

from pathlib import Path

from driver import browser, find, fits_a_phone, play, press, sees, settings
from selenium.webdriver import ActionChains, Keys

url, history, odd_name = settings["url"], settings["history"], settings["name"]
odd_file, *reports = settings["files"]


def uploads():
    browser.get(url)
    sees("footer", "Asia/Tokyo")
    sees("h1", "Start with your job logs")
    # The second is chosen while the first is still being sent.
    browser.set_network_conditions(latency=1000, throughput=1 << 30)
    for file in [history, odd_file]:
        find("[type=file]").send_keys(file)
    sees("#result [aria-label='Skipped lines']", "odd.csv")
    sees("#result", "nightly-etl")
    browser.delete_network_conditions()
    fits_a_phone()


def reads_the_estimate():
    press("All pipelines")
    sees("#list", "vcore-h a day")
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
    sees("details[open]", "sbatch --time=")
    fits_a_phone()


def books():
    press("Preview")
    sees("#reserve", "Nothing is booked yet")
    find("[name=arrival]").send_keys(Keys.BACKSPACE)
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


def goes_back_and_books_no_more():
    browser.get(f"{url}/pipeline?name=model-training")
    press("Reserve")
    sees(".notice", "Booked")
    browser.back()
    press("Reserve")
    sees("#reserve", "already booked")
    press("Plan")
    press("All reservations")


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


play(
    [
        uploads,
        reads_the_estimate,
        books,
        goes_back_and_books_no_more,
        cancels,
        follows_the_cluster,
        keeps_names_as_text,
        opens_reports,
    ]
)
